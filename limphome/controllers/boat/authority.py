"""What a boat can still do with the actuators that it is allowed, found by asking its allocator for everything."""

from typing import Annotated

from limphome.controllers.boat.allocation import (
    PLANNING_STEPS,
    ThrustAllocator,
    has_gear,
    keep_plan,
    plan,
    restore_plan,
)
from limphome.core.compiled import inline
from limphome.core.records import Floats, Record
from limphome.core.vectors import load, store
from limphome.dynamics.boat.hull import SURGE, SWAY, YAW

RUDDER_SHARE = 0.6  # with more than this share of its moment on the spot, it turns as a boat with fixed thrusters does
SPOT_SHARE = 0.3  # of its moment under way: with less on the spot, a boat must keep moving in order to steer

# The trials, each both ways but the last. Of an axis that must stay as asked, the slack is 1e-7.
SIDEWAYS, TURN_UNDER_WAY, TURN_ON_SPOT, STRAIGHT = range(4)
_AXES = (SWAY, YAW, YAW, SURGE)
_SLACKS = ((1e-7, 1e-4, 1e-7), (1e-4, 1e2, 1e-7), (1e-7, 1e2, 1e-4), (1e-4, 1e2, 1e-7))


class Authority(Record):
    """Forces and the moment are shares of the healthy boat's best."""

    cruise_mps: float
    cruise_surge: float
    surge: float  # going straight
    sway: float  # either way, with no surge or yaw
    yaw: float  # either way
    mean_yaw: float  # of the two ways, under way
    needs_way: bool  # its rudders or outboards steer only while it is driven
    trials: Annotated[Floats, 4]


@inline
def measure_authority(authority: Authority, allocator: ThrustAllocator, turns_under_way: bool) -> None:
    """Fixed thrusters must turn the boat on the spot, unless `turns_under_way`. The plan is left as it was."""
    planner, trials = allocator.planner, authority.trials
    slack, bias, allocator.bias = load(planner.slack), allocator.bias, 0.0
    keep_plan(allocator)
    authority.mean_yaw = 0.0
    for index in range(7):
        trial, side = index // 2, 1.0 - 2 * (index % 2)
        given = _attempt(authority, allocator, trial, side)
        trials[trial] = given if side > 0 else min(trials[trial], given)
        authority.mean_yaw += given / 2 * (trial == TURN_UNDER_WAY)
        restore_plan(allocator)
    store(planner.slack, slack)
    allocator.bias, authority.surge, authority.sway = bias, trials[STRAIGHT], max(trials[SIDEWAYS], 0.0)
    under_way, on_spot = trials[TURN_UNDER_WAY], trials[TURN_ON_SPOT]
    authority.needs_way = has_gear(allocator) and on_spot < SPOT_SHARE * under_way
    is_better_under_way = has_gear(allocator) and on_spot < RUDDER_SHARE * under_way
    authority.yaw = under_way if is_better_under_way or (turns_under_way and not has_gear(allocator)) else on_spot


@inline
def _attempt(authority: Authority, allocator: ThrustAllocator, trial: int, side: float) -> float:
    axis, is_under_way = _AXES[trial], trial == TURN_UNDER_WAY and has_gear(allocator)
    surge = side if axis == SURGE else authority.cruise_surge * is_under_way
    store(allocator.planner.slack, _SLACKS[trial])
    least_flow_mps, allocator.least_flow_mps = allocator.least_flow_mps, 0.0
    for _ in range(PLANNING_STEPS if has_gear(allocator) else 1):
        plan(allocator, (surge, side * (axis == SWAY), side * (axis == YAW)), authority.cruise_mps * is_under_way)
    allocator.least_flow_mps = least_flow_mps
    return 1 - side * allocator.planner.shortfall[axis]
