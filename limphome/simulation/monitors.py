"""Detectors in the loop: each is fed its channels, its alarms and withdrawals are kept, and beliefs are combined."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import ClassVar

import numpy as np

from limphome.detectors.streaming import Assessment, Monitor
from limphome.health import HEALTH
from limphome.simulation.batch import Batch
from limphome.simulation.contracts import LoopPart
from limphome.simulation.detection_scores import RaisedAlarm, detection_scores, false_alarm_times_s
from limphome.simulation.feeds import Feed, Span
from limphome.simulation.jobs import Outcome, ScoreTrace

_BELIEF_BYTES = np.dtype((np.void, HEALTH.itemsize))


class LoopMonitor:
    """What the loop asks of a monitor. `parts` maps its targets, in order, to the vehicle's; None ignores one."""

    is_live: ClassVar[bool] = False  # whether its samples come at any time, so that it must be polled each tick
    channels: Sequence[str] = ()  # those of the simulation that it reads
    health: np.ndarray  # its beliefs, (runs, targets)

    def __init__(self, name: str, parts: Mapping[str, str | None], slots: Mapping[str, int]) -> None:
        self.name, self.parts = name, parts
        self.slots = [slots[part] for part in parts.values() if part and part in slots]
        self.columns = [column for column, part in enumerate(parts.values()) if part in slots]
        self.failures: dict[int, str] = {}  # by run: what went wrong in a user's detector
        self.caveats: list[str] = []  # why it may not be trusted here

    def update(self, span: Span) -> Assessment | None:
        """After each span of ticks."""

    def poll(self, t_s: float) -> Assessment | None:
        """Before each tick's control, if it is live."""

    def played(self, run: int, end_s: float) -> dict[str, tuple[np.ndarray, float]]:
        """Real vibration that a run was fed, and its rate, by propeller."""
        return {}

    def close(self) -> None:
        """However the loop ends."""


class FedMonitor(LoopMonitor):
    """A detector's monitor, and the feed that gives it its samples."""

    def __init__(
        self, name: str, monitor: Monitor, feed: Feed, parts: Mapping[str, str | None], slots: Mapping[str, int]
    ) -> None:
        super().__init__(name, parts, slots)
        self._monitor, self._feed, self.channels, self.health = monitor, feed, feed.channels, monitor.health

    def update(self, span: Span) -> Assessment:
        assessment = self._monitor.update(self._feed(span))
        self.health = self._monitor.health
        return assessment

    def played(self, run: int, end_s: float) -> dict[str, tuple[np.ndarray, float]]:
        return self._feed.played(run, end_s)


def channels_of(monitors: Iterable[LoopMonitor]) -> list[str]:
    return [name for monitor in monitors for name in monitor.channels]


class MonitorBank(LoopPart):
    """All that watch a batch. Where they disagree about a part, the gravest belief stands."""

    def __init__(self, batch: Batch, monitors: Sequence[LoopMonitor]) -> None:
        super().__init__(batch)
        self.alarms: dict[int, list[RaisedAlarm]] = defaultdict(list)  # by run
        self.withdrawals: dict[int, list[RaisedAlarm]] = defaultdict(list)  # alarms, at the time of their withdrawal
        self._standing: dict[LoopMonitor, dict[tuple[int, int], RaisedAlarm]] = defaultdict(dict)  # by run and column
        self._monitors, self._live = monitors, [each for each in monitors if each.is_live]
        self._beliefs = {each: each.health.tobytes() for each in monitors}
        self._slots = sorted({slot for each in monitors for slot in each.slots})
        self._history: dict[LoopMonitor, list[Assessment]] = defaultdict(list)
        self.is_live, self.channels = bool(self._live), channels_of(monitors)
        self.recorders: list[Callable[[Span], None]] = []  # each is given what the monitors are
        for each in monitors:
            self.resources.callback(each.close)

    def poll(self) -> None:
        if self._live:
            self._take_in({each: each.poll(self.batch.ticks / self.batch.scenario.rate_hz) for each in self._live})

    def update(self, span: Span) -> None:
        if span.blocks:
            for record in self.recorders:
                record(span)
            self._take_in({each: each.update(span) for each in self._monitors})

    def annotate(self, run: int, outcome: Outcome) -> None:
        job, end_s = self.batch.jobs[run], outcome.scores["time_s"]
        alarms, withdrawals = (
            sorted((each for each in said[run] if each.t_s <= end_s), key=lambda each: each.t_s)
            for said in (self.alarms, self.withdrawals)
        )
        outcome.scores |= detection_scores(self.batch.runs[run], job.scenario.vehicle, job.faults, alarms, withdrawals)
        if self.batch.options.trace:
            outcome.false_alarms_s = false_alarm_times_s(self.batch.runs[run], job.scenario.vehicle, job.faults, alarms)
        for monitor in self._monitors:
            outcome.caveats += monitor.caveats
            outcome.detector_scores += self._score_traces(monitor, run, end_s)
            if self.batch.options.vibration:
                outcome.played |= monitor.played(run, end_s)

    def _take_in(self, assessments: Mapping[LoopMonitor, Assessment | None]) -> None:
        has_changed = False
        for monitor, assessment in assessments.items():
            if assessment is None:
                continue
            for alarm in assessment.alarms:
                if part := monitor.parts[alarm.target]:
                    place = alarm.run, list(monitor.parts).index(alarm.target)
                    estimate = monitor.health["estimate"][place]
                    raised = RaisedAlarm(round(alarm.t_s, 6), part, alarm.condition, monitor.name, estimate)
                    self.alarms[alarm.run].append(raised)
                    self._standing[monitor][place] = raised
            for run, error in monitor.failures.items():
                self.batch.fail(run, error)
            if self.batch.options.trace:
                self._history[monitor].append(assessment)
            before, self._beliefs[monitor] = self._beliefs[monitor], monitor.health.tobytes()
            if before != self._beliefs[monitor]:
                has_changed = True
                self._note_withdrawals(monitor)
        if has_changed:
            self._combine_beliefs()

    def _combine_beliefs(self) -> None:
        """Records are copied as plain bytes, which NumPy does many times as fast."""
        health = self.batch.runs["health"].view(_BELIEF_BYTES)
        health[:, self._slots] = np.zeros((), _BELIEF_BYTES)
        for monitor in self._monitors:
            held, believed = health[:, monitor.slots], monitor.health.view(_BELIEF_BYTES)[:, monitor.columns]
            is_graver = believed.view(HEALTH)["condition"] > held.view(HEALTH)["condition"]
            health[:, monitor.slots] = np.where(is_graver, believed, held)

    def _note_withdrawals(self, monitor: LoopMonitor) -> None:
        """An alarm is withdrawn when its detector calls the part healthy again. Any other belief is a new alarm."""
        standing, conditions = self._standing[monitor], monitor.health["condition"]
        now_s = round(self.batch.ticks / self.batch.scenario.rate_hz, 6)
        for run, column in [place for place in standing if not conditions[place]]:
            alarm = standing.pop((run, column))
            self.withdrawals[run].append(alarm._replace(t_s=max(now_s, alarm.t_s)))

    def _score_traces(self, monitor: LoopMonitor, run: int, end_s: float) -> list[ScoreTrace]:
        if not (history := self._history.get(monitor)):
            return []
        t_s = np.concatenate([each.t_s for each in history])
        scores = np.concatenate([each.scores[run] for each in history], axis=1)[:, t_s <= end_s]
        named = zip(monitor.parts.values(), scores, strict=True)
        return [ScoreTrace(monitor.name, part, t_s[t_s <= end_s], each) for part, each in named if part]
