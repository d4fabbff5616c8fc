"""Decides, from each actuator's health, what the allocator may ask of it, and when the boat must stop.

A stuck rudder is a load to steer against, and a stuck steering gear leaves a fixed thruster. For thrusters it takes the
first of these that leaves the boat able to drive and steer:

1. Stuck and damaged ones have their power cut.
2. Damaged ones run gently, and harder only while the boat makes little headway.
3. Stuck ones run on too, and the rest steer against them.

Failing that, it stops. Nothing is latched: it plans afresh whenever a belief changes, and probes each faulty part.
"""

import math
from enum import IntEnum
from typing import Annotated

from limphome.controllers.boat.allocation import ThrustAllocator, slew, useful_travel_rad
from limphome.controllers.boat.authority import Authority, measure_authority
from limphome.controllers.boat.probes import Probe, end_probe, set_up_probe, step_probe
from limphome.controllers.boat.steerage import Steerage, Trust
from limphome.controllers.readings import beliefs_digest, command_for, reach_of
from limphome.core.compiled import inline
from limphome.core.maths import clip, wrap
from limphome.core.records import Record, Records, fill
from limphome.dynamics.boat.file import Boat
from limphome.dynamics.boat.hull import SURGE
from limphome.dynamics.boat.propulsion import shaft_radps_for, thrust_n
from limphome.dynamics.bus import MAX_ACTUATORS, Bus, Mayday
from limphome.health import Condition, Health

GENTLE_SPEED = 0.45  # of full shaft speed
GENTLE_FREEDOM = 0.2  # how readily a damaged thruster is used, beside a sound one
GENTLE_RAISE_PER_S = 0.01
LEAST_HEADWAY_SHARE = 0.3  # of the route's speed
LEAST_SURGE, LEAST_YAW = 0.03, 0.01  # the authority that a boat needs, as shares of its healthy best
BLIND_LIMIT_S = 20.0
RUNAWAY_PROBES = 1.4  # a cut thruster that spins up to this many times its probe is cut again at once
RUNAWAY_GAP_S = 5.0  # and is probed less often
REPLANNING_S = 0.5  # at the soonest, while only the beliefs' estimates change
SLOW_GEAR_HORIZON_S = 4.0  # a slow gear is planned no further than it can slew in this time, if another can help


class Reliance(IntEnum):
    """Which thrusters the boat relies on. Each level includes those before it."""

    SOUND = 0
    DAMAGED = 1
    STUCK = 2


class SupervisedPart(Record):
    """An actuator as its file has it."""

    low: float
    high: float
    useful_rad: float  # of a gear's travel
    rate_radps: float
    kill_switch: bool
    doubts_sensor: bool
    sensor: int  # the slot of its tachometer or angle sensor
    channel: int  # and its channel on the bus, or -1
    thruster: int  # the slot of the one that gives a gear its effect, or -1
    probe: Probe


class BoatSupervisor(Record):
    gentle_speed: float  # the share of full shaft speed that a damaged thruster is allowed
    planned_for: float  # the digest of the beliefs that it last planned for
    replan_s: float
    mayday_s: float  # how long the mayday has stood
    reliance: int  # a Reliance
    verdict: int  # the Mayday that the plan calls for
    turns_under_way: bool  # since a thruster cannot reverse
    has_fault: bool
    authority: Authority
    steerage: Steerage
    beliefs: Annotated[Records[Health], MAX_ACTUATORS]  # those that it acts on
    parts: Annotated[Records[SupervisedPart], MAX_ACTUATORS]


def set_up_supervisor(supervisor: BoatSupervisor, vehicle: Boat, speed_mps: float) -> None:
    linear, quadratic = vehicle.hull.damping_law(SURGE, speed_mps)
    cruise_surge = (linear + quadratic * speed_mps) * speed_mps / vehicle.greatest_effort[SURGE]
    fill(supervisor["authority"], cruise_mps=speed_mps, cruise_surge=cruise_surge)
    can_reverse = all(thruster.max_astern_rpm for thruster in vehicle.thrusters)
    fill(supervisor, gentle_speed=GENTLE_SPEED, turns_under_way=not can_reverse)
    parts, count = supervisor["parts"], len(vehicle.thrusters)
    for slot, actuator in enumerate(vehicle.actuators):
        fill(parts[slot], low=actuator.low, high=actuator.high, rate_radps=actuator.max_rate, channel=-1)
        set_up_probe(parts[slot]["probe"], actuator, slot)
    parts["kill_switch"][:count] = [each.kill_switch for each in vehicle.thrusters]
    steered = [slot for slot, law in enumerate(vehicle.thruster_laws) if law.steering >= 0]
    for slot, thruster in enumerate([*steered, *(law.behind for law in vehicle.rudder_laws)], count):
        fill(parts[slot], useful_rad=useful_travel_rad(vehicle, slot), thruster=thruster)
    sensed = [*range(count), *vehicle.sensed_gears]
    parts["channel"][sensed] = range(vehicle.channel_of("shaft_speed"), len(vehicle.bus_signals))
    parts["sensor"][sensed] = [vehicle.slots[each.name] for each in vehicle.bus_sensors[-len(sensed) :]]


@inline
def supervise_boat(
    supervisor: BoatSupervisor,
    allocator: ThrustAllocator,
    bus: Bus,
    health: Records[Health],
    headway_share: float,
    blind_s: float,
) -> None:
    """`headway_share` is the speed along the course, as a share of what is asked for."""
    if _take_in_beliefs(supervisor, allocator, bus, health) or supervisor.planned_for == 0:
        digest = beliefs_digest(supervisor.beliefs, allocator.planner.count)
        if supervisor.reliance != Reliance.SOUND:
            change = GENTLE_RAISE_PER_S * bus.dt_s * (1 if headway_share < LEAST_HEADWAY_SHARE else -1)
            supervisor.gentle_speed = clip(supervisor.gentle_speed + change, GENTLE_SPEED, 1.0)
            digest += round(100 * supervisor.gentle_speed)
        if digest != supervisor.planned_for and bus.t_s >= supervisor.replan_s:
            supervisor.planned_for, supervisor.replan_s = digest, bus.t_s + REPLANNING_S
            _replan(supervisor, allocator)
        _set_limits(supervisor, allocator, supervisor.gentle_speed)
    if blind_s > BLIND_LIMIT_S:
        bus.mayday = Mayday.NO_NAVIGATION
    elif supervisor.steerage.trust == Trust.GIVEN_UP:
        bus.mayday = Mayday.NO_STEERING
    else:
        bus.mayday = supervisor.verdict
    supervisor.mayday_s = supervisor.mayday_s + bus.dt_s if bus.mayday else 0.0


@inline
def _take_in_beliefs(supervisor: BoatSupervisor, allocator: ThrustAllocator, bus: Bus, health: Records[Health]) -> bool:
    """Update the beliefs that it acts on, and the probes. False if all is well, and was before."""
    steerage, supervisor.has_fault, has_news = supervisor.steerage, False, False
    for slot in range(allocator.planner.count):
        told, belief, part = health[slot], supervisor.beliefs[slot], supervisor.parts[slot]
        if told.condition == Condition.HEALTHY and part.probe.condition == Condition.HEALTHY:
            continue
        has_news = True
        if told.condition != part.probe.condition:
            steerage.trust, steerage.adrift_s, supervisor.replan_s = Trust.ACTING, 0.0, 0.0
        is_sensed = part.channel >= 0 and health[part.sensor].condition == Condition.HEALTHY
        part.doubts_sensor = part.channel >= 0 and health[part.sensor].condition == Condition.SUSPECT
        reading = bus.sensed[part.channel] if is_sensed else math.nan
        is_cut = _is_cut(supervisor, slot)
        runaway_radps = RUNAWAY_PROBES * part.probe.size
        may_be_of_use = (
            supervisor.verdict != Mayday.NONE and abs(belief.estimate) <= runaway_radps
        )  # so learn its speed
        if is_cut and part.probe.value and abs(reading) > runaway_radps and not may_be_of_use:
            part.probe.gap_s = RUNAWAY_GAP_S
            end_probe(part.probe, bus.t_s)
        if not (is_cut and told.condition == Condition.STUCK) or part.probe.value < 0:
            belief.estimate = told.estimate  # but a cut thruster shows its speed only late in a probe
        is_set_aside = steerage.trust == Trust.DOUBTING and told.condition != Condition.DAMAGED
        belief.condition = Condition.HEALTHY if is_set_aside else told.condition
        if slot >= allocator.thruster_count and not math.isnan(reading):  # it is no longer where it is told to be
            allocator.gears[slot].angle_rad = reading
        is_at_work = slot < allocator.thruster_count and abs(bus.command[slot]) > part.probe.size / 2
        is_shown = is_at_work or (is_sensed and told.condition == Condition.OFFSET)
        is_needed = told.condition in (Condition.SUSPECT, Condition.STUCK) or (told.condition > 0 and not is_shown)
        step_probe(part.probe, told.condition, is_needed, bus.t_s)
        supervisor.has_fault |= told.condition not in (Condition.HEALTHY, Condition.SUSPECT)
    return has_news


@inline
def _is_cut(supervisor: BoatSupervisor, slot: int) -> bool:
    """Whether the plan leaves this thruster without power between its probes."""
    condition = supervisor.beliefs[slot].condition
    if condition == Condition.STUCK:
        return supervisor.parts[slot].kill_switch != 0 and supervisor.reliance < Reliance.STUCK
    return condition == Condition.DAMAGED and supervisor.reliance == Reliance.SOUND


@inline
def _replan(supervisor: BoatSupervisor, allocator: ThrustAllocator) -> None:
    """Find the least reliance on faulty thrusters that leaves the boat its authority."""
    authority, level, is_chosen = supervisor.authority, 0, False
    while True:
        supervisor.reliance = level
        _set_limits(supervisor, allocator, supervisor.gentle_speed if is_chosen else 1.0)
        measure_authority(authority, allocator, supervisor.turns_under_way != 0 or level == Reliance.STUCK)
        if is_chosen:
            if level == Reliance.STUCK:  # its easier way of turning must not be held to its harder
                authority.yaw = max(authority.yaw, authority.mean_yaw)
            return
        if authority.yaw >= LEAST_YAW and authority.surge >= LEAST_SURGE:
            supervisor.verdict, is_chosen = Mayday.NONE, True
            if level == Reliance.SOUND:
                return
        elif level == Reliance.STUCK:
            supervisor.verdict = Mayday.NO_STEERING if _can_push(allocator) else Mayday.NO_THRUST
            level, is_chosen = 0, True
        else:
            level += 1


@inline
def _can_push(allocator: ThrustAllocator) -> bool:
    most = 0.0
    for effector in allocator.planner.each[: allocator.thruster_count]:
        most = max(most, effector.effect[SURGE] * effector.low, effector.effect[SURGE] * effector.high)
    return most > LEAST_SURGE


@inline
def _set_limits(supervisor: BoatSupervisor, allocator: ThrustAllocator, damaged_speed: float) -> None:
    for slot in range(allocator.thruster_count):
        part, model, belief = supervisor.parts[slot], allocator.thrusters[slot], supervisor.beliefs[slot]
        share, model.freedom = (damaged_speed, GENTLE_FREEDOM) if belief.condition == Condition.DAMAGED else (1.0, 1.0)
        model.low_radps, model.high_radps = reach_of(belief, share * part.low, share * part.high, 0.0)
        model.effectiveness = belief.estimate if belief.condition == Condition.WEAK else 1.0
        if _is_cut(supervisor, slot):
            model.low_radps = model.high_radps = 0.0
        elif belief.condition == Condition.STUCK:
            model.low_radps = model.high_radps = belief.estimate
    for slot in range(allocator.thruster_count, allocator.planner.count):
        _set_gear_limits(supervisor.parts[slot], supervisor.beliefs[slot], allocator, slot)


@inline
def _set_gear_limits(part: SupervisedPart, belief: Health, allocator: ThrustAllocator, slot: int) -> None:
    gear, share = allocator.gears[slot], belief.estimate if belief.condition == Condition.WEAK else 1.0
    low_rad, high_rad = reach_of(belief, part.low, part.high, 0.0)
    if part.useful_rad > math.pi:
        low_rad, high_rad = -math.inf, math.inf
    gear.low_rad, gear.high_rad = max(low_rad, -part.useful_rad), min(high_rad, part.useful_rad)
    is_rudder = slot >= allocator.first_rudder
    gear.effectiveness, gear.rate_radps = share, part.rate_radps * (1.0 if is_rudder else share)
    if belief.condition == Condition.STUCK:
        gear.low_rad = gear.high_rad = gear.command_rad = gear.plan_rad = belief.estimate
    elif not is_rudder and allocator.first_rudder > allocator.thruster_count + 1:
        reach_rad = SLOW_GEAR_HORIZON_S * gear.rate_radps
        if share < 1 and reach_rad < 1:
            gear.low_rad = max(gear.low_rad, gear.angle_rad - reach_rad)
            gear.high_rad = min(gear.high_rad, gear.angle_rad + reach_rad)


@inline
def command_actuators(supervisor: BoatSupervisor, allocator: ThrustAllocator, bus: Bus, is_stopped: bool) -> None:
    """Put what has been allocated on the bus, with the probes."""
    for slot in range(allocator.thruster_count):
        _command_thruster(supervisor, allocator, slot, bus, is_stopped)
    for slot in range(allocator.thruster_count, allocator.planner.count):
        part, gear = supervisor.parts[slot], allocator.gears[slot]
        slew(gear, bus.dt_s)
        # A stuck gear is asked to centre, so that one which frees itself shows it at once, and does no harm.
        wanted_rad = 0.0 if supervisor.beliefs[slot].condition == Condition.STUCK else gear.command_rad
        command_rad = command_for(supervisor.beliefs[slot], wanted_rad + part.probe.value, 0.0)
        bus.command[slot] = wrap(command_rad) if part.useful_rad > math.pi else clip(command_rad, part.low, part.high)
        if is_stopped and part.probe.value and part.channel < 0 and part.thruster >= 0:
            _drive_past(supervisor, part, bus)


@inline
def _drive_past(supervisor: BoatSupervisor, gear: SupervisedPart, bus: Bus) -> None:
    """With no angle sensor, a stopped boat's gear shows only by its effect. So its thruster joins in the probe."""
    thruster = supervisor.parts[gear.thruster]
    if supervisor.beliefs[gear.thruster].condition == Condition.HEALTHY:
        bus.command[gear.thruster] = max(math.copysign(thruster.probe.size, gear.probe.value), thruster.low)
        bus.power_cut[gear.thruster] = False


@inline
def _command_thruster(
    supervisor: BoatSupervisor, allocator: ThrustAllocator, slot: int, bus: Bus, is_stopped: bool
) -> None:
    part, model, belief = supervisor.parts[slot], allocator.thrusters[slot], supervisor.beliefs[slot]
    is_off, probe = is_stopped or _is_cut(supervisor, slot), part.probe
    if belief.condition == Condition.SUSPECT and part.kill_switch and part.doubts_sensor:
        bus.command[slot], bus.power_cut[slot], probe.value = 0.0, True, 0.0  # the shaft watch's test
        return
    bus.power_cut[slot] = part.kill_switch and is_off and probe.value == 0
    if is_off:
        model.thrust_n, speed_radps = 0.0, probe.value
    elif belief.condition == Condition.STUCK:  # it is asked to cruise, which does no harm if it obeys after all
        speed_radps = math.sqrt(supervisor.authority.cruise_surge) * model.law.forward * part.high + probe.value
    else:
        wanted_n = model.thrust_n + thrust_n(model.law, probe.value, 0.0)
        speed_radps = shaft_radps_for(model.law, wanted_n, model.inflow_mps)
    bus.command[slot] = clip(command_for(belief, speed_radps, 0.0), part.low, part.high)
