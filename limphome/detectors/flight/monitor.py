"""The monitor of any method that scores window after window, and the thresholds that they share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Protocol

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


class WindowSource(Protocol):
    def batches(self, samples: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Times (decisions,), and windows (decisions × runs, rows, window) with the runs innermost."""
        ...


class WindowMonitor(ABC):
    """The network sees many decisions in one call, and the beliefs then follow them in order."""

    def __init__(self, detector: Detector, runs: int, stream: WindowSource | None = None) -> None:
        self.health, self.targets = all_healthy(runs, len(detector.targets)), detector.targets
        self._stream = stream or WindowStream(detector, runs)

    @abstractmethod
    def describe(self, windows: np.ndarray) -> np.ndarray:
        """A row of evidence for each scaled window (rows, channels, window). It keeps no state."""

    @abstractmethod
    def decide(self, t_s: float, evidence: np.ndarray) -> tuple[np.ndarray, list[Alarm]]:
        """The scores (runs, targets) and new alarms that follow from a row of evidence for each run."""

    def update(self, samples: np.ndarray) -> Assessment:
        times, scores, alarms = [], [np.empty((*self.health.shape, 0))], []
        for batch_t_s, windows in self._stream.batches(samples):
            evidence = in_pairs(self.describe, windows).reshape(len(batch_t_s), len(self.health), -1)
            for t_s, rows in zip(batch_t_s.tolist(), evidence, strict=True):
                score, new = self.decide(t_s, rows)
                times.append(t_s)
                scores.append(score[:, :, None])
                alarms += new
        return Assessment(np.array(times), np.concatenate(scores, axis=2), alarms)


class Streaks:
    """How many decisions in a row something has held for."""

    def __init__(self) -> None:
        self._counts: np.ndarray | int = 0

    def add(self, holds: np.ndarray) -> np.ndarray:
        self._counts = counts = (self._counts + 1) * holds
        return counts


def in_pairs(describe: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
    """ONNX Runtime takes rows in pairs, and rounds an odd one in another way, so that gets a twin."""
    return describe(np.concatenate([rows, rows[-1:]]) if len(rows) % 2 else rows)[: len(rows)]


def lasting(scores: np.ndarray, count: int) -> np.ndarray:
    """The level that scores keep for `count` decisions on end, along the first axis."""
    return sliding_window_view(scores, min(count, len(scores)), axis=0).min(axis=-1)


@np.errstate(invalid="ignore")
def log_odds(logits: np.ndarray) -> np.ndarray:
    """Of any fault, where the first logit along the last axis is that of none."""
    return np.logaddexp.reduce(logits[..., 1:].astype(float), axis=-1) - logits[..., 0]


@np.errstate(invalid="ignore")
def odds_score(odds: np.ndarray, threshold: float | np.ndarray) -> np.ndarray:
    """From log odds, a score that is never negative, and is 1 at the threshold."""
    return np.logaddexp(0, odds) / np.logaddexp(0, threshold)


def three_sigma(scores: np.ndarray) -> float:
    return float(scores.mean() + 3 * scores.std())


def threshold_for(
    training: Training, healthy: np.ndarray, step_s: float, papers: float, is_bounded: bool = False
) -> float:
    """From healthy scores. `papers` is what the method's paper would take."""
    if training.threshold == "paper":
        return papers
    if training.threshold != "false-alarms":
        raise InputError(f"{training.method} takes its threshold by the rule false-alarms or paper.")
    per_hour = training.false_alarm_rate(RECORDED_FALSE_ALARMS_PER_HOUR)
    level = thresholds.for_false_alarm_rate(healthy, step_s, per_hour, is_bounded)
    if np.isnan(level):
        raise InputError("There is too little healthy data to set a threshold. Give more, or longer, recordings.")
    return max(level, 1e-9)
