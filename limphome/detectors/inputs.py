"""A recording as a detector takes it: its channels, in its units, at its rate."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from limphome.core.errors import InputError
from limphome.core.units import ACCELERATION_UNITS, SHAFT_SPEED_UNITS, conversion_factor, standard, unit_in_name  # noqa: F401
from limphome.detectors.detector import Detector
from limphome.recordings import Recording

RATE_TOLERANCE = 0.05  # a sensor's own clock is often a few percent off
WAVEFORM_HZ, LONGEST_BRIDGE = 100, 4  # from this rate, so many dropped samples are filled in: held, they look frozen


def samples_for(detector: Detector, recording: Recording) -> tuple[np.ndarray, np.ndarray]:
    """Times (samples,) and float32 values (channels, samples), ready for `Monitor.update`.

    A method lists in the setting `full_rate` the channels that must not be slower than its rate.
    """
    advice = "It was trained on a simulated vehicle. " * bool(detector.vehicle) + (
        "Train one on healthy recordings like this one or, if only the names differ, give yours with --channels; "
        "`limphome inspect` lists them."
    )
    require_channels(recording, detector.channels, f"this {detector.method} detector", advice)
    for name in detector.settings.get("full_rate", ()):
        rate_hz = recording.channel(name).rate_hz or 0.0
        if rate_hz < (1 - RATE_TOLERANCE) * detector.rate_hz:
            raise InputError(
                f"{recording.name} has '{name}' at {rate_hz:g} Hz, and the detector needs "
                f"{detector.rate_hz:g} Hz or more. Record faster, or train on recordings at this rate."
            )
    return conform(recording, detector.channels, detector.units, detector.rate_hz)


def require_channels(recording: Recording, names: Sequence[str], method: str, advice: str) -> None:
    """All that are missing at once, as the cause is more often the wrong data than a slip in a name."""
    present = {name.casefold() for name in recording.channels}
    if missing := [name for name in names if name.casefold() not in present]:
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
