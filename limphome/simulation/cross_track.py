"""The distance to the nearest point of a whole route, tick by tick, without visiting every leg in every tick."""

import math

from limphome.controllers.guidance import Leg, distance_from
from limphome.core.compiled import inline
from limphome.core.maths import length
from limphome.core.records import Record, Records


class CrossTrack(Record):
    """The last search of the whole route holds for as long as the vehicle stays near where it was made."""

    distance_m: float
    nearest_leg: int
    north_m: float  # where that search was made
    east_m: float
    clearance_m: float  # no leg but the nearest and its two neighbours was any nearer there


@inline
def measure_cross_track(cross_track: CrossTrack, legs: Records[Leg], north_m: float, east_m: float) -> None:
    """`legs` are just this route's."""
    middle = nearest = cross_track.nearest_leg
    nearest_m = math.inf
    for leg in range(max(middle - 1, 0), min(middle + 2, len(legs))):
        distance_m = distance_from(legs[leg], legs[leg].radius_m, north_m, east_m)
        if distance_m < nearest_m:
            nearest, nearest_m = leg, distance_m
    if nearest_m > cross_track.clearance_m - length(north_m - cross_track.north_m, east_m - cross_track.east_m):
        other, other_m = _nearest_apart_from(legs, middle, north_m, east_m)
        if other_m < nearest_m:
            nearest, nearest_m = other, other_m
        cross_track.nearest_leg, cross_track.north_m, cross_track.east_m = nearest, north_m, east_m
        cross_track.clearance_m = other_m if nearest == middle else 0.0
    cross_track.distance_m = nearest_m


@inline
def _nearest_apart_from(legs: Records[Leg], middle: int, north_m: float, east_m: float) -> tuple[int, float]:
    """The nearest leg but for one and its neighbours, and its distance.

    From a point that is some way further off than the best so far, the route must run that far to come as near.
    """
    nearest, nearest_m = middle, math.inf
    for step, end in ((1, 0), (-1, 1)):  # going backwards, a leg is entered at the start of the next
        leg = middle + 2 * step
        while 0 <= leg < len(legs):
            distance_m = distance_from(legs[leg], legs[leg].radius_m, north_m, east_m)
            if distance_m < nearest_m:
                nearest, nearest_m = leg, distance_m
            leg += step
            first, stride = leg, step
            while 0 <= leg + stride < len(legs):
                if abs(legs[leg + stride + end].start_m - legs[first + end].start_m) > distance_m - nearest_m:
                    break
                leg, stride = leg + stride, 2 * stride
    return nearest, nearest_m
