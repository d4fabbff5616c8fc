"""How a relation's coefficients vary among runs: a hierarchical regression, by expectation-maximisation."""

import numpy as np

from limphome.core.errors import InputError
from limphome.detectors.methods.residual.filter_state import RelationLimits, RelationModel
from limphome.detectors.methods.residual.layout import RelationLayout

LEAST_SPREAD = 0.002  # of each coefficient, however alike the healthy runs were
FEW_PIECES = 12  # so few understate the variance of the coefficients by half, in some direction
PRIOR_PIECES = 1.0  # what is known beforehand counts as so many

Regression = tuple[np.ndarray, np.ndarray]  # terms (pieces, blocks, terms), measured (pieces, blocks); zero if unusable


class TooLittleTravelError(InputError):
    """No piece holds enough of a relation to learn it from."""


def blank_model(layout: RelationLayout) -> RelationModel:
    count, terms = len(layout.relations), len(layout.term_rows)
    return RelationModel(
        np.zeros(terms), np.zeros((terms, layout.most_terms)), np.zeros(count), np.zeros(count, RelationLimits.dtype)
    )


def regression(layout: RelationLayout, number: int, values: np.ndarray) -> Regression:
    relation, rows = layout.relations[number], layout.term_rows[layout.terms_of(number)]
    x, y = np.stack([values[row] for row in rows], axis=2), values[relation["measured"]]
    usable = ~np.isnan(x.sum(axis=2) + y) & (relation["holds"] < 0 or values[relation["holds"]] > 0)
    kept = usable.sum(axis=1) > 2 * len(rows)
    if not kept.any():
        raise TooLittleTravelError(
            "The recordings hold too little healthy travel with all the channels that residual reads."
        )
    return np.where(usable[:, :, None], x, 0)[kept], np.where(usable, y, 0)[kept]


def population(
    x: np.ndarray, y: np.ndarray, rounds: int = 60, prior: tuple[np.ndarray, np.ndarray] | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean and covariance of the coefficients among pieces, and each piece's noise.

    `prior` is the mean and covariance among other vehicles, which fills in what these pieces do not show.
    """
    counts, pieces = np.count_nonzero(y, axis=1), len(x)
    mean_squares = np.mean(x**2, axis=(0, 1))
    scale = np.sqrt(np.mean(y**2) / (mean_squares + 1e-300)) if prior is None else np.sqrt(np.diag(prior[1]))
    x, scales = x * scale, np.outer(scale, scale)
    products, projections = x.transpose(0, 2, 1) @ x, (y[:, None] @ x)[:, 0]
    first = (np.zeros(len(scale)), 100 * np.eye(len(scale))) if prior is None else (prior[0] / scale, prior[1] / scales)
    share = 0.0 if prior is None else PRIOR_PIECES / (PRIOR_PIECES + pieces)
    (mean, covariance), noise = first, np.full(pieces, 0.01 * np.mean(y**2))
    for _ in range(rounds):
        precision = np.linalg.inv(covariance)
        posteriors = np.linalg.inv(precision + products / noise[:, None, None])
        thetas = (posteriors @ (precision @ mean + projections / noise[:, None])[:, :, None])[:, :, 0]
        residuals = y - (x @ thetas[:, :, None])[:, :, 0]
        noise = ((residuals**2).sum(axis=1) + (posteriors * products).sum(axis=(1, 2))) / counts + 1e-9 * np.mean(y**2)
        mean = share * first[0] + (1 - share) * thetas.mean(axis=0)
        covariance = (thetas - mean).T @ (thetas - mean) / pieces + posteriors.mean(axis=0) + 1e-9 * np.eye(len(mean))
        covariance += share * (first[1] + np.outer(first[0] - mean, first[0] - mean) - covariance)
    widening = 1 + FEW_PIECES / max(pieces, FEW_PIECES / 2) if prior is None else 1.0
    return mean * scale, widening * (covariance + np.diag((LEAST_SPREAD * mean) ** 2)) * scales, noise
