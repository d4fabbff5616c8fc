"""Control allocation: shares a demand on three axes among actuators that have limits and may be faulty.

It minimises Σ (shortfall² / slack) + Σ ((setting - preferred)² / freedom) within each actuator's limits, by the
active-set method (Härkegård 2002), starting from the last answer. The axis with the least slack comes first.
"""

from typing import Annotated

from limphome.core.compiled import inline
from limphome.core.maths import clip
from limphome.core.records import Record, Records
from limphome.core.vectors import StoredVector
from limphome.dynamics.bus import MAX_ACTUATORS

Axes = tuple[float, float, float]


class Effector(Record):
    low: float
    high: float
    freedom: float  # how readily it is used
    effect: StoredVector  # what a setting of 1 gives on each axis
    preferred: float  # the setting that costs nothing
    setting: float
    wanted: float  # the best setting if it had no limits
    pinned: int  # -1 at the low limit, 1 at the high, else 0


class Allocator(Record):
    count: int
    slack: StoredVector  # how readily each axis goes short
    shortfall: StoredVector
    each: Annotated[Records[Effector], MAX_ACTUATORS]


@inline
def allocate(allocator: Allocator, demand: Axes) -> None:
    """Set each effector's `setting`, and the `shortfall` between the demand and what they give."""
    effectors = allocator.each[: allocator.count]
    for effector in effectors:
        if effector.low == effector.high:
            effector.pinned = 1
        pinned_at = effector.low if effector.pinned < 0 else effector.high
        effector.setting = pinned_at if effector.pinned else clip(effector.setting, effector.low, effector.high)
    for _ in range(4 * allocator.count + 4):
        _solve_for_free(allocator, demand)
        if not _move_until_blocked(effectors) and not _release_one(effectors):
            break
    for axis in range(3):
        shortfall = demand[axis]
        for effector in effectors:
            shortfall -= effector.effect[axis] * effector.setting
        allocator.shortfall[axis] = shortfall


@inline
def _solve_for_free(allocator: Allocator, demand: Axes) -> None:
    """Set `wanted`: the best settings if the pinned effectors stay and the others had no limits."""
    x, y, z = demand
    xx, yy, zz = allocator.slack[0], allocator.slack[1], allocator.slack[2]
    xy = xz = yz = 0.0
    for effector in allocator.each[: allocator.count]:
        a, b, c = effector.effect[0], effector.effect[1], effector.effect[2]
        given = effector.setting if effector.pinned else effector.preferred
        x, y, z = x - a * given, y - b * given, z - c * given
        if not effector.pinned:
            weight = effector.freedom
            xx, yy, zz = xx + weight * a * a, yy + weight * b * b, zz + weight * c * c
            xy, xz, yz = xy + weight * a * b, xz + weight * a * c, yz + weight * b * c
    # The symmetric 3 × 3 system, by elimination.
    y_per_x, z_per_x = xy / xx, xz / xx
    yy, yz, zz, y, z = (yy - y_per_x * xy, yz - y_per_x * xz, zz - z_per_x * xz, y - y_per_x * x, z - z_per_x * x)
    z = (z - yz / yy * y) / (zz - yz / yy * yz)
    y = (y - yz * z) / yy
    x = (x - xy * y - xz * z) / xx
    for effector in allocator.each[: allocator.count]:
        effect = effector.effect
        effector.wanted = effector.preferred + effector.freedom * (effect[0] * x + effect[1] * y + effect[2] * z)


@inline
def _move_until_blocked(effectors: Records[Effector]) -> bool:
    """Go towards `wanted`, and pin the first effector that meets a limit. False if none did."""
    share, blocker = 1.0, -1
    for index, effector in enumerate(effectors):
        limit = clip(effector.wanted, effector.low, effector.high)
        if not effector.pinned and limit != effector.wanted:
            reach = (limit - effector.setting) / (effector.wanted - effector.setting)
            if reach < share:
                share, blocker = reach, index
    for index, effector in enumerate(effectors):
        if not effector.pinned:
            moved = effector.setting + share * (effector.wanted - effector.setting)
            effector.setting = clip(moved, effector.low, effector.high)
            if index == blocker:
                effector.pinned = 1 if effector.wanted > effector.high else -1
    return blocker >= 0


@inline
def _release_one(effectors: Records[Effector]) -> bool:
    """Free the pinned effector that pulls hardest away from its limit. False if none does."""
    hardest, chosen = 0.0, -1
    for index, effector in enumerate(effectors):
        pull = effector.pinned * (effector.setting - effector.wanted)
        if effector.low < effector.high and pull > hardest:
            hardest, chosen = pull, index
    if chosen >= 0:
        effectors[chosen].pinned = 0
    return chosen >= 0
