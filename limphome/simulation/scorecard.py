"""The running tally that the loop keeps of each run, from the true state."""

from enum import IntEnum
from typing import Annotated

from limphome.controllers.guidance import Leg, RouteProgress, has_arrived, track
from limphome.core.compiled import inline
from limphome.core.maths import clip
from limphome.core.records import Floats, Record, Records
from limphome.dynamics.actuators import ActuatorBank
from limphome.dynamics.bus import MAX_ACTUATORS, Bus
from limphome.simulation.cross_track import CrossTrack, measure_cross_track

CORNER_S = 12.0  # a turn that starts longer than this before its waypoint has left the route


class Ending(IntEnum):
    RUNNING = 0
    ARRIVED = 1
    OUT_OF_TIME = 2
    STOPPED = 3  # out of time, having given up
    LANDED = 4
    CRASHED = 5
    DIVERGED = 6
    FAILED = 7  # in the user's own code
    INTERRUPTED = 8


class Scorecard(Record):
    """Sums run over the ticks from `from_s` on."""

    from_s: float
    duration_s: float
    arrival_radius_m: float
    corner_m: float
    cross_track_m2: float
    worst_cross_track_m: float
    ticks: int
    ending: int  # an Ending
    progress: RouteProgress
    cross_track: CrossTrack
    last_commands: Annotated[Floats, MAX_ACTUATORS]
    travelled: Annotated[Floats, MAX_ACTUATORS]  # by each command


@inline
def score_track(card: Scorecard, legs: Records[Leg], t_s: float, north_m: float, east_m: float) -> bool:
    """Tally the distance from the route, and end a run that has arrived or run out of time.

    Returns whether this tick is scored.
    """
    if not abs(north_m) + abs(east_m) < 1e8:
        card.ending = Ending.DIVERGED
        return False
    track(card.progress, legs, north_m, east_m, card.corner_m)
    measure_cross_track(card.cross_track, legs[: card.progress.last_leg + 1], north_m, east_m)
    if has_arrived(card.progress, legs, north_m, east_m, card.arrival_radius_m):
        card.ending = Ending.ARRIVED
    elif t_s >= card.duration_s:
        card.ending = Ending.OUT_OF_TIME
    if t_s < card.from_s:
        return False
    card.ticks += 1
    card.cross_track_m2 += card.cross_track.distance_m**2
    card.worst_cross_track_m = max(card.worst_cross_track_m, card.cross_track.distance_m)
    return True


@inline
def score_commands(card: Scorecard, actuators: ActuatorBank, bus: Bus) -> None:
    for slot in range(actuators.count):
        command = clip(bus.command[slot], actuators.each[slot].low, actuators.each[slot].high)
        if card.ticks > 1:
            card.travelled[slot] += abs(command - card.last_commands[slot])
        card.last_commands[slot] = command
