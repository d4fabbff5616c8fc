"""What any autopilot makes of the bus and the health records."""

import math

import numpy as np

from limphome.core.compiled import Record, inline
from limphome.health import Condition


@inline
def is_usable(bus: Record, health: np.ndarray, sensor: int, first_channel: int, channels: int) -> bool:
    """Whether the sensor is trusted, and has just reported all these channels."""
    if not bus.fresh[first_channel] or health[sensor].condition == Condition.FAILED:
        return False
    total = 0.0
    for channel in range(first_channel, first_channel + channels):
        total += bus.sensed[channel]
    return not math.isnan(total)


@inline
def beliefs_digest(health: np.ndarray, parts: int) -> float:
    """A number, never zero, that changes when the belief about any of the first parts does."""
    digest = 1.0
    for slot in range(parts):
        digest += (health[slot].condition * 1000 + health[slot].estimate) * math.sqrt(slot + math.pi)
    return digest
