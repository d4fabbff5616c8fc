"""Whether a boat answers its helm, judged by what it does and not by what its model promises.

If it does not while the supervisor acts on beliefs, those may be wrong, so they are set aside for a trial. If that
is no better, the boat cannot steer.
"""

import math
from enum import IntEnum

from limphome.core.compiled import inline
from limphome.core.records import Record, fill

OFF_COURSE_RAD = math.radians(20)
USEFUL_TURN_SHARE = 0.04  # of the healthy boat's best rate of turn
USEFUL_HEADWAY_SHARE = 0.1  # of the route's speed
LEAST_PATIENCE_S = 12.0


class Trust(IntEnum):
    ACTING = 0  # on the beliefs
    DOUBTING = 1  # they are set aside
    GIVEN_UP = 2


class Steerage(Record):
    useful_turn_radps: float
    useful_headway_mps: float
    patience_s: float
    adrift_s: float  # how long it has been off its heading, and getting nowhere
    trust: int  # a Trust


def set_up_steerage(steerage: Steerage, best_turn_radps: float, speed_mps: float) -> None:
    patience_s = max(LEAST_PATIENCE_S, math.pi / best_turn_radps)
    fill(steerage, useful_turn_radps=USEFUL_TURN_SHARE * best_turn_radps, patience_s=patience_s)
    fill(steerage, useful_headway_mps=USEFUL_HEADWAY_SHARE * speed_mps)


@inline
def judge_steerage(
    steerage: Steerage, error_rad: float, turn_radps: float, headway_mps: float, is_stalled: bool, dt_s: float
) -> None:
    """`is_stalled` says that steering leaves it no thrust.

    A spinning boat turns towards its aim half the time, so good moments count for less than bad ones.
    """
    is_recovering = math.copysign(1.0, error_rad) * turn_radps > steerage.useful_turn_radps
    is_adrift = (
        not is_recovering if abs(error_rad) > OFF_COURSE_RAD else is_stalled
    ) and headway_mps < steerage.useful_headway_mps
    steerage.adrift_s = max(steerage.adrift_s + (dt_s if is_adrift else -0.3 * dt_s), 0.0)
    if steerage.adrift_s > steerage.patience_s:
        steerage.trust, steerage.adrift_s = steerage.trust + 1, 0.0
