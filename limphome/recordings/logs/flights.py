"""When an aircraft was in the air: by the autopilot's own word where a log has it, and else by its motion."""

import math
from collections.abc import Mapping

import numpy as np

from limphome.recordings.clocks import runs_of
from limphome.recordings.logs.common import latest
from limphome.recordings.recording import Channel, Recording, Span

FLYING_SPEED_MPS = 8.0  # faster than taxiing
FLYING_HEIGHT_M = 8.0  # more than a barometer drifts
BLIP_S = 2.0  # anything shorter is neither a flight nor a landing
TOUCHDOWN_S = 3.0  # the time from the last clear motion to the ground
_PX4_FIXED_WING = 2  # as vehicle_status.vehicle_type, which a VTOL changes in flight
_OF_A_PLANE = ("airspeed_mps", "airspeed_command_mps", "CTUN.NavRoll", "AETR.Ail")
_OF_OTHERS = ("CTUN.ThI", "CTUN.ThrIn", "THR.ThrOut", "STER.SteerOut", "VFR_HUD.throttle")


def from_flag(t_s: np.ndarray, flying: np.ndarray, linger_s: float = 0.0) -> tuple[Span, ...]:
    """Spans from each rise of a flag to its fall. They are open-ended where it starts or ends raised."""
    times = np.concatenate([[-math.inf], t_s[1:], [math.inf]])
    spans: list[Span] = []
    for start_s, end_s in times[runs_of(flying)].tolist():
        if spans and start_s - spans[-1][1] < BLIP_S + linger_s:
            start_s = spans.pop()[0]
        spans.append((start_s, end_s + linger_s))
    return tuple(span for span in spans if span[1] - span[0] > BLIP_S + linger_s)


def confirmed(spans: tuple[Span, ...], channels: Mapping[str, Channel]) -> tuple[Span, ...]:
    """The spans in which the aircraft also moves. ArduPlane takes GPS noise on a bench for flight."""
    moving = from_motion(channels)
    if moving is None:
        return spans
    return tuple((start, end) for start, end in spans if any(a < end and b > start for a, b in moving))


def from_motion(channels: Mapping[str, Channel]) -> tuple[Span, ...] | None:
    """Spans in which the common channels show flight, or None if they cannot tell."""
    if "altitude_m" not in channels:
        return None
    t_s = channels["altitude_m"].t_s
    moving = channels["altitude_m"].values > FLYING_HEIGHT_M
    if "velocity_north_mps" in channels:
        north, east = (latest(channels[f"velocity_{axis}_mps"], t_s) for axis in ("north", "east"))
        moving |= np.hypot(north, east) > FLYING_SPEED_MPS
    return from_flag(t_s, moving, TOUCHDOWN_S)


def is_fixed_wing(recording: Recording) -> bool | None:
    """None if its channels do not tell."""
    if (wing_borne := wing_borne_of(recording)) is not None:
        return bool(wing_borne.values.any())
    if any(name in recording.channels for name in _OF_A_PLANE):
        return True
    return False if any(name in recording.channels for name in _OF_OTHERS) else None


def wing_borne_of(recording: Recording) -> Channel | None:
    """Whether a PX4 vehicle is flying as a fixed wing."""
    if kind := recording.channels.get("vehicle_status.vehicle_type"):
        return Channel(kind.t_s, kind.values == _PX4_FIXED_WING)
    rotary = recording.channels.get("vehicle_status.is_rotary_wing")
    return Channel(rotary.t_s, rotary.values == 0) if rotary else None
