"""ArduPlane's mixer and tune, from an aircraft's file."""

import math
from collections.abc import Mapping

import numpy as np

from limphome.core.errors import InputError
from limphome.core.maths import AIR_DENSITY_KGPM3, GRAVITY_MPS2
from limphome.dynamics.aircraft.file import Aircraft
from limphome.dynamics.aircraft.performance import performance_of
from limphome.scenarios.aircraft import AirRoute
from limphome.scenarios.missions import Command

AILERON, ELEVATOR, THROTTLE, RUDDER = range(4)
THROTTLE_BOTH, THROTTLE_LEFT, THROTTLE_RIGHT = 70, 73, 74  # as SERVOn_FUNCTION
MIXED = {77: (-1, 1, 0, 0), 78: (1, 1, 0, 0), 79: (0, 1, 0, 1), 80: (0, 1, 0, -1)}  # left and right elevon and V-tail
LEAST_SHARE = 0.25  # of the strongest surface's effect on an axis: a weaker one, such as a flap, is not mixed in
ONLY_FOR_GOING_AROUND = 3  # as RTL_AUTOLAND, without which a mission with a landing sequence cannot be armed
FULL_OUTPUT_RAD = math.radians(45)  # what ArduPlane's rate loops call a servo's full travel


def mixer(vehicle: Aircraft) -> np.ndarray:
    shares, engines = np.zeros((len(vehicle.actuators), 4)), len(vehicle.engines)
    roll, pitch, yaw = np.array([(each.roll, each.pitch, each.yaw) for each in vehicle.surfaces]).T
    rolls = np.abs(roll) > np.abs(yaw)
    for output, effect in {
        AILERON: roll * rolls if rolls.any() else yaw,
        ELEVATOR: pitch,
        RUDDER: yaw * ~rolls,
    }.items():
        shares[engines:, output] = np.sign(effect) * (np.abs(effect) >= LEAST_SHARE * np.abs(effect).max())
    shares[:engines, THROTTLE] = 1
    return shares


def part_functions(vehicle: Aircraft) -> list[dict[int, float]]:
    """The throttles of a twin, elevons and V-tails. ArduPlane's mixers raise a surface to pitch up."""
    engines = [
        {(THROTTLE_RIGHT if each.y_m > 0 else THROTTLE_LEFT): 1.0} if each.y_m else {} for each in vehicle.engines
    ]
    surfaces = [
        {function: up for function, shares in MIXED.items() if (row == up * np.array(shares)).all()}
        for row in mixer(vehicle)[len(engines) :]
        for up in [float(row[ELEVATOR]) or math.nan]
    ]
    return engines + surfaces


def one_way_functions(parameters: Mapping[str, float]) -> tuple[int, ...]:
    """With reverse thrust, the throttles are centred like any servo."""
    return () if parameters.get("THR_MIN", 0) < 0 else (THROTTLE_BOTH, THROTTLE_LEFT, THROTTLE_RIGHT)


def tune(vehicle: Aircraft, speed_mps: float) -> dict[str, float]:
    """Each rate loop's feed-forward is the output that holds a unit rate, as AUTOTUNE would find it."""
    frame, aero, flight = vehicle.airframe, vehicle.aerodynamics, performance_of(vehicle)
    cruise_mps, shares = frame.cruise_speed_mps, mixer(vehicle)[len(vehicle.engines) :]
    effects = [np.radians(each.travel_deg) * np.array([each.roll, each.pitch, each.yaw]) for each in vehicle.surfaces]
    ailerons, elevator, rudder = shares.T[[AILERON, ELEVATOR, RUDDER]] @ effects
    roll = max(ailerons[0], ailerons[0] - aero.roll_beta / aero.yaw_beta * ailerons[2])
    lift_per_mps2 = 0.5 * AIR_DENSITY_KGPM3 * frame.wing_area_m2 * aero.lift_alpha
    pitch_damping = -aero.pitch_alpha * frame.mass_kg / lift_per_mps2 - aero.pitch_q * frame.chord_m / 2
    gains: dict[str, float] = {}
    for axis, full_radps in (
        ("RLL", roll * cruise_mps / (-aero.roll_p * frame.span_m / 2)),
        ("PTCH", elevator[1] * cruise_mps / pitch_damping),
    ):
        forward = FULL_OUTPUT_RAD / full_radps
        gains |= {f"{axis}_RATE_FF": forward, f"{axis}_RATE_P": 0.4 * forward, f"{axis}_RATE_I": forward}
        gains |= {f"{axis}_RATE_D": 0.005 * forward, f"{axis}_RATE_IMAX": 1, f"{axis}2SRV_TCONST": 0.3}
    level_alpha_rad = frame.mass_kg * GRAVITY_MPS2 / (lift_per_mps2 * speed_mps**2) - aero.lift_zero / aero.lift_alpha
    return gains | {
        "MIXING_GAIN": 1,  # as in our own mixer
        "SCALING_SPEED": cruise_mps,
        "KFF_RDDRMIX": float(np.clip(-ailerons[2] / rudder[2], 0, 1)) if rudder[2] else 0,
        "YAW2SRV_DAMP": 0.2,
        "YAW2SRV_SLIP": 1,
        "YAW2SRV_INT": 1,
        "ROLL_LIMIT_DEG": 45,
        "PTCH_TRIM_DEG": math.degrees(level_alpha_rad),
        "NAVL1_PERIOD": 11 * max(speed_mps / 17, 1),
        "WP_RADIUS": round(speed_mps**2 / 6),
        "ALT_SLOPE_MIN": 1,  # climb evenly along every leg, as a route does
        "ARSPD_USE": 1,
        "ARSPD_SKIP_CAL": 1,
        "AIRSPEED_CRUISE": speed_mps,
        "AIRSPEED_MIN": min(round(1.2 * flight.stall_mps), math.floor(speed_mps)),
        "AIRSPEED_MAX": math.ceil(1.3 * max(speed_mps, cruise_mps)),
        "TRIM_THROTTLE": round(100 * flight.cruise_throttle),
        "TECS_CLMB_MAX": 0.7 * flight.best_climb_mps,
        "TECS_SINK_MIN": flight.glide_sink_mps,
        "TECS_SINK_MAX": 2 * flight.glide_sink_mps,
        "TECS_TIME_CONST": 4,
        "TKOFF_ROTATE_SPD": 1.2 * flight.stall_mps,
    }


def route_parameters(vehicle: Aircraft, route: AirRoute) -> dict[str, float]:
    """What ArduPlane takes from parameters, and not from a mission's items."""
    parameters: dict[str, float] = {}
    if (fastest_mps := route.legs["speed_mps"].max()) > max(route.speed_mps, vehicle.airframe.cruise_speed_mps):
        parameters["AIRSPEED_MAX"] = math.ceil(1.3 * fastest_mps)
    if route.legs["radius_m"].any():
        timed = {
            each.loiter_radius_m or route.loiter_radius_m for each in route.at if isinstance(each.loiter_s, int | float)
        }
        if len(timed) > 1:
            raise InputError("ArduPlane flies every timed loiter at one radius. Give them the same loiter_radius_m.")
        parameters["WP_LOITER_RAD"] = round(min(timed, default=route.loiter_radius_m))
    if route.file and any(each.command == Command.DO_LAND_START for each in route.file.mission.items):
        parameters["RTL_AUTOLAND"] = ONLY_FOR_GOING_AROUND
    return parameters
