"""A recording: named channels with units, each on its own clock, and fault labels."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from limphome.errors import InputError, suggest
from limphome.recordings import clocks


@dataclass(frozen=True)
class Channel:
    """One signal. `t_s` counts from the recording's start and never decreases; both have shape (samples,).

    To save memory, `values` keeps the number type in which a binary log stored it.
    """

    t_s: np.ndarray
    values: np.ndarray
    unit: str = ""

    @cached_property
    def rate_hz(self) -> float | None:
        """The mean sample rate outside gaps, or None if the samples span no time."""
        return clocks.rate_hz(self.t_s)

    @cached_property
    def gaps_s(self) -> np.ndarray:
        """The last stamp before each gap and the first after it, with shape (gaps, 2)."""
        return clocks.gaps_s(self.t_s)


@dataclass(frozen=True)
class FaultLabel:
    """A fault that is known to be in a recording. `target` is empty if the label names no part."""

    target: str
    kind: str
    onset_s: float = 0.0
    end_s: float | None = None


@dataclass(frozen=True)
class Recording:
    """What a log, a table or a simulated run holds.

    Attributes:
        source: the path that it was read from.
        group: recordings of one group are not independent, and belong in one fold. Empty if unknown.
        variant: which run of a simulated trace this is.
        format: the kind of file, in words.
        notes: what was lost, left out or assumed in reading it.
        offset_s: how far into the source `t_s = 0` lies, after trimming.
    """

    channels: dict[str, Channel]
    source: str = ""
    faults: tuple[FaultLabel, ...] = field(default=())
    group: str = ""
    variant: str = ""
    format: str = ""
    notes: tuple[str, ...] = ()
    offset_s: float = 0.0

    @property
    def name(self) -> str:
        """What to call it in a message."""
        return (self.source or "the recording") + (f" ({self.variant})" if self.variant else "")

    @property
    def duration_s(self) -> float:
        """The time of the last sample."""
        return max((float(each.t_s[-1]) for each in self.channels.values() if len(each.t_s)), default=0.0)

    def channel(self, name: str) -> Channel:
        """The channel called `name`, or an InputError that offers the nearest one."""
        if name not in self.channels:
            raise InputError(f"{self.name} has no channel '{name}'. {suggest(name, self.channels)}")
        return self.channels[name]

    def select(self, patterns: Iterable[str]) -> "Recording":
        """Keep only these channels, in this order. In a name, `*` stands for any text."""
        chosen: dict[str, Channel] = {}
        for pattern in patterns:
            matches = re.compile(".*".join(map(re.escape, pattern.split("*")))).fullmatch
            names = list(filter(matches, self.channels)) or [pattern]
            chosen |= {name: self.channel(name) for name in names}
        return replace(self, channels=chosen)

    def trim(self, start_s: float = 0.0, end_s: float | None = None) -> "Recording":
        """The part from `start_s` to `end_s` inclusive, with times and fault labels counted from `start_s`."""
        last_s = np.inf if end_s is None else end_s
        shifted: dict[int, np.ndarray] = {}  # channels that shared a clock go on sharing it
        channels = {}
        for name, each in self.channels.items():
            first = np.searchsorted(each.t_s, start_s - clocks.TIE_S)
            kept = slice(first, np.searchsorted(each.t_s, last_s + clocks.TIE_S))
            if id(each.t_s) not in shifted:
                shifted[id(each.t_s)] = np.maximum(each.t_s[kept] - start_s, 0) if start_s else each.t_s[kept]
            if len(shifted[id(each.t_s)]):
                channels[name] = Channel(shifted[id(each.t_s)], each.values[kept], each.unit)
        if not channels:
            span = f"from {start_s:g} s" + ("" if end_s is None else f" to {end_s:g} s")
            raise InputError(f"{self.name} has no samples {span}; it lasts {self.duration_s:g} s.")
        faults = tuple(
            replace(
                fault,
                onset_s=max(fault.onset_s - start_s, 0.0),
                end_s=None if fault.end_s is None or fault.end_s > last_s else fault.end_s - start_s,
            )
            for fault in self.faults
            if fault.onset_s <= last_s and (fault.end_s is None or fault.end_s > start_s)
        )
        return replace(self, channels=channels, faults=faults, offset_s=self.offset_s + start_s)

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
            raise InputError(
                f"{self.name} has no samples to resample in: {', '.join(names) or 'no channel'}."
            )
        return clocks.resample([(each.t_s, each.values, each.unit) for each in chosen], rate_hz)
