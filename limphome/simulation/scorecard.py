"""The running tally that the loop keeps of each run, from the true state."""

from enum import IntEnum

import numpy as np

from limphome.controllers.guidance import RouteProgress, has_arrived, track
from limphome.core.compiled import inline
from limphome.core.records import Record

CORNER_S = 12.0  # a turn that starts longer than this before its waypoint has left the route


class Ending(IntEnum):
    RUNNING = 0
    ARRIVED = 1
    OUT_OF_TIME = 2
    STOPPED = 3
    LANDED = 4
    CRASHED = 5
    DIVERGED = 6
    FAILED = 7  # in the user's own code


class Scorecard(Record):
    """Sums run over the ticks from `from_s` on."""

    from_s: float
    duration_s: float
    arrival_radius_m: float
    corner_m: float
    off_track_m2: float
    worst_off_track_m: float
    ticks: int
    ending: int  # an Ending
    progress: RouteProgress


@inline
def score_track(card: Scorecard, legs: np.ndarray, t_s: float, north_m: float, east_m: float) -> bool:
    """Tally the distance from the route, and end a run that has arrived or run out of time.

    Returns whether this tick is scored.
    """
    if not abs(north_m) + abs(east_m) < 1e8:
        card.ending = Ending.DIVERGED
        return False
    track(card.progress, legs, north_m, east_m, card.corner_m)
    if has_arrived(card.progress, legs, north_m, east_m, card.arrival_radius_m):
        card.ending = Ending.ARRIVED
    elif t_s >= card.duration_s:
        card.ending = Ending.OUT_OF_TIME
    if t_s < card.from_s:
        return False
    card.ticks += 1
    card.off_track_m2 += card.progress.off_track_m**2
    card.worst_off_track_m = max(card.worst_off_track_m, card.progress.off_track_m)
    return True
