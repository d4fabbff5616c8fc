"""A table of cells, and how its header is found among title lines, units and data."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from limphome.core.units import is_unit, split_heading, standard
from limphome.recordings.recording import printable

SAMPLE_ROWS = 300  # the header must lie within the first half of these
MISSING = ("", "-", "--", "na", "n/a", "null", "none", "#n/a", "#div/0!", "#value!", "#num!", "#ref!")
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
LABEL_NAMES = ("fault", "label", "failure", "anomaly")  # of a column that holds the fault labels
WALL_CLOCK = "wall_clock"  # the column of dates and times in a saved table
_DATA = re.compile(r"[-+−(]?[.,]?\d[\d\s.,:/+\-−'eETZ)]*([AP]M)?|[-+]?(nan|inf|infinity)", re.IGNORECASE)
_KLIPPER = ["#time", "accel_x", "accel_y", "accel_z"]


@dataclass
class RawTable:
    """Named columns of text or numbers. An empty cell is null. `rows` numbers them as the user's editor does.

    `units` and `headings` are by column name. A heading is what the file says, with its unit.
    """

    cells: pl.DataFrame
    rows: pl.Series
    units: dict[str, str]
    headings: dict[str, str]
    format: str
    has_header: bool = True
    separator: str = ""
    is_quoted: bool = False
    decimal: str = "."
    metadata: dict[str, str] = field(default_factory=dict)  # of a Parquet file
    notes: list[str] = field(default_factory=list)
    losses: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Header:
    headings: Sequence[str] = ()
    units: Sequence[str] = ()
    first_data_row: int = 0

    def columns(self, width: int) -> dict[str, str]:
        """A distinct name for each of `width` columns, with its unit."""
        headings = [*map(_tidy, self.headings), *[""] * width][:width]
        given = ["s", *["mm/s^2"] * 3] if list(self.headings) == _KLIPPER else self.units
        units = [standard(_tidy(unit).strip("()[]")) for unit in given] + [""] * width
        parts = [split_heading(heading) for heading in headings]
        uses = Counter(name for name, _ in parts)
        columns: dict[str, str] = {}
        for index, (heading, (name, unit)) in enumerate(zip(headings, parts, strict=True)):
            name = (name if uses[name] == 1 else heading) or f"column{index + 1}"
            while name in columns:
                name += f"_{index + 1}"
            columns[name] = unit or ("" if units[index] == "-" else units[index])
        return columns

    def table(self, cells: pl.DataFrame, kind: str, rows: pl.Series | None = None, **details: Any) -> RawTable:
        """The cells under this header. A heading gets its unit from a row of units, and one that repeats is a name."""
        units, uses, written = self.columns(cells.width), Counter(self.headings), {}
        for (name, unit), heading in zip(units.items(), [*self.headings, *[""] * cells.width], strict=False):
            heading = heading if heading and uses[heading] == 1 else name
            written[name] = f"{heading} [{unit}]" if unit and not split_heading(_tidy(heading))[1] else heading
        cells.columns = list(units)
        if rows is None:
            rows = pl.int_range(cells.height, eager=True, dtype=pl.UInt32) + self.first_data_row + 1
        return RawTable(cells, rows, units, written, kind, bool(self.headings), **details)


def _tidy(heading: str) -> str:
    """Without padding, a comment sign, or the apostrophe that keeps a spreadsheet from running it."""
    heading = printable(heading.lstrip("# "))
    return heading[1:] if heading.startswith("'") and heading[1:].startswith(FORMULA_STARTS) else heading


def from_frame(frame: pl.DataFrame, kind: str, **details: Any) -> RawTable:
    """A table from a format that names its columns itself."""
    return Header(frame.columns).table(frame, kind, **details)


def is_ros_export(headings: Sequence[str]) -> bool:
    return list(headings[:1]) == ["%time"]


def find_header(rows: Sequence[Sequence[str]]) -> Header:
    """The header in a table's first rows, whose cells are stripped text."""
    if rows and is_ros_export(rows[0]):
        return Header(rows[0], (), 1)
    for index, row in enumerate(rows):
        if "X_Value" in row[:1]:  # LabVIEW, whose settings above it look like rows of data
            units = next((["", *each[1:]] for each in rows if "Y_Unit_Label" in each[:1]), [])
            return Header(row, units, index + 1)
    filled = [row for row in rows if any(row)]
    lower = filled[len(filled) // 2 :: len(filled) // 30 + 1]
    numbers = Counter(index for row in lower for index, cell in enumerate(row) if _is_data(cell))
    texts = Counter(index for row in lower for index, cell in enumerate(row) if is_words(cell))
    numeric = [index for index, count in numbers.items() if count >= texts[index]]

    def count(row: Sequence[str], test: Callable[[str], object]) -> int:
        return sum(bool(test(row[index])) for index in numeric if index < len(row))

    wide: list[int] = []  # rows of words over most of the numeric columns
    data: list[int] = []
    for index, row in enumerate(rows):
        words = count(row, is_words)
        if count(row, _is_data) > words:
            data.append(index)
            if wide or len(data) > 20:
                break
        elif words > len(numeric) / 2:
            wide.append(index)
    if not wide:
        return Header(first_data_row=data[0] if data else len(rows))
    first_data_row = data[-1] if data and data[-1] > wide[-1] else wide[-1] + 1
    names = wide[-1]
    if names - 1 in wide and _unit_share(rows[names]) > max(_unit_share(rows[names - 1]), 0.3):
        names -= 1
    neighbours = [rows[index] for index in (names + 1, names - 1) if 0 <= index < min(first_data_row, len(rows))]
    of_units = (row for row in neighbours if _unit_share(row) > 0.3 and len(row) >= len(numeric))
    return Header(rows[names], next(of_units, ()), first_data_row)


def _is_data(cell: str) -> bool:
    """Whether a cell is a number, perhaps with its unit, or a date or a time."""
    number, _, unit = cell.partition(" ")
    return bool(_DATA.fullmatch(cell) or (unit and is_unit(unit) and _DATA.fullmatch(number)))


def is_words(cell: str) -> bool:
    """Whether a cell is neither data nor a sign that data is missing."""
    return cell.lower() not in MISSING and not _is_data(cell)


def _unit_share(row: Sequence[str]) -> float:
    cells = [_tidy(cell) for cell in row if cell]
    return sum(map(is_unit, cells)) / max(len(cells), 1)
