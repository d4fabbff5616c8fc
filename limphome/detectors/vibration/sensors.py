"""Which channels of some recordings are accelerometers and tachometers, and on which parts they sit."""

import re
from collections.abc import Sequence
from itertools import filterfalse
from typing import NamedTuple

from limphome.core.errors import InputError
from limphome.detectors.inputs import SHAFT_SPEED_UNITS, unit_of
from limphome.recordings import Recording

ONLY_TARGET = "propeller"
MOST_AXES = 3
LOWEST_RATE_HZ = 100

_ON_A_PART = re.compile(r"(?!true\.).+\.vibration\w*")
_LIKE_AN_ACCELEROMETER = re.compile(r"acc|vib|specific_force|^a?_?[xyz]$", re.IGNORECASE)
_A_PARTS_AXIS = re.compile(r"\.a?_?[xyz]$", re.IGNORECASE)
_LIKE_A_TACHOMETER = re.compile(r"rpm|shaft|tach", re.IGNORECASE)


class Sensors(NamedTuple):
    """The channels of one part. `tachometer` is None unless every recording has it."""

    axes: tuple[str, ...]
    tachometer: str | None


def find_sensors(recordings: Sequence[Recording], chosen: Sequence[str]) -> dict[str, Sensors]:
    """The sensors by part, among the `chosen` channels, or else among all by their names."""
    first = recordings[0]
    names = list(chosen) or [name for name in first.channels if not name.startswith("true.")]
    axes = list(filterfalse(_LIKE_A_TACHOMETER.search, names)) if chosen else likely_axes(names)
    tachometers = [name for name in filter(_LIKE_A_TACHOMETER.search, names) if _gives_speed(recordings, name)]
    parts = {}
    for part in dict.fromkeys(map(_part, axes)):
        own = [name for name in tachometers if _part(name) == part]
        parts[part] = Sensors(tuple(name for name in axes if _part(name) == part), own[0] if own else None)
    counts = {len(sensors.axes) for sensors in parts.values()}
    if len(counts) != 1 or max(counts) > MOST_AXES:
        raise InputError(
            f"Cannot tell which channels of {first.name} hold the vibration. With --channels, name 1 to "
            f"{MOST_AXES} axes (as many for each part), and the shaft speed if there is one. "
            f"It has: {', '.join(list(first.channels)[:30])}."
        )
    return parts


def likely_axes(names: Sequence[str]) -> list[str]:
    """The accelerometers among some channels, by their names."""
    axes = list(filterfalse(_LIKE_A_TACHOMETER.search, names))
    tests = (_ON_A_PART.fullmatch, _LIKE_AN_ACCELEROMETER.search, _A_PARTS_AXIS.search)
    return next((found for test in tests if (found := list(filter(test, axes)))), axes)


def common_rate_hz(recordings: Sequence[Recording], axes: Sequence[str]) -> float:
    """The rate of the slowest accelerometer, to which faster ones are averaged down."""
    rate_hz, source, name = min(
        (each.channel(name).rate_hz or 0.0, each.name, name) for each in recordings for name in axes
    )
    if rate_hz < LOWEST_RATE_HZ:
        raise InputError(
            f"{source} has '{name}' at {rate_hz:g} Hz, and vibration needs {LOWEST_RATE_HZ} Hz or more. "
            "If its times were misread, give --rate or --time-unit."
        )
    return float(f"{rate_hz:.6g}")


def _gives_speed(recordings: Sequence[Recording], name: str) -> bool:
    return all(name in each.channels and unit_of(each, name).lower() in SHAFT_SPEED_UNITS for each in recordings)


def _part(channel: str) -> str:
    return channel.rpartition(".")[0] or ONLY_TARGET
