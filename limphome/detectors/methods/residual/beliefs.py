"""What is believed of each part, and the room in which explanations are tried."""

from typing import NamedTuple

import numpy as np

from limphome.core.compiled import inline
from limphome.core.records import Record, Records
from limphome.detectors.methods.residual.fits import SignatureFit
from limphome.detectors.methods.residual.hypotheses import Hypothesis
from limphome.detectors.methods.residual.tables import RecordRows
from limphome.health import Condition, Health

MOST_FAULTS = 4  # in one explanation
CONDITIONS = len(Condition)


class PartState(Record):
    named: int  # a Condition that the relations have shown, which is never SUSPECT
    is_suspect: bool
    is_announced: bool  # whether its suspicion has raised an alarm
    is_fellow: bool  # whether it has been a suspect since before any part was named, so may share in the first fault
    suspect_s: float  # for how long it has been one
    clear_blocks: int  # for how many it has been the clear culprit
    support: float  # the log-likelihood that a fault of it gains
    estimate: float


class Beliefs(NamedTuple):
    """`level` is the support that an alarm takes. The rest is by run."""

    level: float
    hypotheses: Records[Hypothesis]
    is_nameable: np.ndarray  # (targets, conditions)
    actuators: int
    supposed: np.ndarray  # the hypotheses of the best explanation, or -1
    parts: RecordRows[PartState]
    health: Records[Health]


class Workspace(NamedTuple):
    """Working space for one run."""

    fit: SignatureFit
    chosen: np.ndarray
    leader: np.ndarray
    best: np.ndarray  # (targets, conditions): the score of the best explanation that says so
    totals: np.ndarray  # the best score of all, and the best of those that blame no new part


@inline
def cost_of_news(part: PartState, level: float) -> float:
    return level / 2 if part.is_announced else level
