import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from simple_pid import PID as SimplePid

import limphome
from limphome.controllers.ann_pid import HIGHEST_GAIN, LOWEST_GAIN, Pid, set_up_pid, step_pid, train_pid
from limphome.core.compiler import jit

DT_S, DAMPING_PER_S = 0.05, 0.5
STEPS_RAD = np.repeat(0.06 * (-1.0) ** np.arange(30), 160)


def new_pid(gains=(2.0, 0.3, 2.5), learns=True):
    pids = Pid.zeros(1).view(np.recarray)
    set_up_pid(pids[0], gains, band=0.02, response_s=0.6, damping_per_s=DAMPING_PER_S, learns=learns)
    return pids


@jit
def follow(pids, commands, strength, lag_s, noise):
    """The errors of an inertia behind a lag. `noise` is of the angle, of the rate, and a torque."""
    pid, errors = pids[0], np.empty(len(commands))
    angle = rate = torque = 0.0
    for tick, command in enumerate(commands):
        errors[tick], measured_rate = command - angle, rate + noise[tick, 1]
        train_pid(pid, command, measured_rate, 0.0, DT_S)
        output = step_pid(pid, errors[tick] + noise[tick, 0], -measured_rate, 0.0, DT_S)
        torque += (output - torque) * (1 - math.exp(-DT_S / lag_s))
        rate += (strength * torque + noise[tick, 2] - DAMPING_PER_S * rate) * DT_S
        angle += rate * DT_S
    return errors


def step_error(pids, strength, lag_s=0.25):
    noise = np.random.default_rng(0).normal(0, [0.002, 0.003, 0.01], (len(STEPS_RAD), 3))
    return np.abs(follow(pids, STEPS_RAD, strength, lag_s, noise)[len(STEPS_RAD) // 2 :]).mean()


def test_fixed_gains_are_simple_pid_under_a_tanh():
    ours, theirs = new_pid((0.8, 0.3, 0.05), learns=False)[0], SimplePid(0.8, 0.3, 0.05, sample_time=None)
    measured = 0.3 * np.sin(np.arange(200) / 9)
    for value, rate in zip(measured, np.diff(measured, prepend=measured[0]) / 0.05, strict=True):
        assert step_pid(ours, -value, -rate, 0.0, 0.05) == pytest.approx(math.tanh(theirs(value, dt=0.05)), abs=1e-12)


def test_the_identified_gain_and_lag_follow_the_plants():
    def identified(strength, lag_s):
        step_error(pids := new_pid(), strength, lag_s)
        return pids[0].plant

    assert [identified(each, 0.25).gain / each for each in (0.25, 1, 3)] == pytest.approx([1, 1, 1], rel=0.3)
    assert identified(1, 0.75).lag_s > 1.4 * identified(1, 0.25).lag_s


@pytest.mark.parametrize(("strength", "lag_s"), [(1, 0.25), (0.25, 0.25), (3, 0.25), (1, 0.75)])
def test_it_comes_near_the_best_of_a_grid_of_fixed_gains(strength, lag_s):
    grid = [(kp, 0.05 * kp, kp * lead_s) for kp in np.geomspace(0.5, 60, 15) for lead_s in (0.4, 0.6, 0.9, 1.3, 2)]
    best = min(step_error(new_pid(gains, learns=False), strength, lag_s) for gains in grid)
    assert step_error(new_pid(), strength, lag_s) < 1.5 * best


def test_learning_calms_a_loop_that_fixed_gains_leave_unstable():
    too_high = (20.0, 1.0, 2.0)
    assert step_error(new_pid(too_high), 3) < 0.3 * step_error(new_pid(too_high, learns=False), 3)


def test_gains_do_not_creep_in_an_hour_of_noise():
    step_error(pids := new_pid(), 1)
    learnt, ticks = (pids[0].kp, pids[0].ki, pids[0].kd), round(3600 / DT_S)
    noise = np.random.default_rng(1).normal(0, [0.002, 0.003, 0.05], (ticks, 3))
    follow(pids, np.full(ticks, STEPS_RAD[-1]), 1, 0.25, noise)
    assert (pids[0].kp, pids[0].ki, pids[0].kd) == pytest.approx(learnt, rel=0.02)


@given(st.lists(st.tuples(st.floats(-4, 4), st.floats(-50, 50), st.floats(-4, 4)), max_size=100))
def test_output_and_gains_stay_bounded_whatever_the_signals(signals):
    pid = new_pid()[0]
    for error, rate, command in signals:
        train_pid(pid, command, rate, 0.0, DT_S)
        assert abs(step_pid(pid, error, -rate, 0.0, DT_S)) <= 1
        assert 2 * LOWEST_GAIN <= pid.kp <= 2 * HIGHEST_GAIN and 0 < pid.kd < math.inf


@pytest.mark.parametrize(
    ("name", "score"), [("plane-healthy", "cross_track_rms_m"), ("usv-healthy", "heading_rms_deg")]
)
def test_a_healthy_vehicle_follows_its_route_as_well_as_with_fixed_gains(name, score):
    def mean_error(controller):
        runs = [limphome.load_scenario(name, {"controller": controller, "seed": seed}) for seed in range(6)]
        return np.mean([each[score] for each in limphome.run_batch(runs, "unaided")])

    assert mean_error("ann-pid") < 1.05 * mean_error("pid")
