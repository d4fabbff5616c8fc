"""Whether an aircraft can fly a route, in still air: fast enough for its turns, and with climbs that it can follow."""

import math
from functools import lru_cache

import numpy as np

from limphome.dynamics.aircraft.file import Aircraft
from limphome.dynamics.aircraft.performance import GLIDING_BANK_RAD, climb_limits_mps, performance_of
from limphome.dynamics.aircraft.trimming import bare_aircraft, trim_aircraft
from limphome.dynamics.trimming import NoTrimError

STALL_MARGIN = 1.25  # times the stall speed at the turn's load factor
FULL_BANK_TURN_RAD = math.radians(45)  # a gentler corner takes less bank


def check_slopes(vehicle: Aircraft, legs: np.ndarray, times_s: np.ndarray, height_tolerance_m: float) -> None:
    """Raise NoTrimError, with what the aircraft can do, if it would fall too far behind in the time each leg gives."""
    (sink_mps, climb_mps), climbs_m = (
        climb_limits_mps(performance_of(vehicle)),
        legs["end_altitude_m"] - legs["altitude_m"],
    )
    for verb, rises_m, best_mps in (("climbs", climbs_m, climb_mps), ("descends", -climbs_m, sink_mps)):
        # What it falls behind on one leg, it makes up on the next if that is gentler.
        excess_m = np.cumsum([0.0, *(rises_m - best_mps * times_s)])
        behind_m = excess_m - np.minimum.accumulate(excess_m)
        if behind_m[end := int(np.argmax(behind_m > height_tolerance_m))] > height_tolerance_m:
            length_m, speed_mps, number = legs[end - 1][["length_m", "speed_mps", "number"]].item()
            raise NoTrimError(
                f"The route is too steep: it {verb} {rises_m[end - 1]:.0f} m in the {length_m:.0f} m before "
                f"waypoint {number}. The aircraft {verb} at up to {best_mps:.1f} m/s, which at {speed_mps:g} m/s is "
                f"{100 * best_mps / speed_mps:.0f} m in 100 m, so it would be {behind_m[end]:.0f} m off there. "
                f"The most allowed is arrival_radius_m = {height_tolerance_m:g}."
            )


@lru_cache(maxsize=32)
def speed_range_mps(vehicle: Aircraft) -> tuple[float, float]:
    """The least and the top speed of straight and level flight, in the air of its file."""
    performance = performance_of(vehicle)
    ends_mps = math.ceil(10 * STALL_MARGIN * performance.stall_mps) / 10, 4 * performance.cruise_mps
    least_mps, top_mps = (_last_level_speed(vehicle, 1.0, performance.glide_mps, each) for each in ends_mps)
    return least_mps, top_mps


def check_speed(vehicle: Aircraft, density: float, key: str, speed_mps: float, sharpest_turn_rad: float) -> None:
    """Raise NoTrimError, with what the aircraft can do, if the speed that this key sets is beyond it."""
    performance, bank_rad = performance_of(vehicle), GLIDING_BANK_RAD * min(sharpest_turn_rad / FULL_BANK_TURN_RAD, 1)
    stall_mps, glide_mps = performance.stall_mps / math.sqrt(density), performance.glide_mps / math.sqrt(density)
    least_mps = math.ceil(10 * STALL_MARGIN * stall_mps / math.sqrt(math.cos(bank_rad))) / 10
    if speed_mps >= least_mps and _flies_level(vehicle, density, speed_mps):
        return
    if not _flies_level(vehicle, density, glide_mps):
        raise NoTrimError("The route is too high: it has not the power to fly level in air so thin.")
    if speed_mps > glide_mps:
        top_mps = _last_level_speed(vehicle, density, glide_mps, speed_mps)
        raise NoTrimError(f"{key} = {speed_mps:g} is too fast. Its top speed is {top_mps:g} m/s.")
    least_mps = _last_level_speed(vehicle, density, glide_mps, least_mps)
    raise NoTrimError(
        f"{key} = {speed_mps:g} is too slow. The least speed at which it can fly this route is "
        f"{least_mps:g} m/s, which leaves a margin over the stall{' in the turns' if bank_rad > 0.1 else ''}."
    )


@lru_cache(maxsize=256)
def _flies_level(vehicle: Aircraft, density: float, speed_mps: float) -> bool:
    try:
        trim_aircraft(bare_aircraft(vehicle, density_ratio=density), vehicle, speed_mps, 0.0, {})
    except NoTrimError:
        return False
    return True


def _last_level_speed(vehicle: Aircraft, density: float, flyable_mps: float, towards_mps: float) -> float:
    """How near to `towards_mps` it can fly level, by bisection in tenths of a m/s."""
    good, bad = round(10 * flyable_mps), round(10 * min(towards_mps, 1e4))
    if _flies_level(vehicle, density, bad / 10):
        return bad / 10
    while abs(good - bad) > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if _flies_level(vehicle, density, middle / 10) else (good, middle)
    return good / 10
