"""Following a route: where along it the vehicle is, how far off, and the point ahead to steer for.

A route is an array of legs. Each is a straight line, with an action at its end. Autopilots track it from their
estimates, and the scorer from the truth.
"""

import math
from enum import IntEnum

import numpy as np

from limphome.core.compiled import inline
from limphome.core.maths import clip, length, wrap
from limphome.core.records import Record, Records

NO_LEG = -1
HAIRPIN_COSINE = math.cos(math.radians(150))
# These three are ArduPlane's.
AT_ALTITUDE_M = 5.0
LINED_UP_RAD = math.radians(10)
PATIENCE_RAD = 3 * math.tau  # a loiter gives up on its altitude if it gets no nearer in these turns
# What the scorer forgives an autopilot, whose estimates are not the truth.
FORGIVEN_M, FORGIVEN_S = 2.0, 10.0
FORGIVEN_TURNS, FORGIVEN_SHARE = 0.5, 0.15  # ArduRover counts the turns of its target, which the boat trails


class Action(IntEnum):
    PASS = 0
    HOLD = 1  # stay at the end
    CIRCLE = 2  # round the end
    CLIMB = 3  # keep to the line, however long it proves to be, until up or down at the end's altitude
    LAND = 4  # keep to the line until on the ground


class Line(Record):
    north_m: float  # where it starts
    east_m: float
    altitude_m: float
    north: float  # the unit vector along which it runs
    east: float
    climb: float  # metres up for each metre along
    length_m: float  # it may be 0
    end_altitude_m: float


class Leg(Line):
    start_m: float  # how far along the route, counting each circle as its diameter
    speed_mps: float
    acceptance_m: float  # how near its end or its circle counts as there; 0 for a corner that may be cut
    stay_s: float  # of a hold or a circle; infinite for one without end
    turns: float
    radius_m: float  # positive for clockwise, and 0 if there is no circle
    exit_rad: float  # the bearing from the centre at which the circle is left; NaN for any
    heading_rad: float  # of a hold; NaN for any
    action: int  # an Action
    waits_for_altitude: bool
    is_placeless: bool  # it happens wherever the last leg ended
    number: int  # of its waypoint or mission item; negative if it has none
    following: int  # the next leg, which is an earlier one on an endless route, or NO_LEG


class RouteProgress(Line):
    """The line is the present leg's, but for one that starts where a climb ended or beyond its own end."""

    leg: int
    last_leg: int
    legs_passed: float
    along_m: float  # from the line's start
    stayed_s: float
    swept_rad: float  # round the circle
    bearing_rad: float  # from its centre
    checked_rad: float  # when the altitude was last checked for progress
    checked_altitude_m: float
    is_staying: bool  # it is holding, circling or climbing
    has_altitude: bool
    is_shifted: bool  # the line does not end where the leg does
    is_done: bool  # the last leg's stay is over
    is_lenient: bool  # it follows another's navigation


def start_route(progress: RouteProgress, legs: Records[Leg]) -> None:
    for name in Line.dtype.names or ():
        progress[name] = legs[0][name]
    progress["last_leg"] = len(legs) - 1


def straight_leg(speed_mps: float) -> np.ndarray:
    """A route of one short, level leg, for an autopilot that only shadows another's navigation."""
    legs = np.zeros(1, Leg.dtype)
    legs["north"], legs["length_m"], legs["speed_mps"], legs["following"] = 1.0, 1.0, speed_mps, NO_LEG
    return legs


@inline
def point_on(line: Line, along_m: float) -> tuple[float, float, float]:
    """North, east and altitude. Past its end, the line goes on level."""
    altitude_m = line.altitude_m + along_m * line.climb if along_m < line.length_m else line.end_altitude_m
    return line.north_m + along_m * line.north, line.east_m + along_m * line.east, altitude_m


@inline
def end_of(line: Line) -> tuple[float, float, float]:
    return point_on(line, line.length_m)


@inline
def distance_to_end(line: Line, north_m: float, east_m: float) -> float:
    end_north_m, end_east_m, _ = end_of(line)
    return length(end_north_m - north_m, end_east_m - east_m)


@inline
def project(line: Line, north_m: float, east_m: float) -> tuple[float, float]:
    """How far along the line a position is, and its distance from the line."""
    north_m, east_m = north_m - line.north_m, east_m - line.east_m
    along_m = north_m * line.north + east_m * line.east
    on_line_m = clip(along_m, 0.0, line.length_m)
    return along_m, length(north_m - on_line_m * line.north, east_m - on_line_m * line.east)


@inline
def distance_from(line: Line, radius_m: float, north_m: float, east_m: float) -> float:
    """From the line, or from the circle round its end if that is nearer."""
    _, distance_m = project(line, north_m, east_m)
    return min(distance_m, abs(distance_to_end(line, north_m, east_m) - abs(radius_m))) if radius_m else distance_m


@inline
def track(
    progress: RouteProgress,
    legs: Records[Leg],
    position_m: tuple[float, float, float],
    corner_m: float,
    dt_s: float,
) -> None:
    """Move on along the route. Within `corner_m` of a leg's end, the next one takes over once it is as near."""
    north_m, east_m, altitude_m = position_m
    for _ in range(progress.last_leg + 1):  # at most one lap of an endless route
        leg = legs[progress.leg]
        was_along_m = progress.along_m
        progress.along_m, _ = project(progress, north_m, east_m)
        progress.stayed_s += dt_s * progress.is_staying
        if leg.action == Action.HOLD:
            progress.is_staying |= distance_to_end(progress, north_m, east_m) <= leg.acceptance_m
            is_over = progress.is_staying and progress.stayed_s >= leg.stay_s
        elif leg.action == Action.CIRCLE:
            is_over = _circle(progress, leg, position_m)
        elif leg.action == Action.CLIMB:
            is_over = _climb(progress, leg, position_m)
        else:
            is_over = leg.following != NO_LEG and _has_passed(progress, legs, north_m, east_m, was_along_m, corner_m)
        if not is_over or leg.following == NO_LEG:
            progress.is_done |= is_over
            break
        _start_next(progress, legs, north_m, east_m, altitude_m)


@inline
def _has_passed(
    progress: RouteProgress, legs: Records[Leg], north_m: float, east_m: float, was_along_m: float, corner_m: float
) -> bool:
    leg, left_m = legs[progress.leg], progress.length_m - progress.along_m
    if left_m <= 0 or progress.length_m == 0:
        return True
    if leg.acceptance_m and distance_to_end(progress, north_m, east_m) <= leg.acceptance_m:
        return True
    if left_m > corner_m or (leg.acceptance_m and not progress.is_lenient):
        return False
    following = legs[leg.following]
    if leg.acceptance_m and leg.north * following.north + leg.east * following.east < HAIRPIN_COSINE:
        return progress.length_m / 2 < progress.along_m < was_along_m  # the next leg is as near all along
    return project(following, north_m, east_m)[1] <= project(progress, north_m, east_m)[1] + 1e-6


@inline
def _climb(progress: RouteProgress, leg: Leg, position_m: tuple[float, float, float]) -> bool:
    north_m, east_m, altitude_m = position_m
    progress.is_staying, progress.length_m = True, max(progress.along_m, 0.0)
    rise_m = leg.end_altitude_m - leg.altitude_m
    left_m = (leg.end_altitude_m - altitude_m) * math.copysign(1.0, rise_m)
    has_turned_off = left_m < abs(rise_m) / 2 and project(progress, north_m, east_m)[1] > leg.acceptance_m
    return left_m <= FORGIVEN_M * progress.is_lenient or (progress.is_lenient and has_turned_off)


@inline
def _circle(progress: RouteProgress, leg: Leg, position_m: tuple[float, float, float]) -> bool:
    """Count from when the circle is joined. Once its time, turns and altitude are made, leave at the exit."""
    north_m, east_m, altitude_m = position_m
    centre_north_m, centre_east_m, _ = end_of(progress)
    outside_m = length(north_m - centre_north_m, east_m - centre_east_m) - abs(leg.radius_m)
    bearing_rad = math.atan2(east_m - centre_east_m, north_m - centre_north_m)
    if not progress.is_staying:
        progress.is_staying = abs(outside_m) <= leg.acceptance_m
        progress.bearing_rad, progress.checked_altitude_m = bearing_rad, altitude_m
        return False
    progress.swept_rad += wrap(bearing_rad - progress.bearing_rad) * math.copysign(1.0, leg.radius_m)
    progress.bearing_rad = bearing_rad
    off_altitude_m = abs(altitude_m - leg.end_altitude_m) * leg.waits_for_altitude
    progress.has_altitude |= off_altitude_m < AT_ALTITUDE_M
    if progress.swept_rad > progress.checked_rad + PATIENCE_RAD:
        progress.has_altitude |= abs(altitude_m - progress.checked_altitude_m) < AT_ALTITUDE_M
        progress.checked_rad, progress.checked_altitude_m = progress.swept_rad, altitude_m
    left_s, left_turns = leg.stay_s - progress.stayed_s, leg.turns - max(progress.swept_rad, 0.0) / math.tau
    if progress.is_lenient and abs(outside_m) > 1.2 * leg.acceptance_m:
        is_near_altitude = progress.has_altitude or off_altitude_m < 3 * AT_ALTITUDE_M
        forgiven_turns = min(FORGIVEN_TURNS + FORGIVEN_SHARE * leg.turns, leg.turns / 2)
        return left_s <= FORGIVEN_S and left_turns <= forgiven_turns and is_near_altitude
    is_lined_up = math.isnan(leg.exit_rad) or abs(wrap(leg.exit_rad - bearing_rad)) <= LINED_UP_RAD
    return left_s <= 0 and left_turns <= 0 and progress.has_altitude and is_lined_up


@inline
def _start_next(progress: RouteProgress, legs: Records[Leg], north_m: float, east_m: float, altitude_m: float) -> None:
    last, leg = legs[progress.leg], legs[legs[progress.leg].following]
    from_north_m, from_east_m, _ = end_of(progress)
    was_shifted = progress.is_shifted or last.action == Action.CLIMB
    progress.leg, progress.legs_passed = last.following, progress.legs_passed + 1
    progress.is_staying = progress.has_altitude = False
    progress.stayed_s = progress.swept_rad = progress.checked_rad = 0.0
    progress.north_m, progress.east_m, progress.altitude_m = leg.north_m, leg.east_m, leg.altitude_m
    progress.north, progress.east, progress.climb = leg.north, leg.east, leg.climb
    progress.length_m, progress.end_altitude_m = leg.length_m, leg.end_altitude_m
    progress.is_shifted = was_shifted and leg.is_placeless
    if progress.is_shifted:
        progress.north_m, progress.east_m = from_north_m, from_east_m
    elif was_shifted:
        _start_from(progress, from_north_m, from_east_m, leg.altitude_m)
    progress.along_m, _ = project(progress, north_m, east_m)
    if last.acceptance_m and not leg.is_placeless and progress.along_m > progress.length_m > 0:
        from_north_m, from_east_m, _ = point_on(progress, progress.along_m)  # go back for the waypoint
        _start_from(progress, from_north_m, from_east_m, altitude_m)
        progress.along_m = 0.0


@inline
def _start_from(line: Line, north_m: float, east_m: float, altitude_m: float) -> None:
    """Move the line's start, and keep its end."""
    end_north_m, end_east_m, _ = end_of(line)
    line.north_m, line.east_m, line.altitude_m = north_m, east_m, altitude_m
    line.length_m = max(length(end_north_m - north_m, end_east_m - east_m), 1e-9)
    line.north, line.east = (end_north_m - north_m) / line.length_m, (end_east_m - east_m) / line.length_m
    line.climb = (line.end_altitude_m - altitude_m) / line.length_m


@inline
def _leads_on(leg: Leg) -> bool:
    """Whether the way ahead goes round the corner at its end."""
    return leg.action == Action.PASS and leg.following != NO_LEG and not leg.acceptance_m


@inline
def point_ahead(progress: RouteProgress, legs: Records[Leg], ahead_m: float) -> tuple[float, float, float]:
    """North, east and altitude of the point `ahead_m` further along the route, or of where the route next stops."""
    leg, along_m = legs[progress.leg], max(progress.along_m, 0.0) + ahead_m
    if along_m <= progress.length_m or not _leads_on(leg):
        goes_straight_on = leg.action >= Action.CLIMB or (leg.action == Action.PASS and leg.following != NO_LEG)
        north_m, east_m, altitude_m = point_on(
            progress, along_m if goes_straight_on else min(along_m, progress.length_m)
        )
        return north_m, east_m, progress.end_altitude_m if progress.is_staying else altitude_m
    index, along_m = leg.following, along_m - progress.length_m
    while along_m > legs[index].length_m and _leads_on(legs[index]):
        index, along_m = legs[index].following, along_m - legs[index].length_m
    return point_on(legs[index], min(along_m, legs[index].length_m))


@inline
def is_circling(progress: RouteProgress, leg: Leg, north_m: float, east_m: float) -> bool:
    """Whether to steer for the leg's circle, and no longer for its line."""
    return leg.action == Action.CIRCLE and (
        progress.is_staying or distance_to_end(progress, north_m, east_m) < abs(leg.radius_m)
    )


@inline
def point_round(progress: RouteProgress, radius_m: float, ahead_rad: float) -> tuple[float, float]:
    """North and east of a point this far from the centre, and this much further round than the vehicle."""
    north_m, east_m, _ = end_of(progress)
    bearing_rad = progress.bearing_rad + ahead_rad
    return north_m + radius_m * math.cos(bearing_rad), east_m + radius_m * math.sin(bearing_rad)


@inline
def has_arrived(progress: RouteProgress, legs: Records[Leg], north_m: float, east_m: float, radius_m: float) -> bool:
    """Whether it is at the route's end, with any stay there over. A landing is for the aircraft to judge."""
    leg = legs[progress.leg]
    if leg.following != NO_LEG or (leg.action != Action.PASS and not progress.is_done):
        return False
    return leg.action >= Action.CIRCLE or distance_to_end(progress, north_m, east_m) <= max(radius_m, leg.acceptance_m)


@inline
def corner_speed_mps(
    progress: RouteProgress, legs: Records[Leg], turn_radps: float, cut_m: float, braking_mps2: float
) -> float:
    """The speed from which each coming corner can be rounded at this rate of turn, cutting it by `cut_m`.

    It is at most the present leg's, and falls to nothing at a hold.
    """
    index, to_corner_m = progress.leg, progress.length_m - progress.along_m
    speed_mps = legs[index].speed_mps
    for _ in range(progress.last_leg + 1):
        leg = legs[index]
        if 2 * braking_mps2 * to_corner_m >= speed_mps**2:
            break
        if leg.action == Action.HOLD:
            return math.sqrt(2 * braking_mps2 * max(to_corner_m, 0.0))
        if leg.following == NO_LEG or leg.action == Action.CIRCLE:
            break
        index = leg.following
        cos_turn = leg.north * legs[index].north + leg.east * legs[index].east
        cos_half = math.sqrt(max(1 + cos_turn, 0.0) / 2)
        rounding_mps = turn_radps * cut_m * cos_half / max(1 - cos_half, 1e-9)
        speed_mps = min(speed_mps, math.sqrt(rounding_mps**2 + 2 * braking_mps2 * max(to_corner_m, 0.0)))
        to_corner_m += legs[index].length_m
    return speed_mps
