"""A form's relations as flat arrays, which is how the compiled tracker reads them."""

import numpy as np

from limphome.core.compiled import record
from limphome.detectors.residual.blocks import Blocks
from limphome.detectors.residual.relations import Form, Relation

# Fields that name a row of the value table are -1 for none. A drive's main term is its position times its lever,
# and any other term has NO_LEVER. `drive` is -1 for a term that is no actuator's.
NO_LEVER = -2
TERM = record("", "row drive lever")
RELATION = record("memory_s", "first_term end_term plain_terms has_surfaces measured holds strain")


class Table:
    """The structure of a form's relations, found by making them once from dummy values (`example`)."""

    def __init__(self, form: Form) -> None:
        self.form, self.actuators = form, [command.rpartition(".")[0] for command in form.commands]
        self.targets, self._channels = [*self.actuators, *form.sensors], form.channels
        self.example = form.relations(*({name: np.ones(1) for name in form.channels} for _ in ("mean", "slope")))
        self.drives = list({id(drive): drive for each in self.example for drive in each.drives}.values())
        parts = [{*each.sensors, *(drive.part for drive in each.drives)} for each in self.example]
        self.involves = np.array([[target in each for each in parts] for target in self.targets])  # by target, relation
        # Many terms serve in several relations, and get one row.
        places = {id(each): place for place, each in enumerate(_contents(self.example)) if isinstance(each, np.ndarray)}
        self._places, rows = list(places.values()), {identity: row for row, identity in enumerate(places)}

        def row(array: object) -> int:
            return rows.get(id(array), -1)

        heads, terms = [], list[tuple[int, int, int]]()
        for each in self.example:
            first = len(terms)
            terms += [(row(term), -1, NO_LEVER) for term in each.terms + each.echoes]
            for drive in each.drives:
                number = list(map(id, self.drives)).index(id(drive))
                terms += [(row(drive.position), number, row(drive.lever))]
                terms += [(row(term), number, NO_LEVER) for term in drive.other]
            has_surfaces = any(drive.can_stick and drive.can_weaken for drive in each.drives)
            gates = row(each.holds), row(each.strain)
            heads.append((each.memory_s, first, len(terms), len(each.terms), has_surfaces, row(each.measured), *gates))
        self.relations, self.terms = np.array(heads, RELATION), np.array(terms, TERM)
        self.is_extreme = np.isin(self.terms["row"], [row(term) for each in self.example for term in each.extremes])

    def values(self, blocks: Blocks) -> np.ndarray:
        """Everything that the relations read, as (rows, runs, blocks)."""
        mean, slope = (dict(zip(self._channels, each, strict=True)) for each in (blocks.mean, blocks.slope))
        contents = _contents(self.form.relations(mean, slope))
        return np.array([contents[place] for place in self._places], np.float64)


def _contents(relations: list[Relation]) -> list[object]:
    contents: list[object] = []
    for each in relations:
        contents += (each.measured, each.holds, each.strain, *each.terms, *each.echoes)
        for drive in each.drives:
            contents += (drive.position, drive.lever, *drive.other)
    return contents
