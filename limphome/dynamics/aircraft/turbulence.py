"""The air that an aircraft flies in: a steady wind, and Dryden turbulence for low altitude (MIL-F-8785C)."""

import math
from typing import Annotated, Literal

from pydantic import Field

from limphome.core.compiled import inline
from limphome.core.maths import FOOT_M, KNOT_MPS, clip
from limphome.core.records import Record, fill
from limphome.core.vectors import StoredVector
from limphome.dynamics.aircraft.atmosphere import Atmosphere, density_ratio
from limphome.dynamics.aircraft.file import Aircraft
from limphome.dynamics.bus import Bus
from limphome.dynamics.noise import GaussMarkov, advance_gauss_markov, stream_key
from limphome.dynamics.weather import Weather

WIND_AT_20_FT_KN = {"none": 0, "light": 15, "moderate": 30, "severe": 45}
RETUNE_S = 0.5


class AirWeather(Weather):
    turbulence: Literal["none", "light", "moderate", "severe"] = "light"
    """Or `"none"`, `"moderate"` or `"severe"`."""
    ground_elevation_m: Annotated[float, Field(ge=-500, le=6000)] | None = None
    """Above sea level. Giving it selects the standard atmosphere."""

    def atmosphere_for(self, vehicle: Aircraft) -> Atmosphere:
        """The air thins with height if the vehicle's file says so, or if the ground's elevation is given."""
        is_standard = vehicle.airframe.atmosphere == "standard" or self.ground_elevation_m is not None
        return Atmosphere(is_standard, self.ground_elevation_m or 0.0)


class Gust(Record):
    unit: GaussMarkov  # noise of unit variance through one lag
    lagged: float  # and through a second
    deviation: float


class Air(Record):
    atmosphere: Atmosphere
    density_ratio: float  # to that at sea level
    wind_mps: StoredVector  # in earth axes
    gust_mps: StoredVector  # in body axes
    roll_gust_radps: float
    vertical_mps: float  # the vertical gusts' standard deviation
    retune_s: float  # when the density and the filters next follow the height and the speed
    along: Gust
    across: Gust
    down: Gust
    roll: Gust


def set_up_air(air: Air, weather: AirWeather, seed: int) -> None:
    vertical_mps = 0.1 * WIND_AT_20_FT_KN[weather.turbulence] * KNOT_MPS
    fill(air, wind_mps=(*weather.wind_north_east_mps, 0.0), vertical_mps=vertical_mps)
    for gust in ("along", "across", "down", "roll"):
        air[gust]["unit"]["stream"] = (stream_key(seed, f"{gust} gusts"),)


@inline
def advance_air(air: Air, altitude_m: float, airspeed_mps: float, span_m: float, bus: Bus) -> None:
    is_due = bus.t_s >= air.retune_s
    if is_due:
        air.retune_s, air.density_ratio = bus.t_s + RETUNE_S, density_ratio(air.atmosphere, altitude_m)
    if air.vertical_mps == 0:
        return
    if is_due:
        height_m, flown_m = clip(altitude_m, 10 * FOOT_M, 1000 * FOOT_M), max(airspeed_mps, 1.0) * bus.dt_s
        stretch = (0.177 + 0.000823 * height_m / FOOT_M) ** -0.4
        _tune(air.along, air.vertical_mps * stretch, flown_m / (height_m * stretch**3))
        _tune(air.across, air.vertical_mps * stretch, flown_m / (height_m * stretch**3))
        _tune(air.down, air.vertical_mps, flown_m / height_m)
        roll_radps = 0.9543 * air.vertical_mps / (height_m * span_m**2) ** (1 / 3)  # the integral of its spectrum
        _tune(air.roll, roll_radps, flown_m * math.pi / (4 * span_m))
    air.gust_mps[0], air.roll_gust_radps = _first_order(air.along), _first_order(air.roll)
    air.gust_mps[1], air.gust_mps[2] = _second_order(air.across), _second_order(air.down)


@inline
def _tune(gust: Gust, deviation: float, scale_lengths_per_tick: float) -> None:
    gust.deviation, gust.unit.decay = deviation, math.exp(-scale_lengths_per_tick)
    gust.unit.noise_gain = math.sqrt(1 - gust.unit.decay**2)


@inline
def _first_order(gust: Gust) -> float:
    return gust.deviation * advance_gauss_markov(gust.unit)


@inline
def _second_order(gust: Gust) -> float:
    """The filter (1 + √3 τs) / (1 + τs)², as a blend of one lag and two."""
    _first_order(gust)
    gust.lagged += (1 - gust.unit.decay) * (gust.unit.value - gust.lagged)
    return gust.deviation * (math.sqrt(1.5) * gust.unit.value + (1 - math.sqrt(3)) / math.sqrt(2) * gust.lagged)
