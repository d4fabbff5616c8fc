"""Telling a frozen value from one that is steady, or coarsely rounded."""

from collections.abc import Sequence

import numpy as np

from limphome.detectors.cleaning.predictor import Parameter

TAIL = 6.0  # the higher, the nearer the law of a change is to Laplace's
EVIDENCE, EVIDENCE_WITHOUT_JUMP = 6.5, 16.0  # in log odds


def is_frozen(repeats: int, jumps: np.ndarray, sides: Sequence[np.ndarray], parameter: Parameter) -> bool:
    """A run that ends in the channel's least change has missed next to nothing, so it takes more to condemn it."""
    has_jump = np.abs(jumps).max() > 1.5 * parameter.resolution
    return freeze_evidence(repeats, jumps, sides, parameter) > (EVIDENCE if has_jump else EVIDENCE_WITHOUT_JUMP)


def freeze_evidence(repeats: int, jumps: np.ndarray, sides: Sequence[np.ndarray], parameter: Parameter) -> float:
    """The log odds that a run of `repeats` is frozen, by how the channel changes on its two `sides`.

    A live channel repeats itself as often as it does nearby, and leaves the run by an ordinary change. A frozen
    one makes up in the first of the `jumps` for all that it missed. A dropout has a second, into the run.
    """
    sides = [side[np.isfinite(side)] for side in sides]
    changes = np.concatenate(sides)
    if not len(changes):
        return 0.0
    moves = np.abs(changes[changes != 0])
    moves = np.minimum(moves, 3 * np.quantile(moves, 0.8)) if len(moves) else moves
    usual = (moves.sum() + parameter.resolution) / (len(moves) + 1)
    holding = max(_chance_of_holding(side) for side in sides)
    missed = usual * np.sqrt(repeats + 1) + abs(np.median(changes)) * repeats
    if abs(jumps[0]) > 10 * missed and len(jumps) == 1:
        return 0.0  # it ends in a bad value, or a change of level
    surprise = sum(_log_density(jump, missed) - _log_density(jump, usual) for jump in jumps)
    return float(surprise - repeats * np.log(holding))


def _chance_of_holding(changes: np.ndarray) -> float:
    """That a repeat is followed by another."""
    is_repeat = changes == 0
    overall = (is_repeat.sum() + 1) / (len(changes) + 2)
    return float((np.sum(is_repeat[:-1] & is_repeat[1:]) + 4 * overall) / (is_repeat[:-1].sum() + 4))


def _log_density(change: float, scale: float) -> float:
    return float(-np.log(scale) - (TAIL + 1) * np.log1p(abs(change) / (TAIL * scale)))
