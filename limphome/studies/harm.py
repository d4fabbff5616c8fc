"""How the outcomes of runs rank, and where a run was better off without its detector."""

from enum import IntEnum

from limphome.scenarios.scenario import VIBRATING_KINDS, Scenario
from limphome.scenarios.score_table import DETECTION_SCORES
from limphome.simulation.verdicts import Scores, judge


class Rank(IntEnum):
    ERROR = 0
    CRASHED = 1
    SURVIVED = 2
    FINISHED = 3


def rank(scores: Scores) -> Rank:
    if scores.get("error"):
        return Rank.ERROR
    return Rank.FINISHED if scores["completed"] else Rank.CRASHED if scores["crashed"] else Rank.SURVIVED


def can_be_beaten(scenario: Scenario, aided: Scores) -> bool:
    return not aided.get("error") and (rank(aided) < Rank.FINISHED or bool(_unmet(scenario, aided)))


def harm_done(scenario: Scenario, aided: Scores, unaided: Scores) -> str | None:
    """In words, if the unaided run ranks higher, or ranks the same and alone meets the requirements on control."""
    if not can_be_beaten(scenario, aided) or _is_precaution(scenario, aided):
        return None
    if rank(unaided) > rank(aided):
        return f"aided, it {aided['ending']}; unaided, it {unaided['ending']}"
    if rank(unaided) == rank(aided) and (unmet := _unmet(scenario, aided)) and not _unmet(scenario, unaided):
        return f"only unaided does it meet {', '.join(unmet)}"
    return None


def _is_precaution(scenario: Scenario, scores: Scores) -> bool:
    """To give up, and stop or land, for a lasting fault of a propeller is what the supervisors are meant to do."""
    has_bad_propeller = any(each.kind in VIBRATING_KINDS and not each.end_s for each in scenario.faults)
    return has_bad_propeller and rank(scores) == Rank.SURVIVED and "lost" in scores["ending"]


def _unmet(scenario: Scenario, scores: Scores) -> list[str]:
    """But for those on detection, which say nothing of an unaided run."""
    verdicts = judge(scenario, {"unaided": scores}, "unaided").verdicts
    return [each.score for each in verdicts if not each.passed and each.score not in DETECTION_SCORES]
