"""From the evidence of each window to beliefs: which parts are suspected, which are named, and which are cleared.

Each explanation is a set of hypotheses. Those one change away from the best so far are tried, and each part is judged
by the best explanation that calls it faulty against the best that calls it sound. The same test names a part and,
for as long as it is named, may withdraw that.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from limphome.core.compiled import inline, kernel
from limphome.core.records import Record, Records
from limphome.detectors.methods.residual.fits import SignatureFit, blank_fit, energy, fit_hypotheses
from limphome.detectors.methods.residual.hypotheses import Hypothesis, HypothesisBank
from limphome.detectors.methods.residual.tables import RecordRows
from limphome.detectors.methods.residual.tracker import Filters, Structure, Tracker
from limphome.health import Condition, Health, all_healthy

MOST_FAULTS = 4  # in one explanation
CONDITIONS = len(Condition)
# In log-likelihood:
NAMING_MARGIN = 5.0  # over any explanation in which the part is sound
COMPANY_MARGIN = 4.0  # more beside another fault, which takes the vehicle where the relations hold less well
CONDITION_MARGIN = 2.5  # over any in which it has another fault
CHANGE_COST = 3.0  # of another fault than the one that a part is named with
PINNED_COST = 7.0  # of calling a part weak that seems to have less effect than a weak one may
WITHDRAWAL_MARGIN, STUCK_MARGIN = 2.0, 3.0  # the second, since a stuck part's probes are small
SENSOR_COST = 1.5  # of a named sensor's fault, so that one whose error has gone is withdrawn
SUSPECT_MARGIN = 3.0  # behind the best explanation
PROMISING = 0.5  # support that keeps a window open
# In blocks:
FIRST_SUSPICION, FIRST_VERDICT, FIRST_WITHDRAWAL, PATIENCE = 2, 4, 5, 10
WINDOW, LONG_WINDOW = 25, 50  # the second is for a doubt that is still to be settled
EAGER_BLOCKS, LAZY_EVERY = 10, 5
# In noise variances, that an explanation leaves in a relation:
MOST_MISFIT = 3.0  # with more where its fault shows, no part is named
USUAL_MISFIT = 1.8  # with more, nothing that was learnt in the window is kept
MOST_RETRIES = 4  # after so many windows, what no fault explains is learnt as it is
SHOWN, SHOWN_SHARE = 6.0, 0.1  # the energy with which a fault shows in a relation, and of the most that it has in any
ESTIMATE_STEP = 0.02  # of its range: a smaller change is not worth a controller's new plan


class PartState(Record):
    named: int  # a Condition that the relations have shown, which is never SUSPECT
    is_suspect: bool
    is_announced: bool  # whether its suspicion has raised an alarm
    is_fellow: (
        bool  # whether it has been a suspect since before any part was named, so that it may share in the first fault
    )
    clear_blocks: int  # for how many it has been the clear culprit
    support: float  # the log-likelihood that a fault of it gains
    estimate: float


class Beliefs(NamedTuple):
    """`level` is the support that an alarm takes. The rest is by run."""

    level: float
    hypotheses: Records[Hypothesis]
    is_nameable: np.ndarray  # (targets, conditions)
    actuators: int
    supposed: np.ndarray  # the hypotheses of the best explanation, or -1
    parts: RecordRows[PartState]
    health: Records[Health]


class Workspace(NamedTuple):
    """Working space for one run."""

    fit: SignatureFit
    chosen: np.ndarray
    leader: np.ndarray
    is_known: np.ndarray
    best: np.ndarray  # (targets, conditions): the score of the best explanation that says so
    totals: np.ndarray  # the best score of all, and the best of those that blame no new part


class Diagnosis:
    def __init__(
        self, tracker: Tracker, bank: HypothesisBank, level: float, unnameable: Collection[tuple[int, int]]
    ) -> None:
        """`unnameable` has the target and condition of each fault that is only ever to be suspected."""
        self._tracker, (runs, targets), hypotheses = tracker, tracker.filters.is_tested.shape, bank.hypotheses
        is_nameable = np.array([[(at, each) not in unnameable for each in range(CONDITIONS)] for at in range(targets)])
        actuators = int(hypotheses["target"][hypotheses["condition"] == Condition.FAILED].min())
        self.health, supposed = all_healthy(runs, targets), np.full((runs, MOST_FAULTS), -1)
        parts = np.zeros((runs, targets), PartState.dtype)
        self.beliefs = Beliefs(float(level), hypotheses, is_nameable, actuators, supposed, parts, self.health)
        fit = blank_fit(len(bank.slots), len(bank.signatures) + 1)
        chosen, leader = np.zeros((2, MOST_FAULTS), np.int64)
        best = np.zeros((targets, CONDITIONS))
        self._search = Workspace(fit, chosen, leader, np.zeros(MOST_FAULTS, bool), best, np.zeros(2))

    def consider(self, scores: np.ndarray, is_blanked: np.ndarray, t_s: float) -> list[list[int]]:
        """After the tracker's step. `scores` (runs, targets) come as the channel checks', and leave as the detector's.

        Returns the run and target of each new alarm.
        """
        tracker, raised = self._tracker, np.zeros(scores.shape, bool)
        is_any = _consider(
            tracker.structure, tracker.filters, self.beliefs, self._search, scores, is_blanked, t_s, raised
        )
        return np.argwhere(raised).tolist() if is_any else []


@kernel
def _consider(
    structure: Structure,
    filters: Filters,
    beliefs: Beliefs,
    search: Workspace,
    scores: np.ndarray,
    is_blanked: np.ndarray,
    t_s: float,
    raised: np.ndarray,
) -> bool:
    is_any = False
    for run in range(len(scores)):
        if math.isnan(scores[run, 0]):
            continue
        window = filters.windows[run]
        is_sound = window.is_open and not _drop_blanked(structure, filters, beliefs, run, is_blanked[run])
        if is_sound and _is_time_to_weigh(filters, beliefs, run):
            _explore(structure, filters, beliefs, search, run, is_blanked[run])
            misfit = _adopt_leader(structure, filters, beliefs, search, run)
            _judge(structure, filters, beliefs, search, run)
            _plan_window(filters, beliefs, search, run, misfit)
        for target, part in enumerate(beliefs.parts[run]):
            raised[run, target] = _publish(beliefs.health[run, target], part, scores[run, target] > 1, t_s)
            is_any |= raised[run, target]
            score = max(scores[run, target], part.support / beliefs.level)
            for number, residual in enumerate(filters.residuals[run]):
                if structure.involves[number, target] and residual.score > 0:
                    score = max(score, min(residual.score, 1.0) / 2)
            scores[run, target] = score
    return is_any


@inline
def _publish(health: Health, part: PartState, has_failed_check: bool, t_s: float) -> bool:
    """Returns whether this is an alarm."""
    condition = Condition.FAILED.value if has_failed_check else part.named
    is_alarm = condition != Condition.HEALTHY and condition != health.condition
    if condition == Condition.HEALTHY and part.is_suspect:
        condition, is_alarm = Condition.SUSPECT.value, part.is_announced and health.since_s == 0
    if is_alarm or condition == Condition.HEALTHY:
        health.since_s = t_s if is_alarm else 0.0
    health.condition, health.estimate = condition, part.estimate if part.named else 0.0
    return is_alarm


@inline
def _drop_blanked(structure: Structure, filters: Filters, beliefs: Beliefs, run: int, is_blanked: np.ndarray) -> bool:
    """What was supposed of a sensor that has since spiked or gone silent is void. Returns whether anything was."""
    supposed = beliefs.supposed[run]
    for place, number in enumerate(supposed):
        if number >= 0 and is_blanked[beliefs.hypotheses[number].target]:
            target, supposed[place] = beliefs.hypotheses[number].target, -1
            for index, signature in enumerate(structure.signatures):
                if signature.target == target:
                    filters.amounts[run, index] = 0.0
            filters.windows[run].is_due = filters.windows[run].is_tainted = True
    return filters.windows[run].is_due


@inline
def _is_time_to_weigh(filters: Filters, beliefs: Beliefs, run: int) -> bool:
    age, is_close = filters.windows[run].age, False
    for part in beliefs.parts[run]:
        is_close |= part.is_announced and (part.clear_blocks > 0 or age < WINDOW) and filters.windows[run].retries < 2
    return is_close or age % LAZY_EVERY == 0 or (age < EAGER_BLOCKS and _tests_all(filters.is_tested[run]))


@inline
def _tests_all(is_tested: np.ndarray) -> bool:
    count = 0
    for each in is_tested:
        count += each
    return count == len(is_tested)


@inline
def _explore(
    structure: Structure, filters: Filters, beliefs: Beliefs, search: Workspace, run: int, is_blanked: np.ndarray
) -> None:
    """Try the explanation so far, that without each of its faults, and no fault, each with any one fault more."""
    supposed, hypotheses, chosen, held = beliefs.supposed[run], beliefs.hypotheses, search.chosen, 0
    search.best[:], search.totals[:] = -math.inf, -math.inf
    for number in supposed:
        held += number >= 0
    for dropped in range(-1, MOST_FAULTS + (held > 1)):
        if 0 <= dropped < MOST_FAULTS and supposed[dropped] < 0:
            continue
        for added in range(-1, len(hypotheses)):
            target, room = hypotheses[added].target, -1
            is_possible = filters.is_tested[run, target] and not is_blanked[target]
            for place, number in enumerate(supposed):
                chosen[place] = -1 if dropped in (place, MOST_FAULTS) else number
                room = place if chosen[place] < 0 else room
                is_possible &= chosen[place] < 0 or hypotheses[number].target != target
            if added >= 0:
                if not is_possible or room < 0:
                    continue
                chosen[room] = added
            _note(beliefs, search, run, _fit(structure, filters, beliefs, search, run, chosen)[0])


@inline
def _fit(
    structure: Structure, filters: Filters, beliefs: Beliefs, search: Workspace, run: int, chosen: np.ndarray
) -> tuple[float, int]:
    """A named actuator's fault is known already. So it stands while the part is told to be just where it is stuck."""
    for place, number in enumerate(chosen):
        hypothesis = beliefs.hypotheses[number]
        search.is_known[place] = hypothesis.condition == beliefs.parts[run, hypothesis.target].named != Condition.FAILED
    likelihood, count = fit_hypotheses(structure, filters, run, beliefs.hypotheses, chosen, search.is_known, search.fit)
    for number in chosen:
        hypothesis = beliefs.hypotheses[number]
        if number >= 0 and hypothesis.condition == Condition.WEAK and hypothesis.high < 1:
            for index in range(count):  # one that is at least as weak as it may be is stuck
                if (
                    search.fit.signatures[index] == hypothesis.first_free
                    and search.fit.amounts[index] >= hypothesis.high
                ):
                    likelihood -= PINNED_COST
    return likelihood, count


@inline
def _note(beliefs: Beliefs, search: Workspace, run: int, likelihood: float) -> None:
    """Score the chosen explanation, and keep it wherever it is the best."""
    score, is_news = likelihood, False
    for number in search.chosen:
        if number >= 0:
            hypothesis = beliefs.hypotheses[number]
            part = beliefs.parts[run, hypothesis.target]
            score -= _cost(hypothesis, part, beliefs.level)
            is_news |= not part.named
    if math.isnan(score):
        return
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
def _adopt_leader(structure: Structure, filters: Filters, beliefs: Beliefs, search: Workspace, run: int) -> float:
    """Suppose the best explanation from now on. Returns what it leaves of the worst relation, in noise variances."""
    fit, supposed, misfit = search.fit, beliefs.supposed[run], 0.0
    _, count = _fit(structure, filters, beliefs, search, run, search.leader)
    filters.amounts[run], filters.windows[run].has_fault = 0.0, count > 0
    for index in range(count):
        filters.amounts[run, fit.signatures[index]] = fit.amounts[index]
    is_changed = False
    for place, number in enumerate(search.leader):
        is_changed |= supposed[place] != number
        supposed[place] = number
    for number, residual in enumerate(filters.residuals[run]):
        misfit = max(misfit, _misfit(filters, fit, run, number))
        if is_changed:
            residual.quick = residual.slow = 0.0
    return misfit


@inline
def _judge(structure: Structure, filters: Filters, beliefs: Beliefs, search: Workspace, run: int) -> None:
    age, (top, known) = filters.windows[run].age, (search.totals[0], search.totals[1])
    has_named = False
    for part in beliefs.parts[run]:
        has_named |= part.named != Condition.HEALTHY
    for target, part in enumerate(beliefs.parts[run]):
        best = search.best[target]
        likeliest, faulty, next_best = _ranked_conditions(best)
        lead = faulty - best[Condition.HEALTHY.value]
        is_clear = lead > _margin(beliefs, run, target) and beliefs.is_nameable[target, likeliest]
        is_clear = is_clear and _is_founded(structure, filters, search.fit, run, target, target >= beliefs.actuators)
        part.clear_blocks = part.clear_blocks + 1 if is_clear else 0
        if part.named:
            part.support = max(lead, 0.0) + beliefs.level
            if age >= FIRST_WITHDRAWAL and -lead > (
                STUCK_MARGIN if part.named == Condition.STUCK else WITHDRAWAL_MARGIN
            ):
                part.named, part.support = Condition.HEALTHY, 0.0
            elif age >= FIRST_WITHDRAWAL and is_clear and faulty - max(best[part.named], next_best) > CONDITION_MARGIN:
                part.named = likeliest
        elif age >= FIRST_SUSPICION:
            part.support = max(faulty - known + _cost_of_news(part, beliefs.level), 0.0)
            is_settled = faulty - next_best > CONDITION_MARGIN or part.clear_blocks > FIRST_VERDICT
            if part.clear_blocks > (target < beliefs.actuators) and is_settled and age >= FIRST_VERDICT:
                part.named, part.is_suspect, part.is_announced, part.estimate = likeliest, False, False, math.inf
            else:
                _suspect(part, beliefs, target, age, top - faulty, top > known)
                part.is_fellow = part.is_suspect and (part.is_fellow or not has_named)
        if part.named == likeliest and age >= FIRST_VERDICT:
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
def _is_founded(
    structure: Structure, filters: Filters, fit: SignatureFit, run: int, target: int, is_sensor: bool
) -> bool:
    """Whether the supposed fault fits wherever it shows.

    A sensor's error could pass for any misfit of one relation. So it must show in two, or in one with no actuator.
    """
    most = 0.0
    for number in range(len(structure.relations)):
        fit.weights[number] = energy(structure, filters, run, number, target)
        most = max(most, fit.weights[number])
    witnesses = 0
    for number, relation in enumerate(structure.relations):
        if fit.weights[number] > SHOWN:
            witnesses += 1 if relation.first_driven < relation.terms else 2
        if fit.weights[number] > SHOWN_SHARE * most and _misfit(filters, fit, run, number) > MOST_MISFIT:
            return False
    return witnesses > is_sensor


@inline
def _misfit(filters: Filters, fit: SignatureFit, run: int, relation: int) -> float:
    return fit.squares[relation] / (filters.residuals[run, relation].count + 2)


@inline
def _cost_of_news(part: PartState, level: float) -> float:
    return level / 2 if part.is_announced else level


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


@inline
def _plan_window(filters: Filters, beliefs: Beliefs, search: Workspace, run: int, misfit: float) -> None:
    """Close the window once nothing is wrong. The next one tests only the named parts, if all else is explained."""
    window, is_news = filters.windows[run], search.totals[0] > search.totals[1]
    is_named, is_doubtful, is_promising = False, is_news, False
    for part in beliefs.parts[run]:
        is_named |= part.named != Condition.HEALTHY
        is_doubtful |= part.is_suspect
        is_promising |= part.support > PROMISING and not part.named
    length = LONG_WINDOW if is_doubtful or is_promising else WINDOW if is_named else PATIENCE
    if misfit >= MOST_MISFIT and (is_news or not is_promising):  # most likely, the fault has changed since it opened
        length = FIRST_VERDICT if is_news and window.retries == 0 else PATIENCE
    if window.age < length:
        return
    is_unsettled = is_doubtful or misfit >= USUAL_MISFIT
    window.is_tainted = is_unsettled and window.retries < MOST_RETRIES
    window.retries = window.retries + 1 if window.is_tainted else 0
    if is_named or is_doubtful or window.is_tainted:
        window.is_due = True
        for target, part in enumerate(beliefs.parts[run]):
            filters.is_tested[run, target] = is_doubtful or window.is_tainted or part.named != Condition.HEALTHY
        for number in beliefs.supposed[run]:
            if number >= 0:
                filters.is_tested[run, beliefs.hypotheses[number].target] = True
    else:
        window.is_open = False
        for residual in filters.residuals[run]:
            residual.slow = 0.0
        for part in beliefs.parts[run]:
            part.support = 0.0
