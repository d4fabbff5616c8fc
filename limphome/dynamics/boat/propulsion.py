"""Thrusters, their steering gear and rudders: their tables, and the forces that they give in any flow."""

import math
from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field, model_validator

from limphome.core.compiled import inline
from limphome.core.maths import GRAVITY_MPS2, RAD_PER_DEG, RADPS_PER_RPM, clip, length
from limphome.core.typed_files import Degrees, Name, NonNegative, Positive, Share, TomlTable
from limphome.dynamics.boat.hull import Effort
from limphome.dynamics.parts import Actuator, ActuatorRole, Delay, PartTable, Propeller

FLAT_PLATE = 1.2  # the normal force coefficient of a stalled rudder
STALL_WIDTH = 0.15  # in the sine of the angle of attack

Deduction = Annotated[float, Field(ge=0, lt=1)]


class ThrusterLaw(NamedTuple):
    """Thrust on the hull is ahead · n|n| - slip · |n| V - drag · V|V|, at a shaft speed n and an inflow V."""

    x_m: float
    y_m: float
    forward: float  # the unit vector along which it pushes, when it is not steered
    right: float
    ahead: float  # newtons for each (rad/s)²
    astern: float
    ventilation_s2pm2: float
    slip: float
    drag: float
    wake_fraction: float
    wake_lever_m: float  # zero for a wake that does not change with drift
    walk: float
    jet_m2ps2pn: float  # what a newton adds to the square of its jet's speed
    steering: int  # the slot of its steering gear, or -1


class RudderLaw(NamedTuple):
    x_m: float
    y_m: float
    lift: float  # ½ρA times the lift slope
    stalled_share: float
    stall_sine: float
    behind: int  # the slot of the thruster that washes it, or -1
    washed_share: float  # of its height
    wash_gain: float
    inflow_ratio: float
    drag_share: float
    side_gain: float  # with the force that it induces on the hull
    lever_m: float  # likewise
    straightening_negative: float
    straightening_positive: float
    flow_x_m: float


class SteeringGear(TomlTable):
    """What turns a rudder or a thruster."""

    lag_s: Positive
    rate_degps: Positive
    delay_s: Delay = 0.0
    backlash_deg: Annotated[float, Field(ge=0, le=10)] = 0.0
    angle_sensor: bool = True
    """Whether its angle is measured."""

    def as_actuator(self, name: str, role: ActuatorRole, travel_deg: float | None) -> Actuator:
        travel_rad = math.radians(travel_deg or 180)
        return Actuator(
            name=name,
            role=role,
            command_channel=f"{name}.command_rad",
            low=-travel_rad,
            high=travel_rad,
            lag_s=self.lag_s,
            max_rate=math.radians(self.rate_degps),
            si_per_typed=RAD_PER_DEG,
            delay_s=self.delay_s,
            backlash=math.radians(self.backlash_deg),
            is_endless=travel_deg is None,
        )


class Steering(SteeringGear):
    """A thruster's `steering` table. Angles count clockwise from its `direction_deg`."""

    travel_deg: Annotated[float, Field(gt=0, le=180)] | None = None
    """How far it turns each way, unless it is `endless`."""
    endless: bool = False

    @model_validator(mode="after")
    def _has_one_travel(self) -> Self:
        if self.endless == (self.travel_deg is not None):
            raise ValueError("give either travel_deg, how far it turns each way, or endless = true.")
        return self


class Thruster(Propeller):
    layout_keys = (*Propeller.layout_keys, "direction_deg", "kill_switch")

    direction_deg: Degrees = 0.0
    """The way that it pushes, clockwise from the bow."""
    thrust_coefficient: Positive
    """K_T at rest."""
    thrust_coefficient_j: Annotated[float, Field(le=0)] = 0.0
    """K_T's term in the advance ratio J."""
    thrust_coefficient_j2: Annotated[float, Field(le=0)] = 0.0
    """Its term in J²."""
    thrust_deduction: Deduction = 0.0
    wake_fraction: Deduction = 0.0
    wake_lever_m: float = 0.0
    """x′_P times the length. It makes the wake fall with drift."""
    astern_thrust_ratio: Positive = 1.0
    astern_ventilation: NonNegative = 0.0
    """For a shallow propeller that draws air. With an inflow V ahead, its thrust astern falls as exp(−this · V²/gD)."""
    propeller_walk: Annotated[float, Field(ge=-1, le=1)] = 0.0
    """The force to starboard when running astern, as a share of thrust."""
    max_astern_rpm: NonNegative
    """0 if it cannot reverse."""
    max_power_w: Positive
    lag_s: Positive
    kill_switch: bool = True
    """Whether the autopilot can cut its power."""
    steering: Steering | None = None
    """Makes the thruster steerable, and adds the part `NAME_steering`."""

    def layout_changes(self, filed: Self) -> dict[str, Any]:
        changes = super().layout_changes(filed)
        if self.steering and filed.steering:
            seen = {key: getattr(self.steering, key) for key in ("travel_deg", "endless", "angle_sensor")}
            steering: Steering | None = filed.steering.model_copy(update=seen)
        else:
            steering = self.steering
        return changes if steering == filed.steering else changes | {"steering": steering}

    def as_actuator(self) -> Actuator:
        return Actuator(
            name=self.name,
            role="thruster",
            command_channel=f"{self.name}.command_radps",
            low=-self.max_astern_rpm * RADPS_PER_RPM,
            high=self.max_radps,
            lag_s=self.lag_s,
            max_rate=math.inf,
            si_per_typed=RADPS_PER_RPM,
            propeller=self,
            delay_s=self.delay_s,
        )

    def thrust_per_radps2(self, water_density_kgpm3: float) -> float:
        """The paper's Eq. 7, T = (1 - t) ρ D⁴ K_T n|n|, with n turned from rev/s to rad/s."""
        per_rps2 = water_density_kgpm3 * self.diameter_m**4 * self.thrust_coefficient
        return (1 - self.thrust_deduction) * per_rps2 / math.tau**2

    @property
    def effect(self) -> Effort:
        """Surge force, sway force and yaw moment for each newton of thrust, when it is not steered."""
        forward, right = (round(side(math.radians(self.direction_deg)), 12) for side in (math.cos, math.sin))
        return forward, right, self.x_m * right - self.y_m * forward

    def law(self, water_density_kgpm3: float, steering_slot: int) -> ThrusterLaw:
        ahead = self.thrust_per_radps2(water_density_kgpm3)
        disc = (1 - self.thrust_deduction) * water_density_kgpm3 * self.diameter_m**2
        return ThrusterLaw(
            x_m=self.x_m,
            y_m=self.y_m,
            forward=self.effect[0],
            right=self.effect[1],
            ahead=ahead,
            astern=ahead * self.astern_thrust_ratio,
            ventilation_s2pm2=self.astern_ventilation / (GRAVITY_MPS2 * self.diameter_m),
            slip=-disc * self.diameter_m * self.thrust_coefficient_j / math.tau,
            drag=-disc * self.thrust_coefficient_j2,
            wake_fraction=self.wake_fraction,
            wake_lever_m=self.wake_lever_m,
            walk=self.propeller_walk,
            jet_m2ps2pn=8 / (math.pi * disc),
            steering=steering_slot,
        )


class Rudder(SteeringGear, PartTable):
    """A positive angle turns the boat to starboard. The symbols are the MMG model's."""

    layout_keys = ("name", "x_m", "y_m", "behind", "travel_deg", "angle_sensor")

    x_m: float
    y_m: float = 0.0
    area_m2: Positive
    height_m: Positive
    travel_deg: Annotated[float, Field(gt=0, le=90)] = 35.0
    lift_slope: Positive | None = None
    """f_α, per radian. By default it follows from the aspect ratio."""
    stall_angle_deg: Annotated[float, Field(ge=5, le=90)] = 35.0
    behind: Name | None = None
    """The fixed thruster in whose wash it lies."""
    wash_gain: Share = 0.5
    """MMG's κ."""
    inflow_ratio: Positive = 1.0
    """MMG's ε."""
    drag_deduction: Deduction = 0.0
    """MMG's t_R."""
    hull_force_share: NonNegative = 0.0
    """MMG's a_H."""
    hull_force_x_m: float | None = None
    """x_H, by default `x_m`."""
    straightening: list[NonNegative] = Field(default_factory=lambda: [1.0, 1.0], min_length=2, max_length=2)
    """γ_R for negative and positive inflow angles."""
    flow_x_m: float | None = None
    """l_R, by default `x_m`."""

    @property
    def useful_travel_rad(self) -> float:
        """Any further, and it would turn the boat less."""
        return math.radians(min(self.travel_deg, self.stall_angle_deg, 45))

    def law(self, water_density_kgpm3: float, thrusters: list[Thruster]) -> RudderLaw:
        aspect = self.height_m**2 / self.area_m2
        slope = self.lift_slope or 6.13 * aspect / (aspect + 2.25)  # Fujii's formula
        behind = [each.name for each in thrusters].index(self.behind) if self.behind else -1
        hull_x_m = self.x_m if self.hull_force_x_m is None else self.hull_force_x_m
        return RudderLaw(
            x_m=self.x_m,
            y_m=self.y_m,
            lift=water_density_kgpm3 * self.area_m2 * slope / 2,
            stalled_share=min(FLAT_PLATE / slope, 1.0),
            stall_sine=math.sin(math.radians(self.stall_angle_deg)),
            behind=behind,
            washed_share=min(thrusters[behind].diameter_m / self.height_m, 1.0) if self.behind else 0.0,
            wash_gain=self.wash_gain,
            inflow_ratio=self.inflow_ratio,
            drag_share=1 - self.drag_deduction,
            side_gain=1 + self.hull_force_share,
            lever_m=self.x_m + self.hull_force_share * hull_x_m,
            straightening_negative=self.straightening[0],
            straightening_positive=self.straightening[1],
            flow_x_m=self.x_m if self.flow_x_m is None else self.flow_x_m,
        )


@inline
def _turning(law: ThrusterLaw, is_ahead: bool, inflow_mps: float) -> float:
    """Newtons for each (rad/s)²."""
    if is_ahead or law.ventilation_s2pm2 == 0 or inflow_mps <= 0:
        return law.ahead if is_ahead else law.astern
    return law.astern * max(math.exp(-law.ventilation_s2pm2 * inflow_mps * inflow_mps), 1e-3)


@inline
def thrust_n(law: ThrusterLaw, shaft_radps: float, inflow_mps: float) -> float:
    """K_T = k₀ + k₁J + k₂J² going ahead, written so that it holds in all four quadrants."""
    turning = _turning(law, shaft_radps > 0, inflow_mps) * shaft_radps * abs(shaft_radps)
    return turning - (law.slip * abs(shaft_radps) + law.drag * abs(inflow_mps)) * inflow_mps


@inline
def shaft_radps_for(law: ThrusterLaw, wanted_n: float, inflow_mps: float) -> float:
    """The inverse of `thrust_n`. Where more than one speed would do, it is the one that turns the thrust's way."""
    wanted_n += law.drag * abs(inflow_mps) * inflow_mps
    side, turning = 1.0 if wanted_n >= 0 else -1.0, _turning(law, wanted_n >= 0, inflow_mps)
    if law.slip == 0:
        return math.copysign(math.sqrt(abs(wanted_n) / turning), wanted_n)
    half = side * law.slip * inflow_mps / (2 * turning)
    return side * (half + math.sqrt(half * half + abs(wanted_n) / turning))


@inline
def effect_of(law: ThrusterLaw, forward: float, right: float) -> Effort:
    """Of a force at the thruster."""
    return forward, right, law.x_m * right - law.y_m * forward


@inline
def washed_flow_m2ps2(law: RudderLaw, inflow_mps: float, jet_m2ps2: float) -> float:
    """The signed square of the flow along a rudder, by momentum theory. The jet washes only part of its height."""
    induced_mps = math.sqrt(max(inflow_mps**2 + jet_m2ps2, 0.0)) - abs(inflow_mps)
    washed_mps = inflow_mps + law.wash_gain * induced_mps
    mean = law.washed_share * washed_mps * abs(washed_mps) + (1 - law.washed_share) * inflow_mps * abs(inflow_mps)
    return law.inflow_ratio**2 * mean


@inline
def rudder_load(law: RudderLaw, angle_rad: float, along_mps: float, across_mps: float) -> Effort:
    """The normal force goes as the sine of the angle of attack, and falls to a flat plate's past the stall."""
    cos, sin, speed_mps = math.cos(angle_rad), math.sin(angle_rad), length(along_mps, across_mps)
    normal_mps = along_mps * sin - across_mps * cos
    stall = clip((abs(normal_mps) / max(speed_mps, 1e-9) - law.stall_sine) / STALL_WIDTH, 0.0, 1.0)
    normal_n = law.lift * speed_mps * normal_mps * (1 - stall * (1 - law.stalled_share))
    surge_n = -law.drag_share * normal_n * sin
    return surge_n, -law.side_gain * normal_n * cos, -law.lever_m * normal_n * cos - law.y_m * surge_n
