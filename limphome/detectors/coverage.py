"""How much of a stream a detector could judge, and what kept it from judging the rest.

The absence of an alarm means "healthy" only for a part that was judged for long enough, and for nearly all of the
time in which it ran.
"""

from enum import IntEnum
from typing import Any, Protocol, runtime_checkable

import numpy as np

LEAST_JUDGED_S = 4.5  # from a vibration method's first score to its alarm for faint damage
MOST_BLIND_SHARE = 0.1  # of a part's running time, with a bad signal or outside what was learnt
MOST_UNJUDGED_SHARE = 0.5  # of its running time, for any reason


class Obstacle(IntEnum):
    """Why a decision tells nothing of a part."""

    NONE = 0
    STARTING = 1
    IDLE = 2
    NOT_CRUISING = 3
    UNSTEADY = 4
    UNLEARNT_SPEED = 5
    UNLEARNT_LEVEL = 6
    BAD_SIGNAL = 7


REASONS = {
    Obstacle.STARTING: "the detector was starting",
    Obstacle.IDLE: "it was stopped or idle",
    Obstacle.NOT_CRUISING: "it was flown by hand, taking off, landing or on the ground",
    Obstacle.UNSTEADY: "it was not running steadily, or not in a way that the detector can follow",
    Obstacle.UNLEARNT_SPEED: "its shaft speed was far from any that was learnt",
    Obstacle.UNLEARNT_LEVEL: "its vibration level was far from any that was learnt, as in another unit",
    Obstacle.BAD_SIGNAL: "a signal was missing, flat or clipped",
}


@runtime_checkable
class ExplainsItself(Protocol):
    """A monitor that knows what kept it from judging."""

    def obstacles(self) -> np.ndarray:
        """An `Obstacle` for each score of the last update, (runs, targets, decisions). Called once after each."""
        ...


class Coverage:
    """One part's time in a stream.

    Attributes:
        seconds: by `Obstacle`.
        bad_channels: those that were seen to be missing or flat.
    """

    def __init__(self) -> None:
        self.seconds = np.zeros(len(Obstacle))
        self.bad_channels: frozenset[str] = frozenset()

    @property
    def judged_s(self) -> float:
        return float(self.seconds[Obstacle.NONE])

    @property
    def unjudged_share(self) -> float:
        return 1 - self.judged_s / float(self.seconds.sum()) if self.judged_s else 1.0

    @property
    def is_enough(self) -> bool:
        unjudged_s, blind_s = (self.seconds[first:].sum() for first in (Obstacle.UNSTEADY, Obstacle.UNLEARNT_SPEED))
        running_s = self.judged_s + unjudged_s
        is_covered = blind_s <= MOST_BLIND_SHARE * running_s and unjudged_s <= MOST_UNJUDGED_SHARE * running_s
        return bool(is_covered) and self.judged_s >= LEAST_JUDGED_S

    def void(self, dead_channels: list[str]) -> None:
        """Take back what was judged on channels that turn out never to have worked."""
        self.bad_channels |= set(dead_channels)
        self.seconds[Obstacle.BAD_SIGNAL] += self.judged_s
        self.seconds[Obstacle.NONE] = 0.0

    def reason(self, obstacle: Obstacle) -> str:
        names = sorted(self.bad_channels) if obstacle == Obstacle.BAD_SIGNAL else []
        return REASONS[obstacle] + f" ({', '.join(names[:4])}{', …' * (len(names) > 4)})" * bool(names)

    def shares(self) -> dict[str, float]:
        """Each reason's share of the whole time, the largest first."""
        shares = {self.reason(each): self.seconds[each] / self.seconds.sum() for each in REASONS if self.seconds[each]}
        return {reason: round(float(shares[reason]), 3) for reason in sorted(shares, key=lambda each: -shares[each])}

    def explanation(self) -> str:
        """Why it is not enough."""
        causes = [f"{reason} ({share:.0%})" for reason, share in self.shares().items() if share >= 0.02]
        if self.seconds.sum() - self.seconds[Obstacle.STARTING] < LEAST_JUDGED_S or 0 < self.judged_s < LEAST_JUDGED_S:
            causes.insert(0, f"too short, with {self.judged_s:.1f} s judged where {LEAST_JUDGED_S:g} s are needed")
        return f"not judged for {self.unjudged_share:.0%} of the time: {'; '.join(causes)}"

    def summary(self) -> dict[str, Any]:
        return {
            "judged_s": round(self.judged_s, 1),
            "unjudged_share": round(self.unjudged_share, 3),
            "unjudged_reasons": self.shares(),
        }
