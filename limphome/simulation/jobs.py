"""One run, before and after."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from limphome.dynamics.faults import Fault
from limphome.scenarios.scenario import Scenario
from limphome.simulation.monitors import ScoreTrace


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


class RunOptions(NamedTuple):
    """What the caller wants of a batch, beside its scores."""

    trace: bool = False
    vibration: bool = False
    folder: Path | None = None  # where the results go, for a runner that has logs of its own to keep
    is_quiet: bool = False  # since the caller shows progress of its own
    advance: Callable[[float], None] = lambda share: None  # told each share of the work as it is done


@dataclass
class Outcome:
    """What came of a job. All but the scores are empty unless a trace or the vibration was asked for."""

    scores: dict[str, Any]
    trace: dict[str, np.ndarray]  # a value a tick
    vibration: dict[str, np.ndarray]  # simulated, at 1 kHz
    detector_scores: list[ScoreTrace]
    played: dict[str, tuple[np.ndarray, float]] = field(default_factory=dict)  # recorded vibration, and its rate
    events: list[tuple[float, str]] = field(default_factory=list)  # more lines for the timeline
