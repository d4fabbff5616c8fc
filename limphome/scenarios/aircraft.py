"""An aircraft's scenario file."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field, InstanceOf

from limphome.controllers.aircraft.landing import MAX_SITES
from limphome.controllers.aircraft.path import BANK_RAD, lookahead_m
from limphome.controllers.guidance import NO_LEG, Action
from limphome.core.errors import InputError
from limphome.core.maths import GRAVITY_MPS2
from limphome.core.typed_files import Positive
from limphome.dynamics.aircraft.atmosphere import density_ratio
from limphome.dynamics.aircraft.envelope import check_slopes, check_speed, speed_range_mps
from limphome.dynamics.aircraft.file import Aircraft
from limphome.dynamics.aircraft.turbulence import AirWeather
from limphome.dynamics.trimming import NoTrimError
from limphome.scenarios.legs import Turning
from limphome.scenarios.missions import Mission
from limphome.scenarios.missions.meaning import MissionRoute
from limphome.scenarios.missions.plane import AIRBORNE_M, PlaneInterpreter
from limphome.scenarios.route import AtWaypoint, Coordinate, OrForever, Radius, Route, seconds
from limphome.scenarios.scenario import MAX_DURATION_S, Scenario
from limphome.scenarios.score_table import COMMON_SCORES, FLIGHT_SCORES
from limphome.scenarios.steps import MAX_WAYPOINTS, Step, Waypoint


class AtAirWaypoint(AtWaypoint):
    stays: ClassVar = ("loiter_s", "loiter_turns", "loiter_to_altitude", "land")

    loiter_s: OrForever | None = None
    """Circle it for this time, or `"forever"`."""
    loiter_to_altitude: bool = False
    """Circle it until at its altitude."""
    land: bool = False
    """Land here. It must be the last waypoint, at altitude 0."""

    def applied_to(self, waypoint: Waypoint) -> Waypoint:
        waypoint = super().applied_to(waypoint)
        if self.loiter_s is not None or self.loiter_to_altitude:
            stay_s = seconds(self.loiter_s)
            return waypoint._replace(action=Action.CIRCLE, stay_s=stay_s, waits_for_altitude=self.loiter_to_altitude)
        return waypoint._replace(action=Action.LAND) if self.land else waypoint


class AirRoute(Route):
    dimensions: ClassVar[int] = 3

    waypoints_m: Annotated[
        list[Annotated[list[Coordinate], Field(min_length=3, max_length=3)]],
        Field(min_length=1, max_length=MAX_WAYPOINTS),
    ]
    arrival_radius_m: Positive = 30.0
    loiter_radius_m: Radius = 60.0  # ArduPlane's WP_LOITER_RAD
    takeoff_height_m: Annotated[float, Field(gt=AIRBORNE_M, le=1e4)] | None = None
    """Climb straight ahead to this height first."""
    at: list[AtAirWaypoint] = Field(default_factory=list)  # type: ignore[assignment]
    landing_sites_m: Annotated[
        list[Annotated[list[Coordinate], Field(min_length=2, max_length=3)]], Field(max_length=MAX_SITES)
    ] = Field(default_factory=list)
    """Up to 16 of `[north, east]`, for an emergency. By default, the route's landings."""

    @classmethod
    def of_mission(cls, mission: Mission, vehicle: Aircraft, speed_mps: float) -> MissionRoute:
        try:
            return PlaneInterpreter(mission, *speed_range_mps(vehicle)).route(speed_mps)
        except NoTrimError as error:
            raise InputError(f"{mission.path}: the aircraft cannot fly this. {error}") from None

    @classmethod
    def keys_of_mission(cls, mission: Mission, vehicle: Aircraft, speed_mps: Any) -> dict[str, Any]:
        """Its landings, reached or not, are also the sites for an emergency."""
        keys = super().keys_of_mission(mission, vehicle, speed_mps)
        sites = (each.place_m for each in keys["file"].steps if getattr(each, "action", None) == Action.LAND)
        return keys | {"landing_sites_m": [list(each) for each in dict.fromkeys(sites) if each][:MAX_SITES]}

    @classmethod
    def usual_speed_mps(cls, mission: Mission, vehicle: Aircraft) -> float:
        return vehicle.airframe.cruise_speed_mps

    @property
    def turning(self) -> Turning:
        return Turning(lookahead_m, lambda speed_mps: speed_mps**2 / (GRAVITY_MPS2 * math.tan(BANK_RAD)), lines_up=True)

    @property
    def emergency_sites_m(self) -> list[list[float]]:
        """With none listed, a planned landing serves."""
        return self.landing_sites_m or [self.waypoints_m[-1][:2]] * bool(self.legs[-1]["action"] == Action.LAND)

    def stay_forever(self, waypoint: Waypoint) -> Waypoint:
        return waypoint._replace(action=Action.CIRCLE, stay_s=math.inf)

    def first_steps(self) -> list[Step]:
        return [Waypoint(0, None, self.takeoff_height_m, Action.CLIMB)] if self.takeoff_height_m else []

    def check_heights(self) -> None:
        """A mission's are flown as they are written."""
        if any(site[2:] not in ([], [0]) for site in self.landing_sites_m):
            raise ValueError("the ground is flat, so a landing site is [north, east], with no altitude.")
        takes_off, last = self.waypoints_m[0][2] == 0, len(self.waypoints_m) - 1
        if self.takeoff_height_m and (self.file or not takes_off):
            raise ValueError("takeoff_height_m needs waypoints_m that start on the ground, at an altitude of 0.")
        if self.file:
            return
        landings = [each.waypoint for each in self.at if each.land]
        if landings and (landings != [last] or not last or self.waypoints_m[last][2]):
            raise ValueError("a landing is at the last of two or more waypoints, whose altitude is 0.")
        for index, (_, _, altitude_m) in enumerate(self.waypoints_m):
            if altitude_m <= AIRBORNE_M and (index or altitude_m or not last) and index not in landings:
                raise ValueError(
                    f"waypoint {index} must be over {AIRBORNE_M:g} m up. Only the first may be 0, for a take-off, "
                    "and the last, with land = true."
                )
        stays_at_start = any(each.waypoint == 0 and each.applied_to(Waypoint(0, None)).action for each in self.at)
        if takes_off and (stays_at_start or any(each.jump_to == 0 for each in self.at)):
            raise ValueError("waypoint 0 is on the ground, so the aircraft can neither loiter there nor jump to it.")


class FlightScenario(Scenario):
    score_names: ClassVar[tuple[str, ...]] = (*COMMON_SCORES, *FLIGHT_SCORES)

    vehicle: InstanceOf[Aircraft]
    detector: list[str] = Field(default_factory=lambda: ["residual"])
    rate_hz: Annotated[int, Field(ge=50)] = 50
    excitation_deg: Annotated[float, Field(ge=0, le=10)] = 0.0
    """A square wave on every surface, for system identification."""
    route: AirRoute
    weather: AirWeather = Field(default_factory=AirWeather)

    def check_route(self) -> None:
        """A mission's slopes are flown as well as they can be, and its speeds were judged as it was read."""
        vehicle, route, legs = self.nominal_vehicle, self.route, self.route.legs
        highest_m = max(legs["end_altitude_m"].max(), legs[0]["altitude_m"])
        density = round(density_ratio(self.weather.atmosphere_for(vehicle), highest_m), 2)  # so that trims are shared
        density = max(density, 0.01)
        with self.naming_trim_errors():
            turns_rad = _sharpest_turns_rad(legs)
            for key, speed_mps in route.speeds_mps.items():
                check_speed(vehicle, density, key, speed_mps, turns_rad[legs["speed_mps"] == speed_mps].max(initial=0))
            if not route.file:
                circles_m = math.tau * legs["turns"] * np.abs(legs["radius_m"])
                times_s = (legs["length_m"] + circles_m) / legs["speed_mps"] + legs["stay_s"]
                times_s[(legs["action"] == Action.CLIMB) | (legs["waits_for_altitude"] != 0)] = MAX_DURATION_S
                check_slopes(vehicle, legs, np.minimum(times_s, MAX_DURATION_S), route.arrival_radius_m)

    @contextmanager
    def naming_trim_errors(self) -> Iterator[None]:
        try:
            yield
        except NoTrimError as error:
            raise NoTrimError(f"{self.source}: {self.vehicle_name} cannot fly this. {error}") from None


def _sharpest_turns_rad(legs: Any) -> np.ndarray:
    """At either end of each leg. A circle counts as a half turn."""
    courses_rad, following = np.arctan2(legs["east"], legs["north"]), legs["following"]
    at_end_rad = np.abs((courses_rad[following] - courses_rad + math.pi) % math.tau - math.pi) * (following != NO_LEG)
    at_end_rad[legs["radius_m"] != 0] = math.pi
    turns_rad = at_end_rad.copy()
    np.maximum.at(turns_rad, following[following != NO_LEG], at_end_rad[following != NO_LEG])
    return turns_rad
