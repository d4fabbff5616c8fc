"""Samples summed up in short blocks: each channel's mean and slope, and whether it was silent or spiked."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from limphome.core.compiled import inline, kernel
from limphome.core.maths import clip, wrap
from limphome.core.records import Record, Records, fill
from limphome.detectors.methods.residual.relations import RelationSet
from limphome.detectors.streaming import check_shape
from limphome.dynamics.delay import DelayLine, delayed, push, set_up_delay

LONGEST_DELAY = 4  # in samples
TREND_PACE, JITTER_STEP = 0.2, 1.2  # for each new reading


class ChannelFilter(Record):
    previous: float
    start: float  # the value at which this block began
    total: float  # twice the block's trapezoidal sum
    delay: DelayLine  # makes it as late as the latest sensor
    # For a command:
    keep: float  # the share of its position that the actuator's lag keeps in a sample; -1 for a sensor's channel
    half_backlash: float
    is_squared: bool
    servo: float
    position: float  # behind the backlash
    # For a sensor's channel:
    is_angle: bool
    has_moved: bool  # in this block
    spike: float  # the largest in this block
    distinct: float  # the latest reading that differed from the one before it
    trend: float  # the usual change from one such reading to the next
    jitter: float  # the running median of how far a change is from that
    surprise: float  # how far the last one was
    surprise_before: float


class Timing(NamedTuple):
    """How late the sensors show a command: a lag, as an actuator's, and a delay, as a filter's or a link's."""

    lags_s: Mapping[str, float]  # by role of actuator
    delays_samples: Mapping[str, int]  # likewise
    latencies_s: Mapping[str, float]  # by channel, as the vehicle's file gives them
    backlashes: Mapping[str, float]  # likewise


class Blocks(NamedTuple):
    """Each has the shape (blocks, channels, runs). A missing reading makes its block NaN."""

    mean: np.ndarray
    slope: np.ndarray
    spike: np.ndarray  # the furthest that one reading stood out from both its neighbours
    jitter: np.ndarray  # how far readings usually do
    moved: np.ndarray  # 1 if any reading differed from the one before


class Summariser:
    """A command becomes the position that its actuator should have, and all channels are brought to one time.

    The first blocks have no readings, since late sensors have yet to show any motion.
    """

    def __init__(self, form: RelationSet, runs: int, rate_hz: float, timing: Timing) -> None:
        self._state, latencies_s = ChannelFilter.zeros(len(form.channels), runs), timing.latencies_s
        self._shape = runs, len(form.channels)
        known_s = [latencies_s.get(name, 0.0) for name in form.readings]
        parts = {part.channel: part for part in form.actuators}
        for filters, name in zip(self._state, form.channels, strict=True):
            delay = round((max(known_s) - latencies_s.get(name, min(known_s))) * rate_hz)
            fill(filters, keep=-1, is_angle=name in form.angles, servo=math.nan, distinct=math.nan)
            if part := parts.get(name):
                delay += timing.delays_samples[part.role]
                fill(filters, keep=math.exp(-1 / (rate_hz * timing.lags_s[part.role])))
                fill(filters, is_squared=form.roles[part.role].is_squared)
                fill(filters, half_backlash=timing.backlashes.get(name, 0.0) / 2)
            set_up_delay(filters["delay"], delay, 1)
        self._readings, self._settling_blocks = len(known_s), 1 + math.ceil(1.5 * max(known_s) / form.block_s)
        self._rate_hz, self.block_samples, self._seen = rate_hz, round(form.block_s * rate_hz), 0

    def update(self, samples: np.ndarray) -> Blocks:
        """The blocks that these samples complete. A block's last sample is the next one's first."""
        check_shape(samples, *self._shape)
        runs, channels, count = samples.shape
        done_before, done = (max(seen - 1, 0) // self.block_samples for seen in (self._seen, self._seen + count))
        out = np.empty((len(Blocks._fields), done - done_before, channels, runs))
        _summarise(self._state, np.ascontiguousarray(samples), self._seen, self.block_samples, self._rate_hz, out)
        out[:2, : max(self._settling_blocks - done_before, 0), : self._readings] = np.nan
        self._seen += count
        return Blocks(*out)


@kernel
def _summarise(
    state: Records[ChannelFilter], samples: np.ndarray, seen: int, block_samples: int, rate_hz: float, out: np.ndarray
) -> None:
    runs, channels, count = samples.shape
    for index in range(channels):
        for run in range(runs):
            channel, block, until_end = state[index, run], 0, -seen % block_samples
            for at in range(count):
                sample = float(samples[run, index, at])
                value = _position(channel, sample) if channel.keep >= 0 else _reading(channel, sample)
                if channel.delay.ticks:
                    push(channel.delay, value)
                    value = delayed(channel.delay)
                channel.total += channel.previous + value
                channel.previous = value
                if until_end == 0:
                    if seen + at > 0:
                        mean = channel.total / (2 * block_samples)
                        if math.isnan(sample):  # a stream that has ended is not drawn out by the delay
                            mean = math.nan
                        elif channel.is_angle and channel.keep >= 0:
                            mean = wrap(mean)
                        out[0, block, index, run] = (
                            math.copysign(abs(mean) ** 0.5, mean) if channel.is_squared else mean
                        )
                        out[1, block, index, run] = (value - channel.start) * rate_hz / block_samples
                        out[2, block, index, run], out[3, block, index, run] = channel.spike, channel.jitter
                        out[4, block, index, run] = channel.has_moved
                        block += 1
                    channel.start, channel.total, channel.spike, channel.has_moved = value, 0.0, 0.0, False
                    until_end = block_samples
                until_end -= 1


@inline
def _position(channel: ChannelFilter, command: float) -> float:
    """A command acts from its sample on, so the actuator is where the earlier ones left it."""
    if math.isnan(channel.servo):
        channel.servo = channel.position = command
    if channel.is_angle:  # an endless gear goes the short way
        command = channel.servo + wrap(command - channel.servo)
    position = channel.position
    channel.servo = command + channel.keep * (channel.servo - command)
    channel.position = clip(position, channel.servo - channel.half_backlash, channel.servo + channel.half_backlash)
    return position * abs(position) if channel.is_squared else position


@inline
def _reading(channel: ChannelFilter, reading: float) -> float:
    """A spike is a sudden change from the trend that is then undone. A step is not undone, and a shake not sudden."""
    if math.isnan(reading):
        return reading
    if math.isnan(channel.distinct):
        channel.distinct = reading
    if channel.is_angle:
        reading = channel.distinct + wrap(reading - channel.distinct)
    if abs(reading - channel.distinct) > 1e-12 * abs(reading):  # a slow sensor's reading is held between its samples
        surprise = reading - channel.distinct - channel.trend
        out_and_back = abs(channel.surprise - surprise) / 2 - abs(channel.surprise + surprise)
        channel.spike = max(channel.spike, out_and_back - abs(channel.surprise_before))
        channel.surprise_before = channel.surprise
        channel.jitter = channel.jitter or abs(surprise)
        channel.trend += TREND_PACE * clip(surprise, -3 * channel.jitter, 3 * channel.jitter)
        channel.jitter *= JITTER_STEP if abs(surprise) > channel.jitter else 1 / JITTER_STEP
        channel.surprise, channel.distinct, channel.has_moved = surprise, reading, True
    return reading
