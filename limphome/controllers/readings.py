"""What any autopilot makes of the health records of its actuators."""

import math

from limphome.core.compiled import inline
from limphome.core.maths import clip
from limphome.core.records import Records
from limphome.health import Condition, Health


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
