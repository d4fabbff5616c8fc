"""A boat's vehicle file."""

import math
from functools import cached_property
from itertools import count, product
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from limphome.core.errors import suggest
from limphome.core.maths import rotate, steady_speed
from limphome.core.typed_files import NonNegative, Positive, TomlTable
from limphome.dynamics.boat.hull import SURGE, YAW, Hull
from limphome.dynamics.boat.propulsion import (
    Rudder,
    RudderLaw,
    SteeringGear,
    Thruster,
    ThrusterLaw,
    effect_of,
    rudder_load,
    thrust_n,
    washed_flow_m2ps2,
)
from limphome.dynamics.bus import MAX_ACTUATORS
from limphome.dynamics.parts import Actuator, CommonSensors, Delay, Gains, Sensor, Vehicle, angular

LEAST_STRAIGHT_SHARE = 0.03  # of the greatest surge force, which must be left with no turning moment


class BoatSensors(CommonSensors):
    compass_rate_hz: Positive = 10.0
    compass_noise_deg: NonNegative = 0.7
    compass_bias_deg: NonNegative = 1.0
    compass_latency_s: Delay = 0.0
    angle_rate_hz: Positive = 20.0
    angle_noise_deg: NonNegative = 0.2

    def angle_sensor(self, gear: Actuator) -> Sensor:
        signal = angular(f"{gear.name}.angle_rad", "steering_angle", self.angle_noise_deg, 0, 20)
        return Sensor(f"{gear.name}_angle_sensor", "angle_sensor", self.angle_rate_hz, (signal,))


class BoatTuning(TomlTable):
    """What is left out is worked out from the hull."""

    heading_gains: Gains | None = None


class Boat(Vehicle):
    part_lists = ("thrusters", "rudders")

    kind: Literal["boat"]
    hull: Hull
    """Inertia is about the origin. Damping is linear in speed, and drag quadratic. Windage is area times drag
    coefficient. Added mass and damping are required unless `derivatives` or `mmg` gives them."""
    thrusters: Annotated[list[Thruster], Field(min_length=1, max_length=MAX_ACTUATORS)]
    """Thrust is (1 − t) ρ D⁴ K_T n|n|, with n in rev/s."""
    rudders: list[Rudder] = Field(default_factory=list)
    """A positive angle turns the boat to starboard. The symbols are the MMG model's, with lengths in metres."""
    sensors: BoatSensors = Field(default_factory=BoatSensors)
    """Noise, bias and wander are standard deviations. Latency is a reading's age when it arrives."""
    autopilot: BoatTuning = Field(default_factory=BoatTuning)

    def list_actuators(self) -> list[Actuator]:
        """Thrusters, then their steering gear, then rudders."""
        steerings = [
            each.steering.as_actuator(f"{each.name}_steering", "steering", each.steering.travel_deg)
            for each in self.thrusters
            if each.steering
        ]
        rudders = [each.as_actuator(each.name, "rudder", each.travel_deg) for each in self.rudders]
        return [*(each.as_actuator() for each in self.thrusters), *steerings, *rudders]

    def list_sensors(self) -> list[Sensor]:
        fitted = self.sensors
        heading = angular("yaw_rad", "heading", fitted.compass_noise_deg, fitted.compass_bias_deg, 45)
        compass = Sensor("compass", "compass", fitted.compass_rate_hz, (heading,), fitted.compass_latency_s)
        return [
            fitted.gps(("north_m", "east_m"), ("north", "east")),
            compass,
            fitted.gyro("yaw"),
            *map(fitted.tachometer, self.thrusters),
            *(fitted.angle_sensor(self.actuators[slot]) for slot in self.sensed_gears),
        ]

    @property
    def gears(self) -> list[SteeringGear]:
        """The tables of the actuators that follow the thrusters."""
        return [*(each.steering for each in self.thrusters if each.steering), *self.rudders]

    @property
    def sensed_gears(self) -> list[int]:
        """The slots of the actuators that have an angle sensor."""
        return [slot for slot, gear in enumerate(self.gears, len(self.thrusters)) if gear.angle_sensor]

    @property
    def helm(self) -> list[float]:
        """For each actuator, the sign of the angle that turns the boat to starboard as it goes ahead. 0 for a shaft."""
        steerings = [math.copysign(1, each.x_m) for each in self.thrusters if each.steering]
        return [0.0] * len(self.thrusters) + steerings + [-math.copysign(1, each.x_m) for each in self.rudders]

    @cached_property
    def thruster_laws(self) -> list[ThrusterLaw]:
        slots, density = count(len(self.thrusters)), self.hull.water_density_kgpm3
        return [each.law(density, next(slots) if each.steering else -1) for each in self.thrusters]

    @cached_property
    def rudder_laws(self) -> list[RudderLaw]:
        return [each.law(self.hull.water_density_kgpm3, self.thrusters) for each in self.rudders]

    def thrust_limits_n(self, thruster: Thruster) -> tuple[float, float]:
        """At rest."""
        slot = self.slots[thruster.name]
        law, shaft = self.thruster_laws[slot], self.actuators[slot]
        return thrust_n(law, shaft.low, 0.0), thrust_n(law, shaft.high, 0.0)

    @cached_property
    def top_speed_mps(self) -> float:
        """The thrust that the inflow takes away is counted as more damping."""
        speed_mps, bollard_n = 1.0, self._thrusters_effort[SURGE]
        for _ in range(12):
            linear, quadratic = self.hull.damping_law(SURGE, speed_mps)
            for law, shaft in zip(self.thruster_laws, self.actuators, strict=False):
                share = np.abs(self._effects(law)[:, SURGE]).max()
                inflow = share * (1 - law.wake_fraction)
                linear += share * law.slip * shaft.high * inflow
                quadratic += share * law.drag * inflow**2
            last_mps, speed_mps = speed_mps, steady_speed(bollard_n, linear, quadratic)
            if abs(speed_mps - last_mps) < 1e-6:
                break
        return float(speed_mps)

    @cached_property
    def greatest_effort(self) -> np.ndarray:
        """The most surge force, sway force and yaw moment, each taken alone. Rudders count as at top speed."""
        if not self.rudders:
            return self._thrusters_effort
        return self._thrusters_effort + np.array([0, 0, self.rudder_moment_nm(self.top_speed_mps)])

    def rudder_moment_nm(self, speed_mps: float) -> float:
        """The most that the rudders give, going straight at a steady speed."""
        linear, quadratic = self.hull.damping_law(SURGE, speed_mps)
        loading, moment_nm = (linear + quadratic * speed_mps) * speed_mps / self._thrusters_effort[SURGE], 0.0
        for rudder, law in zip(self.rudders, self.rudder_laws, strict=True):
            inflow_mps, jet_m2ps2 = speed_mps, 0.0
            if rudder.behind:
                ahead = self.thruster_laws[law.behind]
                inflow_mps *= 1 - ahead.wake_fraction
                jet_m2ps2 = ahead.jet_m2ps2pn * loading * self.thrust_limits_n(self.thrusters[law.behind])[1]
            along_mps = math.sqrt(washed_flow_m2ps2(law, inflow_mps, jet_m2ps2))
            moment_nm += abs(rudder_load(law._replace(y_m=0.0), rudder.useful_travel_rad, along_mps, 0.0)[YAW])
        return moment_nm

    def _effects(self, law: ThrusterLaw) -> np.ndarray:
        """Of a newton, at each of the angles to which the thruster can be steered."""
        angles = np.linspace(-1, 1, 73) * self.actuators[law.steering].high if law.steering >= 0 else [0.0]
        return np.array([effect_of(law, *rotate(law.forward, law.right, math.cos(at), math.sin(at))) for at in angles])

    @cached_property
    def _thrusters_effort(self) -> np.ndarray:
        efforts = [
            np.multiply.outer(self.thrust_limits_n(each), self._effects(law)).max(axis=(0, 1))
            for each, law in zip(self.thrusters, self.thruster_laws, strict=True)
        ]
        return np.sum(efforts, axis=0)

    @property
    def _straight_surge_n(self) -> float:
        """The most surge force with no yaw moment. By duality, it is the least over the prices put on that moment."""
        limits_n = np.array([self.thrust_limits_n(each) for each in self.thrusters])
        surge, _, yaw = np.array([each.effect for each in self.thrusters]).T
        worth = surge - np.outer(surge[yaw != 0] / yaw[yaw != 0], yaw)
        return (worth[..., None] * limits_n).max(axis=2).sum(axis=1).min()

    @model_validator(mode="after")
    def _parts_fit_the_hull(self) -> Self:
        if len(self.actuators) > MAX_ACTUATORS:
            raise ValueError(
                f"it has {len(self.actuators)} thrusters, steering gears and rudders, and the limit is {MAX_ACTUATORS}."
            )
        for table, keys in (("thrusters", ("x_m", "y_m", "diameter_m")), ("rudders", ("x_m", "y_m", "height_m"))):
            for (index, part), key in product(enumerate(getattr(self, table)), keys):
                if abs(value := getattr(part, key)) > self.hull.length_m:
                    raise ValueError(
                        f"{table}.{index}.{key} = {value:g} does not fit a hull of {self.hull.length_m:g} m. "
                        "It is in metres."
                    )
        fixed = [each.name for each in self.thrusters if not each.steering and each.effect[SURGE] > 0.9]
        for index, rudder in enumerate(self.rudders):
            if rudder.behind and rudder.behind not in fixed:
                raise ValueError(
                    f"rudders.{index}.behind: no fixed thruster '{rudder.behind}' pushes ahead. "
                    f"{suggest(rudder.behind, fixed)}"
                )
            if rudder.area_m2 > self.hull.length_m * rudder.height_m:
                raise ValueError(f"rudders.{index}.area_m2 = {rudder.area_m2:g} would make it longer than the hull.")
        return self

    @model_validator(mode="after")
    def _can_move(self) -> Self:
        surge_n = self._thrusters_effort[SURGE]
        if surge_n <= 0 or self.greatest_effort[YAW] <= 0:
            lack = "push it forward" if surge_n <= 0 else "turn it, and no rudder"
            raise ValueError(f"no thruster can {lack}. Check each one's x_m, y_m and direction_deg.")
        if not self.gears and self._straight_surge_n < LEAST_STRAIGHT_SHARE * surge_n:
            thrusts = ", ".join(f"{each.name} {self.thrust_limits_n(each)[1]:.3g} N" for each in self.thrusters)
            raise ValueError(
                "its thrusters cannot push it without turning it. Check each one's y_m, which is negative to port, "
                f"its direction_deg, and its full thrust: {thrusts}."
            )
        return self
