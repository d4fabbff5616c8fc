"""The residual detector at work: from samples to blocks, residuals and beliefs."""

from collections.abc import Collection, Mapping

import numpy as np

from limphome.detectors.detector import Detector
from limphome.detectors.methods.residual.blocks import LONGEST_DELAY, Summariser, Timing
from limphome.detectors.methods.residual.channel_checks import ChannelChecks
from limphome.detectors.methods.residual.diagnosis import Diagnosis
from limphome.detectors.methods.residual.hypotheses import HypothesisBank
from limphome.detectors.methods.residual.layout import RelationLayout
from limphome.detectors.methods.residual.tracker import RelationLimits, RelationModel, Tracker
from limphome.detectors.streaming import Alarm, Assessment
from limphome.health import Condition

LONGEST_LATENCY_S = 2.0
MOST_BLOCKS = 20_000  # over all runs, whose values are held at once


class ResidualMonitor:
    def __init__(self, detector: Detector, layout: RelationLayout, runs: int) -> None:
        arrays, settings, form = detector.arrays, detector.settings, layout.form
        timing = Timing(*(settings[name] for name in Timing._fields))
        _check_against(layout, detector, timing)
        bank = HypothesisBank(layout, {name: each[:2] for name, each in detector.command_limits.items()})
        lags_s = [timing.lags_s[part.role] + 1 / detector.rate_hz for part in form.actuators]
        self._layout, self._rate_hz, self._blocks, self._targets = layout, detector.rate_hz, 0, detector.targets
        self._summariser = Summariser(form, runs, detector.rate_hz, timing)
        self._checks = ChannelChecks(form, arrays["largest_spike"], arrays["longest_silence"], runs)
        self.tracker = Tracker(layout, bank, model_in(arrays), np.array(lags_s), runs)
        unnameable = {
            (form.targets.index(each["part"]), Condition[each["condition"].upper()].value)
            for each in settings["confusions"]
        }
        self.diagnosis = Diagnosis(self.tracker, bank, settings["alarm_level"], unnameable)
        self.health = self.diagnosis.health

    def do_without(self, channels: Collection[str]) -> list[str]:
        """Before the first update: these channels will be NaN throughout. Returns the targets that it cannot judge."""
        layout, form = self._layout, self._layout.form
        is_absent = np.isin(form.channels, list(channels))
        self._checks.ignore(is_absent[: len(form.readings)])
        is_left = ~(layout.reads[:, : len(is_absent)] @ is_absent)
        unchecked = [
            part.name for part, each in zip(form.actuators, is_left @ layout.involves, strict=False) if not each
        ]
        return unchecked + [sensor for sensor, names in form.sensors.items() if names.keys() & channels]

    def update(self, samples: np.ndarray) -> Assessment:
        blocks, alarms = self._summariser.update(samples), []
        count, runs = len(blocks.mean), len(self.health)
        t_s = ((self._blocks + np.arange(1, count + 1)) * self._summariser.block_samples + 1) / self._rate_hz
        if not count:
            return Assessment(t_s, np.empty((*self.health.shape, 0), np.float32), [])
        scores, is_blanked = self._checks.screen(blocks)
        for first in range(0, count, stride := max(MOST_BLOCKS // runs, 1)):
            mean, slope = (each[first : first + stride] for each in blocks[:2])
            values = np.ascontiguousarray(self._layout.values(mean.swapaxes(0, 1), slope.swapaxes(0, 1)).swapaxes(0, 1))
            for at, block in enumerate(zip(mean, slope, values, strict=True), first):
                self.tracker.step(*block, ~np.isnan(scores[at, :, 0]))
                for run, target in self.diagnosis.consider(scores[at], is_blanked[at], t_s[at]):
                    condition = Condition(self.health["condition"][run, target])
                    alarms.append(Alarm(run, float(t_s[at]), self._targets[target], condition))
        self._blocks += count
        return Assessment(t_s, scores.transpose(1, 2, 0).astype(np.float32), alarms)


def arrays_of(model: RelationModel) -> dict[str, np.ndarray]:
    """As a detector keeps them."""
    return model._asdict() | {"limits": model.limits.view(float).reshape(len(model.limits), -1)}


def model_in(arrays: Mapping[str, np.ndarray]) -> RelationModel:
    limits = arrays["limits"].view(RelationLimits.dtype)[:, 0]
    return RelationModel(arrays["coefficients"], arrays["covariance"], arrays["noise"], limits)


def _check_against(layout: RelationLayout, detector: Detector, timing: Timing) -> None:
    """Compiled code checks no index, and would take a relation with a NaN in it for one that holds."""
    form, relations, terms = layout.form, len(layout.relations), len(layout.term_rows)
    if (list(detector.channels), list(detector.targets)) != (form.channels, form.targets):
        raise ValueError("its channels and targets are not those of its relations")
    is_timely = all(each in range(LONGEST_DELAY + 1) for each in timing.delays_samples.values())
    is_timely &= all(0 <= each <= LONGEST_LATENCY_S for each in timing.latencies_s.values())
    if not is_timely or min(timing.lags_s.values()) <= 0:
        raise ValueError("its delay or lag is out of range")
    shapes = {"coefficients": [terms], "covariance": [terms, layout.most_terms], "noise": [relations]}
    shapes["limits"] = [relations, len(RelationLimits.__annotations__)]
    shapes["largest_spike"] = shapes["longest_silence"] = [len(form.readings) - len(form.conditions)]
    for name, shape in shapes.items():
        array = detector.arrays[name]
        if list(array.shape) != shape or array.dtype != float or (name != "limits" and not np.isfinite(array).all()):
            raise ValueError(f"'{name}' must be {' by '.join(map(str, shape))} finite numbers")
