"""Commands as their actuators can follow them, which is how a detector must read them.

A controller may ask for more travel or speed than an actuator has. That the actuator saturates is no fault.
Where a lag would move faster than the rate limit, the command becomes the one that moves it at just that rate.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from pydantic import FiniteFloat, PositiveFloat

from limphome.core.compiled import kernel
from limphome.core.maths import clip
from limphome.core.records import Record, Records, fill
from limphome.detectors.streaming import Assessment, Monitor, MonitorWrapper, check_shape

if TYPE_CHECKING:
    from limphome.dynamics.parts import Actuator

MOST_TRIM = 0.5  # of an actuator's travel
RATE_SLACK = 1.001  # so that rounding never trims a command which is itself ramped at the limit


class CommandLimits(NamedTuple):
    """In the command's unit."""

    low: FiniteFloat
    high: FiniteFloat
    max_rate: PositiveFloat | None  # each second
    lag_s: PositiveFloat


def limits_among(channels: Sequence[str], actuators: Iterable["Actuator"]) -> dict[str, CommandLimits]:
    return {
        part.command_channel: CommandLimits(
            part.low, part.high, part.max_rate if part.max_rate < math.inf else None, part.lag_s
        )
        for part in actuators
        if part.command_channel in channels
    }


class Saturation(Record):
    row: int  # of the samples
    low: float
    high: float
    pace: float  # the share of the way to its command that the lag goes in a sample
    reach: float  # how far a command may lead the position
    position: float


class SaturatedMonitor(MonitorWrapper):
    """Stands in for a monitor, and gives it each command within its limits."""

    def __init__(
        self, monitor: Monitor, channels: Sequence[str], limits: Mapping[str, CommandLimits], rate_hz: float, runs: int
    ) -> None:
        self._monitor, self._shape, self._states = monitor, (runs, len(channels)), Saturation.zeros(len(limits), runs)
        for states, (name, (low, high, max_rate, lag_s)) in zip(self._states, limits.items(), strict=True):
            pace = -math.expm1(-1 / (rate_hz * lag_s))
            reach = RATE_SLACK * (max_rate or math.inf) / (rate_hz * pace)
            fill(states, row=channels.index(name), low=low, high=high, pace=pace, reach=reach, position=math.nan)

    def update(self, samples: np.ndarray) -> Assessment:
        check_shape(samples, *self._shape)
        samples = np.array(samples, np.float32, order="C")
        _saturate(self._states, samples)
        return self._monitor.update(samples)


@kernel
def _saturate(states: Records[Saturation], samples: np.ndarray) -> None:
    for index in range(len(states)):
        for run in range(len(samples)):
            state = states[index, run]
            commands = samples[run, state.row]
            for at in range(len(commands)):
                if not math.isnan(commands[at]):
                    commands[at] = clip(commands[at], state.low, state.high)
                if math.isnan(state.position):  # it starts at its trim, and a large first command is not that
                    state.position = 0.0 if abs(commands[at]) > MOST_TRIM * state.high else commands[at]
                lead = commands[at] - state.position
                if abs(lead) > state.reach:
                    commands[at] = state.position + math.copysign(state.reach, lead)
                state.position += state.pace * (commands[at] - state.position)
