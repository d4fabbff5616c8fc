"""Each actuator's command, from whichever channels a log has for it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from limphome.core.errors import InputError
from limphome.dynamics.evidence import FitTable
from limphome.dynamics.parts import Actuator, Vehicle
from limphome.hil.ardupilot.mapping import mapping_of
from limphome.recordings import Channel, Recording
from limphome.recordings.clocks import longest_step_s
from limphome.recordings.logs.outputs import SERVO_CHANNELS

HELD_FROM = 0.8  # samples a tick. A command logged so often is the loop's own, and is held; a slower log samples it
SHORTEST_GAP_S = 0.5
_AXES = {4: "aileron_command", 19: "elevator_command", 21: "rudder_command", 26: "rudder_command"}
_STAND_INS = {73: (70,), 74: (70,), 70: (73, 74), 26: (21,), 21: (26,)}  # by ArduPilot's SERVOn_FUNCTION


class CommandSource(NamedTuple):
    """Where one actuator's command comes from."""

    weights: dict[str, float]  # by channel
    is_share: bool  # of its travel, rather than in its own unit


def sources_in(recording: Recording, vehicle: Vehicle) -> list[CommandSource]:
    """A part's own channel, or else the autopilot's outputs, mixed as ArduPilot would for this vehicle."""
    names, found = recording.channels, []
    mapping = mapping_of(vehicle.kind)
    for slot, part in enumerate(vehicle.actuators):
        if own := [name for name in (part.command_channel, f"{part.name}.command") if name in names]:
            found.append(CommandSource({own[0]: 1.0}, own[0] != part.command_channel))
            continue
        weights: dict[str | None, float] = {}
        for function, share in zip(mapping.functions.values(), mapping.mixer(vehicle)[slot], strict=True):
            if share:
                name = next((each for each in _channels_for(function, part) if each in names), None)
                weights[name] = weights.get(name, 0.0) + float(share)
        if None in weights or not (weights or part.role == "surface"):  # a flap may stay where it is
            raise InputError(
                f"{recording.name} has no command for '{part.name}'. It needs a channel {part.command_channel}, or "
                f"{part.name}.command as a share of the travel, or the autopilot's servo outputs with their "
                "parameters. --columns FILE says which of its columns that is."
            )
        found.append(CommandSource({str(name): weight for name, weight in weights.items()}, True))
    return found


def _channels_for(function: int, part: Actuator) -> list[str]:
    """Best first. An engine on one side takes that side's throttle."""
    side = [73 if part.propeller.y_m < 0 else 74] if function == 70 and part.propeller and part.propeller.y_m else []
    outputs = [SERVO_CHANNELS[each] for each in (*side, function, *_STAND_INS.get(function, ()))]
    return outputs + ([_AXES.get(function, "throttle_command")] if function not in (73, 74) else [])


def over_ticks(channel: Channel, edges_s: np.ndarray) -> np.ndarray:
    """Its mean between each two edges, and NaN in a gap."""
    is_known = np.isfinite(channel.values)
    t_s, values, middles_s = (
        channel.t_s[is_known],
        channel.values[is_known].astype(float),
        edges_s[:-1] + np.diff(edges_s) / 2,
    )
    if len(t_s) < 2:
        return np.full(len(middles_s), np.nan)
    if (channel.rate_hz or 0) * (edges_s[1] - edges_s[0]) >= HELD_FROM:
        means = np.diff(np.interp(edges_s, t_s, np.r_[0, np.cumsum(values[:-1] * np.diff(t_s))])) / np.diff(edges_s)
    else:
        means = np.interp(middles_s, t_s, values)
    return np.where(is_covered(t_s, edges_s[:-1]) & is_covered(t_s, edges_s[1:]), means, np.nan)


def is_covered(t_s: np.ndarray, at_s: np.ndarray) -> np.ndarray:
    """Whether each time lies between samples, with no gap there."""
    is_short = np.diff(t_s) <= max(longest_step_s(t_s), SHORTEST_GAP_S)
    return np.r_[False, is_short, False][np.searchsorted(t_s, at_s, "right")]


def commands_from(
    logged: Mapping[str, np.ndarray], sources: list[CommandSource], vehicle: Vehicle, reading: FitTable
) -> np.ndarray:
    """(ticks, actuators), in the actuators' units."""
    logged = dict(logged)
    for one, other in reading.swapped:
        if one in logged and other in logged:
            logged[one], logged[other] = logged[other], logged[one]
    commands = np.zeros((len(next(iter(logged.values()))), len(sources)))
    for slot, (part, source) in enumerate(zip(vehicle.actuators, sources, strict=True)):
        for name, weight in source.weights.items():
            commands[:, slot] += weight * (part.mirror - logged[name] if name in reading.reversed else logged[name])
        if source.is_share:
            level, exponent = commands[:, slot], reading.output_exponent if part.role == "thruster" else 1.0
            commands[:, slot] = np.where(level > 0, part.high, part.low) * np.minimum(np.abs(level), 1.0) ** exponent
    return commands
