"""The relations that healthy motion obeys: one measured quantity as a sum of terms with unknown coefficients.

Only their form comes from physics. A relation with no actuator in it can be upset by a sensor alone.
The measured side is the one that carries the noise, since noise in a term would bias its coefficient.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

Values = Mapping[str, np.ndarray]

POSITIONS = ("north_m", "east_m", "gps_altitude_m")
VELOCITIES = ("velocity_north_mps", "velocity_east_mps", "velocity_down_mps")


class CommandedPart(NamedTuple):
    """An actuator, as a detector's file records it."""

    name: str
    role: str
    channel: str


class ActuatorEffect(NamedTuple):
    """One way in which an actuator moves the vehicle: `lever` times `position`, and any `other` terms of its own."""

    part: str
    position: np.ndarray
    lever: np.ndarray | float = 1.0
    other: tuple[np.ndarray, ...] = ()
    can_stick: bool = True
    can_weaken: bool = True
    exponent: float = 1.0  # `position` is the command to this power


@dataclass
class Relation:
    """`memory_s` is how long its coefficients last. `sensors` are those that it reads."""

    sensors: tuple[str, ...]
    measured: np.ndarray
    terms: list[np.ndarray]
    effects: list[ActuatorEffect] = field(default_factory=list)
    coupled_terms: list[np.ndarray] = field(default_factory=list)  # more terms, learnt only when the effects are
    extremes: tuple[np.ndarray, ...] = ()  # those of its terms that few healthy runs show, and a fault makes large
    memory_s: float = 600.0
    margin: float = 1.1  # on its thresholds
    is_slope: bool = False  # whether it measures the slope of a position, or of a heading
    holds: np.ndarray | None = None  # where it applies, if not everywhere
    strain: np.ndarray | None = None  # it is not trusted beyond the most of this that healthy runs showed


class RelationSet(NamedTuple):
    """The relations of one vehicle."""

    block_s: float
    sensors: dict[str, tuple[str, ...]]  # their channels
    actuators: list[CommandedPart]
    relations: Callable[[Values, Values], list[Relation]]  # from each channel's means and slopes
    probes: bool  # whether a suspect can be tested by moving it
    learns_effects: bool = True  # as it goes. A boat holds its throttle so steady that a loss would be learnt
    roughness: float = 0.08  # of how far each term has just moved: what the relations leave out
    quietest: float = 1.0  # the least noise variance, as a share of that of a quiet calibration run
    smoothing_s: float = 0.0  # a lag on every channel alike, against waves
    gauges: tuple[str, ...] = ()  # sensors of one channel, whose faults look much like an engine's
    angles: tuple[str, ...] = ()  # channels that wrap around
    squared_roles: tuple[str, ...] = ()  # of actuators whose command n acts as n|n|

    @property
    def commands(self) -> list[str]:
        return [part.channel for part in self.actuators]

    @property
    def channels(self) -> list[str]:
        return [*(name for names in self.sensors.values() for name in names), *self.commands]


class VehicleRelations(NamedTuple):
    """What a kind of vehicle brings to `residual`."""

    name: str
    command_endings: dict[str, str]  # for each role of actuator that it models, how a trace names its command
    for_parts: Callable[[list[CommandedPart]], RelationSet]

    def parts_in(self, channels: Sequence[str]) -> list[CommandedPart]:
        """For recordings, which come with no vehicle file."""
        return [
            CommandedPart(channel.removesuffix(ending), role, channel)
            for role, ending in self.command_endings.items()
            for channel in channels
            if channel.endswith(ending)
        ]


def gps_agrees_with_itself(mean: Values, slope: Values, axes: int) -> list[Relation]:
    """A position held between fixes lags, which the slope of the velocity makes up for."""
    pairs = list(zip(POSITIONS, VELOCITIES, strict=True))[:axes]
    return [Relation(("gps",), slope[place], [mean[speed], slope[speed]], is_slope=True) for place, speed in pairs]
