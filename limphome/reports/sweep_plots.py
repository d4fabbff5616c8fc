"""The figures of a sweep's report."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from limphome.detectors.evaluation.metrics import wilson_interval
from limphome.reports.run_plots import COLOURS
from limphome.studies.space import Axis
from limphome.studies.statistics import binned

RUNS_A_CELL = 4


def draw_map(figure: Figure, table: pl.DataFrame, axes: Sequence[Axis]) -> None:
    """The share of runs that passed, against the two values that matter most. A blank cell had no run."""
    if len(axes) < 2:
        return
    runs_a_row = round(np.sqrt(RUNS_A_CELL * len(table)))
    (columns, across), (rows, up) = (binned(table, axis, runs_a_row) for axis in axes[:2])
    counts, passes = np.zeros((2, len(up), len(across)))
    np.add.at(counts, (rows, columns), 1)
    np.add.at(passes, (rows, columns), table["passed"].to_numpy())
    figure.set_figheight(4.5)
    panel = figure.subplots()
    rates = np.divide(100 * passes, counts, out=np.full_like(counts, np.nan), where=counts > 0)
    image = panel.imshow(rates, origin="lower", aspect="auto", cmap="RdYlBu", vmin=0, vmax=100)
    for (row, column), rate in np.ndenumerate(rates):
        if counts[row, column]:
            panel.text(
                column, row, f"{rate:.0f}", ha="center", va="center", color="white" if abs(rate - 50) > 35 else "black"
            )
    panel.set_xticks(range(len(across)), map(_label, across))
    panel.set_yticks(range(len(up)), map(_label, up))
    panel.set(xlabel=axes[0].key, ylabel=axes[1].key)
    panel.grid(False)
    figure.colorbar(image, label="Passed (%)", pad=0.01)


def draw_rates(figure: Figure, table: pl.DataFrame, axes: Sequence[Axis]) -> None:
    """The share of runs that passed against each value, whatever the others were, with 95% intervals."""
    if not axes:
        return
    across = min(len(axes), 3)
    down = -(-len(axes) // across)
    figure.set_figheight(2.8 * down)
    for place, axis in enumerate(axes, 1):
        bins, levels = binned(table, axis, 20)
        counts, passes = np.bincount(bins), np.bincount(bins, table["passed"].to_numpy())
        used = np.flatnonzero(counts)
        rates, limits = passes[used] / counts[used], np.array(list(map(wilson_interval, passes[used], counts[used]))).T
        places = [levels[each] if axis.is_range else _label(levels[each]) for each in used]
        panel = figure.add_subplot(down, across, place)
        panel.errorbar(
            places,
            100 * rates,
            100 * np.abs(limits - rates),
            fmt="o-" if axis.is_range else "o",
            color=COLOURS["aided"],
        )
        panel.set(xlabel=axis.key, ylabel="Passed (%)", ylim=(-3, 103))


def _label(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)[:24]
