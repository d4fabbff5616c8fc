"""Station keeping: loops on the position in surge and sway, and the choice of heading.

An observer of position, velocity and the weather's steady load keeps the waves out of the thrusters, and that load is
fed forward in place of an integral (Fossen and Strand 1999).

The heading is the one that is asked for, or else the one that the boat came with, for as long as it can push sideways
hard enough. Once it cannot, it weathervanes: it aims at a point upweather of the station, as if it hung from there,
and that point creeps round until the boat lies on station.
"""

import math

from limphome.controllers.boat.estimator import BoatEstimate
from limphome.core.compiled import inline
from limphome.core.maths import approach, clip, length, rotate, wrap
from limphome.core.records import Record, fill
from limphome.core.vectors import StoredVector
from limphome.dynamics.boat.file import Boat
from limphome.dynamics.boat.hull import SURGE, SWAY

QUICKEST_RADPS = 0.3  # the loops' natural frequency, which must stay well under the waves'
BANDWIDTH_LAGS = 0.35  # that frequency, times the actuators' lag
OBSERVER_SPEED = 2.8  # times that frequency
DAMPING = 0.9
BRAKING_SHARE = 0.15  # of full thrust
YIELDING_LENGTHS, LEAST_YIELDING_M = 0.2, 0.6  # how far it is pushed sideways before it gives up its heading
HANGING_LENGTHS = 1.0
LARGEST_LEAD_RAD = 1.3  # of the point that it hangs from, beyond its bow
LEAST_BIAS, BIAS_LAG_S = 0.2, 10.0
MISSED_LAG_S = 20.0
SPARE_SWAY = 0.6  # with a load under this share of its sway authority, it can hold any heading
USEFUL_SWAY = 0.02  # of the best surge force

Pair = tuple[float, float]


class StationKeeper(Record):
    bandwidth_radps: float
    observer_radps: float
    least_bias: float
    braking_mps2: float
    best_n: float
    masses_kg: StoredVector  # in surge and in sway
    yielding_m: float
    hanging_m: float
    creep_s: float  # the lag with which the point that it hangs from follows the heading
    lead_s: float
    holding: float  # 1 on station, and 0 under way
    is_weathervaning: bool
    vaning_s: float
    weather_n: float  # the size of its load, low-pass filtered
    bias: float  # for the allocator: enough that the weather cannot leave an azimuth thruster idle
    heading_rad: float  # that which it holds, or from which it hangs
    offset_m: StoredVector  # the observer's states, north and east: from the station
    velocity_mps: StoredVector
    load_mps2: StoredVector
    missed: StoredVector
    error_m: StoredVector  # to the station, ahead and to starboard, as measured


def set_up_station_keeper(keeper: StationKeeper, vehicle: Boat) -> None:
    hull, length_m, best_n = vehicle.hull.coefficients, vehicle.hull.length_m, vehicle.greatest_effort[SURGE]
    lag_s = max(each.lag_s + each.delay_s + min(each.high, math.pi / 4) / each.max_rate for each in vehicle.actuators)
    linear, quadratic = vehicle.hull.damping_law(SWAY, 0.3)
    fill(
        keeper,
        bandwidth_radps=min(QUICKEST_RADPS, BANDWIDTH_LAGS / lag_s, math.sqrt(best_n / hull.m11 / (0.4 * length_m))),
        braking_mps2=BRAKING_SHARE * best_n / hull.m11,
        best_n=best_n,
        masses_kg=(hull.m11, hull.m22, 0),
        yielding_m=max(YIELDING_LENGTHS * length_m, LEAST_YIELDING_M),
        hanging_m=HANGING_LENGTHS * length_m,
        creep_s=10 * math.sqrt(length_m),
        lead_s=clip(hull.m22 / max(linear + 0.3 * quadratic, 1e-9), 2.0, 8.0),
    )
    fill(keeper, observer_radps=OBSERVER_SPEED * keeper["bandwidth_radps"], least_bias=LEAST_BIAS)


@inline
def observe_station(
    keeper: StationKeeper, estimate: BoatEstimate, station_m: Pair, given: Pair, missed: Pair, dt_s: float
) -> None:
    """The observer has a triple pole. `given` is the surge and sway force that was last allocated, in shares.

    The mean of what was `missed` while the gear slewed counts as load, so that it leaves no steady error.
    """
    keeper.missed[SURGE] = approach(keeper.missed[SURGE], missed[SURGE], dt_s, MISSED_LAG_S)
    keeper.missed[SWAY] = approach(keeper.missed[SWAY], missed[SWAY], dt_s, MISSED_LAG_S)
    given = given[SURGE] + keeper.missed[SURGE], given[SWAY] + keeper.missed[SWAY]
    cos, sin = math.cos(estimate.yaw_rad), math.sin(estimate.yaw_rad)
    offset_m = estimate.north_m - station_m[0], estimate.east_m - station_m[1]
    keeper.error_m[SURGE], keeper.error_m[SWAY] = rotate(-offset_m[0], -offset_m[1], cos, -sin)
    pushed_mps2 = rotate(
        given[SURGE] * keeper.best_n / keeper.masses_kg[SURGE],
        given[SWAY] * keeper.best_n / keeper.masses_kg[SWAY],
        cos,
        sin,
    )
    measured_mps, pole = (
        rotate(estimate.surge_mps, estimate.sway_mps, cos, sin),
        keeper.observer_radps,
    )
    for axis in range(2):
        if not keeper.holding:
            keeper.offset_m[axis], keeper.velocity_mps[axis] = offset_m[axis], measured_mps[axis]
            keeper.load_mps2[axis] = 0.0
        surprise_m = offset_m[axis] - keeper.offset_m[axis]
        keeper.offset_m[axis] += (keeper.velocity_mps[axis] + 3 * pole * surprise_m) * dt_s
        keeper.velocity_mps[axis] += (pushed_mps2[axis] + keeper.load_mps2[axis] + 3 * pole**2 * surprise_m) * dt_s
        keeper.load_mps2[axis] += pole**3 * surprise_m * dt_s
    keeper.bias = max(approach(keeper.bias, keeper.least_bias + abs(given[SURGE]), dt_s, BIAS_LAG_S), keeper.least_bias)


@inline
def station_heading_rad(
    keeper: StationKeeper, yaw_rad: float, asked_rad: float, sway_authority: float, is_short: bool, dt_s: float
) -> float:
    """`asked_rad` may be NaN. `is_short` says whether it gets less sway force than it asks for."""
    weather_n = keeper.masses_kg[SWAY] * length(keeper.load_mps2[0], keeper.load_mps2[1])
    keeper.weather_n = approach(keeper.weather_n * keeper.holding, weather_n, dt_s, keeper.creep_s)
    is_able = sway_authority >= USEFUL_SWAY and keeper.weather_n < SPARE_SWAY * sway_authority * keeper.best_n
    is_on_station = length(keeper.offset_m[0], keeper.offset_m[1]) < keeper.yielding_m / 2
    keeper.vaning_s = keeper.vaning_s + dt_s if keeper.is_weathervaning else 0.0
    if not keeper.holding or (is_able and is_on_station and keeper.vaning_s > 2 * keeper.creep_s):
        keeper.heading_rad = yaw_rad if math.isnan(asked_rad) else asked_rad
        keeper.is_weathervaning = math.isnan(asked_rad) and sway_authority < USEFUL_SWAY
        keeper.holding = 1.0
    if not keeper.is_weathervaning:
        aside_m = _to_starboard(keeper.offset_m[0], keeper.offset_m[1], yaw_rad)
        is_leaving = aside_m * _to_starboard(keeper.velocity_mps[0], keeper.velocity_mps[1], yaw_rad) >= 0
        load_n = keeper.masses_kg[SWAY] * _to_starboard(keeper.load_mps2[0], keeper.load_mps2[1], yaw_rad)
        is_overloaded = abs(load_n) > (sway_authority + USEFUL_SWAY) * keeper.best_n
        if not (
            is_short
            and is_leaving
            and abs(aside_m) > keeper.yielding_m * (2.0 if is_able else 0.5 if is_overloaded else 1.0)
        ):
            return keeper.heading_rad
        keeper.is_weathervaning, keeper.heading_rad = True, math.atan2(-keeper.load_mps2[1], -keeper.load_mps2[0])
    north_m = keeper.offset_m[0] + keeper.lead_s * keeper.velocity_mps[0]
    east_m = keeper.offset_m[1] + keeper.lead_s * keeper.velocity_mps[1]
    swing_rad = -math.atan(_to_starboard(north_m, east_m, keeper.heading_rad) / keeper.hanging_m)
    lead_rad = wrap(keeper.heading_rad - yaw_rad) + approach(0.0, swing_rad, dt_s, keeper.creep_s)
    keeper.heading_rad = wrap(yaw_rad + clip(lead_rad, -LARGEST_LEAD_RAD, LARGEST_LEAD_RAD))
    return wrap(keeper.heading_rad + swing_rad)


@inline
def _to_starboard(north: float, east: float, heading_rad: float) -> float:
    return east * math.cos(heading_rad) - north * math.sin(heading_rad)


@inline
def station_forces(keeper: StationKeeper, yaw_rad: float, top_mps: float) -> Pair:
    """In surge and sway, as shares of the best surge force. From afar it closes at a speed from which it can stop."""
    omega, distance_m = keeper.bandwidth_radps, max(length(keeper.offset_m[0], keeper.offset_m[1]), 1e-9)
    most_mps = min(top_mps, math.sqrt(2 * keeper.braking_mps2 * distance_m))
    closing_ps, gain_ps = min(omega / (2 * DAMPING), most_mps / distance_m), 2 * DAMPING * omega
    north_mps2 = -gain_ps * (closing_ps * keeper.offset_m[0] + keeper.velocity_mps[0]) - keeper.load_mps2[0]
    east_mps2 = -gain_ps * (closing_ps * keeper.offset_m[1] + keeper.velocity_mps[1]) - keeper.load_mps2[1]
    surge_mps2, sway_mps2 = rotate(north_mps2, east_mps2, math.cos(yaw_rad), -math.sin(yaw_rad))
    return surge_mps2 * keeper.masses_kg[SURGE] / keeper.best_n, sway_mps2 * keeper.masses_kg[SWAY] / keeper.best_n
