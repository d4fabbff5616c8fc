import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from simple_pid import PID as SimplePid

from limphome.controllers.ann_pid import HIGHEST_GAIN, LOWEST_GAIN, Pid, set_up_pid, step_pid


def new_pid(gains=(4.0, 0.4, 4.0), learns=True):
    pid = Pid.zeros(1).view(np.recarray)[0]
    set_up_pid(pid, gains, band=0.01, response_s=0.5, learns=learns)
    return pid


def track(pid, strength, lag_s=0.2, seconds=200):
    """The errors as an inertia behind a lag follows a sine."""
    angle = rate = torque = 0.0
    errors = []
    for t_s in np.arange(0, seconds, 0.05):
        errors.append(0.2 * math.sin(0.4 * t_s) - angle)
        torque += (step_pid(pid, errors[-1], 0.08 * math.cos(0.4 * t_s) - rate, 0.0, 0.05) - torque) * 0.05 / lag_s
        rate += (strength * torque - 0.5 * rate) * 0.05
        angle += rate * 0.05
    return np.array(errors[len(errors) // 2 :])


def test_fixed_gains_are_simple_pid_under_a_tanh():
    ours, theirs = new_pid((0.8, 0.3, 0.05), learns=False), SimplePid(0.8, 0.3, 0.05, sample_time=None)
    measured = 0.3 * np.sin(np.arange(200) / 9)
    for value, rate in zip(measured, np.diff(measured, prepend=measured[0]) / 0.05, strict=True):
        assert step_pid(ours, -value, -rate, 0.0, 0.05) == pytest.approx(math.tanh(theirs(value, dt=0.05)), abs=1e-12)


def test_learning_halves_the_error_of_a_weakened_plant():
    assert track(new_pid(), 0.2).std() < 0.5 * track(new_pid(learns=False), 0.2).std()


def test_learning_calms_a_loop_that_hunts():
    too_high = (20.0, 1.0, 2.0)
    assert track(new_pid(too_high), 2).std() < 0.5 * track(new_pid(too_high, learns=False), 2).std()


@pytest.mark.parametrize("gains", [(20.0, 1.0, 2.5), (4.0, 0.4, 4.0), (2.0, 0.1, 0.5), (8.0, 2.0, 8.0)])
@pytest.mark.parametrize("strength", [0.5, 2])
def test_learning_never_unsettles_a_loop_that_fixed_gains_hold(gains, strength):
    assert track(new_pid(gains), strength).std() < 1.3 * track(new_pid(gains, learns=False), strength).std()


def test_gains_are_held_within_the_band_and_in_saturation():
    pid = new_pid()
    for _ in range(100):
        step_pid(pid, 0.005, 0.0, 0.0, 0.05)
    integral = pid.integral
    for _ in range(100):
        step_pid(pid, 0.02, 0.0, 1.0, 0.05)
    assert (pid.kp, pid.ki, pid.kd, pid.integral) == (4.0, 0.4, 4.0, integral)


@given(st.lists(st.tuples(st.floats(-4, 4), st.floats(-50, 50)), max_size=200))
def test_output_and_gains_stay_bounded_whatever_the_errors(errors):
    pid = new_pid()
    for error, rate in errors:
        assert abs(step_pid(pid, error, rate, 0.0, 0.05)) <= 1
        assert 4 * LOWEST_GAIN <= min(pid.kp, pid.kd) <= max(pid.kp, pid.kd) <= 4 * HIGHEST_GAIN
