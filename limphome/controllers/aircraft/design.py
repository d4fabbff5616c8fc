"""The aircraft autopilot's gains and its model of the surfaces, worked out from the vehicle's file."""

import math
from collections.abc import Sequence
from dataclasses import astuple
from functools import lru_cache

import numpy as np

from limphome.controllers.aircraft.autopilot import FlightAutopilot
from limphome.controllers.aircraft.supervisor import SLACK
from limphome.controllers.aircraft.surfaces import PITCH, ROLL, YAW
from limphome.controllers.ann_pid import set_up_pid
from limphome.controllers.guidance import Leg, start_route
from limphome.controllers.sensor_port import connect_sensors
from limphome.core.maths import AIR_DENSITY_KGPM3, GRAVITY_MPS2
from limphome.core.records import Floats, Records, fill
from limphome.dynamics.aircraft.atmosphere import Atmosphere
from limphome.dynamics.aircraft.file import Aircraft
from limphome.dynamics.aircraft.performance import performance_of

CROSSOVER_RADPS = 4.0  # of the roll and pitch loops
DELAY_PHASE_RAD = 0.3  # the most phase that delays may cost at crossover
CLEAR_M, CLEAR_SPANS = 8.0, 2.0  # a take-off ends above both
SERVING_SHARE = 0.2  # of an axis's authority: a surface with more is one of that axis's own
ATTITUDE_BAND_RAD = math.radians(2)


def set_up_flight_autopilot(
    pilot: FlightAutopilot,
    vehicle: Aircraft,
    legs: Records[Leg],
    speed_mps: float,
    learns: bool,
    dt_s: float,
    *,
    atmosphere: Atmosphere,
    attitude: Floats,
    landing_sites_m: Sequence[Sequence[float]],
    excitation_rad: float,
) -> None:
    """Design it for the nominal vehicle. It starts as one that has been running: aligned, and knowing where it is."""
    designed, start = _design(vehicle, learns, dt_s)[0], legs[0]
    fill(pilot, **{name: designed[name] for name in FlightAutopilot.dtype.names or ()})
    fill(pilot["estimate"], north_m=start["north_m"], east_m=start["east_m"], altitude_m=start["altitude_m"])
    fill(pilot["path"], route_speed_mps=speed_mps, settled_mps=speed_mps, lift_mps2=GRAVITY_MPS2)
    is_on_ground, clear_m = start["altitude_m"] == 0, max(CLEAR_M, CLEAR_SPANS * vehicle.airframe.span_m)
    fill(pilot["path"], is_taking_off=is_on_ground, is_on_runway=is_on_ground, clear_m=clear_m)
    start_route(pilot["path"]["progress"], legs)
    fill(pilot, atmosphere=atmosphere, density_ratio=1.0, excitation_rad=excitation_rad)
    pilot["estimate"]["attitude"] = attitude
    pilot["path"]["landing"]["site_count"] = len(landing_sites_m)
    for index, site in enumerate(landing_sites_m):
        pilot["path"]["landing"]["sites_m"][index] = site[:2]


@lru_cache(maxsize=32)
def _design(vehicle: Aircraft, learns: bool, dt_s: float) -> Records[FlightAutopilot]:
    """One autopilot, with all that follows from the vehicle's file."""
    pilots = FlightAutopilot.zeros(1)
    pilot, frame, aero, surfaces = pilots[0], vehicle.airframe, vehicle.aerodynamics, vehicle.surfaces
    pilot["performance"], cruise_mps = astuple(performance_of(vehicle)), frame.cruise_speed_mps
    per_mps2 = 0.5 * AIR_DENSITY_KGPM3 * frame.wing_area_m2
    lift_slope, side_slope = per_mps2 * aero.lift_alpha, per_mps2 * (aero.side_beta - aero.drag_least)
    fill(pilot["estimate"], alpha_per_load=frame.mass_kg / lift_slope, beta_per_load=frame.mass_kg / side_slope)
    pilot["estimate"]["alpha_at_no_lift_rad"] = -aero.lift_zero / aero.lift_alpha
    connect_sensors(pilot["estimate"], vehicle, "gps", "gyro", "accelerometer", "magnetometer", "barometer", "pitot")

    roll_per_yaw, travel = -aero.roll_beta / aero.yaw_beta, np.radians([each.travel_deg for each in surfaces])
    direct = np.array([each.roll for each in surfaces])
    effect = np.array([(each.roll + roll_per_yaw * each.yaw, each.pitch, each.yaw) for each in surfaces])
    rolls = np.abs(direct) > np.abs(effect[:, ROLL] - direct)  # the ailerons, as against the rudders
    rolls |= not rolls.any()
    authority = np.maximum([np.abs(effect[rolls, ROLL]) @ travel[rolls], *(np.abs(effect[:, 1:].T) @ travel)], 1e-6)
    # A rudder is kept to little past the angle at which the fin would stall.
    stalling = math.radians(frame.max_sideslip_deg) * aero.yaw_beta / np.maximum(np.abs(effect[:, YAW]), 1e-9)
    reach = np.where(rolls, travel, np.minimum(travel, 1.25 * stalling))
    direct_roll = rolls * np.abs(direct) * travel
    shares, freedom = effect / authority, travel[:, None] ** 2
    serves = np.abs(shares) * travel[:, None] > SERVING_SHARE
    fill(
        pilot["supervisor"]["surfaces"][: len(surfaces)],
        travel_rad=travel,
        reach_rad=reach,
        step_rad=np.radians([each.rate_degps for each in surfaces]) * dt_s,
        direct_roll=direct_roll / max(direct_roll.sum(), authority[ROLL]),
        is_mirrored=[any(np.allclose(other, -each, rtol=0.2) for other in effect) for each in effect],
        is_elevon=serves[:, PITCH] & serves[:, ROLL] & rolls,
        is_ruddervator=serves[:, PITCH] & serves[:, YAW] & ~rolls,
        main_axis=np.where(serves[:, PITCH], PITCH, np.where(rolls, ROLL, YAW)),
        effect=shares,
        mix_rad=freedom * shares @ np.linalg.inv(shares.T @ (freedom * shares) + np.diag(SLACK)),
    )
    pilot["allocator"]["each"]["freedom"][: len(surfaces)] = travel**2
    pilot["stall_rad"] = math.radians(frame.stall_angle_deg)
    fill(pilot["allocator"], count=len(surfaces), slack=SLACK)
    pilot["supervisor"]["engine_count"] = len(vehicle.engines)
    pilot["authority_nm_per_mps2"] = per_mps2 * authority * (frame.span_m, frame.chord_m, frame.span_m)
    pilot["roll_per_yaw"] = roll_per_yaw * authority[YAW] / authority[ROLL]
    pilot["rudder_reach"] = np.abs(effect[~rolls, YAW]) @ reach[~rolls] / authority[YAW]
    has_rudder = pilot["supervisor"]["has_rudder"] = pilot["rudder_reach"] > 0
    pilot["yaw_damping"] = has_rudder * -aero.yaw_r * frame.span_m / (2 * cruise_mps) / authority[YAW]

    # Both loops are ruled by damping, so full control gives a steady rate, which the gain turns into a crossover.
    roll_radps = max(direct_roll.sum(), authority[ROLL]) / (-aero.roll_p * frame.span_m / (2 * cruise_mps))
    alpha_per_rate = frame.mass_kg / (lift_slope * cruise_mps)
    pitch_per_rate = -aero.pitch_alpha * alpha_per_rate - aero.pitch_q * frame.chord_m / (2 * cruise_mps)
    delay_s = max(each.delay_s for each in surfaces) + vehicle.sensor_of("gyro").latency_s
    crossover_radps = min(CROSSOVER_RADPS, DELAY_PHASE_RAD / max(delay_s, 1e-9))
    roll_kp, pitch_kp = crossover_radps / roll_radps, crossover_radps * pitch_per_rate / authority[PITCH]
    roll_gains = vehicle.autopilot.roll_gains or (roll_kp, 0.5 * roll_kp, 0.04 * roll_kp)
    pitch_gains = vehicle.autopilot.pitch_gains or (pitch_kp, pitch_kp, 0.05 * pitch_kp)
    roll_damping = -per_mps2 * cruise_mps * aero.roll_p * frame.span_m**2 / (2 * frame.roll_inertia_kgm2)
    pitch_damping = -per_mps2 * cruise_mps * aero.pitch_q * frame.chord_m**2 / (2 * frame.pitch_inertia_kgm2)
    set_up_pid(pilot["roll_pid"], roll_gains, ATTITUDE_BAND_RAD, 1 / crossover_radps, roll_damping, learns)
    set_up_pid(pilot["pitch_pid"], pitch_gains, ATTITUDE_BAND_RAD, 1 / crossover_radps, pitch_damping, learns)
    return pilots
