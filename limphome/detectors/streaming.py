"""The one way in which every detector runs: in the loop, on a log and on a rig."""

from typing import NamedTuple, Protocol

import numpy as np

from limphome.health import Condition


class Alarm(NamedTuple):
    """The moment at which a part of one run was found faulty."""

    run: int
    t_s: float
    target: str
    condition: Condition


class Assessment(NamedTuple):
    """What a monitor made of one chunk of samples."""

    t_s: np.ndarray  # (decisions,): when each decision was made, from the start of the stream
    scores: np.ndarray  # (runs, targets, decisions): over 1 is past the threshold; NaN tells nothing
    alarms: list[Alarm]


class Monitor(Protocol):
    """A detector at work on a batch of streams. Its results do not depend on chunk size or on the batch."""

    health: np.ndarray  # HEALTH records, (runs, targets): the present belief

    def update(self, samples: np.ndarray) -> Assessment:
        """Take the next float32 samples, (runs, channels, any length). NaN is a missing reading."""
        ...
