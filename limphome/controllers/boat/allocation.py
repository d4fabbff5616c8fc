"""Thrust allocation: from a demand in surge, sway and yaw to each thruster's thrust, and each gear's angle.

`plan` finds where the steerable thrusters should point. It is one step of sequential quadratic programming a tick
(Johansen, Fossen and Berge 2004), in each thruster's force along and across its planned direction. `follow_plan` slews
the gear towards that, and shares the demand out again for the angles that the thrusters have meanwhile.

Thrusters that point the same way, or that idle, cannot answer a demand from another side until they have slewed. So on
station they push gently against each other, which keeps the layout clear of those singular ones.
"""

import math
from typing import Annotated

import numpy as np

from limphome.controllers.allocation import Allocator, Axes, Effector, allocate
from limphome.core.compiled import inline
from limphome.core.maths import approach, clip, rotate, wrap
from limphome.core.records import Record, Records, fill
from limphome.core.vectors import StoredVector, add, load, store
from limphome.dynamics.boat.file import Boat
from limphome.dynamics.boat.hull import SURGE, YAW, Effort
from limphome.dynamics.boat.propulsion import (
    RudderLaw,
    ThrusterLaw,
    effect_of,
    rudder_load,
    thrust_n,
    washed_flow_m2ps2,
)
from limphome.dynamics.bus import MAX_ACTUATORS

LARGEST_STEP_RAD = 0.4  # of a planned angle
IDLE_SHARE = 0.04  # of full thrust: with less, a thruster's angle is planned ever more slowly
SLEWING_SLACK = (1e-2, 1e-2, 2e-3)  # so that no great thrusts are set against each other while the gear catches up
RUDDER_FREEDOM = 4.0  # how readily a rudder is used, beside a thruster
LEAST_FLOW_SHARE = 0.1  # of top speed: a rudder in still water is not thrown hard over for every small demand
PLANNING_STEPS = 12  # enough to settle
TRIAL_PERIOD_S, TRIAL_GAIN = 0.5, 0.9  # a trial is kept if it cuts the cost to this share
ASTERN_PATIENCE_S = 8.0  # an endless thruster that runs astern for longer is turned round


class ThrusterModel(Record):
    """Its setting is thrust in newtons, as a sound thruster would give it."""

    law: ThrusterLaw
    rated_n: float
    bias_forward_n: float  # at a bias of 1
    bias_right_n: float
    low_radps: float  # what the supervisor allows
    high_radps: float
    effectiveness: float
    freedom: float  # how readily it is used, from 0 to 1
    inflow_mps: float
    astern_s: float
    kept_n: float  # its planned thrust, while another plan is tried
    thrust_n: float


class GearModel(Record):
    """A rudder, or the steering gear of a thruster."""

    lag_s: float
    low_rad: float  # what the supervisor allows; infinite if it is endless, and equal if it is stuck
    high_rad: float
    rate_radps: float
    effectiveness: float  # of a rudder
    plan_rad: float
    kept_rad: float
    command_rad: float  # which follows the plan at the slew rate
    angle_rad: float  # where it should be by now


class ThrustAllocator(Record):
    """Each actuator has the effector of its own slot. A steering gear's is the force across its thruster."""

    thruster_count: int
    first_rudder: int
    least_flow_mps: float
    bias: float  # the share of their thrust with which azimuth thrusters push against each other
    tried: int  # the thruster that was last tried the other way round
    untried_s: float
    scale: StoredVector  # from forces and a moment to shares of the boat's best
    shortfall: StoredVector
    thrusters: Annotated[Records[ThrusterModel], MAX_ACTUATORS]
    gears: Annotated[Records[GearModel], MAX_ACTUATORS]
    rudders: Annotated[Records[RudderLaw], MAX_ACTUATORS]
    planner: Allocator
    slewing: Allocator


def set_up_allocator(allocator: ThrustAllocator, vehicle: Boat, slack: Axes) -> None:
    """With every actuator sound."""
    count, first_rudder = len(vehicle.actuators), len(vehicle.actuators) - len(vehicle.rudders)
    fill(allocator, thruster_count=len(vehicle.thrusters), first_rudder=first_rudder)
    fill(allocator, scale=1 / vehicle.greatest_effort[[SURGE, SURGE, YAW]])
    fill(allocator, least_flow_mps=LEAST_FLOW_SHARE * vehicle.top_speed_mps)
    fill(allocator["planner"], count=count, slack=slack)
    allocator["slewing"]["count"] = count
    places_m = [complex(law.x_m, law.y_m) for law in vehicle.thruster_laws if law.steering >= 0]
    for slot, (law, shaft) in enumerate(zip(vehicle.thruster_laws, vehicle.actuators, strict=False)):
        model, rated_n = allocator["thrusters"][slot], thrust_n(law, shaft.high, 0.0)
        fill(model, law=law, rated_n=rated_n, low_radps=shaft.low, high_radps=shaft.high, effectiveness=1, freedom=1)
        if law.steering >= 0 and vehicle.actuators[law.steering].high > math.pi / 2:
            outwards = complex(law.x_m, law.y_m) - complex(np.mean(places_m))
            bias_n = rated_n * outwards / (abs(outwards) or 1)
            fill(model, bias_forward_n=bias_n.real, bias_right_n=bias_n.imag)
    for slot, gear in enumerate(vehicle.actuators):
        if not gear.propeller:
            travel_rad = useful_travel_rad(vehicle, slot)
            fill(allocator["gears"][slot], low_rad=-travel_rad, high_rad=travel_rad, rate_radps=gear.max_rate)
            fill(allocator["gears"][slot], lag_s=gear.lag_s + gear.delay_s, effectiveness=1)
    for slot, rudder in enumerate(vehicle.rudder_laws, first_rudder):
        allocator["rudders"][slot] = rudder


def useful_travel_rad(vehicle: Boat, slot: int) -> float:
    gear = vehicle.actuators[slot]
    if gear.role == "rudder":
        return vehicle.rudders[slot - len(vehicle.actuators)].useful_travel_rad
    return math.inf if gear.is_endless else gear.high


@inline
def has_gear(allocator: ThrustAllocator) -> bool:
    return allocator.planner.count > allocator.thruster_count


@inline
def steers_thrust(allocator: ThrustAllocator) -> bool:
    return allocator.first_rudder > allocator.thruster_count


@inline
def plan(allocator: ThrustAllocator, demand: Axes, speed_mps: float) -> None:
    """Set the planner's settings and shortfall, and move each `plan_rad` towards its best."""
    planner = allocator.planner
    for slot in range(allocator.thruster_count):
        _describe_thruster(allocator, slot, speed_mps)
    for slot in range(allocator.first_rudder, planner.count):
        _describe_rudder(allocator, slot, speed_mps)
    allocate(planner, demand)
    if steers_thrust(allocator):
        for slot in range(allocator.thruster_count):
            if allocator.thrusters[slot].law.steering >= 0:
                _replan_angle(allocator, slot)


@inline
def replan(allocator: ThrustAllocator, demand: Axes, speed_mps: float, dt_s: float) -> None:
    """`plan`, which goes only downhill. So now and then a thruster at a limit is tried the other way round."""
    allocator.untried_s += dt_s
    step, steps, kept_cost = 0, 1, 0.0
    while step < steps:
        plan(allocator, demand, speed_mps)
        step += 1
        if step == 1 and steers_thrust(allocator) and allocator.untried_s >= TRIAL_PERIOD_S:
            allocator.untried_s, kept_cost = 0.0, _cost(allocator.planner)
            steps += PLANNING_STEPS * _start_trial(allocator)
        elif step == 1 + PLANNING_STEPS and _cost(allocator.planner) > TRIAL_GAIN * kept_cost:
            restore_plan(allocator)
            steps += 1


@inline
def keep_plan(allocator: ThrustAllocator) -> None:
    for slot in range(allocator.planner.count):
        allocator.gears[slot].kept_rad = allocator.gears[slot].plan_rad
        allocator.thrusters[slot].kept_n = allocator.planner.each[slot].setting


@inline
def restore_plan(allocator: ThrustAllocator) -> None:
    for slot in range(allocator.planner.count):
        allocator.gears[slot].plan_rad, effector = allocator.gears[slot].kept_rad, allocator.planner.each[slot]
        effector.setting, effector.pinned = allocator.thrusters[slot].kept_n, 0


@inline
def _start_trial(allocator: ThrustAllocator) -> bool:
    """Turn the next thruster round in the plan, if it is at a limit."""
    slot = allocator.tried = (allocator.tried + 1) % allocator.thruster_count
    law, along = allocator.thrusters[slot].law, allocator.planner.each[slot]
    gear = allocator.gears[law.steering]
    if law.steering < 0 or gear.low_rad == gear.high_rad:
        return False
    if along.pinned >= 0 and gear.low_rad < gear.plan_rad < gear.high_rad:
        return False
    keep_plan(allocator)
    gear.plan_rad = clip(wrap(gear.plan_rad + math.pi), gear.low_rad, gear.high_rad)
    along.setting, along.pinned = -along.setting, 0
    return True


@inline
def _cost(planner: Allocator) -> float:
    cost = 0.0
    for axis in range(3):
        cost += planner.shortfall[axis] ** 2 / planner.slack[axis]
    for effector in planner.each[: planner.count]:
        cost += (effector.setting - effector.preferred) ** 2 / effector.freedom
    return cost


@inline
def follow_plan(allocator: ThrustAllocator, demand: Axes, dt_s: float) -> None:
    """Set each thruster's `thrust_n`, each gear's `command_rad` and the `shortfall`."""
    planner, settled = allocator.planner, allocator.planner
    store(allocator.shortfall, load(planner.shortfall))
    if steers_thrust(allocator):
        settled = allocator.slewing
        _describe_slewing(allocator, dt_s)
        allocate(settled, add(demand, load(planner.shortfall), -1.0))
        store(allocator.shortfall, add(load(planner.shortfall), load(settled.shortfall), 1.0))
    for slot in range(allocator.thruster_count):
        allocator.thrusters[slot].thrust_n = settled.each[slot].setting
    for slot in range(allocator.first_rudder, planner.count):
        gear = allocator.gears[slot]
        gear.plan_rad = clip(settled.each[slot].setting, gear.low_rad, gear.high_rad)


@inline
def slew(gear: GearModel, dt_s: float) -> None:
    """An endless gear goes the short way."""
    step_rad, to_go_rad = gear.rate_radps * dt_s, clip(gear.plan_rad, gear.low_rad, gear.high_rad) - gear.command_rad
    is_endless = gear.high_rad > math.pi
    gear.command_rad += clip(wrap(to_go_rad) if is_endless else to_go_rad, -step_rad, step_rad)
    gear.angle_rad += approach(0.0, wrap(gear.command_rad - gear.angle_rad), dt_s, gear.lag_s)
    if is_endless:
        gear.command_rad, gear.angle_rad = wrap(gear.command_rad), wrap(gear.angle_rad)


@inline
def _set_effect(effector: Effector, allocator: ThrustAllocator, effort: Effort, share: float) -> None:
    for axis in range(3):
        effector.effect[axis] = effort[axis] * allocator.scale[axis] * share


@inline
def _direction(law: ThrusterLaw, angle_rad: float) -> tuple[float, float]:
    return rotate(law.forward, law.right, math.cos(angle_rad), math.sin(angle_rad))


@inline
def _describe_thruster(allocator: ThrustAllocator, slot: int, speed_mps: float) -> None:
    model, along = allocator.thrusters[slot], allocator.planner.each[slot]
    law = model.law
    forward, right = law.forward, law.right
    along.freedom = model.freedom * model.rated_n**2
    if law.steering >= 0:
        gear, across = allocator.gears[law.steering], allocator.planner.each[law.steering]
        gear.plan_rad = clip(gear.plan_rad, gear.low_rad, gear.high_rad)
        forward, right = _direction(law, gear.plan_rad)
        _set_effect(across, allocator, effect_of(law, -right, forward), model.effectiveness)
        _limit_across(across, along, gear, model)
        bias = allocator.bias if gear.low_rad < gear.high_rad else 0.0
        along.preferred = bias * (model.bias_forward_n * forward + model.bias_right_n * right)
        across.preferred = bias * (model.bias_right_n * forward - model.bias_forward_n * right)
        across.preferred *= across.freedom / along.freedom
    model.inflow_mps = (1 - law.wake_fraction) * forward * speed_mps
    along.low = thrust_n(law, model.low_radps, model.inflow_mps)
    along.high = max(thrust_n(law, model.high_radps, model.inflow_mps), along.low)
    _set_effect(along, allocator, effect_of(law, forward, right), model.effectiveness)


@inline
def _limit_across(across: Effector, along: Effector, gear: GearModel, model: ThrusterModel) -> None:
    """At full thrust, force across is had only by turning away from the force along, so it costs that much more."""
    lever_n = _lever_n(along, model) if model.low_radps or model.high_radps else 0.0
    is_saturated = along.pinned != 0 and abs(along.wanted) > abs(lever_n) > 0
    across.freedom = along.freedom * (abs(lever_n / along.wanted) if is_saturated else 1.0)
    left_n = lever_n * clip(gear.low_rad - gear.plan_rad, -LARGEST_STEP_RAD, 0.0)
    right_n = lever_n * clip(gear.high_rad - gear.plan_rad, 0.0, LARGEST_STEP_RAD)
    across.low, across.high = min(left_n, right_n), max(left_n, right_n)
    if gear.low_rad == gear.high_rad:
        across.low = across.high = 0.0
    across.setting, across.pinned = 0.0, 0


@inline
def _lever_n(along: Effector, model: ThrusterModel) -> float:
    """The force across that a radian gives."""
    lever_n = max(abs(along.setting), IDLE_SHARE * model.rated_n)
    return lever_n if along.setting >= 0 else -lever_n


@inline
def _replan_angle(allocator: ThrustAllocator, slot: int) -> None:
    model, along = allocator.thrusters[slot], allocator.planner.each[slot]
    gear, across = allocator.gears[model.law.steering], allocator.planner.each[model.law.steering]
    step_rad = clip(across.setting / _lever_n(along, model), -LARGEST_STEP_RAD, LARGEST_STEP_RAD)
    gear.plan_rad = clip(gear.plan_rad + step_rad, gear.low_rad, gear.high_rad)
    if gear.high_rad > math.pi:
        is_weaker_astern = along.pinned < 0 and along.wanted < along.low - IDLE_SHARE * model.rated_n
        if (is_weaker_astern and along.high > -along.low) or model.astern_s > ASTERN_PATIENCE_S:
            gear.plan_rad, along.setting, along.wanted = gear.plan_rad + math.pi, -along.setting, -along.wanted
            along.pinned, model.astern_s = 0, 0.0
        gear.plan_rad = wrap(gear.plan_rad)


@inline
def _describe_rudder(allocator: ThrustAllocator, slot: int, speed_mps: float) -> None:
    """The setting is its angle. A stuck one is a fixed load, but for the part that its thruster's wash gives it."""
    gear, law, effector = allocator.gears[slot], allocator.rudders[slot], allocator.planner.each[slot]
    push_n = allocator.planner.each[law.behind].setting if law.behind >= 0 else 0.0
    if gear.low_rad < gear.high_rad:
        reach_rad, along_mps = max(-gear.low_rad, gear.high_rad), _flow_mps(allocator, law, speed_mps, push_n)
        along_mps = along_mps if along_mps < -allocator.least_flow_mps else max(along_mps, allocator.least_flow_mps)
        drag_n, sway_n, yaw_nm = rudder_load(law, reach_rad, along_mps, 0.0)
        _set_effect(effector, allocator, (0.0, sway_n, yaw_nm + law.y_m * drag_n), gear.effectiveness / reach_rad)
        effector.low, effector.high, effector.freedom = gear.low_rad, gear.high_rad, RUDDER_FREEDOM * reach_rad**2
        return
    unwashed = rudder_load(law, gear.low_rad, _flow_mps(allocator, law, speed_mps, 0.0), 0.0)
    _set_effect(effector, allocator, unwashed, 1.0)
    effector.low = effector.high = effector.freedom = 1.0
    if law.behind >= 0 and push_n >= 0:
        ahead, rated_n = allocator.planner.each[law.behind], allocator.thrusters[law.behind].rated_n
        washed = rudder_load(law, gear.low_rad, _flow_mps(allocator, law, speed_mps, rated_n), 0.0)
        for axis in range(3):
            ahead.effect[axis] += (washed[axis] - unwashed[axis]) * allocator.scale[axis] / rated_n


@inline
def _flow_mps(allocator: ThrustAllocator, law: RudderLaw, speed_mps: float, push_n: float) -> float:
    inflow_mps, jet_m2ps2 = speed_mps, 0.0
    if law.behind >= 0:
        ahead = allocator.thrusters[law.behind]
        inflow_mps, jet_m2ps2 = ahead.inflow_mps, ahead.law.jet_m2ps2pn * ahead.effectiveness * push_n
    squared = washed_flow_m2ps2(law, inflow_mps, jet_m2ps2)
    return math.copysign(math.sqrt(abs(squared)), squared)


@inline
def _describe_slewing(allocator: ThrustAllocator, dt_s: float) -> None:
    """The plan's effectors, each drawn towards its planned setting, with the thrusters as they point now."""
    planner, slewing = allocator.planner, allocator.slewing
    for axis in range(3):
        slewing.slack[axis] = max(planner.slack[axis], SLEWING_SLACK[axis])
    for slot in range(planner.count):
        planned, effector = planner.each[slot], slewing.each[slot]
        effector.low, effector.high, effector.freedom = planned.low, planned.high, planned.freedom
        effector.preferred = planned.setting
        store(effector.effect, load(planned.effect))
    for slot in range(allocator.thruster_count):
        model, effector = allocator.thrusters[slot], slewing.each[slot]
        if model.law.steering >= 0:
            gear, across = allocator.gears[model.law.steering], slewing.each[model.law.steering]
            forward, right = _direction(model.law, gear.angle_rad)
            _set_effect(effector, allocator, effect_of(model.law, forward, right), model.effectiveness)
            is_astern = effector.preferred < -IDLE_SHARE * model.rated_n
            model.astern_s = model.astern_s + dt_s if is_astern else 0.0
            effector.preferred *= math.cos(gear.plan_rad - gear.angle_rad)
            across.low = across.high = 0.0
