import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import lsq_linear

from limphome.controllers.allocation import Allocator, allocate
from limphome.controllers.boat.autopilot import SLACK
from limphome.core.compiled import kernel
from limphome.core.records import fill


@kernel
def _allocate(allocators, demand):
    allocate(allocators[0], demand)


def new_allocator(effect, low, high, slack):
    allocators = np.zeros(1, Allocator.dtype)
    fill(allocators, count=len(effect), slack=slack)
    fill(allocators["each"][0, : len(effect)], effect=effect, low=low, high=high, freedom=1)
    return allocators


@given(st.integers(0, 10**6), st.integers(1, 8))
def test_it_finds_what_scipys_bounded_least_squares_finds(seed, count):
    random = np.random.default_rng(seed)
    effect, slack = random.normal(size=(count, 3)), 10 ** random.uniform(-6, 0, 3)
    low, high = -random.uniform(0.01, 1, count), random.uniform(0.01, 1, count)
    allocators = new_allocator(effect, low, high, slack)
    for demand in random.normal(size=(5, 3)):  # each starts from the last answer
        _allocate(allocators, tuple(demand))
        matrix = np.vstack([effect.T / np.sqrt(slack)[:, None], np.eye(count)])
        expected = lsq_linear(matrix, np.r_[demand / np.sqrt(slack), np.zeros(count)], (low, high), "bvls", 1e-14).x
        assert allocators["each"]["setting"][0, :count] == pytest.approx(expected, abs=1e-5)
        assert allocators["shortfall"][0] == pytest.approx(demand - expected @ effect, abs=1e-4)


def test_steering_is_served_before_speed_and_the_rest_is_reported():
    twin_screw = new_allocator([[0.5, 0, 0.5], [0.5, 0, -0.5]], -1, 1, SLACK)
    _allocate(twin_screw, (1.0, 0.0, 0.4))
    assert twin_screw["shortfall"][0] == pytest.approx([0.4, 0, 0], abs=1e-3)


def test_a_stuck_actuator_is_worked_against():
    twin_screw = new_allocator([[0.5, 0, 0.5], [0.5, 0, -0.5]], [0.6, -1], [0.6, 1], SLACK)
    _allocate(twin_screw, (0.2, 0.0, 0.0))
    assert twin_screw["each"]["setting"][0, :2] == pytest.approx([0.6, 0.6], abs=1e-3)
