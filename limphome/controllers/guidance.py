"""Following a route: where along it the vehicle is, how far off, and the point ahead to steer for."""

import math

import numpy as np

from limphome.core.compiled import inline
from limphome.core.maths import clip, length
from limphome.core.records import Record, Records


class Leg(Record):
    north_m: float  # where it starts
    east_m: float
    altitude_m: float
    north: float  # the unit vector along which it runs
    east: float
    climb: float  # metres up for each metre along
    length_m: float
    start_m: float  # how far along the route


class RouteProgress(Record):
    leg: int
    last_leg: int
    along_m: float  # from the leg's start


def legs_of(waypoints_m: list[list[float]]) -> np.ndarray:
    points = np.zeros((len(waypoints_m), 3))
    points[:, : len(waypoints_m[0])] = waypoints_m
    steps = np.diff(points, axis=0)
    lengths = np.hypot(steps[:, :1], steps[:, 1:2])
    return np.hstack([points[:-1], steps / lengths, lengths, lengths.cumsum(axis=0) - lengths]).view(Leg.dtype)[:, 0]


@inline
def project(leg: Leg, north_m: float, east_m: float) -> tuple[float, float]:
    """How far along the leg a position is, and its distance from the leg."""
    north_m, east_m = north_m - leg.north_m, east_m - leg.east_m
    along_m = north_m * leg.north + east_m * leg.east
    on_leg_m = clip(along_m, 0.0, leg.length_m)
    return along_m, length(north_m - on_leg_m * leg.north, east_m - on_leg_m * leg.east)


@inline
def track(progress: RouteProgress, legs: Records[Leg], north_m: float, east_m: float, corner_m: float) -> None:
    """Move on along the route. Within `corner_m` of a leg's end, the next one takes over once it is as near."""
    along_m, distance_m = project(legs[progress.leg], north_m, east_m)
    while progress.leg < progress.last_leg:
        left_m = legs[progress.leg].length_m - along_m
        if left_m > corner_m:
            break
        next_along_m, next_distance_m = project(legs[progress.leg + 1], north_m, east_m)
        if left_m > 0 and next_distance_m > distance_m + 1e-6:
            break
        progress.leg += 1
        along_m, distance_m = next_along_m, next_distance_m
    progress.along_m = along_m


@inline
def point_ahead(progress: RouteProgress, legs: Records[Leg], ahead_m: float) -> tuple[float, float, float]:
    """North, east and altitude of the point `ahead_m` further along the route, or of its end."""
    index, along_m = progress.leg, max(progress.along_m, 0.0) + ahead_m
    while index < progress.last_leg and along_m > legs[index].length_m:
        along_m -= legs[index].length_m
        index += 1
    leg = legs[index]
    along_m = min(along_m, leg.length_m)
    return (leg.north_m + along_m * leg.north, leg.east_m + along_m * leg.east, leg.altitude_m + along_m * leg.climb)


@inline
def has_arrived(progress: RouteProgress, legs: Records[Leg], north_m: float, east_m: float, radius_m: float) -> bool:
    if progress.leg < progress.last_leg:
        return False
    end_north_m, end_east_m, _ = point_ahead(progress, legs, math.inf)
    return length(end_north_m - north_m, end_east_m - east_m) <= radius_m


@inline
def corner_speed_mps(
    progress: RouteProgress, legs: Records[Leg], speed_mps: float, turn_radps: float, cut_m: float, braking_mps2: float
) -> float:
    """The speed from which each coming corner can be rounded at this rate of turn, cutting it by `cut_m`."""
    index, to_corner_m = progress.leg, legs[progress.leg].length_m - progress.along_m
    while index < progress.last_leg and 2 * braking_mps2 * to_corner_m < speed_mps**2:
        cos_turn = legs[index].north * legs[index + 1].north + legs[index].east * legs[index + 1].east
        cos_half = math.sqrt(max(1 + cos_turn, 0.0) / 2)
        rounding_mps = turn_radps * cut_m * cos_half / max(1 - cos_half, 1e-9)
        speed_mps = min(speed_mps, math.sqrt(rounding_mps**2 + 2 * braking_mps2 * max(to_corner_m, 0.0)))
        index += 1
        to_corner_m += legs[index].length_m
    return speed_mps
