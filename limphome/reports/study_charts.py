"""The charts of a sweep's report, and of a search's."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from limphome.core.intervals import wilson_interval
from limphome.reports.charts import Chart, Trace, axis, layout, numbers, text
from limphome.reports.colours import ALARM_COLOUR, INK, VARIANT_COLOURS
from limphome.studies.rows import cell
from limphome.studies.search import Search
from limphome.studies.space import Axis
from limphome.studies.statistics import binned

RUNS_A_CELL, MOST_ACROSS, ROW_PX, MOST_TRIALS_SHOWN = 4, 3, 270, 3000
PASS_SCALE = [[0, "#b2182b"], [0.5, "#ffffbf"], [1, "#2166ac"]]


def map_chart(table: pl.DataFrame, axes: Sequence[Axis]) -> list[Chart]:
    if len(axes) < 2:
        return []
    runs_a_row = round(np.sqrt(RUNS_A_CELL * len(table)))
    (columns, across), (rows, up) = (binned(table, each, runs_a_row) for each in axes[:2])
    counts, passes = np.zeros((2, len(up), len(across)))
    np.add.at(counts, (rows, columns), 1)
    np.add.at(passes, (rows, columns), table["passed"].to_numpy())
    image = {
        "type": "heatmap",
        "z": numbers(np.divide(100 * passes, counts, out=np.full_like(counts, np.nan), where=counts > 0)),
        "text": [
            [f"{100 * won / runs:.0f}" if runs else "" for won, runs in each] for each in np.dstack([passes, counts])
        ],
        "customdata": counts.tolist(),
        "texttemplate": "%{text}" * (counts.size <= 400),
        "hovertemplate": "%{z:.0f}% of %{customdata} runs<extra></extra>",
        "hoverongaps": False,
        "zmin": 0,
        "zmax": 100,
        "colorscale": PASS_SCALE,
        "showscale": False,
    }
    sides = {"xaxis": _choices(axes[0].key, across, showgrid=False), "yaxis": _choices(axes[1].key, up, showgrid=False)}
    caption = "The per cent of runs that passed, against the two values that matter most. A blank cell had no run."
    return [Chart("What survives", caption, [image], _free(layout(460, 10, **sides)))]


def rates_chart(table: pl.DataFrame, axes: Sequence[Axis]) -> list[Chart]:
    traces, sides = [], []
    for each in axes:
        bins, levels = binned(table, each, 20)
        counts, passes = np.bincount(bins), np.bincount(bins, table["passed"].to_numpy())
        used = np.flatnonzero(counts)
        rates = 100 * passes[used] / counts[used]
        low, high = 100 * np.array(list(map(wilson_interval, passes[used], counts[used]))).T
        points = {"x": [levels[at] if each.is_range else int(at) for at in used], "y": rates.tolist()}
        bars = {"array": (high - rates).tolist(), "arrayminus": (rates - low).tolist(), "thickness": 1}
        look = {"mode": "lines+markers" if each.is_range else "markers", "marker": {"color": VARIANT_COLOURS["aided"]}}
        hover = {"customdata": counts[used].tolist(), "hovertemplate": "%{y:.0f}% of %{customdata} runs<extra></extra>"}
        traces.append([points | look | hover | {"error_y": bars, "showlegend": False}])
        sides.append(
            (axis(each.key) if each.is_range else _choices(each.key, levels), axis("Passed (%)", range=[-4, 104]))
        )
    caption = "The share of runs that passed against each value, whatever the others were, with 95% intervals."
    return _grid("Pass rates", caption, traces, sides)


def trials_chart(search: Search) -> list[Chart]:
    step = len(search.trials) // MOST_TRIALS_SHOWN + 1
    numbered = list(enumerate(search.trials, 1))
    groups = [
        (
            name,
            [(run, point) for run, (point, verdict) in numbered[::step] if verdict is passed],
            {"color": colour, "size": 5},
        )
        for name, passed, colour in (
            ("passed", True, VARIANT_COLOURS["aided"]),
            ("failed", False, ALARM_COLOUR),
            ("untested", None, "#bbb"),
        )
    ]
    mildest = [(run, point) for run, (point, _) in numbered if point is search.values]
    groups.append(
        ("mildest failure", mildest, {"color": INK, "size": 14, "symbol": "circle-open", "line": {"width": 2}})
    )
    traces = [
        [
            {"x": [run for run, _ in runs], "y": [_place(each, point[each.key]) for _, point in runs], "name": name}
            | {"mode": "markers", "marker": marker, "legendgroup": name, "showlegend": each is search.axes[0]}
            for name, runs, marker in groups
            if runs
        ]
        for each in search.axes
    ]
    sides = [
        (axis("Run"), axis(each.key) if each.is_range else _choices(each.key, list(map(cell, each.values))))
        for each in search.axes
    ]
    return _grid("The search", "Each value in the runs that were tried, as the search closed in.", traces, sides)


def _place(varied: Axis, value: Any) -> float:
    return value if varied.is_range else varied.values.index(value)


def _choices(title: str, values: Sequence[Any], **settings: Any) -> dict[str, Any]:
    words = [text(f"{each:.3g}" if isinstance(each, float) else str(each)[:24]) for each in values]
    return axis(
        title,
        tickvals=list(range(len(values))),
        ticktext=words,
        range=[-0.5, len(values) - 0.5],
        zeroline=False,
        **settings,
    )


def _grid(title: str, caption: str, traces: Sequence[list[Trace]], sides: Sequence[tuple[dict, dict]]) -> list[Chart]:
    """A panel for each list of traces, with its two axes."""
    if not traces:
        return []
    across = min(len(traces), MOST_ACROSS)
    down, placed, axes = math.ceil(len(traces) / across), [], dict[str, Any]()
    for number, (own, (x_axis, y_axis)) in enumerate(zip(traces, sides, strict=True), 1):
        suffix = str(number) * (number > 1)
        placed += [each | {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}"} for each in own]
        axes |= {f"xaxis{suffix}": x_axis, f"yaxis{suffix}": y_axis}
    grid = {"rows": down, "columns": across, "pattern": "independent", "xgap": 0.25, "ygap": 0.3}
    return [Chart(title, caption, placed, _free(layout(ROW_PX * down + 30, 30, grid=grid, **axes)))]


def _free(fixed: dict[str, Any]) -> dict[str, Any]:
    """With margins that make room for long names."""
    axes = {name: each | {"automargin": True} for name, each in fixed.items() if name[1:5] == "axis"}
    return fixed | axes | {"margin": fixed["margin"] | {"autoexpand": True}}
