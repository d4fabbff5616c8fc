"""One run, before and after."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from limphome.dynamics.faults import Fault
from limphome.scenarios.external_code import SERIAL
from limphome.scenarios.scenario import Scenario


class Job(NamedTuple):
    """A variant of a scenario."""

    scenario: Scenario
    variant: str

    @property
    def faults(self) -> list[Fault]:
        return [] if self.variant == "healthy" else self.scenario.faults

    @property
    def is_watched(self) -> bool:
        return self.variant in ("healthy", "aided") and bool(self.scenario.detector)

    @property
    def is_on_rig(self) -> bool:
        """A rig can be in one state only, so it serves the judged variant. The others are simulated, to compare."""
        return self.scenario.rig is not None and self.variant == self.scenario.judged_variant

    @property
    def is_on_serial_device(self) -> bool:
        """Then it runs on the wall clock, and alone."""
        scenario = self.scenario
        names = [scenario.controller, *(scenario.detector if self.is_watched else ())]
        return any(name.startswith(SERIAL) for name in names)

    @property
    def is_live(self) -> bool:
        """Whether it takes in something outside, so that it cannot simply be run again."""
        return self.is_on_rig or self.is_on_serial_device or self.is_under_ardupilot

    @property
    def is_under_ardupilot(self) -> bool:
        return self.scenario.controller == "ardupilot"


class RunOptions(NamedTuple):
    """What the caller wants of a batch, beside its scores."""

    trace: bool = False
    vibration: bool = False
    folder: Path | None = None  # where the results go, for a part that has logs of its own to keep
    is_quiet: bool = False  # since the caller shows progress of its own
    advance: Callable[[float], None] = lambda share: None  # told each share of the work as it is done


class ScoreTrace(NamedTuple):
    """One detector's score for one part, where 1 is the threshold."""

    detector: str
    target: str
    t_s: np.ndarray
    scores: np.ndarray


@dataclass
class Outcome:
    """What came of a job. All but the scores are empty unless a trace or the vibration was asked for."""

    scores: dict[str, Any]
    trace: dict[str, np.ndarray]  # a value a tick
    vibration: dict[str, np.ndarray]  # simulated, at 1 kHz
    detector_scores: list[ScoreTrace] = field(default_factory=list)
    played: dict[str, tuple[np.ndarray, float]] = field(default_factory=dict)  # recorded vibration, and its rate
    events: list[tuple[float, str]] = field(default_factory=list)  # more lines for the timeline
    reached: list[tuple[float, int]] = field(default_factory=list)  # when each waypoint or item was done with
    tallies: dict[str, np.ndarray] = field(default_factory=dict)  # by score: the sum or extreme behind it, each tick
    false_alarms_s: list[float] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)  # what qualifies its scores
