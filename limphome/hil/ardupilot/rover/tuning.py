"""ArduRover's mixer and tune, from a boat's file."""

import math

import numpy as np

from limphome.controllers.guidance import Action
from limphome.core.maths import GRAVITY_MPS2, steady_speed
from limphome.dynamics.boat.file import Boat
from limphome.scenarios.boat import SeaRoute

LEFT, STEERING, RIGHT, THROTTLE = range(4)
LOITER_WHEN_DONE = 1  # as MIS_DONE_BEHAVE


def mixer(vehicle: Boat) -> np.ndarray:
    """Skid steering, with any transverse thruster on the steering output."""
    shares = np.zeros((len(vehicle.thrusters), 4))
    for row, (surge, sway, yaw) in zip(shares, (each.effect for each in vehicle.thrusters), strict=True):
        if abs(sway) > abs(surge):
            row[STEERING] = np.sign(yaw)
        else:
            row[[LEFT, RIGHT]] = np.sign(surge) * (1 + np.sign(yaw * surge) * np.array([1, -1])) / 2
    return shares


def navigation(vehicle: Boat, speed_mps: float, yaw_authority: float) -> dict[str, float]:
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


def tune(vehicle: Boat, speed_mps: float) -> dict[str, float]:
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
        **navigation(vehicle, speed_mps, 1.0),
        "ATC_STR_RAT_FF": forward,
        "ATC_STR_RAT_P": inertia_kgm2 / yaw_nm / response_s,
        "ATC_STR_RAT_I": forward,
    }


def route_parameters(vehicle: Boat, route: SeaRoute) -> dict[str, float]:
    """A holding boat drifts freely within LOIT_RADIUS. A circling one slows down when twice TURN_RADIUS off."""
    legs, parameters = route.legs, dict[str, float]()
    if len(holds := legs[legs["action"] == Action.HOLD]):
        parameters |= {"LOIT_RADIUS": float(holds["acceptance_m"].min()) / 2, "MIS_DONE_BEHAVE": LOITER_WHEN_DONE}
    if legs["radius_m"].any():
        parameters["TURN_RADIUS"] = route.arrival_radius_m
    return parameters
