"""An aircraft's vehicle file. Coefficients are per radian, with forces in wind axes and moments in body axes."""

import math
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from limphome.core.maths import RAD_PER_DEG
from limphome.core.typed_files import NonNegative, Positive, Share, TomlTable
from limphome.dynamics.bus import MAX_ACTUATORS
from limphome.dynamics.parts import (
    Actuator,
    CommonSensors,
    Delay,
    Gains,
    PartTable,
    Propeller,
    Sensor,
    Signal,
    Vehicle,
    warn_of_inertia,
)

MAX_ENGINES = 4
POLYNOMIAL_TERMS = 5
ROUNDING = 1.01  # a flat body is at the limit of the triangle inequality, and its figures are rounded
EARTH_FIELD_T = (2.0e-5, 0.0, 4.6e-5)  # mid-northern latitudes, with no declination

Negative = Annotated[float, Field(lt=0)]
Polynomial = Annotated[list[float], Field(min_length=1, max_length=POLYNOMIAL_TERMS)]


class Airframe(TomlTable):
    mass_kg: Positive
    roll_inertia_kgm2: Positive
    pitch_inertia_kgm2: Positive
    yaw_inertia_kgm2: Positive
    cross_inertia_kgm2: float = 0.0
    """Ixz."""
    wing_area_m2: Positive
    span_m: Positive
    chord_m: Positive
    aerodynamic_centre_x_m: float = 0.0
    cruise_speed_mps: Positive
    """The speed at which the autopilot is designed."""
    stall_angle_deg: Annotated[float, Field(ge=5, le=30)]
    max_sideslip_deg: Annotated[float, Field(ge=5, le=45)] = 25.0
    """Where the fin stalls."""
    atmosphere: Literal["sea_level", "standard"] = "sea_level"
    """`"standard"` thins the air with height."""

    @model_validator(mode="after")
    def _is_physical(self) -> Self:
        roll, pitch, yaw = self.roll_inertia_kgm2, self.pitch_inertia_kgm2, self.yaw_inertia_kgm2
        if abs(cross := self.cross_inertia_kgm2) >= (most := math.sqrt(roll * yaw)):
            raise ValueError(
                f"no rigid body has cross_inertia_kgm2 = {cross:g}: with these roll and yaw inertias, "
                f"its size must be under {most:.3g}."
            )
        moments = {"roll_inertia_kgm2": roll, "pitch_inertia_kgm2": pitch, "yaw_inertia_kgm2": yaw}
        largest = max(moments, key=moments.__getitem__)
        principal = np.linalg.eigvalsh([[roll, 0, -cross], [0, pitch, 0], [-cross, 0, yaw]])
        if moments[largest] > ROUNDING * (others := roll + pitch + yaw - moments[largest]):
            warn_of_inertia(f"{largest} = {moments[largest]:g} exceeds the sum of the other two, {others:.4g}.")
        elif principal[2] > ROUNDING * principal[:2].sum():
            warn_of_inertia(f"cross_inertia_kgm2 = {cross:g} makes one principal moment exceed the sum of the others.")
        elif roll > (most := self.mass_kg * self.span_m**2 / 2):
            warn_of_inertia(f"roll_inertia_kgm2 = {roll:g} is over {most:.3g}, so mass_kg would lie beyond span_m.")
        return self


class Aerodynamics(TomlTable):
    """`AXIS_CAUSE` is the derivative of that axis's coefficient. Rates are made dimensionless as usual."""

    lift_zero: float
    lift_alpha: Positive
    lift_q: float = 0.0
    drag_least: Positive
    drag_least_at_lift: float = 0.0
    """The lift coefficient at which drag is least."""
    oswald_efficiency: Annotated[float, Field(gt=0, le=1)]
    drag_beta2: NonNegative = 0.5
    side_beta: Negative
    side_p: float = 0.0
    side_r: float = 0.0
    roll_beta: float
    roll_p: Negative
    roll_r: float = 0.0
    pitch_zero: float
    pitch_alpha: Negative
    pitch_q: Negative
    yaw_beta: Positive
    yaw_p: float = 0.0
    yaw_r: Negative


class Surface(PartTable):
    """A control surface and its servo. Angles count from the neutral at which it is rigged."""

    travel_deg: Annotated[float, Field(gt=0, le=60)]
    neutral_deg: Annotated[float, Field(ge=-30, le=30)] = 0.0
    """The deflection at which the servo reads zero."""
    lag_s: Positive
    rate_degps: Positive
    delay_s: Delay = 0.0
    backlash_deg: Annotated[float, Field(ge=0, le=10)] = 0.0
    """The whole width of the free play."""
    floats_with_alpha: Annotated[float, Field(ge=-1, le=1)] = 0.0
    """Its angle when floating, per angle of attack."""
    floats_with_beta: Annotated[float, Field(ge=-1, le=1)] = 0.0
    """The same, per angle of sideslip."""
    lift: float = 0.0
    drag: NonNegative = 0.0
    side: float = 0.0
    roll: float = 0.0
    pitch: float = 0.0
    yaw: float = 0.0

    def actuator(self) -> Actuator:
        travel, rate, backlash = map(math.radians, (self.travel_deg, self.rate_degps, self.backlash_deg))
        servo = -travel, travel, self.lag_s, rate, RAD_PER_DEG
        return Actuator(self.name, "surface", f"{self.name}.command_rad", *servo, None, self.delay_s, backlash)

    def layout_changes(self, filed: Self) -> dict[str, Any]:
        """Its mixing is layout too: which axes it acts on, and which way on its main one. How strongly is not."""
        changes, axes = super().layout_changes(filed), ("roll", "pitch", "yaw")
        main_axis = max(axes, key=lambda axis: abs(getattr(filed, axis)))
        for axis in axes:
            now, before = getattr(self, axis), getattr(filed, axis)
            if bool(now) != bool(before) or (axis == main_axis and now * before < 0):
                changes[axis] = now
        return changes


class Engine(Propeller):
    """A motor and its propeller, pushing straight ahead. Polynomials are in falling powers."""

    layout_keys = (*Propeller.layout_keys, "z_m", "turns")

    z_m: float = 0.0
    turns: Literal["clockwise", "anticlockwise"] = "clockwise"
    """Or `"anticlockwise"`, seen from behind."""
    rotor_inertia_kgm2: Positive
    lag_s: Positive = 0.03
    power_of_throttle_w: Polynomial
    thrust_coefficient_of_j: Polynomial
    power_coefficient_of_j: Polynomial
    max_advance_ratio: Positive
    """Where the polynomials end. It must reach the zero of the power curve."""
    stopped_drag_share: Share = 0.35
    """A stopped propeller's drag, against a windmilling one's."""

    def actuator(self) -> Actuator:
        channel = f"{self.name}.throttle_command"
        return Actuator(self.name, "engine", channel, 0, 1, self.lag_s, math.inf, 0.01, self, self.delay_s)


class AircraftSensors(CommonSensors):
    gps_wander_m: NonNegative = 0.5
    gps_noise_mps: NonNegative = 0.05
    tachometer_rate_hz: Positive = 50.0
    tachometer_noise_rpm: NonNegative = 15.0
    accelerometer_rate_hz: Positive = 100.0
    accelerometer_noise_mps2: NonNegative = 0.1
    accelerometer_bias_mps2: NonNegative = 0.05
    accelerometer_latency_s: Delay = 0.0
    accelerometer_vibration_mps2: NonNegative = 0.0
    magnetometer_rate_hz: Positive = 50.0
    magnetometer_noise_ut: NonNegative = 0.2
    magnetometer_bias_ut: NonNegative = 0.2
    magnetometer_latency_s: Delay = 0.0
    barometer_rate_hz: Positive = 25.0
    barometer_noise_m: NonNegative = 0.2
    barometer_bias_m: NonNegative = 0.2
    barometer_latency_s: Delay = 0.0
    pitot_rate_hz: Positive = 25.0
    pitot_noise_mps: NonNegative = 0.15
    pitot_bias_mps: NonNegative = 0.15
    pitot_latency_s: Delay = 0.0


class AircraftTuning(TomlTable):
    """What is left out is worked out from the airframe."""

    roll_gains: Gains | None = None
    pitch_gains: Gains | None = None


class Aircraft(Vehicle):
    part_lists = ("engines", "surfaces")

    kind: Literal["aircraft"]
    airframe: Airframe
    """Places count from the centre of mass."""
    aerodynamics: Aerodynamics
    """Derivatives are per radian, with forces in wind axes and moments in body axes. Rates are scaled by b/2V or c/2V.
    The airframe must be statically stable."""
    engines: Annotated[list[Engine], Field(min_length=1, max_length=MAX_ENGINES)]
    """Up to four, which push straight ahead. Keys with `_of_` are polynomials in falling powers, up to the fourth."""
    surfaces: Annotated[list[Surface], Field(min_length=2, max_length=MAX_ACTUATORS - MAX_ENGINES)]
    """Coefficients are per radian of deflection. An elevon has both `roll` and `pitch`."""
    sensors: AircraftSensors = Field(default_factory=AircraftSensors)
    autopilot: AircraftTuning = Field(default_factory=AircraftTuning)

    def list_actuators(self) -> list[Actuator]:
        return [each.actuator() for each in self.engines] + [each.actuator() for each in self.surfaces]

    def list_sensors(self) -> list[Sensor]:
        fitted = self.sensors
        force = fitted.accelerometer_noise_mps2, fitted.accelerometer_bias_mps2, 0.0, 3.0, 1.0
        field = fitted.magnetometer_noise_ut * 1e-6, fitted.magnetometer_bias_ut * 1e-6, 0.0, 1.5e-5, 1e-6
        shaking = fitted.accelerometer_vibration_mps2
        forces = tuple(Signal(f"specific_force_{axis}_mps2", "specific_force", *force, shaking) for axis in "xyz")
        fields = tuple(Signal(f"magnetic_{axis}_t", "magnetic_field", *field) for axis in "xyz")
        height = Signal("altitude_m", "pressure_altitude", fitted.barometer_noise_m, fitted.barometer_bias_m, 0.0, 20.0)
        airspeed = Signal("airspeed_mps", "airspeed", fitted.pitot_noise_mps, fitted.pitot_bias_mps, 0.0, 6.0)
        return [
            fitted.gps(("north_m", "east_m", "gps_altitude_m"), ("north", "east", "down")),
            fitted.gyro("roll", "pitch", "yaw"),
            Sensor(
                "accelerometer", "accelerometer", fitted.accelerometer_rate_hz, forces, fitted.accelerometer_latency_s
            ),
            Sensor("magnetometer", "magnetometer", fitted.magnetometer_rate_hz, fields, fitted.magnetometer_latency_s),
            Sensor("barometer", "barometer", fitted.barometer_rate_hz, (height,), fitted.barometer_latency_s),
            Sensor("pitot", "pitot", fitted.pitot_rate_hz, (airspeed,), fitted.pitot_latency_s),
            *map(fitted.tachometer, self.engines),
        ]

    @model_validator(mode="after")
    def _can_be_flown(self) -> Self:
        if not any(each.pitch for each in self.surfaces):
            raise ValueError("no surface has a 'pitch' coefficient, so nothing controls pitch.")
        if not any(each.roll or each.yaw for each in self.surfaces):
            raise ValueError("no surface has a 'roll' or 'yaw' coefficient, so nothing can turn it.")
        return self
