"""Which of a log's channels `residual` reads."""

from collections.abc import Collection
from dataclasses import replace

from limphome.core.errors import InputError
from limphome.detectors.inputs import joined_up, require_channels
from limphome.detectors.methods.residual.flight_logs.signals import (
    ALFA_SPEED,
    COMMON_SPEED,
    CONTROL,
    INPUTS,
    MOTION,
    RATE_HZ,
    THROTTLE,
)
from limphome.recordings import Recording
from limphome.recordings.logs.control import control_of
from limphome.recordings.logs.flights import is_fixed_wing

LEAST_HZ = 3.5
ARDUPLANE_AIRSPEED = "CTUN.As"  # which its gains follow, and which it estimates if it has no pitot
_FAST = MOTION[2:]  # the gyros make up for a slow attitude


def readable(recording: Recording, wanted: Collection[str] = INPUTS) -> Recording:
    """`MOTION`, any airspeed, who was in control, and the throttle if that is `wanted` and logged often enough."""
    require_channels(recording, MOTION, "residual", "From a log, it judges only an aircraft under its autopilot.")
    if is_fixed_wing(recording) is False:
        raise InputError(
            f"{recording.name} is not the log of a fixed-wing aircraft, which is all that residual judges."
        )
    channels = {name: recording.channel(name) for name in MOTION}
    for name in _FAST:
        if (rate_hz := channels[name].rate_hz or 0) < LEAST_HZ:
            raise InputError(
                f"{recording.name} has '{name}' at {rate_hz:.2g} Hz, and residual needs 4 Hz or more. "
                "Use the on-board log, or raise the telemetry's rates."
            )
    known = recording.channels.copy()
    if ARDUPLANE_AIRSPEED in known:
        known[COMMON_SPEED[0]] = known[ARDUPLANE_AIRSPEED]
    speeds = next((each for each in (ALFA_SPEED, COMMON_SPEED, COMMON_SPEED[:1]) if known.keys() >= set(each)), ())
    channels |= {name: known[name] for name in speeds}
    if THROTTLE in wanted and THROTTLE in known and (known[THROTTLE].rate_hz or 0) >= LEAST_HZ:
        channels[THROTTLE] = known[THROTTLE]
    channels |= {name: joined_up(channels[name], RATE_HZ) for name in (*_FAST, THROTTLE) if name in channels}
    control = control_of(recording)
    return replace(recording, channels=channels | ({CONTROL: control} if control else {}))
