"""An aircraft at the start of a run."""

from limphome.core.maths import GRAVITY_MPS2
from limphome.core.records import fill
from limphome.core.vectors import Vector, quaternion_of
from limphome.dynamics.actuators import set_up_actuators
from limphome.dynamics.aircraft.atmosphere import Atmosphere, density_ratio
from limphome.dynamics.aircraft.file import Aircraft
from limphome.dynamics.aircraft.physics import AircraftState, set_up_airframe
from limphome.dynamics.aircraft.trimming import copy_in_still_air, start_in, trim_aircraft
from limphome.dynamics.aircraft.turbulence import AirWeather, set_up_air
from limphome.dynamics.bus import Bus
from limphome.dynamics.faults import Fault
from limphome.dynamics.sensors import set_up_sensors


def set_up_aircraft(
    aircraft: AircraftState,
    vehicle: Aircraft,
    weather: AirWeather,
    faults: list[Fault],
    seed: int,
    model_error: float,
    dt_s: float,
) -> None:
    set_up_airframe(aircraft, vehicle, seed, model_error)
    set_up_actuators(aircraft["actuators"], vehicle, faults, seed, model_error, dt_s)
    set_up_sensors(aircraft["sensors"], vehicle, faults, seed, model_error, dt_s)
    set_up_air(aircraft["air"], weather, seed)
    aircraft["air"]["atmosphere"] = weather.atmosphere_for(vehicle)


def place_aircraft(
    aircraft: AircraftState, bus: Bus, vehicle: Aircraft, position_m: Vector, course_rad: float, airspeed_mps: float
) -> None:
    """In level flight, or at rest on the runway if the altitude is zero. Either way it must trim at this airspeed."""
    north_m, east_m, altitude_m = position_m
    fill(aircraft, north_m=north_m, east_m=east_m, altitude_m=altitude_m)
    aircraft["air"]["density_ratio"] = density_ratio(Atmosphere(*aircraft["air"]["atmosphere"].item()), altitude_m)
    level_flight = trim_aircraft(copy_in_still_air(aircraft), vehicle, airspeed_mps, 0.0, {})
    if altitude_m == 0:
        fill(aircraft, attitude=quaternion_of(0.0, 0.0, course_rad), specific_force_mps2=(0, 0, -GRAVITY_MPS2))
    else:
        start_in(aircraft, bus, level_flight, course_rad)
