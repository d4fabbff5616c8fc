"""Decides, from each part's health, how an aircraft is flown on, and when it must come down.

A stuck surface is held at its place in the allocator, so the others work against it. The roll axis counts the
roll that a yawing moment gives once the sideslip has settled, which lets the rudder stand in for the ailerons
and the ailerons trim out a stuck rudder. A weak or damaged engine, or a surface that drags, slows the flight.
A reversed or offset part is given the command that undoes that.
"""

from typing import TYPE_CHECKING, Annotated

from limphome.controllers.aircraft.estimator import FlightEstimate
from limphome.controllers.allocation import Allocator
from limphome.controllers.readings import reach_of
from limphome.core.compiled import inline
from limphome.core.maths import clip
from limphome.core.records import Floats, Record, Records
from limphome.core.vectors import StoredVector
from limphome.dynamics.aircraft.performance import Performance, spare_throttle
from limphome.dynamics.bus import MAX_ACTUATORS, Bus, Mayday
from limphome.health import Condition, Health

if TYPE_CHECKING:  # it imports this module
    from limphome.controllers.aircraft.path import FlightPath

ROLL, PITCH, YAW = range(3)
GENTLE_CLIMB_THROTTLE = 0.3  # what a damaged propeller is allowed beyond level flight
DRAGGING_SHARE = 0.08  # of an axis's authority: a stuck surface that gives more is worth slowing down for
SLIPPING_MPS2 = 1.5  # and so is one that is felt to give this side force, whatever its estimate
LOST_HEIGHT_SHARE = 0.5  # of the route's height: an aircraft that sinks so far below it cannot hold it
SPENT_SINK_MPS = 0.6  # of total energy, at full throttle
DIVING_SHARE = 0.5  # of the airspeed: sinking faster leaves no time to wait
LOWEST_RECOVERY_M = 15.0
LOST_BANK_RAD, LOST_FOR_S = 1.2, 4.0


class SurfaceModel(Record):
    travel_rad: float
    reach_rad: float  # as far as the allocator may move it
    step_rad: float  # its rate limit, for a tick
    direct_roll: float  # its share of the ailerons' authority
    is_mirrored: bool  # whether another surface has the opposite effect
    effect: StoredVector  # per radian, in shares of each axis's authority


class FlightSupervisor(Record):
    beliefs: float  # the digest of those that it last planned for
    direct_roll_share: float  # of the ailerons' authority, that is left
    upset_s: float  # how long the aircraft has been out of hand
    spare_throttle: float  # beyond level flight
    engine_count: int
    holds_pitch: bool
    holds_yaw: bool
    is_slow: bool  # whether to fly at the speed of least drag
    doubts_ailerons: bool
    has_engine_fault: bool
    has_surface_fault: bool
    surfaces: Annotated[Records[SurfaceModel], MAX_ACTUATORS]
    throttle_limits: Annotated[Floats, MAX_ACTUATORS]


@inline
def replan_flight(
    supervisor: FlightSupervisor, allocator: Allocator, performance: Performance, bus: Bus, health: Records[Health]
) -> None:
    supervisor.spare_throttle, supervisor.has_engine_fault = 0.0, False
    for slot in range(supervisor.engine_count):
        belief, limit = health[slot], 1.0
        if belief.condition == Condition.DAMAGED:
            limit = (
                min(performance.level_throttle + GENTLE_CLIMB_THROTTLE, 1.0) if supervisor.engine_count == 1 else 0.3
            )
        supervisor.throttle_limits[slot] = limit
        throttle = (
            belief.estimate if belief.condition == Condition.STUCK else min(limit, reach_of(belief, 0.0, 1.0, 1.0)[1])
        )
        supervisor.spare_throttle += spare_throttle(performance, throttle, 1.0) / supervisor.engine_count
        supervisor.has_engine_fault |= belief.condition not in (
            Condition.HEALTHY,
            Condition.SUSPECT,
            Condition.REVERSED,
        )
    if supervisor.spare_throttle < 0:
        bus.mayday = Mayday.NO_THRUST

    direct_roll = pitch = yaw = dragging = 0.0
    supervisor.has_surface_fault = supervisor.doubts_ailerons = False
    for index in range(allocator.count):
        model, effector, belief = (
            supervisor.surfaces[index],
            allocator.each[index],
            health[supervisor.engine_count + index],
        )
        share = belief.estimate if belief.condition == Condition.WEAK else 1.0
        for axis in range(3):
            effector.effect[axis] = model.effect[axis] * share
        supervisor.has_surface_fault |= belief.condition in (
            Condition.WEAK,
            Condition.STUCK,
            Condition.OFFSET,
            Condition.REVERSED,
        )
        supervisor.doubts_ailerons |= belief.condition == Condition.SUSPECT and model.direct_roll > 0
        if belief.condition == Condition.STUCK:
            dragging += model.effect[YAW] * belief.estimate * (model.direct_roll == 0)
        else:
            direct_roll += share * model.direct_roll
            pitch += abs(effector.effect[PITCH]) * model.travel_rad
            yaw += abs(effector.effect[YAW]) * model.travel_rad
    supervisor.direct_roll_share, supervisor.holds_pitch, supervisor.holds_yaw = (direct_roll, pitch > 0.05, yaw > 0.4)
    supervisor.is_slow = supervisor.has_engine_fault or abs(dragging) > DRAGGING_SHARE


@inline
def watch_flight(
    supervisor: FlightSupervisor, estimate: FlightEstimate, path: "FlightPath", bus: Bus, dt_s: float
) -> None:
    """Give up the route when a known fault keeps the aircraft from holding its height or its wings.

    How much thrust a weak engine has left is judged here, by what it does, since an estimate could be off.
    """
    supervisor.is_slow |= (
        supervisor.has_surface_fault and not supervisor.holds_yaw and abs(path.side_force_mps2) > SLIPPING_MPS2
    )
    sink_mps, is_flat_out = estimate.velocity_mps[2], path.throttle == 1 or not supervisor.holds_pitch
    is_low = estimate.altitude_m < (1 - LOST_HEIGHT_SHARE) * path.altitude_command_m and sink_mps > 0
    is_spent = path.throttle == 1 and path.energy_rate_mps < -SPENT_SINK_MPS and supervisor.has_engine_fault
    is_diving = sink_mps > DIVING_SHARE * estimate.airspeed_mps
    is_upset = (is_low and (is_flat_out or supervisor.has_engine_fault)) or is_spent
    is_upset |= is_diving or abs(estimate.euler_rad[0]) > LOST_BANK_RAD
    supervisor.upset_s = clip(
        supervisor.upset_s + (is_upset + 3 * is_diving - (not is_upset)) * dt_s, 0.0, 1.1 * LOST_FOR_S
    )
    if supervisor.upset_s > LOST_FOR_S and not bus.mayday and not path.is_taking_off:
        if supervisor.has_surface_fault:
            bus.mayday = Mayday.NO_CONTROL
        elif supervisor.has_engine_fault:
            bus.mayday = Mayday.NO_THRUST
    elif bus.mayday == Mayday.NO_CONTROL and supervisor.upset_s == 0 and estimate.altitude_m > LOWEST_RECOVERY_M:
        bus.mayday = Mayday.NONE  # it has recovered, so it takes up the route again
