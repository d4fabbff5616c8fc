"""A window gathers the evidence for each fault, from a surprise on.

In it, each signature passes through the same filter as the residual, so whatever the filter takes for a change of
coefficients is taken from both alike (Willsky and Jones's generalised likelihood ratio). The next window starts again
from what had been learnt before the fault, so a wrong diagnosis cannot teach the filter to agree with it.
"""

import math

import numpy as np

from limphome.core.compiled import inline
from limphome.detectors.methods.residual.filter_state import (
    Filters,
    Scratch,
    Structure,
    Window,
)
from limphome.detectors.methods.residual.hypotheses import (
    NUDGE,
    Change,
)
from limphome.detectors.methods.residual.kalman import forget, forget_noise, learn
from limphome.detectors.methods.residual.layout import EXTRA_STATES, RelationIndex

SETTLING_BLOCKS, REOPENING_LEVEL = 3, 1.5  # an open window is started again only after so long, and by so much
ONSET_GROWTH = 2.0  # before then, a residual that grows so much shows that the fault had not yet begun in full


@inline
def is_surprise(window: Window, score: float, peak: float) -> bool:
    if not window.is_open:
        return score > 1
    if window.age < SETTLING_BLOCKS:
        return window.age > 0 and score > 1 and peak > ONSET_GROWTH * window.peak
    return score > REOPENING_LEVEL


@inline
def open_window(structure: Structure, filters: Filters, run: int, is_surprised: bool) -> None:
    """After a window that ran its course, the relations that no supposed fault touches keep what they learnt in it."""
    window, amounts = filters.windows[run], filters.amounts[run]
    for number, relation in enumerate(structure.relations):
        is_tainted = is_surprised or window.is_tainted
        for slot in structure.shown[number]:
            is_tainted |= slot > 0 and amounts[slot] != 0
        is_restored = window.is_open and is_tainted
        for row in range(relation.first_state, relation.first_state + relation.terms + EXTRA_STATES):
            filters.states[run, 1 - is_restored, row] = filters.states[run, 0 + is_restored, row]
            for column in range(relation.terms + EXTRA_STATES):
                filters.covariance[run, 1 - is_restored, row, column] = filters.covariance[
                    run, 0 + is_restored, row, column
                ]
        if is_restored:
            for copy in range(2):
                forget(structure, filters, run, copy, number, window.age)
        first, end = structure.first_slots[number], structure.first_slots[number + 1]
        for slot in range(first, end):
            for state in range(relation.terms + EXTRA_STATES):
                filters.absorbed[run, slot, state] = 0.0
            for other in range(slot - first + 1):
                filters.products[run, slot, other] = 0.0
        residual = filters.residuals[run, number]
        residual.quick = residual.slow = residual.count = residual.floor = 0.0
        forget_noise(filters, run, relation, structure.first_slots[number], 0)
    for number, signature in enumerate(structure.signatures):
        if signature.change == Change.RAMP:
            step = structure.signatures[number - 1]
            amounts[number - 1] += amounts[number] * signature.size * window.age * structure.block_s / step.size
    for number, signature in enumerate(structure.signatures):
        filters.carried[run, number] = amounts[number] if signature.change >= Change.STEP else 0.0
    for target in range(filters.is_tested.shape[1]):
        filters.is_tested[run, target] |= is_surprised
    window.tests_all |= is_surprised
    window.is_open, window.is_due, window.is_tainted, window.age = True, False, False, 0
    window.peak = window.best_gain = 0.0


@inline
def whiten_signatures(
    structure: Structure,
    filters: Filters,
    scratch: Scratch,
    run: int,
    number: int,
    values: np.ndarray,
    cases: np.ndarray,
) -> None:
    """Fill in what the filter leaves of each signature, and of the residual without the faults now supposed."""
    relation, found, shown = structure.relations[number], scratch.predictions[number], scratch.signatures[number]
    first_slot, slots = structure.first_slots[number], structure.slots[number]
    count, first, end = structure.first_slots[number + 1] - first_slot, cases[0], 0
    for slot in range(count):
        shown[slot] = 0.0
    usual, error = _residual(structure, relation, filters.states[run, 1], values, first), 0.0
    for slot in range(1, count):
        index = structure.shown[number, slot]
        if cases[index] < 0:
            continue
        signature, end = structure.signatures[index], slot + 1
        explained = usual - _residual(structure, relation, filters.states[run, 1], values, cases[index])
        if signature.change == Change.RAW:
            shown[slot] = -explained
            found.residual -= explained
            error += explained * explained
        elif signature.change >= Change.STEP:
            shown[slot] = explained / NUDGE
            shown[slots[signature.less]] -= filters.amounts[run, index] * shown[slot]
        else:
            shown[slot] = explained - (shown[slots[signature.less]] if signature.less else 0.0)
    found.innovation = shown[0] = found.residual
    for slot in range(1, end):
        index = structure.shown[number, slot]
        if cases[index] >= 0:
            taken = 0.0
            for state in range(relation.terms + EXTRA_STATES):
                taken += scratch.regressors[number, state] * filters.absorbed[run, first_slot + slot, state]
            shown[slot] -= taken
            found.innovation -= filters.amounts[run, index] * shown[slot]
    found.sensor_error = math.sqrt(error)


@inline
def gather_evidence(structure: Structure, filters: Filters, scratch: Scratch, run: int, number: int) -> None:
    """After the filter's update: add this block's products, and let the filter take up its share of each signature."""
    relation, shown, first_slot = structure.relations[number], scratch.signatures[number], structure.first_slots[number]
    for slot in range(structure.first_slots[number + 1] - first_slot):
        if shown[slot]:
            weighted = shown[slot] / scratch.predictions[number].variance
            products = filters.products[run, first_slot + slot]
            for other in range(slot + 1):
                products[other] += weighted * shown[other]
            learn(filters.absorbed[run, first_slot + slot], relation, scratch.gains[number], weighted)


@inline
def _residual(
    structure: Structure, relation: RelationIndex, states: np.ndarray, values: np.ndarray, case: int
) -> float:
    residual = values[relation.measured, case]
    for term in range(relation.terms):
        residual -= states[relation.first_state + term] * values[structure.term_rows[relation.first_term + term], case]
    return residual
