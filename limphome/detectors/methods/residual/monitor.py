"""The residual detector at work: from samples to blocks, residuals and scores."""

import numpy as np

from limphome.detectors.detector import Detector
from limphome.detectors.methods.residual.blocks import LONGEST_DELAY, Blocks, Response, Summariser
from limphome.detectors.methods.residual.channel_checks import ChannelChecks
from limphome.detectors.methods.residual.diagnosis import Diagnosis
from limphome.detectors.methods.residual.hypotheses import Hypothesis
from limphome.detectors.methods.residual.layout import RelationLayout
from limphome.detectors.methods.residual.tracker import RelationLimits, RelationModel, Tracker
from limphome.detectors.streaming import Assessment
from limphome.health import Condition


class ResidualMonitor:
    def __init__(self, detector: Detector, layout: RelationLayout, runs: int) -> None:
        arrays, self._layout, self._rate_hz, self._blocks = detector.arrays, layout, detector.rate_hz, 0
        _check_against(layout, detector)
        model = RelationModel(
            arrays["coefficients"],
            arrays["covariance"],
            arrays["noise"],
            arrays["limits"].view(RelationLimits.dtype)[:, 0],
        )
        response = Response(*(detector.settings[name] for name in Response._fields))
        self._summariser = Summariser(
            layout.form, runs, detector.rate_hz, response, detector.settings.get("backlashes", {})
        )
        self._checks = ChannelChecks(layout, arrays["largest_spike"], arrays["longest_silence"], runs)
        self._tracker = Tracker(layout, model, runs)
        self._diagnosis = Diagnosis(layout, self._tracker, model.limits)
        self.health = self._diagnosis.health

    def update(self, samples: np.ndarray) -> Assessment:
        blocks, layout, diagnosis = self._summariser.update(samples), self._layout, self._diagnosis
        count, block_samples = blocks.mean.shape[2], round(layout.form.block_s * self._rate_hz)
        t_s = ((self._blocks + np.arange(1, count + 1)) * block_samples + 1) / self._rate_hz
        scores, diagnosis.alarms = np.empty((count, *self.health.shape), np.float32), []
        values = layout.values(blocks) if count else np.empty(0)
        for at, now_s in enumerate(t_s.tolist()):
            block = Blocks(*(each[:, :, at] for each in blocks))
            by_relation = self._tracker.step(values[:, :, at])
            for run, target in self._checks.score(block, by_relation, self._tracker.has_fault, scores[at]):
                if self.health["condition"][run, target] != Condition.FAILED:
                    diagnosis.declare_fault(run, Hypothesis(np.inf, (layout.targets[target],)), now_s)
            diagnosis.consider(block, by_relation, now_s)
        self._blocks += count
        return Assessment(t_s, scores.transpose(1, 2, 0), diagnosis.alarms)


def _check_against(layout: RelationLayout, detector: Detector) -> None:
    """Compiled code checks no index, and would take a relation with a NaN in it for one that holds."""
    form, relations, terms = layout.form, len(layout.relations), len(layout.terms)
    if (list(detector.channels), list(detector.targets)) != (form.channels, layout.targets):
        raise ValueError("its channels and targets are not those of its relations")
    if detector.settings["delay_samples"] not in range(LONGEST_DELAY + 1) or detector.settings["lag_s"] <= 0:
        raise ValueError("its delay or lag is out of range")
    shapes = {"coefficients": [terms], "covariance": [terms, layout.most_terms], "noise": [relations]}
    shapes["limits"] = [relations, len(RelationLimits.__annotations__)]
    shapes["largest_spike"] = shapes["longest_silence"] = [len(form.channels) - len(form.commands)]
    for name, shape in shapes.items():
        array = detector.arrays[name]
        if list(array.shape) != shape or array.dtype != float or (name != "limits" and not np.isfinite(array).all()):
            raise ValueError(f"'{name}' must be {' by '.join(map(str, shape))} finite numbers")
