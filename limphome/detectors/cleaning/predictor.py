"""One channel's predictor. It works on changes, in units of their recent size, so it holds at any level."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from limphome.detectors.detector import Detector
from limphome.detectors.networks import Network
from limphome.recordings import Channel
from limphome.recordings.clocks import wrap

OPENING = 50  # the samples that have no window before them
OPENING_REACH = 6.0  # in spreads: farther values look alike to the autoencoder
LARGEST_CHANGE = 8.0  # in recent changes
_ANGLE = re.compile(r"track|head|hdg|course|yaw|bearing|roll|longitude|dir", re.IGNORECASE)


@dataclass(frozen=True)
class LearntChannel:
    """What was learnt of a channel, beside its network.

    Attributes:
        turn: a full turn if it is an angle that wraps round, or else 0.
        resolution: its least change. `usual_change` is its mean one, and `usual_error` its predictor's.
        helpers: the other channels whose changes help to predict it.
        threshold: mean + 3σ of its errors.
        opening_threshold: as `threshold`, for the autoencoder's errors.
    """

    name: str
    rate_hz: float
    turn: float
    resolution: float
    usual_change: float
    window: int
    helpers: tuple[str, ...] = ()
    usual_error: float = 0.0
    threshold: float = 0.0
    opening_threshold: float = 0.0

    def difference(self, later: Any, earlier: Any) -> Any:
        return wrap(later - earlier, self.turn) if self.turn else later - earlier

    def changes(self, values: np.ndarray) -> np.ndarray:
        """Along the last axis."""
        return self.difference(values[..., 1:], values[..., :-1])

    def inputs_for(self, changes: np.ndarray, helping: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The network's input, and the unit of its answer.

        `changes` (rows, window) end before the one to predict. `helping` (rows, helpers, window) are the helpers'
        changes over their usual ones, and end with it.
        """
        changes = np.nan_to_num(changes)
        unit = np.abs(changes).mean(axis=1) + self.usual_change
        helping = np.nan_to_num(helping) * (self.usual_change / unit)[:, None, None]
        inputs = np.concatenate([(changes / unit[:, None])[:, None], helping], axis=1)
        return np.clip(inputs, -LARGEST_CHANGE, LARGEST_CHANGE).astype(np.float32), unit

    def opening_input(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Openings (rows, samples) about their medians and over their spreads, and those spreads (rows, 1)."""
        offsets = self.difference(values, np.nanquantile(values, 0.5, axis=1, keepdims=True, method="lower"))
        spreads = np.nanmedian(np.abs(offsets), axis=1, keepdims=True) + self.resolution + self.usual_change
        return offsets / spreads, spreads


class Predictor:
    def __init__(self, parameter: LearntChannel, graph: bytes) -> None:
        self.parameter, self._network = parameter, Network(graph)

    def __call__(self, changes: np.ndarray, helping: np.ndarray) -> np.ndarray:
        """The next change, for the arguments of `LearntChannel.inputs_for`."""
        inputs, unit = self.parameter.inputs_for(changes, helping)
        return self._network(inputs) * unit


def predictors_of(detector: Detector) -> dict[str, Predictor]:
    return {
        each["name"]: Predictor(LearntChannel(**each), detector.networks[f"predictor{number}"])
        for number, each in enumerate(detector.settings["parameters"])
    }


def rebuilt(network: Network, openings: np.ndarray) -> np.ndarray:
    return network(as_seen(openings))


def as_seen(openings: np.ndarray) -> np.ndarray:
    return np.clip(np.nan_to_num(openings, nan=OPENING_REACH), -OPENING_REACH, OPENING_REACH).astype(np.float32)


def full_turn(name: str, unit: str, values: np.ndarray) -> float:
    """By its unit or else its name, if its values fit."""
    turn = 2 * np.pi if unit == "rad" else 360.0 if unit == "deg" or (not unit and _ANGLE.search(name)) else 0.0
    return turn if np.nanquantile(np.abs(values), 0.9) <= turn else 0.0


def helping_changes(helper: LearntChannel, channel: Channel, t_s: np.ndarray) -> np.ndarray:
    """A helper's change up to each of the times, over its usual one."""
    latest = np.maximum(np.searchsorted(channel.t_s, t_s + 1e-9) - 1, 0)
    changes = helper.changes(channel.values[latest].astype(float))
    return np.concatenate([[0], changes]) / helper.usual_change
