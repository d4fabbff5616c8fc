"""The boat's autopilot: line-of-sight guidance, a heading ANN-PID, a speed loop and allocation.

It aims at a point some way ahead on the route, and crabs into the estimated drift so that the track, not
the bow, follows the line. It slows for corners as much as its present yaw authority needs, and while the bow
is off its aim.
"""

import math

import numpy as np

from limphome.controllers.allocation import Allocator, allocate
from limphome.controllers.ann_pid import Pid, gain_channels, restart_pid, set_up_pid, step_pid
from limphome.controllers.boat.estimator import BoatEstimate, estimate_boat
from limphome.controllers.boat.probes import set_up_probe
from limphome.controllers.boat.steerage import judge_steerage, set_up_steerage
from limphome.controllers.boat.supervisor import (
    GENTLE_SPEED,
    LEAST_YAW,
    SURGE,
    YAW,
    BoatSupervisor,
    command_thruster,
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
from limphome.core.vectors import StoredVector
from limphome.dynamics.boat.file import Boat
from limphome.dynamics.bus import Bus
from limphome.health import Health

SLACK = (1e-4, 1e2, 1e-7)  # surge, sway, yaw: steering comes first, then speed, and sway hardly counts
HEADING_BAND_RAD = math.radians(1)
SPEED_RESPONSE_S = 2.7
SLOWING_ERROR_RAD = 0.55  # a heading error that halves the speed
LARGEST_CRAB = 0.85  # the sine of the angle
CORNER_CUT_LENGTHS = 0.2
SLOWEST_CORNER_MPS = 0.3
BRAKING_SHARE = 0.2  # of full thrust
LOOKAHEAD_LENGTHS = 0.55  # at least; under way, what it covers in LOOKAHEAD_S and in turning LOOKAHEAD_RAD
LOOKAHEAD_S, LOOKAHEAD_RAD = 1.6, 0.6
CIRCLING_SHARE = 0.5  # of the best rate of turn
RETURN_S = 4.0  # a boat that is off its station heads back at its distance in this time


class HullModel(Record):
    length_m: float
    mass_kg: float  # with the added mass in surge
    surge_damping: float
    surge_drag: float
    yaw_damping: float
    yaw_drag: float
    best_surge_n: float
    best_yaw_nm: float


class BoatAutopilot(Record):
    route_speed_mps: float
    yaw_command_rad: float
    turn_command_radps: float
    speed_command_mps: float
    speed_integral_n: float
    is_returning: bool  # to its station
    headway_mps: float  # along the course
    water_speed_mps: float
    yaw_error_rad: float
    surge_shortfall_n: float
    yaw_shortfall_nm: float
    demand: StoredVector  # surge, sway and yaw, as shares of the best
    model: HullModel
    estimate: BoatEstimate
    progress: RouteProgress
    heading_pid: Pid
    supervisor: BoatSupervisor
    allocator: Allocator


def heading_response_s(vehicle: Boat) -> float:
    """About the quickest that the heading can follow, given the thrusters' lag and their strength."""
    inertia_kgm2 = vehicle.hull.yaw_inertia_kgm2 + vehicle.hull.added_inertia_kgm2
    lag_s = max(each.lag_s + each.delay_s for each in vehicle.thrusters) + vehicle.sensor_of("gyro").latency_s
    return max(2 * lag_s, 0.4 * math.sqrt(inertia_kgm2 / vehicle.greatest_effort[YAW]), 0.3)


def heading_gains(vehicle: Boat) -> list[float]:
    """The file's gains, or those that damp the hull's yaw critically at that response time."""
    if vehicle.autopilot.heading_gains:
        return vehicle.autopilot.heading_gains
    inertia = (vehicle.hull.yaw_inertia_kgm2 + vehicle.hull.added_inertia_kgm2) / vehicle.greatest_effort[YAW]
    response_s = heading_response_s(vehicle)
    kp = inertia / response_s**2
    return [kp, kp / (10 * response_s), 2 * inertia / response_s]


def set_up_boat_autopilot(
    pilot: BoatAutopilot, vehicle: Boat, legs: Records[Leg], speed_mps: float, learns: bool
) -> None:
    hull, best, start = vehicle.hull, vehicle.greatest_effort, legs[0]
    fill(pilot, route_speed_mps=speed_mps, water_speed_mps=speed_mps)
    fill(pilot["model"], length_m=hull.length_m, mass_kg=hull.mass_kg + hull.added_mass_surge_kg)
    fill(pilot["model"], surge_damping=hull.surge_damping_nspm, surge_drag=hull.surge_drag_ns2pm2)
    fill(pilot["model"], yaw_damping=hull.yaw_damping_nms, yaw_drag=hull.yaw_drag_nms2)
    fill(pilot["model"], best_surge_n=best[SURGE], best_yaw_nm=best[YAW])
    pilot["yaw_command_rad"] = math.atan2(start["east"], start["north"])
    fill(pilot["estimate"], north_m=start["north_m"], east_m=start["east_m"], yaw_rad=pilot["yaw_command_rad"])
    connect_sensors(pilot["estimate"], vehicle, "gps", "compass", "gyro")
    start_route(pilot["progress"], legs)
    set_up_pid(pilot["heading_pid"], heading_gains(vehicle), HEADING_BAND_RAD, heading_response_s(vehicle), learns)
    fill(pilot["allocator"], count=len(vehicle.thrusters), slack=SLACK)
    can_reverse = all(thruster.max_astern_rpm for thruster in vehicle.thrusters)
    fill(pilot["supervisor"], gentle_speed=GENTLE_SPEED, turns_under_way=not can_reverse)
    pilot["supervisor"]["first_tachometer"] = vehicle.channel_of("shaft_speed")
    pilot["supervisor"]["first_tachometer_slot"] = vehicle.slots[vehicle.sensor_of("tachometer").name]
    best_turn_radps = steady_speed(best[YAW], hull.yaw_damping_nms, hull.yaw_drag_nms2)
    set_up_steerage(pilot["supervisor"]["steerage"], min(best_turn_radps, 2.0), speed_mps)
    for slot, thruster in enumerate(vehicle.thrusters):
        set_up_probe(pilot["supervisor"]["probes"][slot], vehicle.actuators[slot], slot)
        ahead = thruster.thrust_per_radps2(hull.water_density_kgpm3)
        astern, limits_n = ahead * thruster.astern_thrust_ratio, vehicle.thrust_limits_n(thruster)
        effect = thruster.effect / best[[SURGE, SURGE, YAW]]
        pilot["supervisor"]["thrusters"][slot] = (ahead, astern, *limits_n, thruster.kill_switch, False, effect)


def boat_autopilot_channels(pilots: Records[BoatAutopilot], vehicle: Boat) -> dict[str, np.ndarray]:
    """The fields that a trace shows, by channel name."""
    names = ("yaw_command_rad", "yaw_error_rad", "speed_command_mps", "surge_shortfall_n", "yaw_shortfall_nm")
    settings = pilots["allocator"]["each"]["setting"]
    thrusts = {f"{each.name}.thrust_command_n": settings[:, slot] for slot, each in enumerate(vehicle.thrusters)}
    values = pilots["supervisor"]["probes"]["value"]
    probes = {f"{each.name}.probe_radps": values[:, slot] for slot, each in enumerate(vehicle.thrusters)}
    return {name: pilots[name] for name in names} | thrusts | probes | gain_channels(pilots["heading_pid"], "heading")


@inline
def guide_boat(pilot: BoatAutopilot, bus: Bus, health: Records[Health], legs: Records[Leg]) -> None:
    estimate, allocator = pilot.estimate, pilot.allocator
    estimate_boat(estimate, bus, health, _expected_surge_mps2(pilot, bus))
    blind_s = bus.t_s - min(estimate.gps.last_s, max(estimate.compass.last_s, estimate.gyro.last_s))
    supervise_boat(pilot.supervisor, allocator, bus, health, pilot.headway_mps, blind_s)
    planned_mps = _follow_route(pilot, legs, bus.dt_s)
    error_rad = pilot.yaw_error_rad = wrap(pilot.yaw_command_rad - estimate.yaw_rad)
    pilot.speed_command_mps = 0.0 if bus.mayday else planned_mps / (1 + (error_rad / SLOWING_ERROR_RAD) ** 2)
    if pilot.supervisor.has_fault and not bus.mayday:
        judge_steerage(pilot.supervisor.steerage, error_rad, estimate.yaw_rate_radps, pilot.headway_mps, bus.dt_s)


@inline
def _expected_surge_mps2(pilot: BoatAutopilot, bus: Bus) -> float:
    """For dead reckoning: the thrust that was last given, less the hull's drag."""
    model, speed_mps = pilot.model, pilot.estimate.reckoned_mps
    thrust_n = 0.0 if bus.mayday else pilot.demand[SURGE] * model.best_surge_n - pilot.surge_shortfall_n
    return (thrust_n - (model.surge_damping + model.surge_drag * abs(speed_mps)) * speed_mps) / model.mass_kg


@inline
def hold_boat(pilot: BoatAutopilot, bus: Bus) -> None:
    """From the heading and the speed that are asked for, to shares of the best yaw moment and surge force."""
    error_rad = wrap(pilot.yaw_command_rad - pilot.estimate.yaw_rad)
    error_radps = pilot.turn_command_radps - pilot.estimate.yaw_rate_radps
    blocked = pilot.yaw_shortfall_nm if abs(pilot.yaw_shortfall_nm) > 0.01 * pilot.model.best_yaw_nm else 0.0
    pilot.demand[YAW] = step_pid(pilot.heading_pid, error_rad, error_radps, blocked, bus.dt_s)
    pilot.demand[SURGE] = _hold_speed(pilot, bus.dt_s)
    if bus.mayday:  # so that it starts afresh when that is lifted
        restart_pid(pilot.heading_pid)
        pilot.speed_integral_n = 0.0


@inline
def _follow_route(pilot: BoatAutopilot, legs: Records[Leg], dt_s: float) -> float:
    """Set the heading for the line of sight, and return the speed for the coming corners."""
    estimate, model = pilot.estimate, pilot.model
    moment_nm = max(pilot.supervisor.yaw_authority, LEAST_YAW) * model.best_yaw_nm
    best_turn_radps = min(steady_speed(moment_nm, model.yaw_damping, model.yaw_drag), 2.0)
    lookahead_s = LOOKAHEAD_S + LOOKAHEAD_RAD / best_turn_radps
    lookahead_m = max(LOOKAHEAD_LENGTHS * model.length_m, lookahead_s * length(estimate.surge_mps, estimate.sway_mps))
    progress = pilot.progress
    track(progress, legs, (estimate.north_m, estimate.east_m, 0.0), lookahead_m, dt_s)
    leg = legs[progress.leg]
    pilot.route_speed_mps = leg.speed_mps
    if leg.action == Action.HOLD and progress.is_staying:
        return _hold_station(pilot, leg, dt_s)
    if is_circling(progress, leg, estimate.north_m, estimate.east_m):  # along the tangent
        aim_m = point_round(progress, length(leg.radius_m, lookahead_m), math.atan(lookahead_m / leg.radius_m))
        _steer_course(pilot, math.atan2(aim_m[1] - estimate.east_m, aim_m[0] - estimate.north_m), dt_s)
        return min(leg.speed_mps, CIRCLING_SHARE * best_turn_radps * abs(leg.radius_m))
    aim_north_m, aim_east_m, _ = point_ahead(progress, legs, lookahead_m)
    _steer_course(pilot, math.atan2(aim_east_m - estimate.east_m, aim_north_m - estimate.north_m), dt_s)
    cut_m, braking_mps2 = (CORNER_CUT_LENGTHS * model.length_m, BRAKING_SHARE * model.best_surge_n / model.mass_kg)
    cornering_mps = corner_speed_mps(progress, legs, best_turn_radps, cut_m, braking_mps2)
    return max(cornering_mps, min(pilot.route_speed_mps, SLOWEST_CORNER_MPS))


@inline
def _hold_station(pilot: BoatAutopilot, leg: Leg, dt_s: float) -> float:
    """Lie at the heading that is asked for, and go back whenever half the acceptance radius off. Returns the speed."""
    north_m, east_m, _ = end_of(pilot.progress)
    north_m, east_m = north_m - pilot.estimate.north_m, east_m - pilot.estimate.east_m
    distance_m = length(north_m, east_m)
    pilot.is_returning = distance_m > leg.acceptance_m * (0.25 if pilot.is_returning else 0.5)
    if pilot.is_returning:
        _steer_course(pilot, math.atan2(east_m, north_m), dt_s)
        return min(leg.speed_mps, distance_m / RETURN_S)
    pilot.turn_command_radps = 0.0
    if not math.isnan(leg.heading_rad):
        pilot.yaw_command_rad = wrap(leg.heading_rad)
    return 0.0


@inline
def _steer_course(pilot: BoatAutopilot, course_rad: float, dt_s: float) -> None:
    """Set the heading that carries the boat, drift and all, along this course."""
    estimate = pilot.estimate
    drift = estimate.drift_north_mps, estimate.drift_east_mps
    _, cross_drift_mps = rotate(*drift, math.cos(course_rad), -math.sin(course_rad))
    following_mps, _ = rotate(*drift, math.cos(estimate.yaw_rad), -math.sin(estimate.yaw_rad))
    pilot.water_speed_mps = approach(pilot.water_speed_mps, estimate.surge_mps - following_mps, dt_s, 20.0)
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
    push_n = model.mass_kg / SPEED_RESPONSE_S * error_mps
    if pilot.allocator.shortfall[SURGE] * error_mps < 1e-3:
        pilot.speed_integral_n += push_n * dt_s / (6 * SPEED_RESPONSE_S)
    drag_n = (model.surge_damping + model.surge_drag * command_mps) * command_mps
    return (drag_n + push_n + pilot.speed_integral_n) / model.best_surge_n


@inline
def command_thrusters(pilot: BoatAutopilot, bus: Bus, health: Records[Health]) -> None:
    allocator = pilot.allocator
    if not bus.mayday:
        surge, turn = pilot.demand[SURGE], pilot.demand[YAW]
        # Any more moment than the boat has on the spot would come with speed, and at speed a hull skids.
        possible_turn = clip(turn, -pilot.supervisor.yaw_authority, pilot.supervisor.yaw_authority)
        allocate(allocator, (surge, 0.0, possible_turn))
        pilot.surge_shortfall_n = allocator.shortfall[SURGE] * pilot.model.best_surge_n
        pilot.yaw_shortfall_nm = (allocator.shortfall[YAW] + turn - possible_turn) * pilot.model.best_yaw_nm
    for slot in range(allocator.count):
        if bus.mayday:
            allocator.each[slot].setting = 0.0
        command_thruster(pilot.supervisor, slot, allocator.each[slot].setting, bus)
