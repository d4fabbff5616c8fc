"""What looks wrong in a flight by fixed rules, for a user who has no healthy flights to train a detector on."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from limphome.core.units import STANDARD_GRAVITY_MPS2
from limphome.recordings.clocks import runs_of, wrap
from limphome.recordings.logs.common import SURFACE_COMMANDS, latest
from limphome.recordings.recording import Recording

ATTITUDE_ERROR_DEG, ATTITUDE_S = 20.0, 1.5  # a healthy aircraft takes about a second to follow a step
FULL_THROTTLE, SINK_MPS, THRUST_S = 0.95, 0.5, 3.0
HELD_COMMAND, HELD_S = 0.3, 5.0
SAME_SPELL_S = 15.0  # a sign that comes back within this is one symptom


class Symptom(NamedTuple):
    start_s: float
    end_s: float
    text: str


class _Sign(NamedTuple):
    """When something is so, and how long it must stay so."""

    text: str
    t_s: np.ndarray
    is_shown: np.ndarray
    least_s: float


def symptoms(recording: Recording) -> list[Symptom]:
    """Those that its common channels show while it is in the air, from first to last."""
    flights_s = recording.flights_s
    found = []
    for sign in (*_attitude_errors(recording), *_lost_thrust(recording), *_held_surfaces(recording)):
        is_flying = True if flights_s is None else np.searchsorted(np.ravel(flights_s), sign.t_s, "right") % 2 == 1
        found += _spells(sign._replace(is_shown=sign.is_shown & is_flying))
    return sorted(found)


def _attitude_errors(recording: Recording) -> Iterator[_Sign]:
    for axis in ("roll", "pitch"):
        angle, command = (recording.channels.get(name) for name in (f"{axis}_rad", f"{axis}_command_rad"))
        if angle and command:
            is_off = np.abs(wrap(angle.values - latest(command, angle.t_s))) > math.radians(ATTITUDE_ERROR_DEG)
            yield _Sign(f"{axis} is over {ATTITUDE_ERROR_DEG:g}° from its command", angle.t_s, is_off, ATTITUDE_S)


def _lost_thrust(recording: Recording) -> Iterator[_Sign]:
    """Height and speed can be traded, so it is their sum as energy that a working engine keeps up."""
    channels = recording.channels
    if throttle := "altitude_m" in channels and channels.get("throttle_command"):
        over_ground = [name for name in channels if name.startswith("velocity_")]
        speeds = ["airspeed_mps"] if "airspeed_mps" in channels else over_ground

        def energy_m(t_s: np.ndarray) -> np.ndarray:
            squared = sum(latest(channels[name], t_s) ** 2 for name in speeds)
            return latest(channels["altitude_m"], t_s) + squared / (2 * STANDARD_GRAVITY_MPS2)

        is_sinking = energy_m(throttle.t_s + THRUST_S) - energy_m(throttle.t_s) < -SINK_MPS * THRUST_S
        is_full = throttle.values >= FULL_THROTTLE
        yield _Sign("it loses height or speed at full throttle", throttle.t_s, is_sinking & is_full, THRUST_S)


def _held_surfaces(recording: Recording) -> Iterator[_Sign]:
    if "roll_command_rad" not in recording.channels:  # a boat holds its rudder over in every turn
        return
    for name in SURFACE_COMMANDS.split():
        if command := recording.channels.get(name):
            for side, word in ((1, "above"), (-1, "below")):
                text = f"{name} stays {word} {side * HELD_COMMAND:g}"
                yield _Sign(text, command.t_s, side * command.values > HELD_COMMAND, HELD_S)


def _spells(sign: _Sign) -> list[Symptom]:
    edges = runs_of(sign.is_shown)
    spans_s = np.column_stack([sign.t_s[edges[:, 0]], sign.t_s[edges[:, 1] - 1]])
    found: list[Symptom] = []
    for start_s, end_s in spans_s[np.diff(spans_s)[:, 0] >= sign.least_s].tolist():
        if found and start_s - found[-1].end_s < SAME_SPELL_S:
            start_s = found.pop().start_s
        found.append(Symptom(start_s, end_s, sign.text))
    return found
