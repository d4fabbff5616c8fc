"""A recording: named channels with units, each on its own clock, and fault labels."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

import numpy as np

from limphome.core.errors import InputError, suggest
from limphome.recordings import clocks

Span = tuple[float, float]  # a start and an end in seconds, both included
MODE = "Mode "  # how the event of a change of mode begins. A recording that is cut starts with the mode that stood


@dataclass(frozen=True)
class Channel:
    """One signal: `t_s` and `values`, both of shape (samples,).

    `t_s` never decreases, and counts from the start of the file however the recording is trimmed.
    To save memory, `values` keeps the number type in which a binary log stored it.
    """

    t_s: np.ndarray
    values: np.ndarray
    unit: str = ""

    @cached_property
    def rate_hz(self) -> float | None:
        """The sample rate outside gaps, counting any that a steady clock dropped. None if the samples span no time."""
        return clocks.rate_hz(self.t_s)

    @cached_property
    def gaps_s(self) -> np.ndarray:
        """The last stamp before each gap and the first after it, with shape (gaps, 2)."""
        return clocks.gaps_s(self.t_s)

    def bridged(self, longest: int) -> "Channel":
        """With each run of up to `longest` dropped samples filled in along a straight line."""
        missing = clocks.dropped(self.t_s)
        if not missing.any():
            return self
        places = np.r_[0, np.cumsum(np.where(missing <= longest, missing + 1, 1))]
        t_s, values = (np.interp(np.arange(places[-1] + 1), places, each) for each in (self.t_s, self.values))
        return Channel(t_s, values, self.unit)


@dataclass(frozen=True)
class FaultLabel:
    """A fault that is known to be in a recording. `target` is empty if the label names no part."""

    target: str
    kind: str
    onset_s: float = 0.0
    end_s: float | None = None


class Event(NamedTuple):
    """Something that the autopilot logged in words: a message, an error or a change of mode."""

    t_s: float
    text: str


@dataclass(frozen=True)
class Rows:
    """The rows of a table that have a time, in its order: their times and their numbers, with the decimal mark.

    `origin_s` is what its time column says at `t_s` = 0, if that holds numbers.
    """

    t_s: np.ndarray
    numbers: np.ndarray
    decimal: str
    origin_s: float


@dataclass(frozen=True)
class Recording:
    """What a log, a table or a simulated run holds.

    Attributes:
        source: the path that it was read from.
        group: recordings of one group are not independent, and belong in one fold. Empty if unknown.
        variant: which run of a simulated trace this is.
        format: the kind of file, in words.
        notes: what was assumed or left out in reading it.
        losses: what could not be read, because the file is damaged.
        flights_s: each take-off and landing. Empty if the aircraft never flew, and None if that is unknown.
        events: what the autopilot logged in words, in the order of time.
        started_at: the wall-clock time at `t_s` = 0, if the file has it. In UTC, unless the file gives no zone.
        rows: where its samples lie in the table that it was read from. None for a log.
    """

    channels: dict[str, Channel]
    source: str = ""
    faults: tuple[FaultLabel, ...] = ()
    group: str = ""
    variant: str = ""
    format: str = ""
    notes: tuple[str, ...] = ()
    losses: tuple[str, ...] = ()
    flights_s: tuple[Span, ...] | None = None
    events: tuple[Event, ...] = ()
    rows: Rows | None = field(default=None, repr=False)
    started_at: datetime | None = None

    @property
    def name(self) -> str:
        """What to call it in a message."""
        return (self.source or "the recording") + (f" ({self.variant})" if self.variant else "")

    @property
    def start_s(self) -> float:
        """The time of the first sample."""
        return min((float(each.t_s[0]) for each in self.channels.values() if len(each.t_s)), default=0.0)

    @property
    def end_s(self) -> float:
        """The time of the last sample."""
        return max((float(each.t_s[-1]) for each in self.channels.values() if len(each.t_s)), default=0.0)

    @property
    def duration_s(self) -> float:
        return self.end_s - self.start_s

    def channel(self, name: str) -> Channel:
        """The channel called `name`, in any letter case, or an InputError that offers the nearest one."""
        if name in self.channels:
            return self.channels[name]
        return self.channels[find(name, self.channels, f"{self.name} has no channel")]

    def select(self, patterns: Iterable[str]) -> "Recording":
        """Keep only these channels, in this order. In a name, `*` stands for any text."""
        chosen: dict[str, Channel] = {}
        for pattern in patterns:
            names = matching(pattern, self.channels) or [pattern]
            chosen |= {name: self.channel(name) for name in names}
        return replace(self, channels=chosen)

    def trim(self, start_s: float = 0.0, end_s: float | None = None) -> "Recording":
        """The part from `start_s` to `end_s`, both included. Times stay as they are."""
        return cut(replace(self, channels=dict(self.channels)), [(start_s, np.inf if end_s is None else end_s)])

    def noting(self, *notes: str) -> "Recording":
        """The same recording with more notes."""
        return replace(self, notes=(*self.notes, *notes))

    def resample(self, names: Sequence[str], rate_hz: float) -> tuple[np.ndarray, np.ndarray]:
        """Put channels on one even clock: `t_s` (samples,) and float values (channels, samples).

        The clock starts once every channel has begun, and ends with the last of them. Each value comes from
        samples up to its time: the mean of those since the tick before, or else the latest one. Angles are
        averaged the short way round. A gap gives NaN. A channel already at `rate_hz` comes through unchanged.
        """
        chosen = [self.channel(name) for name in names]
        if not chosen or not all(len(each.t_s) for each in chosen):
            raise InputError(f"{self.name} has no samples to resample in: {', '.join(names) or 'no channel'}.")
        return clocks.resample([(each.t_s, each.values, each.unit) for each in chosen], rate_hz)


def printable(text: str) -> str:
    """On one line, and without the codes that would steer a terminal."""
    return " ".join(re.sub(r"\x1b\[[\d;]*m|[\x00-\x1f\x7f-\x9f]", " ", text).split())


def matching(pattern: str, names: Iterable[str]) -> list[str]:
    """The names that fit a pattern in which `*` stands for any text."""
    return list(filter(re.compile(".*".join(map(re.escape, pattern.split("*")))).fullmatch, names))


def find(name: str, choices: Iterable[str], complaint: str) -> str:
    """The one of `choices` that a user means by `name`. Letter case counts only where it has to."""
    names = list(choices)
    alike = [name] if name in names else [each for each in names if each.casefold() == name.casefold()]
    if len(alike) != 1:
        raise InputError(f"{complaint} '{name}'. {suggest(name, names)}")
    return alike[0]


def cut(recording: Recording, spans: Sequence[Span]) -> Recording:
    """The parts of a recording within `spans`. It is emptied on the way, so that memory need not hold both."""
    start_s, end_s = spans[0][0], spans[-1][1]
    whole = f"{recording.start_s:g} s to {recording.end_s:g} s"
    edges = np.array(spans) + np.array([-clocks.TIE_S, clocks.TIE_S])
    parts: dict[int, np.ndarray] = {}  # channels that shared an array go on sharing it

    def within(array: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        pieces = [array[first:last] for first, last in bounds]
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    channels = {}
    for name in list(recording.channels):
        each = recording.channels.pop(name)
        bounds = np.searchsorted(each.t_s, edges)
        if id(each.t_s) not in parts:
            parts[id(each.t_s)] = within(each.t_s, bounds)
        if len(parts[id(each.t_s)]):
            channels[name] = Channel(parts[id(each.t_s)], within(each.values, bounds), each.unit)
    if not channels:
        span = f"from {start_s:g} s" + ("" if end_s == np.inf else f" to {end_s:g} s")
        raise InputError(f"{recording.name} has no samples {span}; it runs from {whole}.")
    faults = tuple(
        fault for fault in recording.faults if fault.onset_s <= end_s and (fault.end_s is None or fault.end_s > start_s)
    )
    events = tuple(each for each in recording.events if start_s <= each.t_s <= end_s)
    standing = [
        Event(start_s, each.text) for each in recording.events if each.t_s < start_s and each.text.startswith(MODE)
    ]
    return replace(recording, channels=channels, faults=faults, events=(*standing[-1:], *events))
