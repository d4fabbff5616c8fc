"""Decides, from each thruster's health, what the allocator may ask of it, and when the boat must stop.

A stuck or suspected thruster has its power cut. A damaged one is shut off if the others can still drive and steer the
boat. If they cannot, every damaged one runs gently: an alarm may be false, and even a true one leaves a
propeller that can get the boat home. The gentle limit rises only while the boat makes no headway.
"""

import math
from typing import Annotated

from limphome.controllers.allocation import Allocator, allocate
from limphome.controllers.readings import beliefs_digest, reach_of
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


class ThrusterModel(Record):
    """The allocator's setting is thrust in newtons, as a sound thruster would give it."""

    ahead: float  # newtons for each (rad/s)²
    astern: float
    low_n: float
    high_n: float
    kill_switch: bool
    effect: StoredVector  # of a newton, in shares of the boat's best


class BoatSupervisor(Record):
    gentle_speed: float  # the share of full shaft speed that a damaged thruster is allowed
    beliefs: float  # the digest of those that it last planned for
    yaw_authority: float  # as a share of the healthy best
    is_limping: bool  # whether it needs a damaged thruster
    turns_under_way: bool  # since a thruster cannot reverse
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
    if blind_s > BLIND_LIMIT_S:
        bus.mayday = Mayday.NO_NAVIGATION
        return
    beliefs = beliefs_digest(health, allocator.count)
    if beliefs != supervisor.beliefs:
        supervisor.beliefs = beliefs
        _replan(supervisor, allocator, bus, health)
    if supervisor.is_limping:
        change = GENTLE_RAISE_PER_S * bus.dt_s * (1 if headway_mps < LEAST_HEADWAY_MPS else -1)
        supervisor.gentle_speed = clip(supervisor.gentle_speed + change, GENTLE_SPEED, 1.0)
        _set_limits(supervisor, allocator, bus, health, supervisor.gentle_speed)
        supervisor.yaw_authority, _ = _authority(supervisor, allocator)


@inline
def _replan(supervisor: BoatSupervisor, allocator: Allocator, bus: Bus, health: Records[Health]) -> None:
    """Find the least use of damaged thrusters that leaves the boat its authority."""
    for damaged_speed in (0.0, 1.0):
        _set_limits(supervisor, allocator, bus, health, damaged_speed)
        supervisor.is_limping = damaged_speed > 0
        supervisor.yaw_authority, surge = _authority(supervisor, allocator)
        if supervisor.yaw_authority >= LEAST_YAW and surge >= LEAST_SURGE:
            return
    can_push = False
    for slot, effector in enumerate(allocator.each[: allocator.count]):
        if health[slot].condition == Condition.SUSPECT:
            return  # it may yet be cleared
        can_push |= max(effector.effect[SURGE] * effector.low, effector.effect[SURGE] * effector.high) > 0
    bus.mayday = Mayday.NO_STEERING if can_push else Mayday.NO_THRUST


@inline
def _authority(supervisor: BoatSupervisor, allocator: Allocator) -> tuple[float, float]:
    """The yaw moment that the boat can give both ways, and its surge force going straight.

    The moment is that on the spot, unless a thruster that cannot reverse makes the boat turn under way.
    """
    yaw, surge = 1.0, 0.0
    surge_slack, yaw_slack = allocator.slack[SURGE], allocator.slack[YAW]
    for turn in (-1.0, 1.0, 0.0):
        on_spot = turn != 0 and not supervisor.turns_under_way
        allocator.slack[SURGE], allocator.slack[YAW] = (yaw_slack, surge_slack) if on_spot else (surge_slack, yaw_slack)
        allocate(allocator, (1 - abs(turn), 0.0, turn))
        surge = 1 - allocator.shortfall[SURGE]
        if turn:
            yaw = min(yaw, 1 - turn * allocator.shortfall[YAW])
    return yaw, surge


@inline
def _set_limits(
    supervisor: BoatSupervisor, allocator: Allocator, bus: Bus, health: Records[Health], damaged_speed: float
) -> None:
    for slot in range(allocator.count):
        model, effector, belief = supervisor.thrusters[slot], allocator.each[slot], health[slot]
        share = damaged_speed**2 if belief.condition == Condition.DAMAGED else 1.0
        effector.low, effector.high = share * model.low_n, share * model.high_n
        if belief.condition in (Condition.OFFSET, Condition.REVERSED):
            limits_radps = -math.sqrt(-model.low_n / model.astern), math.sqrt(model.high_n / model.ahead)
            low, high = reach_of(belief, *limits_radps, 0.0)
            effector.low, effector.high = _thrust_n(model, low), _thrust_n(model, high)
        effector.freedom = model.high_n**2 * (GENTLE_FREEDOM if belief.condition == Condition.DAMAGED else 1.0)
        for axis in range(3):
            effector.effect[axis] = model.effect[axis] * (belief.estimate if belief.condition == Condition.WEAK else 1)
        is_stuck = belief.condition == Condition.STUCK or (belief.condition == Condition.SUSPECT and model.kill_switch)
        bus.power_cut[slot] = model.kill_switch and (is_stuck or share == 0)
        if is_stuck:
            effector.low = effector.high = _thrust_n(model, 0.0 if model.kill_switch else belief.estimate)


@inline
def _thrust_n(model: ThrusterModel, shaft_radps: float) -> float:
    return (model.ahead if shaft_radps > 0 else model.astern) * shaft_radps * abs(shaft_radps)
