"""Whether a reading on the bus can be used."""

import math

import numpy as np

from limphome.compiled import Record, inline
from limphome.health import Condition


@inline
def is_usable(bus: Record, health: np.ndarray, sensor: int, first_channel: int, channels: int) -> bool:
    """Whether the sensor is trusted, and has just reported all these channels."""
    if not bus.fresh[first_channel] or health[sensor].condition == Condition.FAILED:
        return False
    total = 0.0
    for channel in range(first_channel, first_channel + channels):
        total += bus.sensed[channel]
    return math.isfinite(total)
