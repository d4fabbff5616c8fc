"""A vehicle's relations as flat arrays, which is how compiled code reads them."""

import math
from typing import Any

import numpy as np

from limphome.core.records import Record, fill
from limphome.detectors.methods.residual.relations import Relation, RelationSet

EXTRA_STATES = 3  # of a relation's filter, after its coefficients: the error of its lag, and its two kinds of noise


class RelationIndex(Record):
    first_term: int
    terms: int
    plain_terms: int  # those before the coupled ones
    first_driven: int
    first_state: int
    measured: int  # this and the next two are rows of `RelationLayout.values`, or -1 for none
    holds: int
    strain: int
    ageing: float  # the share of what it has learnt that it forgets in a block
    differenced_share: float  # of its noise
    slow_share: float
    slow_keep: float  # the share of the slow noise that lasts through a block
    roughness: float
    shows_steps: bool


class RelationLayout:
    """The structure of the relations, found by evaluating them on made-up values.

    Attributes:
        inputs: the names of all that they read: the channels, then each actuator's effectiveness.
        term_rows: for each term, its row of `values`.
        reads, drives: (relations, inputs): whether any of a relation, or any of its driven terms, depends on each.
        involves: (relations, targets): likewise, by part.
    """

    def __init__(self, form: RelationSet) -> None:
        self.form, self.inputs = form, form.channels + [part.effectiveness for part in form.actuators]
        count = len(self.inputs)
        trials = np.random.default_rng(0).uniform(1.5, 2.5, (2, count, 1)) + np.eye(count, count + 1)
        self.example = example = self._relations(*trials)
        # Many terms serve in several relations, and get one row.
        places = {id(each): place for place, each in enumerate(_contents(example)) if each is not None}
        self._places, rows = list(places.values()), {identity: row for row, identity in enumerate(places)}
        terms = [term for each in example for term in each.all_terms]
        self.term_rows = np.array([rows[id(term)] for term in terms])
        self.is_extreme = np.isin(self.term_rows, [rows[id(term)] for each in example for term in each.extremes])
        self.relations, first = RelationIndex.zeros(len(example)), 0
        for number, (index, each) in enumerate(zip(self.relations, example, strict=True)):
            fill(index, first_term=first, terms=len(each.all_terms), plain_terms=len(each.terms))
            fill(index, **{name: rows.get(id(getattr(each, name)), -1) for name in ("measured", "holds", "strain")})
            fill(index, first_state=first + EXTRA_STATES * number, ageing=form.block_s / each.memory_s)
            fill(index, differenced_share=each.noise.differenced, slow_share=each.noise.slow)
            fill(index, slow_keep=math.exp(-form.block_s / each.noise.slow_s))
            fill(
                index,
                first_driven=len(each.terms + each.coupled),
                roughness=each.roughness,
                shows_steps=each.shows_steps,
            )
            first += index["terms"]
        self.most_terms = int(self.relations["terms"].max())

        def depends(arrays: list[np.ndarray]) -> np.ndarray:
            return sum((~np.isclose(each[:-1], each[-1], 1e-9, 0) for each in arrays), np.zeros(count)) > 0

        self.reads = np.array([depends([each.measured, *each.all_terms]) for each in example])
        self.drives = np.array([depends(each.driven) for each in example])
        owned = [(part.channel, part.effectiveness) for part in form.actuators] + list(form.sensors.values())
        self.involves = self.reads @ np.array([[name in each for each in owned] for name in self.inputs])

    def terms_of(self, relation: int) -> np.ndarray:
        return self.relations["first_term"][relation] + np.arange(self.relations["terms"][relation])

    def values(self, mean: np.ndarray, slope: np.ndarray) -> np.ndarray:
        """All that the relations read, (rows, ...), from (inputs, ...). Effectivenesses that are left out are 1."""
        with np.errstate(all="ignore"):
            contents = _contents(self._relations(mean, slope))
        return np.array([contents[place] for place in self._places], np.float64)

    def _relations(self, mean: np.ndarray, slope: np.ndarray) -> list[Relation]:
        means: dict[str, Any] = dict.fromkeys(self.inputs, np.float64(1)) | dict(zip(self.inputs, mean, strict=False))
        return self.form.relations(means, dict(zip(self.inputs, slope, strict=False)))


def _contents(relations: list[Relation]) -> list[np.ndarray | None]:
    return [array for each in relations for array in (each.measured, each.holds, each.strain, *each.all_terms)]
