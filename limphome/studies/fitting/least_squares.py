"""A step of least squares with priors, and the uncertainty that is left.

A point is each parameter's distance from its rough value, in deviations of its prior. Residuals come in blocks of time.
They may be correlated within a block, as a model's own errors are, so the blocks' scatter says what the data are worth.
An error that repeats in every block makes no scatter, so that worth is capped, or clean logs would overrule any prior.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, eigh, solve_triangular
from scipy.optimize import lsq_linear

from limphome.studies.fitting.replay import in_parallel

NUDGE = 1e-3
REACH = 1.5  # of one trial, in deviations of a prior
LEAST_DAMPING = 0.1
MOST_TRIALS = 6
NEGLIGIBLE = 0.05  # a gain in twice the logarithm of the likelihood
CHUNK = 1 << 15


class Problem(NamedTuple):
    residuals: Callable[[np.ndarray], np.ndarray]  # of a point; not finite if that is no vehicle, or diverges
    blocks: np.ndarray  # the first residual of each
    worth: float  # the most independent residuals that a block counts as


class Step(NamedTuple):
    point: np.ndarray
    covariance: np.ndarray
    size: float  # the largest change of a parameter, in its own deviations


class _Trial(NamedTuple):
    point: np.ndarray
    cost: float
    gradient: np.ndarray  # half of it, by the step's Jacobian


def improve(problem: Problem, point: np.ndarray, limits: np.ndarray, is_free: np.ndarray) -> Step:
    """One Jacobian, and a few trials along it. Parameters that are not free go back to their rough values."""
    here = problem.residuals(point)
    slopes = _slopes(problem, point, here, limits)
    gram, pull = _products(slopes, slopes), _products(slopes, here[None])[:, 0]
    identity = np.eye(len(point))
    unbounded = -np.linalg.solve(gram + identity, pull + point)
    scatter = _scatter(slopes, here + unbounded.astype(np.float32) @ slopes, problem.blocks)
    # Each direction that the data decide should have a scatter equal to its curvature. Any excess discounts them.
    inverse = np.linalg.inv(gram + identity)
    weight = min(np.trace(inverse @ gram) / max(np.trace(inverse @ scatter), 1e-12), 1.0)
    weight = min(weight, problem.worth * len(problem.blocks) / max(here @ here, 1e-12))
    curvature = weight * gram + identity
    covariance = _sandwich(curvature, weight**2 * scatter + identity)

    def trial_at(at: np.ndarray) -> _Trial:
        residuals = here if (at == point).all() else problem.residuals(at)
        cost = weight * float(residuals @ residuals) + at @ at
        if not np.isfinite(cost):  # a vehicle that is impossible or diverges
            return _Trial(at, np.inf, at)
        return _Trial(at, cost, weight * _products(slopes, residuals[None])[:, 0] + at)

    def moved(start: _Trial) -> _Trial:
        change = _bounded(curvature + damping * identity, start.gradient, limits - start.point, is_free)
        return trial_at(np.clip(start.point + change, *limits))

    best, damping = trial_at(np.where(is_free, point, 0.0)), LEAST_DAMPING
    for _ in range(MOST_TRIALS if np.isfinite(best.cost) else 0):  # Levenberg-Marquardt, with the one Jacobian
        trial = moved(best)
        if best.cost < trial.cost < np.inf:  # it may only have run up the side of a curved valley
            trial = moved(trial)
        change, gain = trial.point - best.point, best.cost - trial.cost
        if gain > 0:
            best, damping = trial, max(damping / 4, LEAST_DAMPING)
        else:
            damping = max(4 * damping, change @ curvature @ change / max(change @ change, 1e-12))
        if abs(gain) < NEGLIGIBLE:
            break
    reached = best.point
    return Step(reached, covariance, float(np.max(np.abs(reached - point) / np.sqrt(np.diag(covariance)))))


def _bounded(curvature: np.ndarray, gradient: np.ndarray, limits: np.ndarray, is_free: np.ndarray) -> np.ndarray:
    """The change within the limits that minimises a quadratic, damped until it is within reach."""
    change, damping = np.zeros(len(gradient)), 0.0
    while True:
        factor = cholesky(curvature[np.ix_(is_free, is_free)] + damping * np.eye(is_free.sum()))
        target = -solve_triangular(factor, gradient[is_free], trans="T")
        change[is_free] = lsq_linear(factor, target, limits[:, is_free], method="bvls").x
        if np.abs(change).max() <= REACH:
            return change
        damping = 4 * max(damping, LEAST_DAMPING)


def _slopes(problem: Problem, point: np.ndarray, here: np.ndarray, limits: np.ndarray) -> np.ndarray:
    slopes = np.zeros((len(point), len(here)), np.float32)

    def find(index: int) -> None:
        for nudge in (NUDGE, -NUDGE):
            nudged = point + nudge * (np.arange(len(point)) == index)
            is_allowed = limits[0, index] <= nudged[index] <= limits[1, index]
            if is_allowed and np.isfinite(change := problem.residuals(nudged) - here).all():
                slopes[index] = change / nudge
                return

    in_parallel(find, range(len(point)))
    return slopes


def _products(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """rows · othersᵀ in double precision, without a double-precision copy of either."""
    chunks = [slice(first, first + CHUNK) for first in range(0, rows.shape[1], CHUNK)]
    return np.sum([rows[:, each].astype(float) @ others[:, each].astype(float).T for each in chunks], axis=0)


def _scatter(slopes: np.ndarray, residuals: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """The covariance of the gradient, from the blocks' own gradients."""
    gradients = np.array([np.add.reduceat(row * residuals, blocks) for row in slopes])
    return gradients @ gradients.T


def _sandwich(curvature: np.ndarray, scatter: np.ndarray) -> np.ndarray:
    """The cluster-robust covariance, but in no direction less than the plain one: few blocks can look too calm."""
    excess, directions = eigh(scatter, curvature)
    return directions * np.maximum(excess, 1.0) @ directions.T
