"""Follows each relation with a Kalman filter, and gathers the evidence for each fault while a window is open.

The filter starts from the spread of coefficients among healthy runs, so a vehicle that differs from them is learnt as
it goes, and what has not been learnt yet widens the expected residual. A surprise opens a window. In it, each
signature passes through the same filter as the residual, so whatever the filter takes for a change of coefficients is
taken from both alike (Willsky and Jones's generalised likelihood ratio). The next window starts again from what had
been learnt before the fault, so a wrong diagnosis cannot teach the filter to agree with it.
"""

import math
from typing import NamedTuple

import numpy as np

from limphome.core.compiled import inline, kernel
from limphome.core.maths import clip
from limphome.core.records import Record, Records
from limphome.detectors.methods.residual.hypotheses import NUDGE, Change, HypothesisBank, Signature, supposed_inputs
from limphome.detectors.methods.residual.layout import EXTRA_STATES, RelationIndex, RelationLayout
from limphome.detectors.methods.residual.tables import RecordRows

QUICK_BLOCKS, SLOW_BLOCKS = 1.5, 20.0  # over which the innovations are averaged
SETTLING_BLOCKS, REOPENING_LEVEL = 3, 1.5  # an open window is started again only after so long, and by so much
ONSET_GROWTH = 2.0  # before then, a residual that grows so much shows that the fault had not yet begun in full
TELLING_LEVEL = 1.8  # deviations: in gusts, each firm movement of the controls is a rare chance to see their effect
RECENT_S, NOISE_MEMORY_S, STRAIN_RECOVERY_S = 2.0, 20.0, 3.0
FIRST_NOISE = 1.5  # times the variance of the noisiest healthy run
STRAINED_ROUGHNESS = 0.18
DEPARTURE_SHARE = 0.7  # of the roughness, that lasts for as long as a fault keeps the vehicle from its usual state
ONSET_ROUGHNESS = 0.5  # a fault begins at any time in its first block, and may take the second to develop
LAG_SPREAD, LAG_ROUGHNESS = 0.6, 0.25  # of what three times the actuators' lag would change
ERROR_ROUGHNESS = 0.1  # of a faulty sensor's error, which is not quite a step and a ramp


class RelationLimits(Record):
    """Detector files keep these as the columns of an array, so their order is fixed."""

    quick: float  # the levels of the two averages that open a window
    slow: float
    most_strain: float
    least_noise: float  # a variance
    least_excitation: float  # in noise variances: how far the actuators must move for their effect to be learnt
    is_used: float  # 0 or 1


class RelationModel(NamedTuple):
    """What calibration found. Coefficients are by term, and covariances (terms, most terms in a relation)."""

    coefficients: np.ndarray
    covariance: np.ndarray
    noise: np.ndarray
    limits: np.ndarray


class ResidualFilter(Record):
    noise: float  # the residual's variance
    quick: float  # the normalised innovation that the faults now supposed leave, averaged over QUICK_BLOCKS
    slow: float  # and over SLOW_BLOCKS
    score: float  # the larger of those, as a share of its level; NaN where the relation does not apply
    blocks: float  # how many it has learnt from
    has_history: bool  # whether it applied in the last block
    strained_s: float  # until the relation is trusted again
    effect: float  # the sum of its driven terms in the last block; of all its terms if it shows steps
    shortfall: float  # how much less that would be at three times the lag
    count: float  # of the blocks in this window
    floor: float  # the part of their summed squares that no fault gets credit for explaining


class Window(Record):
    is_open: bool
    has_fault: bool  # whether any is supposed
    is_due: bool  # whether the next block is to start a new one
    is_tainted: bool  # whether nothing that was learnt in this one is to be kept
    age: int  # in blocks
    retries: int  # how many in a row have ended in doubt
    peak: float  # the largest residual so far, in deviations of its noise


class Prediction(Record):
    """Of one relation in one block."""

    applies: bool
    residual: float
    innovation: float  # what the faults now supposed leave of that
    variance: float
    slow_noise: float  # the variances that this block adds
    differenced_noise: float
    effect: float
    shortfall: float
    excitation: float


class Structure(NamedTuple):
    """What all runs share."""

    block_s: float
    relations: Records[RelationIndex]
    term_rows: np.ndarray
    limits: Records[RelationLimits]
    prior: np.ndarray  # the coefficients' covariance
    lags_s: np.ndarray  # of the actuators that drive each relation
    involves: np.ndarray
    signatures: Records[Signature]
    slots: np.ndarray
    shown: np.ndarray
    first_slots: np.ndarray  # where each relation's rows of `absorbed` and `products` begin


class Filters(NamedTuple):
    """By run. States are (now and at the window's start, states), and their covariances likewise."""

    residuals: RecordRows[ResidualFilter]
    states: np.ndarray
    covariance: np.ndarray
    recent: np.ndarray  # (2, terms): each one's mean over RECENT_S, and likewise before any fault that is supposed
    windows: Records[Window]
    is_tested: np.ndarray  # by target: whether this window gathers evidence on it
    amounts: np.ndarray  # of each signature, in the faults now supposed
    carried: np.ndarray  # a sensor's amounts at the window's start
    absorbed: np.ndarray  # (slots, states): how much of each signature the filter has taken up
    products: np.ndarray  # (slots, slots of that relation): the summed products of the whitened signatures


class Scratch(NamedTuple):
    """By relation."""

    predictions: Records[Prediction]
    regressors: np.ndarray
    gains: np.ndarray
    signatures: np.ndarray


class Tracker:
    def __init__(
        self, layout: RelationLayout, bank: HypothesisBank, model: RelationModel, lags_s: np.ndarray, runs: int
    ) -> None:
        """`lags_s` are by actuator."""
        form, relations, self._layout = layout.form, layout.relations, layout
        is_driven = layout.drives[:, len(form.readings) : len(form.channels)]
        first_slots = np.concatenate([[0], (bank.shown >= 0).sum(axis=1).cumsum()])
        self.structure = Structure(
            *(form.block_s, relations, layout.term_rows, np.ascontiguousarray(model.limits), model.covariance),
            *((is_driven * lags_s).max(axis=1), layout.involves, bank.signatures, bank.slots, bank.shown, first_slots),
        )
        count, widest = len(layout.term_rows) + EXTRA_STATES * len(relations), layout.most_terms + EXTRA_STATES
        states, covariance = np.zeros(count), np.zeros((count, widest))
        for number, (first, terms) in enumerate(relations[["first_state", "terms"]].tolist()):
            own = layout.terms_of(number)
            states[first : first + terms] = model.coefficients[own]
            covariance[first : first + terms, :terms] = model.covariance[own, :terms]
            covariance[first + terms, terms] = LAG_SPREAD**2
        self.filters = Filters(
            residuals=np.zeros((runs, len(relations)), ResidualFilter.dtype),
            states=np.tile(states, (runs, 2, 1)),
            covariance=np.tile(covariance, (runs, 2, 1, 1)),
            recent=np.zeros((runs, 2, len(layout.term_rows))),
            windows=Window.zeros(runs),
            is_tested=np.zeros((runs, len(form.targets)), bool),
            amounts=np.zeros((runs, len(bank.signatures))),
            carried=np.zeros((runs, len(bank.signatures))),
            absorbed=np.zeros((runs, first_slots[-1], widest)),
            products=np.zeros((runs, first_slots[-1], bank.shown.shape[1])),
        )
        self.filters.residuals["noise"] = FIRST_NOISE * model.noise
        rows = (np.zeros((len(relations), width)) for width in (widest, widest, bank.shown.shape[1]))
        self._scratch = Scratch(Prediction.zeros(len(relations)), *rows)
        self._cases = np.zeros((runs, len(bank.signatures)), np.int64)

    def step(self, mean: np.ndarray, slope: np.ndarray, values: np.ndarray, is_on: np.ndarray) -> None:
        """Take one block: the channels' means and slopes and the relations' values, with runs on the last axis."""
        structure, filters, inputs = self.structure, self.filters, len(self._layout.inputs)
        waiting = _step(structure, filters, self._scratch, np.flatnonzero(is_on), values, self._cases, True)
        while len(waiting):
            supposed = supposed_inputs(
                *(structure.signatures, mean, slope, waiting, np.array(filters.windows["age"])),
                *(filters.is_tested, filters.amounts, structure.block_s, inputs, self._cases),
            )
            values = self._layout.values(*supposed)
            waiting = _step(structure, filters, self._scratch, waiting, values, self._cases, False)


@kernel
def _step(
    structure: Structure,
    filters: Filters,
    scratch: Scratch,
    runs: np.ndarray,
    values: np.ndarray,
    cases: np.ndarray,
    is_plain: bool,
) -> np.ndarray:
    """`values` are by run if plain, or else by case. Returns the runs that must have their cases evaluated first."""
    waiting, count = np.empty(len(runs), np.int64), 0
    for run in runs:
        window = filters.windows[run]
        if window.is_due:
            _open_window(structure, filters, run, False)
        if not (window.is_open and is_plain):
            case, score, peak = run if is_plain else cases[run, 0], 0.0, 0.0
            for number, found in enumerate(scratch.predictions):
                score = max(score, _predict(structure, filters, scratch, run, number, values, case, cases[run]))
                if found.applies:
                    peak = max(peak, abs(found.innovation) / math.sqrt(filters.residuals[run, number].noise))
            if not _is_surprise(window, score, peak):
                for number in range(len(structure.relations)):
                    _update(structure, filters, scratch, run, number)
                window.age, window.peak = window.age + 1, max(window.peak, peak)
                continue
            _open_window(structure, filters, run, True)
        waiting[count] = run
        count += 1
    return waiting[:count]


@inline
def _is_surprise(window: Window, score: float, peak: float) -> bool:
    if not window.is_open:
        return score > 1
    if window.age < SETTLING_BLOCKS:
        return window.age > 0 and score > 1 and peak > ONSET_GROWTH * window.peak
    return score > REOPENING_LEVEL


@inline
def _open_window(structure: Structure, filters: Filters, run: int, is_surprised: bool) -> None:
    """After a window that ran its course, the relations that no supposed fault touches keep what they learnt in it."""
    window, amounts = filters.windows[run], filters.amounts[run]
    for number, relation in enumerate(structure.relations):
        is_tainted = is_surprised or window.is_tainted
        for slot in structure.shown[number]:
            is_tainted |= slot > 0 and amounts[slot] != 0
        is_restored = window.is_open and is_tainted
        for row in range(relation.first_state, relation.first_state + relation.terms + EXTRA_STATES):
            filters.states[run, 1 - is_restored, row] = filters.states[run, 0 + is_restored, row]
            for column in range(relation.terms + EXTRA_STATES):
                filters.covariance[run, 1 - is_restored, row, column] = filters.covariance[
                    run, 0 + is_restored, row, column
                ]
        if is_restored:
            for copy in range(2):
                spread = filters.covariance[run, copy, relation.first_state :]
                _forget(spread, structure.prior[relation.first_term :], relation.terms, window.age * relation.ageing)
        first, end = structure.first_slots[number], structure.first_slots[number + 1]
        filters.absorbed[run, first:end] = 0.0
        filters.products[run, first:end, : end - first] = 0.0
        residual = filters.residuals[run, number]
        residual.quick = residual.slow = residual.count = residual.floor = 0.0
        _forget_noise(filters, run, relation, structure.first_slots[number], 0)
    for number, signature in enumerate(structure.signatures):
        if signature.change == Change.RAMP:
            step = structure.signatures[number - 1]
            amounts[number - 1] += amounts[number] * signature.size * window.age * structure.block_s / step.size
    for number, signature in enumerate(structure.signatures):
        filters.carried[run, number] = amounts[number] if signature.change >= Change.STEP else 0.0
    if is_surprised:
        filters.is_tested[run] = True
    window.is_open, window.is_due, window.is_tainted, window.age, window.peak = True, False, False, 0, 0.0


@inline
def _forget(spread: np.ndarray, prior: np.ndarray, terms: int, share: float) -> None:
    share = min(share, 1.0)
    for row in range(terms):
        for column in range(terms):
            spread[row, column] += share * (prior[row, column] - spread[row, column])
        for column in range(terms, terms + EXTRA_STATES):
            spread[row, column] = spread[column, row] = (1 - share) * spread[row, column]


@inline
def _forget_noise(filters: Filters, run: int, relation: RelationIndex, first_slot: int, slots: int) -> None:
    """A variance of zero marks a noise state that the next block starts afresh."""
    spread, end = filters.covariance[run, 0, relation.first_state :], relation.terms + EXTRA_STATES
    for state in range(relation.terms + 1, end):
        filters.states[run, 0, relation.first_state + state] = 0.0
        filters.absorbed[run, first_slot : first_slot + slots, state] = 0.0
        for other in range(end):
            spread[state, other] = spread[other, state] = 0.0


@inline
def _predict(
    structure: Structure,
    filters: Filters,
    scratch: Scratch,
    run: int,
    number: int,
    values: np.ndarray,
    case: int,
    cases: np.ndarray,
) -> float:
    """Fill in the relation's prediction, and change nothing else. Returns the score that it would have."""
    relation, residual, found = structure.relations[number], filters.residuals[run, number], scratch.predictions[number]
    terms, regressors, window = relation.terms, scratch.regressors[number], filters.windows[run]
    state, before = filters.states[run, 0, relation.first_state :], filters.states[run, 0 + window.is_open]
    limits, found.applies = structure.limits[number], False
    if not limits.is_used:
        return 0.0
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
    found.applies = not math.isnan(found.residual) and (relation.holds < 0 or values[relation.holds, case] > 0)
    if not found.applies:
        return 0.0
    found.shortfall = _shortfall(residual, found.effect, 2 * structure.lags_s[number], structure.block_s)
    regressors[terms], regressors[terms + 1], regressors[terms + 2] = found.shortfall, 1.0, -1.0
    found.residual -= state[terms] * found.shortfall + state[terms + 1] - state[terms + 2]
    found.innovation, error = found.residual, 0.0
    if window.is_open:
        error = _whiten_signatures(structure, filters, scratch, run, number, values, cases)
    if relation.strain >= 0 and values[relation.strain, case] > limits.most_strain:
        residual.strained_s = STRAIN_RECOVERY_S
    roughness = STRAINED_ROUGHNESS if residual.strained_s > 0 else relation.roughness
    rough = roughness**2 * moved + (LAG_ROUGHNESS * found.shortfall) ** 2 + (ERROR_ROUGHNESS * error) ** 2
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
        residual.noise * relation.slow_share + rough / 2 + (DEPARTURE_SHARE * roughness) ** 2 * departed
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
        return abs(quick - residual.slow) / limits.quick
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
def _whiten_signatures(
    structure: Structure,
    filters: Filters,
    scratch: Scratch,
    run: int,
    number: int,
    values: np.ndarray,
    cases: np.ndarray,
) -> float:
    """Fill in what the filter leaves of each signature. Returns the size of the sensors' supposed errors here."""
    relation, found, shown = structure.relations[number], scratch.predictions[number], scratch.signatures[number]
    first_slot, slots = structure.first_slots[number], structure.slots[number]
    count, first, end = structure.first_slots[number + 1] - first_slot, cases[0], 0
    shown[:count] = 0.0
    usual, error = _residual(structure, relation, filters.states[run, 1], values, first), 0.0
    for slot in range(1, count):
        index = structure.shown[number, slot]
        if cases[index] < 0:
            continue
        signature, end = structure.signatures[index], slot + 1
        explained = usual - _residual(structure, relation, filters.states[run, 1], values, cases[index])
        if signature.change == Change.RAW:
            shown[slot] = -explained
            found.residual -= explained
            error += explained * explained
        elif signature.change >= Change.STEP:
            shown[slot] = explained / NUDGE
            shown[slots[signature.less]] -= filters.amounts[run, index] * shown[slot]
        else:
            shown[slot] = explained - (shown[slots[signature.less]] if signature.less else 0.0)
    found.innovation = shown[0] = found.residual
    for slot in range(1, end):
        index = structure.shown[number, slot]
        if cases[index] >= 0:
            taken = 0.0
            for state in range(relation.terms + EXTRA_STATES):
                taken += scratch.regressors[number, state] * filters.absorbed[run, first_slot + slot, state]
            shown[slot] -= taken
            found.innovation -= filters.amounts[run, index] * shown[slot]
    return math.sqrt(error)


@inline
def _residual(
    structure: Structure, relation: RelationIndex, states: np.ndarray, values: np.ndarray, case: int
) -> float:
    residual = values[relation.measured, case]
    for term in range(relation.terms):
        residual -= states[relation.first_state + term] * values[structure.term_rows[relation.first_term + term], case]
    return residual


@inline
def _update(structure: Structure, filters: Filters, scratch: Scratch, run: int, number: int) -> None:
    relation, residual, found = structure.relations[number], filters.residuals[run, number], scratch.predictions[number]
    limits, first_slot = structure.limits[number], structure.first_slots[number]
    slots = structure.first_slots[number + 1] - first_slot if filters.windows[run].is_open else 0
    residual.strained_s -= structure.block_s
    residual.has_history = found.applies and not math.isnan(found.innovation)
    if not residual.has_history:
        residual.score = math.nan
        _forget_noise(filters, run, relation, first_slot, slots)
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
    spread = filters.covariance[run, 0, relation.first_state :]
    _forget(spread, structure.prior[relation.first_term :], relation.terms, relation.ageing)
    _learn(filters.states[run, 0, relation.first_state :], relation, gains, found.residual / found.variance)
    shown = scratch.signatures[number]
    for slot in range(slots):
        if shown[slot]:
            weighted, products = shown[slot] / found.variance, filters.products[run, first_slot + slot]
            for other in range(slot + 1):
                products[other] += weighted * shown[other]
            _learn(filters.absorbed[run, first_slot + slot], relation, gains, weighted)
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
    gains[first_kept:slow] = 0.0
    for other in range(end):
        spread[slow, other] *= relation.slow_keep
        spread[other, slow] *= relation.slow_keep


@inline
def _learn(state: np.ndarray, relation: RelationIndex, gains: np.ndarray, step: float) -> None:
    state[relation.terms + 2] = 0.0
    for index in range(relation.terms + EXTRA_STATES):
        state[index] += gains[index] * step
    state[relation.terms + 1] *= relation.slow_keep
