"""The Kalman filter of one relation, whose states are its coefficients, its error of lag and its coloured noise.

It starts from the spread of coefficients among healthy runs, so a vehicle that differs from them is learnt as it goes,
and what has not been learnt yet widens the expected residual.
"""

import math

import numpy as np

from limphome.core.compiled import inline
from limphome.core.maths import clip
from limphome.detectors.methods.residual.filter_state import (
    Filters,
    Prediction,
    ResidualFilter,
    Scratch,
    Structure,
)
from limphome.detectors.methods.residual.layout import EXTRA_STATES, RelationIndex

QUICK_BLOCKS, SLOW_BLOCKS = 1.5, 20.0  # over which the innovations are averaged
LEAST_CHANGE = 2.4  # deviations: a window may open on less, but is not started again for less
TELLING_LEVEL = 1.8  # deviations: in gusts, each firm movement of the controls is a rare chance to see their effect
RECENT_S, NOISE_MEMORY_S, STRAIN_RECOVERY_S = 2.0, 20.0, 3.0
DEPARTED_S = 2.0  # relations that have been strained for so long, as in a stall or a spin, blame no new part
FORGET_EVERY = 8  # blocks
STRAINED_ROUGHNESS = 0.18
DEPARTURE_SHARE = 0.7  # of the roughness, that lasts for as long as a fault keeps the vehicle from its usual state
ONSET_ROUGHNESS = 0.5  # a fault begins at any time in its first block, and may take the second to develop
LAG_ROUGHNESS = 0.25  # of what three times the actuators' lag would change
ERROR_ROUGHNESS = 0.1  # of a faulty sensor's error, which is not quite a step and a ramp


@inline
def predict(
    structure: Structure, filters: Filters, scratch: Scratch, run: int, number: int, values: np.ndarray, case: int
) -> bool:
    """Fill in the relation's residual. Returns whether it applies."""
    relation, residual, found = structure.relations[number], filters.residuals[run, number], scratch.predictions[number]
    terms, regressors, window = relation.terms, scratch.regressors[number], filters.windows[run]
    state, before = filters.states[run, 0, relation.first_state :], filters.states[run, 0 + window.is_open]
    limits = structure.limits[number]
    found.applies = limits.is_used > 0 and (relation.holds < 0 or values[relation.holds, case] > 0)
    if not found.applies:
        return False
    found.residual, found.effect, found.excitation = values[relation.measured, case], 0.0, 0.0
    recent, moved, departed = filters.recent[run, :, relation.first_term :], 0.0, 0.0
    for term in range(terms):
        regressors[term] = value = values[structure.term_rows[relation.first_term + term], case]
        found.residual -= state[term] * value
        coefficient = before[relation.first_state + term]
        change = coefficient * (value - recent[0, term]) if residual.blocks else 0.0
        moved += change * change
        departed += (coefficient * (recent[0, term] - recent[1, term])) ** 2
        if term >= relation.first_driven or relation.shows_steps:
            found.effect += coefficient * value
            found.excitation += change * change
    found.applies, found.moved, found.departed = not math.isnan(found.residual), moved, departed
    if not found.applies:
        return False
    found.shortfall = _shortfall(residual, found.effect, 2 * structure.lags_s[number], structure.block_s)
    regressors[terms], regressors[terms + 1], regressors[terms + 2] = found.shortfall, 1.0, -1.0
    found.residual -= state[terms] * found.shortfall + state[terms + 1] - state[terms + 2]
    found.innovation, found.sensor_error = found.residual, 0.0
    if relation.strain >= 0 and values[relation.strain, case] > limits.most_strain:
        residual.strained_s = STRAIN_RECOVERY_S
    return True


@inline
def weigh(structure: Structure, filters: Filters, scratch: Scratch, run: int, number: int) -> float:
    """Fill in the residual's variance and the gains, and learn nothing yet. Returns the score that it would have."""
    relation, residual, found = structure.relations[number], filters.residuals[run, number], scratch.predictions[number]
    terms, regressors, window = relation.terms, scratch.regressors[number], filters.windows[run]
    limits = structure.limits[number]
    roughness = STRAINED_ROUGHNESS if residual.strained_s > 0 else relation.roughness
    rough = roughness**2 * found.moved + (LAG_ROUGHNESS * found.shortfall) ** 2
    rough += (ERROR_ROUGHNESS * found.sensor_error) ** 2
    white = residual.noise * (1 - relation.differenced_share - relation.slow_share) + rough
    if window.is_open and window.age == 0:
        white += (
            (ONSET_ROUGHNESS * (found.effect - residual.effect)) ** 2 if relation.shows_steps else found.innovation**2
        )
    elif window.is_open and window.age == 1 and not relation.shows_steps:
        white += (ONSET_ROUGHNESS**2 * found.innovation) ** 2
    spread, gains = filters.covariance[run, 0, relation.first_state :], scratch.gains[number]
    is_afresh = spread[terms + 1, terms + 1] == 0
    found.slow_noise = (
        residual.noise * relation.slow_share + rough / 2 + (DEPARTURE_SHARE * roughness) ** 2 * found.departed
    ) * (1 if is_afresh else 1 - relation.slow_keep**2)
    found.differenced_noise = residual.noise * relation.differenced_share / 2
    variance = 0.0
    for row in range(terms + EXTRA_STATES):
        gain = 0.0
        for column in range(terms + EXTRA_STATES):
            gain += spread[row, column] * regressors[column]
        gains[row] = gain
        variance += gain * regressors[row]
    found.variance = max(variance, 0.0) + white + found.slow_noise + found.differenced_noise * (1 + is_afresh)
    quick, slow = _averages(residual, found, window.is_open)
    if window.is_open:  # what has been there since its start is evidence, and only a change from that is a surprise
        return abs(quick - residual.slow) / max(limits.quick, LEAST_CHANGE)
    score = max(abs(quick) / limits.quick, abs(slow) / limits.slow)
    if 0 < limits.least_excitation * residual.noise < found.excitation and limits.quick < math.inf:
        return max(score, abs(found.innovation) / math.sqrt(found.variance) / TELLING_LEVEL)
    return score


@inline
def _shortfall(residual: ResidualFilter, effect: float, lag_s: float, block_s: float) -> float:
    """How far a further lag would leave the driven terms behind."""
    if lag_s == 0 or not residual.has_history:
        return 0.0
    keep = math.exp(-block_s / lag_s)
    return keep * residual.shortfall + (1 - keep) * lag_s / block_s * (effect - residual.effect)


@inline
def _averages(residual: ResidualFilter, found: Prediction, is_in_window: bool) -> tuple[float, float]:
    innovation = found.innovation / math.sqrt(found.variance)
    quick = residual.quick + (innovation - residual.quick) / QUICK_BLOCKS
    if is_in_window:
        return quick, residual.slow + (innovation - residual.slow) / min(residual.count + 1, SLOW_BLOCKS / 2)
    return quick, residual.slow + (clip(innovation, -4.0, 4.0) - residual.slow) / SLOW_BLOCKS


@inline
def update(structure: Structure, filters: Filters, scratch: Scratch, run: int, number: int) -> None:
    relation, residual, found = structure.relations[number], filters.residuals[run, number], scratch.predictions[number]
    limits, first_slot = structure.limits[number], structure.first_slots[number]
    slots = structure.first_slots[number + 1] - first_slot if filters.windows[run].is_open else 0
    residual.strained_s -= structure.block_s
    is_spoilt = residual.departed_s > DEPARTED_S and slots > 0 and filters.windows[run].age > 0  # until the window ends
    residual.departed_s = residual.departed_s + structure.block_s if residual.strained_s > 0 or is_spoilt else 0.0
    residual.has_history = found.applies and not math.isnan(found.innovation)
    if not residual.has_history:
        residual.score = math.nan
        forget_noise(filters, run, relation, first_slot, slots)
        return
    residual.quick, residual.slow = _averages(residual, found, slots > 0)
    residual.score = max(abs(residual.quick) / limits.quick, abs(residual.slow) / limits.slow)
    residual.effect, residual.shortfall = found.effect, found.shortfall
    pace = structure.block_s / (RECENT_S + structure.block_s) if residual.blocks else 1.0
    recent = filters.recent[run, :, relation.first_term :]
    for term in range(relation.terms):
        recent[0, term] += pace * (scratch.regressors[number, term] - recent[0, term])
        if not filters.windows[run].has_fault or not residual.blocks:
            recent[1, term] = recent[0, term]
    gains = scratch.gains[number]
    # Small movements of the controls are mostly answers to the noise, and would teach a wrong effect.
    is_telling = found.excitation >= limits.least_excitation * residual.noise
    if not is_telling:  # and a wrong effect would seem to explain some of that noise
        residual.floor += min(residual.noise / found.variance, 1.0)
    _learn_covariance(filters.covariance[run, 0, relation.first_state :], relation, found, gains, is_telling)
    if int(residual.blocks) % FORGET_EVERY == 0:
        forget(structure, filters, run, 0, number, FORGET_EVERY)
    learn(filters.states[run, 0, relation.first_state :], relation, gains, found.residual / found.variance)
    residual.blocks, residual.count = residual.blocks + 1, residual.count + 1
    pace = max(structure.block_s / NOISE_MEMORY_S, 2 / (residual.blocks + 5)) * min(
        residual.noise / found.variance, 1.0
    )
    pace *= 1 + filters.windows[run].has_fault  # a fault may bring noise of its own
    surprise = min((found.innovation / math.sqrt(found.variance) - residual.slow) ** 2, 4.0 if slots else 6.0) - 0.9
    residual.noise = max(residual.noise * (1 + pace * surprise), limits.least_noise)


@inline
def _learn_covariance(
    spread: np.ndarray, relation: RelationIndex, found: Prediction, gains: np.ndarray, is_telling: bool
) -> None:
    """Then zero the gains of what is not to be learnt, whose covariance stays (Schmidt's filter)."""
    slow, differenced, end = relation.terms + 1, relation.terms + 2, relation.terms + EXTRA_STATES
    for other in range(end):  # this block's differenced noise takes the place of the last one's
        spread[differenced, other] = spread[other, differenced] = 0.0
    spread[differenced, differenced] = gains[differenced] = found.differenced_noise
    spread[slow, slow] += found.slow_noise
    gains[slow] += found.slow_noise
    first_kept = slow if is_telling else relation.plain_terms
    for row in range(end):
        share = gains[row] / found.variance
        for column in range(first_kept if first_kept <= row < slow else end):
            spread[row, column] -= share * gains[column]
        if first_kept <= row < slow:
            for column in range(slow, end):
                spread[row, column] -= share * gains[column]
    for row in range(first_kept, slow):
        gains[row] = 0.0
    for other in range(end):
        spread[slow, other] *= relation.slow_keep
        spread[other, slow] *= relation.slow_keep


@inline
def learn(state: np.ndarray, relation: RelationIndex, gains: np.ndarray, step: float) -> None:
    state[relation.terms + 2] = 0.0
    for index in range(relation.terms + EXTRA_STATES):
        state[index] += gains[index] * step
    state[relation.terms + 1] *= relation.slow_keep


@inline
def forget(structure: Structure, filters: Filters, run: int, copy: int, number: int, blocks: int) -> None:
    relation = structure.relations[number]
    spread, prior = filters.covariance[run, copy, relation.first_state :], structure.prior[relation.first_term :]
    terms, share = relation.terms, min(blocks * relation.ageing, 1.0)
    for row in range(terms):
        for column in range(terms):
            spread[row, column] += share * (prior[row, column] - spread[row, column])
        for column in range(terms, terms + EXTRA_STATES):
            spread[row, column] = spread[column, row] = (1 - share) * spread[row, column]


@inline
def forget_noise(filters: Filters, run: int, relation: RelationIndex, first_slot: int, slots: int) -> None:
    """A variance of zero marks a noise state that the next block starts afresh."""
    spread, end = filters.covariance[run, 0, relation.first_state :], relation.terms + EXTRA_STATES
    for state in range(relation.terms + 1, end):
        filters.states[run, 0, relation.first_state + state] = 0.0
        for slot in range(first_slot, first_slot + slots):
            filters.absorbed[run, slot, state] = 0.0
        for other in range(end):
            spread[state, other] = spread[other, state] = 0.0
