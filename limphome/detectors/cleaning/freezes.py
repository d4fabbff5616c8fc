"""Telling a frozen value from one that is steady, or coarsely rounded.

A rounded channel asks this thousands of times about a few dozen numbers, for which lists are faster than arrays.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import median, quantiles

import numpy as np

from limphome.detectors.cleaning.predictor import LearntChannel

TAIL = 6.0  # the higher, the nearer the law of a change is to Laplace's
EVIDENCE, EVIDENCE_WITHOUT_JUMP = 6.5, 16.0  # in log odds


def is_frozen(repeats: int, jumps: np.ndarray, sides: Sequence[np.ndarray], parameter: LearntChannel) -> bool:
    """A run that ends in the channel's least change has missed next to nothing, so it takes more to condemn it."""
    has_jump = np.abs(jumps).max() > 1.5 * parameter.resolution
    return freeze_evidence(repeats, jumps, sides, parameter) > (EVIDENCE if has_jump else EVIDENCE_WITHOUT_JUMP)


def freeze_evidence(repeats: int, jumps: np.ndarray, sides: Sequence[np.ndarray], parameter: LearntChannel) -> float:
    """The log odds that a run of `repeats` is frozen, by how the channel changes on its two `sides`.

    A live channel repeats itself as often as it does nearby, and leaves the run by an ordinary change. A frozen
    one makes up in the first of the `jumps` for all that it missed. A dropout has a second, into the run.
    """
    known = [side[np.isfinite(side)].tolist() for side in sides]
    changes = [change for side in known for change in side]
    if not changes:
        return 0.0
    moves = [abs(change) for change in changes if change]
    most = 3 * quantiles(moves, n=5, method="inclusive")[-1] if len(moves) > 1 else math.inf
    usual = (sum(move if move < most else most for move in moves) + parameter.resolution) / (len(moves) + 1)
    missed = usual * math.sqrt(repeats + 1) + abs(median(changes)) * repeats
    if abs(jumps[0]) > 10 * missed and len(jumps) == 1:
        return 0.0  # it ends in a bad value, or a change of level
    surprise = sum(_log_density(jump, missed) - _log_density(jump, usual) for jump in jumps)
    return surprise - repeats * math.log(max(map(_chance_of_holding, known)))


def _chance_of_holding(changes: list[float]) -> float:
    """That a repeat is followed by another."""
    overall = (changes.count(0) + 1) / (len(changes) + 2)
    return (list(pairwise(changes)).count((0, 0)) + 4 * overall) / (changes[:-1].count(0) + 4)


def _log_density(change: float, scale: float) -> float:
    return -math.log(scale) - (TAIL + 1) * math.log1p(abs(change) / (TAIL * scale))
