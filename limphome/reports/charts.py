"""What every interactive chart shares.

A chart is Plotly's figure as plain data. Building it with Plotly's Python classes would take longer than the run.
"""

import html
from base64 import b64encode
from typing import Any, NamedTuple

import numpy as np

from limphome.reports.colours import GRID_COLOUR, INK

LEFT_PX, RIGHT_PX, BOTTOM_PX = 60, 20, 42  # fixed, so that the page's time axes line up

Trace = dict[str, Any]


class Chart(NamedTuple):
    """A section of a page. `role` tells the page's script of a "timeline" or the "track"."""

    title: str
    caption: str
    traces: list[Trace]
    layout: dict[str, Any]
    role: str = ""


def text(words: object) -> str:
    """Plotly reads tags and entities in every label."""
    return html.escape(str(words), quote=False).replace("%{", "%&#123;")


def numbers(values: Any, dtype: str = "f4") -> dict[str, str]:
    """An array in Plotly's binary form. NaN breaks a line."""
    with np.errstate(over="ignore"):
        array = np.ascontiguousarray(values, f"<{dtype}")
    shape = {"shape": ",".join(map(str, array.shape))} if array.ndim > 1 else {}
    return {"dtype": dtype, "bdata": b64encode(array.tobytes()).decode()} | shape


def axis(title: str = "", **settings: Any) -> dict[str, Any]:
    look = {"gridcolor": GRID_COLOUR, "zerolinecolor": "#cfd4d7", "linecolor": "#9aa3a8", "exponentformat": "e"}
    return look | {"title": {"text": text(title), "standoff": 6}, "hoverformat": ".5~g"} | settings


def layout(height_px: float, top_px: float, **settings: Any) -> dict[str, Any]:
    return {
        "height": height_px,
        "margin": {"l": LEFT_PX, "r": RIGHT_PX, "t": top_px, "b": BOTTOM_PX, "autoexpand": False},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
        "legend": {"orientation": "h", "x": 0, "xanchor": "left", "y": 1, "yanchor": "top", "yref": "container"},
        "hoverlabel": {"namelength": -1},
        "modebar": {"orientation": "v", "bgcolor": "rgba(0,0,0,0)", "color": "#9aa3a8", "activecolor": INK},
    } | settings


def label(words: str, x: float, y: float, **settings: Any) -> dict[str, Any]:
    """Text whose lower left corner is at these shares of the chart."""
    place = {"x": x, "y": y, "xref": "paper", "yref": "paper", "xanchor": "left", "yanchor": "bottom"}
    return {"text": text(words), "showarrow": False} | place | settings
