"""How well a set of hypotheses explains the evidence of a window, as a log-likelihood.

Each relation's noise is left free to grow (Student's t), so that no one misfit rules the rest. Each fitted amount is
paid for by how finely the evidence fixes it (Occam's factor).
"""

import math
from typing import NamedTuple

import numpy as np

from limphome.core.compiled import inline
from limphome.core.maths import clip
from limphome.core.records import Records
from limphome.detectors.methods.residual.hypotheses import Hypothesis
from limphome.detectors.methods.residual.tracker import Filters, Structure

NOISE_BLOCKS = 20.0  # the weight, in blocks, of what was known of the noise before the window
ROUNDS = 3
PINNED = 1e12  # the precision that holds an amount at one of its limits


class SignatureFit(NamedTuple):
    """The fitted signatures come first, then the whole ones, and last the residual, with an amount of -1."""

    signatures: np.ndarray
    amounts: np.ndarray
    limits: np.ndarray  # (low and high, fitted)
    precisions: np.ndarray  # of the fitted amounts' priors
    is_known: np.ndarray
    pins: np.ndarray  # the limit that a fitted amount is held at, or NaN
    normal: np.ndarray  # the normal equations, with their right side as a last column
    present: np.ndarray  # which of the signatures the relation in hand has
    weights: np.ndarray  # by relation
    squares: np.ndarray  # by relation: what is left of its whitened residuals


def blank_fit(relations: int, most: int) -> SignatureFit:
    signatures, present = np.zeros((2, most), np.int64)
    amounts, precisions, pins = np.zeros((3, most))
    normal, by_relation = np.zeros((most, most + 1)), np.zeros((2, relations))
    return SignatureFit(
        signatures, amounts, np.zeros((2, most)), precisions, np.zeros(most, bool), pins, normal, present, *by_relation
    )


@inline
def fit_hypotheses(
    structure: Structure,
    filters: Filters,
    run: int,
    hypotheses: Records[Hypothesis],
    chosen: np.ndarray,
    is_known: np.ndarray,
    fit: SignatureFit,
) -> tuple[float, int]:
    """The log-likelihood of those `chosen` (-1 is none), and how many signatures `fit` holds before the residual.

    The amounts of those that are `is_known` were paid for in an earlier window.
    """
    free = 0
    for place, number in enumerate(chosen):
        for signature in range(hypotheses[number].first_free, hypotheses[number].end_free if number >= 0 else 0):
            fit.signatures[free], fit.pins[free] = signature, math.nan
            fit.limits[0, free], fit.limits[1, free] = hypotheses[number].low, hypotheses[number].high
            fit.precisions[free], fit.is_known[free] = 1 / hypotheses[number].spread ** 2, is_known[place]
            free += 1
    count = free
    for number in chosen:
        if number >= 0 and hypotheses[number].fixed:
            fit.signatures[count], fit.amounts[count] = hypotheses[number].fixed, 1.0
            count += 1
    fit.signatures[count], fit.amounts[count] = 0, -1.0
    fit.weights[:] = 1.0
    likelihood = 0.0
    for _ in range(ROUNDS if free else 1):
        likelihood = _solve(structure, filters, run, fit, free, count + 1) if free else 0.0
        likelihood -= _misfit(structure, filters, run, fit, count + 1)
    return likelihood, count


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
def _find_present(slots: np.ndarray, fit: SignatureFit, count: int) -> int:
    found = 0
    for index in range(count):
        if slots[fit.signatures[index]] >= 0:
            fit.present[found] = index
            found += 1
    return found


@inline
def _solve(structure: Structure, filters: Filters, run: int, fit: SignatureFit, free: int, count: int) -> float:
    """Weighted least squares for the amounts. Returns their priors' part of the score."""
    normal, products, carried = fit.normal, filters.products[run], filters.carried[run]
    normal[:free, : free + 1] = 0.0
    for relation in range(len(fit.weights)):
        slots, first = structure.slots[relation], structure.first_slots[relation]
        present = fit.present[: _find_present(slots, fit, count)]
        for row in present:
            if row >= free:
                break
            for column in present:
                product = _product(products, first, slots[fit.signatures[row]], slots[fit.signatures[column]])
                normal[row, min(column, free)] += (
                    fit.weights[relation] * product * (1.0 if column < free else -fit.amounts[column])
                )
    score = 0.0
    for row in range(free):
        normal[row, row] += fit.precisions[row]
        normal[row, free] += fit.precisions[row] * carried[fit.signatures[row]]
    for pivot in range(free):
        if not fit.is_known[pivot]:
            score -= math.log(max(normal[pivot, pivot] / fit.precisions[pivot], 1.0)) / 2
        if not math.isnan(fit.pins[pivot]):
            normal[pivot, pivot] += PINNED
            normal[pivot, free] += PINNED * fit.pins[pivot]
        for row in range(pivot + 1, free):
            share = normal[row, pivot] / normal[pivot, pivot]
            for column in range(pivot + 1, free + 1):
                normal[row, column] -= share * normal[pivot, column]
    for row in range(free - 1, -1, -1):
        amount = normal[row, free]
        for column in range(row + 1, free):
            amount -= normal[row, column] * fit.amounts[column]
        fit.amounts[row] = amount / normal[row, row]
    for row in range(free):
        amount = clip(fit.amounts[row], fit.limits[0, row], fit.limits[1, row])
        if amount != fit.amounts[row]:
            fit.pins[row] = fit.amounts[row] = amount
        score -= fit.precisions[row] * (amount - carried[fit.signatures[row]]) ** 2 / 2
    return score


@inline
def _misfit(structure: Structure, filters: Filters, run: int, fit: SignatureFit, count: int) -> float:
    """Also sets each relation's weight for the next round."""
    products, cost = filters.products[run], 0.0
    for relation in range(len(fit.weights)):
        slots, first, squares = structure.slots[relation], structure.first_slots[relation], 0.0
        present, blocks = fit.present[: _find_present(slots, fit, count)], filters.residuals[run, relation].count
        for row in present:
            for column in present:
                product = _product(products, first, slots[fit.signatures[row]], slots[fit.signatures[column]])
                squares += fit.amounts[row] * fit.amounts[column] * product
        fit.squares[relation] = squares = max(squares, filters.residuals[run, relation].floor)
        fit.weights[relation] = (blocks + NOISE_BLOCKS) / (squares + NOISE_BLOCKS)
        cost += (blocks + NOISE_BLOCKS) / 2 * math.log(1 + squares / NOISE_BLOCKS)
    return cost
