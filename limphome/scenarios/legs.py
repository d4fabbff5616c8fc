"""The geometry of a route: its legs as guidance takes them, its outline, and the time that it should take."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from limphome.controllers.guidance import HAIRPIN_COSINE, NO_LEG, Action, Leg
from limphome.core.records import fill
from limphome.scenarios.steps import SAME_PLACE_M, Itinerary, Waypoint

CIRCLE_POINTS = 73


class Turning(NamedTuple):
    """How a kind of vehicle takes waypoints and circles. The functions take its speed."""

    reach_m: Callable[[float], float]  # how near counts as there, where the route must have a figure and gives none
    least_radius_m: Callable[[float], float]
    lines_up: bool  # whether it stays on a circle until it heads for the next waypoint


def legs_of(itinerary: Itinerary, loiter_radius_m: float, turning: Turning, cuts_hairpins: bool) -> np.ndarray:
    """A hairpin that is not cut gets an acceptance radius. Raises ValueError for an endless lap that takes no time."""
    visits = itinerary.visits
    legs, waypoints = np.zeros(len(visits), Leg.dtype), [each.waypoint for each in visits]
    for name in Waypoint._fields:
        if name in (Leg.dtype.names or ()) and name not in ("radius_m", "altitude_m"):
            legs[name] = [getattr(each, name) for each in waypoints]
    fill(legs, speed_mps=[each.speed_mps for each in visits], following=[*range(1, len(legs)), itinerary.repeats_from])
    fill(legs, is_placeless=[each.place_m is None for each in waypoints], exit_rad=math.nan)
    starts_m, ends_m = np.array([each.start_m for each in visits]), np.array([each.end_m for each in visits])
    for index in np.flatnonzero(legs["action"] == Action.CIRCLE):
        leg, waypoint, following = legs[index], waypoints[index], legs[index]["following"]
        radius_m = max(waypoint.radius_m or loiter_radius_m, turning.least_radius_m(leg["speed_mps"]))
        leg["radius_m"] = -radius_m if waypoint.is_anticlockwise else radius_m
        if following == NO_LEG:
            continue
        if turning.lines_up:
            leg["exit_rad"] = exit_rad = _lined_up_rad(ends_m[following] - ends_m[index], leg["radius_m"])
        else:
            entry_rad = _bearing_rad(starts_m[index] - ends_m[index])
            exit_rad = entry_rad + math.copysign(math.tau * leg["turns"], leg["radius_m"])
        if waypoint.exits_on_tangent and following > index and not legs[following]["is_placeless"]:
            starts_m[following, :2] += np.nan_to_num(radius_m * np.array([np.cos(exit_rad), np.sin(exit_rad)]))
    _lay_lines(legs, starts_m, ends_m)
    following = legs[legs["following"]]
    is_hairpin = legs["north"] * following["north"] + legs["east"] * following["east"] < HAIRPIN_COSINE
    has_no_corner = (legs["following"] != NO_LEG) & ((following["length_m"] == 0) | (is_hairpin & (not cuts_hairpins)))
    for index in np.flatnonzero((legs["acceptance_m"] == 0) & ((legs["action"] != Action.PASS) | has_no_corner)):
        legs[index]["acceptance_m"] = turning.reach_m(legs[index]["speed_mps"])
    if itinerary.repeats_from != NO_LEG:
        lap = legs[itinerary.repeats_from :]
        reach_m = max(lap["acceptance_m"].max(), turning.reach_m(lap["speed_mps"].max()))
        if (
            not (lap["stay_s"].any() or lap["radius_m"].any())
            and np.hypot(*np.ptp(ends_of(lap), axis=0)) <= 2 * reach_m
        ):
            raise ValueError(
                f"an endless jump repeats without going anywhere: its lap must span over {2 * reach_m:.0f} m."
            )
    return legs


def _lay_lines(legs: np.ndarray, starts_m: np.ndarray, ends_m: np.ndarray) -> None:
    """A leg of no length points as the one before it does. The first points along its heading, or the next leg."""
    steps_m = ends_m - starts_m
    lengths_m = np.hypot(steps_m[:, 0], steps_m[:, 1])
    has_length = lengths_m >= SAME_PLACE_M / 2
    slopes = steps_m / np.where(has_length, lengths_m, math.inf)[:, None]
    if not has_length[0]:
        heading_rad = legs[0]["heading_rad"]
        if math.isnan(heading_rad):
            heading_rad = _bearing_rad(steps_m[np.argmax(has_length)])
        slopes[0, :2] = math.cos(heading_rad), math.sin(heading_rad)
    courses = slopes[np.maximum.accumulate(np.arange(len(legs)) * has_length)]
    fill(legs, north_m=starts_m[:, 0], east_m=starts_m[:, 1], altitude_m=starts_m[:, 2], end_altitude_m=ends_m[:, 2])
    fill(legs, north=courses[:, 0], east=courses[:, 1], climb=slopes[:, 2], length_m=lengths_m * has_length)
    extents_m = legs["length_m"] + 2 * np.abs(legs["radius_m"])
    legs["start_m"] = extents_m.cumsum() - extents_m


def _bearing_rad(offset_m: np.ndarray) -> float:
    return math.atan2(offset_m[1], offset_m[0])


def _lined_up_rad(target_m: np.ndarray, radius_m: float) -> float:
    """Where on a circle ArduPlane turns off for a target at this offset from the centre. NaN if it is the centre."""
    share = math.hypot(*target_m[:2]) / abs(radius_m)
    if share * abs(radius_m) < SAME_PLACE_M:
        return math.nan
    early_rad = math.acos(1 / share) if share >= 1 else 2 * math.asin((1 - share) / 2)
    return _bearing_rad(target_m) - math.copysign(early_rad, radius_m)


def ends_of(legs: np.ndarray) -> np.ndarray:
    """North and east, a row a leg."""
    return np.column_stack([legs[f"{axis}_m"] + legs["length_m"] * legs[axis] for axis in ("north", "east")])


def outline(legs: np.ndarray) -> np.ndarray:
    """North and east of each line and circle, once each, with a row of NaN between them."""
    ends_m, gap = ends_of(legs), np.full((1, 2), math.nan)
    lines = np.unique(np.column_stack([legs["north_m"], legs["east_m"], ends_m]), axis=0).reshape(-1, 2, 2)
    circles = np.unique(np.column_stack([ends_m, np.abs(legs["radius_m"])])[legs["radius_m"] != 0], axis=0)
    angles_rad = np.linspace(0, math.tau, CIRCLE_POINTS)
    ring = np.column_stack([np.cos(angles_rad), np.sin(angles_rad)])
    parts = [*lines, *(each[:2] + each[2] * ring for each in circles)]
    return np.vstack([rows for part in parts for rows in (part, gap)])


def legs_in_turn(legs: np.ndarray) -> Iterator[int]:
    """The index of each leg as it is flown, without end if the route has none."""
    index, following = 0, legs["following"].tolist()
    while index != NO_LEG:
        yield index
        index = following[index]


def ideal_time_s(
    legs: np.ndarray, ground_mps: np.ndarray, arrival_radius_m: float, climb_limits_mps: tuple[float, float]
) -> float:
    """Along every line at these speeds, and through every stay, until the route counts as finished."""
    lengths_m = np.maximum(legs["length_m"] - np.abs(legs["radius_m"]), 0)
    if legs[-1]["action"] == Action.PASS:
        lengths_m = np.clip(lengths_m[::-1].cumsum()[::-1] - arrival_radius_m, 0, lengths_m)
    holds = legs["action"] == Action.HOLD
    lengths_m[holds] -= np.minimum(legs["acceptance_m"], lengths_m)[holds] * (legs["following"][holds] == NO_LEG)
    lines_s = lengths_m / ground_mps
    total_s = lines_s.sum() + legs["stay_s"][holds].sum()
    for index in np.flatnonzero(legs["radius_m"]):
        leg = legs[index]
        rise_m, turn_radps = leg["end_altitude_m"] - leg["altitude_m"], leg["speed_mps"] / abs(leg["radius_m"])
        climb_s = abs(rise_m) / climb_limits_mps[int(rise_m > 0)] - lines_s[index] if leg["waits_for_altitude"] else 0
        swept_rad = max(math.tau * leg["turns"], turn_radps * max(leg["stay_s"], climb_s))
        if not math.isnan(leg["exit_rad"]):
            entry_rad = math.atan2(-leg["east"], -leg["north"])
            swept_rad += ((leg["exit_rad"] - entry_rad) * np.sign(leg["radius_m"]) - swept_rad) % math.tau
        total_s += swept_rad / turn_radps
    return float(total_s)
