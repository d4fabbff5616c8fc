"""From recordings to the stretches that can be replayed: healthy, under way, and with every command known."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from limphome.core.errors import InputError
from limphome.dynamics.parts import Vehicle
from limphome.recordings import Channel, Recording
from limphome.recordings.clocks import runs_of
from limphome.studies.fitting.commands import CommandSource, is_covered, over_ticks, sources_in
from limphome.studies.fitting.kinds.kind import Output, fitting_of
from limphome.studies.fitting.replay_kernel import TICKS_PER_STEP
from limphome.studies.fitting.unit_checks import in_our_units

LONGEST_STEPS = 6000  # a filter's memory grows with its stretch
SHORTEST_STEPS = 100
LONGEST_BLIND_S = 3.0  # without a channel that the kind needs
MOST_GAP_S = 86_400
MARGIN_S = 2.0  # the longest latency
BEFORE_FAULT_S = 0.5  # a label may be this late
_ABOVE_SEA = ("POS.Alt", "GPS.Alt", "vehicle_global_position.alt", "VFR_HUD.alt", "sea_level_altitude_m")


class LogReadings(NamedTuple):
    """A channel's own samples, with angles unwrapped."""

    t_s: np.ndarray
    values: np.ndarray

    def between(self, start_s: float, end_s: float) -> "LogReadings":
        first, last = np.searchsorted(self.t_s, [start_s, end_s])
        return LogReadings(self.t_s[first:last], self.values[first:last])

    def binned(self, start_s: float, step_s: float, first_only: bool = False) -> tuple["LogReadings", np.ndarray]:
        """The mean of those in each step, or the first of them, and how many that stands for."""
        _, firsts, counts = np.unique(
            np.ceil((self.t_s - start_s) / step_s - 1e-6), return_index=True, return_counts=True
        )
        if first_only or not len(firsts):
            return LogReadings(self.t_s[firsts], self.values[firsts]), np.ones(len(firsts))
        return LogReadings(*(np.add.reduceat(each, firsts) / counts for each in self)), counts

    def at(self, times_s: np.ndarray) -> np.ndarray:
        """At even times, averaged if it is faster than they are, and NaN in a gap."""
        step_s = times_s[1] - times_s[0]
        t_s, values = self.binned(times_s[0] - step_s / 2, step_s)[0]
        if len(t_s) < 2:
            return np.full(len(times_s), np.nan)
        return np.where(is_covered(t_s, times_s), np.interp(times_s, t_s, values), np.nan)


@dataclass(frozen=True, eq=False)
class LogStretch:
    log: str
    group: str  # logs of one group are held out together
    times_s: np.ndarray  # the edges of its steps
    logged: dict[str, np.ndarray]  # the channels that hold commands, at each tick
    sources: list[CommandSource]
    wind_mps: np.ndarray  # (steps, 2), towards north and east; NaN unless the log measured it
    readings: dict[str, LogReadings]
    first_state: dict[str, float]
    ground_m: float  # above the sea
    height_m: float  # likewise, on average

    @property
    def steps(self) -> int:
        return len(self.times_s) - 1

    @property
    def duration_s(self) -> float:
        return float(self.times_s[-1] - self.times_s[0])

    def part(self, first: int, last: int, vehicle: Vehicle) -> "LogStretch":
        kind, times_s = fitting_of(vehicle), self.times_s[first : last + 1]
        readings = {
            name: each.between(times_s[0] - MARGIN_S, times_s[-1] + MARGIN_S) for name, each in self.readings.items()
        }
        return replace(
            self,
            times_s=times_s,
            logged={name: ticks[TICKS_PER_STEP * first : TICKS_PER_STEP * last] for name, ticks in self.logged.items()},
            wind_mps=self.wind_mps[first:last],
            readings=readings,
            first_state=kind.first_state(_series(readings, times_s), vehicle),
        )


def stretches_of(
    recordings: Iterable[Recording], vehicle: Vehicle, outputs: list[Output], longest_steps: int = LONGEST_STEPS
) -> tuple[list[LogStretch], list[str]]:
    """With what the user should be told. A log that cannot be used is left out, unless none can."""
    stretches: list[LogStretch] = []
    notes: dict[str, list[str]] = {}
    refusals, count = [], 0
    for count, recording in enumerate(_one_variant_each(recordings), 1):
        name = recording.source or f"recording {count}"
        try:
            sources = sources_in(recording, vehicle)
            recording, said = in_our_units(recording, sources, vehicle)
            stretches += _cut(recording, name, sources, vehicle, outputs, longest_steps)
        except InputError as error:
            refusals.append(str(error))
            continue
        for note in said:
            notes.setdefault(note, []).append(name)
    if not stretches:
        raise InputError(refusals[0] + (" Nor can any other log be used." if count > 1 else ""))
    told = [f"In {names[0] if len(names) == 1 else f'{len(names)} logs'}, {note}" for note, names in notes.items()]
    return stretches, told + [f"Left out: {each}" for each in refusals]


def _one_variant_each(recordings: Iterable[Recording]) -> Iterator[Recording]:
    """The variants of a simulated trace are the same until the fault."""
    seen = set()
    for each in recordings:
        if not each.variant or each.source not in seen:
            yield each
        seen.add(each.source)


def _cut(
    recording: Recording,
    name: str,
    sources: list[CommandSource],
    vehicle: Vehicle,
    outputs: list[Output],
    longest_steps: int,
) -> list[LogStretch]:
    kind, channels = fitting_of(vehicle), recording.channels
    tick_s = kind.tick_s(vehicle)
    readings = {
        each.channel: found
        for each in outputs
        if each.channel in channels and len((found := _readings(channels[each.channel], each.is_angle)).t_s)
    }
    if lacking := next((names for names in kind.needs if not readings.keys() & names), None):
        raise InputError(f"{name} has no {' or '.join(lacking)}. --columns FILE says which of its columns that is.")
    commanding = {each: channels[each] for source in sources for each in source.weights}
    start_s = max(float(each.t_s[0]) for each in commanding.values())
    onsets_s = [fault.onset_s - BEFORE_FAULT_S for fault in recording.faults]
    end_s = min([*(float(each.t_s[-1]) for each in commanding.values()), *onsets_s])
    if end_s - start_s > max(MOST_GAP_S, *(len(each.t_s) for each in commanding.values())):
        raise InputError(f"{name} is nearly all gaps: it spans {end_s - start_s:.0f} s. Check its time column.")
    steps = max(int((end_s - start_s) / (TICKS_PER_STEP * tick_s)), 2)
    edges_s = start_s + tick_s * np.arange(TICKS_PER_STEP * steps + 1)
    times_s = edges_s[::TICKS_PER_STEP]
    logged = {each: over_ticks(channel, edges_s) for each, channel in commanding.items()}
    series = _series(readings, times_s)
    is_usable = (
        np.isfinite(sum(logged.values())).reshape(steps, -1).all(axis=1) & kind.is_under_way(series, vehicle)[:-1]
    )
    for names in kind.needs:
        is_seen = np.any([np.isfinite(series[each][:-1]) for each in names if each in series], axis=0)
        for first, last in runs_of(~is_seen).tolist():
            is_usable[first:last] &= times_s[last] - times_s[first] < LONGEST_BLIND_S and 0 < first < last < steps
    heights_m, ground_m = series.get("altitude_m", np.zeros(0)), _ground_m(channels)
    height_m = ground_m + (float(np.nanmedian(heights_m)) if np.isfinite(heights_m).any() else 0.0)
    for each, origin in kind.origins(series).items():
        if each in readings:
            readings[each] = readings[each]._replace(values=readings[each].values - origin)
    whole = LogStretch(
        name,
        recording.group or name,
        times_s,
        logged,
        sources,
        _wind_mps(channels, times_s),
        readings,
        {},
        ground_m,
        height_m,
    )
    parts = [
        whole.part(first, last, vehicle)
        for run in runs_of(is_usable).tolist()
        if (length := run[1] - run[0]) >= SHORTEST_STEPS
        for first, last in pairwise(np.linspace(run[0], run[1], math.ceil(length / longest_steps) + 1).astype(int))
    ]
    if not parts:
        raise InputError(
            f"{name} has no {SHORTEST_STEPS * TICKS_PER_STEP * tick_s:.0f} s on end in which the {vehicle.kind} is "
            "under way, with no fault, and its commands and motion are logged."
        )
    return parts


def _readings(channel: Channel, is_angle: bool) -> LogReadings:
    """A table repeats a slow sensor's last reading in each row. A repeat counts only after a second."""
    is_known = np.isfinite(channel.values)
    t_s, values = channel.t_s[is_known], channel.values[is_known].astype(float)
    is_new = np.diff(values, prepend=np.nan) != 0
    stood_s = t_s - np.maximum.accumulate(np.where(is_new, t_s, -np.inf))
    is_new |= np.diff(np.floor(stood_s / 0.45), prepend=0) > 0
    return LogReadings(t_s[is_new], np.unwrap(values[is_new]) if is_angle else values[is_new])


def _series(readings: Mapping[str, LogReadings], times_s: np.ndarray) -> dict[str, np.ndarray]:
    """On one clock. Velocities that a log lacks come from positions a second apart, only to start the filter."""
    series = {name: each.at(times_s) for name, each in readings.items()}
    for axis in ("north", "east"):
        if (place := series.get(f"{axis}_m")) is not None:
            ahead, behind = (np.interp(times_s + side, times_s, place, np.nan, np.nan) for side in (0.5, -0.5))
            series.setdefault(f"velocity_{axis}_mps", ahead - behind)
    return series


def _wind_mps(channels: Mapping[str, Channel], times_s: np.ndarray) -> np.ndarray:
    speed, direction = channels.get("wind_mps"), channels.get("wind_from_rad")
    if speed and direction:
        bearing = _readings(direction, is_angle=True)
        towards = (
            -speed.values * np.exp(1j * np.interp(speed.t_s, *bearing)) if len(bearing.t_s) else np.nan * speed.values
        )
        parts = [_readings(Channel(speed.t_s, each), False) for each in (towards.real, towards.imag)]
        return np.column_stack([each.at(times_s) for each in parts])
    return np.full((len(times_s), 2), np.nan)


def _ground_m(channels: Mapping[str, Channel]) -> float:
    """How far above the sea `altitude_m` is zero, if the log says."""
    above_sea = next((channels[name] for name in _ABOVE_SEA if name in channels), None)
    if not above_sea or not (height := channels.get("altitude_m")):
        return 0.0
    return float(np.nan_to_num(np.nanmedian(above_sea.values - np.interp(above_sea.t_s, height.t_s, height.values))))
