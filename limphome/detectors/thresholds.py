"""Thresholds from the scores of data that a method did not learn from."""

import math

import numpy as np

TAIL_PEAKS = 20  # the highest peaks, to which the tail is fitted
CAUTION = 2.0  # standard errors added to the fitted tail, as the rate is a limit and not an aim
FEWEST_PEAKS = 3
PEAK_S, BOUNDED_PEAK_S = 2.0, 5.0  # scores this close together count as one peak


def for_false_alarm_rate(healthy: np.ndarray, step_s: float, per_hour: float, is_bounded: bool = False) -> float:
    """The level that `healthy` scores, one every `step_s`, will pass `per_hour` times an hour.

    The rate asked for is usually rarer than the data is long, so the peaks over a high level are taken to
    fall off exponentially, and that tail is extended (peaks over threshold). NaN if there are too few.

    If `is_bounded`, the scores are a pre-trained network's. They level off, and stay up for longer, so the tail is
    extended without caution, and past the highest peak at half its slope.
    """
    scores = healthy[~np.isnan(healthy)]
    starts = np.arange(0, len(scores), max(1, round((BOUNDED_PEAK_S if is_bounded else PEAK_S) / step_s)))
    if len(starts) < FEWEST_PEAKS:
        return math.nan
    peaks = np.sort(np.maximum.reduceat(scores, starts))[::-1]
    allowed = per_hour * len(scores) * step_s / 3600
    count = min(TAIL_PEAKS, len(peaks) // 2)
    if allowed >= count:
        return float(peaks[min(int(allowed), len(peaks) - 1)])
    decay = np.mean(peaks[:count] - peaks[count]) * (1 if is_bounded else 1 + CAUTION / math.sqrt(TAIL_PEAKS))
    extended = peaks[count] + decay * math.log(count / allowed)
    if is_bounded:
        extended = min(extended, peaks[0] + decay / 2 * math.log(max(1 / allowed, 1)))
    return float(max(extended, peaks[int(allowed)]))


def for_precision_recall(healthy: np.ndarray, faulty: np.ndarray) -> float:
    """The level with the best F1 on the precision-recall curve, midway between two scores. NaN if none."""
    from sklearn.metrics import precision_recall_curve

    healthy, faulty = healthy[~np.isnan(healthy)], faulty[~np.isnan(faulty)]
    if not len(healthy) or not len(faulty):
        return math.nan
    is_faulty = np.arange(len(healthy) + len(faulty)) >= len(healthy)
    precision, recall, levels = precision_recall_curve(is_faulty, np.concatenate([healthy, faulty]))
    best = int(np.argmax((precision * recall / np.maximum(precision + recall, 1e-12))[:-1]))
    return float(levels[max(best - 1, 0) : best + 1].mean())
