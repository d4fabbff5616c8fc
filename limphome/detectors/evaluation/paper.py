"""A paper's own split, labels and features, which its method's module supplies."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from limphome.core.errors import InputError
from limphome.detectors.evaluation.table import FigureTable
from limphome.detectors.methods import implementation
from limphome.detectors.training import check_seed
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
    module = implementation(method)
    if not hasattr(module, "paper_protocol"):
        raise InputError(f"{method} has no paper's protocol to repeat. Leave out --protocol for held-out figures.")
    check_seed(seed)
    tables = module.paper_protocol(recordings, seed)
    return PaperFigures(method, seed, [tables] if isinstance(tables, FigureTable) else list(tables))
