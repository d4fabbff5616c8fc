"""Faults: how a scenario states them, which part can have which, and how strong they are at a given time."""

import math
from enum import IntEnum
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from limphome.core.compiled import inline
from limphome.core.errors import suggest
from limphome.core.records import Record, Records, fill
from limphome.core.typed_files import NonNegative, Positive, TomlTable
from limphome.dynamics.parts import Actuator, Sensor, Vehicle

MAX_FAULTS = 8
DRIFT_TIME_S = 20.0  # without a stated size, a drift takes this long to match a bias of its severity
OFFSET_SHARE = 0.4  # of full travel, 10° in 25°: an offset of severity 1


class Kind(IntEnum):
    PROPELLER_DAMAGE = 1
    FOULING = 2
    DEAD = 3
    LOST_EFFECTIVENESS = 4
    STUCK = 5
    RUNAWAY = 6
    HARD_OVER = 7
    FLOATING = 8
    BIAS = 9
    DRIFT = 10
    IMPULSE = 11
    FREEZE = 12
    CUT = 13
    BLOCKED = 14
    REVERSED = 15
    OFFSET = 16


# The optional keys that each kind takes, beside its timing.
KEYS_OF_KIND = {
    "propeller_damage": ("severity", "ramp_s"),
    "fouling": ("severity", "ramp_s"),
    "dead": ("ramp_s",),
    "lost_effectiveness": ("severity", "ramp_s"),
    "stuck": ("speed_rpm", "throttle_percent", "angle_deg", "ramp_s"),
    "runaway": ("severity", "ramp_s"),
    "hard_over": ("towards", "ramp_s"),
    "floating": ("ramp_s",),
    "reversed": ("ramp_s",),
    "offset": ("severity", "speed_rpm", "throttle_percent", "angle_deg", "ramp_s"),
    "bias": ("severity", "size", "channel", "ramp_s"),
    "drift": ("severity", "size", "channel", "ramp_s"),
    "impulse": ("severity", "size", "channel", "every_s", "ramp_s"),
    "freeze": ("channel", "ramp_s"),
    "cut": ("channel", "ramp_s"),
    "blocked": ("severity", "ramp_s"),
}
OPTIONAL_KEYS = {key for keys in KEYS_OF_KIND.values() for key in keys}
_SENSOR_KINDS = ("bias", "drift", "impulse", "freeze", "cut")
_RIGGING_KINDS = ("reversed", "offset")
_TURNING_ROLES = ("surface", "rudder", "steering")
_KINDS_OF_ROLE = {
    "thruster": ("propeller_damage", "fouling", "dead", "lost_effectiveness", "stuck", "runaway", *_RIGGING_KINDS),
    "engine": ("propeller_damage", "dead", "lost_effectiveness", "stuck", "runaway", *_RIGGING_KINDS),
    **dict.fromkeys(_TURNING_ROLES, ("stuck", "hard_over", "floating", "lost_effectiveness", *_RIGGING_KINDS)),
    "pitot": (*_SENSOR_KINDS, "blocked"),
}
_POSITION_KEY_OF_ROLE = {"thruster": "speed_rpm", "engine": "throttle_percent"}
_POSITION_KEY_OF_ROLE |= dict.fromkeys(_TURNING_ROLES, "angle_deg")


def kinds_of(part: Actuator | Sensor) -> tuple[str, ...]:
    """The faults that a part can have."""
    return _KINDS_OF_ROLE.get(part.role, _SENSOR_KINDS)


def position_key_of(actuator: Actuator) -> str:
    """The key that says where it sticks, or how far it is offset."""
    return _POSITION_KEY_OF_ROLE[actuator.role]


class Fault(TomlTable):
    """One `[[faults]]` table."""

    target: str
    """The part that fails."""
    kind: Literal[tuple(KEYS_OF_KIND)]  # type: ignore[valid-type]
    """How it fails."""
    at_s: NonNegative
    """The onset."""
    ramp_s: NonNegative = 0.0
    """The time that it takes to grow to full size."""
    end_s: Positive | None = None
    """When it goes away again."""
    severity: Annotated[float, Field(gt=0, le=1)] = 1.0
    """From 0 to 1."""
    speed_rpm: float | None = None
    throttle_percent: float | None = None
    angle_deg: float | None = None
    """Where a part sticks, or its offset, from neutral. Thrusters take `speed_rpm` instead, and engines
    `throttle_percent`."""
    towards: Literal["positive", "negative"] = "positive"
    """Or `"negative"`: the end to which `hard_over` goes."""
    size: float | None = None
    """A sensor's error in place of `severity`, in SI units, degrees, rpm or µT."""
    channel: str | None = None
    """One channel of the sensor. By default the fault strikes all, or a GPS's position."""
    every_s: Positive = 1.0
    """The time between impulses."""

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        stated = self.model_dump(exclude_defaults=True).keys()
        if unused := sorted(stated & OPTIONAL_KEYS - set(KEYS_OF_KIND[self.kind])):
            raise ValueError(f"a '{self.kind}' fault takes no '{unused[0]}'.")
        if "severity" in stated and (sizes := stated & {"size", *_POSITION_KEY_OF_ROLE.values()}):
            raise ValueError(f"give '{min(sizes)}' or 'severity', not both.")
        if self.end_s is not None and self.end_s <= self.at_s:
            raise ValueError(f"end_s = {self.end_s:g} must come after at_s = {self.at_s:g}.")
        return self

    def check_against(self, vehicle: Vehicle) -> None:
        """Raise ValueError unless the vehicle can have this fault."""
        if self.target not in vehicle.parts:
            raise ValueError(f"the vehicle has no part '{self.target}'. {suggest(self.target, vehicle.parts)}")
        part = vehicle.parts[self.target]
        if self.kind not in kinds_of(part):
            choices = suggest(self.kind, kinds_of(part))
            raise ValueError(f"the {part.role} '{part.name}' cannot have a '{self.kind}' fault. {choices}")
        if isinstance(part, Actuator):
            self._position_of(part)
        elif self.channel is not None and self.channel not in (names := [each.name for each in part.signals]):
            raise ValueError(f"'{part.name}' has no channel '{self.channel}'. {suggest(self.channel, names)}")

    def on_actuator(self, actuator: Actuator, slot: int) -> dict[str, Any]:
        """The fields of its FaultState."""
        return self._state(slot, slot, self.severity, self._position_of(actuator))

    def on_sensor(self, sensor: Sensor, slot: int, first_channel: int) -> list[dict[str, Any]]:
        """The fields of a FaultState for each channel that it changes."""
        states = []
        adds_error = "size" in KEYS_OF_KIND[self.kind]
        for channel, signal in enumerate(sensor.signals, first_channel):
            if self.channel == signal.name or (self.channel is None and (signal.fault_size or not adds_error)):
                size = self.severity * ((signal.fault_size or 1.0) if adds_error else 1.0)
                size /= DRIFT_TIME_S if self.kind == "drift" else 1.0
                size = size if self.size is None else self.size * signal.si_per_typed
                states.append(self._state(slot, channel, size, math.nan))
        return states

    def _state(self, slot: int, channel: int, size: float, held: float) -> dict[str, Any]:
        timing = {"at_s": self.at_s, "ramp_s": self.ramp_s, "end_s": self.end_s or math.inf, "exposed_s": math.inf}
        impulses = {"every_s": self.every_s, "next_impulse_s": self.at_s}
        effect = {"kind": Kind[self.kind.upper()], "slot": slot, "channel": channel, "size": size, "held": held}
        return timing | impulses | effect

    def _position_of(self, actuator: Actuator) -> float:
        """Where the fault holds the actuator, or how far it shifts it. NaN means wherever it is at the onset."""
        if self.kind == "hard_over":
            return actuator.high if self.towards == "positive" else actuator.low
        if self.kind not in ("stuck", "offset"):
            return self.severity * actuator.high if self.kind == "runaway" else 0.0
        key = position_key_of(actuator)
        for other in _POSITION_KEY_OF_ROLE.values():
            if other != key and getattr(self, other) is not None:
                faulty = "a stuck" if self.kind == "stuck" else "an offset"
                raise ValueError(f"{faulty} {actuator.role} takes '{key}', not '{other}'.")
        if (typed := getattr(self, key)) is None:
            return math.nan if self.kind == "stuck" else self.severity * OFFSET_SHARE * actuator.high
        low, high = actuator.low / actuator.si_per_typed, actuator.high / actuator.si_per_typed
        if self.kind == "offset":
            if typed == 0:
                raise ValueError(f"an offset of {key} = 0 is no fault.")
            low, high = low - high, high - low
        if not low - 1e-9 <= typed <= high + 1e-9:
            raise ValueError(f"{key} = {typed:g} is beyond the limits of '{actuator.name}', {low:g} to {high:g}.")
        return typed * actuator.si_per_typed


class FaultState(Record):
    """A fault on one actuator, or on one channel of a sensor."""

    kind: int  # a Kind
    slot: int  # of its part
    channel: int
    at_s: float
    ramp_s: float
    end_s: float
    every_s: float
    next_impulse_s: float
    size: float  # an actuator's severity, or the error in a channel's unit
    held: float  # the position or reading that it holds, or its offset; NaN until that is known
    exposed_s: float  # when it first had something to show
    has_shown: bool  # whether it showed for long enough that `exposed_s` stands


class FaultList(Record):
    first_onset_s: float
    count: int


class ActuatorFaults(FaultList):
    each: Annotated[Records[FaultState], MAX_FAULTS]


class SensorFaults(FaultList):
    each: Annotated[Records[FaultState], 6 * MAX_FAULTS]  # no sensor has more than six channels


def fill_fault_list(faults: FaultList, states: list[dict[str, Any]]) -> None:
    fill(faults, count=len(states), first_onset_s=min((state["at_s"] for state in states), default=math.inf))
    for record, state in zip(faults["each"], states, strict=False):
        fill(record, **state)


@inline
def strength(fault: FaultState, t_s: float) -> float:
    """From 0 before the onset and after the end, up the ramp to 1."""
    if t_s < fault.at_s or t_s >= fault.end_s:
        return 0.0
    return 1.0 if t_s >= fault.at_s + fault.ramp_s else (t_s - fault.at_s) / fault.ramp_s
