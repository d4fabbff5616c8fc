"""Calibration: each equation's weights in healthy flight, how they vary between flights, and its usual noise."""

from collections.abc import Sequence

import numpy as np

from limphome.core.errors import InputError
from limphome.detectors.flight.equations import STEP_S, Form
from limphome.detectors.flight.innovations import LEVEL_STEPS, InnovationStream, Prior, RunningSums, TermStream

LEAST_STEPS = 100  # of a flight that is learnt from
ROUNDS = 6  # of expectation and maximisation
FIRST_DOUBT, FIRST_WEIGHT = 0.3, 0.5  # of each weight, and as how many flights that counts
MOST_CHECKED = 48  # flights, over which the filters are run to check their scale
_RIDGE = 1e-6


def learn_prior(form: Form, flights: Sequence[np.ndarray]) -> Prior:
    """From steps (channels, steps), which are NaN wherever a flight is not known to be healthy."""
    layout, terms = TermStream(form), [TermStream(form).update(each[None])[0][0] for each in flights if each.size]
    count, most = layout.owners.shape
    prior = Prior(np.zeros((count, most)), np.zeros((count, most, most)), np.ones(count), np.ones(count))
    for at, (name, equation) in enumerate(form.equations.items()):
        size = len(layout.predictors[at])
        rows = [each[np.isfinite(each[:, at]).all(axis=1), at, : 1 + size] for each in terms]
        if not (rows := [each for each in rows if len(each) >= LEAST_STEPS]):
            raise InputError(
                f"No recording has {LEAST_STEPS * STEP_S:g} s of healthy flight with every channel that the {name} "
                "equation reads. Give more, or longer, recordings, or choose channels with --channels."
            )
        doubts = np.array([equation.doubts.get(each, 0.0) for each in layout.predictors[at]])
        weights, covariance, jumps, variances = _hierarchical_fit(rows, doubts, equation.clearest)
        prior.coefficients[at, :size], prior.covariance[at, :size, :size] = weights, covariance
        prior.usual_jump[at] = np.median(jumps)
        prior.persistence[at] = np.median(variances / (jumps + equation.calmest * np.median(jumps)))
    return prior._replace(persistence=prior.persistence * _variances_in_flight(form, prior, flights))


def _hierarchical_fit(flights: Sequence[np.ndarray], doubts: np.ndarray, clearest: float) -> tuple[np.ndarray, ...]:
    """Each flight has weights of its own, drawn from one normal distribution. Rows hold a response and its terms.

    Returns that mean and covariance, and for each flight the variance of its residual's change, and of its sums.
    """
    sizes = np.sqrt(np.mean(np.square(np.concatenate(flights)), axis=0))
    sizes[sizes == 0] = 1
    flights = [each / sizes for each in flights]
    products, identity = np.array([each.T @ each for each in flights]), np.eye(len(doubts))

    def noises(weights: np.ndarray) -> np.ndarray:
        errors = [rows[:, 0] - rows[:, 1:] @ own for rows, own in zip(flights, weights, strict=True)]
        return np.array([[np.mean(np.diff(each) ** 2), np.mean(_levels(each) ** 2)] for each in errors]).T + 1e-12

    variances = np.ones(len(flights))
    for _ in range(2):  # the second weighs calm flights more
        pooled = np.average(products, axis=0, weights=1 / variances)
        mean = np.linalg.solve(pooled[1:, 1:] + _RIDGE * len(flights[0]) * identity, pooled[1:, 0])
        variances = noises(np.tile(mean, (len(flights), 1)))[1]
    clarity = products[:, 0, 0] / list(map(len, flights)) / variances
    is_clear = clarity >= np.quantile(clarity, 1 - clearest)
    least = np.diag((doubts * sizes[1:] / sizes[0]) ** 2)
    covariance = first = np.diag((FIRST_DOUBT * mean) ** 2 + np.median(variances) / LEVEL_STEPS) + least
    for _ in range(ROUNDS):
        information, precision = products / variances[:, None, None], np.linalg.inv(covariance)
        unsure = np.linalg.inv(information[:, 1:, 1:] + precision)
        weights = (unsure @ (information[:, 1:, :1] + precision @ mean[:, None]))[..., 0]
        mean, (jumps, variances) = weights[is_clear].mean(axis=0), noises(weights)
        apart = weights[is_clear] - mean
        covariance = (apart.T @ apart + unsure[is_clear].sum(axis=0) + FIRST_WEIGHT * first) / (
            len(apart) + FIRST_WEIGHT
        )
    factors = sizes[0] / sizes[1:]
    covariance = (covariance + least) * np.outer(factors, factors)
    return mean * factors, (covariance + covariance.T) / 2, jumps * sizes[0] ** 2, variances * sizes[0] ** 2


def _levels(residuals: np.ndarray) -> np.ndarray:
    """Running sums along the last axis, with the variance of the residuals if those are white."""
    return RunningSums(LEVEL_STEPS * STEP_S).add(residuals)[0] * np.sqrt(2 / LEVEL_STEPS)


def _variances_in_flight(form: Form, prior: Prior, flights: Sequence[np.ndarray]) -> np.ndarray:
    """Of each equation's level as the filters give it, by the 90th percentile, which rare events do not move."""
    checked = [each for each in flights[:: -(-len(flights) // MOST_CHECKED)] if each.size]
    levels = [_levels(InnovationStream(form, prior, 1).update(each[None]).tempered[0].T) for each in checked]
    return np.maximum(np.nanquantile(np.abs(np.concatenate(levels, axis=1)), 0.9, axis=1) / 1.645, 0.1) ** 2
