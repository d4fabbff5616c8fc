"""The running tally that the loop keeps of each run, from the true state."""

from enum import IntEnum
from typing import Annotated

from limphome.controllers.guidance import Action, Leg, RouteProgress, distance_from, distance_to_end, has_arrived, track
from limphome.core.compiled import inline
from limphome.core.maths import approach, clip, wrap
from limphome.core.records import Floats, Record, Records
from limphome.dynamics.actuators import ActuatorBank
from limphome.dynamics.bus import MAX_ACTUATORS, Bus
from limphome.simulation.cross_track import CrossTrack, measure_cross_track

CORNER_S = 12.0  # a turn that starts longer than this before its waypoint has left the route
HEADWAY_LAG_S, LEAST_HEADWAY = 10.0, 0.2  # of its speed: with less, a vehicle is no longer following an endless route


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
    headway_mps: float  # along an endless route, low-pass filtered
    is_endless: bool
    ticks: int
    ending: int  # an Ending
    progress: RouteProgress
    cross_track: CrossTrack
    last_commands: Annotated[Floats, MAX_ACTUATORS]
    travelled: Annotated[Floats, MAX_ACTUATORS]  # by each command


@inline
def score_track(card: Scorecard, legs: Records[Leg], bus: Bus, position_m: tuple[float, float, float]) -> bool:
    """Tally the distance from the route, and end a run that has arrived or run out of time.

    Returns whether this tick is scored.
    """
    (north_m, east_m, _), progress, t_s = position_m, card.progress, bus.t_s
    if not abs(north_m) + abs(east_m) < 1e8:
        card.ending = Ending.DIVERGED
        return False
    before_m = _made_good_m(progress, legs[progress.leg])
    track(progress, legs, position_m, card.corner_m, bus.dt_s)
    leg = legs[progress.leg]
    measure_cross_track(card.cross_track, legs[: progress.last_leg + 1], north_m, east_m)
    if progress.north_m != leg.north_m or progress.length_m != leg.length_m:  # its line was laid on the way
        off_line_m = distance_from(progress, leg.radius_m, north_m, east_m)
        card.cross_track.distance_m = min(card.cross_track.distance_m, off_line_m)
    if card.is_endless:
        headway_mps = clip((_made_good_m(progress, leg) - before_m) / bus.dt_s, -leg.speed_mps, leg.speed_mps)
        is_holding = leg.action == Action.HOLD and progress.is_staying
        card.headway_mps = (
            leg.speed_mps if is_holding else approach(card.headway_mps, headway_mps, bus.dt_s, HEADWAY_LAG_S)
        )
    if has_arrived(progress, legs, north_m, east_m, card.arrival_radius_m):
        card.ending = Ending.ARRIVED
    elif t_s >= card.duration_s:
        has_kept_on = card.is_endless and not bus.mayday and _is_still_on_route(card, leg, north_m, east_m)
        card.ending = Ending.ARRIVED if has_kept_on else Ending.OUT_OF_TIME
    if t_s < card.from_s:
        return False
    card.ticks += 1
    card.cross_track_m2 += card.cross_track.distance_m**2
    card.worst_cross_track_m = max(card.worst_cross_track_m, card.cross_track.distance_m)
    return True


@inline
def _made_good_m(progress: RouteProgress, leg: Leg) -> float:
    return progress.swept_rad * abs(leg.radius_m) if progress.is_staying and leg.radius_m else progress.along_m


@inline
def _is_still_on_route(card: Scorecard, leg: Leg, north_m: float, east_m: float) -> bool:
    """It has been over all of an endless route, and is on station, or near its leg and moving along it."""
    progress = card.progress
    if progress.legs_passed + (progress.is_staying and leg.stay_s > card.duration_s) <= progress.last_leg:
        return False
    if leg.action == Action.HOLD and progress.is_staying:
        return distance_to_end(progress, north_m, east_m) <= max(leg.acceptance_m, card.arrival_radius_m)
    is_near = card.cross_track.distance_m <= max(card.corner_m / 2, card.arrival_radius_m)
    return is_near and card.headway_mps > LEAST_HEADWAY * leg.speed_mps


@inline
def score_commands(card: Scorecard, actuators: ActuatorBank, bus: Bus) -> None:
    for slot in range(actuators.count):
        command = clip(bus.command[slot], actuators.each[slot].low, actuators.each[slot].high)
        if actuators.each[slot].is_endless:
            command = card.last_commands[slot] + wrap(bus.command[slot] - card.last_commands[slot])
        if card.ticks > 1:
            card.travelled[slot] += abs(command - card.last_commands[slot])
        card.last_commands[slot] = command
