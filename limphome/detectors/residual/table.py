"""A form's relations as flat arrays, which is how the compiled tracker reads them."""

from typing import NamedTuple

import numpy as np

from limphome.compiled import record
from limphome.detectors.residual.blocks import Blocks
from limphome.detectors.residual.relations import Drive, Form, Relation

# Fields that name a row of the value table are -1 for none. A drive's main term is its position times its lever,
# and any other term has NO_LEVER. `drive` is -1 for a term that is no actuator's.
NO_LEVER = -2
TERM = record("", "row drive lever")
RELATION = record("memory_s", "first_term end_term plain_terms has_surfaces measured holds strain")


class Table(NamedTuple):
    """The structure of a form's relations. `example` keeps them as they were made from dummy values."""

    form: Form
    example: list[Relation]
    drives: list[Drive]
    relations: np.ndarray
    terms: np.ndarray
    actuators: list[str]

    @property
    def targets(self) -> list[str]:
        return [*self.actuators, *self.form.sensors]

    @property
    def involves(self) -> np.ndarray:
        """(targets, relations): whether a fault of that part shows in that relation."""
        parts = [{*each.sensors, *(drive.part for drive in each.drives)} for each in self.example]
        return np.array([[target in each for each in parts] for target in self.targets])

    def values(self, blocks: Blocks) -> np.ndarray:
        """Everything that the relations read, as (rows, runs, blocks)."""
        mean, slope = (dict(zip(self.form.channels, each, strict=True)) for each in (blocks.mean, blocks.slope))
        rows = _Rows()
        _lay_out(self.form.relations(mean, slope), rows)
        return np.array(rows.arrays)


class _Rows:
    """Numbers each distinct array, since many terms serve in several relations."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self._numbers: dict[int, int] = {}

    def __call__(self, array: np.ndarray | float | None) -> int:
        if not isinstance(array, np.ndarray):
            return -1
        if id(array) not in self._numbers:
            self._numbers[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return self._numbers[id(array)]


def _lay_out(
    relations: list[Relation], row: _Rows
) -> tuple[list[tuple[float, ...]], list[tuple[int, ...]], list[Drive]]:
    heads, terms, drives = [], [], {}
    for relation in relations:
        first = len(terms)
        terms += [(row(term), -1, NO_LEVER) for term in relation.terms + relation.echoes]
        for drive in relation.drives:
            number = drives.setdefault(id(drive), (len(drives), drive))[0]
            terms += [
                (row(drive.position), number, row(drive.lever)),
                *((row(term), number, NO_LEVER) for term in drive.other),
            ]
        heads.append(
            (
                relation.memory_s,
                first,
                len(terms),
                len(relation.terms),
                any(each.can_stick and each.can_weaken for each in relation.drives),
                row(relation.measured),
                row(relation.holds),
                row(relation.strain),
            )
        )
    return heads, terms, [drive for _, drive in drives.values()]


def table_of(form: Form) -> Table:
    dummies = [{name: np.ones(1) for name in form.channels} for _ in ("mean", "slope")]
    example = form.relations(*dummies)
    heads, terms, drives = _lay_out(example, _Rows())
    actuators = [command.rpartition(".")[0] for command in form.commands]
    return Table(form, example, drives, np.array(heads, RELATION), np.array(terms, TERM), actuators)
