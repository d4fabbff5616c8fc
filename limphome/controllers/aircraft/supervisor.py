"""Decides, from each part's health, how an aircraft is flown on, and when it must come down.

A stuck surface is counted at its angle in the allocator, so the others work against it. The roll axis counts the
roll that a yawing moment gives once the sideslip has settled, which lets the rudder stand in for the ailerons
and the ailerons trim out a stuck rudder. A damaged propeller, or a rudder that drags, slows the flight.
A reversed or offset part is given the command that undoes that.

No belief alone brings it down: the aircraft must also fail to hold its height or its wings. It takes up the route
again when it can hold them, or when the belief is withdrawn.
"""

from typing import TYPE_CHECKING, Annotated

from limphome.controllers.aircraft.estimator import FlightEstimate
from limphome.controllers.aircraft.landing import can_wait
from limphome.controllers.aircraft.responses import Response
from limphome.controllers.aircraft.surfaces import PITCH, ROLL, YAW, SurfaceModel, share_left
from limphome.controllers.allocation import Allocator
from limphome.controllers.readings import reach_of
from limphome.core.compiled import inline
from limphome.core.maths import clip
from limphome.core.records import Floats, Record, Records
from limphome.dynamics.aircraft.performance import Performance, spare_throttle
from limphome.dynamics.bus import MAX_ACTUATORS, Bus, Mayday
from limphome.health import Condition, Health

if TYPE_CHECKING:  # it imports this module
    from limphome.controllers.aircraft.path import FlightPath

SLACK = (1e-5, 1e-6, 1e-2)  # roll, pitch, yaw: the rudder gives up its damping to keep the wings level
# A surface that serves two axes cannot serve both fully once its partner has failed.
ELEVON_PITCH_SLACK = 4e-5  # roll comes first, since pitch is stable without it
ELEVON_YAW_SLACK = 1e-5  # and a rudder that helped with each roll would set off the Dutch roll
RUDDERVATOR_PITCH_SLACK = 2e-2  # likewise, it must go on damping yaw
LEAST_PITCH = 0.05  # of the authority
LEAST_SHARE = 0.4  # a weak surface is counted as at least this strong, so that a wrong estimate cannot unsettle a loop
GENTLE_CLIMB_THROTTLE = 0.3  # what a damaged propeller is allowed beyond level flight
SAGGING_SHARE = 0.8  # of the route's height: below it no propeller is spared, and no engine's estimate is believed
DRAGGING_SHARE = 0.08  # of an axis's authority: a stuck surface that gives more is worth slowing down for
LOST_HEIGHT_SHARE = 0.5  # of the route's height: an aircraft that sinks so far below it cannot hold it
MARGINAL = 0.4  # of the thrust for level flight: an engine that lacks less is given until the aircraft sags
SPENT_SINK_MPS = 0.6  # of total energy, at full throttle
SURELY_SPENT_S, PICK_UP_S = 1.0, 5.0  # the least and the most that it waits for an engine before it turns to land
DIVING_SHARE = 0.5  # of the airspeed: sinking faster leaves no time to wait
LOWEST_RECOVERY_M, LOWEST_GO_AROUND_M = 15.0, 4.0
LOST_BANK_RAD, LOST_FOR_S = 1.2, 4.0


class FlightSupervisor(Record):
    is_at_ease: bool  # whether it last planned for a healthy aircraft
    direct_roll_share: float  # of the ailerons' authority, that is left
    upset_s: float  # how long the aircraft has been out of hand
    is_out_of_hand: bool  # from when that is too long, until it has recovered
    spent_s: float  # how long the engines have failed to hold its energy
    spare_throttle: float  # beyond level flight, by what is believed
    engine_count: int
    holds_pitch: bool
    holds_yaw: bool
    has_rudder: bool
    has_lone_elevon: bool  # whether the surface that rolls it is all that is left to pitch it
    has_lone_ruddervator: bool
    pitch_per_roll: float  # what comes with rolling by the surfaces that are left
    is_slow: bool  # whether to fly at the speed of least drag
    damps_dutch_roll: bool  # more than usual, since the rudder may have to roll the aircraft
    has_engine_fault: bool
    has_stuck_engine: bool
    spares_propeller: bool
    is_sagging: bool  # whether it is well below the route
    has_surface_fault: bool
    surfaces: Annotated[Records[SurfaceModel], MAX_ACTUATORS]
    throttle_limits: Annotated[Floats, MAX_ACTUATORS]
    responses: Annotated[Records[Response], MAX_ACTUATORS]  # by actuator


@inline
def is_faulty(condition: int) -> bool:
    return condition != Condition.HEALTHY and condition != Condition.SUSPECT


@inline
def replan_engines(supervisor: FlightSupervisor, performance: Performance, health: Records[Health]) -> None:
    supervisor.spare_throttle = 0.0
    supervisor.has_engine_fault = supervisor.has_stuck_engine = supervisor.spares_propeller = False
    gentle = min(performance.level_throttle + GENTLE_CLIMB_THROTTLE, 1.0) if supervisor.engine_count == 1 else 0.3
    for slot in range(supervisor.engine_count):
        belief = health[slot]
        is_stuck, is_damaged = belief.condition == Condition.STUCK, belief.condition == Condition.DAMAGED
        limit = supervisor.throttle_limits[slot] = gentle if is_damaged and not supervisor.is_sagging else 1.0
        most = belief.estimate if is_stuck else min(reach_of(belief, 0.0, 1.0, 1.0)[1], limit)
        share = belief.estimate if belief.condition == Condition.WEAK else 1.0
        supervisor.spare_throttle += spare_throttle(performance, most, share) / supervisor.engine_count
        supervisor.has_engine_fault |= is_faulty(belief.condition) and belief.condition != Condition.REVERSED
        supervisor.has_stuck_engine |= is_stuck
        supervisor.spares_propeller |= is_damaged


@inline
def replan_surfaces(supervisor: FlightSupervisor, allocator: Allocator) -> None:
    direct_roll = yaw = dragging = roll_squared = pitch_squared = coupling = 0.0
    supervisor.has_surface_fault, supervisor.damps_dutch_roll = False, supervisor.has_engine_fault
    has_lost_elevon = supervisor.has_lone_ruddervator = False
    for index in range(allocator.count):
        model, response = supervisor.surfaces[index], supervisor.responses[supervisor.engine_count + index]
        belief = response.assumed
        share = share_left(belief)
        for axis in range(3):
            allocator.each[index].effect[axis] = model.effect[axis] * (max(share, LEAST_SHARE) if share else 1.0)
        supervisor.has_surface_fault |= is_faulty(response.told)
        supervisor.damps_dutch_roll |= model.is_mirrored and response.told == Condition.SUSPECT
        supervisor.damps_dutch_roll |= is_faulty(response.told) and model.main_axis != YAW  # a rudder might feed it
        has_lost_elevon |= model.is_elevon and share < 1
        supervisor.has_lone_ruddervator |= model.is_ruddervator and share < LEAST_SHARE
        if belief.condition == Condition.STUCK and model.main_axis == YAW:
            dragging += model.effect[YAW] * belief.estimate
        reach_rad = share * model.travel_rad
        rolling, pitching = model.effect[ROLL] * reach_rad * (model.direct_roll > 0), model.effect[PITCH] * reach_rad
        direct_roll, yaw = direct_roll + share * model.direct_roll, yaw + abs(model.effect[YAW]) * reach_rad
        roll_squared, pitch_squared = roll_squared + rolling**2, pitch_squared + pitching**2
        coupling += rolling * pitching
    supervisor.damps_dutch_roll &= not supervisor.is_out_of_hand
    supervisor.direct_roll_share, supervisor.pitch_per_roll = direct_roll, coupling / max(roll_squared, 1e-9)
    pitch_squared -= has_lost_elevon * coupling * supervisor.pitch_per_roll  # what is left with the wings held level
    supervisor.holds_pitch, supervisor.holds_yaw = pitch_squared > LEAST_PITCH**2, yaw > 0.4
    supervisor.has_lone_elevon = has_lost_elevon and not supervisor.holds_pitch
    supervisor.is_slow = supervisor.spares_propeller or abs(dragging) > DRAGGING_SHARE
    allocator.slack[PITCH] = (
        ELEVON_PITCH_SLACK
        if has_lost_elevon
        else RUDDERVATOR_PITCH_SLACK
        if supervisor.has_lone_ruddervator
        else SLACK[PITCH]
    )
    allocator.slack[YAW] = ELEVON_YAW_SLACK if has_lost_elevon and supervisor.has_rudder else SLACK[YAW]


@inline
def watch_flight(
    supervisor: FlightSupervisor,
    estimate: FlightEstimate,
    path: "FlightPath",
    performance: Performance,
    bus: Bus,
    dt_s: float,
) -> None:
    """Give up the route when a known fault keeps the aircraft from holding its height or its wings, until it can."""
    supervisor.is_slow |= supervisor.has_engine_fault and path.lead.is_on  # ours slows by itself when power runs short
    _watch_attitude(supervisor, estimate, path, dt_s)
    _watch_energy(supervisor, path, performance, bus, dt_s)
    is_upset = supervisor.upset_s > LOST_FOR_S and not path.is_taking_off
    if bus.mayday == Mayday.NO_THRUST:
        if supervisor.spent_s == 0 and estimate.altitude_m > LOWEST_GO_AROUND_M:
            bus.mayday, supervisor.upset_s = Mayday.NONE, 0.0
    elif supervisor.spent_s > SURELY_SPENT_S and (
        supervisor.spent_s >= PICK_UP_S or not can_wait(path.landing, estimate, performance)
    ):
        bus.mayday, supervisor.spent_s = Mayday.NO_THRUST, PICK_UP_S
    elif bus.mayday == Mayday.NO_CONTROL:
        has_recovered = supervisor.upset_s == 0 and estimate.altitude_m > LOWEST_RECOVERY_M
        if has_recovered or not supervisor.has_surface_fault:
            bus.mayday = Mayday.NONE
    elif is_upset and supervisor.has_surface_fault and supervisor.is_sagging:
        bus.mayday = Mayday.NO_CONTROL
    elif is_upset and supervisor.has_engine_fault and supervisor.is_sagging:
        bus.mayday, supervisor.spent_s = Mayday.NO_THRUST, PICK_UP_S


@inline
def _watch_attitude(supervisor: FlightSupervisor, estimate: FlightEstimate, path: "FlightPath", dt_s: float) -> None:
    sink_mps, is_flat_out = estimate.velocity_mps[2], path.throttle == 1 or not supervisor.holds_pitch
    supervisor.is_sagging = estimate.altitude_m < SAGGING_SHARE * path.altitude_command_m
    is_low = estimate.altitude_m < (1 - LOST_HEIGHT_SHARE) * path.altitude_command_m and sink_mps > 0
    is_diving = sink_mps > DIVING_SHARE * estimate.airspeed_mps
    is_upset = is_low and (is_flat_out or supervisor.has_engine_fault)
    is_upset |= is_diving or abs(estimate.euler_rad[0]) > LOST_BANK_RAD
    change_s = (is_upset + 3 * is_diving - (not is_upset)) * dt_s
    supervisor.upset_s = clip(supervisor.upset_s + change_s, 0.0, 1.1 * LOST_FOR_S)
    supervisor.is_out_of_hand = supervisor.upset_s > (0.0 if supervisor.is_out_of_hand else LOST_FOR_S)


@inline
def _watch_energy(
    supervisor: FlightSupervisor, path: "FlightPath", performance: Performance, bus: Bus, dt_s: float
) -> None:
    """A faulty engine is judged by what it does when it is asked for much, since its diagnosis could be off."""
    is_asked = path.throttle == 1 or (supervisor.spare_throttle < 0 and path.throttle > performance.cruise_throttle)
    is_gliding = bus.mayday == Mayday.NO_THRUST
    is_far_short = supervisor.spare_throttle < -MARGINAL * (performance.level_throttle - performance.no_thrust_throttle)
    if is_asked and (is_gliding or is_far_short or supervisor.is_sagging):
        # on the route a slight loss is borne, and a glide ends only with a gain
        change = clip(-2 * path.energy_rate_mps / SPENT_SINK_MPS - (not is_gliding), -1.0, 1.0)
    else:
        change = 0.0 if is_gliding else -1.0
    supervisor.spent_s = clip(supervisor.spent_s + change * dt_s, 0.0, PICK_UP_S) * supervisor.has_engine_fault
