"""An aircraft's scenario file."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field, InstanceOf, model_validator

from limphome.controllers.aircraft.landing import MAX_SITES
from limphome.core.typed_files import Positive
from limphome.dynamics.aircraft.envelope import check_route
from limphome.dynamics.aircraft.file import Aircraft
from limphome.dynamics.aircraft.trimming import NoTrimError
from limphome.dynamics.aircraft.turbulence import AirWeather
from limphome.scenarios.scenario import MAX_WAYPOINTS, Coordinate, Route, Scenario
from limphome.scenarios.score_table import COMMON_SCORES, FLIGHT_SCORES

AIRBORNE_M = 2.0  # a take-off may bounce below this


class AirRoute(Route):
    dimensions: ClassVar[int] = 3

    waypoints_m: Annotated[
        list[Annotated[list[Coordinate], Field(min_length=3, max_length=3)]],
        Field(min_length=2, max_length=MAX_WAYPOINTS),
    ]
    arrival_radius_m: Positive = 30.0
    landing_sites_m: Annotated[
        list[Annotated[list[Coordinate], Field(min_length=2, max_length=3)]], Field(max_length=MAX_SITES)
    ] = Field(default_factory=list)

    @cached_property
    def points_m(self) -> np.ndarray:
        return np.array(self.waypoints_m)

    @model_validator(mode="after")
    def _is_above_flat_ground(self) -> Self:
        for index, (_, _, altitude_m) in enumerate(self.waypoints_m):
            if altitude_m <= AIRBORNE_M and (index or altitude_m):
                raise ValueError(
                    f"waypoint {index} must be over {AIRBORNE_M:g} m up. Only the first may be 0, for a take-off."
                )
        if any(site[2:] not in ([], [0]) for site in self.landing_sites_m):
            raise ValueError("the ground is flat, so a landing site is [north, east], with no altitude.")
        return self


class FlightScenario(Scenario):
    score_names: ClassVar[tuple[str, ...]] = (*COMMON_SCORES, *FLIGHT_SCORES)

    vehicle: InstanceOf[Aircraft]
    detector: list[str] = Field(default_factory=lambda: ["residual"])
    rate_hz: Annotated[int, Field(ge=50)] = 50
    excitation_deg: Annotated[float, Field(ge=0, le=10)] = 0.0
    route: AirRoute
    weather: AirWeather = Field(default_factory=AirWeather)

    def check_route(self) -> None:
        vehicle, route = self.nominal_vehicle, self.route
        with self.naming_trim_errors():
            check_route(
                vehicle, route.points_m, route.speed_mps, route.arrival_radius_m, self.weather.atmosphere_for(vehicle)
            )

    @contextmanager
    def naming_trim_errors(self) -> Iterator[None]:
        try:
            yield
        except NoTrimError as error:
            raise NoTrimError(f"{self.source}: {self.vehicle_name} cannot fly this. {error}") from None
