"""A form's relations as flat arrays, which is how the compiled tracker reads them."""

import numpy as np

from limphome.core.records import Record
from limphome.detectors.methods.residual.blocks import Blocks
from limphome.detectors.methods.residual.relations import Relation, RelationSet

NO_LEVER = -2


class TermIndex(Record):
    """Where a term is found. An effect's main term is its position times its lever."""

    row: int  # of `RelationLayout.values`
    effect: int  # -1 for a term that is no actuator's
    lever: int  # a row; -1 for a lever of 1, and NO_LEVER for any but an effect's main term


class RelationIndex(Record):
    memory_s: float
    first_term: int
    end_term: int
    plain_terms: int  # how many of its terms are learnt even while the actuators are still
    has_surfaces: bool
    measured: int  # this and the next two are rows of `RelationLayout.values`, or -1 for none
    holds: int
    strain: int


class RelationLayout:
    """The structure of a form's relations, found by making them once from dummy values (`example`)."""

    def __init__(self, form: RelationSet) -> None:
        self.form, self.actuators = form, [part.name for part in form.actuators]
        self.targets, self._channels = [*self.actuators, *form.sensors], form.channels
        self.example = form.relations(*({name: np.ones(1) for name in form.channels} for _ in ("mean", "slope")))
        self.effects = list({id(effect): effect for each in self.example for effect in each.effects}.values())
        parts = [{*each.sensors, *(effect.part for effect in each.effects)} for each in self.example]
        self.involves = np.array([[target in each for each in parts] for target in self.targets])  # by target, relation
        # Many terms serve in several relations, and get one row.
        places = {id(each): place for place, each in enumerate(_contents(self.example)) if isinstance(each, np.ndarray)}
        self._places, rows = list(places.values()), {identity: row for row, identity in enumerate(places)}

        def row(array: object) -> int:
            return rows.get(id(array), -1)

        heads, terms = [], list[tuple[int, int, int]]()
        for each in self.example:
            first = len(terms)
            terms += [(row(term), -1, NO_LEVER) for term in each.terms + each.coupled_terms]
            for effect in each.effects:
                number = list(map(id, self.effects)).index(id(effect))
                terms += [(row(effect.position), number, row(effect.lever))]
                terms += [(row(term), number, NO_LEVER) for term in effect.other]
            has_surfaces = any(effect.can_stick and effect.can_weaken for effect in each.effects)
            gates = row(each.holds), row(each.strain)
            heads.append((each.memory_s, first, len(terms), len(each.terms), has_surfaces, row(each.measured), *gates))
        self.relations, self.terms = np.array(heads, RelationIndex.dtype), np.array(terms, TermIndex.dtype)
        self.most_terms = np.max(self.relations["end_term"] - self.relations["first_term"])
        self.is_extreme = np.isin(self.terms["row"], [row(term) for each in self.example for term in each.extremes])

    def values(self, blocks: Blocks) -> np.ndarray:
        """Everything that the relations read, as (rows, runs, blocks)."""
        mean, slope = (dict(zip(self._channels, each, strict=True)) for each in (blocks.mean, blocks.slope))
        contents = _contents(self.form.relations(mean, slope))
        return np.array([contents[place] for place in self._places], np.float64)


def _contents(relations: list[Relation]) -> list[object]:
    contents: list[object] = []
    for each in relations:
        contents += (each.measured, each.holds, each.strain, *each.terms, *each.coupled_terms)
        for effect in each.effects:
            contents += (effect.position, effect.lever, *effect.other)
    return contents
