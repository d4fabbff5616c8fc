"""A table of figures, as `evaluate` prints and saves it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

Cell = str | int | float | None


@dataclass(frozen=True)
class FigureTable:
    """What a method's `paper_protocol(recordings, seed)` returns: one of these, or a list of them.

    Attributes:
        rows: a cell for each heading. Floats print with four decimals; None and NaN print as a dash.
        notes: sentences to print under it, such as how the data was split.
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()

    def text_rows(self) -> list[list[str]]:
        return [[_text(plain(cell)) for cell in row] for row in self.rows]

    def summary(self) -> dict[str, Any]:
        """Plain values, with each row keyed by the headings."""
        rows = [dict(zip(self.header, map(plain, row), strict=True)) for row in self.rows]
        return {"title": self.title, "rows": rows, "notes": list(self.notes)}


def plain(value: Any) -> Cell:
    """A value that JSON can hold: no NumPy type, and None for NaN or infinity."""
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _text(cell: Cell) -> str:
    return "-" if cell is None else f"{cell:.4f}" if isinstance(cell, float) else str(cell)
