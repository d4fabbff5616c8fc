"""What any autopilot makes of the bus and the health records."""

import math

from limphome.core.compiled import inline
from limphome.core.maths import clip
from limphome.core.records import Record, Records, fill
from limphome.dynamics.bus import Bus
from limphome.dynamics.parts import SensorRole, Vehicle
from limphome.health import Condition, Health


class SensorPort(Record):
    """Where an estimator finds one sensor."""

    slot: int  # among the health records
    channel: int  # its first on the bus
    channels: int
    latency_s: float
    last_s: float  # when a reading was last taken from it


def connect_sensors(estimate: Record, vehicle: Vehicle, *roles: SensorRole) -> None:
    """Point the estimate's port of each role's name at the vehicle's sensor with that role."""
    for role in roles:
        sensor = vehicle.sensor_of(role)
        channel = vehicle.channel_of(sensor.signals[0].quantity)
        fill(estimate[role], slot=vehicle.slots[sensor.name], channel=channel, channels=len(sensor.signals))
        estimate[role]["latency_s"] = sensor.latency_s


@inline
def is_usable(bus: Bus, health: Records[Health], sensor: SensorPort) -> bool:
    """Whether the sensor is trusted, and has just reported all its channels."""
    if not bus.fresh[sensor.channel] or health[sensor.slot].condition == Condition.FAILED:
        return False
    total = 0.0
    for channel in range(sensor.channel, sensor.channel + sensor.channels):
        total += bus.sensed[channel]
    return not math.isnan(total)


@inline
def beliefs_digest(health: Records[Health], parts: int) -> float:
    """A number, never zero, that changes when the belief about any of the first parts does."""
    digest = 1.0
    for slot in range(parts):
        digest += (health[slot].condition * 1000 + health[slot].estimate) * math.sqrt(slot + math.pi)
    return digest


@inline
def command_for(belief: Health, position: float, mirror: float) -> float:
    """The command that puts an actuator at this position, if it is believed reversed or offset too."""
    if belief.condition == Condition.REVERSED:
        return mirror - position
    return position - belief.estimate if belief.condition == Condition.OFFSET else position


@inline
def reach_of(belief: Health, low: float, high: float, mirror: float) -> tuple[float, float]:
    """The positions that commands between these limits can give it."""
    if belief.condition == Condition.REVERSED:
        return mirror - high, mirror - low
    if belief.condition == Condition.OFFSET:
        return clip(low + belief.estimate, low, high), clip(high + belief.estimate, low, high)
    return low, high
