"""Telling a frozen value from one that is steady, or coarsely rounded.

A rounded channel asks this thousands of times about a few dozen numbers, for which lists are faster than arrays.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from operator import mul
from statistics import median, quantiles

import numpy as np

TAIL = 6.0  # the higher, the nearer the law of a change is to Laplace's
EVIDENCE, EVIDENCE_WITHOUT_JUMP = 6.5, 16.0  # in log odds
ONE_STEP = 1.5  # at most
ROUNDED_STEP = 0.7  # the part of a change's usual size that rounding alone explains


def frozen_repeats(repeats: int, jumps: Sequence[float], sides: Sequence[np.ndarray]) -> int:
    """How many of a run of `repeats` are frozen, from its end. Changes are in steps of the channel's rounding.

    A run that ends in a single step has missed next to nothing, so it takes more to condemn it.

    Args:
        jumps: the change out of the run. A dropout has a second, into it.
        sides: the changes after the run, and those before it, each from the nearest outwards.
    """
    known = [side[np.isfinite(side)].tolist() for side in sides]
    has_jump = max(map(abs, jumps)) > ONE_STEP
    if not any(known) or _evidence(repeats, jumps, known) <= (EVIDENCE if has_jump else EVIDENCE_WITHOUT_JUMP):
        return 0
    if abs(jumps[-1]) > ONE_STEP and len(jumps) > 1:
        return repeats
    live = math.log(0.5) / math.log(_chance_of_holding(known[1]))  # the median of the repeats that were due anyway
    return repeats - min(int(live), repeats // 2)


def _evidence(repeats: int, jumps: Sequence[float], sides: Sequence[list[float]]) -> float:
    """The log odds of a freeze.

    A live channel repeats itself as often as it does nearby, and leaves the run by a change like the next one. A
    frozen one makes up in one jump for all that it missed.
    """
    evidence = -repeats * math.log(max(map(_chance_of_holding, sides)))
    if max(map(abs, jumps)) <= ONE_STEP and evidence < EVIDENCE_WITHOUT_JUMP:
        return evidence  # as for most runs: one step never tells of a freeze
    changes = [change for side in sides for change in side]
    moves = [abs(change) for change in changes if change]
    most = 3 * quantiles(moves, n=5, method="inclusive")[-1] if len(moves) > 1 else math.inf
    usual = (sum(move if move < most else most for move in moves) + 1) / (len(moves) + 1)
    missed = usual * math.sqrt(repeats + 1) + abs(median(changes)) * repeats
    if abs(jumps[0]) > 10 * missed and len(jumps) == 1:
        return 0.0  # it ends in a bad value, or a change of level
    smoothness = max(sum(sum(map(mul, side, side[1:])) for side in sides) / (sum(map(mul, moves, moves)) + 1), 0.0)
    for jump, own, other in zip(jumps, sides, reversed(sides), strict=False):
        first, second, opposite = *[*own, 0.0, 0.0][:2], [*other, 0.0][0]
        unforeseen = max(abs(jump) - smoothness * max(math.copysign(1, jump) * first, 0) - 1, 0)
        live = max(usual * math.sqrt(1 - smoothness**2), (abs(first - second) + abs(opposite)) / 2, 1) - ROUNDED_STEP
        evidence += _log_density(unforeseen, missed) - _log_density(unforeseen, live)
    return evidence


def _chance_of_holding(changes: list[float]) -> float:
    """That a repeat is followed by another."""
    overall = (changes.count(0) + 1) / (len(changes) + 2)
    return (list(pairwise(changes)).count((0, 0)) + 4 * overall) / (changes[:-1].count(0) + 4)


def _log_density(change: float, scale: float) -> float:
    return -math.log(scale) - (TAIL + 1) * math.log1p(abs(change) / (TAIL * scale))
