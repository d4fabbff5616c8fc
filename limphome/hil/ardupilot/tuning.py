"""ArduPilot's parameters: its tune for a vehicle's file, and the wiring that a run depends on."""

import math

import numpy as np

from limphome.core.errors import InputError
from limphome.core.maths import AIR_DENSITY_KGPM3, GRAVITY_MPS2, steady_speed
from limphome.dynamics.aircraft.file import Aircraft
from limphome.dynamics.aircraft.performance import performance_of
from limphome.dynamics.boat.file import Boat
from limphome.hil.ardupilot import servos
from limphome.hil.ardupilot.parameter_files import checked, read_parameters
from limphome.hil.ardupilot.sim_faults import RENAMED_IN, Firmware
from limphome.hil.ardupilot.wire import FRAME_RATE_HZ
from limphome.scenarios.scenario import Scenario

Parameters = dict[str, float]

FULL_OUTPUT_RAD = math.radians(45)  # what ArduPlane's rate loops call a servo's full travel
SITL_COMPASS_HZ = 100

# SITL makes these up unless it is told otherwise. A vehicle file has one sensor of each kind.
_ONE_OF_EACH_SENSOR = {"SIM_IMU_COUNT": 1, "SIM_BARO_COUNT": 1, "SIM_MAG2_DEVID": 0, "SIM_MAG3_DEVID": 0}


def parameters_for(scenario: Scenario, tune: Parameters, wiring: Parameters) -> Parameters:
    """The scenario's own parameters replace those of the tune, and may not touch the wiring."""
    table = scenario.ardupilot
    own = read_parameters(scenario.locate(table.parameter_file)) if table.parameter_file else {}
    own |= checked(table.parameters)
    if clashes := [f"{name} = {value:g}" for name, value in wiring.items() if own.get(name, value) != value]:
        raise InputError(f"{scenario.source}: the simulation needs {', '.join(clashes)}. Leave those parameters out.")
    return tune | own | wiring


def wiring_for(vehicle: Aircraft | Boat) -> Parameters:
    """For our physics."""
    wiring: Parameters = {
        "AHRS_EKF_TYPE": 3,  # and not the estimator that is handed the true state
        "SIM_RATE_HZ": FRAME_RATE_HZ,
        "SCHED_LOOP_RATE": 100,  # telemetry cannot come at the rate of the main loop
    }
    if isinstance(vehicle, Aircraft):  # 100 is SITL's own pitot, which needs no zero
        wiring |= {"ARSPD_TYPE": 100, "SIM_ARSPD_RND": 0, "SIM_MAG_RND": _compass_noise_mgauss(vehicle)}
    return wiring | servos.output_parameters(vehicle.kind) | _ONE_OF_EACH_SENSOR | accelerometers(1)


def _compass_noise_mgauss(vehicle: Aircraft) -> float:
    """The bound of an even noise at SITL's rate that has the density of the file's."""
    sensors = vehicle.sensors
    return 10 * sensors.magnetometer_noise_ut * math.sqrt(3 * SITL_COMPASS_HZ / sensors.magnetometer_rate_hz)


def named_for(firmware: Firmware, parameters: Parameters) -> Parameters:
    earlier = {"ALT_SLOPE_MIN": "GLIDE_SLOPE_MIN"} if firmware[:2] < RENAMED_IN else {}
    return {earlier.get(name, name): value for name, value in parameters.items()}


def accelerometers(count: int) -> Parameters:
    """To pass the pre-arm checks, each of the two that is fitted must look calibrated, and any other must not."""
    return {
        f"INS_ACC{name}{kind}_{axis}": usual + 0.001 * (number < count)
        for number, name in enumerate(("", "2"))
        for kind, usual in (("OFFS", 0), ("SCAL", 1))
        for axis in "XYZ"
    }


def tune_for(vehicle: Aircraft | Boat, speed_mps: float) -> Parameters:
    return _aircraft_tune(vehicle, speed_mps) if isinstance(vehicle, Aircraft) else _boat_tune(vehicle, speed_mps)


def _aircraft_tune(vehicle: Aircraft, speed_mps: float) -> Parameters:
    """Each rate loop's feed-forward is the output that holds a unit rate, as AUTOTUNE would find it."""
    frame, aero, flight = vehicle.airframe, vehicle.aerodynamics, performance_of(vehicle)
    cruise_mps, mixer = frame.cruise_speed_mps, servos.mixer_of(vehicle)[len(vehicle.engines) :]
    effects = np.array(
        [np.radians(each.travel_deg) * np.array([each.roll, each.pitch, each.yaw]) for each in vehicle.surfaces]
    )
    ailerons, elevator, rudder = (
        mixer[:, output] @ effects for output in (servos.AILERON, servos.ELEVATOR, servos.RUDDER)
    )
    roll = max(ailerons[0], ailerons[0] - aero.roll_beta / aero.yaw_beta * ailerons[2])
    lift_per_mps2 = 0.5 * AIR_DENSITY_KGPM3 * frame.wing_area_m2 * aero.lift_alpha
    pitch_damping = -aero.pitch_alpha * frame.mass_kg / lift_per_mps2 - aero.pitch_q * frame.chord_m / 2
    tune: Parameters = {}
    for axis, full_radps in (
        ("RLL", roll * cruise_mps / (-aero.roll_p * frame.span_m / 2)),
        ("PTCH", elevator[1] * cruise_mps / pitch_damping),
    ):
        forward = FULL_OUTPUT_RAD / full_radps
        tune |= {f"{axis}_RATE_FF": forward, f"{axis}_RATE_P": 0.4 * forward, f"{axis}_RATE_I": forward}
        tune |= {f"{axis}_RATE_D": 0.005 * forward, f"{axis}_RATE_IMAX": 1, f"{axis}2SRV_TCONST": 0.3}
    level_alpha_rad = frame.mass_kg * GRAVITY_MPS2 / (lift_per_mps2 * speed_mps**2) - aero.lift_zero / aero.lift_alpha
    return tune | {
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


def boat_navigation(vehicle: Boat, speed_mps: float, yaw_authority: float) -> Parameters:
    """For a boat with this share of its best yaw moment. Following a line any more keenly would make it weave."""
    moment_nm = yaw_authority * float(vehicle.greatest_effort[2])
    best_radps = steady_speed(moment_nm, vehicle.hull.yaw_damping_nms, vehicle.hull.yaw_drag_nms2)
    return {
        "PSC_VEL_P": 2 * best_radps,
        "PSC_VEL_I": 0.5 * best_radps**2,
        "PSC_POS_P": 0.75 * best_radps,
        "ATC_STR_RAT_MAX": math.degrees(best_radps),
        "ATC_TURN_MAX_G": best_radps * speed_mps / GRAVITY_MPS2,
        "WP_ACCEL": 0.35 * best_radps * speed_mps,
        "WP_RADIUS": 0.6 * speed_mps / best_radps,
    }


def _boat_tune(vehicle: Boat, speed_mps: float) -> Parameters:
    hull, (surge_n, _, yaw_nm) = vehicle.hull, vehicle.greatest_effort.tolist()
    mass_kg, inertia_kgm2 = hull.mass_kg + hull.added_mass_surge_kg, hull.yaw_inertia_kgm2 + hull.added_inertia_kgm2
    best_radps = steady_speed(yaw_nm, hull.yaw_damping_nms, hull.yaw_drag_nms2)
    response_s = max(2 * max(each.lag_s for each in vehicle.thrusters), 0.4)
    astern_n, ahead_n = vehicle.thrust_limits_n(max(vehicle.thrusters, key=lambda each: each.effect[0]))
    drag_n = (hull.surge_damping_nspm + hull.surge_drag_ns2pm2 * speed_mps) * speed_mps
    forward = (hull.yaw_damping_nms + hull.yaw_drag_nms2 * best_radps / 3) / yaw_nm
    return {
        "FRAME_CLASS": 2,
        "MOT_THST_ASYM": ahead_n / -astern_n if astern_n else 1,
        "MOT_SPD_SCA_BASE": 0,  # a bow thruster, unlike a rudder, is no stronger at speed
        "CRUISE_SPEED": speed_mps,
        "CRUISE_THROTTLE": round(min(100 * drag_n / surge_n, 100)),
        "WP_SPEED": speed_mps,
        "WP_PIVOT_ANGLE": 0,
        "TURN_RADIUS": 0.1,
        "ATC_ACCEL_MAX": 0.3 * surge_n / mass_kg,
        "ATC_SPEED_P": mass_kg / surge_n,
        "ATC_SPEED_I": mass_kg / surge_n / 3,
        **boat_navigation(vehicle, speed_mps, 1.0),
        "ATC_STR_RAT_FF": forward,
        "ATC_STR_RAT_P": inertia_kgm2 / yaw_nm / response_s,
        "ATC_STR_RAT_I": forward,
    }
