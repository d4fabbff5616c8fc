"""A route as ArduPilot's mission, with the run-up that brings the vehicle to its start."""

import math
from typing import NamedTuple

from limphome.hil.ardupilot.mapping import mapping_of
from limphome.hil.mavlink.station import MissionItem
from limphome.scenarios.missions import WAYPOINT, Origin, mission_origin
from limphome.scenarios.scenario import Scenario

DEFAULT_ORIGIN = Origin(-35.363261, 149.165230)  # the model airfield at which ArduPilot's own tools start
SETTLING_S = 12.0  # of steady travel along the first leg's line, before the route starts
RUN_OUT_S = 12.0  # the mission goes on past the route's end, which ArduPilot would otherwise turn short of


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
    file = scenario.settings["route"].get("file")
    return mission_origin(scenario.locate(file)) if file else DEFAULT_ORIGIN


def start_of(scenario: Scenario) -> LaunchPoint:
    leg, vehicle = scenario.route.legs[0], scenario.nominal_vehicle
    run_up_m = mapping_of(vehicle.kind).run_up_s(vehicle, scenario.route) * _fastest_mps(scenario)
    return LaunchPoint(*_before(scenario, run_up_m), math.atan2(leg["east"], leg["north"]), run_up_m)


def mission_for(scenario: Scenario, origin: Origin) -> list[MissionItem]:
    def waypoint(north_m: float, east_m: float, altitude_m: float = 0.0) -> MissionItem:
        return MissionItem(WAYPOINT, *origin.degrees_at(north_m, east_m), altitude_m)

    start, (first, *others), last_leg = start_of(scenario), scenario.route.waypoints_m, scenario.route.legs[-1]
    items = [waypoint(start.north_m, start.east_m), *mapping_of(scenario.vehicle.kind).departure(scenario.route)]
    if start.run_up_m:
        items += [waypoint(*_before(scenario, SETTLING_S * _fastest_mps(scenario)), *first[2:]), waypoint(*first)]
    (north_m, east_m, *altitude_m), run_out_m = others[-1], RUN_OUT_S * scenario.route.speed_mps
    beyond = north_m + run_out_m * last_leg["north"], east_m + run_out_m * last_leg["east"]
    return [*items, *(waypoint(*each) for each in others), waypoint(*beyond, *altitude_m)]


def _before(scenario: Scenario, distance_m: float) -> tuple[float, float]:
    leg = scenario.route.legs[0]
    return float(leg["north_m"] - distance_m * leg["north"]), float(leg["east_m"] - distance_m * leg["east"])


def _fastest_mps(scenario: Scenario) -> float:
    return scenario.route.speed_mps + scenario.weather.wind_mps  # type: ignore[attr-defined]
