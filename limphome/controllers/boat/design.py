"""The boat autopilot's model and gains, worked out from the vehicle's file."""

import math
from functools import lru_cache

from limphome.controllers.ann_pid import Pid, set_up_pid
from limphome.controllers.boat.allocation import ThrustAllocator, set_up_allocator
from limphome.controllers.boat.station import StationKeeper, set_up_station_keeper
from limphome.controllers.boat.steerage import set_up_steerage
from limphome.controllers.boat.supervisor import BoatSupervisor, set_up_supervisor
from limphome.core.maths import steady_speed
from limphome.core.records import Record, fill
from limphome.dynamics.boat.file import Boat
from limphome.dynamics.boat.hull import SURGE, SWAY, YAW

SLACK = (1e-4, 1e2, 1e-7)  # surge, sway, yaw: steering comes first, then speed, and sway hardly counts
HEADING_BAND_RAD = math.radians(1)
SPEED_RESPONSE_S = 2.7
SLEW_SHARE = 0.3  # of a gear's travel, up to 90°: its usual move, whose time counts as lag
QUICKEST_TURN_RADPS = 2.0
HIGHEST_SLEWING_GAIN = 1.3
LONGEST_SKID_S = 12.0


class HullModel(Record):
    length_m: float
    mass_kg: float  # with the added mass in surge
    surge_damping: float
    surge_drag: float
    yaw_damping: float
    yaw_drag: float
    best_surge_n: float
    best_yaw_nm: float
    speed_response_s: float
    quickest_turn_radps: float
    drift_lag_s: float  # so that a hull which skids for long does not take that for a current
    skid_s: float  # how far its track lags its bow; zero unless it has rudders or steerable thrusters


def best_yaw_nm(vehicle: Boat, speed_mps: float) -> float:
    """The rudders give less at this speed than at the top."""
    rudders_nm = vehicle.rudder_moment_nm(speed_mps) - vehicle.rudder_moment_nm(vehicle.top_speed_mps)
    return float(vehicle.greatest_effort[YAW] + rudders_nm)


def heading_response_s(vehicle: Boat, speed_mps: float) -> float:
    """About the quickest that the heading can follow, given the actuators' lags, rates and strength."""
    lag_s = vehicle.sensor_of("gyro").latency_s + max(
        each.lag_s + each.delay_s + SLEW_SHARE * min(each.high, math.pi / 2) / each.max_rate
        for each in vehicle.actuators
    )
    return max(2 * lag_s, 0.4 * math.sqrt(vehicle.hull.coefficients.m33 / best_yaw_nm(vehicle, speed_mps)), 0.3)


def heading_gains(vehicle: Boat, speed_mps: float) -> list[float]:
    """The file's gains, or those that damp the hull's yaw critically at that response time."""
    if vehicle.autopilot.heading_gains:
        return vehicle.autopilot.heading_gains
    inertia = vehicle.hull.coefficients.m33 / vehicle.greatest_effort[YAW]
    response_s = heading_response_s(vehicle, speed_mps)
    kp = inertia / response_s**2
    return [kp, kp / (10 * response_s), 2 * inertia / response_s]


@lru_cache(maxsize=16)
def design_autopilot(vehicle: Boat, speed_mps: float, learns: bool) -> dict[str, Record]:
    """The autopilot's records that the runs of a sweep share, by field."""
    model, pid, station = HullModel.zeros(1)[0], Pid.zeros(1)[0], StationKeeper.zeros(1)[0]
    allocator, supervisor = ThrustAllocator.zeros(1)[0], BoatSupervisor.zeros(1)[0]
    response_s = heading_response_s(vehicle, speed_mps)
    _set_up_model(model, vehicle, speed_mps, response_s)
    damping_per_s = model["yaw_damping"] / vehicle.hull.coefficients.m33
    set_up_pid(pid, heading_gains(vehicle, speed_mps), HEADING_BAND_RAD, response_s, damping_per_s, learns)
    if vehicle.gears:  # small moves show no slew limit, so gains that are learnt from them would hunt in large ones
        pid["highest_gain"] = HIGHEST_SLEWING_GAIN
    set_up_station_keeper(station, vehicle)
    set_up_allocator(allocator, vehicle, SLACK)
    set_up_supervisor(supervisor, vehicle, speed_mps)
    best_turn_radps = steady_speed(best_yaw_nm(vehicle, speed_mps), model["yaw_damping"], model["yaw_drag"])
    set_up_steerage(supervisor["steerage"], min(best_turn_radps, model["quickest_turn_radps"]), speed_mps)
    return {"model": model, "heading_pid": pid, "station": station, "allocator": allocator, "supervisor": supervisor}


def _set_up_model(model: HullModel, vehicle: Boat, speed_mps: float, response_s: float) -> None:
    hull, best, mass_kg = vehicle.hull, vehicle.greatest_effort, vehicle.hull.coefficients.m11
    model["surge_damping"], model["surge_drag"] = hull.damping_law(SURGE, speed_mps)
    model["yaw_damping"], model["yaw_drag"] = hull.damping_law(YAW, speed_mps)
    fill(model, length_m=hull.length_m, mass_kg=mass_kg, best_surge_n=best[SURGE], best_yaw_nm=best[YAW])
    fill(model, speed_response_s=SPEED_RESPONSE_S, quickest_turn_radps=QUICKEST_TURN_RADPS)
    if vehicle.rudders:  # they need a steady wash, so a heavy boat's throttle must not chase the noise of its GPS
        model["speed_response_s"] = max(SPEED_RESPONSE_S, mass_kg * vehicle.top_speed_mps / best[SURGE] / 3)
    if vehicle.gears:
        linear, quadratic = hull.damping_law(SWAY, speed_mps)
        skid_s = min(hull.coefficients.m22 / max(linear + 0.1 * speed_mps * quadratic, 1e-9), LONGEST_SKID_S)
        fill(model, quickest_turn_radps=0.35 / response_s, skid_s=skid_s, drift_lag_s=2.5 * skid_s)
