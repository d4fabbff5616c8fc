"""Finding channels in the wrong unit, from how they agree with one another and with the vehicle's limits.

These checks use no coefficients, so a poor vehicle file cannot mislead them.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from limphome.core.errors import InputError
from limphome.core.maths import FOOT_M, GRAVITY_MPS2, KNOT_MPS, RAD_PER_DEG, RADPS_PER_RPM
from limphome.dynamics.parts import Actuator, Vehicle
from limphome.recordings import Channel, Recording
from limphome.studies.fitting.commands import CommandSource

SPAN_S = 1.0  # over which a rate is compared with the change that it should make
LEAST_SPANS = 8
LEAST_CORRELATION = 0.9
TOLERANCE = 0.15  # of a ratio, as a logarithm
PAST_THE_LIMIT = 3.0  # times an actuator's travel
_SPEEDS = {"in knots": KNOT_MPS, "in ft/s": FOOT_M, "in km/h": 1 / 3.6, "in cm/s": 0.01, "reversed": -1.0}
_TURNS = {"in deg/s": RAD_PER_DEG, "reversed": -1.0, "in deg/s and reversed": -RAD_PER_DEG}
_AXES = ("roll", "pitch", "yaw")
_FIX = "--columns FILE can state a channel's unit and sign."

Finding = tuple[list[str], str, float]  # channels, what is wrong with them, and the factor that puts it right


def in_our_units(recording: Recording, sources: list[CommandSource], vehicle: Vehicle) -> tuple[Recording, list[str]]:
    """With each channel converted whose unit is plain to see, and a sentence for each. Any other is refused."""
    channels, notes = dict(recording.channels), []
    try:
        for names, problem, factor in _findings(channels, sources, vehicle):  # each sees those before it put right
            if names := [name for name in names if name in channels]:
                channels |= {name: replace(channels[name], values=channels[name].values * factor) for name in names}
                verb = "is" if len(names) == 1 else "are"
                notes.append(f"{', '.join(names)} {verb} {problem}, and converted. {_FIX}")
    except InputError as error:
        raise InputError(f"{recording.name}: {error} {_FIX}") from None
    if fault := _pitot_fault(channels):
        del channels["airspeed_mps"]
        notes.append(f"{fault}, and left out. {_FIX}")
    return replace(recording, channels=channels), notes


def _findings(channels: Mapping[str, Channel], sources: list[CommandSource], vehicle: Vehicle) -> Iterator[Finding]:
    for part, source in zip(vehicle.actuators, sources, strict=True):
        for name in source.weights:
            yield from _command(name, channels[name], part, source.is_share)
        if (
            part.propeller
            and _size(channels.get(f"{part.name}.shaft_radps")) > PAST_THE_LIMIT * part.propeller.max_radps
        ):
            yield [f"{part.name}.shaft_radps"], "in rpm", RADPS_PER_RPM
    angles = [f"{axis}_rad" for axis in _AXES]
    for names in (angles, ["wind_from_rad"]):
        if max(_size(channels.get(name)) for name in names) > 1.1 * math.tau and not _is_unwrapped(channels, names[-1]):
            yield names, "in degrees", RAD_PER_DEG
    if "yaw_rad" in channels and "yaw_rate_radps" in channels:
        rates = [f"{axis}_rate_radps" for axis in _AXES]
        for _, problem, factor in _agreement(channels, "yaw_rad", "yaw_rate_radps", _TURNS):
            yield (rates if factor > 0 else rates[2:]), problem, factor
    for place, axis in (("north_m", "north"), ("east_m", "east")):
        if place in channels and f"velocity_{axis}_mps" in channels:
            for names, problem, factor in _agreement(channels, place, f"velocity_{axis}_mps", _SPEEDS):
                yield (
                    ([f"velocity_{each}_mps" for each in ("north", "east", "down")] if factor > 0 else names),
                    problem,
                    factor,
                )
    if (down := channels.get("specific_force_z_mps2")) and np.isfinite(down.values).any():
        if abs(usual := np.nanmedian(down.values)) < 0.3 * GRAVITY_MPS2:
            yield [f"specific_force_{axis}_mps2" for axis in "xyz"], "in g", GRAVITY_MPS2
        if usual > 0:
            raise InputError("specific_force_z_mps2 is positive, but z is down, so it reads -9.81 when level.")


def _size(channel: Channel | None) -> float:
    """Its greatest, but for spikes."""
    values = np.abs(channel.values[np.isfinite(channel.values)]) if channel else np.zeros(0)
    return float(np.quantile(values, 0.99)) if len(values) else 0.0


def _is_unwrapped(channels: Mapping[str, Channel], name: str) -> bool:
    """A heading may count its turns on past 2π. It is in radians if the gyro says so."""
    has_gyro = name == "yaw_rad" and {name, "yaw_rate_radps"} <= channels.keys()
    ratio = _ratio(channels, name, "yaw_rate_radps") if has_gyro else None
    return ratio is not None and 0.5 < abs(ratio) < 2 and _size(channels["yaw_rate_radps"]) < math.pi / 2


def _command(name: str, channel: Channel, part: Actuator, is_share: bool) -> Iterator[Finding]:
    size, limit = _size(channel), 1.0 if is_share else max(part.high, -part.low)
    if size <= PAST_THE_LIMIT * limit:
        return
    if np.nanquantile(channel.values, 0.01) > 800 and size < 2200:
        raise InputError(f"{name} looks like a pulse width, which needs its neutral_us and range_us.")
    factor = 0.01 if is_share else part.si_per_typed
    if size * factor > 1.5 * limit:
        raise InputError(f"{name} reaches {size:.4g}, and the limit of '{part.name}' is {limit:.4g}.")
    yield [name], {0.01: "in per cent", RAD_PER_DEG: "in degrees", RADPS_PER_RPM: "in rpm"}[factor], factor


def _agreement(channels: Mapping[str, Channel], place: str, rate: str, units: Mapping[str, float]) -> Iterator[Finding]:
    ratio = _ratio(channels, place, rate)
    if ratio is None or 0.6 < ratio < 1.6:
        return
    misses = {problem: abs(math.log(ratio / factor)) for problem, factor in units.items() if ratio / factor > 0}
    problem = min(misses, key=misses.__getitem__)
    if misses[problem] > TOLERANCE * (3 if place == "yaw_rad" else 1):  # in a bank, the gyro sees only part of a turn
        raise InputError(f"{place} changes {ratio:.3g} times as fast as {rate} says.")
    yield [rate], problem, units[problem]


def _ratio(channels: Mapping[str, Channel], place: str, rate: str) -> float | None:
    """How fast one channel changes against what the other says, or None if they have too little in common."""
    (place_s, places), (rate_s, rates) = (
        (each.t_s[known], each.values[known].astype(float))
        for each in (channels[place], channels[rate])
        for known in [np.isfinite(each.values)]
    )
    if min(len(place_s), len(rate_s)) < LEAST_SPANS:
        return None
    edges_s = np.unique(place_s[np.unique(place_s // SPAN_S, return_index=True)[1]])
    changes = np.diff(np.interp(edges_s, place_s, np.unwrap(places) if place == "yaw_rad" else places))
    travelled = np.r_[0, np.cumsum(np.diff(rate_s) * (rates[1:] + rates[:-1]) / 2)]
    is_whole = np.diff(edges_s) < 3 * SPAN_S
    changes, told = changes[is_whole], np.diff(np.interp(edges_s, rate_s, travelled))[is_whole]
    if len(told) < LEAST_SPANS or abs(changes @ told) <= LEAST_CORRELATION * math.sqrt(
        (changes @ changes) * (told @ told)
    ):
        return None
    return float(changes @ told / (told @ told))


def _pitot_fault(channels: Mapping[str, Channel]) -> str:
    """No wind makes the airspeed so unlike the fastest that it goes over the ground."""
    speeds = [_size(channels.get(f"velocity_{axis}_mps")) for axis in ("north", "east")]
    if not all(speeds) or "airspeed_mps" not in channels:
        return ""
    size, ground_mps = _size(channels["airspeed_mps"]), max(speeds)
    if 0.3 * ground_mps < size < 1.5 * ground_mps + 5:
        return ""
    return f"airspeed_mps is far too {'high' if size > ground_mps else 'low'} for the speed over the ground"
