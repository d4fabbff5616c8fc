"""The residual detector at work: from samples to blocks, misses, inquiries and alarms."""

import math

import numpy as np

from limphome.detectors.detector import Detector
from limphome.detectors.residual.blocks import Blocks, Summariser
from limphome.detectors.residual.inquiry import Explanation, Hypotheses, Inquiry, condition_of
from limphome.detectors.residual.table import Table
from limphome.detectors.residual.tracker import LIMITS, Model, Tracker
from limphome.detectors.streaming import Alarm, Assessment
from limphome.health import Condition, all_healthy

SPIKES_TO_FAIL = 2


class ResidualMonitor:
    def __init__(self, detector: Detector, table: Table, runs: int) -> None:
        arrays, self._block_samples = detector.arrays, round(table.form.block_s * detector.rate_hz)
        model = Model(
            arrays["coefficients"], arrays["covariance"], arrays["noise"], arrays["limits"].view(LIMITS)[:, 0]
        )
        self._table, self._rate_hz, self._targets = table, detector.rate_hz, table.targets
        self._summariser = Summariser(
            detector.channels, runs, detector.rate_hz, self._block_samples, detector.settings["lag_s"]
        )
        self._tracker, self._hypotheses = Tracker(table, model, runs), Hypotheses(table)
        self._largest_spike, self._longest_silence = (
            arrays["largest_spike"][:, None],
            arrays["longest_silence"][:, None],
        )
        self._first_channels = np.cumsum([0, *map(len, table.form.sensors.values())])
        self._silence, self._spikes = np.zeros((2, self._first_channels[-1], runs))
        self._inquiries: dict[int, Inquiry] = {}
        self._blocks = 0
        self.health = all_healthy(runs, len(self._targets))

    def update(self, samples: np.ndarray) -> Assessment:
        blocks, alarms = self._summariser.update(samples), list[Alarm]()
        count = blocks.mean.shape[2]
        t_s = ((self._blocks + np.arange(1, count + 1)) * self._block_samples + 1) / self._rate_hz
        scores = np.empty((*self.health.shape, count), np.float32)
        values = self._table.values(blocks) if count else np.empty(0)
        for at, now_s in enumerate(t_s.tolist()):
            is_on = ~np.isnan(blocks.mean[-1, :, at])  # with no commands, the stream has ended or has a gap
            sensor_scores = self._check_channels(blocks, at, is_on)
            for sensor, run in np.argwhere(sensor_scores > 1).tolist():
                self._convict(
                    run, Explanation(math.inf, (self._targets[len(self._table.actuators) + sensor],), ()), now_s, alarms
                )
            by_relation = np.nan_to_num(self._tracker.step(values[:, :, at]), copy=False, nan=0.0)
            for run in np.flatnonzero((by_relation > 1).any(axis=1) & self._tracker.is_learning).tolist():
                self._inquiries[run], self._tracker.is_learning[run] = Inquiry(self._hypotheses), False
            for run in list(self._inquiries):
                self._inquire(run, by_relation[run], now_s, alarms)
            scores[:, :, at] = self._by_target(by_relation, sensor_scores, is_on)
        self._blocks += count
        return Assessment(t_s, scores, alarms)

    def _check_channels(self, blocks: Blocks, at: int, is_on: np.ndarray) -> np.ndarray:
        """(sensors, runs): over 1 where one has been silent too long or has spiked too often."""
        read = self._first_channels[-1]
        self._silence = (self._silence + 1) * ((blocks.moved[:read, :, at] == 0) & is_on)
        self._spikes = self._spikes * 0.99 + (blocks.spike[:read, :, at] > self._largest_spike)
        by_channel = np.maximum(self._silence / self._longest_silence, self._spikes / (SPIKES_TO_FAIL - 0.5))
        is_failed = self.health["condition"][:, len(self._table.actuators) :].T == Condition.FAILED
        return np.maximum.reduceat(by_channel, self._first_channels[:-1]) * ~is_failed

    def _by_target(self, by_relation: np.ndarray, sensor_scores: np.ndarray, is_on: np.ndarray) -> np.ndarray:
        parts, relations = np.nonzero(self._hypotheses.involves)
        scores = np.maximum.reduceat(by_relation.T[relations], np.flatnonzero(np.diff(parts, prepend=-1)))
        np.maximum(scores[-len(sensor_scores) :], sensor_scores, out=scores[-len(sensor_scores) :])
        return np.where(is_on, scores, np.nan).T

    def _inquire(self, run: int, scores: np.ndarray, t_s: float, alarms: list[Alarm]) -> None:
        conditions = self.health["condition"][run].tolist()
        blamed = {
            part
            for part, each in zip(self._targets, conditions, strict=True)
            if each not in (Condition.HEALTHY, Condition.SUSPECT)
        }
        finding = self._inquiries[run].weigh(self._tracker.evidence[run], scores, self._tracker.beliefs[run], blamed)
        if finding.verdict:
            self._convict(run, finding.verdict, t_s, alarms)
        elif finding.is_closed:
            self._close(run)
        elif self._table.form.wiggles:
            for part in sorted(finding.suspects):
                self._believe(run, part, Condition.SUSPECT, 0.0, t_s, alarms)

    def _convict(self, run: int, verdict: Explanation, t_s: float, alarms: list[Alarm]) -> None:
        self._close(run)
        self._tracker.is_wary[run] = True
        for number, keep, offset in verdict.changes:
            drive = self._table.drives[number]
            self._tracker.beliefs[run, number] = keep, offset
            condition = condition_of(keep, offset, drive.can_stick)
            position = math.copysign(abs(offset) ** (1 / drive.exponent), offset)
            if drive.can_stick or self.health["condition"][run, self._targets.index(drive.part)] != Condition.STUCK:
                self._believe(
                    run, drive.part, condition, position if condition == Condition.STUCK else keep, t_s, alarms
                )
        if not verdict.changes:
            self._believe(run, verdict.parts[0], Condition.FAILED, 0.0, t_s, alarms)
            self._tracker.filters["is_muted"][run] |= self._hypotheses.involves[self._targets.index(verdict.parts[0])]

    def _close(self, run: int) -> None:
        self._inquiries.pop(run, None)
        self._tracker.start_afresh(run)
        conditions = self.health["condition"][run]
        conditions[conditions == Condition.SUSPECT] = Condition.HEALTHY

    def _believe(
        self, run: int, part: str, condition: Condition, estimate: float, t_s: float, alarms: list[Alarm]
    ) -> None:
        belief = self.health[run, self._targets.index(part)]
        if condition not in (belief["condition"], Condition.HEALTHY):
            belief["since_s"] = t_s
            alarms.append(Alarm(run, t_s, part, condition))
        belief["condition"], belief["estimate"] = condition, estimate
