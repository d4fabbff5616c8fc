"""A route as ArduPilot's mission, with the run-up that brings the vehicle to its start."""

import math
from itertools import accumulate, chain
from typing import NamedTuple

from limphome.controllers.guidance import NO_LEG, Action
from limphome.hil.ardupilot.mapping import mapping_of
from limphome.scenarios.missions import AltitudeFrame, Command, Mission, MissionItem, Origin
from limphome.scenarios.missions.items import FRAMES, PLACED_COMMANDS
from limphome.scenarios.missions.plane import ON_A_RUNWAY
from limphome.scenarios.route import Route
from limphome.scenarios.scenario import Scenario
from limphome.scenarios.steps import UNNUMBERED, Jump, SpeedChange, Step, Waypoint

DEFAULT_ORIGIN = Origin(-35.363261, 149.165230)  # the model airfield at which ArduPilot's own tools start
SETTLING_S = 12.0  # of steady travel along the first leg's line, before the route starts
RUN_OUT_S = 12.0  # the mission goes on past the route's end, which ArduPilot would otherwise turn short of
TAKEOFF_PITCH_DEG = 10.0


class LaunchPoint(NamedTuple):
    """Where the vehicle rests while ArduPilot boots, and how far that is before the route."""

    north_m: float
    east_m: float
    heading_rad: float
    run_up_m: float

    def has_run_up(self, north_m: float, east_m: float) -> bool:
        north, east = math.cos(self.heading_rad), math.sin(self.heading_rad)
        return (north_m - self.north_m) * north + (east_m - self.east_m) * east >= self.run_up_m


def origin_of(scenario: Scenario) -> Origin:
    if scenario.ardupilot.origin_deg:
        return Origin(*scenario.ardupilot.origin_deg)
    return scenario.route.file.mission.origin if scenario.route.file else DEFAULT_ORIGIN


def start_of(scenario: Scenario) -> LaunchPoint:
    leg, vehicle = scenario.route.legs[0], scenario.nominal_vehicle
    run_up_m = mapping_of(vehicle.kind).run_up_s(vehicle, scenario.route) * _fastest_mps(scenario)
    return LaunchPoint(*_before(scenario, run_up_m), math.atan2(leg["east"], leg["north"]), run_up_m)


def mission_for(scenario: Scenario, origin: Origin) -> list[MissionItem]:
    """The user's own items, or the route's equivalents, which keep their numbers. Those that we add have none."""

    def waypoint(north_m: float, east_m: float, altitude_m: float = 0.0) -> MissionItem:
        return MissionItem(Command.WAYPOINT, *origin.degrees_at(north_m, east_m), altitude_m)

    start, route, last = start_of(scenario), scenario.route, scenario.route.legs[-1]
    before = [waypoint(start.north_m, start.east_m), *mapping_of(scenario.vehicle.kind).departure(route)]
    if start.run_up_m:
        settled_m = _before(scenario, SETTLING_S * _fastest_mps(scenario))
        before += [waypoint(*settled_m, route.start_m[2]), waypoint(*route.start_m)]
    if route.file:
        groups = [[_moved(each, route.file.mission, origin)] for each in route.file.mission.items]
    else:
        groups = [_items_for(each, route, origin) for each in route.steps]
    firsts = list(accumulate(map(len, groups), initial=len(before)))
    for group, step in zip(groups, route.steps, strict=True):
        if isinstance(step, Jump) and group[0].command == Command.DO_JUMP:
            group[0] = group[0]._replace(parameters=(firsts[step.target], step.times, 0, 0))
    after = []
    if last["action"] == Action.PASS and last["following"] == NO_LEG:
        beyond_m = last["length_m"] + RUN_OUT_S * last["speed_mps"]
        north_m, east_m = (float(last[f"{axis}_m"] + beyond_m * last[axis]) for axis in ("north", "east"))
        after.append(waypoint(north_m, east_m, float(last["end_altitude_m"])))
    before, after = ([each._replace(number=UNNUMBERED) for each in added] for added in (before, after))
    return [*before, *chain.from_iterable(groups), *after]


def caveats_on(route: Route) -> list[str]:
    """What a route asks for that no item can say."""
    caveats = []
    if any(getattr(each, "heading_deg", None) is not None for each in route.at):
        caveats.append("ArduRover holds a place and no heading, so heading_deg had no effect.")
    if any(each.loiter_turns and each.loiter_turns > 1 and each.loiter_turns % 1 for each in route.at):
        caveats.append("ArduPilot counts whole turns, or part of one, so loiter_turns was rounded down.")
    if not route.turning.lines_up and any(each.acceptance_radius_m for each in route.at):
        caveats.append("ArduRover takes WP_RADIUS for every waypoint, so acceptance_radius_m only set the scoring.")
    return caveats


def _moved(item: MissionItem, mission: Mission, origin: Origin) -> MissionItem:
    """To the same place from `origin` as it had from its own home, over flat ground at sea level."""
    item = item._replace(command=ON_A_RUNWAY.get(item.command, item.command))
    if not item.is_on_earth:  # its place is never used, or the route would have been refused
        altitude_m = item.altitude_m if math.isfinite(item.altitude_m) else 0.0
        item = item._replace(latitude_deg=0.0, longitude_deg=0.0, altitude_m=altitude_m)
    if not (item.navigates or item.command in PLACED_COMMANDS):
        return item
    if item.has_place and origin != mission.origin:
        latitude_deg, longitude_deg = origin.degrees_at(
            *mission.origin.metres_to(item.latitude_deg, item.longitude_deg)
        )
        item = item._replace(latitude_deg=latitude_deg, longitude_deg=longitude_deg)
    if item.command == Command.LAND:
        item = item._replace(altitude_m=0.0)
    elif FRAMES.get(item.frame) == AltitudeFrame.SEA and (item.has_place or item.altitude_m):
        item = item._replace(altitude_m=item.altitude_m - (mission.home_altitude_m or 0))
    return item._replace(frame=AltitudeFrame.HOME)


def _items_for(step: Step, route: Route, origin: Origin) -> list[MissionItem]:
    """ArduRover loses the first change of speed after a stop, and circles at WP_SPEED unless it gets a second."""
    if isinstance(step, SpeedChange):
        return [_speed_item(step.speed_mps)] * 2
    if not isinstance(step, Waypoint):
        return [MissionItem(Command.DO_JUMP, number=UNNUMBERED)]
    if step.action == Action.CIRCLE and not route.turning.lines_up and len(route.speeds_mps) > 1:
        speeds_mps = route.legs["speed_mps"][route.legs["number"] == step.number].tolist()
        return [_speed_item(None), *map(_speed_item, speeds_mps[:1]), _item_for(step, route, origin)]
    return [_item_for(step, route, origin)]


def _speed_item(speed_mps: float | None) -> MissionItem:
    return MissionItem(Command.DO_CHANGE_SPEED, parameters=(0, speed_mps or -1, -1, 0), number=UNNUMBERED)


def _item_for(step: Waypoint, route: Route, origin: Origin) -> MissionItem:
    radius_m = (step.radius_m or route.loiter_radius_m) * (-1 if step.is_anticlockwise else 1)
    parameters: tuple[float, ...]
    if step.stay_s == math.inf:
        command, parameters = Command.LOITER_UNLIM, (0, 0, radius_m, 0)
    elif step.waits_for_altitude:
        command, parameters = Command.LOITER_TO_ALT, (1, radius_m, 0, 1)
    elif step.turns:
        command, parameters = Command.LOITER_TURNS, (step.turns, 0, radius_m, 1)
    elif step.action in (Action.HOLD, Action.CIRCLE):
        command, parameters = Command.LOITER_TIME, (math.ceil(step.stay_s), 0, radius_m, 1)
    elif step.action == Action.CLIMB:
        command, parameters = Command.TAKEOFF, (TAKEOFF_PITCH_DEG, 0, 0, 0)
    else:
        command = Command.LAND if step.action == Action.LAND else Command.WAYPOINT
        parameters = (0, math.ceil(step.acceptance_m), 0, 0)
    latitude_deg, longitude_deg = origin.degrees_at(*step.place_m) if step.place_m else (0.0, 0.0)
    return MissionItem(command, latitude_deg, longitude_deg, step.altitude_m or 0.0, parameters, number=step.number)


def _before(scenario: Scenario, distance_m: float) -> tuple[float, float]:
    leg = scenario.route.legs[0]
    return float(leg["north_m"] - distance_m * leg["north"]), float(leg["east_m"] - distance_m * leg["east"])


def _fastest_mps(scenario: Scenario) -> float:
    return scenario.route.speed_mps + scenario.weather.wind_mps  # type: ignore[attr-defined]
