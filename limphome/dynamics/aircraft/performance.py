"""What an aircraft's file says it can do: the few figures that its autopilot and its scores need."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from limphome.core.compiled import inline
from limphome.core.maths import AIR_DENSITY_KGPM3, GRAVITY_MPS2
from limphome.dynamics.aircraft.file import Aircraft
from limphome.dynamics.aircraft.trim_failures import LIFT_KEYS, keys_behind, windmilling_fault
from limphome.dynamics.aircraft.trimming import Trim, bare_aircraft, trim_aircraft
from limphome.dynamics.trimming import NoTrimError

SLOWEST_SAFE = 1.45  # times the stall speed: enough for a gusty turn with a fifth less lift than the file says
GLIDING_BANK_RAD = math.radians(32)  # the steepest bank near that speed


@dataclass
class Performance:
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

    def trim(what: str, airspeed_mps: float, throttle: float | None) -> Trim:
        """Level flight, unless the throttle is given."""
        held = {} if throttle is None else dict.fromkeys(engines, throttle)
        try:
            return trim_aircraft(aircraft, vehicle, airspeed_mps, None if held else 0.0, held)
        except NoTrimError as error:
            if throttle == 0 and (fault := windmilling_fault(vehicle)):
                raise NoTrimError(f"Its file gives it no glide: {fault}") from None
            cause = f", as {' and '.join(error.limits)} would pass the limit" if error.limits else ""
            keys = ", ".join(keys_behind(vehicle, error.limits))
            raise NoTrimError(f"Its file gives it no {what}{cause}. Check {keys}.") from None

    def climb_mps(airspeed_mps: float, throttle: float) -> float:
        flight = trim("steady climb" if throttle else "glide", airspeed_mps, throttle)
        return airspeed_mps * math.sin(flight.pitch_rad - flight.alpha_rad)

    weight_n = frame.mass_kg * GRAVITY_MPS2
    most_lift = max(aero.lift_zero + aero.lift_alpha * math.radians(frame.stall_angle_deg), 1e-9)
    stall_mps = math.sqrt(2 * weight_n / (AIR_DENSITY_KGPM3 * frame.wing_area_m2 * most_lift))
    if (cruise_mps := frame.cruise_speed_mps) <= stall_mps:
        raise NoTrimError(
            f"airframe.cruise_speed_mps = {cruise_mps:g} is below the stall speed, {stall_mps:.3g} m/s, "
            f"which follows from {', '.join(LIFT_KEYS)}."
        )
    glide_mps = max(stall_mps * np.linspace(SLOWEST_SAFE, 1.8, 6), key=lambda speed: climb_mps(speed, 0.0) / speed)
    sink_mps, level = (
        -climb_mps(glide_mps, 0.0),
        trim("level flight at its gliding speed", glide_mps, None).controls[engines[0]],
    )
    if level > 0.99:
        raise NoTrimError(f"Its file leaves it no power to climb. Check {', '.join(keys_behind(vehicle, engines))}.")
    drag_n = aircraft["engines"]["thrust_n"].sum()
    # Thrust is close to linear in throttle, and what it has beyond the drag goes into climbing.
    gentle_mps = climb_mps(glide_mps, level + 0.2 * (1 - level))
    climb_per_throttle = gentle_mps / (0.2 * (1 - level))
    no_thrust = level - drag_n * glide_mps / weight_n / climb_per_throttle
    cruise = trim(f"level flight at airframe.cruise_speed_mps = {cruise_mps:g}", cruise_mps, None).controls[engines[0]]
    return Performance(stall_mps, glide_mps, sink_mps, 5 * gentle_mps, no_thrust, level, cruise_mps, cruise)


@inline
def climb_limits_mps(performance: Performance) -> tuple[float, float]:
    """The fastest descent and climb on a route. The climb keeps some power in hand."""
    return 1.5 * performance.glide_sink_mps, 0.7 * performance.best_climb_mps


@inline
def spare_throttle(performance: Performance, throttle: float, effectiveness: float) -> float:
    """How far past level flight an engine with this much throttle and effect would carry its share."""
    pushing = throttle - performance.no_thrust_throttle
    return (
        (pushing * effectiveness if pushing > 0 else pushing)
        + performance.no_thrust_throttle
        - performance.level_throttle
    )
