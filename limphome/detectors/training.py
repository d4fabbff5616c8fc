"""From recordings to a detector: what every method is asked, and which samples it may take as healthy."""

import inspect
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from limphome.core.errors import InputError, suggest
from limphome.detectors.detector import Detector
from limphome.detectors.inputs import conform
from limphome.detectors.methods import implementation
from limphome.recordings import Recording

if TYPE_CHECKING:
    from limphome.detectors.methods.residual.relations import VehicleRelations
    from limphome.dynamics.parts import Actuator, Sensor

FALSE_ALARMS_PER_HOUR = 0.05
DOUBTFUL_S = 1.0  # a label may lag its fault, so this long before an onset is not learnt as healthy
THRESHOLD_RULES = ("false-alarms", "precision-recall", "paper")


@dataclass(frozen=True)
class Training:
    """What the user asks of any method. The fields are those of `fit`."""

    method: str
    channels: tuple[str, ...]
    false_alarms_per_hour: float
    threshold: str
    seed: int
    vehicle: str
    rate_is_stated: bool = False  # whether the user gave the false-alarm rate, or it is the default
    relations: "VehicleRelations | None" = None
    actuators: tuple["Actuator", ...] = ()
    sensors: tuple["Sensor", ...] = ()

    def __post_init__(self) -> None:
        if not 0 < self.false_alarms_per_hour < math.inf:
            raise InputError(f"False alarms an hour must be above 0, not {self.false_alarms_per_hour:g}.")
        if self.threshold not in THRESHOLD_RULES:
            raise InputError(
                f"There is no threshold rule '{self.threshold}'. {suggest(self.threshold, THRESHOLD_RULES)}"
            )
        check_seed(self.seed)

    def false_alarm_rate(self, for_logs: float) -> float:
        """An hour. Logs are too short to vouch for the default, so a method has a default of its own for them."""
        return self.false_alarms_per_hour if self.rate_is_stated or self.vehicle else for_logs


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise InputError(f"The seed must be from 0 to {2**32 - 1}, not {seed}.")


def fit(
    method: str,
    recordings: Iterable[Recording],
    *,
    channels: Sequence[str] | None = None,
    false_alarms_per_hour: float | None = None,
    threshold: str = THRESHOLD_RULES[0],
    seed: int = 0,
    vehicle: str = "",
    relations: "VehicleRelations | None" = None,
    actuators: Sequence["Actuator"] = (),
    sensors: Sequence["Sensor"] = (),
    **options: Any,
) -> Detector:
    """Train a detector. Stretches with a fault label are never learnt as healthy.

    Args:
        method: a name in `METHODS`, or your own as "module:NAME".
        channels: the channels to watch, where `*` stands for any text. By default the method chooses.
        false_alarms_per_hour: what the threshold may cost, over all targets, in an hour of healthy running.
            By default `FALSE_ALARMS_PER_HOUR`, though methods for real flights allow more.
        threshold: "false-alarms" sets it from that rate; "precision-recall" from the labelled faults;
            "paper" as the paper of a method for flight channels does.
        vehicle: kept in the detector, to tell which simulated vehicle it belongs to.
        relations, actuators, sensors: those of the vehicle's kind and of the nominal vehicle, if on a scenario.
            The detector then reads each command within its actuator's limits.
        options: the method's own.
    """
    fit_method = implementation(method).fit
    known = list(inspect.signature(fit_method).parameters)[2:]
    for name in options:
        if name not in known:
            raise InputError(f"The method {method} has no option '{name}'. {suggest(name, known)}")
    recordings = list(recordings)
    if not recordings:
        raise InputError("There are no recordings to train on.")
    chosen = dict.fromkeys(name for each in recordings for name in each.select(channels or ()).channels)
    per_hour = FALSE_ALARMS_PER_HOUR if false_alarms_per_hour is None else false_alarms_per_hour
    is_stated = false_alarms_per_hour is not None
    training = Training(
        method,
        tuple(chosen),
        per_hour,
        threshold,
        seed,
        vehicle,
        is_stated,
        relations,
        tuple(actuators),
        tuple(sensors),
    )
    detector = fit_method(recordings, training, **options)
    return detector.limited_to(actuators) if actuators else detector


def labelled_faulty(recording: Recording, t_s: np.ndarray, target: str | None = None) -> np.ndarray:
    """Which of the rising times lie in a labelled fault: any fault, or one that names `target` or names no part."""
    faulty = np.zeros(len(t_s), bool)
    for fault in recording.faults:
        if target is None or fault.target in ("", target):
            end = None if fault.end_s is None else t_s.searchsorted(fault.end_s, "right")
            faulty[t_s.searchsorted(fault.onset_s) : end] = True
    return faulty


def folds(recordings: Sequence[Recording], count: int) -> np.ndarray:
    """A fold for each recording, the same for all of one group. There may be fewer folds than `count`."""
    numbers: dict[str | int, int] = {}
    groups = [each.group or index for index, each in enumerate(recordings)]
    return np.array([numbers.setdefault(group, len(numbers)) % count for group in groups])


def healthy_samples(recording: Recording, channels: Sequence[str], units: Sequence[str], rate_hz: float) -> np.ndarray:
    """Float32 (channels, samples), with NaN throughout every labelled fault: one part's shakes them all."""
    t_s, samples = conform(recording, channels, units, rate_hz)
    early = tuple(replace(fault, onset_s=fault.onset_s - DOUBTFUL_S) for fault in recording.faults)
    samples[:, labelled_faulty(replace(recording, faults=early), t_s)] = np.nan
    return samples
