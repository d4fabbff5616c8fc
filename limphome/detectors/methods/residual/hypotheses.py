"""The faults that a vehicle could have, each as a blend of signatures.

A signature is how much of each residual would be explained if one reading or command were other than it seems. It is
found by evaluating the relations again with that change made. A hypothesis adds one signature whole to others in
amounts that are fitted: a stuck surface lies between two positions, and a sensor's error is a step and a ramp.
"""

import math
from collections.abc import Mapping
from enum import IntEnum
from itertools import groupby, product
from typing import Any

import numpy as np

from limphome.core.compiled import inline, kernel
from limphome.core.maths import clip
from limphome.core.records import Record, Records
from limphome.detectors.methods.residual.layout import RelationLayout
from limphome.detectors.methods.residual.relations import CommandedPart
from limphome.health import Condition

OFFSET_SHARE, LEAST_OFFSET = 0.3, 0.3  # of an actuator's travel, and of that
MOST_FADING = 0.7  # of a reversed surface's effect, as it seems once it has thrown the vehicle into a stall
RAMP_S = 5.0  # a typical drift takes this long to match a typical step
NUDGE = 0.01  # of a typical error: small enough for the relations to be linear in it
ONE_CHANNEL_DOUBT = 2.0
SENSOR_SPREADS = (1.0, 0.1)  # of a typical error: a drift is small when it is first seen


class Change(IntEnum):
    """What a signature supposes of its input."""

    NONE = 0  # the first signature is the residual itself
    SET = 1  # it is at `size`
    SHIFT = 2  # it is `size` more, within its limits
    MIRROR = 3  # it is `size` less itself
    STEP = 4  # it has read `size` too much since the start of the window
    RAMP = 5  # likewise, `size` more each second
    RAW = 6  # the error that is now taken off the sensor's readings is real. The steps and ramps add to that


class Signature(Record):
    change: int  # a Change
    target: int
    input: int
    size: float
    low: float  # the limits of a command
    high: float
    less: int  # an earlier signature that is taken from it, or 0; for a step or ramp, its sensor's RAW one


class Hypothesis(Record):
    target: int
    condition: int  # a Condition
    doubt: float  # the log-odds against it, beside the likeliest fault of its part
    fixed: int  # the signature that it has whole, or 0
    first_free: int  # the signatures whose amounts are fitted
    end_free: int
    low: float  # the limits of those amounts
    high: float
    spread: float  # their standard deviation, before any evidence
    estimate_at_zero: float  # and at one, from which an actuator's estimate follows
    estimate_at_one: float
    is_squared: bool  # whether the amount goes as the estimate's square
    needs_upset: bool  # whether it is tried only for a violent fault


class HypothesisBank:
    """Each relation keeps evidence only on the signatures that can show in it, which are its slots.

    Attributes:
        slots: (relations, signatures): a signature's place among the relation's, or -1.
        shown: (relations, most slots): the signature in each slot, then -1.
    """

    def __init__(self, layout: RelationLayout, limits: Mapping[str, tuple[float, float]]) -> None:
        form, self._layout = layout.form, layout
        self._signatures: list[dict[str, Any]] = [{"change": Change.NONE, "target": -1}]
        self._hypotheses: list[dict[str, Any]] = []
        for target, part in enumerate(form.actuators):
            self._add_actuator(target, part, *limits.get(part.channel, form.roles[part.role].usual_limits))
        for target, channels in enumerate(form.sensors.values(), len(form.actuators)):
            self._add_sensor(target, channels)
        self.signatures, self.hypotheses = _table(Signature, self._signatures), _table(Hypothesis, self._hypotheses)
        is_whole = self.signatures["change"] == Change.RAW
        shows = np.where(
            is_whole, layout.involves[:, self.signatures["target"]], layout.reads[:, self.signatures["input"]]
        )
        shows[:, 0] = True
        self.slots = np.ascontiguousarray(np.where(shows, shows.cumsum(axis=1) - 1, -1))
        self.shown = np.full((len(shows), shows.sum(axis=1).max()), -1)
        for shown, each in zip(self.shown, shows, strict=True):
            shown[: each.sum()] = np.flatnonzero(each)

    def _signature(self, change: Change, target: int, name: str, size: float, **more: float) -> int:
        where = {"target": target, "input": self._layout.inputs.index(name)}
        self._signatures.append({"change": change, "size": size} | where | more)
        return len(self._signatures) - 1

    def _add_actuator(self, target: int, part: CommandedPart, low: float, high: float) -> None:
        traits = self._layout.form.roles[part.role]

        def add(condition: Condition, fixed: int, free: int | None = None, **more: float) -> None:
            if condition in traits.doubts:
                fitted = {} if free is None else {"first_free": free, "end_free": free + 1}
                named = {"target": target, "condition": condition, "doubt": traits.doubts[condition], "spread": 1.0}
                self._hypotheses.append(named | {"fixed": fixed} | fitted | more)

        middle = 0.0 if low < 0 < high else (low + high) / 2
        centred = self._signature(Change.SET, target, part.channel, middle)
        for end in (low, high):
            towards = self._signature(Change.SET, target, part.channel, end, less=centred)
            ends = {"estimate_at_zero": middle, "estimate_at_one": end, "is_squared": traits.is_squared}
            add(Condition.STUCK, centred, towards, high=1.3 if middle == 0 else 1.0, **ends)
        for shift in (-OFFSET_SHARE * high, OFFSET_SHARE * high):
            shifted = self._signature(Change.SHIFT, target, part.channel, shift, low=low, high=high)
            add(Condition.OFFSET, 0, shifted, low=LEAST_OFFSET, high=2.5, estimate_at_one=shift)
        mirror = low + high if traits.swaps_ends else 0.0
        mirrored = self._signature(Change.MIRROR, target, part.channel, mirror, low=low, high=high)
        add(Condition.REVERSED, mirrored)
        if middle == 0 and not traits.is_squared:
            faded = self._signature(Change.SET, target, part.channel, middle, less=mirrored)
            add(Condition.REVERSED, mirrored, faded, high=MOST_FADING, spread=MOST_FADING / 2, needs_upset=True)
        lost = self._signature(Change.SET, target, part.effectiveness, 0.0)
        add(Condition.WEAK, 0, lost, low=1 - traits.weak_below, high=1 - traits.weak_above, estimate_at_zero=1.0)

    def _add_sensor(self, target: int, sizes: Mapping[str, float]) -> None:
        """Any one of its channels may be off, or those of one quantity, such as a GPS's position, or all."""
        raw = self._signature(Change.RAW, target, next(iter(sizes)), 0.0)
        for name, size in sizes.items():
            self._signature(Change.STEP, target, name, size, less=raw)
            self._signature(Change.RAMP, target, name, size / RAMP_S, less=raw)
        first, end = raw + 1, len(self._signatures)
        spans = {(at, at + 2): ONE_CHANNEL_DOUBT for at in range(first, end, 2)} | {(first, end): ONE_CHANNEL_DOUBT}
        for _, alike in groupby(sizes.values()):
            last = first + 2 * len(list(alike))
            spans[first, last], first = 0.0, last
        failed = {"target": target, "condition": Condition.FAILED, "fixed": raw, "low": -math.inf, "high": math.inf}
        for ((first, last), doubt), spread in product(spans.items(), SENSOR_SPREADS):
            self._hypotheses.append(failed | {"first_free": first, "end_free": last, "doubt": doubt, "spread": spread})


def _table(record: type[Record], rows: list[dict[str, Any]]) -> Any:
    return np.array([tuple(row.get(name, 0) for name in record.__annotations__) for row in rows], record.dtype)


@kernel
def supposed_inputs(
    signatures: Records[Signature],
    mean: np.ndarray,
    slope: np.ndarray,
    runs: np.ndarray,
    ages: np.ndarray,
    is_tested: np.ndarray,
    amounts: np.ndarray,
    block_s: float,
    count: int,
    cases: np.ndarray,
) -> np.ndarray:
    """(mean and slope, inputs, cases), for each signature that these runs test. `cases` gets each one's place.

    All start from readings that are corrected by the `amounts` of error which the run supposes its sensors to have.
    """
    total = 0
    for run in runs:
        for number, signature in enumerate(signatures):
            is_needed = number == 0 or is_tested[run, signature.target]
            cases[run, number] = total if is_needed else -1
            total += is_needed
    inputs, usual = np.empty((2, count, total)), np.empty((2, count))
    for run in runs:
        for index in range(count):
            usual[0, index] = mean[index, run] if index < len(mean) else 1.0
            usual[1, index] = slope[index, run] if index < len(mean) else 0.0
        elapsed_s, first = (ages[run] + 0.5) * block_s, cases[run, 0]
        for number, signature in enumerate(signatures):
            if signature.change in (Change.STEP, Change.RAMP) and amounts[run, number]:
                _add_error(usual, signature, -amounts[run, number], elapsed_s, 0.0)
        end = first
        for case in cases[run]:
            end += case >= 0
        for index in range(count):
            for case in range(first, end):
                inputs[0, index, case], inputs[1, index, case] = usual[0, index], usual[1, index]
        # Each window takes a sensor's error as a step at its start, so that the step which ends the error shows.
        jump_per_s = 1 / block_s if ages[run] == 0 else 0.0
        for number, signature in enumerate(signatures):
            if number == 0 or cases[run, number] < 0:
                continue
            supposed = inputs[:, :, cases[run, number]]
            if signature.change in (Change.STEP, Change.RAMP):
                _add_error(supposed, signature, -NUDGE, elapsed_s, jump_per_s)
                raw = inputs[:, :, cases[run, signature.less]]
                _add_error(raw, signature, amounts[run, number], elapsed_s, jump_per_s)
            elif signature.change != Change.RAW:
                _move_command(supposed, signature)
    return inputs


@inline
def _add_error(inputs: np.ndarray, signature: Signature, amount: float, elapsed_s: float, jump_per_s: float) -> None:
    size, is_step = amount * signature.size, signature.change == Change.STEP
    inputs[0, signature.input] += size * (1.0 if is_step else elapsed_s)
    inputs[1, signature.input] += size * (jump_per_s if is_step else 1.0)


@inline
def _move_command(inputs: np.ndarray, signature: Signature) -> None:
    command, rate = inputs[0, signature.input], inputs[1, signature.input]
    if signature.change == Change.SET:
        command, rate = signature.size, 0.0
    elif signature.change == Change.SHIFT:
        command = clip(command + signature.size, signature.low, signature.high)
    else:
        command, rate = clip(signature.size - command, signature.low, signature.high), -rate
    inputs[0, signature.input], inputs[1, signature.input] = command, rate
