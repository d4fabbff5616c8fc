"""A boat's estimate of its own motion, from whichever of its sensors can still be trusted.

A late reading is carried forward by its nominal latency, at the estimated rate of change.
"""

import math

from limphome.controllers.readings import SensorPort, is_usable
from limphome.core.compiled import inline
from limphome.core.maths import approach, clip, length, rotate, wrap
from limphome.core.records import Record, Records
from limphome.dynamics.bus import Bus
from limphome.health import Health

HEADING_LAG_S = 1.0
LARGEST_GYRO_BIAS_RADPS = 0.01
POSITION_LAG_S = 2.0
VELOCITY_LAG_S = 0.8
DRIFT_LAG_S = 4.0
LONGEST_GAP_S = 1.0  # a reading after a longer gap counts no more than this


class BoatEstimate(Record):
    north_m: float
    east_m: float
    yaw_rad: float
    yaw_rate_radps: float
    surge_mps: float  # over the ground
    sway_mps: float
    drift_north_mps: float  # what current and leeway add to the velocity
    drift_east_mps: float
    gyro_bias_radps: float
    gps: SensorPort
    compass: SensorPort
    gyro: SensorPort
    velocity_channel: int


@inline
def estimate_boat(estimate: BoatEstimate, bus: Bus, health: Records[Health]) -> None:
    if bus.t_s == 0 and is_usable(bus, health, estimate.compass):
        estimate.yaw_rad = bus.sensed[estimate.compass.channel]
    _estimate_heading(estimate, bus, health)
    cos, sin = math.cos(estimate.yaw_rad), math.sin(estimate.yaw_rad)
    north_mps, east_mps = rotate(estimate.surge_mps, estimate.sway_mps, cos, sin)
    estimate.north_m += north_mps * bus.dt_s
    estimate.east_m += east_mps * bus.dt_s
    if is_usable(bus, health, estimate.gps):
        _take_fix(estimate, bus, cos, sin)


@inline
def _estimate_heading(estimate: BoatEstimate, bus: Bus, health: Records[Health]) -> None:
    if is_usable(bus, health, estimate.gyro):
        estimate.yaw_rate_radps, estimate.gyro.last_s = (
            bus.sensed[estimate.gyro.channel] - estimate.gyro_bias_radps,
            bus.t_s,
        )
    estimate.yaw_rad = wrap(estimate.yaw_rad + estimate.yaw_rate_radps * bus.dt_s)
    if not is_usable(bus, health, estimate.compass):
        return
    gap_s = min(bus.t_s - estimate.compass.last_s, LONGEST_GAP_S)
    heading_rad = bus.sensed[estimate.compass.channel] + estimate.yaw_rate_radps * estimate.compass.latency_s
    surprise_rad, estimate.compass.last_s = wrap(heading_rad - estimate.yaw_rad), bus.t_s
    if bus.t_s - estimate.gyro.last_s < 0.25:
        estimate.yaw_rad += approach(0.0, surprise_rad, gap_s, HEADING_LAG_S)
        bias_radps = estimate.gyro_bias_radps - 0.05 * surprise_rad * gap_s / HEADING_LAG_S**2
        estimate.gyro_bias_radps = clip(bias_radps, -LARGEST_GYRO_BIAS_RADPS, LARGEST_GYRO_BIAS_RADPS)
    elif gap_s > 0:  # an alpha-beta filter takes the rate from the compass
        alpha = approach(0.0, 1.0, gap_s, 0.1)
        estimate.yaw_rad += alpha * surprise_rad
        estimate.yaw_rate_radps += alpha**2 / (2 - alpha) * surprise_rad / gap_s


@inline
def _take_fix(estimate: BoatEstimate, bus: Bus, cos: float, sin: float) -> None:
    gap_s, estimate.gps.last_s = min(bus.t_s - estimate.gps.last_s, LONGEST_GAP_S), bus.t_s
    north_mps, east_mps = bus.sensed[estimate.velocity_channel], bus.sensed[estimate.velocity_channel + 1]
    north_m = bus.sensed[estimate.gps.channel] + north_mps * estimate.gps.latency_s
    east_m = bus.sensed[estimate.gps.channel + 1] + east_mps * estimate.gps.latency_s
    estimate.north_m = approach(estimate.north_m, north_m, gap_s, POSITION_LAG_S)
    estimate.east_m = approach(estimate.east_m, east_m, gap_s, POSITION_LAG_S)
    turn_rad = estimate.yaw_rate_radps * estimate.gps.latency_s
    then_cos, then_sin = rotate(cos, sin, math.cos(turn_rad), -math.sin(turn_rad))  # of the heading at the fix
    surge_mps, sway_mps = rotate(north_mps, east_mps, then_cos, -then_sin)
    estimate.surge_mps = approach(estimate.surge_mps, surge_mps, gap_s, VELOCITY_LAG_S)
    estimate.sway_mps = approach(estimate.sway_mps, sway_mps, gap_s, VELOCITY_LAG_S)
    # Only the sideways part of the drift can be seen, and a turn adds a skid that is not drift.
    lag_s = DRIFT_LAG_S * (1 + (estimate.yaw_rate_radps / 0.05) ** 2)
    if bus.t_s - estimate.compass.last_s < 2 * LONGEST_GAP_S:
        _, expected_mps = rotate(estimate.drift_north_mps, estimate.drift_east_mps, cos, -sin)
        change_mps = approach(0.0, sway_mps - expected_mps, gap_s, lag_s)
        estimate.drift_north_mps -= change_mps * sin
        estimate.drift_east_mps += change_mps * cos
    elif length(surge_mps, sway_mps) > 0.2:  # with no compass, the course over the ground stands in for the heading
        estimate.drift_north_mps = estimate.drift_east_mps = 0.0
        estimate.yaw_rad += approach(0.0, math.atan2(sway_mps, surge_mps), gap_s, min(lag_s, 4 * DRIFT_LAG_S))
