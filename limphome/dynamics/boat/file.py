"""A boat's vehicle file."""

import math
from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from limphome.core.maths import RADPS_PER_RPM, steady_speed
from limphome.core.typed_files import Degrees, NonNegative, Positive, TomlTable
from limphome.dynamics.bus import MAX_ACTUATORS
from limphome.dynamics.parts import (
    Actuator,
    CommonSensors,
    Delay,
    Gains,
    Propeller,
    Sensor,
    Vehicle,
    angular,
    warn_of_inertia,
)

LEAST_STRAIGHT_SHARE = 0.03  # of the greatest surge force, which must be left with no turning moment


class Hull(TomlTable):
    length_m: Annotated[float, Field(gt=0, le=500)]
    draught_m: Positive
    water_density_kgpm3: Annotated[float, Field(ge=900, le=1300)] = 1024.0
    mass_kg: Positive
    yaw_inertia_kgm2: Positive
    centre_of_mass_x_m: float = 0.0
    added_mass_surge_kg: NonNegative
    added_mass_sway_kg: NonNegative
    added_inertia_kgm2: NonNegative
    surge_damping_nspm: NonNegative
    sway_damping_nspm: NonNegative
    yaw_damping_nms: NonNegative
    surge_drag_ns2pm2: NonNegative = 0.0
    sway_drag_ns2pm2: NonNegative = 0.0
    yaw_drag_nms2: NonNegative = 0.0
    frontal_windage_m2: NonNegative
    side_windage_m2: NonNegative
    windage_centre_x_m: float = 0.0

    @model_validator(mode="after")
    def _is_physical(self) -> Self:
        if self.mass_kg > (most := self.water_density_kgpm3 * self.length_m**2 * self.draught_m):
            raise ValueError(
                f"mass_kg = {self.mass_kg:g} cannot float: even a square hull of that length_m and draught_m "
                f"carries only {most:.0f} kg."
            )
        if self.yaw_inertia_kgm2 <= (least := self.mass_kg * self.centre_of_mass_x_m**2):
            raise ValueError(f"yaw_inertia_kgm2 is about the origin, so it must exceed {least:g}.")
        if self.yaw_inertia_kgm2 > (most := least + self.mass_kg * self.length_m**2 / 2):  # a square hull's corners
            warn_of_inertia(
                f"yaw_inertia_kgm2 = {self.yaw_inertia_kgm2:g} is over {most:.3g}, so mass_kg would lie outside a hull "
                "of that length_m."
            )
        if self.surge_damping_nspm == self.surge_drag_ns2pm2 == 0:
            raise ValueError("surge_damping_nspm and surge_drag_ns2pm2 cannot both be zero.")
        return self


class Thruster(Propeller):
    layout_keys = (*Propeller.layout_keys, "direction_deg", "kill_switch")

    direction_deg: Degrees = 0.0
    thrust_coefficient: Positive
    thrust_deduction: Annotated[float, Field(ge=0, lt=1)] = 0.0
    astern_thrust_ratio: Positive = 1.0
    max_astern_rpm: NonNegative
    max_power_w: Positive
    lag_s: Positive
    kill_switch: bool = True

    def thrust_per_radps2(self, water_density_kgpm3: float) -> float:
        """The paper's Eq. 7, T = (1 - t) ρ D⁴ K_T n|n|, with n turned from rev/s to rad/s."""
        per_rps2 = water_density_kgpm3 * self.diameter_m**4 * self.thrust_coefficient
        return (1 - self.thrust_deduction) * per_rps2 / math.tau**2

    @property
    def effect(self) -> tuple[float, float, float]:
        """Surge force, sway force and yaw moment for each newton of thrust."""
        forward, right = (round(side(math.radians(self.direction_deg)), 12) for side in (math.cos, math.sin))
        return forward, right, self.x_m * right - self.y_m * forward


class BoatSensors(CommonSensors):
    compass_rate_hz: Positive = 10.0
    compass_noise_deg: NonNegative = 0.7
    compass_bias_deg: NonNegative = 1.0
    compass_latency_s: Delay = 0.0


class BoatTuning(TomlTable):
    """What is left out is worked out from the hull."""

    heading_gains: Gains | None = None


class Boat(Vehicle):
    part_lists = ("thrusters",)

    kind: Literal["boat"]
    hull: Hull
    thrusters: Annotated[list[Thruster], Field(min_length=1, max_length=MAX_ACTUATORS)]
    sensors: BoatSensors = Field(default_factory=BoatSensors)
    autopilot: BoatTuning = Field(default_factory=BoatTuning)

    def list_actuators(self) -> list[Actuator]:
        return [
            Actuator(
                name=each.name,
                role="thruster",
                command_channel=f"{each.name}.command_radps",
                low=-each.max_astern_rpm * RADPS_PER_RPM,
                high=each.max_radps,
                lag_s=each.lag_s,
                max_rate=math.inf,
                si_per_typed=RADPS_PER_RPM,
                propeller=each,
                delay_s=each.delay_s,
            )
            for each in self.thrusters
        ]

    def list_sensors(self) -> list[Sensor]:
        fitted = self.sensors
        heading = angular("yaw_rad", "heading", fitted.compass_noise_deg, fitted.compass_bias_deg, 45)
        compass = Sensor("compass", "compass", fitted.compass_rate_hz, (heading,), fitted.compass_latency_s)
        return [
            fitted.gps(("north_m", "east_m"), ("north", "east")),
            compass,
            fitted.gyro("yaw"),
            *map(fitted.tachometer, self.thrusters),
        ]

    def thrust_limits_n(self, thruster: Thruster) -> tuple[float, float]:
        ahead = thruster.thrust_per_radps2(self.hull.water_density_kgpm3)
        astern = ahead * thruster.astern_thrust_ratio
        return -astern * (thruster.max_astern_rpm * RADPS_PER_RPM) ** 2, ahead * thruster.max_radps**2

    @property
    def top_speed_mps(self) -> float:
        return steady_speed(self.greatest_effort[0], self.hull.surge_damping_nspm, self.hull.surge_drag_ns2pm2)

    @cached_property
    def greatest_effort(self) -> np.ndarray:
        """The most surge force, sway force and yaw moment that the thrusters give, each taken alone."""
        efforts = [np.outer(self.thrust_limits_n(each), each.effect).max(axis=0) for each in self.thrusters]
        return np.sum(efforts, axis=0)

    @property
    def _straight_surge_n(self) -> float:
        """The most surge force with no yaw moment. By duality, it is the least over the prices put on that moment."""
        limits_n = np.array([self.thrust_limits_n(each) for each in self.thrusters])
        surge, _, yaw = np.array([each.effect for each in self.thrusters]).T
        worth = surge - np.outer(surge[yaw != 0] / yaw[yaw != 0], yaw)
        return (worth[..., None] * limits_n).max(axis=2).sum(axis=1).min()

    @model_validator(mode="after")
    def _thrusters_fit_the_hull(self) -> Self:
        for index, thruster in enumerate(self.thrusters):
            for key in ("x_m", "y_m", "diameter_m"):
                if abs(value := getattr(thruster, key)) > self.hull.length_m:
                    raise ValueError(
                        f"thrusters.{index}.{key} = {value:g} does not fit a hull of {self.hull.length_m:g} m. "
                        "It is in metres."
                    )
        return self

    @model_validator(mode="after")
    def _can_move(self) -> Self:
        surge_n, _, yaw_nm = self.greatest_effort
        if surge_n <= 0 or yaw_nm <= 0:
            lack = "push it forward" if surge_n <= 0 else "turn it"
            raise ValueError(f"no thruster can {lack}. Check each one's x_m, y_m and direction_deg.")
        if self._straight_surge_n < LEAST_STRAIGHT_SHARE * surge_n:
            thrusts = ", ".join(f"{each.name} {self.thrust_limits_n(each)[1]:.3g} N" for each in self.thrusters)
            raise ValueError(
                "its thrusters cannot push it without turning it. Check each one's y_m, which is negative to port, "
                f"its direction_deg, and its full thrust: {thrusts}."
            )
        return self
