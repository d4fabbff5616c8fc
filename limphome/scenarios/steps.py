"""A route as a list of steps, which both missions and `[route]` tables come down to, and the order they are flown in.

The rules are those of ArduPilot's AP_Mission. A jump's count starts again once it has run out. Changes of speed take
effect on the leg to the next waypoint, at its start unless a wait comes first. Of the steps between two waypoints,
the first is taken before the next leg starts, and the others after.
"""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from limphome.controllers.guidance import NO_LEG, Action

MAX_WAYPOINTS = 10_000
MAX_STEPS_TAKEN = 20 * MAX_WAYPOINTS
LAPS_TO_SETTLE = 3  # of an endless jump, before it is seen to repeat itself
_TOO_LONG = f"with its repeats it is longer than {MAX_WAYPOINTS:,} waypoints. An endless jump counts as one lap."
FOREVER = -1  # as a jump's count
UNNUMBERED = -1
SAME_PLACE_M = 0.01
# Only for drawing a climb and for timing the ideal flight: the real one ends at its altitude, wherever that is.
RUN_PER_RISE, TAKEOFF_ROLL_M = 5.0, 40.0

Place = tuple[float, float]  # north and east
Point = tuple[float, float, float]  # and altitude


class Waypoint(NamedTuple):
    """A place or an altitude of None is the vehicle's present one. `Leg` explains the rest."""

    number: int
    place_m: Place | None
    altitude_m: float | None = None
    action: Action = Action.PASS
    acceptance_m: float = 0.0
    pass_by_m: float = 0.0  # the leg goes on this far past the place
    stay_s: float = 0.0
    turns: float = 0.0
    radius_m: float | None = None  # of a circle, if it is not the route's
    is_anticlockwise: bool = False
    waits_for_altitude: bool = False
    exits_on_tangent: bool = True  # or else the next leg runs from the circle's centre
    heading_rad: float = math.nan
    only_climbs: bool = False  # as a take-off does
    is_last: bool = False  # nothing is flown after it
    resets_speed: bool = False  # to the route's, and only for this leg if it ends in a circle


class SpeedChange(NamedTuple):
    speed_mps: float | None  # None goes back to the route's
    is_floor: bool = False  # it is the least speed from here on, whatever others are asked for
    needs_way_on: bool = False  # it is lost as the first step at the start, or after a hold or a circle


class Wait(NamedTuple):
    """Puts off the changes of speed that follow it, by a time or until the next waypoint is this near."""

    time_s: float = 0.0
    within_m: float = math.inf


class Jump(NamedTuple):
    target: int  # an index into the steps
    times: int


class Refusal(NamedTuple):
    """A step that cannot be flown, which matters only if the route comes to it."""

    reason: str


Step = Waypoint | SpeedChange | Wait | Jump | Refusal | None  # None has no effect on the route


class Visit(NamedTuple):
    """A leg as it is flown."""

    start_m: Point
    end_m: Point
    speed_mps: float
    waypoint: Waypoint


class Itinerary(NamedTuple):
    """`repeats_from` is the visit that follows the last, or NO_LEG. The sets hold indices of steps."""

    visits: list[Visit]
    repeats_from: int
    taken: set[int]
    lost: set[int]  # changes of speed that were taken and, at least once, had no effect


def in_order_flown(steps: Sequence[Step], start_m: Point, speed_mps: float) -> Itinerary:
    """Unroll the jumps, and an endless one until it repeats itself. Raises ValueError if that cannot be done."""
    walk, index, taken = _Walk(steps, start_m, speed_mps), 0, set[int]()
    jumps_made: dict[int, int] = {}
    laps: dict[Hashable, int] = {}  # the number of visits so far, by all that decides the rest
    for _ in range(MAX_STEPS_TAKEN):
        if max(len(walk.visits), len(laps)) > LAPS_TO_SETTLE * MAX_WAYPOINTS:
            break
        if index == len(steps) or walk.has_ended:
            return _checked(Itinerary(walk.visits, NO_LEG, taken, walk.lost))
        taken.add(index)
        step, index = steps[index], index + 1
        match step:
            case Refusal():
                raise ValueError(step.reason)
            case Jump(times=times) if times == FOREVER:
                if step.target < index:
                    state = (index, walk.state, *sorted(jumps_made.items()))
                    if state in laps:
                        return _checked(Itinerary(*_one_lap(walk.visits, laps[state]), taken, walk.lost))
                    laps[state] = len(walk.visits)
                index = step.target
            case Jump():
                if (made := jumps_made.pop(index, 0)) < step.times:
                    jumps_made[index], index = made + 1, step.target
            case Waypoint():
                walk.go_to(step)
            case _:
                walk.pending.append(index - 1)
    raise ValueError(_TOO_LONG)


def _checked(itinerary: Itinerary) -> Itinerary:
    if not 0 < len(itinerary.visits) < MAX_WAYPOINTS:
        raise ValueError(_TOO_LONG if itinerary.visits else "it has no waypoint to go to.")
    return itinerary


def _one_lap(visits: list[Visit], first: int) -> tuple[list[Visit], int]:
    """The visits from `first` on repeat. So may some before them."""
    if first == len(visits):
        raise ValueError("an endless jump repeats without going anywhere.")
    while first and visits[first - 1] == visits[-1]:
        first -= 1
        visits.pop()
    return visits, first


class _Walk:
    """Where the vehicle has got to, and how fast it is going."""

    def __init__(self, steps: Sequence[Step], start_m: Point, speed_mps: float) -> None:
        self.visits: list[Visit] = []
        self.pending: list[int] = []  # the steps since the last waypoint
        self.lost: set[int] = set()
        self._steps = steps
        self._here_m, self._usual_mps, self._asked_mps, self._floor_mps = start_m, speed_mps, speed_mps, 0.0
        places = (each.place_m for each in steps if isinstance(each, Waypoint) and each.place_m)
        first = next((each for each in places if math.dist(each, start_m[:2]) >= SAME_PLACE_M), None)
        self._course = _direction(start_m[:2], first) if first else (1.0, 0.0)  # the runway points there

    @property
    def has_ended(self) -> bool:
        last = self.visits[-1].waypoint if self.visits else None
        return last is not None and (last.is_last or last.action == Action.LAND or last.stay_s == math.inf)

    @property
    def state(self) -> Hashable:
        return self._here_m, self._asked_mps, self._floor_mps, *self.pending[:1], *self.pending[-1:]

    def go_to(self, waypoint: Waypoint) -> None:
        start_m, altitude_m = self._here_m, self._here_m[2] if waypoint.altitude_m is None else waypoint.altitude_m
        place_m, beyond_m = waypoint.place_m or start_m[:2], waypoint.pass_by_m
        if waypoint.action == Action.CLIMB:
            altitude_m = max(altitude_m, start_m[2]) if waypoint.only_climbs else altitude_m
            beyond_m = RUN_PER_RISE * abs(altitude_m - start_m[2]) + TAKEOFF_ROLL_M * (start_m[2] == 0)
            waypoint = waypoint if beyond_m else waypoint._replace(action=Action.PASS)
        elif math.dist(place_m, start_m[:2]) >= SAME_PLACE_M:
            self._course = _direction(start_m[:2], place_m)
        else:
            place_m, beyond_m = start_m[:2], 0.0
        end_m = (place_m[0] + beyond_m * self._course[0], place_m[1] + beyond_m * self._course[1], altitude_m)
        pending, self.pending = self.pending, []
        if pending and isinstance(first := self._steps[pending[0]], SpeedChange):
            if first.needs_way_on and (not self.visits or self.visits[-1].waypoint.action):
                self.lost.add(pending[0])
            else:
                self._set_speed(first)
            del pending[0]
        asked_mps = self._asked_mps
        if waypoint.resets_speed:
            self._asked_mps = self._usual_mps
        self._change_speed_on_the_way(pending, end_m, can_split=waypoint.action == Action.PASS)
        self._visit(end_m, waypoint)
        if waypoint.resets_speed and waypoint.action == Action.CIRCLE:
            self._asked_mps = asked_mps

    def _change_speed_on_the_way(self, pending: list[int], end_m: Point, can_split: bool) -> None:
        """A change that waits gets a waypoint of its own. One that would wait past the leg's end is never made."""
        wait_m = 0.0
        for index in pending:
            step, left_m = self._steps[index], math.dist(self._here_m[:2], end_m[:2])
            if isinstance(step, Wait) and can_split:
                wait_m = max(wait_m + step.time_s * self._speed_mps, left_m - step.within_m)
            elif isinstance(step, SpeedChange) and wait_m > max(left_m - SAME_PLACE_M, 0):
                self.lost.add(index)
            elif isinstance(step, SpeedChange):
                if wait_m >= SAME_PLACE_M:
                    ends_m = zip(self._here_m, end_m, strict=True)
                    north_m, east_m, altitude_m = (here + (end - here) * wait_m / left_m for here, end in ends_m)
                    self._visit((north_m, east_m, altitude_m), Waypoint(UNNUMBERED, (north_m, east_m)))
                wait_m = 0.0
                self._set_speed(step)

    def _set_speed(self, change: SpeedChange) -> None:
        if change.is_floor:
            self._floor_mps = change.speed_mps or 0.0
        else:
            self._asked_mps = change.speed_mps or self._usual_mps

    @property
    def _speed_mps(self) -> float:
        return max(self._asked_mps, self._floor_mps)

    def _visit(self, end_m: Point, waypoint: Waypoint) -> None:
        self.visits.append(Visit(self._here_m, end_m, self._speed_mps, waypoint))
        self._here_m = end_m


def _direction(start_m: Place, end_m: Place) -> Place:
    distance_m = math.dist(start_m, end_m)
    return (end_m[0] - start_m[0]) / distance_m, (end_m[1] - start_m[1]) / distance_m
