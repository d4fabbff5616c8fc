"""A PNG of signals against time, in strips that share their time axis.

It is drawn with Pillow, since Matplotlib would take as long as all the rest of `inspect`, `detect` or `clean`.
"""

import io
import math
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from limphome.recordings.clocks import runs_of
from limphome.reports.colours import GRID_COLOUR, INK
from limphome.reports.panels import peaks

WIDTH_PX, LEFT_PX, RIGHT_PX, TEXT_PX = 1100, 84, 20, 18
_FINE = 2  # Pillow's lines are jagged, so they are drawn so many times as large, and then reduced
_KEY_PX = 22  # of a sample in the legend
_DASH_PX = 6


class Mark(NamedTuple):
    """What a strip shows. A label puts it in the legend.

    A "line" and "dots" have a value for each time, in order of time. NaN leaves a gap.
    "spans" shades the strip between pairs of times. "times" are upright lines, and "levels" level ones, at `values`.
    """

    shape: Literal["line", "dots", "spans", "times", "levels"]
    colour: str
    t_s: Any = ()
    values: Any = ()
    label: str = ""
    is_dashed: bool = False


class Strip(NamedTuple):
    """`note` is written in its corner. Without `limits`, it shows all its values."""

    title: str
    marks: Sequence[Mark]
    height_px: int = 105
    limits: tuple[float, float] | None = None
    note: str = ""


class _Scale(NamedTuple):
    low: float
    high: float
    length_px: int

    def px(self, values: Any) -> np.ndarray:
        return np.clip((np.asarray(values, float) - self.low) / (self.high - self.low), -1, 2) * self.length_px

    def ticks(self, spacing_px: int) -> list[tuple[float, str]]:
        """The place and text of round values, each with the digits that tell it from the next."""
        least = (self.high - self.low) * min(spacing_px / self.length_px, 0.2)
        power = math.floor(math.log10(least))
        step = next(each * 10.0**power for each in (1, 2, 5, 10) if each * 10.0**power >= least)
        values = step * np.arange(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        size = math.floor(math.log10(max(abs(self.low), abs(self.high))))
        form = f".{max(size - power + 1, size + 1 if size < 10 else 1)}g"
        return [(float(self.px(each)), f"{each + 0.0:{form}}") for each in values]


def strip_chart(title: str, rows: Sequence[Sequence[Strip]], span_s: tuple[float, float], time_label: str) -> bytes:
    """Each row has the same number of strips, side by side."""
    column_px = (WIDTH_PX - RIGHT_PX) // len(rows[0])
    times = _Scale(span_s[0], max(span_s[1], span_s[0] + 1e-3), column_px - LEFT_PX)
    heights_px = [max(_header_px(each, times) + each.height_px for each in row) + TEXT_PX // 2 for row in rows]
    bottoms_px = np.cumsum(heights_px) + (3 * TEXT_PX // 2 if title else 0)
    picture = Image.new("RGB", (WIDTH_PX, bottoms_px[-1] + 5 * TEXT_PX // 2), "white")
    pen = ImageDraw.Draw(picture)
    pen.text((10, 6), title, INK, _font(15))
    for column in range(len(rows[0])):
        left_px = column * column_px + LEFT_PX
        for row, bottom_px in zip(rows, bottoms_px.tolist(), strict=True):
            _draw_strip(picture, row[column], times, left_px, bottom_px)
        for x, text in times.ticks(80):
            pen.text((left_px + x, bottom_px + 5), text, INK, _font(), "ma")
        pen.text((left_px + times.length_px / 2, bottom_px + 5 + TEXT_PX), time_label, INK, _font(), "ma")
    picture.save(file := io.BytesIO(), "PNG", compress_level=3)
    return file.getvalue()


def _draw_strip(picture: Image.Image, strip: Strip, times: _Scale, left_px: int, bottom_px: int) -> None:
    levels, top_px = _Scale(*(strip.limits or _limits(strip.marks)), strip.height_px), bottom_px - strip.height_px
    right_px, header_top_px = left_px + times.length_px, top_px - _header_px(strip, times)
    pen = ImageDraw.Draw(picture, "RGBA")
    picture.paste(_plot(strip.marks, times, levels), (left_px, top_px))
    pen.line([(left_px, top_px), (left_px, bottom_px), (right_px, bottom_px)], INK)
    for y, text in levels.ticks(20):
        pen.text((left_px - 6, bottom_px - y), text, INK, _font(), "rm")
    pen.text((left_px, header_top_px), strip.title, INK, _font(13))
    for mark, x, y in _legend(strip, times):
        _draw_key(pen, mark, left_px + x, header_top_px + y)
    if strip.note:
        corner = left_px + 8, top_px + 4
        pen.rectangle(pen.multiline_textbbox(corner, strip.note, _font(11)), "white")
        pen.multiline_text(corner, strip.note, INK, _font(11))


def _limits(marks: Sequence[Mark]) -> tuple[float, float]:
    values = np.concatenate([np.ravel(each.values) for each in marks], dtype=float)
    values = values[np.abs(values) < 1e300]
    low, high = (values.min(), values.max()) if len(values) else (0.0, 0.0)
    margin = 0.05 * (high - low if high - low > 1e-12 * abs(high) + 1e-200 else max(abs(high), 1e-3))
    return low - margin, high + margin


def _plot(marks: Sequence[Mark], times: _Scale, levels: _Scale) -> Image.Image:
    width, height = _FINE * times.length_px, _FINE * levels.length_px
    plot = Image.new("RGB", (width, height), "white")
    pen = ImageDraw.Draw(plot, "RGBA")
    for x, _ in times.ticks(80):
        pen.line([(_FINE * x, 0), (_FINE * x, height)], GRID_COLOUR, _FINE)
    for y, _ in levels.ticks(20):
        pen.line([(0, height - _FINE * y), (width, height - _FINE * y)], GRID_COLOUR, _FINE)
    for mark in marks:
        _draw_mark(pen, mark, _FINE * times.px(mark.t_s), height - _FINE * levels.px(mark.values), width, height)
    return plot.reduce(_FINE)


def _draw_mark(pen: ImageDraw.ImageDraw, mark: Mark, x: np.ndarray, y: np.ndarray, width: int, height: int) -> None:
    match mark.shape:
        case "line":
            kept = peaks(x, y, 4 * width)
            for piece in _unbroken(np.column_stack([x[kept], y[kept]])):
                pen.line(np.vstack([piece[:1] - [1, 0], piece]).ravel().tolist(), mark.colour, _FINE)
        case "dots":
            for place in np.unique((x + 1j * y)[~np.isnan(y)].round()):
                pen.circle((place.real, place.imag), 2 * _FINE, mark.colour)
        case "spans":
            for start, end in np.unique(x.reshape(-1, 2).round(), axis=0):
                pen.rectangle((start, 0, max(start, end - 1), height), _tint(mark.colour))
        case "times" | "levels":
            ends = [((at, 0), (at, height)) for at in np.unique(x.round())] + [((0, at), (width, at)) for at in y]
            for start, end in ends:
                _draw_rule(pen, mark, start, end, _FINE)


def _unbroken(points: np.ndarray) -> list[np.ndarray]:
    return [points[start:end] for start, end in runs_of(~np.isnan(points).any(axis=1))]


def _draw_rule(pen: ImageDraw.ImageDraw, mark: Mark, start: Any, end: Any, fineness: int) -> None:
    dashes = math.ceil(math.dist(start, end) / (2 * _DASH_PX * fineness)) if mark.is_dashed else 1
    for dash in np.linspace(start, end, 2 * dashes).reshape(-1, 4):
        pen.line(dash.tolist(), mark.colour, fineness + 1)


def _legend(strip: Strip, times: _Scale) -> Iterator[tuple[Mark, float, int]]:
    """Each labelled mark, and the place of its key: after the title, and on further lines if need be."""
    x, y = _font(13).getlength(strip.title) + _KEY_PX * bool(strip.title), 0
    for mark in (each for each in strip.marks if each.label):
        width_px = 2 * _KEY_PX + _font().getlength(mark.label)
        if x and x + width_px > times.length_px + _KEY_PX:
            x, y = 0, y + TEXT_PX
        yield mark, x, y
        x += width_px


def _header_px(strip: Strip, times: _Scale) -> int:
    return TEXT_PX + max((y for *_, y in _legend(strip, times)), default=0)


def _draw_key(pen: ImageDraw.ImageDraw, mark: Mark, x: float, y: int) -> None:
    if mark.shape == "spans":
        pen.rectangle((x, y + 3, x + _KEY_PX - 4, y + 13), _tint(mark.colour))
    else:
        _draw_rule(pen, mark, (x, y + 8), (x + _KEY_PX - 4, y + 8), 1)
    pen.text((x + _KEY_PX, y + 1), mark.label, INK, _font())


def _tint(colour: str) -> str:
    return f"{colour}1a"  # a tenth opaque


@cache
def _font(size_px: int = 12) -> ImageFont.FreeTypeFont:
    """Matplotlib's, which has far more letters than Pillow's own."""
    package = find_spec("matplotlib")
    assert package and package.origin
    return ImageFont.truetype(Path(package.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", size_px)
