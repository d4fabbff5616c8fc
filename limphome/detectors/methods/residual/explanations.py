"""The search for the best explanation of a window's evidence.

Each explanation is a set of hypotheses. Those one change away from the best so far are tried, and for each part and
condition the best that says so is kept.
"""

import math

import numpy as np

from limphome.core.compiled import inline
from limphome.core.records import Records
from limphome.detectors.methods.residual.beliefs import (
    CONDITIONS,
    MOST_FAULTS,
    Beliefs,
    PartState,
    Workspace,
)
from limphome.detectors.methods.residual.filter_state import (
    Filters,
    Structure,
)
from limphome.detectors.methods.residual.fits import (
    SignatureFit,
    fit_included,
    include,
    misfit_of,
    start_fits,
)
from limphome.detectors.methods.residual.hypotheses import (
    Hypothesis,
)
from limphome.health import Condition

FIRST_PAIRING = MOST_FAULTS + 1
VIOLENT = 8.0  # deviations of the noise
# In log-likelihood:
CHANGE_COST = 3.0  # of another fault than the one that a part is named with
SENSOR_COST = 1.5  # of a named sensor's fault, so that one whose error has gone is withdrawn
OUT_OF_REACH = 25.0  # behind the best explanation: more than any margin of a verdict


@inline
def explore(
    structure: Structure, filters: Filters, beliefs: Beliefs, search: Workspace, run: int, is_blanked: np.ndarray
) -> None:
    """Try each starting point by itself, and with any one fault more."""
    hypotheses, chosen, parts = beliefs.hypotheses, search.chosen, beliefs.parts[run]
    start_fits(structure, filters, run, search.fit)
    search.totals[0] = search.totals[1] = -math.inf
    for target in range(len(search.best)):
        for condition in range(CONDITIONS):
            search.best[target, condition] = -math.inf
    is_upset = filters.windows[run].peak > VIOLENT
    for residual in filters.residuals[run]:
        is_upset |= residual.strained_s > 0
    for start in range(-1, FIRST_PAIRING + len(hypotheses)):
        if not _choose_start(beliefs, run, start, chosen):
            continue
        room = _room(chosen)
        for added in range(-1, len(hypotheses) if room >= 0 else 0):
            if added >= 0:
                hypothesis, chosen[room] = hypotheses[added], -1
                is_possible = filters.is_tested[run, hypothesis.target] and not is_blanked[hypothesis.target]
                is_possible &= is_upset or not hypothesis.needs_upset
                is_possible &= start < FIRST_PAIRING or _is_suspected_stuck(hypothesis, parts)
                if not is_possible or _blames(hypotheses, chosen, hypothesis.target):
                    continue
                chosen[room] = added
            cost = 0.0
            for number in chosen:
                if number >= 0:
                    cost += _cost(hypotheses[number], parts[hypotheses[number].target], beliefs.level)
            least = search.totals[0] - OUT_OF_REACH + cost if added >= 0 else -math.inf
            score = _fit(structure, filters, beliefs, search.fit, run, chosen, least) - cost
            if score > -math.inf:
                _note(beliefs, search, run, score)


@inline
def _choose_start(beliefs: Beliefs, run: int, start: int, chosen: np.ndarray) -> bool:
    """Returns whether there is a starting point with this number.

    They are the explanation so far, that without each of its faults, no fault, and each suspect stuck. The last is for
    two that are stuck at once, such as a pair of ailerons, where neither alone explains anything.
    """
    hypotheses, parts, held = beliefs.hypotheses, beliefs.parts[run], 0
    if start >= FIRST_PAIRING and not _is_suspected_stuck(hypotheses[start - FIRST_PAIRING], parts):
        return False
    for place, number in enumerate(beliefs.supposed[run]):
        is_kept = start != place and (start < MOST_FAULTS or start >= FIRST_PAIRING)
        is_kept &= start < FIRST_PAIRING or parts[hypotheses[number].target].named != Condition.HEALTHY
        chosen[place] = number if is_kept else -1
        held += number >= 0
    if start >= FIRST_PAIRING:
        chosen[_room(chosen)] = start - FIRST_PAIRING
        return True
    return held > 1 if start == MOST_FAULTS else start < 0 or beliefs.supposed[run, start] >= 0


@inline
def _is_suspected_stuck(hypothesis: Hypothesis, parts: Records[PartState]) -> bool:
    return hypothesis.condition == Condition.STUCK and parts[hypothesis.target].is_suspect != 0


@inline
def _room(chosen: np.ndarray) -> int:
    room = -1
    for place, number in enumerate(chosen):
        room = place if number < 0 else room
    return room


@inline
def _blames(hypotheses: Records[Hypothesis], chosen: np.ndarray, target: int) -> bool:
    is_blamed = False
    for number in chosen:
        is_blamed |= number >= 0 and hypotheses[number].target == target
    return is_blamed


@inline
def _fit(
    structure: Structure,
    filters: Filters,
    beliefs: Beliefs,
    fit: SignatureFit,
    run: int,
    chosen: np.ndarray,
    least: float,
) -> float:
    """A named actuator's fault is known already. So it stands while the part is told to be just where it is stuck."""
    fit.counts[0].free = fit.counts[0].whole = 0
    for number in chosen:
        if number >= 0:
            hypothesis = beliefs.hypotheses[number]
            is_known = hypothesis.condition == beliefs.parts[run, hypothesis.target].named != Condition.FAILED
            include(fit, hypothesis, is_known, filters, run)
    return fit_included(structure, filters, run, fit, least)


@inline
def _note(beliefs: Beliefs, search: Workspace, run: int, score: float) -> None:
    """Keep the chosen explanation wherever it is the best."""
    is_news = False
    for number in search.chosen:
        is_news |= number >= 0 and not beliefs.parts[run, beliefs.hypotheses[number].target].named
    for target in range(len(search.best)):
        condition = Condition.HEALTHY.value
        for number in search.chosen:
            if number >= 0 and beliefs.hypotheses[number].target == target:
                condition = beliefs.hypotheses[number].condition
        search.best[target, condition] = max(search.best[target, condition], score)
    if score > search.totals[0]:
        search.totals[0] = score
        for place, number in enumerate(search.chosen):
            search.leader[place] = number
    if not is_news:
        search.totals[1] = max(search.totals[1], score)


@inline
def _cost(hypothesis: Hypothesis, part: PartState, level: float) -> float:
    """The log-odds against a fault, before this window's evidence."""
    if not part.named:
        return hypothesis.doubt + (level / 2 if part.is_announced else level)
    if hypothesis.condition != part.named:
        return hypothesis.doubt + CHANGE_COST
    return SENSOR_COST if part.named == Condition.FAILED else 0.0


@inline
def adopt_leader(structure: Structure, filters: Filters, beliefs: Beliefs, search: Workspace, run: int) -> float:
    """Suppose the best explanation from now on. Returns what it leaves of the worst relation, in noise variances."""
    fit, supposed, misfit = search.fit, beliefs.supposed[run], 0.0
    _fit(structure, filters, beliefs, fit, run, search.leader, -math.inf)
    counts, amounts = fit.counts[0], filters.amounts[run]
    for index in range(len(amounts)):
        amounts[index] = 0.0
    for index in range(counts.free):
        amounts[fit.free[index].signature] = fit.free[index].amount
    for index in range(counts.whole):
        amounts[fit.whole[index]] = 1.0
    filters.windows[run].has_fault = counts.free + counts.whole > 0
    is_changed = False
    for place, number in enumerate(search.leader):
        is_changed |= supposed[place] != number
        supposed[place] = number
    for number, residual in enumerate(filters.residuals[run]):
        misfit = max(misfit, misfit_of(filters, fit, run, number))
        if is_changed:
            residual.quick = residual.slow = 0.0
    return misfit
