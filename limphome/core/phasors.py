"""The cosine and sine of a shaft's angle, for loops over samples: math.cos would keep them from being vectorised."""

import math

import numpy as np

from limphome.core.compiled import inline

ONE, TWO, QUARTER_TURN_RAD = map(np.float32, (1, 2, math.pi / 2))
_C2, _S3, _C4, _S5, _C6, _S7 = (np.float32(1 / math.factorial(power)) for power in range(2, 8))


@inline
def phasor(turns: np.float32) -> tuple[np.float32, np.float32]:
    """In single precision, to 2e-5: Taylor series of a quarter of the angle, which is then doubled twice."""
    quarter = (turns - np.rint(turns)) * QUARTER_TURN_RAD
    square = quarter * quarter
    cos = ONE - square * (_C2 - square * (_C4 - square * _C6))
    sin = quarter * (ONE - square * (_S3 - square * (_S5 - square * _S7)))
    cos, sin = cos * cos - sin * sin, TWO * cos * sin
    return cos * cos - sin * sin, TWO * cos * sin
