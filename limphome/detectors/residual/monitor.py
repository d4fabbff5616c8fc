"""The residual detector at work: from samples to blocks, misses and scores."""

import numpy as np

from limphome.detectors.detector import Detector
from limphome.detectors.residual.blocks import Blocks, Response, Summariser
from limphome.detectors.residual.channel_checks import ChannelChecks
from limphome.detectors.residual.diagnosis import Diagnosis
from limphome.detectors.residual.explanations import Explanation
from limphome.detectors.residual.table import Table
from limphome.detectors.residual.tracker import LIMITS, Model, Tracker
from limphome.detectors.streaming import Assessment
from limphome.health import Condition


class ResidualMonitor:
    def __init__(self, detector: Detector, table: Table, runs: int) -> None:
        arrays, self._table, self._rate_hz, self._blocks = detector.arrays, table, detector.rate_hz, 0
        model = Model(
            arrays["coefficients"], arrays["covariance"], arrays["noise"], arrays["limits"].view(LIMITS)[:, 0]
        )
        response = Response(*(detector.settings[name] for name in Response._fields))
        self._summariser = Summariser(table.form, runs, detector.rate_hz, response)
        self._checks = ChannelChecks(table, arrays["largest_spike"], arrays["longest_silence"], runs)
        self._tracker = Tracker(table, model, runs)
        self._diagnosis = Diagnosis(table, self._tracker, model.limits)
        self.health = self._diagnosis.health

    def update(self, samples: np.ndarray) -> Assessment:
        blocks, table, diagnosis = self._summariser.update(samples), self._table, self._diagnosis
        count, block_samples = blocks.mean.shape[2], round(table.form.block_s * self._rate_hz)
        t_s = ((self._blocks + np.arange(1, count + 1)) * block_samples + 1) / self._rate_hz
        scores, diagnosis.alarms = np.empty((count, *self.health.shape), np.float32), []
        values = table.values(blocks) if count else np.empty(0)
        for at, now_s in enumerate(t_s.tolist()):
            block = Blocks(*(each[:, :, at] for each in blocks))
            by_relation = self._tracker.step(values[:, :, at])
            for run, target in self._checks.score(block, by_relation, self._tracker.is_wary, scores[at]):
                if self.health["condition"][run, target] != Condition.FAILED:
                    diagnosis.convict(run, Explanation(np.inf, (table.targets[target],)), now_s)
            diagnosis.consider(block, by_relation, now_s)
        self._blocks += count
        return Assessment(t_s, scores.transpose(1, 2, 0), diagnosis.alarms)
