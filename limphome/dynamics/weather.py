"""The `[weather]` table, and the wind and waves that a boat meets."""

import math
from typing import Annotated

from pydantic import Field

from limphome.core.compiled import inline
from limphome.core.maths import GRAVITY_MPS2
from limphome.core.records import Record, fill
from limphome.core.typed_files import Degrees, TomlTable
from limphome.dynamics.noise import (
    GaussMarkov,
    RandomStream,
    Resonator,
    advance_gauss_markov,
    advance_resonator,
    free_response,
    normal,
    set_up_gauss_markov,
    set_up_resonator,
    stream_key,
)

FETCH_M = 5000.0
GUST_SHARE = 0.15
GUST_LAG_S = 5.0
WAVE_DAMPING = 0.1  # fits a JONSWAP spectrum (Fossen 2021, section 10.2.6)


def _towards(speed: float, direction_deg: float) -> tuple[float, float]:
    return speed * math.cos(math.radians(direction_deg)), speed * math.sin(math.radians(direction_deg))


class Weather(TomlTable):
    wind_mps: Annotated[float, Field(ge=0, le=40)] = 0.0
    wind_from_deg: Degrees = 0.0

    @property
    def wind_north_east_mps(self) -> tuple[float, float]:
        return _towards(-self.wind_mps, self.wind_from_deg)


class SeaWeather(Weather):
    current_mps: Annotated[float, Field(ge=0, le=5)] = 0.0
    current_towards_deg: Degrees = 0.0
    wave_height_m: Annotated[float, Field(ge=0, le=3)] | None = None
    """Significant height. By default, what the wind raises over 5 km."""
    wave_period_s: Annotated[float, Field(ge=1.5, le=20)] = 2.5
    waves_from_deg: Degrees | None = None
    """By default, the wind's direction."""

    @property
    def significant_wave_height_m(self) -> float:
        """As stated, or else what the wind raises over sheltered water (the JONSWAP fetch law)."""
        if self.wave_height_m is not None:
            return self.wave_height_m
        return 0.0016 * self.wind_mps * math.sqrt(FETCH_M / GRAVITY_MPS2)


class Sea(Record):
    current_north_mps: float
    current_east_mps: float
    mean_wind_north_mps: float
    mean_wind_east_mps: float
    wind_north_mps: float  # with its gusts
    wind_east_mps: float
    gust: GaussMarkov  # as a share of the mean wind
    wave_north: float  # the unit vector along which the waves run
    wave_east: float
    wave_number_pm: float
    wave_noise_m: float
    waves: RandomStream
    elevation: Resonator


def set_up_sea(sea: Sea, weather: SeaWeather, seed: int, dt_s: float) -> None:
    sea["current_north_mps"], sea["current_east_mps"] = _towards(weather.current_mps, weather.current_towards_deg)
    sea["mean_wind_north_mps"], sea["mean_wind_east_mps"] = weather.wind_north_east_mps
    set_up_gauss_markov(sea["gust"], GUST_SHARE, GUST_LAG_S, dt_s, stream_key(seed, "gusts"))
    from_deg = weather.wind_from_deg if weather.waves_from_deg is None else weather.waves_from_deg
    sea["wave_north"], sea["wave_east"] = _towards(-1, from_deg)
    # The elevation is white noise through a resonator, scaled to a deviation of a quarter of the height.
    peak_radps, height_m = math.tau / weather.wave_period_s, weather.significant_wave_height_m
    a1, a2 = set_up_resonator(sea["elevation"], peak_radps, WAVE_DAMPING, dt_s)
    noise_m = height_m / 4 * math.sqrt((1 - a2) * ((1 + a2) ** 2 - a1**2) / (1 + a2))
    fill(sea, wave_noise_m=noise_m, waves=(stream_key(seed, "waves"),), wave_number_pm=peak_radps**2 / GRAVITY_MPS2)


@inline
def advance_sea(sea: Sea) -> None:
    gust = 1 + advance_gauss_markov(sea.gust)
    sea.wind_north_mps, sea.wind_east_mps = gust * sea.mean_wind_north_mps, gust * sea.mean_wind_east_mps
    advance_resonator(sea.elevation, free_response(sea.elevation) + sea.wave_noise_m * normal(sea.waves))
