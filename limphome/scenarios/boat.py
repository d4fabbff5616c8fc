"""A boat's scenario file."""

import math
from typing import ClassVar, Self

from pydantic import Field, InstanceOf, model_validator

from limphome.controllers.guidance import Action
from limphome.core.typed_files import Degrees
from limphome.dynamics.boat.file import Boat
from limphome.dynamics.weather import SeaWeather
from limphome.scenarios.legs import Turning
from limphome.scenarios.missions import Mission
from limphome.scenarios.missions.meaning import MissionRoute
from limphome.scenarios.missions.rover import RoverInterpreter
from limphome.scenarios.route import AtWaypoint, OrForever, Route, seconds
from limphome.scenarios.scenario import Scenario
from limphome.scenarios.score_table import BOAT_SCORES, COMMON_SCORES
from limphome.scenarios.steps import Waypoint

USUAL_SPEED_MPS, USUAL_SPEED_SHARE = 2.0, 0.75  # ArduRover's WP_SPEED, up to that share of the boat's top speed


class AtSeaWaypoint(AtWaypoint):
    stays: ClassVar = ("hold_s", "loiter_turns")

    hold_s: OrForever | None = None
    """Hold station for this time, or `"forever"`."""
    heading_deg: Degrees | None = None
    """The heading to hold."""

    def applied_to(self, waypoint: Waypoint) -> Waypoint:
        waypoint = super().applied_to(waypoint)
        if self.heading_deg is not None:
            waypoint = waypoint._replace(heading_rad=math.radians(self.heading_deg))
        return waypoint if self.hold_s is None else waypoint._replace(action=Action.HOLD, stay_s=seconds(self.hold_s))


class SeaRoute(Route):
    at: list[AtSeaWaypoint] = Field(default_factory=list)  # type: ignore[assignment]

    @classmethod
    def of_mission(cls, mission: Mission, vehicle: Boat, speed_mps: float) -> MissionRoute:
        return RoverInterpreter(mission, vehicle.top_speed_mps).route(speed_mps)

    @classmethod
    def usual_speed_mps(cls, mission: Mission, vehicle: Boat) -> float:
        leading_mps = RoverInterpreter(mission, vehicle.top_speed_mps).leading_speed_mps()
        return leading_mps or min(USUAL_SPEED_MPS, round(USUAL_SPEED_SHARE * vehicle.top_speed_mps, 2))

    @property
    def turning(self) -> Turning:
        return Turning(lambda _: self.arrival_radius_m, lambda _: self.arrival_radius_m, lines_up=False)

    def stay_forever(self, waypoint: Waypoint) -> Waypoint:
        return waypoint._replace(action=Action.HOLD, stay_s=math.inf)

    @model_validator(mode="after")
    def _headings_are_held(self) -> Self:
        for index, table in enumerate(self.at):
            is_held = table.hold_s is not None or (len(self.waypoints_m) == 1 and not table.loiter_turns)
            if table.heading_deg is not None and not is_held:
                raise ValueError(f"at.{index}: heading_deg is the heading of a hold, so it needs hold_s.")
        return self


class BoatScenario(Scenario):
    score_names: ClassVar[tuple[str, ...]] = (*COMMON_SCORES, *BOAT_SCORES)

    vehicle: InstanceOf[Boat]
    detector: list[str] = Field(default_factory=lambda: ["orders", "residual"])
    rate_hz: int = 20
    route: SeaRoute
    weather: SeaWeather = Field(default_factory=SeaWeather)

    @model_validator(mode="after")
    def _speeds_are_possible(self) -> Self:
        for key, speed_mps in self.route.speeds_mps.items():
            if speed_mps > 1.02 * (top_mps := self.vehicle.top_speed_mps):
                raise ValueError(f"{key} = {speed_mps:g} is above the boat's top speed, {top_mps:.2f}.")
        return self
