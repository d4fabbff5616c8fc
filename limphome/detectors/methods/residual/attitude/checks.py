"""For each part, the response that shows it at work, what predicts that response, and what a fault would change.

A response is predicted by a weighted sum of means of earlier signals. Spans are given by their edges, in
samples of age: (0, 2, 5) is the mean of the latest two samples, and the mean of the three before them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from limphome.detectors.methods.residual.attitude.signals import SignalArrays

WINDOW = 32  # samples that a prediction looks back
GLIDE_FORCE_MPS2 = -1.0  # the forward force without thrust, at a glide ratio near 10
IDLE_FORCE_MPS2 = -1.3  # below this the aircraft is diving with its throttle closed, and has no thrust to lose
LEAST_THRUST_MPS2 = 0.7  # even an idling propeller pulls this much more than one that windmills
SIDE_JUMP_MPS2, PITCH_JUMP_RADPS = 2.0, 0.15  # the least that a surface far from its trim is taken to cause

Edges = tuple[int, ...]


class ExpectedResponse(NamedTuple):
    """A response as it was expected, each (runs, samples)."""

    value: np.ndarray
    commanded: np.ndarray  # the part of it that is due to the command
    before: np.ndarray  # the response as the prediction last saw it
    residual: np.ndarray


Signature = Callable[[ExpectedResponse], np.ndarray]  # what a fault would add to the response


class Learnt(NamedTuple):
    """What training sets for one check. A detector holds each with a leading axis for the `regime`."""

    weights: np.ndarray
    variance: np.ndarray  # of healthy residuals
    threshold: np.ndarray


@dataclass(frozen=True, eq=False)
class Check:
    """One test of one part.

    Attributes:
        span: the response is the mean of this many of its latest samples.
        predictors: the first is the command. The response's own past is among them.
        share: of the false alarms that are allowed.
    """

    name: str
    part: str
    response: str
    span: int
    predictors: dict[str, Edges]
    signature: Signature
    share: float

    @property
    def horizon(self) -> int:
        """The age of the newest sample of the response that the prediction may use."""
        return self.predictors[self.response][0]

    def terms(self, signals: SignalArrays) -> tuple[np.ndarray, np.ndarray]:
        """The response (runs, samples) and predictors (runs, samples, terms), from the first full window on."""
        response = _means(signals[self.response], (0, self.span))
        predictors = [_means(signals[name], edges) for name, edges in self.predictors.items()]
        return response[..., 0], np.concatenate([*predictors, np.ones_like(response)], axis=-1)

    def compare(self, response: np.ndarray, terms: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The residual, and the residual that a fault would give. `weights` are for all samples, or for each."""
        parts = terms * weights
        value, commanded = parts.sum(axis=-1), parts[..., self._columns[0] : self._columns[1]].sum(axis=-1)
        before = terms[..., self._columns[list(self.predictors).index(self.response)]]
        return response - value, self.signature(ExpectedResponse(value, commanded, before, response - value))

    @cached_property
    def _columns(self) -> list[int]:
        """Where the terms of each predictor begin."""
        return [0, *accumulate(len(edges) - 1 for edges in self.predictors.values())]


def regime(signals: SignalArrays) -> np.ndarray:
    """1 with a pitot and 0 without, at each sample of `terms`. Autopilots use another law in each case."""
    return signals["has_pitot"][:, WINDOW - 1 :].astype(int)


def _means(signal: np.ndarray, edges: Edges) -> np.ndarray:
    return sliding_window_view(signal, WINDOW, axis=-1) @ _averaging(edges)


@cache
def _averaging(edges: Edges) -> np.ndarray:
    age = np.arange(WINDOW)[::-1]
    return np.stack([((young <= age) & (age < old)) / (old - young) for young, old in pairwise(edges)], axis=1)


def _loses(share: float) -> Signature:
    return lambda prediction: -share * prediction.commanded


def _loses_thrust(prediction: ExpectedResponse) -> np.ndarray:
    """Most of the thrust that there was, as a propeller takes a second to slow, and all of any that was to come."""
    thrust, to_come = prediction.before - GLIDE_FORCE_MPS2, np.maximum(prediction.value - prediction.before, 0)
    lost = np.maximum(0.7 * thrust, LEAST_THRUST_MPS2) + to_come
    return np.where(prediction.before < IDLE_FORCE_MPS2, 0, -lost)


def _jumps(size: float) -> Signature:
    return lambda prediction: np.copysign(size, prediction.residual)


_LATEST, _RECENT, _WHOLE = (1, 2, 3, 5), (0, 1, 2, 6, 16), (0, 1, 3, 5, 8, 12, 20, WINDOW)
_BEFORE_A_STEP = (7, 8, 10, 14, 22, WINDOW)

CHECKS = (
    # Thrust less drag. The throttle follows the pitch command, the bank and the speed error; lift sets the drag.
    Check(
        name="thrust",
        part="engine",
        response="forward_force",
        span=3,
        predictors=dict.fromkeys(("pitch_command", "speed_error", "turn_load", "down_force", "pitch_rate"), _WHOLE)
        | dict.fromkeys(("forward_force", "pitch"), _BEFORE_A_STEP),
        signature=_loses_thrust,
        share=0.1,
    ),
    # Sideslip and yaw also roll the aircraft. With one aileron stuck, the other and the rudder still act.
    Check(
        name="roll_authority",
        part="ailerons",
        response="roll_rate",
        span=1,
        predictors={
            "roll_error": _LATEST,
            "roll_rate": _LATEST,
            "side_force": _RECENT,
            "yaw_rate": _RECENT,
            "roll_error_by_speed": (1, 4),
        },
        signature=_loses(0.35),
        share=0.84,
    ),
    # An elevator that sticks where it is stops answering.
    Check(
        name="pitch_authority",
        part="elevator",
        response="pitch_rate",
        span=1,
        predictors={"pitch_error": _LATEST, "pitch_rate": _LATEST, "turn_load": _RECENT},
        signature=_loses(1.0),
        share=0.02,
    ),
    # One that sticks elsewhere pitches the aircraft at once.
    Check(
        name="pitch_trim",
        part="elevator",
        response="pitch_rate",
        span=3,
        predictors={"pitch_error": _WHOLE[1:], "pitch_rate": _BEFORE_A_STEP, "turn_load": _RECENT},
        signature=_jumps(PITCH_JUMP_RADPS),
        share=0.02,
    ),
    # Rolling makes some sideslip, and autopilots mix the ailerons into the rudder.
    Check(
        name="sideslip",
        part="rudder",
        response="side_force",
        span=2,
        predictors={"roll_error": _WHOLE, "roll": _WHOLE, "side_force": _BEFORE_A_STEP},
        signature=_jumps(SIDE_JUMP_MPS2),
        share=0.02,
    ),
)
PARTS = tuple(dict.fromkeys(check.part for check in CHECKS))
