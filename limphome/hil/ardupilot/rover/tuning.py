"""ArduRover's mixer and tune, from a boat's file."""

import math

import numpy as np

from limphome.controllers.boat.design import best_yaw_nm, design_autopilot, heading_response_s
from limphome.controllers.guidance import Action
from limphome.core.maths import GRAVITY_MPS2, steady_speed
from limphome.core.records import Record
from limphome.dynamics.boat.file import Boat
from limphome.dynamics.boat.hull import SURGE, YAW
from limphome.scenarios.boat import SeaRoute

# Beside skid steering the throttle moves nothing, but ArduRover will not arm with steering and no throttle.
FUNCTIONS = {"left-thruster": 73, "steering": 26, "right-thruster": 74, "throttle": 70}
LEFT, STEERING, RIGHT, THROTTLE = range(4)
LARGEST_VECTOR_RAD = math.radians(60)
SLEWING_SHARE = 0.6  # of the quickest turn that our own autopilot asks of a boat that must slew its gear
SCALING_SHARE = 0.7  # of the route's speed
LOITER_WHEN_DONE = 1  # as MIS_DONE_BEHAVE


def mixer(vehicle: Boat) -> np.ndarray:
    """Skid steering where thrusters lie side by side. Transverse ones, rudders and gears follow the steering."""
    shares = np.zeros((len(vehicle.actuators), 4))
    for row, (surge, sway, yaw) in zip(shares, (each.effect for each in vehicle.thrusters), strict=False):
        if abs(sway) > abs(surge):
            row[STEERING] = np.sign(yaw)
        elif _skids(vehicle):
            row[[LEFT, RIGHT]] = np.sign(surge) * (1 + np.sign(yaw * surge) * np.array([1, -1])) / 2
        else:
            row[THROTTLE] = np.sign(surge)
    for slot, (gear, sign) in enumerate(zip(vehicle.actuators, vehicle.helm, strict=True)):
        if sign:
            shares[slot, STEERING] = sign * min(LARGEST_VECTOR_RAD / gear.high, 1.0)
    return shares


def idle_functions(vehicle: Boat) -> tuple[int, ...]:
    """With skid-steering outputs, ArduRover would count on turning by them."""
    return () if _skids(vehicle) else (FUNCTIONS["left-thruster"], FUNCTIONS["right-thruster"])


def _skids(vehicle: Boat) -> bool:
    return not vehicle.gears or any(not each.steering and each.y_m and each.effect[SURGE] for each in vehicle.thrusters)


def _best_turn_radps(vehicle: Boat, speed_mps: float, yaw_authority: float) -> float:
    moment_nm = yaw_authority * best_yaw_nm(vehicle, speed_mps)
    turn_radps = steady_speed(moment_nm, *vehicle.hull.damping_law(YAW, speed_mps))
    return float(
        min(
            turn_radps, SLEWING_SHARE * _model(vehicle, speed_mps)["quickest_turn_radps"] if vehicle.gears else math.inf
        )
    )


def _model(vehicle: Boat, speed_mps: float) -> Record:
    return design_autopilot(vehicle, speed_mps, True)["model"]


def navigation(vehicle: Boat, speed_mps: float, yaw_authority: float) -> dict[str, float]:
    """For a boat with this share of its best yaw moment. Following a line any more keenly would make it weave."""
    best_radps = _best_turn_radps(vehicle, speed_mps, yaw_authority)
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
    hull, surge_n, yaw_nm = vehicle.hull, float(vehicle.greatest_effort[SURGE]), best_yaw_nm(vehicle, speed_mps)
    mass_kg, inertia_kgm2 = float(hull.coefficients.m11), float(hull.coefficients.m33)
    (surge_damping, surge_drag), (yaw_damping, yaw_drag) = (hull.damping_law(axis, speed_mps) for axis in (SURGE, YAW))
    response_s = max(2 * max(each.lag_s for each in vehicle.thrusters), 0.4)
    astern_n, ahead_n = vehicle.thrust_limits_n(max(vehicle.thrusters, key=lambda each: each.effect[0]))
    drag_n = (surge_damping + surge_drag * speed_mps) * speed_mps
    steering: dict[str, float] = {"MOT_SPD_SCA_BASE": 0}  # a bow thruster, unlike a rudder, is no stronger at speed
    speed_s = integral_s = 1.0
    if not _skids(vehicle):
        response_s = integral_s = heading_response_s(vehicle, speed_mps)
        if vehicle.rudders:  # below that base speed, it would hold its integral
            speed_s = _model(vehicle, speed_mps)["speed_response_s"]
            steering, yaw_nm = {"MOT_SPD_SCA_BASE": SCALING_SHARE * speed_mps}, SCALING_SHARE * yaw_nm
        else:
            travel_rad = min(vehicle.actuators[len(vehicle.thrusters)].high, LARGEST_VECTOR_RAD)
            steering["MOT_VEC_ANGLEMAX"] = math.degrees(travel_rad)
    forward = (yaw_damping + yaw_drag * _best_turn_radps(vehicle, speed_mps, 1.0) / 3) / yaw_nm
    return {
        "FRAME_CLASS": 2,
        "MOT_THST_ASYM": ahead_n / -astern_n if astern_n else 1,
        **steering,
        "CRUISE_SPEED": speed_mps,
        "CRUISE_THROTTLE": round(min(100 * drag_n / surge_n, 100)),
        "WP_SPEED": speed_mps,
        "WP_PIVOT_ANGLE": 0,
        "TURN_RADIUS": 0.1,
        "ATC_ACCEL_MAX": 0.3 * surge_n / mass_kg,
        "ATC_SPEED_P": mass_kg / surge_n / speed_s,
        "ATC_SPEED_I": mass_kg / surge_n / 3 / speed_s**2,
        **navigation(vehicle, speed_mps, 1.0),
        "ATC_STR_RAT_FF": forward,
        "ATC_STR_RAT_P": inertia_kgm2 / yaw_nm / response_s,
        "ATC_STR_RAT_I": forward / integral_s**2,
    }


def route_parameters(vehicle: Boat, route: SeaRoute) -> dict[str, float]:
    """A holding boat drifts freely within LOIT_RADIUS. A circling one slows down when twice TURN_RADIUS off."""
    legs, parameters = route.legs, dict[str, float]()
    if len(holds := legs[legs["action"] == Action.HOLD]):
        parameters |= {"LOIT_RADIUS": float(holds["acceptance_m"].min()) / 2, "MIS_DONE_BEHAVE": LOITER_WHEN_DONE}
    if legs["radius_m"].any():
        parameters["TURN_RADIUS"] = route.arrival_radius_m
    return parameters
