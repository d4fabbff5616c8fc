"""What plots against time share: panels stacked on one time axis, lines of any length, and their files."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from limphome.recordings import Channel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LINE_COLOUR = "#5d7f9e"
_COLUMNS = 1100  # of pixels
_LEFT_IN, _BOTTOM_IN, _BETWEEN_IN = 0.85, 0.5, 0.3


def stack(
    figure: "Figure", heights: Sequence[float], columns: int = 1, top_in: float = 0.3, right_in: float = 0.15
) -> np.ndarray:
    """Panels (rows, columns) within fixed margins, since fitting the margins takes as long as all the drawing."""
    width_in, height_in = figure.get_size_inches()
    row_in = (height_in - top_in - _BOTTOM_IN + _BETWEEN_IN) / len(heights) - _BETWEEN_IN
    margins = {
        "left": _LEFT_IN / width_in,
        "right": 1 - right_in / width_in,
        "bottom": _BOTTOM_IN / height_in,
        "top": 1 - top_in / height_in,
        "hspace": _BETWEEN_IN / row_in,
    }
    figure.set_layout_engine(None)
    panels = figure.subplots(
        len(heights), columns, sharex=True, squeeze=False, height_ratios=heights, gridspec_kw=margins
    )
    for panel in panels.flat:
        panel.ticklabel_format(axis="y", useOffset=False, scilimits=(-4, 6))
    return panels


def thinned(t_s: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """No more than the lowest and highest value in each half column of pixels, so that no peak is lost."""
    if len(t_s) <= 4 * _COLUMNS:
        return t_s, values
    firsts = np.unique(np.searchsorted(t_s, np.linspace(t_s[0], t_s[-1], 2 * _COLUMNS, endpoint=False)))
    extremes = [np.fmin.reduceat(values, firsts), np.fmax.reduceat(values, firsts)]
    return np.repeat(t_s[firsts], 2), np.column_stack(extremes).ravel()


def outline(channel: Channel) -> tuple[np.ndarray, np.ndarray]:
    """Points to draw, with a break at each gap."""
    t_s, values = thinned(channel.t_s, channel.values)
    places = np.unique(np.searchsorted(t_s, channel.gaps_s.mean(axis=1)))
    values = np.where(np.abs(values := values.astype(float)) < 1e300, values, np.nan)
    return np.insert(t_s, places, np.nan), np.insert(values, places, np.nan)
