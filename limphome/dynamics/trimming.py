"""What the trim of any vehicle has: its error, and the linear model about it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from limphome.core.errors import InputError, suggest
from limphome.dynamics.parts import Actuator


class NoTrimError(InputError):
    """The vehicle has no steady motion of the kind that was asked for."""

    def __init__(self, message: str, limits: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.limits = list(limits)  # the angles and parts that would pass theirs


class LinearModel(NamedTuple):
    """dx/dt = a·x + b·u for departures from a trim, heading north in still air and water. Servo lag is left out."""

    a: np.ndarray
    b: np.ndarray
    states: tuple[str, ...]
    inputs: tuple[str, ...]


class Trimmed(Protocol):
    def linear_model(self) -> LinearModel: ...


def linearize(trim: Trimmed) -> LinearModel:
    """The linear model about a trim, by central differences of the simulator's own equations."""
    return trim.linear_model()


def central_differences(
    rates_at: Callable[[np.ndarray], np.ndarray], point: np.ndarray, states: Sequence[str], inputs: Sequence[str]
) -> LinearModel:
    """A point is the states and then the inputs, and `rates_at` takes a point a row."""
    steps = 1e-4 * np.maximum(np.abs(point), 1)
    ahead, behind = (rates_at(point + side * np.diag(steps)) for side in (1, -1))
    slopes = ((ahead - behind) / (2 * steps[:, None])).T
    return LinearModel(slopes[:, : len(states)], slopes[:, len(states) :], tuple(states), tuple(inputs))


def check_stuck(name: str, position: float, actuators: Sequence[Actuator]) -> int:
    """The slot of an actuator that a trim is to hold in place."""
    names = [each.name for each in actuators]
    if name not in names:
        raise InputError(f"The vehicle has no actuator '{name}'. {suggest(name, names)}")
    part = actuators[slot := names.index(name)]
    if not part.low - 1e-9 <= position <= part.high + 1e-9:
        raise InputError(f"'{name}' cannot be stuck at {position:g}: its limits are {part.low:.3g} to {part.high:.3g}.")
    return slot
