"""How an estimator reads a sensor, and what it can still get from one that is believed to have failed.

A healthy sensor's readings pass as they are. A failed one's go through a median of three, which removes spikes, and
lose the error that the estimator has learnt from its other sensors. Only a silent or frozen channel is given up.
"""

import math
from typing import Annotated

from limphome.core.compiled import inline
from limphome.core.maths import approach, clip, wrap
from limphome.core.records import Floats, Record, Records, fill
from limphome.dynamics.bus import Bus
from limphome.dynamics.parts import SensorRole, Vehicle
from limphome.health import Condition, Health

MOST_CHANNELS = 6
PerChannel = Annotated[Floats, MOST_CHANNELS]


class SensorPort(Record):
    """Where an estimator finds one sensor, and what it knows of its error."""

    slot: int  # among the health records
    channel: int  # its first on the bus
    channels: int
    is_angle: bool
    is_failed: bool
    has_just_failed: bool
    period_s: float
    latency_s: float
    last_s: float  # when a reading was last taken from it
    reading: PerChannel  # what the estimator may use, or NaN
    error: PerChannel  # zero while it is healthy
    newest: PerChannel  # the last three raw readings
    middle: PerChannel
    oldest: PerChannel


def connect_sensors(estimate: Record, vehicle: Vehicle, *roles: SensorRole) -> None:
    """Point the estimate's port of each role's name at the vehicle's sensor with that role."""
    for role in roles:
        sensor, port = vehicle.sensor_of(role), estimate[role]
        quantity = sensor.signals[0].quantity
        fill(port, slot=vehicle.slots[sensor.name], channel=vehicle.channel_of(quantity), channels=len(sensor.signals))
        fill(port, is_angle=quantity == "heading", period_s=1 / sensor.rate_hz, latency_s=sensor.latency_s)


@inline
def read_sensor(port: SensorPort, bus: Bus, health: Records[Health]) -> bool:
    """Fill in `reading`, and say whether it is new and whole."""
    was_failed, port.is_failed = port.is_failed, health[port.slot].condition == Condition.FAILED
    port.has_just_failed = port.is_failed and not was_failed
    if was_failed and not port.is_failed:
        port.error[:] = 0.0
    if not bus.fresh[port.channel]:
        return False
    total = 0.0
    for index in range(port.channels):
        port.oldest[index], port.middle[index] = port.middle[index], port.newest[index]
        port.reading[index] = port.newest[index] = bus.sensed[port.channel + index]
        if port.is_failed:
            port.reading[index] = despiked(port, index) - port.error[index]
        total += port.reading[index]
    return not math.isnan(total)


@inline
def despiked(port: SensorPort, index: int) -> float:
    """The median of a channel's last three readings, which is one period late. NaN if it is silent or frozen."""
    middle = port.middle[index]
    before, after = port.oldest[index] - middle, port.newest[index] - middle
    if port.is_angle:
        before, after = wrap(before), wrap(after)
    if before == 0 or math.isnan(before + after):
        return math.nan
    return middle + clip(0.0, min(before, after), max(before, after))


@inline
def age_s(port: SensorPort) -> float:
    """How old `reading` is when it comes."""
    return port.latency_s + port.period_s * port.is_failed


@inline
def learn_error(port: SensorPort, index: int, surprise: float, dt_s: float, lag_s: float) -> None:
    """Put a failed sensor's surprise, its reading less what the other sensors say, down to its own error."""
    port.error[index] += approach(0.0, surprise, dt_s, lag_s)
