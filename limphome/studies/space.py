"""The values that a sweep or a search may vary, and points among them."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from limphome.core.errors import InputError
from limphome.dynamics.faults import KEYS_OF_KIND
from limphome.scenarios.scenario import Scenario
from limphome.simulation.loading import load_scenario

MAX_RUNS = 10_000_000
MAX_CHOICES = 1000
MAX_FAULT_CHOICES = 10_000
WHOLE_NUMBER_KEYS = ("seed", "blades")
_NAMES_A_FAULT = re.compile(r"faults\.\d+\.(target|kind|channel)")

Vary = Mapping[str, tuple[float, float] | list[Any]]  # a pair is a range, and a list has the choices


@dataclass(frozen=True)
class Axis:
    key: str
    values: Sequence[Any]
    is_range: bool

    def at(self, share: float) -> Any:
        """The value that lies this share of the way along, from 0 to 1."""
        if not self.is_range:
            return self.values[min(int(share * len(self.values)), len(self.values) - 1)]
        low, high = self.values
        if self.key.rpartition(".")[2] in WHOLE_NUMBER_KEYS:
            return min(int(low + share * (high - low + 1)), int(high))
        return float(low + share * (high - low))


class Space:
    """A scenario with axes. Each choice, and each end of each range, must give a valid scenario.

    The exception is a fault's target, kind and channel. Those that do not fit together are left out, and `misfits`
    says why. The first of their axes then chooses among all that do.
    """

    def __init__(self, scenario: Scenario, vary: Vary) -> None:
        if not isinstance(vary, Mapping):
            raise InputError(f"vary takes a dict of ranges or choices by key, not {vary!r:.60}.")
        self.axes = [_axis(key, values) for key, values in vary.items()]
        self._fault_axes = [axis for axis in self.axes if _NAMES_A_FAULT.fullmatch(axis.key) and not axis.is_range]
        self._fitting: list[dict[str, Any]] = []
        self.misfits: list[str] = []
        middle = {axis.key: axis.at(0.5) for axis in self.axes}
        fault_extremes = self._fit_faults(scenario, middle) if self._fault_axes else []
        middle = self.point([0.5] * len(self.axes))
        self.middle = load_scenario(scenario, middle)
        self.extremes = fault_extremes + [
            load_scenario(scenario, middle | {axis.key: value})
            for axis in self.axes
            if axis not in self._fault_axes
            for value in ((axis.at(0), axis.at(1)) if axis.is_range else axis.values)
        ]
        self.scenario = scenario.with_classes_of([self.middle, *self.extremes])

    @property
    def choice_counts(self) -> list[int]:
        """For each axis. A range counts as its two ends."""
        joined = self._fault_axes if self.misfits else []
        counts = {axis.key: 1 if place else len(self._fitting) for place, axis in enumerate(joined)}
        return [counts.get(axis.key, len(axis.values)) for axis in self.axes]

    def point(self, shares: Sequence[float] | np.ndarray) -> dict[str, Any]:
        point = {axis.key: axis.at(share) for axis, share in zip(self.axes, shares, strict=True)}
        if self.misfits:
            point |= Axis("", self._fitting, False).at(shares[self.axes.index(self._fault_axes[0])])
        return point

    def _fit_faults(self, scenario: Scenario, middle: dict[str, Any]) -> list[Scenario]:
        """A name that the vehicle does not know at all is still a mistake."""
        keys, choices = zip(*((axis.key, axis.values) for axis in self._fault_axes), strict=True)
        if (count := math.prod(map(len, choices))) > MAX_FAULT_CHOICES:
            raise InputError(f"{', '.join(keys)} combine in {count:,} ways, and the limit is {MAX_FAULT_CHOICES:,}.")
        faultless = {key: value for key, value in middle.items() if not key.startswith("faults.")}
        vehicle = load_scenario(scenario, faultless | {"faults": []}).vehicle
        channels = [signal.name for each in vehicle.bus_sensors + vehicle.vibration_sensors for signal in each.signals]
        known, loaded = [*vehicle.parts, *KEYS_OF_KIND, *channels], []
        for values in product(*choices):
            chosen = dict(zip(keys, values, strict=True))
            try:
                loaded.append(load_scenario(scenario, middle | chosen))
                self._fitting.append(chosen)
            except InputError as error:
                if any(value not in known for value in values) or len(self.misfits) == count - 1:
                    raise
                self.misfits.append(f"{' '.join(values)}: {cause_of(error, scenario)}")
        return loaded

    def grid_shape(self, runs: int) -> list[int]:
        """Every choice, and as many steps in each range as `runs` has room for."""
        counts = list(zip(self.axes, self.choice_counts, strict=True))
        choices = math.prod(count for axis, count in counts if not axis.is_range)
        ranges = sum(axis.is_range for axis in self.axes)
        steps = int((runs / choices) ** (1 / ranges) + 1e-9) if ranges else 2
        if runs < choices or steps < 2:
            raise InputError(f"A grid over these values needs --runs of at least {choices * 2**ranges}.")
        return [steps if axis.is_range else count for axis, count in counts]

    def grid(self, shape: list[int], first: int, count: int) -> np.ndarray:
        """(count, axes) shares. Past its last point, the grid starts again."""
        if not self.axes:
            return np.empty((count, 0))
        steps = np.column_stack(np.unravel_index(np.arange(first, first + count) % math.prod(shape), shape))
        return np.where(
            [axis.is_range for axis in self.axes], steps / np.maximum(np.array(shape) - 1, 1), (steps + 0.5) / shape
        )


def cause_of(error: InputError, scenario: Scenario) -> str:
    """Why a variation was refused, without the file's name or a guess at what was meant."""
    return str(error).removeprefix(f"{scenario.source}:").strip().partition(". ")[0].removesuffix(".")


def _axis(key: str, values: Any) -> Axis:
    if isinstance(values, tuple):
        is_range = len(values) == 2 and all(isinstance(each, int | float) and math.isfinite(each) for each in values)
        if not is_range or values[0] >= values[1]:
            raise InputError(f"The range of '{key}' must be two numbers, the lower first, not {values}.")
        return Axis(key, values, True)
    if isinstance(values, str) or not isinstance(values, Collection) or not len(values):
        raise InputError(f"'{key}' takes a range (low, high) or a list of choices, not {values!r}.")
    if len(values) > MAX_CHOICES:
        raise InputError(f"'{key}' takes up to {MAX_CHOICES:,} choices, not {len(values):,}. Give a range instead.")
    return Axis(key, [each.item() if isinstance(each, np.generic) else each for each in values], False)
