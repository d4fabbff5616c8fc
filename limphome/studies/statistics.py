"""What a table of runs says: which values matter to passing."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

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
