"""What any vehicle is made of, in the form that faults, detectors and the loop work with."""

import hashlib
import json
import logging
from abc import abstractmethod
from functools import cache, cached_property
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from limphome.core.maths import RAD_PER_DEG, RADPS_PER_RPM
from limphome.core.typed_files import Document, Name, NonNegative, Positive, Share, TomlTable, validate
from limphome.dynamics.bus import FIRST_SENSOR
from limphome.dynamics.evidence import FitTable, UncertaintyTable, ValidationTable

VIBRATION_RATE_HZ = 1000
_IMPERFECTIONS = ("delay_s", "latency_s", "backlash_deg", "vibration_degps", "vibration_mps2", "atmosphere")
_NOT_PHYSICAL = {"description", "autopilot", "fit", "validation", "uncertainty"}

ActuatorRole = Literal["thruster", "engine", "surface", "rudder", "steering"]
SensorRole = Literal[
    "gps",
    "compass",
    "gyro",
    "accelerometer",
    "magnetometer",
    "barometer",
    "pitot",
    "tachometer",
    "angle_sensor",
    "vibration",
]
Quantity = Literal[
    "position",  # north, east and, in the air, altitude
    "velocity",  # over the ground: north, east and, in the air, down
    "heading",
    "body_rate",  # roll, pitch and yaw in the air; yaw alone on the water
    "specific_force",
    "magnetic_field",
    "pressure_altitude",
    "airspeed",
    "shaft_speed",
    "steering_angle",
    "vibration",
]
Delay = Annotated[float, Field(ge=0, le=2)]  # in seconds, so that one typed in milliseconds is refused
Gains = Annotated[list[NonNegative], Field(min_length=3, max_length=3)]  # kp, ki, kd


@cache
def warn_of_inertia(problem: str) -> None:
    """Once, and without refusing the file: published figures can be like this, and the equations still solve."""
    logging.getLogger(__name__).warning("No rigid body has this inertia: %s", problem)


class Mount(TomlTable):
    """How a propeller shakes its accelerometer. Amplitudes are at full speed, and scale with its square."""

    shaft_mps2: NonNegative = 0.25
    """A healthy propeller's imbalance."""
    blade_mps2: NonNegative = 1.0
    """The tone at the rate at which blades pass."""
    flow_mps2: NonNegative = 0.5
    """Broadband noise."""
    damage_mps2: NonNegative = 3.0
    """The imbalance that damage of severity 1 adds."""
    resonance_hz: Annotated[float, Field(ge=10, le=400)] = 85.0
    resonance_damping: Annotated[float, Field(ge=0.01, lt=1)] = 0.08
    cross_talk: Share = 0.2
    """The share picked up from a neighbouring propeller."""


class PartTable(TomlTable):
    """One of a vehicle file's list of parts."""

    layout_keys: ClassVar[tuple[str, ...]] = ("name",)  # what its owner knows by looking at it

    name: Name

    def layout_changes(self, filed: Self) -> dict[str, Any]:
        """The values in which this part is laid out differently from the same part in the file."""
        return {key: getattr(self, key) for key in self.layout_keys if getattr(self, key) != getattr(filed, key)}


def _nominal_parts(true: list[PartTable], filed: list[PartTable]) -> list[PartTable]:
    """A part is the file's part of its name, or else the one whose place it took (it was renamed), or else new."""
    by_name, true_names = {part.name: part for part in filed}, {part.name for part in true}
    by_place = {place: part for place, part in enumerate(filed) if part.name not in true_names}
    originals = [by_name.get(part.name) or by_place.get(place, part) for place, part in enumerate(true)]
    return [
        original.model_copy(update=changes) if (changes := part.layout_changes(original)) else original
        for part, original in zip(true, originals, strict=True)
    ]


class Propeller(PartTable):
    """What a boat's thruster and an aircraft's engine share."""

    layout_keys: ClassVar[tuple[str, ...]] = ("name", "x_m", "y_m", "blades")

    x_m: float
    y_m: float
    diameter_m: Positive
    blades: Annotated[int, Field(ge=1, le=12)]
    max_rpm: Annotated[float, Field(gt=0, le=24_000)]
    delay_s: Delay = 0.0
    """The dead time before the lag."""
    damage_life_s: Positive = 15.0
    """The time in which damage grows e-fold at full speed."""
    vibration: Mount = Field(default_factory=Mount)
    """What its accelerometer feels at full speed. Amplitudes go with the square of speed."""

    @property
    def max_radps(self) -> float:
        return self.max_rpm * RADPS_PER_RPM


class Actuator(NamedTuple):
    """A part that follows a command between two limits, in the unit that ends `command_channel`."""

    name: str
    role: ActuatorRole
    command_channel: str
    low: float
    high: float
    lag_s: float
    max_rate: float
    si_per_typed: float  # files give positions in degrees, rpm or per cent
    propeller: Propeller | None = None
    delay_s: float = 0.0
    backlash: float = 0.0  # the whole width of its free play
    is_endless: bool = False  # it turns right round, the short way, and its limits are ±π

    @property
    def mirror(self) -> float:
        """A command and where it puts the reversed actuator add up to this. A throttle swaps its ends."""
        return self.low + self.high if self.role == "engine" else 0.0


class Signal(NamedTuple):
    """One channel of a sensor. Errors are standard deviations in its unit."""

    name: str
    quantity: Quantity
    noise: float = 0.0
    bias: float = 0.0
    wander: float = 0.0
    fault_size: float = 0.0  # a bias or impulse of severity 1
    si_per_typed: float = 1.0
    vibration: float = 0.0  # the amplitude that a sound propeller gives it at full speed


class Sensor(NamedTuple):
    name: str
    role: SensorRole
    rate_hz: float
    signals: tuple[Signal, ...]
    latency_s: float = 0.0


class CommonSensors(TomlTable):
    """The sensors that boats and aircraft both carry."""

    gps_rate_hz: Positive = 5.0
    gps_noise_m: NonNegative = 0.1
    gps_wander_m: NonNegative = 0.2
    gps_noise_mps: NonNegative = 0.03
    gps_latency_s: Delay = 0.0
    gyro_rate_hz: Positive = 100.0
    gyro_noise_degps: NonNegative = 0.2
    gyro_bias_degps: NonNegative = 0.1
    gyro_latency_s: Delay = 0.0
    gyro_vibration_degps: NonNegative = 0.0
    """The amplitude that a healthy propeller adds at `max_rpm`."""
    tachometer_rate_hz: Positive = 20.0
    tachometer_noise_rpm: NonNegative = 5.0
    tachometer_latency_s: Delay = 0.0

    def gps(self, positions: tuple[str, ...], velocity_axes: tuple[str, ...]) -> Sensor:
        position = [Signal(name, "position", self.gps_noise_m, 0, self.gps_wander_m, 10) for name in positions]
        velocity = [Signal(f"velocity_{axis}_mps", "velocity", self.gps_noise_mps) for axis in velocity_axes]
        return Sensor("gps", "gps", self.gps_rate_hz, (*position, *velocity), self.gps_latency_s)

    def gyro(self, *axes: str) -> Sensor:
        signals = [
            angular(f"{axis}_rate_radps", "body_rate", self.gyro_noise_degps, self.gyro_bias_degps, 20) for axis in axes
        ]
        signals = [each._replace(vibration=self.gyro_vibration_degps * RAD_PER_DEG) for each in signals]
        return Sensor("gyro", "gyro", self.gyro_rate_hz, tuple(signals), self.gyro_latency_s)

    def tachometer(self, propeller: Propeller) -> Sensor:
        noise, fault_size = self.tachometer_noise_rpm * RADPS_PER_RPM, 0.3 * propeller.max_radps
        signal = Signal(f"{propeller.name}.shaft_radps", "shaft_speed", noise, 0, 0, fault_size, RADPS_PER_RPM)
        return Sensor(
            f"{propeller.name}_tachometer", "tachometer", self.tachometer_rate_hz, (signal,), self.tachometer_latency_s
        )


def angular(name: str, quantity: Quantity, noise_deg: float, bias_deg: float, fault_size_deg: float) -> Signal:
    noise, bias, fault_size = (value * RAD_PER_DEG for value in (noise_deg, bias_deg, fault_size_deg))
    return Signal(name, quantity, noise, bias, 0, fault_size, RAD_PER_DEG)


def _digest(values: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def _idealised(values: Any) -> Any:
    if isinstance(values, list):
        return [_idealised(each) for each in values]
    if not isinstance(values, dict):
        return values
    kept = {key: _idealised(value) for key, value in values.items() if not key.endswith(_IMPERFECTIONS)}
    return {key: value for key, value in kept.items() if value != {}}


class Vehicle(Document):
    """A vehicle file. Subclasses say what the parts are."""

    part_lists: ClassVar[tuple[str, ...]]  # the keys that hold lists of PartTable

    kind: str
    """`"boat"` or `"aircraft"`."""
    autopilot: TomlTable
    """The starting `[kp, ki, kd]`, per radian of error. By default they are worked out from this file."""
    fit: FitTable = Field(default_factory=FitTable)
    """Written by `limphome fit`: commands that it found swapped or reversed."""
    validation: ValidationTable | None = None
    """Written by `limphome fit`: how well the file predicted logs."""
    uncertainty: UncertaintyTable | None = None
    """Written by `limphome fit`, for `model_error = "fitted"`."""

    @abstractmethod
    def list_actuators(self) -> list[Actuator]:
        """Those with a propeller come first."""

    @abstractmethod
    def list_sensors(self) -> list[Sensor]:
        """The sensors on the bus, in the order of their channels."""

    def nominal_for(self, filed: Self) -> Self:
        """What controllers and detectors may know of this true vehicle, which is `filed` with overrides.

        That is the file's values, with this vehicle's layout and autopilot settings. It is `filed` itself if those
        are the file's too.
        """
        known: dict[str, Any] = {
            key: _nominal_parts(getattr(self, key), getattr(filed, key)) for key in self.part_lists
        }
        known["autopilot"] = self.autopilot
        if all(value == getattr(filed, key) for key, value in known.items()):
            return filed
        values = {key: getattr(filed, key) for key in type(filed).model_fields} | known
        return validate(type(filed), values, "The nominal vehicle (the file's values in the overridden layout)")

    @cached_property
    def actuators(self) -> list[Actuator]:
        return self.list_actuators()

    @cached_property
    def propellers(self) -> list[Propeller]:
        return [actuator.propeller for actuator in self.actuators if actuator.propeller]

    @cached_property
    def bus_sensors(self) -> list[Sensor]:
        return self.list_sensors()

    @cached_property
    def bus_signals(self) -> list[Signal]:
        """The channels on the bus, in their order."""
        return [signal for sensor in self.bus_sensors for signal in sensor.signals]

    def channel_of(self, quantity: Quantity) -> int:
        """Where on the bus the first channel of this quantity is. Its other axes or shafts follow."""
        return [signal.quantity for signal in self.bus_signals].index(quantity)

    def sensor_of(self, role: SensorRole) -> Sensor:
        """The first sensor on the bus with this role."""
        return next(sensor for sensor in self.bus_sensors if sensor.role == role)

    @cached_property
    def vibration_sensors(self) -> list[Sensor]:
        return [
            Sensor(f"{name}_vibration", "vibration", VIBRATION_RATE_HZ, (signal,))
            for name in [propeller.name for propeller in self.propellers]
            for signal in [Signal(f"{name}.vibration_mps2", "vibration", fault_size=10)]
        ]

    @cached_property
    def parts(self) -> dict[str, Actuator | Sensor]:
        return {part.name: part for part in self._all_parts()}

    @cached_property
    def slots(self) -> dict[str, int]:
        """Where each part stands in a run's health records."""
        sensors = enumerate(self.bus_sensors + self.vibration_sensors, FIRST_SENSOR)
        actuators = {actuator.name: slot for slot, actuator in enumerate(self.actuators)}
        return actuators | {sensor.name: slot for slot, sensor in sensors}

    @cached_property
    def identity(self) -> str:
        """A digest of all that shapes its signals, which ties a detector to it."""
        return _digest(self.model_dump(exclude=_NOT_PHYSICAL, exclude_defaults=True))

    @cached_property
    def ideal_identity(self) -> str:
        """The identity that it would have with no delays, backlash or IMU vibration, in sea-level air.

        A detector file that was trained before those were added to the vehicle's file still belongs to it.
        """
        return _digest(_idealised(self.model_dump(exclude=_NOT_PHYSICAL, exclude_defaults=True)))

    @property
    def how_validated(self) -> str:
        """For the reader of a verdict."""
        if not self.validation:
            return "This vehicle has not been validated against logs, so the results may not hold for the real one."
        is_changed = self.validation.vehicle != self.identity
        return self.validation.sentence() + " Its values have been changed since." * is_changed

    def __eq__(self, other: object) -> bool:
        """By its file's values, and not by what has been worked out from them."""
        return type(other) is type(self) and self.model_dump() == other.model_dump()

    def __hash__(self) -> int:
        return hash(self.identity)

    def _all_parts(self) -> list[Actuator | Sensor]:
        return [*self.actuators, *self.bus_sensors, *self.vibration_sensors]

    @model_validator(mode="after")
    def _names_are_unique(self) -> Self:
        names = [part.name for part in self._all_parts()]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two parts are named '{twice[0]}'.")
        return self
