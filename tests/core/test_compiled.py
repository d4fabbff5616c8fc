import gc
import math

import numpy as np
import pytest

from limphome.core.compiled import inline, kernel
from limphome.core.maths import clip, wrap


@inline
def limited_turn(angle_rad, limit_rad=1.0):
    return clip(wrap(angle_rad), -limit_rad, limit_rad)


@kernel
def limit_turns(angles_rad):
    for index in range(len(angles_rad)):
        angles_rad[index] = limited_turn(angles_rad[index])


def test_a_kernel_runs_the_functions_that_it_calls_at_any_depth_and_leaves_the_collector_on():
    angles_rad = np.array([0.5, 2.0, math.tau - 0.25, -3.0])
    limit_turns(angles_rad)
    assert angles_rad == pytest.approx([0.5, 1.0, -0.25, -1.0])
    assert gc.isenabled()
