"""A boat's estimate of its own motion, from whichever of its sensors can still be trusted.

A failed gyro's error is learnt from the compass, and a failed compass's from the gyro and the course over the ground.
Through a gap in the GPS it dead-reckons, from the speed that its thrust gives and the set of the current.
A late reading is carried forward by its nominal latency, at the estimated rate of change.
"""

import math

from limphome.controllers.gps_track import GpsTrack, read_gps
from limphome.controllers.sensor_port import SensorPort, age_s, learn_error, read_sensor
from limphome.core.compiled import inline
from limphome.core.maths import approach, clip, length, rotate, wrap
from limphome.core.records import Record, Records
from limphome.dynamics.bus import Bus
from limphome.health import Health

HEADING_LAG_S = 1.0
FAILED_GYRO_LAG_S = 0.3  # of the heading; the gyro's error is learnt with critical damping
COMPASS_ERROR_LAG_S = 0.3
UNDO_LAG_S = 8.0  # how far back the compass's pull on the heading is undone when it fails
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
    reckoned_mps: float  # through the water, from the thrust
    gyro_bias_radps: float
    settled_bias_radps: float  # the same, low-pass filtered
    compass_pull_rad: float  # what the compass has lately added to the heading
    gps: SensorPort
    compass: SensorPort
    gyro: SensorPort
    track: GpsTrack


@inline
def estimate_boat(estimate: BoatEstimate, bus: Bus, health: Records[Health], surge_mps2: float) -> None:
    """`surge_mps2` is the acceleration that the thrust should give a hull that moves at `reckoned_mps`."""
    _estimate_heading(estimate, bus, health)
    cos, sin = math.cos(estimate.yaw_rad), math.sin(estimate.yaw_rad)
    north_mps, east_mps = rotate(estimate.surge_mps, estimate.sway_mps, cos, sin)
    estimate.north_m += north_mps * bus.dt_s
    estimate.east_m += east_mps * bus.dt_s
    estimate.reckoned_mps += surge_mps2 * bus.dt_s
    track, speed_mps = estimate.track, estimate.reckoned_mps
    if read_gps(track, estimate.gps, bus, health, (speed_mps * cos, speed_mps * sin, 0.0)):
        _take_fix(estimate, bus, cos, sin)
    elif bus.t_s - estimate.gps.last_s > 2 * estimate.gps.period_s:
        following_mps, sideways_mps = rotate(track.axes[0].flow_mps, track.axes[1].flow_mps, cos, -sin)
        estimate.surge_mps = approach(estimate.surge_mps, speed_mps + following_mps, bus.dt_s, VELOCITY_LAG_S)
        estimate.sway_mps = approach(estimate.sway_mps, sideways_mps, bus.dt_s, VELOCITY_LAG_S)


@inline
def _estimate_heading(estimate: BoatEstimate, bus: Bus, health: Records[Health]) -> None:
    gyro, compass = estimate.gyro, estimate.compass
    has_rate, has_heading = read_sensor(gyro, bus, health), read_sensor(compass, bus, health)
    if bus.t_s == 0 and has_heading:
        estimate.yaw_rad = compass.reading[0]
    if compass.has_just_failed and not gyro.is_failed:
        estimate.yaw_rad -= estimate.compass_pull_rad
        estimate.gyro_bias_radps, estimate.compass_pull_rad = estimate.settled_bias_radps, 0.0
    if has_rate:
        estimate.yaw_rate_radps, gyro.last_s = gyro.reading[0] - estimate.gyro_bias_radps, bus.t_s
    estimate.yaw_rad = wrap(estimate.yaw_rad + estimate.yaw_rate_radps * bus.dt_s)
    if not has_heading:
        return
    gap_s, compass.last_s = min(bus.t_s - compass.last_s, LONGEST_GAP_S), bus.t_s
    surprise_rad = wrap(compass.reading[0] + estimate.yaw_rate_radps * age_s(compass) - estimate.yaw_rad)
    if bus.t_s - gyro.last_s >= 0.25:  # an alpha-beta filter takes the rate from the compass
        alpha = approach(0.0, 1.0, gap_s, 0.1)
        estimate.yaw_rad += alpha * surprise_rad
        estimate.yaw_rate_radps += alpha**2 / (2 - alpha) * surprise_rad / max(gap_s, bus.dt_s)
    elif gyro.is_failed:
        pull_rad = approach(0.0, surprise_rad, gap_s, FAILED_GYRO_LAG_S)
        estimate.yaw_rad += pull_rad
        gyro.error[0] -= pull_rad / (4 * (FAILED_GYRO_LAG_S + gap_s))
    elif compass.is_failed:
        learn_error(compass, 0, surprise_rad, gap_s, COMPASS_ERROR_LAG_S)
    else:
        pull_rad = approach(0.0, surprise_rad, gap_s, HEADING_LAG_S)
        estimate.yaw_rad += pull_rad
        estimate.compass_pull_rad = approach(estimate.compass_pull_rad, 0.0, gap_s, UNDO_LAG_S) + pull_rad
        bias_radps = estimate.gyro_bias_radps - 0.05 * surprise_rad * gap_s / HEADING_LAG_S**2
        estimate.gyro_bias_radps = clip(bias_radps, -LARGEST_GYRO_BIAS_RADPS, LARGEST_GYRO_BIAS_RADPS)
        estimate.settled_bias_radps = approach(estimate.settled_bias_radps, estimate.gyro_bias_radps, gap_s, 30.0)


@inline
def _take_fix(estimate: BoatEstimate, bus: Bus, cos: float, sin: float) -> None:
    gps, compass = estimate.gps, estimate.compass
    gap_s, gps.last_s = min(bus.t_s - gps.last_s, LONGEST_GAP_S), bus.t_s
    north_mps, east_mps = gps.reading[2], gps.reading[3]
    estimate.north_m = approach(estimate.north_m, gps.reading[0] + north_mps * age_s(gps), gap_s, POSITION_LAG_S)
    estimate.east_m = approach(estimate.east_m, gps.reading[1] + east_mps * age_s(gps), gap_s, POSITION_LAG_S)
    turn_rad = estimate.yaw_rate_radps * age_s(gps)
    then_cos, then_sin = rotate(cos, sin, math.cos(turn_rad), -math.sin(turn_rad))  # of the heading at the fix
    surge_mps, sway_mps = rotate(north_mps, east_mps, then_cos, -then_sin)
    estimate.surge_mps = approach(estimate.surge_mps, surge_mps, gap_s, VELOCITY_LAG_S)
    estimate.sway_mps = approach(estimate.sway_mps, sway_mps, gap_s, VELOCITY_LAG_S)
    # Only the sideways part of the drift can be seen, and a turn adds a skid that is not drift.
    lag_s = DRIFT_LAG_S * (1 + (estimate.yaw_rate_radps / 0.05) ** 2)
    if bus.t_s - compass.last_s < 2 * LONGEST_GAP_S and not compass.is_failed:
        _, expected_mps = rotate(estimate.drift_north_mps, estimate.drift_east_mps, cos, -sin)
        change_mps = approach(0.0, sway_mps - expected_mps, gap_s, lag_s)
        estimate.drift_north_mps -= change_mps * sin
        estimate.drift_east_mps += change_mps * cos
    elif surge_mps > 0 and length(surge_mps, sway_mps) > 0.2:  # the course over the ground stands in for the heading
        estimate.drift_north_mps = estimate.drift_east_mps = 0.0
        turn_rad = approach(0.0, math.atan2(sway_mps, surge_mps), gap_s, min(lag_s, 4 * DRIFT_LAG_S))
        estimate.yaw_rad += turn_rad
        compass.error[0] -= turn_rad * compass.is_failed
