"""Decides when each run's evidence is weighed and how long its window lasts, and publishes the beliefs."""

import math
from collections.abc import Collection

import numpy as np

from limphome.core.compiled import inline, kernel
from limphome.detectors.methods.residual.beliefs import (
    CONDITIONS,
    MOST_FAULTS,
    Beliefs,
    PartState,
    Workspace,
)
from limphome.detectors.methods.residual.explanations import adopt_leader, explore
from limphome.detectors.methods.residual.filter_state import (
    Filters,
    Structure,
)
from limphome.detectors.methods.residual.fits import (
    blank_fit,
)
from limphome.detectors.methods.residual.hypotheses import (
    HypothesisBank,
)
from limphome.detectors.methods.residual.isolation import FIRST_VERDICT, LONG_WINDOW, MOST_MISFIT, judge
from limphome.detectors.methods.residual.tracker import Tracker
from limphome.health import Condition, Health, all_healthy

PROMISING = 0.5  # support that keeps a window open
FADED = 5.0  # log-likelihood that the best explanation has lost: the fault has ended or changed
PATIENCE, WINDOW, EAGER_BLOCKS, LAZY_EVERY = 10, 25, 10, 3  # in blocks
USUAL_MISFIT = 1.8  # in noise variances: with more, nothing that was learnt in the window is kept
MOST_RETRIES = 4  # after so many windows, what no fault explains is learnt as it is


class Diagnosis:
    def __init__(
        self, tracker: Tracker, bank: HypothesisBank, level: float, unnameable: Collection[tuple[int, int]]
    ) -> None:
        """`unnameable` has the target and condition of each fault that is only ever to be suspected."""
        self._tracker, (runs, targets), hypotheses = tracker, tracker.filters.is_tested.shape, bank.hypotheses
        is_nameable = np.array([[(at, each) not in unnameable for each in range(CONDITIONS)] for at in range(targets)])
        actuators = int(hypotheses["target"][hypotheses["condition"] != Condition.FAILED].max()) + 1
        self.health, supposed = all_healthy(runs, targets), np.full((runs, MOST_FAULTS), -1)
        parts = np.zeros((runs, targets), PartState.dtype)
        self.beliefs = Beliefs(float(level), hypotheses, is_nameable, actuators, supposed, parts, self.health)
        fit = blank_fit(bank)
        chosen, leader = np.zeros((2, MOST_FAULTS), np.int64)
        best = np.zeros((targets, CONDITIONS))
        self._search = Workspace(fit, chosen, leader, best, np.zeros(2))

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
            explore(structure, filters, beliefs, search, run, is_blanked[run])
            misfit = adopt_leader(structure, filters, beliefs, search, run)
            judge(structure, filters, beliefs, search, run, misfit)
            _plan_window(structure, filters, beliefs, search, run, misfit)
        for target, part in enumerate(beliefs.parts[run]):
            part.suspect_s = (part.suspect_s + structure.block_s) * part.is_suspect
            raised[run, target] = _publish(beliefs.health[run, target], part, scores[run, target] > 1, t_s)
            is_any |= raised[run, target]
            scores[run, target] = max(scores[run, target], part.support / beliefs.level)
        for number, residual in enumerate(filters.residuals[run]):
            unease = min(residual.score, 1.0) / 2 if residual.score > 0 else 0.0
            for target in range(scores.shape[1]):
                scores[run, target] = max(scores[run, target], unease * structure.involves[number, target])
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
    for place, number in enumerate(beliefs.supposed[run]):
        if number >= 0 and is_blanked[beliefs.hypotheses[number].target]:
            _drop(structure, filters, beliefs, run, place)
            filters.windows[run].is_due = filters.windows[run].is_tainted = True
    return filters.windows[run].is_due


@inline
def _drop(structure: Structure, filters: Filters, beliefs: Beliefs, run: int, place: int) -> None:
    target, beliefs.supposed[run, place] = beliefs.hypotheses[beliefs.supposed[run, place]].target, -1
    for index, signature in enumerate(structure.signatures):
        if signature.target == target:
            filters.amounts[run, index] = 0.0


@inline
def _is_time_to_weigh(filters: Filters, beliefs: Beliefs, run: int) -> bool:
    window, is_close = filters.windows[run], False
    for part in beliefs.parts[run]:
        is_close |= part.is_announced and (part.clear_blocks > 0 or window.age < WINDOW) and window.retries < 2
    is_eager = window.age < EAGER_BLOCKS and window.tests_all and window.retries == 0
    return is_close or is_eager or window.age % LAZY_EVERY == 0


@inline
def _plan_window(
    structure: Structure, filters: Filters, beliefs: Beliefs, search: Workspace, run: int, misfit: float
) -> None:
    """Close the window once nothing is wrong. The next one tests only the named parts, if all else is explained."""
    window, is_news = filters.windows[run], search.totals[0] > search.totals[1]
    is_named, is_doubtful, is_promising = False, is_news, False
    for part in beliefs.parts[run]:
        is_named |= part.named != Condition.HEALTHY
        is_doubtful |= part.is_suspect
        is_promising |= part.support > PROMISING and not part.named
    length = LONG_WINDOW if is_doubtful or is_promising else PATIENCE if window.tests_all else WINDOW
    if misfit >= MOST_MISFIT and (is_news or not is_promising):  # most likely, the fault has changed since it opened
        length = FIRST_VERDICT if is_news and window.retries == 0 else PATIENCE
    gain = search.totals[0]
    for relation in search.fit.relations:
        gain += relation.plain_cost
    window.best_gain = max(window.best_gain, gain)
    has_faded = gain < window.best_gain - FADED and window.age > FIRST_VERDICT
    if window.age < length and not has_faded:
        return
    is_unsettled = is_doubtful or has_faded or misfit >= USUAL_MISFIT
    window.is_tainted = is_unsettled and window.retries < MOST_RETRIES
    window.retries = window.retries + 1 if window.is_tainted else 0
    if is_named or is_doubtful or window.is_tainted:
        is_worth_a_search = window.is_tainted and (window.retries == 1 or not is_named)
        window.is_due, window.tests_all = True, is_doubtful or is_worth_a_search
        for target, part in enumerate(beliefs.parts[run]):
            filters.is_tested[run, target] = window.tests_all or part.named != Condition.HEALTHY
        for place, number in enumerate(beliefs.supposed[run]):
            target = beliefs.hypotheses[number].target
            filters.is_tested[run, target] |= number >= 0
            # A sensor's error that is carried over would be its own evidence, as the step that it takes to end it.
            is_unproven = number >= 0 and target >= beliefs.actuators and not beliefs.parts[run, target].named
            if is_unproven and window.age >= WINDOW:
                _drop(structure, filters, beliefs, run, place)
    else:
        window.is_open = False
        for residual in filters.residuals[run]:
            residual.slow = 0.0
        for part in beliefs.parts[run]:
            part.support = 0.0
