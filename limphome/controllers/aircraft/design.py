"""The aircraft autopilot's gains and its model of the surfaces, worked out from the vehicle's file."""

import math

import numpy as np

from limphome.controllers.aircraft.autopilot import FLIGHT_AUTOPILOT
from limphome.controllers.aircraft.supervisor import PITCH, ROLL, YAW
from limphome.controllers.ann_pid import set_up_pid
from limphome.core.maths import AIR_DENSITY_KGPM3
from limphome.core.records import fill
from limphome.dynamics.aircraft.file import Aircraft
from limphome.dynamics.aircraft.performance import performance_of

SLACK = (1e-5, 1e-6, 1e-2)  # roll, pitch, yaw: the rudder gives up its damping to keep the wings level
ROLL_RADPS, PITCH_RADPS = 4.0, 4.0  # the loops' crossover frequencies
ATTITUDE_BAND_RAD = math.radians(2)


def flight_autopilot_for(vehicle: Aircraft, learns: bool, dt_s: float) -> np.ndarray:
    """One FLIGHT_AUTOPILOT record, with all that follows from the vehicle's file."""
    pilots = np.zeros(1, FLIGHT_AUTOPILOT)
    pilot, frame, aero, surfaces = pilots[0], vehicle.airframe, vehicle.aerodynamics, vehicle.surfaces
    pilot["performance"], cruise_mps = performance_of(vehicle), frame.cruise_speed_mps
    per_mps2 = 0.5 * AIR_DENSITY_KGPM3 * frame.wing_area_m2
    lift_slope, side_slope = per_mps2 * aero.lift_alpha, per_mps2 * (aero.side_beta - aero.drag_least)
    fill(pilot["estimate"], alpha_per_load=frame.mass_kg / lift_slope, beta_per_load=frame.mass_kg / side_slope)
    pilot["estimate"]["alpha_at_no_lift_rad"] = -aero.lift_zero / aero.lift_alpha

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
    for index, each in enumerate(surfaces):
        is_mirrored = any(np.allclose(other, -effect[index], rtol=0.2) for other in effect)
        share = direct_roll[index] / max(direct_roll.sum(), authority[ROLL])
        pilot["supervisor"]["surfaces"][index] = (
            travel[index],
            reach[index],
            math.radians(each.rate_degps) * dt_s,
            share,
            is_mirrored,
            effect[index] / authority,
        )
        pilot["allocator"]["each"][index]["freedom"] = travel[index] ** 2
    pilot["stall_rad"] = math.radians(frame.stall_angle_deg)
    fill(pilot["allocator"], count=len(surfaces), slack=SLACK)
    pilot["supervisor"]["engine_count"] = len(vehicle.engines)
    pilot["authority_nm_per_mps2"] = per_mps2 * authority * (frame.span_m, frame.chord_m, frame.span_m)
    pilot["roll_per_yaw"] = roll_per_yaw * authority[YAW] / authority[ROLL]
    has_rudder = bool((~rolls & (effect[:, YAW] != 0)).any())
    pilot["yaw_damping"] = has_rudder * -aero.yaw_r * frame.span_m / (2 * cruise_mps) / authority[YAW]

    # Both loops are ruled by damping, so full control gives a steady rate, which the gain turns into a crossover.
    roll_radps = max(direct_roll.sum(), authority[ROLL]) / (-aero.roll_p * frame.span_m / (2 * cruise_mps))
    alpha_per_rate = frame.mass_kg / (lift_slope * cruise_mps)
    pitch_per_rate = -aero.pitch_alpha * alpha_per_rate - aero.pitch_q * frame.chord_m / (2 * cruise_mps)
    roll_kp, pitch_kp = ROLL_RADPS / roll_radps, PITCH_RADPS * pitch_per_rate / authority[PITCH]
    roll_gains = vehicle.autopilot.roll_gains or (roll_kp, 0.5 * roll_kp, 0.04 * roll_kp)
    pitch_gains = vehicle.autopilot.pitch_gains or (pitch_kp, pitch_kp, 0.05 * pitch_kp)
    set_up_pid(pilot["roll_pid"], roll_gains, ATTITUDE_BAND_RAD, 1 / ROLL_RADPS, learns)
    set_up_pid(pilot["pitch_pid"], pitch_gains, ATTITUDE_BAND_RAD, 1 / PITCH_RADPS, learns)
    return pilots
