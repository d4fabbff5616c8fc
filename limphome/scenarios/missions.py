"""Routes from ground stations' missions: Mission Planner's `.waypoints` and QGroundControl's `.plan`."""

import json
import logging
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from limphome.core.errors import InputError
from limphome.core.typed_files import read_text
from limphome.scenarios.scenario import MAX_WAYPOINTS

MAX_MISSION_BYTES = 20_000_000  # twice a .plan of MAX_WAYPOINTS
METRES_PER_DEGREE = 111318.845  # on ArduPilot's sphere, so that a route goes back to it unchanged

# MAV_CMD and MAV_FRAME numbers.
WAYPOINT, RETURN_HOME, LAND, TAKEOFF, JUMP, CHANGE_SPEED = 16, 20, 21, 22, 177, 178
_SPLINE_WAYPOINT, _LOITER_TO_ALTITUDE, _DELAY, _LAST_NAVIGATION, _JUMP_TO_TAG = 82, 31, 93, 95, 601
_ABOVE_SEA, _ABOVE_GROUND = (0, 5), (3, 6, 10, 11)

log = logging.getLogger(__name__)


class Origin(NamedTuple):
    """Where on earth a route's north and east count from."""

    latitude_deg: float
    longitude_deg: float

    def metres_to(self, latitude_deg: float, longitude_deg: float) -> tuple[float, float]:
        east_deg = (longitude_deg - self.longitude_deg + 180) % 360 - 180
        north_m = (latitude_deg - self.latitude_deg) * METRES_PER_DEGREE
        return north_m, east_deg * self._metres_per_degree_east(latitude_deg)

    def degrees_at(self, north_m: float, east_m: float) -> tuple[float, float]:
        latitude_deg = self.latitude_deg + north_m / METRES_PER_DEGREE
        longitude_deg = self.longitude_deg + east_m / self._metres_per_degree_east(latitude_deg)
        return latitude_deg, (longitude_deg + 180) % 360 - 180

    def _metres_per_degree_east(self, latitude_deg: float) -> float:
        return METRES_PER_DEGREE * math.cos(math.radians(self.latitude_deg + latitude_deg) / 2)


class _Item(NamedTuple):
    """`number` is what a jump calls it by."""

    number: int | None
    frame: int
    command: int
    first: float
    second: float
    latitude_deg: float
    longitude_deg: float
    altitude_m: float

    @property
    def has_place(self) -> bool:
        return bool(self.latitude_deg or self.longitude_deg)


def read_mission(path: str | Path) -> dict[str, Any]:
    """A mission as `[route]` values, in metres from its home.

    They are `waypoints_m` (north, east, altitude) and, if it states them, `speed_mps` and `landing_sites_m`.
    """
    home, items = _read(Path(path))
    try:
        return _route(home, items)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def mission_origin(path: str | Path) -> Origin:
    """The place from which `read_mission` counts."""
    return _origin(*_read(Path(path)))


def _origin(home: _Item, items: list[_Item]) -> Origin:
    """A mission that was planned with no home counts from its first place."""
    first = next((each for each in [home, *items] if each.has_place and each.command <= _LAST_NAVIGATION), home)
    return Origin(first.latitude_deg, first.longitude_deg)


def _read(path: Path) -> tuple[_Item, list[_Item]]:
    text = read_text(path, MAX_MISSION_BYTES).strip()
    try:
        home, *items = _plan_items(json.loads(text)) if text.startswith("{") else _text_items(text)
    except (KeyError, TypeError, IndexError, OverflowError, RecursionError) as error:
        raise InputError(f"{path} is not a whole QGroundControl plan ({error!r}).") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    return home, items


def _text_items(text: str) -> Iterator[_Item]:
    header, *lines = text.splitlines() or [""]
    if header.split()[:3] not in (["QGC", "WPL", "110"], ["QGC", "WPL", "120"]) or not lines:
        raise ValueError("a mission is a .plan, or the line 'QGC WPL 110' followed by its home and its items.")
    rows = [(number, line.partition("#")[0].split()) for number, line in enumerate(lines, 2)]
    for expected, (number, words) in enumerate((number, words) for number, words in rows if words):
        try:
            index, _, frame, command, first, second, _, _, *place, _ = map(float, words)
            item = _Item(int(index), int(frame), int(command), first, second, *place)
        except (ValueError, TypeError, OverflowError):
            raise ValueError(f"line {number} should be 12 numbers, not '{' '.join(words):.80}'.") from None
        if item.number != expected:
            raise ValueError(f"line {number} is item {item.number}, where item {expected} should be.")
        yield item


def _plan_items(plan: dict[str, Any]) -> Iterator[_Item]:
    yield _Item(None, 0, WAYPOINT, 0, 0, *map(float, plan["mission"]["plannedHomePosition"]))
    for item in plan["mission"]["items"]:
        if item["type"] == "SimpleItem":
            yield _simple_item(item)
        elif "TransectStyleComplexItem" in item:  # a survey or a corridor scan
            yield from map(_simple_item, item["TransectStyleComplexItem"]["Items"])
        elif item["complexItemType"] == "fwLandingPattern":
            frame = 3 if item["altitudesAreRelative"] else 0
            approach = item.get("landingApproachCoordinate") or item["loiterCoordinate"]
            yield _Item(None, frame, WAYPOINT, 0, 0, *map(float, approach))
            yield _Item(None, frame, LAND, 0, 0, *map(float, item["landCoordinate"]))
        else:
            raise ValueError(f"a {item['complexItemType']} item does not list its waypoints. Replace it by some.")


def _simple_item(item: dict[str, Any]) -> _Item:
    first, second, _, _, *place = (float(each or 0) for each in item["params"] + item.get("coordinate", []))
    return _Item(item.get("doJumpId"), item["frame"], item["command"], first, second, *place)


def _in_order_flown(items: list[_Item]) -> Iterator[_Item]:
    places = {item.number: index for index, item in enumerate(items)}
    index, jumps_made = 0, [0] * len(items)
    for _ in range(10 * MAX_WAYPOINTS):
        if index == len(items):
            return
        item = items[index]
        if item.command == JUMP and (item.second < 0 or item.first not in places):
            problem = "repeats for ever: give it a count" if item.second < 0 else "leads to no item"
            raise ValueError(f"the jump at item {item.number} {problem}.")
        if item.command == JUMP and jumps_made[index] < item.second:
            jumps_made[index] += 1
            index = places[int(item.first)]
        else:
            index += 1
            yield item
    raise ValueError(f"its jumps make it longer than {MAX_WAYPOINTS:,} waypoints.")


def _route(home: _Item, items: list[_Item]) -> dict[str, Any]:
    origin, route = _origin(home, items), dict[str, Any]()
    waypoints: list[list[float]] = []
    speeds_mps: list[float] = []

    def fly_to(point: list[float]) -> None:
        if not waypoints or math.dist(point[:2], waypoints[-1][:2]) >= 0.01:
            waypoints.append(point)
        elif len(waypoints) > 1 or waypoints[0][2]:  # a take-off stays on the ground
            waypoints[-1] = point

    for item in _in_order_flown(items):
        here = waypoints[-1] if waypoints else [0.0, 0.0, 0.0]
        if item.command == TAKEOFF:  # ArduPilot climbs straight ahead, whatever place the item names
            fly_to(here)
        elif item.command in (WAYPOINT, _SPLINE_WAYPOINT, _LOITER_TO_ALTITUDE):
            fly_to(_point(item, origin, home, here))
        elif item.command == RETURN_HOME:
            fly_to([0.0, 0.0, here[2]])
            break
        elif item.command == LAND:
            route["landing_sites_m"] = [_point(item, origin, home, here)[:2]]
            break
        elif item.command == CHANGE_SPEED and item.first in (0, 1) and item.second > 0:
            speeds_mps.append(item.second)
        elif item.command == _JUMP_TO_TAG or (item.command <= _LAST_NAVIGATION and item.command != _DELAY):
            raise ValueError(
                f"item {item.number} is MAV_CMD {item.command}, which no route of straight legs can follow."
            )
    if len(waypoints) < 2:
        raise ValueError("a route needs two waypoints or more.")
    if len(set(speeds_mps)) > 1:
        log.warning("A route has one speed, so the mission's first is kept: %g m/s.", speeds_mps[0])
    return {"waypoints_m": waypoints} | ({"speed_mps": speeds_mps[0]} if speeds_mps else {}) | route


def _point(item: _Item, origin: Origin, home: _Item, here: list[float]) -> list[float]:
    """As in ArduPilot, a place or an altitude of zero means the present one."""
    if item.frame not in _ABOVE_SEA + _ABOVE_GROUND:
        raise ValueError(f"item {item.number} is in MAV_FRAME {item.frame}, which is not latitude and longitude.")
    if not (abs(item.latitude_deg) <= 90 and abs(item.longitude_deg) <= 180 and math.isfinite(item.altitude_m)):
        raise ValueError(f"item {item.number} is at {item[-3:]}, which is not on earth.")
    place = origin.metres_to(item.latitude_deg, item.longitude_deg) if item.has_place else here[:2]
    altitude_m = item.altitude_m - (home.altitude_m if item.frame in _ABOVE_SEA else 0)
    return [round(each, 3) for each in (*place, altitude_m if item.altitude_m else here[2])]
