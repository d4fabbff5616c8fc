"""The values that a fit may change, each with its prior."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from limphome.core.typed_files import validate
from limphome.dynamics.parts import Vehicle
from limphome.scenarios.overriding import overridden

ROUGH = 0.7  # the deviation of a rough value's logarithm: within a factor of 2, as often as not
MOST_DEVIATIONS = 8.0
OUTPUT_EXPONENT = "fit.output_exponent"


class Parameter(NamedTuple):
    """One unknown. The optimiser sees it as its prior's deviations from the rough value."""

    keys: Mapping[str, float]  # the dotted keys that it sets, and their ratios to it: twin parts share an unknown
    rough: float
    spread: float  # the prior's standard deviation: of the logarithm if it is relative
    is_relative: bool
    manoeuvre: str  # what would show it
    low: float = -math.inf
    high: float = math.inf
    needs: str = ""  # a channel without which logs cannot show it, whatever a fit may make of it

    def value(self, deviations: float) -> float:
        change = self.spread * deviations
        return min(max(self.rough * math.exp(change) if self.is_relative else self.rough + change, self.low), self.high)

    @property
    def limits(self) -> tuple[float, float]:
        """In deviations."""
        if self.is_relative:
            shares = sorted(max(limit / self.rough, 1e-300) for limit in (self.low, self.high))
            low, high = np.log(shares) / self.spread
        else:
            low, high = (self.low - self.rough) / self.spread, (self.high - self.rough) / self.spread
        return max(low, -MOST_DEVIATIONS), min(high, MOST_DEVIATIONS)


class Priors:
    """Makes parameters that start from a vehicle's values."""

    def __init__(self, vehicle: Vehicle) -> None:
        self._values = vehicle.model_dump()

    def rough(self, key: str) -> float:
        value: Any = self._values
        for step in key.split("."):
            value = value[int(step)] if isinstance(value, list) else value.get(step)
        return value or 0.0

    def relative(
        self, keys: str | Sequence[str], manoeuvre: str, spread: float = ROUGH, high: float = math.inf
    ) -> Parameter:
        """One that keeps its sign."""
        ratios, rough = self._ratios(keys)
        return Parameter(ratios, rough, spread, True, manoeuvre, high=high)

    def additive(
        self, keys: str | Sequence[str], manoeuvre: str, spread: float, low: float = -math.inf, high: float = math.inf
    ) -> Parameter:
        """One that may be zero or change its sign. A large rough value widens the spread."""
        ratios, rough = self._ratios(keys)
        return Parameter(ratios, rough, max(spread, ROUGH * abs(rough)), False, manoeuvre, low, high)

    def positive(self, keys: str | Sequence[str], manoeuvre: str, spread: float) -> Parameter:
        return self.additive(keys, manoeuvre, spread, low=0.0)

    def timing(self, parts: Sequence[str], manoeuvre: str) -> Iterator[Parameter]:
        yield self.relative(within(parts, "lag_s"), manoeuvre, 1.0)
        delays = within(parts, "delay_s")
        yield self.additive(delays, manoeuvre, max(0.05, self.rough(f"{parts[0]}.lag_s") / 2), 0.0, 2.0)

    def _ratios(self, keys: str | Sequence[str]) -> tuple[dict[str, float], float]:
        values = {key: self.rough(key) for key in ([keys] if isinstance(keys, str) else keys)}
        largest = max(values.values(), key=abs)
        return {key: value / largest if largest else 1.0 for key, value in values.items()}, largest


def within(tables: Iterable[str], key: str) -> list[str]:
    return [f"{table}.{key}" for table in tables]


def twins(table: str, parts: Sequence[Any]) -> Iterable[list[str]]:
    """The dotted keys of the parts, grouped where their tables differ only in names and signs."""
    groups: dict[str, list[str]] = {}
    for index, part in enumerate(parts):
        sizes = [abs(value) for _, value in part if isinstance(value, float)]
        groups.setdefault(str(sizes), []).append(f"{table}.{index}")
    return groups.values()


def values_at(parameters: Sequence[Parameter], point: Iterable[float]) -> dict[str, float]:
    return {
        key: ratio * parameter.value(float(deviations))
        for parameter, deviations in zip(parameters, point, strict=True)
        for key, ratio in parameter.keys.items()
    }


def changed(vehicle: Vehicle, changes: Mapping[str, Any]) -> Vehicle:
    values = overridden(vehicle.model_dump(exclude_none=True), changes, Path("the vehicle"))
    return validate(type(vehicle), values, "The fitted vehicle")
