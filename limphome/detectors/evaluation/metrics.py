"""Figures from trials, with 95% intervals. A fault is the positive class, and no score is adjusted."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from limphome.core.intervals import wilson_interval
from limphome.detectors.evaluation.trial import Trial

RESAMPLES = 1000
TAILS = (0.025, 0.975)


class Figure(NamedTuple):
    """A value and its 95% interval. NaN where the data cannot tell."""

    value: float
    low: float = math.nan
    high: float = math.nan


def five_metrics(tp: float, fp: float, fn: float, tn: float) -> dict[str, float]:
    """The papers' five, from the counts of true and false positives and negatives. 0/0 is NaN."""
    recall = _ratio(tp, tp + fn)
    return {
        "accuracy": _ratio(tp + tn, tp + fp + fn + tn),
        "precision": _ratio(tp, tp + fp),
        "recall": recall,
        "f1": _ratio(2 * tp, 2 * tp + fp + fn),
        "g_mean": math.sqrt(recall * _ratio(tn, tn + fp)),
    }


class Decisions:
    """The judged decisions of some trials, ranked once so that each resample is only a weighted count.

    Scores on one side of the threshold with no faulty decision among them share a rank, which changes no figure.
    """

    def __init__(self, trials: Sequence[Trial]) -> None:
        scores = np.concatenate([each.scores for each in trials])
        judged = ~np.isnan(scores)
        negated, rank = np.unique(-scores[judged], return_inverse=True)
        faulty = np.concatenate([each.faulty for each in trials])[judged]
        has_fault, is_over = np.bincount(rank[faulty], minlength=len(negated)) > 0, -negated > 1
        is_first = has_fault | np.r_[True, has_fault[:-1] | np.diff(is_over)][: len(negated)]
        self._ranks, self._over = int(is_first.sum()), int(is_first[is_over].sum())
        cell = (np.cumsum(is_first) - 1)[rank] + faulty * self._ranks
        trial = np.repeat(np.arange(len(trials)), [len(each.scores) for each in trials])[judged]
        pairs, self._count = np.unique(cell * len(trials) + trial, return_counts=True)
        self._cell, self._trial = np.divmod(pairs, len(trials))

    def counts(self, weights: np.ndarray | None = None) -> np.ndarray:
        """Healthy and faulty decisions (2, ranks) at each rank from the highest down, by trials' weights."""
        each = self._count if weights is None else self._count * weights[self._trial]
        return np.bincount(self._cell, each, 2 * self._ranks).reshape(2, -1)

    def confusion(self, counts: np.ndarray) -> dict[str, float]:
        (fp, tp), (tn, fn) = counts[:, : self._over].sum(axis=1), counts[:, self._over :].sum(axis=1)
        return {"tp": tp, "fp": fp, "fn": fn, "tn": tn}

    def metrics(self, weights: np.ndarray) -> dict[str, float]:
        healthy, faulty = counts = self.counts(weights)
        found, raised = faulty.cumsum(), (healthy + faulty).cumsum()
        return {
            "auroc": _ratio(healthy @ (found - faulty / 2), healthy.sum() * faulty.sum()),
            "average_precision": _ratio(faulty @ (found / np.maximum(raised, 1)), faulty.sum()),
        } | five_metrics(**self.confusion(counts))


def flight_figures(trials: Sequence[Trial]) -> dict[str, Figure]:
    """The share right, with Wilson's interval; the mean delay; and false alarms, with Poisson's interval."""
    from scipy.special import gammaincinv  # late, since every flight method imports this module

    right = sum(each.is_right for each in trials)
    delays_s = np.array([each.delay_s for each in trials])
    found = ~np.isnan(delays_s)
    means_s = [_ratio(weights[found] @ delays_s[found], weights[found].sum()) for weights in _resamples(trials)]
    false_alarms = sum(each.outcome == "false alarm" for each in trials)
    limits = np.nan_to_num(gammaincinv([false_alarms, false_alarms + 1], TAILS))
    hours = sum(each.watched_s for each in trials) / 3600
    return {
        "share_right": Figure(right / len(trials), *wilson_interval(right, len(trials))),
        "mean_delay_s": _figure(means_s),
        "false_alarms_per_hour": Figure(*(_ratio(count, hours) for count in (false_alarms, *limits))),
    }


def decision_figures(trials: Sequence[Trial]) -> dict[str, Figure]:
    """AUROC, average precision and the five metrics, over every decision that was judged."""
    decisions = Decisions(trials)
    found = [decisions.metrics(weights) for weights in _resamples(trials)]
    return {name: _figure([each[name] for each in found]) for name in found[0]}


def _resamples(trials: Sequence[Trial]) -> np.ndarray:
    """Weights (resamples, trials): all ones, then whole groups drawn with replacement."""
    groups, group = np.unique([each.group for each in trials], return_inverse=True)
    drawn = np.random.default_rng(0).multinomial(len(groups), [1 / len(groups)] * len(groups), RESAMPLES)
    return np.vstack([np.ones(len(trials)), drawn[:, group]])


def _figure(resampled: Sequence[float]) -> Figure:
    value, *others = resampled
    return Figure(value) if np.isnan(others).all() else Figure(value, *np.nanquantile(others, TAILS))


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else math.nan
