"""A recording: named channels with units, each on its own clock, and fault labels."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Channel:
    """One signal. `t_s` counts from the recording's start and never decreases; both have shape (samples,)."""

    t_s: np.ndarray
    values: np.ndarray
    unit: str = ""


@dataclass(frozen=True)
class FaultLabel:
    """A fault that is known to be in a recording."""

    target: str
    kind: str
    onset_s: float = 0.0
    end_s: float | None = None


@dataclass(frozen=True)
class Recording:
    """What a log, a table or a simulated run holds."""

    channels: dict[str, Channel]
    source: str = ""
    faults: tuple[FaultLabel, ...] = field(default=())
