"""A step of least squares with priors, and the uncertainty that is left.

A point is each parameter's distance from its rough value, in deviations of its prior. Residuals come in blocks of time.
They may be correlated within a block, as a model's own errors are, so the blocks' scatter says what the data are worth.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, eigh, solve_triangular
from scipy.optimize import least_squares

from limphome.studies.fitting.replay import in_parallel

NUDGE = 1e-3
FIRST_REACH = 3.0
MOST_TRIALS = 5
CHUNK = 1 << 15


class Problem(NamedTuple):
    residuals: Callable[[np.ndarray], np.ndarray]  # of a point; not finite if that is no vehicle, or diverges
    blocks: np.ndarray  # the first residual of each


class Step(NamedTuple):
    point: np.ndarray
    covariance: np.ndarray
    size: float  # the largest change of a parameter, in its own deviations


def improve(problem: Problem, point: np.ndarray, limits: np.ndarray, is_free: np.ndarray) -> Step:
    """One Jacobian, and a few trials along it. Parameters that are not free go back to their rough values."""
    here = problem.residuals(point)
    slopes = _slopes(problem, point, here, limits)
    gram, pull = _products(slopes, slopes), _products(slopes, here[None])[:, 0]
    identity = np.eye(len(point))
    best = -np.linalg.solve(gram + identity, pull + point)
    scatter = _scatter(slopes, here + best.astype(np.float32) @ slopes, problem.blocks)
    # Each direction that the data decide should have a scatter equal to its curvature. Any excess discounts them.
    inverse = np.linalg.inv(gram + identity)
    weight = min(np.trace(inverse @ gram) / max(np.trace(inverse @ scatter), 1e-12), 1.0)
    curvature = weight * gram + identity
    # SciPy gets the residuals in the few coordinates that this Jacobian can change, and the length of the rest.
    factor, base = cholesky(curvature[np.ix_(is_free, is_free)]), np.where(is_free, point, 0.0)
    origin = np.full(len(factor), FIRST_REACH / np.sqrt(len(factor)))  # its first trust region is this long

    def at(free: np.ndarray) -> np.ndarray:
        trial = base.copy()
        trial[is_free] += free - origin
        return trial

    def compressed(free: np.ndarray) -> np.ndarray:
        trial = at(free)
        residuals = here if np.allclose(trial, point, 0, 1e-8) else problem.residuals(trial)
        if not np.isfinite(cost := weight * residuals @ residuals + trial @ trial):
            return np.full(len(factor) + 1, 1e30)
        gradient = weight * _products(slopes, residuals[None])[:, 0] + trial
        along = solve_triangular(factor, gradient[is_free], trans="T")
        return np.append(along, np.sqrt(max(cost - along @ along, 0.0)))

    jacobian, bounds = np.vstack([factor, np.zeros(len(factor))]), (limits - base)[:, is_free] + origin
    found = least_squares(compressed, origin, lambda _: jacobian, bounds, ftol=1e-5, max_nfev=MOST_TRIALS)
    covariance, reached = _sandwich(curvature, weight**2 * scatter + identity), np.clip(at(found.x), *limits)
    return Step(reached, covariance, float(np.max(np.abs(reached - point) / np.sqrt(np.diag(covariance)))))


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
