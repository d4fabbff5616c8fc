"""What ArduPlane and ArduRover both make of a mission's items, after their AP_Mission library."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import dataclass
from typing import ClassVar

from limphome.core.errors import InputError
from limphome.scenarios.missions.items import FRAMES, Command, Mission, MissionItem
from limphome.scenarios.steps import (
    FOREVER,
    Itinerary,
    Jump,
    Place,
    Point,
    Refusal,
    Step,
    Wait,
    in_order_flown,
)

MOST_JUMPS, MOST_REPEATS = 100, 32_767  # that ArduPilot can count
FURTHEST_M = 1e6
MOST_LISTED = 8
HOME_HINT = "Give route.home = [latitude, longitude, altitude above the sea]."
_MARKERS = (Command.DO_LAND_START, Command.DO_RETURN_PATH_START, Command.JUMP_TAG)
# Why each of these cannot be flown, and the first parameter with which it would act, if it depends on that.
_BEYOND_US: dict[int, tuple[str, float | None]] = {
    Command.SCRIPT_TIME: ("hands the vehicle to a Lua script", None),
    Command.GUIDED_ENABLE: ("hands the vehicle to another computer", 1),
    Command.DO_FLIGHTTERMINATION: ("ends the flight", 1),
    Command.DO_PARACHUTE: ("releases a parachute", 2),
    Command.DO_INVERTED_FLIGHT: ("flies upside down", 1),
    Command.DO_ENGINE_CONTROL: ("stops the engine", 0),
    Command.DO_SET_REVERSE: ("drives backwards", 1),
}


@dataclass(frozen=True, repr=False)
class MissionRoute:
    """A mission as one firmware flies it. Each item has a step, and `notes` say what is not flown as written."""

    mission: Mission
    steps: list[Step]
    start_m: Point
    itinerary: Itinerary
    notes: list[str]

    def __repr__(self) -> str:
        return f"<Mission {self.mission.path.name}>"


class MissionInterpreter(ABC):
    """Turns items into steps. A firmware's subclass has its navigation and its changes of speed."""

    firmware: ClassVar[str]

    def __init__(self, mission: Mission) -> None:
        self.mission, self._origin = mission, mission.origin
        self._notes: list[tuple[int, str]] = []  # by the item's index
        self._index = 0
        items = list(enumerate(mission.items))
        self._targets: dict[int, dict[float, int]] = {
            Command.DO_JUMP: {item.number: index for index, item in reversed(items)},
            Command.DO_JUMP_TAG: {
                item.parameters[0]: index for index, item in reversed(items) if item.command == Command.JUMP_TAG
            },
        }
        jumps = [index for index, item in items if item.command in self._targets]
        self._last_move = max([index for index, item in items if item.navigates] + jumps, default=0)
        self._returns_home = any(item.command == Command.RETURN_TO_LAUNCH for item in mission.items)
        if sum(mission.items[index].parameters[1] > 0 for index in jumps) > MOST_JUMPS:
            raise InputError(f"{mission.path}: ArduPilot can keep count of only {MOST_JUMPS} jumps.")

    def route(self, speed_mps: float) -> MissionRoute:
        steps = [self._step(index, item) for index, item in enumerate(self.mission.items)]
        try:
            start_m = self.start_m(steps, speed_mps)
            itinerary = in_order_flown(steps, start_m, speed_mps)
        except ValueError as error:
            raise InputError(f"{self.mission.path}: {error}") from None
        for index in itinerary.lost:
            self.note(self.why_a_speed_is_lost(steps, index), index)
        notes = self._sentences(itinerary.taken)
        return MissionRoute(self.mission, steps, start_m, itinerary, notes)

    @abstractmethod
    def navigation(self, item: MissionItem) -> Step:
        """Raises ValueError with the rest of a sentence that starts with the item."""

    @abstractmethod
    def speed_change(self, item: MissionItem) -> Step: ...

    def start_m(self, steps: list[Step], speed_mps: float) -> Point:
        return 0.0, 0.0, 0.0

    def why_a_speed_is_lost(self, steps: list[Step], index: int) -> str:
        return "the next waypoint comes before its condition is met, so the speed does not change"

    def note(self, text: str, index: int | None = None) -> None:
        """Of the item at hand, or that at `index`."""
        self._notes.append((self._index if index is None else index, text))

    def skip(self, item: MissionItem) -> Step:
        self.note(f"{item.name} is skipped, as {self.firmware} skips it")
        return None

    def place_of(self, item: MissionItem) -> Place | None:
        """A latitude and longitude of zero mean the vehicle's present place."""
        if item.frame not in FRAMES:
            raise ValueError(f"is in MAV_FRAME {item.frame}, which is not latitude and longitude.")
        if not item.is_on_earth:
            raise ValueError(f"is at {item[1:4]}, which is not on earth.")
        if not item.has_place:
            return None
        north_m, east_m = self._origin.metres_to(item.latitude_deg, item.longitude_deg)
        if (distance_m := math.hypot(north_m, east_m)) > FURTHEST_M:
            raise ValueError(f"is {distance_m / 1000:,.0f} km from home, and the limit is {FURTHEST_M / 1000:,.0f} km.")
        return round(north_m, 3), round(east_m, 3)

    def _step(self, index: int, item: MissionItem) -> Step:
        self._index = index
        try:
            return self._meaning(item)
        except ValueError as error:
            return Refusal(f"item {item.number} ({item.name}) {error}")

    def _meaning(self, item: MissionItem) -> Step:
        first, second, third, _ = item.parameters
        steers = item.navigates or item.command in (*self._targets, Command.DO_CHANGE_SPEED)
        if steers and item.command != Command.VTOL_LAND and not math.isfinite(first + second + third):
            raise ValueError("has a parameter that is no number, which ArduPilot refuses.")
        if item.command in _BEYOND_US:
            reason, acting = _BEYOND_US[item.command]
            if acting in (None, first) and self._index <= self._last_move:
                raise ValueError(f"{reason}, which limphome cannot simulate. Remove it.")
        if item.command == Command.DO_SET_HOME and self._returns_home:
            raise ValueError("moves the home that the mission returns to. Replace the return by a waypoint.")
        if item.command in self._targets:
            return self._jump(item)
        match item.command:
            case Command.DO_CHANGE_SPEED:
                return self.speed_change(item)
            case Command.CONDITION_DELAY:
                return Wait(time_s=max(0.0, first))
            case Command.CONDITION_DISTANCE:
                return Wait(within_m=max(0.0, first))
        if item.navigates:
            return self.navigation(item)
        if item.command not in _MARKERS:
            self.note(f"{item.name} is not simulated")
        return None

    def _jump(self, item: MissionItem) -> Step:
        target, times = map(int, item.parameters[:2])
        if target not in (targets := self._targets[item.command]):
            raise ValueError(f"leads to no item: there is none with the number or tag {target}.")
        if times > MOST_REPEATS:
            raise ValueError(f"repeats {times:.6g} times, and ArduPilot counts to {MOST_REPEATS:,}. Use -1 for ever.")
        return Jump(targets[target], times if times == FOREVER else max(times, 0))

    def _sentences(self, taken: set[int]) -> list[str]:
        numbers: dict[str, list[int]] = defaultdict(list)
        for index, text in sorted(self._notes):
            if index in taken:
                numbers[text].append(self.mission.items[index].number)
        if unreached := [item.number for index, item in enumerate(self.mission.items) if index not in taken]:
            numbers["never reached"] = unreached
        fence = ["The plan's fence is not simulated."] * self.mission.has_fence
        return [f"Mission {_listed(each)}: {text}." for text, each in numbers.items()] + fence


def whole(value: float, most: int) -> int:
    """As ArduPilot stores a parameter."""
    return min(max(int(value), 0), most)


def stored_turns(item: MissionItem) -> tuple[float, float]:
    """A LOITER_TURNS item's turns and radius, of which ArduPilot keeps a byte each."""
    turns, radius_m = item.parameters[0], abs(item.parameters[2])
    return (
        int(turns * 256) / 256 if 0 < turns < 1 else whole(turns, 255),
        whole(radius_m, 255) if radius_m <= 255 else 10 * whole(radius_m / 10, 255),
    )


def _listed(numbers: list[int]) -> str:
    if len(numbers) > 2 and numbers[-1] - numbers[0] == len(numbers) - 1:
        return f"items {numbers[0]} to {numbers[-1]}"
    more = f" and {len(numbers) - MOST_LISTED} more" * (len(numbers) > MOST_LISTED)
    return f"item{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:MOST_LISTED]))}{more}"
