"""A paper's own split, labels and features, which its method's module supplies."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from limphome.detectors.evaluation.table import FigureTable
from limphome.detectors.methods import METHODS, implementation
from limphome.errors import InputError
from limphome.recordings import Recording

CAVEAT = (
    "This is the paper's protocol, with its own split, labels and features. "
    "It does not tell how the method fares on a flight that it has not seen."
)


@dataclass(frozen=True)
class PaperFigures:
    """The tables that a paper's protocol gave."""

    method: str
    seed: int
    tables: list[FigureTable]

    def summary(self) -> dict[str, Any]:
        """What `--json` prints."""
        marks = {"method": self.method, "protocol": "paper", "caveat": CAVEAT, "seed": self.seed}
        return marks | {"tables": [table.summary() for table in self.tables]}


def by_paper_protocol(method: str, recordings: Sequence[Recording], seed: int) -> PaperFigures:
    """Call `paper_protocol(recordings, seed)` of the method's module, with every channel left in."""
    if not _has_protocol(method):
        others = ", ".join(filter(_has_protocol, METHODS)) or "none"
        raise InputError(f"{method} has no paper's protocol to repeat. The methods that have one: {others}.")
    if not 0 <= seed < 2**32:
        raise InputError(f"The seed must be from 0 to {2**32 - 1}, not {seed}.")
    tables = implementation(method).paper_protocol(recordings, seed)
    return PaperFigures(method, seed, [tables] if isinstance(tables, FigureTable) else list(tables))


def _has_protocol(method: str) -> bool:
    return hasattr(implementation(method), "paper_protocol")
