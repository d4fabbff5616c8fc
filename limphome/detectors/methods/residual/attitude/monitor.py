"""The checks at work on a batch of streams."""

import numpy as np

from limphome.detectors.detector import Detector
from limphome.detectors.methods.residual.attitude.checks import CHECKS, PARTS, WINDOW, Learnt, regime
from limphome.detectors.methods.residual.attitude.cusum import Cusum
from limphome.detectors.methods.residual.attitude.signals import MOTION, RATE_HZ, Conditioner, SignalArrays
from limphome.detectors.streaming import Alarm, Assessment, check_shape, latch
from limphome.health import Condition, all_healthy

_FIRST_OF_EACH_PART = [[check.part for check in CHECKS].index(part) for part in PARTS]


class AttitudeMonitor:
    """Decides at every sample. Only the first part to fail is named, as the checks assume a healthy aircraft."""

    def __init__(self, detector: Detector, runs: int) -> None:
        self.health = all_healthy(runs, len(PARTS))
        self._targets, self._shape = detector.targets, (runs, len(detector.channels))
        self._conditioner = Conditioner(detector.channels, runs)
        self._recent = self._conditioner.signals(np.full((*self._shape, WINDOW - 1), np.nan))
        self._learnt = [
            Learnt(*(detector.arrays[f"{check.name}.{name}"] for name in Learnt._fields)) for check in CHECKS
        ]
        for check, learnt in zip(CHECKS, self._learnt, strict=True):
            if not (np.isfinite(learnt.weights).all() and np.min([learnt.variance, learnt.threshold]) > 0):
                raise ValueError(f"the numbers of '{check.name}' are out of range")
        self._evidence = [Cusum(check, runs) for check in CHECKS]
        self._taken, self.optional_channels = 0, detector.channels[len(MOTION) :]

    def update(self, samples: np.ndarray) -> Assessment:
        check_shape(samples, *self._shape)
        t_s = (self._taken + np.arange(samples.shape[2])) / RATE_HZ
        self._taken += len(t_s)
        if not len(t_s):
            return Assessment(t_s, np.empty((*self.health.shape, 0)), [])
        signals = self._with_recent(self._conditioner.signals(samples))
        now, shares = regime(signals), []
        for check, learnt, evidence in zip(CHECKS, self._learnt, self._evidence, strict=True):
            compared = check.compare(*check.terms(signals), learnt.weights[now])
            shares.append(evidence.add(*compared, learnt.variance[now]) / learnt.threshold[now])
        by_part = np.fmax.reduceat(np.stack(shares, axis=1), _FIRST_OF_EACH_PART, axis=1)
        scores = np.sqrt(by_part)  # so that they grow like an amplitude
        return Assessment(t_s, scores, self._first_alarms(t_s, scores))

    def _with_recent(self, fresh: SignalArrays) -> SignalArrays:
        signals = {name: np.hstack([self._recent[name], values]) for name, values in fresh.items()}
        self._recent = {name: values[:, 1 - WINDOW :] for name, values in signals.items()}
        return signals

    def _first_alarms(self, t_s: np.ndarray, scores: np.ndarray) -> list[Alarm]:
        is_healthy = ~self.health["condition"].any(axis=1, keepdims=True)
        over: np.ndarray = np.logical_and((scores > 1).any(axis=1), is_healthy)
        alarms = []
        for index, run in sorted((over[run].argmax(), run) for run in np.flatnonzero(over.any(axis=1))):
            found = np.zeros(self.health.shape, bool)
            found[run, np.nanargmax(scores[run, :, index])] = True
            alarms += latch(self.health, found, Condition.SUSPECT, float(t_s[index]), self._targets)
        return alarms
