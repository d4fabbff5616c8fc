"""How well a set of hypotheses explains the evidence of a window, as a log-likelihood.

Each relation's noise is left free to grow (Student's t), so that no one misfit rules the rest. Each fitted amount is
paid for by how finely the evidence fixes it (Occam's factor).
"""

import math
from typing import NamedTuple

import numpy as np

from limphome.core.compiled import inline
from limphome.core.maths import clip
from limphome.core.records import Record, Records
from limphome.detectors.methods.residual.filter_state import Filters, Structure
from limphome.detectors.methods.residual.hypotheses import Hypothesis, HypothesisBank
from limphome.health import Condition

NOISE_BLOCKS = 20.0  # the weight, in blocks, of what was known of the noise before the window
ROUNDS, SETTLED = 3, 1.25  # of reweighting, which ends sooner if no weight changes by more than this factor
MEASURED = 25.0  # times the precision of the prior
PINNED = 1e12  # the precision that holds an amount at one of its limits
RECOVERED_COST = 2.0  # of going on calling a part weak that seems to have more effect than a weak one may
PINNED_COST = 7.0  # of calling a part weak that seems to have less effect than a weak one may


class FreeAmount(Record):
    signature: int
    amount: float
    low: float
    high: float
    mean: float  # of its prior
    precision: float
    is_known: bool  # whether it was paid for in an earlier window
    is_pinned: bool  # at one of its limits
    is_measured: bool  # whether the evidence says much more of it than its prior
    cost_at_low: float
    cost_at_high: float


class RelationFit(Record):
    plain_squares: float  # the summed squares of its whitened residuals, with no fault
    plain_cost: float
    squares: float  # what the fit leaves of them
    weight: float
    first_entry: int
    end_entry: int
    energy: float  # of one part's fault


class Entry(Record):
    """Of the upper triangle of a relation's normal equations. The last column is their right side."""

    row: int
    column: int
    value: float


class FitCounts(Record):
    free: int
    whole: int


class SignatureFit(NamedTuple):
    counts: Records[FitCounts]  # one
    free: Records[FreeAmount]  # and after those, what is to be explained, with an amount of -1
    whole: np.ndarray  # the signatures whose amount is 1
    relations: Records[RelationFit]
    entries: Records[Entry]
    normal: np.ndarray


def blank_fit(bank: HypothesisBank) -> SignatureFit:
    most, entries = len(bank.signatures) + 1, Entry.zeros(((bank.shown >= 0).sum(axis=1) ** 2).sum())
    relations, normal = RelationFit.zeros(len(bank.slots)), np.zeros((most, most))
    return SignatureFit(
        FitCounts.zeros(1), FreeAmount.zeros(most), np.zeros(most, np.int64), relations, entries, normal
    )


@inline
def start_fits(structure: Structure, filters: Filters, run: int, fit: SignatureFit) -> None:
    for number, relation in enumerate(fit.relations):
        residual = filters.residuals[run, number]
        relation.plain_squares = max(filters.products[run, structure.first_slots[number], 0], residual.floor)
        relation.plain_cost = _cost(relation.plain_squares, residual.count)


@inline
def include(fit: SignatureFit, hypothesis: Hypothesis, is_known: bool, filters: Filters, run: int) -> None:
    counts, is_weak = fit.counts[0], hypothesis.condition == Condition.WEAK
    means = filters.amounts[run] if is_weak and is_known else filters.carried[run]
    for signature in range(hypothesis.first_free, hypothesis.end_free):
        free = fit.free[counts.free]
        free.signature, free.low, free.high = signature, hypothesis.low, hypothesis.high
        free.mean, free.precision = means[signature], 1 / (hypothesis.spread * hypothesis.spread)
        free.is_known, free.is_pinned = is_known, False
        free.cost_at_low, free.cost_at_high = (
            RECOVERED_COST * (is_weak and is_known),
            PINNED_COST * (is_weak and hypothesis.high < 1),
        )
        counts.free += 1
    if hypothesis.fixed:
        fit.whole[counts.whole] = hypothesis.fixed
        counts.whole += 1


@inline
def fit_included(structure: Structure, filters: Filters, run: int, fit: SignatureFit, least: float) -> float:
    """The log-likelihood of the hypotheses, or minus infinity if it cannot reach `least`."""
    count, likelihood, end = fit.counts[0].free, 0.0, 0
    for number, relation in enumerate(fit.relations):
        relation.first_entry, relation.weight, relation.squares = end, 1.0, relation.plain_squares
        relation.end_entry = end = _gather(structure, filters.products[run], number, fit, end)
        if end == relation.first_entry:
            likelihood -= relation.plain_cost
            if likelihood < least:
                return -math.inf
    fit.free[count].amount, narrowing = -1.0, 1.0
    for _ in range(ROUNDS):
        narrowing = _solve(fit, count)
        is_settled = _keep_within_limits(fit, count) or count == 1
        if (_reweigh(filters, run, fit) and is_settled) or not count:
            break
    for number, relation in enumerate(fit.relations):
        if relation.end_entry > relation.first_entry:
            likelihood -= _cost(relation.squares, filters.residuals[run, number].count)
    for index in range(count):
        free = fit.free[index]
        likelihood -= free.precision * (free.amount - free.mean) ** 2 / 2
        likelihood -= free.cost_at_low * (free.amount <= free.low and free.is_measured)
        likelihood -= free.cost_at_high * (free.amount >= free.high)
    return likelihood - math.log(narrowing) / 2


@inline
def misfit_of(filters: Filters, fit: SignatureFit, run: int, relation: int) -> float:
    """What the last fit left of a relation, in noise variances."""
    return fit.relations[relation].squares / (filters.residuals[run, relation].count + 2)


@inline
def gain_in(filters: Filters, fit: SignatureFit, run: int, number: int) -> float:
    """The log-likelihood that the last fit gained in a relation."""
    relation = fit.relations[number]
    return relation.plain_cost - _cost(relation.squares, filters.residuals[run, number].count)


@inline
def energy(structure: Structure, filters: Filters, run: int, relation: int, target: int) -> float:
    """The summed squares of what the fault now supposed of this part does to a relation, in noise variances."""
    shown, first, amounts, total = structure.shown[relation], structure.first_slots[relation], filters.amounts[run], 0.0
    for slot in range(1, structure.first_slots[relation + 1] - first):
        if amounts[shown[slot]] and structure.signatures[shown[slot]].target == target:
            for other in range(1, structure.first_slots[relation + 1] - first):
                if structure.signatures[shown[other]].target == target:
                    product = _product(filters.products[run], first, slot, other)
                    total += amounts[shown[slot]] * amounts[shown[other]] * product
    return total


@inline
def _product(products: np.ndarray, first: int, slot: int, other: int) -> float:
    return products[first + max(slot, other), min(slot, other)]


@inline
def _cost(squares: float, blocks: float) -> float:
    return (blocks + NOISE_BLOCKS) / 2 * math.log(1 + squares / NOISE_BLOCKS)


@inline
def _gather(structure: Structure, products: np.ndarray, relation: int, fit: SignatureFit, end: int) -> int:
    """Add the relation's entries, if any of the signatures shows in it. Returns where they end."""
    slots, first, counts, start = structure.slots[relation], structure.first_slots[relation], fit.counts[0], end
    left, is_touched = products[first, 0], False
    for index in range(counts.whole):
        slot = slots[fit.whole[index]]
        if slot >= 0:
            left -= products[first + slot, 0] + _with_residual(products, first, slots, fit, slot)
            is_touched = True
    for row in range(counts.free):
        slot = slots[fit.free[row].signature]
        if slot >= 0 and products[first + slot, slot] > 0:
            for column in range(row, counts.free):
                other = slots[fit.free[column].signature]
                if other >= 0:
                    end = _add_entry(fit.entries, end, row, column, _product(products, first, slot, other))
            end = _add_entry(fit.entries, end, row, counts.free, _with_residual(products, first, slots, fit, slot))
    return _add_entry(fit.entries, end, counts.free, counts.free, left) if is_touched or end > start else end


@inline
def _with_residual(products: np.ndarray, first: int, slots: np.ndarray, fit: SignatureFit, slot: int) -> float:
    """A signature's product with what the whole ones leave of the residual."""
    product = products[first + slot, 0]
    for index in range(fit.counts[0].whole):
        other = slots[fit.whole[index]]
        if other >= 0:
            product -= _product(products, first, slot, other)
    return product


@inline
def _add_entry(entries: Records[Entry], end: int, row: int, column: int, value: float) -> int:
    entry = entries[end]
    entry.row, entry.column, entry.value = row, column, value
    return end + 1


@inline
def _solve(fit: SignatureFit, count: int) -> float:
    """Weighted least squares for the amounts. Returns by what factor the evidence narrows their joint variance."""
    normal, narrowing = fit.normal, 1.0
    for row in range(count):
        for column in range(row, count):
            normal[row, column] = 0.0
        normal[row, row], normal[row, count] = fit.free[row].precision, fit.free[row].precision * fit.free[row].mean
    for relation in fit.relations:
        for index in range(relation.first_entry, relation.end_entry - 1):
            entry = fit.entries[index]
            normal[entry.row, entry.column] += relation.weight * entry.value
    for pivot in range(count):
        free = fit.free[pivot]
        narrowing *= 1.0 if free.is_known else max(normal[pivot, pivot] / free.precision, 1.0)
        free.is_measured = normal[pivot, pivot] > MEASURED * free.precision
        if free.is_pinned and count > 1:
            normal[pivot, pivot] += PINNED
            normal[pivot, count] += PINNED * free.amount
        for row in range(pivot + 1, count):
            share = normal[pivot, row] / normal[pivot, pivot]
            if share:
                for column in range(row, count + 1):
                    normal[row, column] -= share * normal[pivot, column]
    for row in range(count - 1, -1, -1):
        amount = normal[row, count]
        for column in range(row + 1, count):
            amount -= normal[row, column] * fit.free[column].amount
        fit.free[row].amount = amount / normal[row, row]
    return narrowing


@inline
def _keep_within_limits(fit: SignatureFit, count: int) -> bool:
    """Returns whether none had to be pinned anew."""
    is_settled = True
    for index in range(count):
        free = fit.free[index]
        if not free.low <= free.amount <= free.high:
            is_settled &= bool(free.is_pinned)
            free.amount, free.is_pinned = clip(free.amount, free.low, free.high), True
    return is_settled


@inline
def _reweigh(filters: Filters, run: int, fit: SignatureFit) -> bool:
    """Find what the amounts leave of each relation. Returns whether the weights have settled."""
    is_settled = True
    for number, relation in enumerate(fit.relations):
        if relation.end_entry > relation.first_entry:
            residual, squares = filters.residuals[run, number], 0.0
            for index in range(relation.first_entry, relation.end_entry):
                entry = fit.entries[index]
                product = fit.free[entry.row].amount * fit.free[entry.column].amount * entry.value
                squares += product if entry.row == entry.column else 2 * product
            relation.squares = max(squares, residual.floor)
            weight = (residual.count + NOISE_BLOCKS) / (relation.squares + NOISE_BLOCKS)
            is_settled &= relation.weight / SETTLED < weight < relation.weight * SETTLED
            relation.weight = weight
    return is_settled
