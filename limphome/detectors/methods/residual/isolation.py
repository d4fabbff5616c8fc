"""From the scores of explanations to verdicts: which parts are suspected, which are named, and which are cleared.

Each part is judged by the best explanation that calls it faulty against the best that calls it sound. The same test
names a part and, for as long as it is named, may withdraw that.
"""

import math

import numpy as np

from limphome.core.compiled import inline
from limphome.detectors.methods.residual.beliefs import (
    CONDITIONS,
    Beliefs,
    PartState,
    Workspace,
    cost_of_news,
)
from limphome.detectors.methods.residual.filter_state import (
    Filters,
    Structure,
)
from limphome.detectors.methods.residual.fits import (
    SignatureFit,
    energy,
    gain_in,
    misfit_of,
)
from limphome.detectors.methods.residual.kalman import DEPARTED_S
from limphome.health import Condition

# In log-likelihood:
NAMING_MARGIN = 5.0  # over any explanation in which the part is sound
COMPANY_MARGIN = 4.0  # more beside another fault, which takes the vehicle where the relations hold less well
CONDITION_MARGIN = 2.5  # over any in which it has another fault
WITHDRAWAL_MARGIN, STUCK_MARGIN = 2.0, 3.0  # the second, since a stuck part's probes are small
REFUTED_MARGIN = 6.0  # more, to overturn a belief in a window's first blocks, or where nothing fits well
URGENT = 15.0  # so plain a first fault is named at once, though another condition may fit nearly as well
CORROBORATING = 2.0  # what a sensor's error must gain in a relation for that to count
SUSPECT_MARGIN = 3.0  # behind the best explanation
# In blocks:
FIRST_SUSPICION, FIRST_VERDICT, FIRST_WITHDRAWAL = 2, 4, 5
LONG_WINDOW = 50  # for a doubt that is still to be settled
# In noise variances:
MOST_MISFIT = 3.0  # if an explanation leaves more in a relation where its fault shows, no part is named
SHOWN, SHOWN_SHARE = 6.0, 0.1  # the energy with which a fault shows in a relation, and of the most that it has in any
STEADY_BLOCKS, STEADY_MISFIT = 9, 1.8  # strained relations that fit so well for so long are trusted, as in a sideslip
ESTIMATE_STEP = 0.02  # of its range: a smaller change is not worth a controller's new plan


@inline
def judge(structure: Structure, filters: Filters, beliefs: Beliefs, search: Workspace, run: int, misfit: float) -> None:
    """`misfit` is what the best explanation leaves of the worst relation."""
    age, (top, known) = filters.windows[run].age, (search.totals[0], search.totals[1])
    has_named, departed_s, applying = False, 0.0, 0
    for residual in filters.residuals[run]:
        departed_s, applying = max(departed_s, residual.departed_s), applying + residual.has_history
    is_steady = age >= STEADY_BLOCKS and misfit <= STEADY_MISFIT and 2 * applying >= len(structure.relations)
    has_departed = departed_s > DEPARTED_S and not is_steady
    for part in beliefs.parts[run]:
        has_named |= part.named != Condition.HEALTHY
    for target, part in enumerate(beliefs.parts[run]):
        best, is_sensor = search.best[target], target >= beliefs.actuators
        likeliest, faulty, next_best = _ranked_conditions(best)
        lead, is_trusted, is_corroborated, fits = faulty - best[Condition.HEALTHY.value], False, False, False
        if lead > 0:
            is_trusted, is_corroborated, fits = _examine(structure, filters, search.fit, run, target)
        is_credible = (is_trusted or not has_departed) and (is_corroborated or not is_sensor)
        # What was suspect before the vehicle left its envelope is the likely cause of that.
        part.is_announced |= has_departed and part.suspect_s > departed_s - 2 * structure.block_s and not has_named
        is_credible |= part.is_announced or part.named != Condition.HEALTHY
        is_nameable = is_credible and beliefs.is_nameable[target, likeliest] and (is_corroborated or not is_sensor)
        is_nameable &= part.named != Condition.HEALTHY or is_trusted or not (has_departed and has_named)
        is_clear = is_nameable and fits and lead > _margin(beliefs, run, target)
        part.clear_blocks = part.clear_blocks + 1 if is_clear else 0
        if part.named:
            part.support = max(lead, 0.0) + beliefs.level
            is_refuted = is_nameable and lead > NAMING_MARGIN and faulty - best[part.named] > REFUTED_MARGIN
            is_outdone = (is_clear or is_refuted) and faulty - max(best[part.named], next_best) > CONDITION_MARGIN
            is_unsure = age < FIRST_WITHDRAWAL or (has_departed and misfit > STEADY_MISFIT and not is_sensor)
            if age > FIRST_SUSPICION and _is_cleared(part, best, -lead - REFUTED_MARGIN * is_unsure):
                part.named, part.support = Condition.HEALTHY, 0.0
            elif age >= FIRST_WITHDRAWAL and is_outdone:
                part.named = likeliest
        elif age >= FIRST_SUSPICION:
            part.support = max(faulty - known + cost_of_news(part, beliefs.level), 0.0)
            is_settled = faulty - next_best > CONDITION_MARGIN or part.clear_blocks > FIRST_VERDICT
            is_settled &= part.clear_blocks > (not is_sensor) and age >= FIRST_VERDICT
            if is_settled or (is_clear and lead > URGENT and age > FIRST_SUSPICION and not has_named):
                part.named, part.is_suspect, part.is_announced, part.estimate = likeliest, False, False, math.inf
            elif is_credible:
                _suspect(
                    part, beliefs, target, age, top - faulty, top > known + SUSPECT_MARGIN * (misfit > STEADY_MISFIT)
                )
                part.is_fellow = part.is_suspect and (part.is_fellow or not has_named)
            else:
                part.is_suspect, part.support = False, min(part.support, beliefs.level / 2)
        if part.named == likeliest and age >= FIRST_VERDICT - 1:
            _estimate(filters, beliefs, run, target)


@inline
def _margin(beliefs: Beliefs, run: int, target: int) -> float:
    """A sensor's error can pass for more kinds of misfit than an actuator's, so it takes more."""
    is_sensor, has_company = target >= beliefs.actuators, False
    for other, part in enumerate(beliefs.parts[run]):
        is_rival = is_sensor and other < beliefs.actuators and part.is_suspect
        has_company |= other != target and (part.named != Condition.HEALTHY or is_rival)
    part = beliefs.parts[run, target]
    is_new = part.named == Condition.HEALTHY and (is_sensor or not part.is_fellow)
    return NAMING_MARGIN + COMPANY_MARGIN * (3 if is_sensor else 1) * (has_company and is_new)


@inline
def _is_cleared(part: PartState, best: np.ndarray, lead_if_sound: float) -> bool:
    """A surface that is hard over, and was taken for reversed, seems sound once it is told to go where it is."""
    over_stuck = best[Condition.HEALTHY.value] - best[Condition.STUCK.value]
    if part.named == Condition.REVERSED and over_stuck < WITHDRAWAL_MARGIN + REFUTED_MARGIN:
        return False
    return lead_if_sound > (STUCK_MARGIN if part.named == Condition.STUCK else WITHDRAWAL_MARGIN)


@inline
def _examine(
    structure: Structure, filters: Filters, fit: SignatureFit, run: int, target: int
) -> tuple[bool, bool, bool]:
    """Whether a part's supposed fault shows mostly in trusted relations, is corroborated, and fits where it shows.

    A sensor's error, which may drift, could pass for the weather, or for an actuator's fault that is still coming on.
    So it must explain a relation that no actuator drives, or else four that they do. Two serve if it is in no other.
    """
    most = trusted = 0.0
    for number, relation in enumerate(fit.relations):
        relation.energy = energy(structure, filters, run, number, target)
        most = max(most, relation.energy)
        trusted += -relation.energy if filters.residuals[run, number].departed_s > DEPARTED_S else relation.energy
    witnesses, needed, fits = 0, 2, most > SHOWN
    for number, relation in enumerate(fit.relations):
        is_driven = structure.relations[number].first_driven < structure.relations[number].terms
        if structure.involves[number, target] and not is_driven:
            needed = 4
        if relation.energy > SHOWN and gain_in(filters, fit, run, number) > CORROBORATING:
            witnesses += 1 if is_driven else 4
        fits &= relation.energy <= SHOWN_SHARE * most or misfit_of(filters, fit, run, number) <= MOST_MISFIT
    return trusted > 0, witnesses >= needed, fits


@inline
def _ranked_conditions(best: np.ndarray) -> tuple[int, float, float]:
    """The likeliest fault, its score, and the next one's."""
    likeliest, first, second = 1, -math.inf, -math.inf
    for condition in range(1, CONDITIONS):
        if best[condition] > first:
            likeliest, first, second = condition, best[condition], first
        else:
            second = max(second, best[condition])
    return likeliest, first, second


@inline
def _suspect(part: PartState, beliefs: Beliefs, target: int, age: int, behind: float, is_news: bool) -> None:
    """An actuator is suspected on less than an alarm takes, and silently, so that a controller may probe it."""
    if is_news and behind < SUSPECT_MARGIN and age > FIRST_SUSPICION:
        part.is_suspect = part.is_announced = True
    elif target < beliefs.actuators and behind < beliefs.level / 2:
        part.is_suspect = True
    elif age >= FIRST_WITHDRAWAL and (behind > beliefs.level / 2 + SUSPECT_MARGIN or age >= LONG_WINDOW):
        part.is_suspect = part.is_announced = False


@inline
def _estimate(filters: Filters, beliefs: Beliefs, run: int, target: int) -> None:
    part = beliefs.parts[run, target]
    for number in beliefs.supposed[run]:
        hypothesis = beliefs.hypotheses[number]
        if number >= 0 and hypothesis.target == target:
            amount = filters.amounts[run, hypothesis.first_free]
            span = hypothesis.estimate_at_one - hypothesis.estimate_at_zero
            estimate = hypothesis.estimate_at_zero + span * (abs(amount) ** 0.5 if hypothesis.is_squared else amount)
            if abs(estimate - part.estimate) > ESTIMATE_STEP * abs(span):
                part.estimate = estimate
