"""The residual detector at work: from samples to blocks, misses, inquiries and alarms."""

import math

import numpy as np

from limphome.detectors.detector import Detector
from limphome.detectors.residual.blocks import Blocks, Summariser
from limphome.detectors.residual.explanations import Evidence, Explainer, Explanation
from limphome.detectors.residual.inquiry import Inquiry
from limphome.detectors.residual.table import Table
from limphome.detectors.residual.tracker import LIMITS, WARY_MARGIN, Model, Tracker
from limphome.detectors.streaming import Alarm, Assessment
from limphome.health import Condition, all_healthy

WEAK_BELOW, STUCK_BELOW = 0.55, 0.15  # shares of an effect; sound surfaces differ by up to a third
PROPELLER_WEAK_BELOW = 0.85
SPIKES_TO_FAIL = 2
SPIKE_OVER_USUAL = 6.0
HUNCH = 0.5  # of the threshold: where gusts could hide a fault, this is worth a wiggle, though not an alarm
DOUBT_AFTER_FAULT = 0.3  # since a fault takes the vehicle where it has not been


class ResidualMonitor:
    def __init__(self, detector: Detector, table: Table, runs: int) -> None:
        arrays, self._block_samples = detector.arrays, round(table.form.block_s * detector.rate_hz)
        model = Model(
            arrays["coefficients"], arrays["covariance"], arrays["noise"], arrays["limits"].view(LIMITS)[:, 0]
        )
        self._table, self._rate_hz, self._targets = table, detector.rate_hz, table.targets
        self._summariser = Summariser(table.form, runs, detector.rate_hz, detector.settings["lag_s"])
        self._tracker, self._explainer = Tracker(table, model, runs), Explainer(table)
        self._largest_spike, self._longest_silence = (
            arrays["largest_spike"][:, None],
            arrays["longest_silence"][:, None],
        )
        self._hunch_levels = np.where(
            (model.limits["least_drive"] > 0) * table.relations["has_surfaces"] * table.form.wiggles,
            HUNCH * model.limits["slow"],
            np.inf,
        )
        self._first_channels = np.cumsum([0, *map(len, table.form.sensors.values())])
        self._silence, self._spikes, self._usual_spike = np.zeros((3, self._first_channels[-1], runs))
        self._inquiries: dict[int, Inquiry] = {}
        self._blocks, self._involves = 0, table.involves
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
            has_hunch = (np.abs(self._tracker.filters["slow"]) > self._hunch_levels).any(axis=1)
            for run in np.flatnonzero(((by_relation > 1).any(axis=1) | has_hunch) & self._tracker.is_learning).tolist():
                self._open(run, is_follow_up=False)
            for run in list(self._inquiries):
                signatures = self._signatures(run, blocks, at, by_relation[run])
                self._inquiries[run].evidence.add(self._tracker.evidence[run], by_relation[run], signatures)
                self._inquire(run, now_s, alarms)
            scores[:, :, at] = self._by_target(by_relation, sensor_scores, is_on)
        self._blocks += count
        return Assessment(t_s, scores, alarms)

    def _check_channels(self, blocks: Blocks, at: int, is_on: np.ndarray) -> np.ndarray:
        """(sensors, runs): over 1 where one has been silent too long or has spiked too often."""
        read = self._first_channels[-1]
        self._silence = (self._silence + 1) * ((blocks.moved[:read, :, at] == 0) & is_on)
        spike = blocks.spike[:read, :, at]
        limit = np.maximum(
            self._largest_spike * np.where(self._tracker.is_wary, WARY_MARGIN, 1), SPIKE_OVER_USUAL * self._usual_spike
        )
        self._spikes = self._spikes * 0.99 + (spike > limit)
        self._usual_spike += 0.1 * (np.minimum(spike, self._largest_spike) - self._usual_spike)
        by_channel = np.maximum(self._silence / self._longest_silence, self._spikes / (SPIKES_TO_FAIL - 0.5))
        is_failed = self.health["condition"][:, len(self._table.actuators) :].T == Condition.FAILED
        return np.maximum.reduceat(by_channel, self._first_channels[:-1]) * ~is_failed

    def _by_target(self, by_relation: np.ndarray, sensor_scores: np.ndarray, is_on: np.ndarray) -> np.ndarray:
        parts, relations = np.nonzero(self._involves)
        scores = np.maximum.reduceat(by_relation.T[relations], np.flatnonzero(np.diff(parts, prepend=-1)))
        np.maximum(scores[-len(sensor_scores) :], sensor_scores, out=scores[-len(sensor_scores) :])
        return np.where(is_on, scores, np.nan).T

    def _signatures(self, run: int, blocks: Blocks, at: int, scores: np.ndarray) -> np.ndarray:
        """(gauges, relations): how a small error in each gauge would move the misses. Zero while no engine's do."""
        form = self._table.form
        if not (scores[self._explainer.is_engine] > HUNCH).any():
            return np.zeros((len(form.gauges), len(scores)))
        mean, slope = (np.repeat(each[:, run, at, None], 1 + len(form.gauges), axis=1) for each in blocks[:2])
        for column, gauge in enumerate(form.gauges, 1):
            mean[form.channels.index(form.sensors[gauge][0]), column] *= 0.98
        misses = self._tracker.misses(run, self._table.values(blocks._replace(mean=mean, slope=slope)))
        return np.nan_to_num(misses[1:] - misses[0])

    def _inquire(self, run: int, t_s: float, alarms: list[Alarm]) -> None:
        conditions = self.health["condition"][run].tolist()
        blamed = {
            part
            for part, each in zip(self._targets, conditions, strict=True)
            if each not in (Condition.HEALTHY, Condition.SUSPECT)
        }
        inquiry, wiggled = self._inquiries[run], self._explainer.wiggled
        finding = inquiry.weigh(self._tracker.beliefs[run], blamed)
        if finding.verdict:
            self._convict(run, finding.verdict, t_s, alarms)
            if wiggled.intersection(finding.verdict.parts) - blamed:
                self._open(run, is_follow_up=True)
        elif finding.is_closed:
            self._close(run, 0.0 if inquiry.is_hunch else DOUBT_AFTER_FAULT)
        elif self._table.form.wiggles:
            # A broken surface may have company, so all are wiggled. The alarm names only the likely ones.
            is_broad = inquiry.is_follow_up or (finding.suspects & wiggled and not inquiry.is_hunch)
            for part in finding.suspects | (wiggled - blamed) if is_broad else finding.suspects:
                self.health["condition"][run, self._targets.index(part)] = Condition.SUSPECT
            for part in (
                [] if inquiry.is_hunch or inquiry.is_follow_up else sorted(finding.suspects - inquiry.announced)
            ):
                inquiry.announced.add(part)
                self.health["since_s"][run, self._targets.index(part)] = t_s
                alarms.append(Alarm(run, t_s, part, Condition.SUSPECT))

    def _convict(self, run: int, verdict: Explanation, t_s: float, alarms: list[Alarm]) -> None:
        # A first verdict may leave a second fault to be found, which fresh doubt would learn as normal.
        self._close(run, DOUBT_AFTER_FAULT if self._tracker.is_wary[run] else 0.0)
        self._tracker.is_wary[run] = True
        for number, keep, offset in verdict.changes:
            drive = self._table.drives[number]
            self._tracker.beliefs[run, number] = keep, offset
            condition = _condition_of(keep, offset, drive.can_stick)
            position = math.copysign(abs(offset) ** (1 / drive.exponent), offset)
            if drive.can_stick or self.health["condition"][run, self._targets.index(drive.part)] != Condition.STUCK:
                self._believe(
                    run, drive.part, condition, position if condition == Condition.STUCK else keep, t_s, alarms
                )
        if not verdict.changes:
            self._believe(run, verdict.parts[0], Condition.FAILED, 0.0, t_s, alarms)
            self._tracker.filters["is_muted"][run] |= self._involves[self._targets.index(verdict.parts[0])]

    def _open(self, run: int, is_follow_up: bool) -> None:
        evidence = Evidence(*self._tracker.evidence.shape[1:], len(self._table.form.gauges))
        self._inquiries[run], self._tracker.is_learning[run] = Inquiry(self._explainer, evidence, is_follow_up), False

    def _close(self, run: int, doubt: float) -> None:
        self._inquiries.pop(run, None)
        self._tracker.start_afresh(run, doubt)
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


def _condition_of(keep: float, offset: float, can_stick: bool) -> Condition:
    if offset or (can_stick and keep < STUCK_BELOW):
        return Condition.STUCK
    return Condition.WEAK if keep < (WEAK_BELOW if can_stick else PROPELLER_WEAK_BELOW) else Condition.HEALTHY
