from enum import IntEnum
from typing import Annotated

import numpy as np

from limphome.core.records import Flags, Floats, Record, Records


class Mode(IntEnum):
    OFF = 0


class Servo(Record):
    position_rad: float
    is_stuck: bool


class Wing(Servo):
    mode: Mode
    inertia: Annotated[Floats, 3, 3]
    fresh: Annotated[Flags, 8]
    servos: Annotated[Records[Servo], 2]
    seed: np.uint64


def test_a_class_gives_the_dtype_that_its_annotations_spell():
    servo = [("position_rad", "f8"), ("is_stuck", "i8")]
    own = [("mode", "i8"), ("inertia", "f8", (3, 3)), ("fresh", "i1", 8), ("servos", servo, 2), ("seed", "u8")]
    assert Wing.dtype == np.dtype(servo + own, align=True)
    assert Wing.zeros(4)["servos"].shape == (4, 2)
