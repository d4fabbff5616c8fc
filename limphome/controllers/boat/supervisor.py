"""Decides, from each thruster's health, what the allocator may ask of it, and when the boat must stop.

It takes the first of these that leaves the boat able to drive and steer:

1. Stuck and damaged thrusters have their power cut.
2. Damaged ones run gently, and harder only while the boat makes no headway.
3. Stuck ones run on too, and the rest steer against them.

Failing that, it stops. Nothing is latched: it plans afresh whenever a belief changes, and probes each faulty part.
"""

import math
from enum import IntEnum
from typing import Annotated

from limphome.controllers.allocation import Allocator, allocate
from limphome.controllers.boat.probes import Probe, end_probe, step_probe
from limphome.controllers.boat.steerage import Steerage, Trust
from limphome.controllers.readings import beliefs_digest, command_for, reach_of
from limphome.core.compiled import inline
from limphome.core.maths import clip
from limphome.core.records import Record, Records
from limphome.core.vectors import StoredVector
from limphome.dynamics.bus import MAX_ACTUATORS, Bus, Mayday
from limphome.health import Condition, Health

SURGE, SWAY, YAW = range(3)
GENTLE_SPEED = 0.45  # of full shaft speed
GENTLE_FREEDOM = 0.2  # how readily a damaged thruster is used, beside a sound one
GENTLE_RAISE_PER_S = 0.01
LEAST_HEADWAY_MPS = 0.25
LEAST_SURGE, LEAST_YAW = 0.03, 0.01  # the authority that a boat needs, as shares of its healthy best
BLIND_LIMIT_S = 20.0
RUNAWAY_PROBES = 1.4  # a cut thruster that spins up to this many times its probe is cut again at once


class Reliance(IntEnum):
    """Which thrusters the boat relies on. Each level includes those before it."""

    SOUND = 0
    DAMAGED = 1
    STUCK = 2


class ThrusterModel(Record):
    """The allocator's setting is thrust in newtons, as a sound thruster would give it."""

    ahead: float  # newtons for each (rad/s)²
    astern: float
    low_n: float
    high_n: float
    kill_switch: bool
    doubts_tachometer: bool
    effect: StoredVector  # of a newton, in shares of the boat's best


class BoatSupervisor(Record):
    gentle_speed: float  # the share of full shaft speed that a damaged thruster is allowed
    planned_for: float  # the digest of the beliefs that it last planned for
    yaw_authority: float  # as a share of the healthy best
    reliance: int  # a Reliance
    verdict: int  # the Mayday that the plan calls for
    turns_under_way: bool  # since a thruster cannot reverse
    has_fault: bool
    first_tachometer: int  # its channel on the bus
    first_tachometer_slot: int  # in the health records
    steerage: Steerage
    beliefs: Annotated[Records[Health], MAX_ACTUATORS]  # those that it acts on
    probes: Annotated[Records[Probe], MAX_ACTUATORS]
    thrusters: Annotated[Records[ThrusterModel], MAX_ACTUATORS]


@inline
def supervise_boat(
    supervisor: BoatSupervisor,
    allocator: Allocator,
    bus: Bus,
    health: Records[Health],
    headway_mps: float,
    blind_s: float,
) -> None:
    _take_in_beliefs(supervisor, allocator.count, bus, health)
    digest = beliefs_digest(supervisor.beliefs, allocator.count)
    if supervisor.reliance != Reliance.SOUND and not supervisor.verdict:
        change = GENTLE_RAISE_PER_S * bus.dt_s * (1 if headway_mps < LEAST_HEADWAY_MPS else -1)
        supervisor.gentle_speed = clip(supervisor.gentle_speed + change, GENTLE_SPEED, 1.0)
        digest += round(100 * supervisor.gentle_speed)
    if digest != supervisor.planned_for:
        supervisor.planned_for = digest
        _replan(supervisor, allocator)
    if blind_s > BLIND_LIMIT_S:
        bus.mayday = Mayday.NO_NAVIGATION
    elif supervisor.steerage.trust == Trust.GIVEN_UP:
        bus.mayday = Mayday.NO_STEERING
    else:
        bus.mayday = supervisor.verdict


@inline
def _take_in_beliefs(supervisor: BoatSupervisor, count: int, bus: Bus, health: Records[Health]) -> None:
    """A stuck thruster that is cut stands still, so the speed that it would run at is remembered."""
    steerage, supervisor.has_fault = supervisor.steerage, False
    for slot in range(count):
        told, belief, probe = health[slot], supervisor.beliefs[slot], supervisor.probes[slot]
        if told.condition == Condition.HEALTHY and probe.condition == Condition.HEALTHY:
            continue
        tachometer = health[supervisor.first_tachometer_slot + slot]
        supervisor.thrusters[slot].doubts_tachometer = tachometer.condition == Condition.SUSPECT
        if told.condition != probe.condition:
            steerage.trust, steerage.adrift_s = Trust.ACTING, 0.0
        reading_radps = bus.sensed[supervisor.first_tachometer + slot]
        is_cut = _is_cut(supervisor, slot)
        if not is_cut or told.condition != Condition.STUCK:
            belief.estimate = told.estimate
        is_set_aside = steerage.trust == Trust.DOUBTING and told.condition != Condition.DAMAGED
        belief.condition = Condition.HEALTHY if is_set_aside else told.condition
        is_idle = abs(bus.command[slot]) < probe.size / 2
        is_needed = told.condition in (Condition.SUSPECT, Condition.STUCK) or (told.condition > 0 and is_idle)
        if is_cut and probe.value and abs(reading_radps) > RUNAWAY_PROBES * probe.size:
            end_probe(probe, bus.t_s)
        elif is_cut and probe.value < 0 and told.condition == Condition.STUCK:  # it has had time to spin up
            belief.estimate = told.estimate
        step_probe(probe, told.condition, is_needed, bus.t_s)
        supervisor.has_fault |= told.condition not in (Condition.HEALTHY, Condition.SUSPECT)


@inline
def _is_cut(supervisor: BoatSupervisor, slot: int) -> bool:
    """Whether the plan leaves this thruster without power between its probes."""
    condition = supervisor.beliefs[slot].condition
    if condition == Condition.STUCK:
        return supervisor.thrusters[slot].kill_switch and supervisor.reliance < Reliance.STUCK
    return condition == Condition.DAMAGED and supervisor.reliance == Reliance.SOUND


@inline
def _replan(supervisor: BoatSupervisor, allocator: Allocator) -> None:
    """Find the least reliance on faulty thrusters that leaves the boat its authority, and set the limits for it."""
    level, is_chosen = 0, False
    while True:
        supervisor.reliance = level
        _set_limits(supervisor, allocator, supervisor.gentle_speed if is_chosen else 1.0)
        supervisor.yaw_authority, surge = _authority(supervisor, allocator)
        if is_chosen:
            return
        if supervisor.yaw_authority >= LEAST_YAW and surge >= LEAST_SURGE:
            supervisor.verdict, is_chosen = Mayday.NONE, True
        elif level == Reliance.STUCK:
            supervisor.verdict = Mayday.NO_STEERING if _can_push(allocator) else Mayday.NO_THRUST
            level, is_chosen = 0, True
        else:
            level += 1


@inline
def _can_push(allocator: Allocator) -> bool:
    can_push = False
    for effector in allocator.each[: allocator.count]:
        can_push |= max(effector.effect[SURGE] * effector.low, effector.effect[SURGE] * effector.high) > LEAST_SURGE / 2
    return can_push


@inline
def _authority(supervisor: BoatSupervisor, allocator: Allocator) -> tuple[float, float]:
    """The yaw moment that the boat can give both ways, and its surge force going straight.

    The moment is that on the spot, unless a thruster that cannot reverse or stop makes the boat turn under way.
    """
    yaw, surge = 1.0, 0.0
    surge_slack, yaw_slack = allocator.slack[SURGE], allocator.slack[YAW]
    for turn in (-1.0, 1.0, 0.0):
        on_spot = turn != 0 and not supervisor.turns_under_way and supervisor.reliance < Reliance.STUCK
        allocator.slack[SURGE], allocator.slack[YAW] = (yaw_slack, surge_slack) if on_spot else (surge_slack, yaw_slack)
        allocate(allocator, (1 - abs(turn), 0.0, turn))
        surge = 1 - allocator.shortfall[SURGE]
        if turn:
            yaw = min(yaw, 1 - turn * allocator.shortfall[YAW])
    return yaw, surge


@inline
def _set_limits(supervisor: BoatSupervisor, allocator: Allocator, damaged_speed: float) -> None:
    for slot in range(allocator.count):
        model, effector, belief = supervisor.thrusters[slot], allocator.each[slot], supervisor.beliefs[slot]
        share = damaged_speed**2 if belief.condition == Condition.DAMAGED else 1.0
        effector.low, effector.high = share * model.low_n, share * model.high_n
        if belief.condition in (Condition.OFFSET, Condition.REVERSED):
            limits_radps = _shaft_radps(model, model.low_n), _shaft_radps(model, model.high_n)
            low, high = reach_of(belief, *limits_radps, 0.0)
            effector.low, effector.high = _thrust_n(model, low), _thrust_n(model, high)
        effector.freedom = model.high_n**2 * (GENTLE_FREEDOM if belief.condition == Condition.DAMAGED else 1.0)
        for axis in range(3):
            effector.effect[axis] = model.effect[axis] * (belief.estimate if belief.condition == Condition.WEAK else 1)
        if _is_cut(supervisor, slot):
            effector.low = effector.high = 0.0
        elif belief.condition == Condition.STUCK:
            effector.low = effector.high = _thrust_n(model, belief.estimate)


@inline
def command_thruster(supervisor: BoatSupervisor, slot: int, thrust_n: float, bus: Bus) -> None:
    """Put a thruster's share of the demand on the bus, with its probe."""
    model, belief, probe = supervisor.thrusters[slot], supervisor.beliefs[slot], supervisor.probes[slot]
    is_off = bus.mayday != Mayday.NONE or _is_cut(supervisor, slot)
    if belief.condition == Condition.SUSPECT and model.kill_switch and model.doubts_tachometer:
        bus.command[slot], bus.power_cut[slot], probe.value = 0.0, True, 0.0  # the shaft watch's test
        return
    if probe.value:
        thrust_n = clip(thrust_n + _thrust_n(model, probe.value), model.low_n, model.high_n)
    bus.power_cut[slot] = model.kill_switch and is_off and probe.value == 0
    bus.command[slot] = command_for(belief, _shaft_radps(model, thrust_n), 0.0)


@inline
def _thrust_n(model: ThrusterModel, shaft_radps: float) -> float:
    return (model.ahead if shaft_radps > 0 else model.astern) * shaft_radps * abs(shaft_radps)


@inline
def _shaft_radps(model: ThrusterModel, thrust_n: float) -> float:
    return math.copysign(math.sqrt(abs(thrust_n) / (model.ahead if thrust_n >= 0 else model.astern)), thrust_n)
