"""Support vector data description: the least sphere around healthy data, in a Gaussian kernel's space.

With the hinge loss, a point outside costs its distance, so far outliers pull the sphere towards them. With the
0/1 loss each costs the same, wherever it lies. Equation numbers are those of the `cae-svdd` paper.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from limphome.core.compiled import kernel

RANK = 384  # landmarks that stand in for the n × n kernel matrix, which is exact up to this many points
HINGE_POINTS = 2000
ITERATIONS = 120
PENALTY = 400.0  # μ × n, in inverse deviations of the first squared distances
LEAST_SIMILARITY = 1e-30
_JITTER = 1e-8
_ROWS_AT_ONCE = 4096


class Sphere(NamedTuple):
    """The centre is a weighted sum of `points`, and has length 1. `radius` is in the terms of `distances`."""

    points: np.ndarray
    weights: np.ndarray
    width: float
    radius: float

    def distances(self, rows: np.ndarray) -> np.ndarray:
        """In the order of the distance from the centre, but unsaturated: from a lone point it is in widths."""
        if rows.shape[1] != self.points.shape[1]:  # compiled code checks no index
            raise ValueError(f"the sphere has {self.points.shape[1]} dimensions, not {rows.shape[1]}")
        similarities = np.empty(len(rows))
        _similarities(np.ascontiguousarray(rows, np.float32), self.points, self.weights, self.width, similarities)
        return _unsaturated(similarities)


def mean_distance(rows: np.ndarray) -> float:
    """The paper's s, of which the kernel's width is a multiple."""
    from scipy.spatial.distance import pdist

    return float(pdist(thinned(rows, 500)).mean()) or 1.0


def thinned(rows: np.ndarray, most: int) -> np.ndarray:
    """At most so many rows, evenly spread."""
    return rows if len(rows) <= most else rows[np.linspace(0, len(rows) - 1, most).astype(int)]


def hinge_svdd(rows: np.ndarray, width: float, cost: float) -> Sphere:
    """The classical model, with C = cost / n. Under a Gaussian kernel its dual is that of a one-class SVM."""
    from sklearn.svm import OneClassSVM

    rows = thinned(rows, HINGE_POINTS)
    gram = _gram(rows, rows, width)
    machine = OneClassSVM(kernel="precomputed", nu=1 / cost).fit(gram)
    support, weights = machine.support_, machine.dual_coef_[0]
    length = math.sqrt(weights @ gram[np.ix_(support, support)] @ weights)
    return Sphere(rows[support].astype(np.float32), weights / length, width, _unsaturated(machine.offset_[0] / length))


def zero_one_svdd(rows: np.ndarray, width: float, cost: float, rank: int = RANK) -> Sphere:
    """Minimise R² + C × (points outside), with C = cost / n, by Bregman ADMM (Algorithm 1)."""
    from scipy.linalg import cholesky, solve_triangular

    landmarks = thinned(rows, rank)
    identity = np.eye(len(landmarks))
    whitening = solve_triangular(cholesky(_gram(landmarks, landmarks, width) + _JITTER * identity), identity)
    features = np.empty((len(rows), len(landmarks)), np.float32)  # Nyström's: their products are the kernel
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        part = slice(first, first + _ROWS_AT_ONCE)
        features[part] = _gram(rows[part], landmarks, width) @ whitening
    features[np.abs(features) < 1e-15] = 0  # subnormal numbers are very slow
    centre, radius2 = _bregman_admm(features, cost / len(rows))
    length = float(np.linalg.norm(centre))
    radius = _unsaturated((1 + length**2 - radius2) / (2 * length))
    return Sphere(landmarks.astype(np.float32), whitening @ centre / length, width, radius)


def _bregman_admm(features: np.ndarray, price: float) -> tuple[np.ndarray, float]:
    """The best centre and R² that it meets, since the problem is not convex.

    Outside the dead zone z takes up the whole error, so the steps are sized by the rows within it.
    """

    def squared_distances(centre: np.ndarray) -> np.ndarray:
        return 1 + centre @ centre - 2 * (features @ centre.astype(np.float32)).astype(float)

    centre = features.mean(axis=0, dtype=float)
    distances = squared_distances(centre)
    radius2, least = best_radius(distances, price)
    best = centre, radius2
    penalty = PENALTY / (len(features) * float(distances.std()) + 1e-12)  # μ
    band = math.sqrt(2 * price / penalty)  # Eq. 31's dead zone
    multipliers = np.zeros(len(features))  # λ / μ
    for _ in range(ITERATIONS):
        excess = distances - radius2 + multipliers
        held = np.flatnonzero((excess >= 0) & (excess < band))  # Eq. 37: z is 0 here, and the excess elsewhere
        jacobian = 2 * (centre.astype(np.float32) - features[held])
        gradient = excess[held].astype(np.float32) @ jacobian
        curvature = float(np.sum(np.square(jacobian @ gradient))) / (float(gradient @ gradient) + 1e-30)
        centre = centre - gradient / (curvature + 2 * excess[held].sum() + 1e-12)  # Eq. 41
        distances = squared_distances(centre)
        excess = distances[held] - radius2 + multipliers[held]
        widening = (penalty * excess.sum() - 1) / (1 + penalty * max(len(held), 1))  # Eq. 43
        radius2 += widening
        multipliers[:] = 0
        multipliers[held] = excess - widening  # Eq. 36
        candidate, objective = best_radius(distances, price)
        if objective < least:
            best, least = (centre, candidate), objective
    return best


def best_radius(squared_distances: np.ndarray, price: float) -> tuple[float, float]:
    """The R² that is best for a given centre, and Eq. 26's objective there. At least half stay inside."""
    farthest_first = np.sort(squared_distances)[::-1][: len(squared_distances) // 2 + 1]
    objectives = farthest_first + price * np.arange(len(farthest_first))
    return float(farthest_first[objectives.argmin()]), float(objectives.min())


def _gram(rows: np.ndarray, others: np.ndarray, width: float) -> np.ndarray:
    from sklearn.metrics.pairwise import euclidean_distances

    squared = euclidean_distances(rows.astype(float), others.astype(float), squared=True)
    return np.exp(np.maximum(squared / (-2 * width**2), -80))


def _unsaturated(similarity: Any) -> Any:
    return np.sqrt(-2 * np.log(np.clip(similarity, LEAST_SIMILARITY, 1)))


@kernel
def _similarities(rows: np.ndarray, points: np.ndarray, weights: np.ndarray, width: float, out: np.ndarray) -> None:
    for row in range(len(rows)):
        total = 0.0
        for point in range(len(points)):
            squared = 0.0
            for axis in range(rows.shape[1]):
                squared += (np.float64(rows[row, axis]) - points[point, axis]) ** 2
            total += weights[point] * math.exp(squared / (-2 * width**2))
        out[row] = total
