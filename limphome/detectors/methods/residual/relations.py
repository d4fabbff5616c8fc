"""The relations that healthy motion obeys: one measured quantity as a sum of terms with unknown coefficients.

Only their form comes from physics. A kind of vehicle writes them for a healthy vehicle, and says nothing of faults:
what a fault would do to them is found by evaluating them on altered readings and commands.
The measured side is the one that carries the noise, since noise in a term would bias its coefficient.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from limphome.health import Condition

Values = Mapping[str, np.ndarray]

POSITIONS = ("north_m", "east_m", "gps_altitude_m")
VELOCITIES = ("velocity_north_mps", "velocity_east_mps", "velocity_down_mps")


class CommandedPart(NamedTuple):
    """An actuator, as a detector's file records it."""

    name: str
    role: str
    channel: str

    @property
    def effectiveness(self) -> str:
        """The key, among the means, of the share of its force that it gives: 1, unless it is supposed weak."""
        return f"{self.name}.effectiveness"


class RoleTraits(NamedTuple):
    """What is known of all actuators of one role."""

    command_ending: str  # how a trace names its command
    usual_limits: tuple[float, float]  # of that command, where no vehicle file states them
    weak_below: float  # the share of its effect under which it is called weak
    doubts: Mapping[Condition, float]  # the faults that it can have, and the log-odds against each
    swaps_ends: bool = False  # whether, reversed, its range is turned round, as a throttle's is
    is_squared: bool = False  # whether its command n acts as n|n|, so that a block takes the root of that mean
    weak_above: float = 0.0  # with less of its effect, it is stuck at neutral


class NoiseShape(NamedTuple):
    """Shares of a residual's variance. The rest is white."""

    differenced: float  # as in the slope of a noisy reading, where it cancels from one block to the next
    slow: float  # what the relation leaves out, which lasts for `slow_s`
    slow_s: float = 2.0


MODEL_NOISE, SLOPE_NOISE = NoiseShape(0.0, 0.1), NoiseShape(0.9, 0.005)


@dataclass
class Relation:
    """`measured` is a sum of the `terms`, the `coupled` terms and the `driven` ones, each times a coefficient.

    Relations of one name are other forms of one law. Calibration keeps the first in which the actuators show.
    """

    name: str
    measured: np.ndarray
    terms: list[np.ndarray]
    driven: list[np.ndarray] = field(default_factory=list)  # the actuators' terms
    # Terms that move with those. Where the weather moves them too, both are learnt only from deliberate manoeuvres.
    coupled: list[np.ndarray] = field(default_factory=list)
    extremes: tuple[np.ndarray, ...] = ()  # those of its terms that few healthy runs show, and a fault makes large
    memory_s: float = 600.0  # how long its coefficients last
    noise: NoiseShape = MODEL_NOISE
    roughness: float = 0.08  # of how far each term has just moved: what the relation leaves out in a manoeuvre
    shows_steps: bool = False  # whether it measures the slope of a reading that cannot truly jump, such as a position
    holds: np.ndarray | None = None  # where it applies, if not everywhere
    strain: np.ndarray | None = None  # it is hardly trusted beyond the most of this that healthy runs showed

    @property
    def all_terms(self) -> list[np.ndarray]:
        return self.terms + self.coupled + self.driven


class RelationSet(NamedTuple):
    """The relations of one vehicle."""

    block_s: float
    sensors: dict[str, dict[str, float]]  # their channels, each with the size of a typical fault in it
    actuators: list[CommandedPart]
    roles: Mapping[str, RoleTraits]
    relations: Callable[[Values, Values], list[Relation]]  # from each channel's means and slopes
    angles: tuple[str, ...] = ()  # channels that wrap around
    highest_levels: tuple[float, float] = 2.8, 0.7  # of the quick and slow mean innovations that open a window
    alarm_level: float = 8.0  # the least log-likelihood that an alarm takes, at the default rate of false alarms
    conditions: tuple[str, ...] = ()  # further readings, which are taken on trust

    @property
    def readings(self) -> list[str]:
        return [name for names in self.sensors.values() for name in names] + list(self.conditions)

    @property
    def commands(self) -> list[str]:
        return [part.channel for part in self.actuators]

    @property
    def channels(self) -> list[str]:
        return self.readings + self.commands

    @property
    def targets(self) -> list[str]:
        return [*(part.name for part in self.actuators), *self.sensors]


class VehicleRelations(NamedTuple):
    """What a kind of vehicle brings to `residual`."""

    name: str
    roles: Mapping[str, RoleTraits]  # of the actuators that it models
    for_parts: Callable[[list[CommandedPart]], RelationSet]
    # From the parts and the channels at hand, the parts with the roles that the relations give them.
    recast: Callable[[list[CommandedPart], Sequence[str]], list[CommandedPart]] = lambda parts, channels: parts

    def parts_in(self, channels: Sequence[str]) -> list[CommandedPart]:
        """For recordings, which come with no vehicle file."""
        parts = [
            CommandedPart(channel.removesuffix(traits.command_ending), role, channel)
            for role, traits in self.roles.items()
            for channel in channels
            if channel.endswith(traits.command_ending)
        ]
        return self.recast(parts, channels)


def gps_channels(axes: int) -> dict[str, float]:
    return dict.fromkeys(POSITIONS[:axes], 10.0) | dict.fromkeys(VELOCITIES[:axes], 4.0)


def follows_its_rate(name: str, slope: np.ndarray, terms: list[np.ndarray]) -> Relation:
    """A reading's slope against another sensor's measure of that rate."""
    return Relation(name, slope, terms, noise=SLOPE_NOISE, roughness=0.03, shows_steps=True)


def gps_agrees_with_itself(mean: Values, slope: Values, axes: int) -> list[Relation]:
    """A position held between fixes lags, which the slope of the velocity makes up for."""
    pairs = list(zip(POSITIONS, VELOCITIES, strict=True))[:axes]
    return [follows_its_rate(place, slope[place], [mean[speed], slope[speed]]) for place, speed in pairs]
