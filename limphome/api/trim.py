"""Trimming an aircraft, for control design."""

from collections.abc import Mapping
from pathlib import Path

from limphome.core.errors import InputError
from limphome.dynamics.aircraft.atmosphere import Atmosphere, density_ratio
from limphome.dynamics.aircraft.file import Aircraft
from limphome.dynamics.aircraft.trimming import Trim, bare_aircraft, trim_aircraft
from limphome.dynamics.parts import Vehicle
from limphome.simulation.loading import load_vehicle


def trim(
    vehicle: str | Path | Vehicle = "ultrastick",
    airspeed_mps: float | None = None,
    *,
    climb_mps: float | None = 0.0,
    stuck: Mapping[str, float] | None = None,
    model_error: float = 0.0,
    seed: int = 1,
    altitude_m: float = 0.0,
) -> Trim:
    """Find steady straight flight, or raise NoTrimError.

    Args:
        airspeed_mps: by default, the nearest to cruise that will trim.
        climb_mps: None leaves it free, which with a throttle stuck at 0 gives the glide.
        stuck: parts held in place: surfaces in radians from neutral, throttles from 0 to 1.
        model_error, seed: as in a scenario, to trim the very aircraft that its run flies.
        altitude_m: above sea level, in the standard atmosphere. The airspeed is the true one.
    """
    aircraft = vehicle if isinstance(vehicle, Vehicle) else load_vehicle(vehicle)
    if not isinstance(aircraft, Aircraft):
        raise InputError(f"Only an aircraft can be trimmed, and this is a {aircraft.kind}.")
    if airspeed_mps is not None and not 0 < airspeed_mps < 1e3:
        raise InputError(f"The airspeed must be between 0 and 1000 m/s, not {airspeed_mps:g}.")
    if not -500 <= altitude_m <= 20_000:
        raise InputError(f"The altitude must be between -500 and 20,000 m, not {altitude_m:g}.")
    bare = bare_aircraft(aircraft, seed, model_error, density_ratio(Atmosphere(is_standard=True), altitude_m))
    return trim_aircraft(bare, aircraft, airspeed_mps, climb_mps, stuck or {})
