"""Follows each relation's coefficients with a Kalman filter, and tests its misses averaged quickly and slowly.

The filter starts from the spread of coefficients among healthy runs, so a vehicle that differs from them is
learnt as it goes, and what has not been learnt yet widens the expected miss instead of raising an alarm.
"""

import math
from typing import NamedTuple

import numpy as np

from limphome.core.compiled import Record, inline, kernel, record
from limphome.core.maths import clip
from limphome.detectors.residual.table import NO_LEVER, Table

QUICK_BLOCKS, SLOW_BLOCKS = 1.5, 10.0  # over which the misses are averaged
WARY_MARGIN = 2.0  # after a fault, motion can be rougher than any that set the thresholds
PLAUSIBLE = 3.5  # deviations, for the miss of a healthy vehicle
RECENT_S, NOISE_MEMORY_S, STRAIN_RECOVERY_S = 2.0, 20.0, 3.0

LIMITS = record("quick slow most_strain least_noise least_drive")
FILTER = record("noise quick slow scale blocks strained_s", "is_muted")
BELIEF = record("keep offset")  # a drive gives `keep` times what it should, plus what it would at `offset`


class Model(NamedTuple):
    """What calibration found. Coefficients are by term, and covariances (terms, most terms in a relation)."""

    coefficients: np.ndarray
    covariance: np.ndarray
    noise: np.ndarray
    limits: np.ndarray


class Tracker:
    """After each step, `evidence` has for each relation: its miss, then what each drive should have given, then
    what each would give at a position of 1, then 1; all in deviations of the noise, and zero where it did not apply."""

    def __init__(self, table: Table, model: Model, runs: int) -> None:
        self._table, self._model = table, model
        self.coefficients, self.covariance = (np.repeat(each[None], runs, axis=0) for each in model[:2])
        self.filters = np.zeros((runs, len(table.relations)), FILTER)
        self.filters["noise"] = model.noise
        self.beliefs = np.zeros((runs, len(table.drives)), BELIEF)
        self.beliefs["keep"] = 1
        self.is_learning, self.is_wary = np.ones(runs, bool), np.zeros(runs, bool)
        self.evidence = np.zeros((runs, len(table.relations), 2 + 2 * len(table.drives)))
        self._recent = np.zeros_like(self.coefficients)

    def step(self, values: np.ndarray) -> np.ndarray:
        """Take one block, (rows, runs). Returns each relation's averaged miss as a share of its threshold."""
        table, scores = self._table, np.empty(self.filters.shape)
        state = (
            self.coefficients,
            self.covariance,
            self._recent,
            self.filters,
            self.beliefs,
            self.is_learning,
            self.is_wary,
        )
        prior = (self._model.covariance, self._model.limits)
        _step(
            table.relations,
            table.terms,
            table.form.block_s,
            table.form.roughness,
            *prior,
            np.ascontiguousarray(values.T),
            *state,
            self.evidence,
            scores,
        )
        return scores

    @property
    def has_applied(self) -> np.ndarray:
        """(runs, relations): whether the last step could judge each."""
        return self.evidence[:, :, -1] > 0

    def misses(self, runs: np.ndarray, values: np.ndarray) -> np.ndarray:
        """(runs, cases, relations): what these would have missed by in the last step, had they seen these values."""
        relations, terms, values = self._table.relations, self._table.terms, values.transpose(1, 2, 0)
        regressors = values[..., terms["row"]] * np.where(terms["lever"] < 0, 1, values[..., terms["lever"]])
        weights = self.coefficients[runs] * np.where(
            terms["drive"] < 0, 1, self.beliefs["keep"][runs][:, terms["drive"]]
        )
        predicted = np.add.reduceat(weights[:, None] * regressors, relations["first_term"], axis=2)
        scales = self.filters["scale"][runs] * self.has_applied[runs]
        return (values[..., relations["measured"]] - predicted) * scales[:, None]

    def start_afresh(self, run: int, doubt: float) -> None:
        """Go back to learning, with this share of the first doubt about the coefficients added."""
        self.covariance[run] += doubt * self._model.covariance
        self.filters[run]["quick"] = self.filters[run]["slow"] = 0
        self.is_learning[run] = True


@kernel
def _step(
    relations: np.ndarray,
    terms: np.ndarray,
    block_s: float,
    roughness: float,
    prior: np.ndarray,
    limits: np.ndarray,
    values: np.ndarray,
    coefficients: np.ndarray,
    covariance: np.ndarray,
    recent: np.ndarray,
    filters: np.ndarray,
    beliefs: np.ndarray,
    is_learning: np.ndarray,
    is_wary: np.ndarray,
    evidence: np.ndarray,
    scores: np.ndarray,
) -> None:
    regressors, gains = np.empty(prior.shape[1]), np.empty(prior.shape[1])
    for run in range(len(values)):
        for index, relation in enumerate(relations):
            own, count = slice(relation.first_term, relation.end_term), relation.end_term - relation.first_term
            state, shown = filters[run, index], evidence[run, index]
            theta, spread = coefficients[run, own], covariance[run, own]
            predicted = _predict(terms[own], values[run], beliefs[run], theta, regressors, shown)
            miss = values[run, relation.measured] - predicted
            if math.isnan(miss) or not _applies(relation, limits[index], state, values[run], is_wary[run], block_s):
                shown[:], scores[run, index] = 0.0, 0.0
                continue
            moved, driven = _movement(terms[own], theta, regressors, recent[run, own], state.blocks, block_s)
            noise = state.noise + roughness**2 * moved
            variance = noise + _uncertainty(spread, regressors, gains, count)
            surprise, state.scale = miss / math.sqrt(variance), 1 / math.sqrt(noise)
            shown[0], shown[-1] = miss, 1.0
            for column in range(len(shown)):
                shown[column] *= state.scale
            state.quick += (surprise - state.quick) / QUICK_BLOCKS
            state.slow += (clip(surprise, -4.0, 4.0) - state.slow) / SLOW_BLOCKS
            scores[run, index] = max(abs(state.quick) / limits[index].quick, abs(state.slow) / limits[index].slow)
            scores[run, index] /= WARY_MARGIN if is_wary[run] and not relation.has_surfaces else 1.0
            if is_learning[run] and scores[run, index] < 1:
                state.blocks += 1
                # Small movements of the controls are mostly answers to the noise, and would teach a wrong effect.
                # So would the start of a fault, whose misses have yet to pass the threshold.
                is_telling = driven > limits[index].least_drive * state.noise and abs(surprise) < PLAUSIBLE
                learnt = count if is_telling else relation.plain_terms
                step = clip(surprise, -2.0, 2.0) / math.sqrt(variance)
                _learn(theta[:learnt], spread, prior[own], gains, step, variance, block_s / relation.memory_s)
                pace = max(block_s / NOISE_MEMORY_S, 1 / (state.blocks + 3)) * state.noise / variance
                state.noise = max(state.noise * (1 + pace * (min(surprise**2, 6.0) - 0.9)), limits[index].least_noise)


@inline
def _predict(
    terms: np.ndarray,
    values: np.ndarray,
    beliefs: np.ndarray,
    theta: np.ndarray,
    regressors: np.ndarray,
    shown: np.ndarray,
) -> float:
    """Also fills `regressors` as the beliefs make them, and each drive's columns of `shown`."""
    shown[:] = 0.0
    predicted = 0.0
    for index, term in enumerate(terms):
        value = values[term.row]
        if term.drive >= 0:
            lever = 0.0 if term.lever == NO_LEVER else 1.0 if term.lever < 0 else values[term.lever]
            value = value if term.lever == NO_LEVER else value * lever
            shown[1 + term.drive] += theta[index] * value
            shown[1 + len(beliefs) + term.drive] += theta[index] * lever
            value = beliefs[term.drive].keep * value + beliefs[term.drive].offset * lever
        regressors[index] = value
        predicted += theta[index] * value
    return predicted


@inline
def _applies(
    relation: Record, limits: Record, state: Record, values: np.ndarray, is_wary: bool, block_s: float
) -> bool:
    """After a fault the vehicle may stall or skid, where a miss tells nothing of any other part."""
    is_strained = is_wary and relation.strain >= 0 and values[relation.strain] > limits.most_strain
    state.strained_s = STRAIN_RECOVERY_S if is_strained else state.strained_s - block_s
    return not state.is_muted and state.strained_s <= 0 and (relation.holds < 0 or values[relation.holds] > 0)


@inline
def _movement(
    terms: np.ndarray, theta: np.ndarray, regressors: np.ndarray, recent: np.ndarray, blocks: float, block_s: float
) -> tuple[float, float]:
    """The summed squares of how far the terms have just moved: all of them, and the actuators' alone."""
    moved = driven = 0.0
    for index in range(len(theta)):
        change = regressors[index] - recent[index]
        recent[index] += change * (block_s / (RECENT_S + block_s) if blocks else 1.0)
        moved += (theta[index] * change) ** 2
        driven += (theta[index] * change) ** 2 if terms[index].drive >= 0 else 0.0
    return moved, driven


@inline
def _uncertainty(spread: np.ndarray, regressors: np.ndarray, gains: np.ndarray, count: int) -> float:
    """The variance of the prediction that comes from the coefficients'. Also fills `gains`."""
    variance = 0.0
    for row in range(count):
        gain = 0.0
        for column in range(count):
            gain += spread[row, column] * regressors[column]
        gains[row] = gain
        variance += gain * regressors[row]
    return max(variance, 0.0)


@inline
def _learn(
    theta: np.ndarray,
    spread: np.ndarray,
    prior: np.ndarray,
    gains: np.ndarray,
    step: float,
    variance: float,
    ageing: float,
) -> None:
    """Update the first coefficients, which `theta` holds. The doubt about any others stays (Schmidt's filter)."""
    for row in range(len(spread)):
        share = gains[row] / variance
        if row < len(theta):
            theta[row] += gains[row] * step
        for column in range(len(spread) if row < len(theta) else len(theta)):
            spread[row, column] -= share * gains[column]
        for column in range(len(spread)):
            spread[row, column] += ageing * (prior[row, column] - spread[row, column])
