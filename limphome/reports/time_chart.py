"""Panels stacked on a run's time axis, with its onsets, alarms and withdrawals marked."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from limphome.reports.charts import BOTTOM_PX, Chart, Trace, axis, label, layout, numbers, text
from limphome.reports.colours import ALARM_COLOUR, INK, WITHDRAWAL_COLOUR
from limphome.reports.panels import peaks
from limphome.simulation.result import Result

PANEL_PX, TITLE_PX = 105, 28
LEGEND_ROW_PX, LEGEND_WIDTH_PX, LEGEND_KEY_PX, LETTER_PX = 26, 900, 45, 7  # to leave the legend room enough
SPANS = 900  # of a line, each of which keeps its lowest and highest value
CLOSE_UP_S, MOST_CLOSE_UP_POINTS = (-2.0, 10.0), 1200  # round the first onset, where every value is kept


class Panel(NamedTuple):
    title: str
    traces: list[Trace]
    height: float = 1.0
    y_axis: Mapping[str, Any] = {}


def close_up_s(result: Result) -> list[float]:
    return [max(result.scenario.first_onset_s + each, 0) for each in CLOSE_UP_S]


def end_s(result: Result) -> float:
    return max(scores["time_s"] for scores in result.scores.values())


def judged_last(result: Result, variants: Iterable[str]) -> list[str]:
    """So that it lies on top, where the oracle would often hide it."""
    return sorted(variants, key=lambda each: each == result.scenario.judged_variant)


def line(result: Result, name: str, t_s: np.ndarray, values: np.ndarray, colour: str, **style: Any) -> Trace:
    kept = shown_places(result, t_s, values)
    points = {"x": numbers(t_s[kept]), "y": numbers(values[kept])}
    return points | {"name": text(name), "mode": "lines", "line": {"color": colour, "width": 1.2} | style}


def shown_places(result: Result, t_s: np.ndarray, values: np.ndarray) -> np.ndarray:
    close = np.arange(*np.searchsorted(t_s, close_up_s(result))) if result.scenario.faults else np.arange(0)
    return np.union1d(peaks(t_s, values, SPANS), close[:: len(close) // MOST_CLOSE_UP_POINTS + 1])


def rule(name: str, t_s: Sequence[float | None], values: Sequence[float | None], colour: str, dash: str) -> Trace:
    """A straight line, such as a limit."""
    look = {"mode": "lines", "line": {"color": colour, "width": 1.2, "dash": dash}, "hoverinfo": "skip"}
    return {"x": list(t_s), "y": list(values), "name": text(name)} | look


def time_chart(result: Result, title: str, caption: str, panels: Sequence[Panel]) -> list[Chart]:
    """None if there are no panels. Lines of one name share an entry in the legend."""
    if not panels:
        return []
    marks, whole_px = _marks(result), sum(each.height * PANEL_PX + TITLE_PX for each in panels) - TITLE_PX
    traces, named, axes, titles, shapes, top = [], set(), {}, [], [], 1.0
    for number, panel in enumerate(panels, 1):
        suffix, bottom = str(number) * (number > 1), max(top - panel.height * PANEL_PX / whole_px, 0)
        axes[f"yaxis{suffix}"] = axis(domain=[bottom, top], nticks=6, **panel.y_axis)
        titles.append(label(panel.title, 0, top))
        shapes += [mark.shape(f"y{suffix}") for mark in marks]
        for trace in panel.traces:
            is_new = trace["name"] not in named and "line" in trace
            traces.append(trace | {"yaxis": f"y{suffix}", "legendgroup": trace["name"], "showlegend": is_new})
            named.add(trace["name"])
        top = bottom - TITLE_PX / whole_px
    traces += [rule(mark.name, [None], [None], mark.colour, mark.dash) for mark in marks]  # for the legend
    legend_px = sum(LEGEND_KEY_PX + LETTER_PX * len(name) for name in [*named, *(mark.name for mark in marks)])
    top_px = TITLE_PX + LEGEND_ROW_PX * math.ceil(legend_px / LEGEND_WIDTH_PX)
    axes["xaxis"] = axis("Time (s)", anchor=f"y{suffix}", range=[0, end_s(result)], hoverformat=".2f", zeroline=False)
    settings = {"annotations": titles, "shapes": shapes, "hovermode": "x unified", "showlegend": True} | axes
    return [Chart(title, caption, traces, layout(top_px + whole_px + BOTTOM_PX, top_px, **settings), "timeline")]


class _Mark(NamedTuple):
    name: str
    times_s: list[float]
    colour: str
    dash: str

    def shape(self, y_axis: str) -> dict[str, Any]:
        """One path for all its upright lines, since a restless detector may raise thousands of alarms."""
        path = "".join(f"M{t_s:.3f},0V1" for t_s in self.times_s)
        look = {"color": self.colour, "width": 1, "dash": self.dash}
        return {"type": "path", "path": path, "xref": "x", "yref": f"{y_axis} domain", "line": look}


def _marks(result: Result) -> list[_Mark]:
    scores = result.scores[result.scenario.judged_variant]
    marks = [
        _Mark("onset", [fault.at_s for fault in result.scenario.faults], INK, "dash"),
        _Mark("alarm", [each["t_s"] for each in scores["alarms"]], ALARM_COLOUR, "solid"),
        _Mark("withdrawal", [each["t_s"] for each in scores["withdrawals"]], WITHDRAWAL_COLOUR, "dashdot"),
    ]
    return [each for each in marks if each.times_s]
