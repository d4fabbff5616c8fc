"""Follows each relation's coefficients with a Kalman filter, and tests its residuals averaged quickly and slowly.

The filter starts from the spread of coefficients among healthy runs, so a vehicle that differs from them is
learnt as it goes, and what has not been learnt yet widens the expected residual instead of raising an alarm.
"""

import math
from typing import NamedTuple

import numpy as np

from limphome.core.compiled import inline, kernel
from limphome.core.maths import clip
from limphome.core.records import Record, Records
from limphome.detectors.methods.residual.layout import NO_LEVER, RelationIndex, RelationLayout, TermIndex

QUICK_BLOCKS, SLOW_BLOCKS = 1.5, 10.0  # over which the residuals are averaged
POST_FAULT_MARGIN = 2.0  # after a fault, motion can be rougher than any that set the thresholds
PLAUSIBLE = 3.5  # deviations, for the residual of a healthy vehicle
RECENT_S, NOISE_MEMORY_S, STRAIN_RECOVERY_S = 2.0, 20.0, 3.0


class RelationLimits(Record):
    """Detector files keep these as the columns of an array, so their order is fixed."""

    quick: float  # the thresholds of the two averages
    slow: float
    most_strain: float
    least_noise: float  # a variance
    least_excitation: float  # in noise variances: how far the actuators must move for their effect to be learnt


class ResidualFilter(Record):
    noise: float  # the residual's variance
    quick: float  # the normalised innovation, averaged over QUICK_BLOCKS
    slow: float  # and over SLOW_BLOCKS
    scale: float  # one over the deviation of the last residual
    blocks: float  # how many it has learnt from
    strained_s: float  # until the relation is trusted again
    is_muted: bool  # one of its sensors has failed


class EffectBelief(Record):
    """An actuator gives `effectiveness` times what it should, plus what it would at the position `offset`."""

    effectiveness: float
    offset: float


class RelationModel(NamedTuple):
    """What calibration found. Coefficients are by term, and covariances (terms, most terms in a relation)."""

    coefficients: np.ndarray
    covariance: np.ndarray
    noise: np.ndarray
    limits: np.ndarray


class Tracker:
    """After each step, `evidence` has for each relation: its residual, then what each effect should have given, then
    what each would give at a position of 1, then 1; all in deviations of the noise, and zero where it did not apply."""

    def __init__(self, layout: RelationLayout, model: RelationModel, runs: int) -> None:
        self._layout, self._model = layout, model
        self.coefficients, self.covariance = (np.repeat(each[None], runs, axis=0) for each in model[:2])
        self.filters = np.zeros((runs, len(layout.relations)), ResidualFilter.dtype)
        self.filters["noise"] = model.noise
        self.beliefs = np.zeros((runs, len(layout.effects)), EffectBelief.dtype)
        self.beliefs["effectiveness"] = 1
        self.is_learning, self.has_fault = np.ones(runs, bool), np.zeros(runs, bool)
        self.evidence = np.zeros((runs, len(layout.relations), 2 + 2 * len(layout.effects)))
        self._recent = np.zeros_like(self.coefficients)

    def step(self, values: np.ndarray) -> np.ndarray:
        """Take one block, (rows, runs). Returns each relation's averaged residual as a share of its threshold."""
        layout, scores = self._layout, np.empty(self.filters.shape)
        state = (
            self.coefficients,
            self.covariance,
            self._recent,
            self.filters,
            self.beliefs,
            self.is_learning,
            self.has_fault,
        )
        prior = (self._model.covariance, self._model.limits)
        _step(
            layout.relations,
            layout.terms,
            layout.form.block_s,
            layout.form.roughness,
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

    def residuals(self, runs: np.ndarray, values: np.ndarray) -> np.ndarray:
        """(runs, cases, relations): these runs' residuals in the last step, had they seen these values."""
        relations, terms, values = self._layout.relations, self._layout.terms, values.transpose(1, 2, 0)
        regressors = values[..., terms["row"]] * np.where(terms["lever"] < 0, 1, values[..., terms["lever"]])
        weights = self.coefficients[runs] * np.where(
            terms["effect"] < 0, 1, self.beliefs["effectiveness"][runs][:, terms["effect"]]
        )
        predicted = np.add.reduceat(weights[:, None] * regressors, relations["first_term"], axis=2)
        scales = self.filters["scale"][runs] * self.has_applied[runs]
        return (values[..., relations["measured"]] - predicted) * scales[:, None]

    def start_afresh(self, run: int, inflation: float) -> None:
        """Go back to learning, with this share of the coefficients' prior covariance added."""
        self.covariance[run] += inflation * self._model.covariance
        self.filters[run]["quick"] = self.filters[run]["slow"] = 0
        self.is_learning[run] = True


@kernel
def _step(
    relations: Records[RelationIndex],
    terms: Records[TermIndex],
    block_s: float,
    roughness: float,
    prior: np.ndarray,
    limits: Records[RelationLimits],
    values: np.ndarray,
    coefficients: np.ndarray,
    covariance: np.ndarray,
    recent: np.ndarray,
    filters: Records[ResidualFilter],
    beliefs: np.ndarray,
    is_learning: np.ndarray,
    has_fault: np.ndarray,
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
            residual = values[run, relation.measured] - predicted
            if math.isnan(residual) or not _applies(
                relation, limits[index], state, values[run], has_fault[run], block_s
            ):
                shown[:], scores[run, index] = 0.0, 0.0
                continue
            moved, driven = _movement(terms[own], theta, regressors, recent[run, own], state.blocks, block_s)
            noise = state.noise + roughness**2 * moved
            variance = noise + _uncertainty(spread, regressors, gains, count)
            innovation, state.scale = residual / math.sqrt(variance), 1 / math.sqrt(noise)
            shown[0], shown[-1] = residual, 1.0
            for column in range(len(shown)):
                shown[column] *= state.scale
            state.quick += (innovation - state.quick) / QUICK_BLOCKS
            state.slow += (clip(innovation, -4.0, 4.0) - state.slow) / SLOW_BLOCKS
            scores[run, index] = max(abs(state.quick) / limits[index].quick, abs(state.slow) / limits[index].slow)
            scores[run, index] /= POST_FAULT_MARGIN if has_fault[run] and not relation.has_surfaces else 1.0
            if is_learning[run] and scores[run, index] < 1:
                state.blocks += 1
                # Small movements of the controls are mostly answers to the noise, and would teach a wrong effect.
                # So would the start of a fault, whose residuals have yet to pass the threshold.
                is_telling = driven > limits[index].least_excitation * state.noise and abs(innovation) < PLAUSIBLE
                learnt = count if is_telling else relation.plain_terms
                step = clip(innovation, -2.0, 2.0) / math.sqrt(variance)
                _learn(theta[:learnt], spread, prior[own], gains, step, variance, block_s / relation.memory_s)
                pace = max(block_s / NOISE_MEMORY_S, 1 / (state.blocks + 3)) * state.noise / variance
                state.noise = max(state.noise * (1 + pace * (min(innovation**2, 6.0) - 0.9)), limits[index].least_noise)


@inline
def _predict(
    terms: Records[TermIndex],
    values: np.ndarray,
    beliefs: Records[EffectBelief],
    theta: np.ndarray,
    regressors: np.ndarray,
    shown: np.ndarray,
) -> float:
    """Also fills `regressors` as the beliefs make them, and each effect's columns of `shown`."""
    shown[:] = 0.0
    predicted = 0.0
    for index, term in enumerate(terms):
        value = values[term.row]
        if term.effect >= 0:
            lever = 0.0 if term.lever == NO_LEVER else 1.0 if term.lever < 0 else values[term.lever]
            value = value if term.lever == NO_LEVER else value * lever
            shown[1 + term.effect] += theta[index] * value
            shown[1 + len(beliefs) + term.effect] += theta[index] * lever
            value = beliefs[term.effect].effectiveness * value + beliefs[term.effect].offset * lever
        regressors[index] = value
        predicted += theta[index] * value
    return predicted


@inline
def _applies(
    relation: RelationIndex,
    limits: RelationLimits,
    state: ResidualFilter,
    values: np.ndarray,
    has_fault: bool,
    block_s: float,
) -> bool:
    """After a fault the vehicle may stall or skid, where a residual tells nothing of any other part."""
    is_strained = has_fault and relation.strain >= 0 and values[relation.strain] > limits.most_strain
    state.strained_s = STRAIN_RECOVERY_S if is_strained else state.strained_s - block_s
    return not state.is_muted and state.strained_s <= 0 and (relation.holds < 0 or values[relation.holds] > 0)


@inline
def _movement(
    terms: Records[TermIndex],
    theta: np.ndarray,
    regressors: np.ndarray,
    recent: np.ndarray,
    blocks: float,
    block_s: float,
) -> tuple[float, float]:
    """The summed squares of how far the terms have just moved: all of them, and the actuators' alone."""
    moved = driven = 0.0
    for index in range(len(theta)):
        change = regressors[index] - recent[index]
        recent[index] += change * (block_s / (RECENT_S + block_s) if blocks else 1.0)
        moved += (theta[index] * change) ** 2
        driven += (theta[index] * change) ** 2 if terms[index].effect >= 0 else 0.0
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
    """Update the first coefficients, which `theta` holds. The covariance of any others stays (Schmidt's filter)."""
    for row in range(len(spread)):
        share = gains[row] / variance
        if row < len(theta):
            theta[row] += gains[row] * step
        for column in range(len(spread) if row < len(theta) else len(theta)):
            spread[row, column] -= share * gains[column]
        for column in range(len(spread)):
            spread[row, column] += ageing * (prior[row, column] - spread[row, column])
