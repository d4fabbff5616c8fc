"""What a table of runs says: pass rates, which values matter, and paired differences. Intervals are 95%."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from scipy import stats

from limphome.studies.space import Axis

MOST_BINS = 12


def binned(table: pl.DataFrame, axis: Axis, runs_a_bin: int) -> tuple[np.ndarray, list[Any]]:
    """Each row's bin along this axis, and each bin's value."""
    column = table[axis.key]
    count = int(np.clip(len(table) // runs_a_bin, 2, MOST_BINS))
    if not axis.is_range or column.n_unique() <= MOST_BINS:
        values = column.unique(maintain_order=not axis.is_range)
        levels = (values.sort() if axis.is_range else values).to_list()
        return column.replace_strict(levels, range(len(levels))).to_numpy(), levels
    edges = np.linspace(axis.values[0], axis.values[1], count + 1)
    return np.digitize(column.to_numpy(), edges[1:-1]), ((edges[:-1] + edges[1:]) / 2).tolist()


def main_effects(table: pl.DataFrame, axes: Sequence[Axis]) -> dict[str, float]:
    """The share of the variance in passing that each value explains alone, less what chance would. Most first."""
    passed, shares = table["passed"].to_numpy().astype(float), {}
    for axis in axes:
        bins, _ = binned(table, axis, 20)
        counts = np.bincount(bins)
        means = np.bincount(bins, passed) / np.maximum(counts, 1)
        within = np.sum((passed - means[bins]) ** 2) / max(len(passed) - np.count_nonzero(counts), 1)
        shares[axis.key] = round(max(1 - within / passed.var(ddof=1), 0.0), 4) if passed.std() else 0.0
    return dict(sorted(shares.items(), key=lambda item: -item[1]))


def paired_difference(first: np.ndarray, second: np.ndarray) -> dict[str, Any]:
    """The means, and Student's interval for the second less the first."""
    differences, interval = second - first, None
    if len(differences) > 1:
        reach = stats.t.ppf(0.975, len(differences) - 1) * stats.sem(differences)
        interval = [float(differences.mean() - reach), float(differences.mean() + reach)]
    samples = {"first": first, "second": second, "difference": differences}
    means = {name: float(each.mean()) if len(each) else None for name, each in samples.items()}
    return means | {"interval": interval, "pairs": len(differences)}


def sign_test(worsening: np.ndarray) -> float:
    """The chance of so many pairs above zero, if above and below are as likely. For yes or no, McNemar's exact test."""
    worse, better = np.sum(worsening > 0), np.sum(worsening < 0)
    return float(stats.binom.sf(worse - 1, worse + better, 0.5))


def shift_test(worsening: np.ndarray, margin: float) -> float:
    """The p-value of a mean worsening of more than `margin`.

    Student's test finds a large change in few pairs, and the sign test a steady one among outliers. Taking the
    better of the two doubles the p-value.
    """
    if len(worsening) < 2 or worsening.mean() <= margin:
        return 1.0
    error = stats.sem(worsening)
    student = stats.t.sf((worsening.mean() - margin) / error, len(worsening) - 1) if error else 0.0
    return float(min(2 * student, 2 * sign_test(worsening * (np.abs(worsening) > margin)), 1))
