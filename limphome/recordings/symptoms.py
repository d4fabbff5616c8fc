"""What looks wrong in a flight by fixed rules, for a user who has no healthy flights to train a detector on."""

import math
from collections.abc import Iterator, Sequence
from itertools import dropwhile
from typing import NamedTuple

import numpy as np

from limphome.core.units import STANDARD_GRAVITY_MPS2
from limphome.recordings.clocks import runs_of, wrap
from limphome.recordings.logs.common import SURFACE_COMMANDS, latest
from limphome.recordings.logs.flights import is_fixed_wing
from limphome.recordings.logs.impacts import until_impacts
from limphome.recordings.recording import Recording

ATTITUDE_ERROR_DEG, ATTITUDE_S = 20.0, 1.5  # a healthy aircraft takes about a second to follow a step
FULL_THROTTLE, SINK_MPS, THRUST_S = 0.95, 0.5, 3.0
HELD_COMMAND, HELD_S = 0.3, 5.0
SAME_SPELL_S = 15.0  # a sign that comes back within this is one symptom, and symptoms so close are one episode
FIRM_COMMAND, FIRM_RATE_RADPS, WRONG_WAY_S = 0.15, 0.3, 0.4
RESPONSE_LAG_S, JUDGED_S = 0.1, 1.0  # and how long before and after its start a wrong response is looked at
MIRRORED = 0.9  # the correlation of a rate with the opposite of its command
SAME_CAUSE_S = 5.0  # a part that is named so soon after a symptom explains it


class Symptom(NamedTuple):
    start_s: float
    end_s: float
    text: str
    names_a_part: bool = False


class _Sign(NamedTuple):
    """When something is so, and how long it must stay so."""

    text: str
    t_s: np.ndarray
    is_shown: np.ndarray
    least_s: float
    names_a_part: bool = False


def symptoms(recording: Recording) -> list[Symptom]:
    """Those that its common channels show while it is in the air, from first to last."""
    flights_s = until_impacts(recording).flights_s
    found = []
    for sign in (
        each for rule in (_attitude_errors, _lost_thrust, _held_surfaces, _wrong_ways) for each in rule(recording)
    ):
        is_flying = True if flights_s is None else np.searchsorted(np.ravel(flights_s), sign.t_s, "right") % 2 == 1
        found += _spells(sign._replace(is_shown=sign.is_shown & is_flying))
    return sorted(found)


def first_cause(findings: Sequence[Symptom], impact_s: float = math.inf) -> Symptom | None:
    """What began the episode that ended in the impact, or else the longest episode. Later findings follow from it."""
    episodes: list[list[Symptom]] = []

    def end_s(episode: list[Symptom]) -> float:
        return max(each.end_s for each in episode)

    for each in sorted(each for each in findings if each.start_s < impact_s):
        if not episodes or each.start_s > end_s(episodes[-1]) + SAME_SPELL_S:
            episodes.append([])
        episodes[-1].append(each)
    if not episodes:
        return None
    episode = max(episodes, key=lambda each: (end_s(each) > impact_s - SAME_SPELL_S, end_s(each) - each[0].start_s))
    # A launch or a sharp turn can show for a moment, well before anything fails.
    episode = list(dropwhile(lambda each: _has_passed(each, episode), episode))
    early = [each for each in episode if each.start_s <= episode[0].start_s + SAME_CAUSE_S]
    return next((each for each in early if each.names_a_part), episode[0])


def _has_passed(finding: Symptom, episode: Sequence[Symptom]) -> bool:
    """Whether it is a mere symptom, and was over for some time before the next finding began."""
    later_s = [each.start_s for each in episode if each > finding]
    return not finding.names_a_part and bool(later_s) and min(later_s) > finding.end_s + SAME_CAUSE_S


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


def _wrong_ways(recording: Recording) -> Iterator[_Sign]:
    """A surface that is hard over also turns the aircraft against its command, but not in proportion to it."""
    if not is_fixed_wing(recording):
        return
    for surface, axis in (("aileron", "roll"), ("elevator", "pitch")):
        command, gyro = (recording.channels.get(name) for name in (f"{surface}_command", f"{axis}_rate_radps"))
        if command and gyro and len(command.t_s) and len(gyro.t_s):
            t_s, asked = command.t_s, command.values
            rate = np.interp(t_s + RESPONSE_LAG_S, gyro.t_s, gyro.values)
            is_against = (np.abs(asked) > FIRM_COMMAND) & (rate * np.sign(asked) < -FIRM_RATE_RADPS)
            for first, end in runs_of(is_against):
                near = slice(*t_s.searchsorted([t_s[first] - JUDGED_S, t_s[first] + JUDGED_S]))
                is_against[first:end] = _mirrors(rate[near], asked[near])
            text = f"the {surface} moves the aircraft the wrong way, as if reversed"
            yield _Sign(text, t_s, is_against, WRONG_WAY_S, names_a_part=True)


def _mirrors(response: np.ndarray, command: np.ndarray) -> bool:
    response, command = response - response.mean(), command - command.mean()
    return bool(-response @ command > MIRRORED * np.linalg.norm(response) * np.linalg.norm(command))


def _spells(sign: _Sign) -> list[Symptom]:
    edges = runs_of(sign.is_shown)
    spans_s = np.column_stack([sign.t_s[edges[:, 0]], sign.t_s[edges[:, 1] - 1]])
    found: list[Symptom] = []
    for start_s, end_s in spans_s[np.diff(spans_s)[:, 0] >= sign.least_s].tolist():
        if found and start_s - found[-1].end_s < SAME_SPELL_S:
            start_s = found.pop().start_s
        found.append(Symptom(start_s, end_s, sign.text, sign.names_a_part))
    return found
