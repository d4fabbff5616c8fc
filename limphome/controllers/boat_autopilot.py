"""The boat's autopilot: line-of-sight guidance, a heading ANN-PID, a speed loop and allocation.

It aims at a point some way ahead on the route, and crabs into the estimated drift so that the track, not
the bow, follows the line. It slows while the bow is off its aim, which keeps corners tight.
"""

import math

import numpy as np

from limphome.compiled import Record, fill, inline, record
from limphome.controllers.allocation import ALLOCATOR, allocate
from limphome.controllers.ann_pid import PID, gain_channels, set_up_pid, step_pid
from limphome.controllers.boat_navigation import BOAT_ESTIMATE, estimate_boat
from limphome.controllers.boat_supervisor import BOAT_SUPERVISOR, GENTLE_SPEED, SURGE, YAW, supervise_boat
from limphome.controllers.guidance import PROGRESS, point_ahead, track
from limphome.dynamics.boat_file import Boat
from limphome.maths import approach, clip, length, rotate, wrap

SLACK = (1e-4, 1e2, 1e-7)  # surge, sway, yaw: steering comes first, then speed, and sway hardly counts
HEADING_BAND_RAD = math.radians(1)
SPEED_RESPONSE_S = 2.0
SLOWING_ERROR_RAD = 0.5  # a heading error that halves the speed
LARGEST_CRAB = 0.85  # the sine of the angle

BOAT_AUTOPILOT = record(
    "speed_mps lookahead_m surge_mass_kg surge_damping surge_drag best_surge_n best_yaw_nm "
    "yaw_command_rad turn_command_radps speed_command_mps speed_integral_n headway_mps water_speed_mps "
    "surge_shortfall_n yaw_shortfall_nm",
    estimate=BOAT_ESTIMATE,
    progress=PROGRESS,
    heading_pid=PID,
    supervisor=BOAT_SUPERVISOR,
    allocator=ALLOCATOR,
)


def lookahead_m(vehicle: Boat, speed_mps: float) -> float:
    return vehicle.autopilot.lookahead_m or max(vehicle.hull.length_m, 4 * speed_mps)


def heading_response_s(vehicle: Boat) -> float:
    """About the quickest that the heading can follow, given the thrusters' lag and their strength."""
    inertia_kgm2 = vehicle.hull.yaw_inertia_kgm2 + vehicle.hull.added_inertia_kgm2
    lag_s = max(thruster.lag_s for thruster in vehicle.thrusters)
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
    pilot: Record, vehicle: Boat, legs: np.ndarray, speed_mps: float, learns: bool
) -> None:
    hull, best, start = vehicle.hull, vehicle.greatest_effort, legs[0]
    fill(pilot, speed_mps=speed_mps, lookahead_m=lookahead_m(vehicle, speed_mps))
    fill(pilot, surge_damping=hull.surge_damping_nspm, surge_drag=hull.surge_drag_ns2pm2)
    fill(
        pilot,
        surge_mass_kg=hull.mass_kg + hull.added_mass_surge_kg,
        best_surge_n=best[SURGE],
        best_yaw_nm=best[YAW],
    )
    pilot["yaw_command_rad"] = math.atan2(start["east"], start["north"])
    fill(
        pilot["estimate"], north_m=start["north_m"], east_m=start["east_m"], yaw_rad=pilot["yaw_command_rad"]
    )
    pilot["progress"]["last_leg"] = len(legs) - 1
    set_up_pid(
        pilot["heading_pid"], heading_gains(vehicle), HEADING_BAND_RAD, heading_response_s(vehicle), learns
    )
    fill(pilot["allocator"], count=len(vehicle.thrusters), slack=SLACK)
    pilot["supervisor"]["gentle_speed"] = GENTLE_SPEED
    for slot, thruster in enumerate(vehicle.thrusters):
        ahead = thruster.thrust_per_radps2(hull.water_density_kgpm3)
        laws, effect = (
            (ahead, ahead * thruster.astern_thrust_ratio),
            thruster.effect / best[[SURGE, SURGE, YAW]],
        )
        pilot["supervisor"]["thrusters"][slot] = (
            *laws,
            *vehicle.thrust_limits_n(thruster),
            thruster.kill_switch,
            effect,
        )


def boat_autopilot_channels(pilots: np.ndarray, vehicle: Boat) -> dict[str, np.ndarray]:
    """The fields that a trace shows, by channel name."""
    names = ("yaw_command_rad", "speed_command_mps", "surge_shortfall_n", "yaw_shortfall_nm")
    settings = pilots["allocator"]["each"]["setting"]
    thrusts = {
        f"{each.name}.thrust_command_n": settings[:, slot] for slot, each in enumerate(vehicle.thrusters)
    }
    return {name: pilots[name] for name in names} | thrusts | gain_channels(pilots["heading_pid"], "heading")


@inline
def steer_boat(pilot: Record, bus: Record, health: np.ndarray, legs: np.ndarray) -> None:
    estimate, allocator = pilot.estimate, pilot.allocator
    estimate_boat(estimate, bus, health)
    blind_s = bus.t_s - min(estimate.fix_s, max(estimate.compass_s, estimate.gyro_s))
    if not bus.mayday:
        supervise_boat(pilot.supervisor, allocator, bus, health, pilot.headway_mps, blind_s)
    if bus.mayday:
        for slot in range(allocator.count):
            allocator.each[slot].setting = bus.command[slot] = 0.0
            bus.power_cut[slot] = pilot.supervisor.thrusters[slot].kill_switch
        return
    _guide(pilot, legs, bus.dt_s)
    error_rad = wrap(pilot.yaw_command_rad - estimate.yaw_rad)
    blocked = allocator.shortfall[YAW] if abs(allocator.shortfall[YAW]) > 0.01 else 0.0
    turn = step_pid(
        pilot.heading_pid, error_rad, pilot.turn_command_radps - estimate.yaw_rate_radps, blocked, bus.dt_s
    )
    allocate(allocator, (_hold_speed(pilot, error_rad, bus.dt_s) / pilot.best_surge_n, 0.0, turn))
    pilot.surge_shortfall_n = allocator.shortfall[SURGE] * pilot.best_surge_n
    pilot.yaw_shortfall_nm = allocator.shortfall[YAW] * pilot.best_yaw_nm
    for slot in range(allocator.count):
        model, thrust_n = pilot.supervisor.thrusters[slot], allocator.each[slot].setting
        bus.command[slot] = (
            math.sqrt(thrust_n / model.ahead) if thrust_n >= 0 else -math.sqrt(-thrust_n / model.astern)
        )


@inline
def _guide(pilot: Record, legs: np.ndarray, dt_s: float) -> None:
    """Set the heading that carries the boat, drift and all, along the line of sight."""
    estimate = pilot.estimate
    track(pilot.progress, legs, estimate.north_m, estimate.east_m, pilot.lookahead_m)
    aim_north_m, aim_east_m, _ = point_ahead(pilot.progress, legs, pilot.lookahead_m)
    course_rad = math.atan2(aim_east_m - estimate.east_m, aim_north_m - estimate.north_m)
    drift = estimate.drift_north_mps, estimate.drift_east_mps
    _, cross_drift_mps = rotate(*drift, math.cos(course_rad), -math.sin(course_rad))
    following_mps, _ = rotate(*drift, math.cos(estimate.yaw_rad), -math.sin(estimate.yaw_rad))
    pilot.water_speed_mps = approach(pilot.water_speed_mps, estimate.surge_mps - following_mps, dt_s, 2.0)
    crab = clip(
        cross_drift_mps / max(pilot.water_speed_mps, 0.3 * pilot.speed_mps), -LARGEST_CRAB, LARGEST_CRAB
    )
    command_rad = wrap(course_rad - math.asin(crab))
    turn_radps = clip(wrap(command_rad - pilot.yaw_command_rad) / dt_s, -0.5, 0.5)
    pilot.turn_command_radps = approach(
        pilot.turn_command_radps, turn_radps, dt_s, pilot.heading_pid.response_s
    )
    pilot.yaw_command_rad = command_rad
    off_course_rad = course_rad - estimate.yaw_rad
    headway_mps, _ = rotate(
        estimate.surge_mps, estimate.sway_mps, math.cos(off_course_rad), -math.sin(off_course_rad)
    )
    pilot.headway_mps = approach(pilot.headway_mps, headway_mps, dt_s, 3.0)


@inline
def _hold_speed(pilot: Record, heading_error_rad: float, dt_s: float) -> float:
    """The surge force for the speed over the ground: the hull's known drag, and PI control of the rest."""
    command_mps = pilot.speed_command_mps = pilot.speed_mps / (
        1 + (heading_error_rad / SLOWING_ERROR_RAD) ** 2
    )
    error_mps = command_mps - math.copysign(
        length(pilot.estimate.surge_mps, pilot.estimate.sway_mps), pilot.estimate.surge_mps
    )
    push_n = pilot.surge_mass_kg / SPEED_RESPONSE_S * error_mps
    if pilot.allocator.shortfall[SURGE] * error_mps < 1e-3:
        pilot.speed_integral_n += push_n * dt_s / (4 * SPEED_RESPONSE_S)
    force_n = (
        (pilot.surge_damping + pilot.surge_drag * command_mps) * command_mps + push_n + pilot.speed_integral_n
    )
    return clip(force_n, -pilot.best_surge_n, pilot.best_surge_n)
