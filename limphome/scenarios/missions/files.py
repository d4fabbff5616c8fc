"""Reading Mission Planner's `.waypoints`, QGroundControl's `.plan`, and the mission in a log."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from limphome.core.errors import InputError
from limphome.core.typed_files import read_text
from limphome.recordings.logs.stored import is_log, logged_mission
from limphome.scenarios.missions.items import (
    FENCES_AND_RALLY_POINTS,
    AltitudeFrame,
    Command,
    Mission,
    MissionItem,
    Origin,
)
from limphome.scenarios.steps import MAX_WAYPOINTS, UNNUMBERED

MAX_MISSION_BYTES = 20_000_000  # twice a .plan of MAX_WAYPOINTS
MAX_ITEMS = 2 * MAX_WAYPOINTS


def read_mission(path: str | Path, home: Sequence[float] | None = None) -> Mission:
    """`home` is a latitude, a longitude and an altitude above the sea, to stand in for the file's."""
    path = Path(path)
    logged = [MissionItem(**each._asdict()) for each in logged_mission(path)] if is_log(path) else []
    text = "" if logged else read_text(path, MAX_MISSION_BYTES).strip()
    try:
        (first, *items), has_fence = (
            _plan(json.loads(text)) if text[:1] == "{" else (logged or _text_items(text), False)
        )
        if len(items) > MAX_ITEMS:
            raise ValueError(f"it has over {MAX_ITEMS:,} items.")
        if any(each.command in FENCES_AND_RALLY_POINTS for each in (first, *items)):
            raise ValueError("it lists a fence or rally points, and is no mission.")
        if not (first := MissionItem(Command.WAYPOINT, home[0], home[1], home[2]) if home else first).is_on_earth:
            raise ValueError(f"its home is at {first[1:4]}, which is not on earth.")
    except (KeyError, TypeError, IndexError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError(f"{path} is not a whole QGroundControl plan ({error!r}).") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    if not (home or first.has_place):
        return Mission(path, None, None, items, has_fence)
    altitude_m = first.altitude_m if home or first.altitude_m else None  # ground stations write 0 if they do not know
    return Mission(path, Origin(first.latitude_deg, first.longitude_deg), altitude_m, items, has_fence)


def _text_items(text: str) -> Iterator[MissionItem]:
    """The home first. Version 120 lists none."""
    header, *lines = text.splitlines() or [""]
    if header.split()[:3] not in (["QGC", "WPL", "110"], ["QGC", "WPL", "120"]) or not lines:
        raise ValueError("a mission is a .plan, or the line 'QGC WPL 110' followed by its home and its items.")
    if header.split()[2] == "120":
        yield MissionItem(Command.WAYPOINT)
    rows = ((number, line.partition("#")[0].split()) for number, line in enumerate(lines, 2))
    expected = 0
    for number, words in (row for row in rows if row[1]):
        try:
            index, _, frame, command, *parameters, latitude_deg, longitude_deg, altitude_m, _ = map(float, words)
            first, second, third, fourth = parameters
            place = latitude_deg, longitude_deg, altitude_m
            item = MissionItem(int(command), *place, (first, second, third, fourth), int(frame), int(index))
        except (ValueError, OverflowError):
            raise ValueError(f"line {number} should be 12 numbers, not '{' '.join(words):.80}'.") from None
        if item.number != expected:
            raise ValueError(f"line {number} is item {item.number}, where item {expected} should be.")
        yield item
        if (expected := expected + 1) > MAX_ITEMS + 1:
            return
    if not expected:
        raise ValueError("it has no items.")


def _plan(plan: dict[str, Any]) -> tuple[list[MissionItem], bool]:
    """Its home and its items, and whether it has a fence."""
    latitude_deg, longitude_deg, altitude_m = _numbers(plan["mission"].get("plannedHomePosition", [0, 0, 0]))
    items = [MissionItem(Command.WAYPOINT, latitude_deg, longitude_deg, altitude_m)]
    for entry in plan["mission"]["items"]:
        for item in _plan_items(entry):
            items.append(item._replace(number=items[-1].number + 1) if item.number == UNNUMBERED else item)
    fence = plan.get("geoFence", {})
    return items, any(fence.get(key) for key in ("polygons", "circles", "polygon"))


def _plan_items(entry: dict[str, Any]) -> Iterator[MissionItem]:
    if entry["type"] == "SimpleItem":
        yield _simple_item(entry)
    elif "TransectStyleComplexItem" in entry:  # a survey or a corridor scan
        if not (listed := entry["TransectStyleComplexItem"]["Items"]):
            raise ValueError(f"a {entry['complexItemType']} item lists no waypoints.")
        yield from map(_simple_item, listed)
    elif entry["complexItemType"] in ("fwLandingPattern", "vtolLandingPattern"):
        yield from _landing_pattern(entry)
    else:
        raise ValueError(f"a {entry['complexItemType']} item does not list its waypoints. Replace it by some.")


def _simple_item(entry: dict[str, Any]) -> MissionItem:
    *parameters, latitude_deg, longitude_deg, altitude_m = _numbers(entry["params"] + entry.get("coordinate", []))
    if len(parameters) != 4:
        raise ValueError(f"an item has {len(parameters) + 3} params, and should have 7.")
    place, number = (latitude_deg, longitude_deg, altitude_m), int(entry.get("doJumpId", UNNUMBERED))
    return MissionItem(int(entry["command"]), *place, tuple(parameters), int(entry["frame"]), number)


def _landing_pattern(entry: dict[str, Any]) -> Iterator[MissionItem]:
    """As QGroundControl uploads it, less its camera items."""
    is_relative = entry["altitudesAreRelative"] if "altitudesAreRelative" in entry else entry["loiterAltitudeRelative"]

    def item(command: int, place: Sequence[Any] = (0, 0, 0), *parameters: float) -> MissionItem:
        latitude_deg, longitude_deg, altitude_m = _numbers(place)
        frame, padded = AltitudeFrame.HOME if is_relative else AltitudeFrame.SEA, (*parameters, 0.0, 0.0, 0.0, 0.0)[:4]
        return MissionItem(command, latitude_deg, longitude_deg, altitude_m, padded, frame, UNNUMBERED)

    yield item(Command.DO_LAND_START)
    if entry.get("useDoChangeSpeed"):
        yield item(Command.DO_CHANGE_SPEED, (0, 0, 0), 0, float(entry["finalApproachSpeed"]), -1)
    approach = entry.get("landingApproachCoordinate") or entry["loiterCoordinate"]
    if entry.get("useLoiterToAlt", "loiterCoordinate" in entry):
        radius_m = float(entry["loiterRadius"]) * (1 if entry["loiterClockwise"] else -1)
        yield item(Command.LOITER_TO_ALT, approach, 1, radius_m, 0, 1)
    else:
        yield item(Command.WAYPOINT, approach)
    is_vertical = entry["complexItemType"] == "vtolLandingPattern"
    yield item(Command.VTOL_LAND if is_vertical else Command.LAND, entry["landCoordinate"])


def _numbers(values: Sequence[Any]) -> list[float]:
    """A plan has null for a value that is not set."""
    return [float(each or 0) for each in values]
