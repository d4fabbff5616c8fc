"""The boat's autopilot: line-of-sight guidance, a heading ANN-PID, speed or position loops, and allocation.

It aims at a point some way ahead on the route, and crabs into the estimated drift so that the track, not
the bow, follows the line. It slows for corners as much as its present yaw authority needs, and while the bow
is off its aim, unless it steers only while it is driven.
"""

import math

import numpy as np

from limphome.controllers.ann_pid import Pid, gain_channels, restart_pid, step_pid, train_pid
from limphome.controllers.boat.allocation import ThrustAllocator, follow_plan, has_gear, replan, steers_thrust
from limphome.controllers.boat.design import SLACK, HullModel, design_autopilot
from limphome.controllers.boat.estimator import BoatEstimate, estimate_boat
from limphome.controllers.boat.station import (
    StationKeeper,
    observe_station,
    station_forces,
    station_heading_rad,
)
from limphome.controllers.boat.steerage import judge_steerage
from limphome.controllers.boat.supervisor import (
    LEAST_SURGE,
    LEAST_YAW,
    BoatSupervisor,
    command_actuators,
    supervise_boat,
)
from limphome.controllers.guidance import (
    Action,
    Leg,
    RouteProgress,
    corner_speed_mps,
    end_of,
    is_circling,
    point_ahead,
    point_round,
    start_route,
    track,
)
from limphome.controllers.sensor_port import connect_sensors
from limphome.core.compiled import inline
from limphome.core.maths import approach, clip, length, rotate, steady_speed, wrap
from limphome.core.records import Record, Records, fill
from limphome.core.vectors import ZERO, StoredVector, add, load, store
from limphome.dynamics.boat.file import Boat
from limphome.dynamics.boat.hull import SURGE, SWAY, YAW
from limphome.dynamics.bus import Bus, Mayday
from limphome.health import Health

SWAY_SLACK = 1e-3  # when sway is asked for, it comes after yaw and surge
WASH_SLACK = 1e-9
STEADYING_SWAY = 0.1  # of the best surge force: with more, steerable thrusters check the skid
SWAY_RESPONSE_S = 4.0
SLOWING_ERROR_RAD = 0.55  # a heading error that halves the speed
LARGEST_CRAB = 0.85  # the sine of the angle
CORNER_CUT_LENGTHS = 0.2
SLOWEST_CORNER_MPS = 0.3
BRAKING_SHARE = 0.2  # of full thrust
STEERAGE_SHARE = 0.6  # of the hull's drag: the least thrust of a boat that steers only while it is driven
KICK_GAIN, KICK_LAG_S, KICK_SPEED_SHARE = 3.0, 2.0, 0.3
COASTING_S, STOPPED_MPS = 8.0, 0.1  # a boat that has lost its steering waits this long for it, and then brakes to this
LOOKAHEAD_LENGTHS = 0.55  # at least; under way, what it covers in LOOKAHEAD_S and in turning LOOKAHEAD_RAD
LOOKAHEAD_S, LOOKAHEAD_RAD = 1.6, 0.6
LOOKAHEAD_SKIDS, SKIDDING_RAD = 0.6, 0.5  # a hull that skids is turned by at most this in the time of its skid
CIRCLING_SHARE = 0.5  # of the best rate of turn


class BoatAutopilot(Record):
    route_speed_mps: float
    yaw_command_rad: float
    turn_command_radps: float
    speed_command_mps: float
    speed_integral_n: float
    keeps_way: bool  # since it steers only while it is driven
    holds_sway: bool  # under way, with its steerable thrusters
    headway_mps: float  # along the course
    drift_north_mps: float  # that which it crabs into
    drift_east_mps: float
    water_speed_mps: float
    flow_mps: float  # the speed through the water, unfiltered
    kick: float
    is_braking: bool
    yaw_error_rad: float
    surge_shortfall_n: float
    yaw_shortfall_nm: float
    demand: StoredVector  # surge, sway and yaw, as shares of the best
    given: StoredVector  # what has been allocated of that
    model: HullModel
    estimate: BoatEstimate
    progress: RouteProgress
    heading_pid: Pid
    station: StationKeeper
    supervisor: BoatSupervisor
    allocator: ThrustAllocator


def set_up_boat_autopilot(
    pilot: BoatAutopilot, vehicle: Boat, legs: Records[Leg], speed_mps: float, learns: bool
) -> None:
    start = legs[0]
    fill(pilot, route_speed_mps=speed_mps, water_speed_mps=speed_mps)
    fill(pilot, **design_autopilot(vehicle, speed_mps, learns))
    pilot["yaw_command_rad"] = math.atan2(start["east"], start["north"])
    fill(pilot["estimate"], north_m=start["north_m"], east_m=start["east_m"], yaw_rad=pilot["yaw_command_rad"])
    connect_sensors(pilot["estimate"], vehicle, "gps", "compass", "gyro")
    start_route(pilot["progress"], legs)


def boat_autopilot_channels(pilots: Records[BoatAutopilot], vehicle: Boat) -> dict[str, np.ndarray]:
    """The fields that a trace shows, by channel name."""
    names = ("yaw_command_rad", "yaw_error_rad", "speed_command_mps", "surge_shortfall_n", "yaw_shortfall_nm")
    channels = {name: pilots[name] for name in names} | gain_channels(pilots["heading_pid"], "heading")
    channels |= {"holding": pilots["station"]["holding"]} | {
        f"{name}_error_m": pilots["station"]["error_m"][:, axis] for name, axis in (("surge", SURGE), ("sway", SWAY))
    }
    probes = pilots["supervisor"]["parts"]["probe"]["value"]
    for slot, part in enumerate(vehicle.actuators):
        channels[part.command_channel.replace(".command_", ".probe_")] = probes[:, slot]
        if part.propeller:
            channels[f"{part.name}.thrust_command_n"] = pilots["allocator"]["thrusters"]["thrust_n"][:, slot]
    return channels


@inline
def guide_boat(pilot: BoatAutopilot, bus: Bus, health: Records[Health], legs: Records[Leg]) -> None:
    estimate, allocator = pilot.estimate, pilot.allocator
    estimate_boat(estimate, bus, health, _expected_surge_mps2(pilot, bus))
    blind_s = bus.t_s - min(estimate.gps.last_s, max(estimate.compass.last_s, estimate.gyro.last_s))
    supervise_boat(pilot.supervisor, allocator, bus, health, pilot.headway_mps / pilot.route_speed_mps, blind_s)
    planned_mps = _follow_route(pilot, legs, bus.dt_s)
    error_rad = pilot.yaw_error_rad = wrap(pilot.yaw_command_rad - estimate.yaw_rad)
    slowing = 1.0 if pilot.keeps_way else 1 + (error_rad / SLOWING_ERROR_RAD) ** 2
    pilot.speed_command_mps = 0.0 if bus.mayday else planned_mps / slowing
    if pilot.supervisor.has_fault and not bus.mayday and not pilot.station.holding:
        is_stalled = pilot.given[SURGE] < min(LEAST_SURGE, pilot.demand[SURGE] / 2)
        judge_steerage(
            pilot.supervisor.steerage, error_rad, estimate.yaw_rate_radps, pilot.headway_mps, is_stalled, bus.dt_s
        )


@inline
def _expected_surge_mps2(pilot: BoatAutopilot, bus: Bus) -> float:
    """For dead reckoning: the thrust that was last given, less the hull's drag."""
    model, speed_mps = pilot.model, pilot.estimate.reckoned_mps
    thrust_n = 0.0 if bus.mayday else pilot.demand[SURGE] * model.best_surge_n - pilot.surge_shortfall_n
    return (thrust_n - (model.surge_damping + model.surge_drag * abs(speed_mps)) * speed_mps) / model.mass_kg


@inline
def hold_boat(pilot: BoatAutopilot, bus: Bus) -> None:
    """From the heading and the speed or station that are asked for, to shares of the best forces and moment."""
    error_rad = wrap(pilot.yaw_command_rad - pilot.estimate.yaw_rad)
    error_radps = pilot.turn_command_radps - pilot.estimate.yaw_rate_radps
    shortfall = pilot.yaw_shortfall_nm / pilot.model.best_yaw_nm
    blocked = shortfall if abs(shortfall) > 0.01 else 0.0
    if not pilot.station.holding:  # on station, its heading follows its position and so teaches nothing
        train_pid(pilot.heading_pid, pilot.yaw_command_rad, pilot.estimate.yaw_rate_radps, blocked, bus.dt_s)
    pilot.demand[YAW] = step_pid(pilot.heading_pid, error_rad, error_radps, blocked, bus.dt_s)
    if pilot.station.holding:
        forces = station_forces(pilot.station, pilot.estimate.yaw_rad, pilot.route_speed_mps)
        pilot.demand[SURGE], pilot.demand[SWAY], pilot.speed_integral_n = forces[SURGE], forces[SWAY], 0.0
    else:
        pilot.demand[SURGE], pilot.demand[SWAY] = _hold_speed(pilot, bus.dt_s), _check_skid(pilot)
    if pilot.supervisor.authority.needs_way and not steers_thrust(pilot.allocator):
        pilot.demand[SURGE] += _kick_ahead(pilot, bus.dt_s)
    if bus.mayday:  # so that it starts afresh when that is lifted
        restart_pid(pilot.heading_pid)
        pilot.speed_integral_n = 0.0


@inline
def _follow_route(pilot: BoatAutopilot, legs: Records[Leg], dt_s: float) -> float:
    """Set the heading for the line of sight, and return the speed for the coming corners."""
    estimate, model, authority = pilot.estimate, pilot.model, pilot.supervisor.authority
    pilot.holds_sway = steers_thrust(pilot.allocator) and authority.sway > STEADYING_SWAY
    moment_nm = max(authority.yaw, LEAST_YAW) * model.best_yaw_nm
    best_turn_radps = min(steady_speed(moment_nm, model.yaw_damping, model.yaw_drag), model.quickest_turn_radps)
    lookahead_s = LOOKAHEAD_S + LOOKAHEAD_RAD / best_turn_radps
    lookahead_s = lookahead_s if pilot.holds_sway else max(lookahead_s, LOOKAHEAD_SKIDS * model.skid_s)
    lookahead_m = max(LOOKAHEAD_LENGTHS * model.length_m, lookahead_s * length(estimate.surge_mps, estimate.sway_mps))
    progress = pilot.progress
    track(progress, legs, (estimate.north_m, estimate.east_m, 0.0), lookahead_m, dt_s)
    leg = legs[progress.leg]
    pilot.route_speed_mps, pilot.keeps_way = leg.speed_mps, authority.needs_way and leg.action != Action.HOLD
    if leg.action == Action.HOLD and progress.is_staying:
        _aim_on_station(pilot, leg, dt_s)
        return 0.0
    pilot.station.holding = pilot.station.error_m[SURGE] = pilot.station.error_m[SWAY] = 0.0
    if is_circling(progress, leg, estimate.north_m, estimate.east_m):  # along the tangent
        aim_m = point_round(progress, length(leg.radius_m, lookahead_m), math.atan(lookahead_m / leg.radius_m))
        _steer_course(pilot, math.atan2(aim_m[1] - estimate.east_m, aim_m[0] - estimate.north_m), dt_s)
        return min(leg.speed_mps, CIRCLING_SHARE * best_turn_radps * abs(leg.radius_m))
    aim_north_m, aim_east_m, _ = point_ahead(progress, legs, lookahead_m)
    _steer_course(pilot, math.atan2(aim_east_m - estimate.east_m, aim_north_m - estimate.north_m), dt_s)
    cut_m, braking_mps2 = (CORNER_CUT_LENGTHS * model.length_m, BRAKING_SHARE * model.best_surge_n / model.mass_kg)
    if pilot.keeps_way:  # it would turn no tighter for going slower
        return leg.speed_mps
    if model.skid_s and not pilot.holds_sway:
        best_turn_radps = min(best_turn_radps, SKIDDING_RAD / model.skid_s)
    cornering_mps = corner_speed_mps(progress, legs, best_turn_radps, cut_m, braking_mps2)
    return max(cornering_mps, min(pilot.route_speed_mps, SLOWEST_CORNER_MPS))


@inline
def _aim_on_station(pilot: BoatAutopilot, leg: Leg, dt_s: float) -> None:
    station, (north_m, east_m, _), sway = pilot.station, end_of(pilot.progress), pilot.supervisor.authority.sway
    missed = pilot.allocator.slewing.shortfall
    observe_station(
        station,
        pilot.estimate,
        (north_m, east_m),
        (pilot.given[SURGE], pilot.given[SWAY]),
        (missed[SURGE], missed[SWAY]),
        dt_s,
    )
    is_short = abs(pilot.demand[SWAY]) > sway or abs(station.error_m[SWAY]) > 3 * station.yielding_m
    pilot.yaw_command_rad = station_heading_rad(station, pilot.estimate.yaw_rad, leg.heading_rad, sway, is_short, dt_s)
    pilot.turn_command_radps, pilot.flow_mps = 0.0, pilot.estimate.surge_mps
    pilot.headway_mps = leg.speed_mps  # none is wanted, so none is lacking


@inline
def _steer_course(pilot: BoatAutopilot, course_rad: float, dt_s: float) -> None:
    """Set the heading that carries the boat, drift and all, along this course."""
    estimate = pilot.estimate
    pilot.drift_north_mps = approach(pilot.drift_north_mps, estimate.drift_north_mps, dt_s, pilot.model.drift_lag_s)
    pilot.drift_east_mps = approach(pilot.drift_east_mps, estimate.drift_east_mps, dt_s, pilot.model.drift_lag_s)
    drift = pilot.drift_north_mps, pilot.drift_east_mps
    _, cross_drift_mps = rotate(*drift, math.cos(course_rad), -math.sin(course_rad))
    following_mps, _ = rotate(*drift, math.cos(estimate.yaw_rad), -math.sin(estimate.yaw_rad))
    pilot.flow_mps = estimate.surge_mps - following_mps
    pilot.water_speed_mps = approach(pilot.water_speed_mps, pilot.flow_mps, dt_s, 20.0)
    crab = cross_drift_mps / max(pilot.water_speed_mps, 0.3 * pilot.route_speed_mps)
    command_rad = wrap(course_rad - math.asin(clip(crab, -LARGEST_CRAB, LARGEST_CRAB)))
    turn_radps = clip(wrap(command_rad - pilot.yaw_command_rad) / dt_s, -0.5, 0.5)
    pilot.turn_command_radps = approach(pilot.turn_command_radps, turn_radps, dt_s, pilot.heading_pid.response_s)
    pilot.yaw_command_rad = command_rad
    bow_to_course_rad = course_rad - estimate.yaw_rad
    headway_mps = estimate.surge_mps * math.cos(bow_to_course_rad) + estimate.sway_mps * math.sin(bow_to_course_rad)
    pilot.headway_mps = approach(pilot.headway_mps, headway_mps, dt_s, 3.0)


@inline
def _hold_speed(pilot: BoatAutopilot, dt_s: float) -> float:
    """The share of full thrust for the speed over the ground: the hull's known drag, and PI for the rest."""
    model, estimate, command_mps = pilot.model, pilot.estimate, pilot.speed_command_mps
    error_mps = command_mps - math.copysign(length(estimate.surge_mps, estimate.sway_mps), estimate.surge_mps)
    push_n = model.mass_kg / model.speed_response_s * error_mps
    drag_n = (model.surge_damping + model.surge_drag * command_mps) * command_mps
    if pilot.keeps_way and push_n + pilot.speed_integral_n < (STEERAGE_SHARE - 1) * drag_n:
        return STEERAGE_SHARE * drag_n / model.best_surge_n
    if pilot.allocator.shortfall[SURGE] * error_mps < 1e-3:
        pilot.speed_integral_n += push_n * dt_s / (6 * model.speed_response_s)
    return (drag_n + push_n + pilot.speed_integral_n) / model.best_surge_n


@inline
def _kick_ahead(pilot: BoatAutopilot, dt_s: float) -> float:
    """More thrust, for the sake of its wash, while the rudders fall short. It fades as the boat gathers speed."""
    lacking = abs(pilot.yaw_shortfall_nm) / pilot.model.best_yaw_nm
    excess = (pilot.estimate.surge_mps - pilot.speed_command_mps) / (KICK_SPEED_SHARE * pilot.route_speed_mps)
    pilot.kick = approach(pilot.kick, min(KICK_GAIN * lacking, 1.0) * clip(1 - excess, 0.0, 1.0), dt_s, KICK_LAG_S)
    return pilot.kick


@inline
def _check_skid(pilot: BoatAutopilot) -> float:
    """The share of full thrust that carries the hull round a turn, and damps its sway."""
    if not pilot.holds_sway:
        return 0.0
    model, estimate = pilot.model, pilot.estimate
    wanted_mps2 = estimate.surge_mps * estimate.yaw_rate_radps - estimate.sway_mps / SWAY_RESPONSE_S
    return model.mass_kg * wanted_mps2 / model.best_surge_n


@inline
def allocate_boat(pilot: BoatAutopilot, bus: Bus, health: Records[Health]) -> None:
    allocator, authority, model = pilot.allocator, pilot.supervisor.authority, pilot.model
    surge, sway, turn = pilot.demand[SURGE], pilot.demand[SWAY], pilot.demand[YAW]
    pilot.is_braking = bus.mayday == Mayday.NO_STEERING and _must_brake(pilot, bus.dt_s)
    if pilot.is_braking:
        surge, sway, turn = -2 * BRAKING_SHARE, 0.0, 0.0
    is_stopped = bus.mayday != Mayday.NONE and not pilot.is_braking
    store(pilot.given, ZERO)
    if not is_stopped:
        # Any more moment than the boat has on the spot would come with speed, and at speed a hull skids.
        most = 1.0 if authority.needs_way else authority.yaw
        possible = surge, clip(sway, -authority.sway, authority.sway), clip(turn, -most, most)
        allocator.bias = pilot.station.holding * pilot.station.bias
        allocator.planner.slack[SWAY] = SWAY_SLACK if possible[SWAY] else SLACK[SWAY]
        if has_gear(allocator):  # to throttle back for the sake of a turn would take the wash off the rudders
            allocator.planner.slack[SURGE] = (
                WASH_SLACK if authority.needs_way and not steers_thrust(allocator) else SLACK[SURGE]
            )
        replan(allocator, possible, pilot.flow_mps, bus.dt_s)
        follow_plan(allocator, possible, bus.dt_s)
        store(pilot.given, add(possible, load(allocator.shortfall), -1.0))
        pilot.surge_shortfall_n = allocator.shortfall[SURGE] * model.best_surge_n
        pilot.yaw_shortfall_nm = (allocator.shortfall[YAW] + turn - possible[YAW]) * model.best_yaw_nm
    command_actuators(pilot.supervisor, allocator, bus, is_stopped)


@inline
def _must_brake(pilot: BoatAutopilot, dt_s: float) -> bool:
    """Once, since a hull with a jammed rudder would coast on in a circle."""
    is_due = pilot.is_braking != 0 or 0 <= pilot.supervisor.mayday_s - COASTING_S < dt_s
    return is_due and has_gear(pilot.allocator) and pilot.estimate.surge_mps > STOPPED_MPS
