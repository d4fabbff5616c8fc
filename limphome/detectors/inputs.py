"""A recording as a detector takes it: its channels, in its units, at its rate."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from limphome.core.errors import InputError
from limphome.core.units import ACCELERATION_UNITS, SHAFT_SPEED_UNITS, conversion_factor, standard, unit_in_name  # noqa: F401
from limphome.detectors.detector import Detector
from limphome.recordings import Channel, Recording
from limphome.recordings.logs.common import latest
from limphome.recordings.logs.watched import PREFIX as WATCHED

RATE_TOLERANCE = 0.05  # a sensor's own clock is often a few percent off
SLOWEST_STAND_IN_HZ = 9.0  # a rarer channel misses the vehicle's moves, and counts as absent
WAVEFORM_HZ, LONGEST_BRIDGE = 100, 4  # from this rate, so many dropped samples are filled in: held, they look frozen


def under_own_names(detector: Detector, recording: Recording) -> Recording:
    """What a detector read in the run that made this log. Failing that, what can stand in for it."""
    watched = {name: each for name in detector.channels if (each := recording.channels.get(WATCHED + name))}
    if watched or not detector.stand_ins:
        return replace(recording, channels=recording.channels | watched)
    found = {
        name: joined_up(Channel(each.t_s, factor * each.values, unit if other != name else each.unit), detector.rate_hz)
        for name, unit in zip(detector.channels, detector.units, strict=True)
        for other, factor in reversed([(name, 1.0), *detector.stand_ins.get(name, [])])
        if (each := recording.channels.get(other)) and (each.rate_hz or 0) >= SLOWEST_STAND_IN_HZ
    }
    return replace(recording, channels=found)


def joined_up(channel: Channel, rate_hz: float) -> Channel:
    """A slower channel is interpolated. Held, it would lag, and its slope would jump with the jitter of its stamps."""
    if (channel.rate_hz or 0) >= (1 - RATE_TOLERANCE) * rate_hz:
        return channel
    t_s = np.arange(math.ceil(channel.t_s[0] * rate_hz), channel.t_s[-1] * rate_hz) / rate_hz
    t_s = t_s[~np.isnan(latest(channel, t_s))]
    values = np.unwrap(channel.values) if channel.unit == "rad" else channel.values
    return Channel(t_s, np.interp(t_s, channel.t_s, values), channel.unit)


def lacking(recording: Recording, names: Sequence[str]) -> list[str]:
    present = {name.casefold() for name in recording.channels}
    return [name for name in names if name.casefold() not in present]


def samples_for(
    detector: Detector, recording: Recording, without: Collection[str] = ()
) -> tuple[np.ndarray, np.ndarray]:
    """Times (samples,) and float32 values (channels, samples), ready for `Monitor.update`. Those `without` are NaN.

    A method lists in the setting `full_rate` the channels that must not be slower than its rate.
    """
    advice = "It was trained on a simulated vehicle. " * bool(detector.vehicle) + (
        "Train one on healthy recordings like this one or, if only the names differ, give yours with --channels; "
        "`limphome inspect` lists them."
    )
    advice += " A channel that is logged at under 10 Hz does not count." * bool(detector.stand_ins)
    units = {name: unit for name, unit in zip(detector.channels, detector.units, strict=True) if name not in without}
    require_channels(recording, list(units), f"this {detector.method} detector", advice)
    for name in filter(units.__contains__, detector.settings.get("full_rate", ())):
        rate_hz = recording.channel(name).rate_hz or 0.0
        if rate_hz < (1 - RATE_TOLERANCE) * detector.rate_hz:
            raise InputError(
                f"{recording.name} has '{name}' at {rate_hz:g} Hz, and the detector needs "
                f"{detector.rate_hz:g} Hz or more. Record faster, or train on recordings at this rate."
            )
    t_s, values = conform(recording, list(units), list(units.values()), detector.rate_hz)
    gaps = [index - count for count, index in enumerate(np.flatnonzero(np.isin(detector.channels, list(without))))]
    return t_s, np.insert(values, gaps, np.nan, axis=0) if gaps else values


def require_channels(recording: Recording, names: Sequence[str], method: str, advice: str) -> None:
    """All that are missing at once, as the cause is more often the wrong data than a slip in a name."""
    if missing := lacking(recording, names):
        others = f" (nor {', '.join(missing[1:5])}{', …' * (len(missing) > 5)})" * (len(missing) > 1)
        raise InputError(f"{recording.name} has no channel '{missing[0]}'{others}, which {method} reads. {advice}")


def conform(
    recording: Recording, channels: Sequence[str], units: Sequence[str], rate_hz: float
) -> tuple[np.ndarray, np.ndarray]:
    """These channels on one clock, converted to `units`."""
    factors = [factor_to(recording, name, unit) for name, unit in zip(channels, units, strict=True)]
    if rate_hz >= WAVEFORM_HZ:
        recording = replace(
            recording, channels={name: recording.channel(name).bridged(LONGEST_BRIDGE) for name in channels}
        )
    t_s, values = recording.resample(channels, rate_hz)
    values *= np.array(factors)[:, None]
    return t_s, values.astype(np.float32)


def unit_of(recording: Recording, name: str) -> str:
    """The unit that a channel states, or that its name implies."""
    return standard(recording.channel(name).unit) or ("rpm" if "rpm" in name.lower() else unit_in_name(name))


def factor_to(recording: Recording, name: str, wanted: str) -> float:
    given = unit_of(recording, name)
    if factor := conversion_factor(given, wanted):
        return factor
    raise InputError(
        f"{recording.name} has '{name}' in {given or 'no stated unit'}, which cannot be converted to the "
        f"detector's ({wanted or 'none stated'}). If they are the same, give --units '{name}={wanted}'."
    )
