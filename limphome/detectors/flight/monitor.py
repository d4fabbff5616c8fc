"""The monitor of any method that scores window after window, and the thresholds that they share."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from limphome.core.errors import InputError
from limphome.detectors import thresholds
from limphome.detectors.detector import Detector
from limphome.detectors.flight.windows import WindowStream
from limphome.detectors.streaming import Alarm, Assessment
from limphome.detectors.training import Training
from limphome.health import all_healthy

RECORDED_FALSE_ALARMS_PER_HOUR = 1.0  # real recordings are seldom long enough to support less


class WindowMonitor(ABC):
    """The network sees many decisions in one call, and the beliefs then follow them in order."""

    def __init__(self, detector: Detector, runs: int) -> None:
        self.health, self.targets = all_healthy(runs, len(detector.targets)), detector.targets
        self._stream = WindowStream(detector, runs)

    @abstractmethod
    def describe(self, windows: np.ndarray) -> np.ndarray:
        """A row of evidence for each scaled window (rows, channels, window). It keeps no state."""

    @abstractmethod
    def decide(self, t_s: float, evidence: np.ndarray) -> tuple[np.ndarray, list[Alarm]]:
        """The scores (runs, targets) and new alarms that follow from a row of evidence for each run."""

    def update(self, samples: np.ndarray) -> Assessment:
        times, scores, alarms = [], [np.empty((*self.health.shape, 0))], []
        for batch_t_s, windows in self._stream.batches(samples):
            # ONNX Runtime takes rows in pairs, and rounds an odd one in another way, so it gets a twin.
            paired = np.concatenate([windows, windows[-1:]]) if len(windows) % 2 else windows
            evidence = self.describe(paired)[: len(windows)].reshape(len(batch_t_s), len(self.health), -1)
            for t_s, rows in zip(batch_t_s.tolist(), evidence, strict=True):
                score, new = self.decide(t_s, rows)
                times.append(t_s)
                scores.append(score[:, :, None])
                alarms += new
        return Assessment(np.array(times), np.concatenate(scores, axis=2), alarms)


def lasting(scores: np.ndarray, count: int) -> np.ndarray:
    """The level that scores keep for `count` decisions on end, along the first axis."""
    return sliding_window_view(scores, min(count, len(scores)), axis=0).min(axis=-1)


@np.errstate(invalid="ignore")
def log_odds(logits: np.ndarray) -> np.ndarray:
    """Of any fault, where the first logit along the last axis is that of none."""
    return np.logaddexp.reduce(logits[..., 1:].astype(float), axis=-1) - logits[..., 0]


@np.errstate(invalid="ignore")
def odds_score(odds: np.ndarray, threshold: float) -> np.ndarray:
    """From log odds, a score that is never negative, and is 1 at the threshold."""
    return np.logaddexp(0, odds) / np.logaddexp(0, threshold)


def three_sigma(scores: np.ndarray) -> float:
    return float(scores.mean() + 3 * scores.std())


def threshold_for(training: Training, healthy: np.ndarray, step_s: float, papers: float) -> float:
    """From the scores of held-out healthy data. `papers` is what the method's paper would take."""
    if training.threshold == "paper":
        return papers
    if training.threshold != "false-alarms":
        raise InputError(f"{training.method} takes its threshold by the rule false-alarms or paper.")
    level = thresholds.for_false_alarm_rate(healthy, step_s, training.false_alarm_rate(RECORDED_FALSE_ALARMS_PER_HOUR))
    if np.isnan(level):
        raise InputError("There is too little healthy data to set a threshold. Give more, or longer, recordings.")
    return max(level, 1e-9)
