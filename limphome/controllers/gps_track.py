"""What is left of a GPS that has failed.

A GPS gives its position twice: as a fix, and as the integral of its Doppler velocity, here called the track. While
it is healthy the track is drawn slowly to the fixes, so that a jump or a drift has hardly moved it by the alarm.
After the alarm the track stands in for the fixes. If dead reckoning says that it is the velocity that is wrong, the
fixes are kept and the velocity is corrected.
"""

import math
from typing import Annotated

from limphome.controllers.sensor_port import SensorPort, despiked, read_sensor
from limphome.core.compiled import inline
from limphome.core.maths import approach
from limphome.core.records import Record, Records
from limphome.core.vectors import Vector
from limphome.dynamics.bus import Bus
from limphome.health import Health

TRACK_LAG_S, FLOW_LAG_S, EVIDENCE_LAG_S = 30.0, 30.0, 10.0
JUMP_MPS = 3.0  # a fix that leaves the track faster has jumped, which no error of velocity explains
LEAST_DRIFT_MPS = 0.1
VELOCITY_BLAME = 0.6  # the share of the drift that dead reckoning must find in the velocity


class TrackAxis(Record):
    """North, east or up."""

    position_m: float
    velocity_mps: float
    flow_mps: float  # the mean wind or current, from before any alarm
    offset_m: float  # of the fixes from the track
    drift_mps: float  # the rate at which that grows
    surprise_mps: float  # the velocity, less that of dead reckoning
    is_anchored: bool  # whether there has been a velocity all the way since the last fix


class GpsTrack(Record):
    last_s: float
    axes: Annotated[Records[TrackAxis], 3]


@inline
def read_gps(track: GpsTrack, port: SensorPort, bus: Bus, health: Records[Health], through_flow: Vector) -> bool:
    """As `read_sensor`. `through_flow` is the velocity through the air or the water: north, east and down."""
    is_whole = read_sensor(port, bus, health)
    if not bus.fresh[port.channel]:
        return False
    count, dt_s, track.last_s = port.channels // 2, max(bus.t_s - track.last_s, bus.dt_s), bus.t_s
    for index in range(count):
        axis, sign = track.axes[index], -1.0 if index == 2 else 1.0
        fix_m, velocity_mps = despiked(port, index), sign * despiked(port, count + index)
        _follow(axis, fix_m, velocity_mps, sign * through_flow[index], dt_s)
        if not port.is_failed and axis.is_anchored:
            pull_m = approach(0.0, axis.offset_m, dt_s, TRACK_LAG_S)
            axis.position_m, axis.offset_m = axis.position_m + pull_m, axis.offset_m - pull_m
            flow_mps = velocity_mps - sign * through_flow[index]
            axis.flow_mps = approach(axis.flow_mps, flow_mps, dt_s, min(FLOW_LAG_S, bus.t_s))
    if not port.is_failed:
        return is_whole
    if math.isnan(port.reading[0] + port.reading[1]) and math.isnan(port.reading[count] + port.reading[count + 1]):
        return False
    blames_velocity = _is_velocity_wrong(track.axes[0], track.axes[1])
    for index in range(count):
        axis, sign = track.axes[index], -1.0 if index == 2 else 1.0
        port.reading[index] = axis.position_m + blames_velocity * axis.offset_m
        port.reading[count + index] = sign * (axis.velocity_mps + blames_velocity * axis.drift_mps)
    return True


@inline
def _follow(axis: TrackAxis, fix_m: float, velocity_mps: float, through_flow_mps: float, dt_s: float) -> None:
    """After a gap in the velocity, the fixes are taken to be as far off as they were before it."""
    reckoned_mps, has_velocity = through_flow_mps + axis.flow_mps, not math.isnan(velocity_mps)
    velocity_mps = velocity_mps if has_velocity else reckoned_mps
    axis.position_m += (axis.velocity_mps + velocity_mps) / 2 * dt_s
    axis.velocity_mps = velocity_mps
    axis.is_anchored &= has_velocity
    if math.isnan(fix_m):
        return
    if not axis.is_anchored:
        axis.position_m, axis.is_anchored = fix_m - axis.offset_m, has_velocity
        return
    drift_mps, surprise_mps = (fix_m - axis.position_m - axis.offset_m) / dt_s, velocity_mps - reckoned_mps
    axis.offset_m = fix_m - axis.position_m
    axis.surprise_mps = approach(axis.surprise_mps, surprise_mps, dt_s, EVIDENCE_LAG_S)
    if abs(drift_mps) < JUMP_MPS + 2 * abs(surprise_mps):
        axis.drift_mps = approach(axis.drift_mps, drift_mps, dt_s, EVIDENCE_LAG_S)


@inline
def _is_velocity_wrong(north: TrackAxis, east: TrackAxis) -> bool:
    drift_mps2 = north.drift_mps**2 + east.drift_mps**2
    explained_mps2 = -(north.surprise_mps * north.drift_mps + east.surprise_mps * east.drift_mps)
    return drift_mps2 > LEAST_DRIFT_MPS**2 and explained_mps2 > VELOCITY_BLAME * drift_mps2
