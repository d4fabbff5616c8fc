"""The ways in which a vehicle's parts can fail, and the sizes in which each comes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from limphome.core.units import unit_in_name
from limphome.dynamics.faults import KEYS_OF_KIND, Fault, kinds_of, position_key_of
from limphome.dynamics.parts import Actuator, Sensor, Vehicle

_TYPED_UNITS = {"rad": "°", "rad/s": "°/s", "deg": "°", "m/s^2": "m/s²"}


class Mode(NamedTuple):
    """One kind of fault of one part. Its size is the value of the fault's `key`, from `low` to `high`."""

    target: str
    kind: str
    key: str | None = None
    low: float = 0.0
    high: float = 0.0
    unit: str = ""

    @property
    def name(self) -> str:
        return f"{self.target} {self.kind}"

    @property
    def grows_from_zero(self) -> bool:
        """Whether a size of zero is no fault. A position of zero is one like any other."""
        return self.kind != "stuck"

    @property
    def ends(self) -> list[float | None]:
        """Its most extreme sizes."""
        return self.sizes(2 if self.low or not self.grows_from_zero else 1)

    def sizes(self, count: int) -> list[float | None]:
        """Even steps, which take in the ends first."""
        if self.key is None:
            return [None] * count
        if self.key == "towards":
            steps = np.resize([1.0, -1.0], count)
        elif not self.grows_from_zero:
            steps = np.linspace(self.high, self.low, count)
        else:
            sides = [(self.high, count - count // 2), (self.low, count // 2)] if self.low else [(self.high, count)]
            steps = np.concatenate([np.linspace(end, 0, share, endpoint=False) for end, share in sides])
        return [min(max(float(f"{each:.3g}"), self.low), self.high) for each in steps]

    def fault(self, size: float | None, at_s: float) -> dict[str, Any]:
        """As a `[[faults]]` table."""
        fault = {"target": self.target, "kind": self.kind, "at_s": at_s}
        return fault | ({self.key: self._typed(size)} if self.key else {})

    def in_words(self, low: float, high: float) -> str:
        """A range of its sizes."""
        if self.key == "towards":
            return "either way" if low < high else f"{self._typed(low)} only"
        if self.key == "severity":
            return f"up to {high:.0%}"
        unit = " " * (not self.unit.startswith(("°", "%"))) + self.unit
        return f"{low:.4g} to " * (low < high) + f"{high:.4g}{unit}"

    def _typed(self, size: Any) -> Any:
        return size if self.key != "towards" else "positive" if size > 0 else "negative"


def modes_of(vehicle: Vehicle) -> Iterator[Mode]:
    return (_mode(part, kind) for part in vehicle.parts.values() for kind in kinds_of(part))


def _mode(part: Actuator | Sensor, kind: str) -> Mode:
    """An offset, or a sensor's error, goes to a severity of 1 either way. A part sticks anywhere in its travel.

    A runaway is to full power: a lesser one is no milder, and is the same as sticking.
    """
    keys, fullest = KEYS_OF_KIND[kind], Fault(target=part.name, kind=kind, at_s=0)
    if isinstance(part, Actuator) and (key := position_key_of(part)) in keys:
        shift = fullest.on_actuator(part, 0)["held"]
        ends = (part.low, part.high) if np.isnan(shift) else (-shift, shift)
        low, high = (round(each / part.si_per_typed, 9) for each in ends)
        return Mode(part.name, kind, key, low, high, _TYPED_UNITS.get(unit_in_name(key)) or unit_in_name(key) or "%")
    if isinstance(part, Sensor) and "size" in keys:
        state = fullest.on_sensor(part, 0, 0)[0]
        signal = part.signals[state["channel"]]
        size, unit = float(f"{state['size'] / signal.si_per_typed:.3g}"), unit_in_name(signal.name)
        unit = "rpm" if signal.quantity == "shaft_speed" else _TYPED_UNITS.get(unit, unit)
        return Mode(part.name, kind, "size", -size, size, unit + " per second" * (kind == "drift"))
    if "towards" in keys:
        return Mode(part.name, kind, "towards", -1.0, 1.0)
    return (
        Mode(part.name, kind, "severity", 0.0, 1.0)
        if "severity" in keys and kind != "runaway"
        else Mode(part.name, kind)
    )
