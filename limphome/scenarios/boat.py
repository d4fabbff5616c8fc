"""A boat's scenario file."""

from typing import ClassVar, Self

from pydantic import Field, InstanceOf, model_validator

from limphome.dynamics.boat.file import Boat
from limphome.dynamics.weather import SeaWeather
from limphome.scenarios.scenario import Scenario
from limphome.scenarios.score_table import BOAT_SCORES, COMMON_SCORES


class BoatScenario(Scenario):
    score_names: ClassVar[tuple[str, ...]] = (*COMMON_SCORES, *BOAT_SCORES)

    vehicle: InstanceOf[Boat]
    rate_hz: int = 20
    weather: SeaWeather = Field(default_factory=SeaWeather)

    @model_validator(mode="after")
    def _speed_is_possible(self) -> Self:
        if self.route.speed_mps > 1.02 * (top_mps := self.vehicle.top_speed_mps):
            raise ValueError(
                f"route.speed_mps = {self.route.speed_mps:g} is above the boat's top speed, {top_mps:.2f}."
            )
        return self
