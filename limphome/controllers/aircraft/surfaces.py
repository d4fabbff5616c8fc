"""The autopilot's model of each surface."""

from limphome.core.compiled import inline
from limphome.core.records import Record
from limphome.core.vectors import StoredVector
from limphome.health import Condition, Health

ROLL, PITCH, YAW = range(3)
USELESS_SHARE = 0.15  # of its effect: a weaker surface is done without


class SurfaceModel(Record):
    travel_rad: float
    reach_rad: float  # as far as the allocator may move it
    step_rad: float  # its rate limit, for a tick
    direct_roll: float  # its share of the ailerons' authority
    is_mirrored: bool  # whether another surface has the opposite effect
    is_elevon: bool
    is_ruddervator: bool
    main_axis: int
    effect: StoredVector  # per radian, in shares of each axis's authority
    mix_rad: StoredVector  # its angle for a unit demand on each axis, when all are sound


@inline
def share_left(belief: Health) -> float:
    """Of a surface's effect."""
    if belief.condition == Condition.WEAK:
        return min(belief.estimate, 1.0) if belief.estimate > USELESS_SHARE else 0.0
    return 0.0 if belief.condition == Condition.STUCK else 1.0
