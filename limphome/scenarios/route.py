"""The `[route]` table: waypoints and what to do at them, or a ground station's mission."""

import hashlib
import math
from abc import abstractmethod
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, InstanceOf, field_validator, model_validator

from limphome.controllers.guidance import NO_LEG, Action
from limphome.core.typed_files import Positive, TomlTable
from limphome.scenarios.legs import Turning, legs_of
from limphome.scenarios.missions import Mission
from limphome.scenarios.missions.meaning import MOST_REPEATS, MissionRoute
from limphome.scenarios.steps import (
    FOREVER,
    MAX_WAYPOINTS,
    SAME_PLACE_M,
    Itinerary,
    Jump,
    Point,
    SpeedChange,
    Step,
    Waypoint,
    in_order_flown,
)

NOT_DEGREES = "Waypoints are in metres; for latitudes and longitudes, give a mission as route.file."


def _number_or_forever(value: Any) -> Any:
    if value != "forever" and not (type(value) in (int, float) and 0 <= value < math.inf):
        raise ValueError(f'it should be a number from 0 up, or "forever", not {value!r:.40}.')
    return value


Coordinate = Annotated[float, Field(ge=-1e6, le=1e6)]
NorthEast = Annotated[list[Coordinate], Field(min_length=2, max_length=2)]
Radius = Annotated[float, Field(gt=0, le=1e4)]
Index = Annotated[int, Field(ge=0)]
OrForever = Annotated[float | Literal["forever"], BeforeValidator(_number_or_forever)]


def seconds(time_s: float | str | None) -> float:
    return math.inf if time_s == "forever" else float(time_s or 0)


class AtWaypoint(TomlTable):
    """One `[[route.at]]` table. Each kind of vehicle adds its own ways to stay there."""

    stays: ClassVar[tuple[str, ...]]  # the keys of which a table may have one

    waypoint: Index
    """Its place in `waypoints_m`, from 0."""
    acceptance_radius_m: Radius | None = None
    """Head straight for it until this near. Otherwise the corner is rounded."""
    loiter_turns: Annotated[float, Field(gt=0, le=255)] | None = None
    """Circle it so many times."""
    loiter_radius_m: Radius | None = None
    anticlockwise: bool = False
    speed_mps: Positive | None = None
    """The speed from here on."""
    jump_to: Index | None = None
    """Go to that waypoint next."""
    repeats: OrForever = 1
    """How often to jump, or `"forever"`."""

    def applied_to(self, waypoint: Waypoint) -> Waypoint:
        return waypoint._replace(
            action=Action.CIRCLE if self.loiter_turns else Action.PASS,
            acceptance_m=self.acceptance_radius_m or 0.0,
            turns=self.loiter_turns or 0.0,
            radius_m=self.loiter_radius_m,
            is_anticlockwise=self.anticlockwise,
        )

    @model_validator(mode="after")
    def _keys_go_together(self) -> Self:
        given, action = self.model_fields_set, self.applied_to(Waypoint(0, None)).action
        if len(stays := [key for key in self.stays if getattr(self, key)]) > 1:
            raise ValueError(f"a waypoint takes one of {' and '.join(stays)}.")
        if action != Action.CIRCLE and (idle := given & {"loiter_radius_m", "anticlockwise"}):
            raise ValueError(f"{min(idle)} needs a loiter, such as loiter_turns = 1.")
        if action not in (Action.PASS, Action.HOLD) and self.acceptance_radius_m:
            raise ValueError(f"acceptance_radius_m does not go with {stays[0]}.")
        if "repeats" in given and self.jump_to is None:
            raise ValueError("repeats needs jump_to, the waypoint to go back to.")
        if self.repeats != "forever" and (self.repeats % 1 or self.repeats > MOST_REPEATS):
            raise ValueError(f'repeats is a whole number up to {MOST_REPEATS:,}, or "forever".')
        return self


class Route(TomlTable):
    """For a mission, `waypoints_m` are its places in the order flown, with one lap of an endless circuit."""

    dimensions: ClassVar[int] = 2

    waypoints_m: Annotated[list[NorthEast], Field(min_length=1, max_length=MAX_WAYPOINTS)]
    """Up to 10,000 of `[north, east]`, with an altitude for aircraft. A first altitude of 0 means a take-off."""
    speed_mps: Positive
    """Over the ground for a boat, and through the air for an aircraft."""
    arrival_radius_m: Positive = 2.0
    """How near the last waypoint counts as finished."""
    loiter_radius_m: Radius = 20.0
    at: list[AtWaypoint] = Field(default_factory=list)
    """What to do at one waypoint."""
    file: Annotated[InstanceOf[MissionRoute] | None, Field(exclude=True)] = None
    """A `.plan` or `.waypoints` mission, or a `.BIN` or `.tlog` that holds one."""
    home: Annotated[list[float], Field(min_length=3, max_length=3)] | None = None
    """`[latitude, longitude, altitude]`, for a mission that has no home."""

    @classmethod
    @abstractmethod
    def of_mission(cls, mission: Mission, vehicle: Any, speed_mps: float) -> MissionRoute:
        """As this kind of vehicle's firmware would fly it."""

    @classmethod
    @abstractmethod
    def usual_speed_mps(cls, mission: Mission, vehicle: Any) -> float:
        """For a mission, until it sets one."""

    @property
    @abstractmethod
    def turning(self) -> Turning: ...

    @abstractmethod
    def stay_forever(self, waypoint: Waypoint) -> Waypoint:
        """What a route of one point means, unless it says otherwise."""

    @classmethod
    def keys_of_mission(cls, mission: Mission, vehicle: Any, speed_mps: Any) -> dict[str, Any]:
        """The table's own keys go over these. A `speed_mps` that is no speed is refused there."""
        if type(speed_mps) not in (int, float) or not 0 < speed_mps < math.inf:
            speed_mps = cls.usual_speed_mps(mission, vehicle)
        flown = cls.of_mission(mission, vehicle, speed_mps)
        points_m = [flown.start_m]
        for visit in flown.itinerary.visits:
            if math.dist(visit.end_m[:2], points_m[-1][:2]) >= SAME_PLACE_M:
                points_m.append(visit.end_m)
        waypoints_m = [[round(float(each), 3) for each in point[: cls.dimensions]] for point in points_m]
        return {"file": flown, "waypoints_m": waypoints_m, "speed_mps": speed_mps}

    @property
    def start_m(self) -> Point:
        north_m, east_m, altitude_m = (*self.waypoints_m[0], 0.0)[:3]
        return north_m, east_m, altitude_m

    @cached_property
    def steps(self) -> list[Step]:
        if self.file:
            return self.file.steps
        tables, indices = {each.waypoint: each for each in self.at}, []
        steps: list[Step] = self.first_steps()
        targets = {each.jump_to for each in self.at}
        for number, point_m in enumerate(self.waypoints_m):
            waypoint, table = Waypoint(number, (point_m[0], point_m[1]), (*point_m, 0.0)[2]), tables.get(number)
            waypoint = table.applied_to(waypoint) if table else waypoint
            if len(self.waypoints_m) == 1 and not waypoint.action:
                waypoint = self.stay_forever(waypoint)
            indices.append(len(steps))
            if number or waypoint.action or number in targets:
                steps.append(waypoint)
            if table and table.speed_mps:
                steps.append(SpeedChange(table.speed_mps))
            if table and table.jump_to is not None:
                steps.append(Jump(table.jump_to, FOREVER if table.repeats == "forever" else int(table.repeats)))
        return [each._replace(target=indices[each.target]) if isinstance(each, Jump) else each for each in steps]

    def check_heights(self) -> None:
        """Raise ValueError if one is impossible."""

    def first_steps(self) -> list[Step]:
        return []

    @cached_property
    def itinerary(self) -> Itinerary:
        return self.file.itinerary if self.file else in_order_flown(self.steps, self.start_m, self.speed_mps)

    @cached_property
    def legs(self) -> np.ndarray:
        return legs_of(self.itinerary, self.loiter_radius_m, self.turning, cuts_hairpins=not (self.file or self.at))

    @cached_property
    def is_endless(self) -> bool:
        return bool(self.legs[-1]["following"] != NO_LEG or self.legs[-1]["stay_s"] == math.inf)

    @property
    def is_plain(self) -> bool:
        """Whether it is only a line through its waypoints."""
        return not (self.file or self.at or self.legs["action"].any())

    @property
    def speeds_mps(self) -> dict[str, float]:
        """Those that the table sets, by key."""
        own = {f"route.at.{index}.speed_mps": each.speed_mps for index, each in enumerate(self.at) if each.speed_mps}
        return {"route.speed_mps": self.speed_mps} | own

    @property
    def notes(self) -> list[str]:
        """What of its mission is not flown as written."""
        return self.file.notes if self.file else []

    @cached_property
    def digest(self) -> bytes:
        """Equal for equal routes."""
        mission = repr(self.file.mission[1:]) if self.file else ""
        return hashlib.sha256((self.model_dump_json() + mission).encode() + self.legs.tobytes()).digest()

    @field_validator("waypoints_m")
    @classmethod
    def _has_no_empty_leg(cls, waypoints: list[list[float]]) -> list[list[float]]:
        for index, (here, there) in enumerate(pairwise(waypoints)):
            if math.dist(here[:2], there[:2]) < 0.8 * SAME_PLACE_M:  # a mission's are rounded
                raise ValueError(f"waypoints {index} and {index + 1} are at the same place. {NOT_DEGREES}")
        return waypoints

    @model_validator(mode="after")
    def _can_be_followed(self) -> Self:
        if "legs" in self.__dict__:  # a sweep checks its route once
            return self
        if self.file and self.at:
            raise ValueError("[[route.at]] goes with waypoints_m. A mission's own items say what it does.")
        if self.home and not self.file:
            raise ValueError("home goes with a mission. To place waypoints_m on earth, set ardupilot.origin_deg.")
        last, described = len(self.waypoints_m) - 1, set[int]()
        for index, table in enumerate(self.at):
            if (furthest := max(table.waypoint, table.jump_to or 0)) > last:
                raise ValueError(f"at.{index}: there is no waypoint {furthest}. They count from 0 to {last}.")
            if table.waypoint in described:
                raise ValueError(f"at.{index}: waypoint {table.waypoint} has a table already. Put its keys there.")
            described.add(table.waypoint)
        self.check_heights()
        if self.at and (missed := set(range(1, last + 1)) - set(self.legs["number"].tolist())):
            raise ValueError(f"it never comes to waypoint {min(missed)}, since it stays or jumps before that.")
        ends_m, radius_m = self.waypoints_m, self.arrival_radius_m
        has_purpose = self.legs["action"].any() or self.file or self.is_endless
        if not has_purpose and all(math.dist(each[:2], ends_m[-1][:2]) <= radius_m for each in ends_m):
            raise ValueError(f"the whole route lies within arrival_radius_m = {radius_m:g} of its end. {NOT_DEGREES}")
        return self
