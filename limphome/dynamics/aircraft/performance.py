"""What an aircraft's file says it can do: the few figures that its autopilot and its scores need."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from limphome.core.compiled import inline
from limphome.core.maths import AIR_DENSITY_KGPM3, GRAVITY_MPS2
from limphome.dynamics.aircraft.file import Aircraft
from limphome.dynamics.aircraft.trimming import bare_aircraft, trim_aircraft

SLOWEST_SAFE = 1.45  # times the stall speed: enough for a gusty turn with a fifth less lift than the file says


class Performance(NamedTuple):
    """`glide_mps` is the speed of the flattest safe glide. Throttles and climbs are at that speed."""

    stall_mps: float
    glide_mps: float
    glide_sink_mps: float
    best_climb_mps: float
    no_thrust_throttle: float
    level_throttle: float
    cruise_mps: float
    cruise_throttle: float


@lru_cache(maxsize=32)
def performance_of(vehicle: Aircraft) -> Performance:
    frame, aero, aircraft = vehicle.airframe, vehicle.aerodynamics, bare_aircraft(vehicle)
    engines = [each.name for each in vehicle.engines]

    def climb_mps(airspeed_mps: float, throttle: float) -> float:
        flight = trim_aircraft(aircraft, vehicle, airspeed_mps, None, dict.fromkeys(engines, throttle))
        return airspeed_mps * math.sin(flight.pitch_rad - flight.alpha_rad)

    def level_throttle(airspeed_mps: float) -> float:
        return trim_aircraft(aircraft, vehicle, airspeed_mps, 0.0, {}).controls[engines[0]]

    weight_n, most_lift = (
        frame.mass_kg * GRAVITY_MPS2,
        aero.lift_zero + aero.lift_alpha * math.radians(frame.stall_angle_deg),
    )
    stall_mps = math.sqrt(2 * weight_n / (AIR_DENSITY_KGPM3 * frame.wing_area_m2 * most_lift))
    glide_mps = max(stall_mps * np.linspace(SLOWEST_SAFE, 1.8, 6), key=lambda speed: climb_mps(speed, 0.0) / speed)
    sink_mps, level = -climb_mps(glide_mps, 0.0), level_throttle(glide_mps)
    drag_n = aircraft["engines"]["thrust_n"].sum()
    # Thrust is close to linear in throttle, and what it has beyond the drag goes into climbing.
    gentle_mps = climb_mps(glide_mps, level + 0.2 * (1 - level))
    climb_per_throttle = gentle_mps / (0.2 * (1 - level))
    no_thrust = level - drag_n * glide_mps / weight_n / climb_per_throttle
    cruise = frame.cruise_speed_mps, level_throttle(frame.cruise_speed_mps)
    return Performance(stall_mps, glide_mps, sink_mps, 5 * gentle_mps, no_thrust, level, *cruise)


@inline
def spare_throttle(performance: Performance, throttle: float, effectiveness: float) -> float:
    """How far past level flight an engine with this much throttle and effect would carry its share."""
    pushing = throttle - performance.no_thrust_throttle
    return (
        (pushing * effectiveness if pushing > 0 else pushing)
        + performance.no_thrust_throttle
        - performance.level_throttle
    )
