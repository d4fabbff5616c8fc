"""Samples summed up in short blocks: each channel's mean and slope, and whether it was silent or spiked."""

import math
from collections.abc import Mapping
from typing import Annotated, NamedTuple

import numpy as np

from limphome.core.compiled import inline, kernel
from limphome.core.maths import clip, wrap
from limphome.core.records import Floats, Record, Records
from limphome.detectors.methods.residual.relations import RelationSet
from limphome.detectors.streaming import check_shape

LONGEST_DELAY = 4  # in samples


class ChannelFilter(Record):
    smoothing: float  # the share of `previous` that a sample keeps
    previous: float
    start: float  # the value at which this block began
    total: float  # twice the block's trapezoidal sum
    # For a command:
    half_backlash: float
    played: float  # the position, behind the backlash
    keep: float  # the share of its position that the actuator's lag keeps in a sample; -1 for a sensor's channel
    delay: int  # in samples
    is_squared: bool
    lagged: Annotated[Floats, 1 + LONGEST_DELAY]  # positions, from the latest back
    # For a sensor's channel:
    is_angle: bool
    has_moved: bool  # in this block
    spike: float  # the largest in this block
    distinct: float  # the latest reading that differed from the one before it
    before_distinct: float


class Response(NamedTuple):
    """How late the sensors show a command: a lag, as an actuator's, and a delay, as a filter's or a link's."""

    lag_s: float
    delay_samples: int


class Blocks(NamedTuple):
    """Each has the shape (channels, runs, blocks). A missing reading makes its block NaN."""

    mean: np.ndarray
    slope: np.ndarray
    spike: np.ndarray  # the furthest that one reading stood out from both its neighbours
    moved: np.ndarray  # 1 if any reading differed from the one before


class Summariser:
    """Commands first pass through the response, and some then become n|n|."""

    def __init__(
        self, form: RelationSet, runs: int, rate_hz: float, response: Response, backlashes: Mapping[str, float]
    ) -> None:
        channels, block_samples = form.channels, round(form.block_s * rate_hz)
        self._state = np.zeros((runs, len(channels)), ChannelFilter.dtype)
        keep, self._state["delay"] = math.exp(-1 / (rate_hz * response.lag_s)), response.delay_samples
        self._state["keep"] = [keep if name in form.commands else -1 for name in channels]
        self._state["smoothing"] = form.smoothing_s / (form.smoothing_s + 1 / rate_hz)
        self._state["is_angle"] = [name in form.angles for name in channels]
        squared = [part.channel for part in form.actuators if part.role in form.squared_roles]
        self._state["is_squared"] = [name in squared for name in channels]
        self._state["half_backlash"] = [backlashes.get(name, 0) / 2 for name in channels]
        self._rate_hz, self._block_samples, self.samples_seen = rate_hz, block_samples, 0

    def update(self, samples: np.ndarray) -> Blocks:
        """The blocks that these samples complete. A block's last sample is the next one's first."""
        check_shape(samples, *self._state.shape)
        runs, channels, count = samples.shape
        done_before, done = (
            max(seen - 1, 0) // self._block_samples for seen in (self.samples_seen, self.samples_seen + count)
        )
        out = np.empty((4, channels, runs, done - done_before))
        _summarise(
            self._state, np.ascontiguousarray(samples), self.samples_seen, self._block_samples, self._rate_hz, out
        )
        self.samples_seen += count
        return Blocks(*out)


@kernel
def _summarise(
    state: Records[ChannelFilter], samples: np.ndarray, seen: int, block_samples: int, rate_hz: float, out: np.ndarray
) -> None:
    runs, channels, count = samples.shape
    for run in range(runs):
        for index in range(channels):
            channel, block, until_end = state[run, index], 0, -seen % block_samples
            for at in range(count):
                value = _prepared(channel, samples[run, index, at], seen + at == 0)
                if seen + at > 0 and not math.isnan(channel.previous):
                    value += channel.smoothing * (channel.previous - value)
                channel.total += channel.previous + value
                channel.previous = value
                if until_end == 0:
                    if seen + at > 0:
                        out[0, index, run, block] = channel.total / (2 * block_samples)
                        out[1, index, run, block] = (value - channel.start) * rate_hz / block_samples
                        out[2, index, run, block], out[3, index, run, block] = (channel.spike, channel.has_moved)
                        block += 1
                    channel.start, channel.total, channel.spike, channel.has_moved = value, 0.0, 0.0, False
                    until_end = block_samples
                until_end -= 1


@inline
def _prepared(channel: ChannelFilter, reading: float, is_first: bool) -> float:
    if channel.keep >= 0:  # a command acts from its sample on, so the actuator is where the earlier ones left it
        lagged = channel.lagged
        if is_first or math.isnan(lagged[0]):
            lagged[:] = channel.played = reading
        servo, play = lagged[channel.delay], channel.half_backlash
        position = channel.played = clip(channel.played, servo - play, servo + play) if play else servo
        for age in range(channel.delay, 0, -1):
            lagged[age] = lagged[age - 1]
        lagged[0] = reading + channel.keep * (lagged[0] - reading)
        return position * abs(position) if channel.is_squared else position
    if math.isnan(reading):
        return reading
    if is_first:
        channel.distinct = channel.before_distinct = reading
    if channel.is_angle:
        reading = channel.distinct + wrap(reading - channel.distinct)
    rise, fall = channel.distinct - channel.before_distinct, channel.distinct - reading
    if abs(fall) > 1e-12 * abs(reading):  # a slow sensor's reading is held between its samples
        channel.spike = max(channel.spike, min(rise, fall), min(-rise, -fall))
        channel.before_distinct, channel.distinct, channel.has_moved = channel.distinct, reading, True
    return reading
