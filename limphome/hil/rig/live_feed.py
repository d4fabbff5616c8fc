"""A rig's sensor among a loop's listeners, whether its samples are live or replayed."""

from pathlib import Path

import numpy as np

from limphome.core.errors import InputError, suggest
from limphome.detectors import Assessment, Detector
from limphome.health import all_healthy
from limphome.hil.rig.monitoring.stream_monitor import Judge, warm_up
from limphome.hil.rig.sources.source import SourceOptions
from limphome.recordings import read
from limphome.scenarios.rig_table import RigSensor
from limphome.simulation.calibration import cached_load
from limphome.simulation.jobs import Job
from limphome.simulation.monitors import Feed, Listener, Span


class Ear(Feed):
    """A listener hears once a span, which is too late for a rig. So samples are judged as they come, beliefs reach
    the controller before its next tick, and the listener is handed the finished decisions, on the loop's clock.

    Attributes:
        parts: the vehicle's part for each of the detector's targets.
        unjudged: the parts that have had no score yet.
        heard: how far the samples had come at each tick.
    """

    judge: Judge

    def __init__(self, table: RigSensor, job: Job, folder: Path | None) -> None:
        scenario, self.options = job.scenario, SourceOptions(table.columns, table.format, table.rate_hz, esc=table.esc)
        if not scenario.locate(table.detector).is_file():
            raise InputError(
                f"{scenario.source}: there is no detector file '{table.detector}' for the rig. "
                "Make one with `limphome rig record` and `limphome train`."
            )
        self.table, self.detector = table, cached_load(scenario.locate(table.detector))
        warm_up(self.detector)
        self.parts = _parts(table, self.detector, [each.name for each in scenario.vehicle.propellers])
        self.path = folder and folder / f"{'+'.join(self.parts.values())}.csv"
        self.health, self.heard = all_healthy(1, len(self.parts)), list[int]()
        self.unjudged = set(self.parts.values())
        self._is_heeded = job.variant in ("healthy", "aided")
        self._rate_hz, self._untimed, self._timed = scenario.rate_hz, list[Assessment](), list[Assessment]()
        name, parts = f"{self.detector.method} (rig)", self.parts if self._is_heeded else dict.fromkeys(self.parts)
        self.listener = Listener(name, self, self, parts, scenario.vehicle.slots, keep_scores=True)

    def hear(self, first: int, values: np.ndarray) -> bool:
        """Returns whether the samples complete a window."""
        assessments = self.judge.hear(first, values)
        self._untimed += assessments
        return bool(assessments)

    @property
    def has_news(self) -> bool:
        return any(each.alarms for each in self._untimed)

    def tell(self, health: np.ndarray) -> None:
        """Before each tick, with the run's health records."""
        now_s = len(self.heard) / self._rate_hz
        self.heard.append(self.judge.heard)
        for t_s, scores, alarms in self._untimed:
            self.unjudged -= {
                part for part, own in zip(self.parts.values(), scores[0], strict=True) if (own >= 0).any()
            }
            ago_s = self.judge.heard / self.detector.rate_hz - t_s
            self._timed.append(Assessment(now_s - ago_s, scores, [each._replace(t_s=now_s) for each in alarms]))
        if self.has_news and self._is_heeded:
            believed = self.judge.monitor.health
            is_new = believed["condition"] > self.health["condition"]
            self.health[is_new] = believed[is_new]
            self.health["since_s"][is_new] = now_s
            held = health[self.listener.slots]
            health[self.listener.slots] = np.where(
                self.health[0]["condition"] > held["condition"], self.health[0], held
            )
        self._untimed = []

    def __call__(self, span: Span) -> np.ndarray:
        return np.empty((1, len(self.detector.channels), 0), np.float32)

    def update(self, samples: np.ndarray) -> Assessment:
        """The decisions since the last call, less those from before the run."""
        timed, self._timed = [Assessment(np.empty(0), np.empty((1, len(self.parts), 0)), []), *self._timed], []
        t_s, scores = np.concatenate([each.t_s for each in timed]), np.concatenate([each.scores for each in timed], 2)
        return Assessment(t_s[t_s >= 0], scores[..., t_s >= 0], [alarm for each in timed for alarm in each.alarms])

    def played(self, run: int, end_s: float) -> dict[str, tuple[np.ndarray, float]]:
        if not self.path or not self.path.is_file():
            return {}
        first_axes, rate_hz = self.judge.names[:: len(self.judge.names) // len(self.parts)], self.detector.rate_hz
        values = read(self.path).resample(first_axes, rate_hz)[1][:, self.heard[0] : self.heard[-1]]
        return {part: (row, rate_hz) for part, row in zip(self.parts.values(), values, strict=True)}

    def loop_time_s(self, t_s: float) -> float:
        """When the loop had heard the sensor up to this time on its own clock."""
        return float(np.searchsorted(self.heard, round(t_s * self.detector.rate_hz))) / self._rate_hz


def _parts(table: RigSensor, detector: Detector, propellers: list[str]) -> dict[str, str]:
    targets = [table.target] if isinstance(table.target, str) else table.target or list(detector.targets)
    if len(targets) != len(detector.targets):
        raise InputError(f"rig.sensors: {table.detector} needs a target for each of: {', '.join(detector.targets)}.")
    for target in targets:
        if target not in propellers:
            raise InputError(
                f"rig.sensors: 'target' must be a propeller, not '{target}'. {suggest(target, propellers)}"
            )
    return dict(zip(detector.targets, targets, strict=True))
