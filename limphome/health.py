"""What detectors tell controllers: which part is faulty, how badly and since when."""

from enum import IntEnum

import numpy as np

from limphome.core.records import Record

NO_PART = "aircraft"  # the target of a detector that finds a fault, and cannot say where


class Condition(IntEnum):
    """What is believed of a part. Where detectors disagree, the larger value wins."""

    HEALTHY = 0
    WEAK = 1  # it follows its command, but gives only the share `estimate` of its effect
    DAMAGED = 2  # it vibrates, and driving it makes that worse
    SUSPECT = 3  # this part or another is faulty: testing it would tell which
    STUCK = 4  # it ignores its command, and stays at `estimate` (rad or rad/s)
    FAILED = 5  # a sensor whose readings must not be used
    OFFSET = 6  # it follows its command, shifted by `estimate` (rad, rad/s or throttle)
    REVERSED = 7  # it moves the wrong way


class Health(Record):
    """What is believed of one part in one run."""

    since_s: float
    estimate: float  # what it means depends on the condition
    condition: int  # a Condition


HEALTH = Health.dtype


def all_healthy(runs: int, parts: int) -> np.ndarray:
    """HEALTH records of shape (runs, parts), with nothing wrong."""
    return np.zeros((runs, parts), HEALTH)
