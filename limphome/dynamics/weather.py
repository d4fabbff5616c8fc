"""The `[weather]` table, and the wind and waves that a boat meets."""

import math
from typing import Annotated

from pydantic import Field

from limphome.core.compiled import Record, inline, record
from limphome.core.maths import GRAVITY_MPS2
from limphome.core.records import fill
from limphome.core.typed_files import Degrees, TomlTable
from limphome.dynamics.noise import STREAM, WANDER, advance_wander, normal, start_wander, stream_key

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
    wave_period_s: Annotated[float, Field(ge=1.5, le=20)] = 2.5
    waves_from_deg: Degrees | None = None

    @property
    def significant_wave_height_m(self) -> float:
        """As stated, or else what the wind raises over sheltered water (the JONSWAP fetch law)."""
        if self.wave_height_m is not None:
            return self.wave_height_m
        return 0.0016 * self.wind_mps * math.sqrt(FETCH_M / GRAVITY_MPS2)


SEA = record(
    "current_north_mps current_east_mps mean_wind_north_mps mean_wind_east_mps wind_north_mps wind_east_mps "
    "wave_north wave_east wave_number_pm wave_height_m wave_m last_wave_m wave_echo wave_fade wave_kick_m",
    gust=WANDER,
    waves=STREAM,
)


def set_up_sea(sea: Record, weather: SeaWeather, seed: int, dt_s: float) -> None:
    sea["current_north_mps"], sea["current_east_mps"] = _towards(weather.current_mps, weather.current_towards_deg)
    sea["mean_wind_north_mps"], sea["mean_wind_east_mps"] = weather.wind_north_east_mps
    start_wander(sea["gust"], GUST_SHARE, GUST_LAG_S, dt_s, stream_key(seed, "gusts"))
    from_deg = weather.wind_from_deg if weather.waves_from_deg is None else weather.waves_from_deg
    sea["wave_north"], sea["wave_east"] = _towards(-1, from_deg)
    # The elevation is white noise through a resonator, scaled to a deviation of a quarter of the height.
    peak_radps, height_m = math.tau / weather.wave_period_s, weather.significant_wave_height_m
    echo, fade = resonator(peak_radps, WAVE_DAMPING, dt_s)
    kick_m = height_m / 4 * math.sqrt((1 - fade) * ((1 + fade) ** 2 - echo**2) / (1 + fade))
    fill(sea, wave_echo=echo, wave_fade=fade, wave_kick_m=kick_m, waves=(stream_key(seed, "waves"),))
    fill(sea, wave_height_m=height_m, wave_number_pm=peak_radps**2 / GRAVITY_MPS2)


def resonator(natural_radps: float, damping: float, dt_s: float) -> tuple[float, float]:
    """`echo` and `fade` of the damped oscillator y[k] = echo·y[k-1] - fade·y[k-2] + x[k]."""
    radius = math.exp(-damping * natural_radps * dt_s)
    return 2 * radius * math.cos(natural_radps * math.sqrt(1 - damping**2) * dt_s), radius**2


@inline
def advance_sea(sea: Record) -> None:
    gust = 1 + advance_wander(sea.gust)
    sea.wind_north_mps, sea.wind_east_mps = gust * sea.mean_wind_north_mps, gust * sea.mean_wind_east_mps
    wave_m = sea.wave_echo * sea.wave_m - sea.wave_fade * sea.last_wave_m + sea.wave_kick_m * normal(sea.waves)
    sea.last_wave_m, sea.wave_m = sea.wave_m, wave_m
