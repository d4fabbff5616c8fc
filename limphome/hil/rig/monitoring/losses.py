"""Counting lost samples, and bridging a few."""

from collections import deque

import numpy as np

BELIEVABLE_S = 1.0  # a device's clock may jump this much further than ours; beyond that it has restarted
BRIDGED_S, BRIDGED_SHARE = 0.02, 0.02  # the most at once, and in the long run
RECENT_PIECES = 64


class LossCounter:
    """Tells from a device's marks, which are time stamps or counts, how many samples are missing before each."""

    def __init__(self, step: float, longest_step: float, runs_through_silence: bool) -> None:
        self._step, self._longest_step, self._runs_through_silence = step, longest_step, runs_through_silence
        self._mark, self._at_s = np.nan, np.nan

    def missing(self, marks: np.ndarray, at_s: float, rate_hz: float, after_silence: bool) -> np.ndarray:
        steps = marks - np.concatenate([[self._mark], marks[:-1]])
        due, self._mark, self._at_s = (at_s - self._at_s) * rate_hz, marks[-1], at_s
        missing = np.zeros(len(marks), int)
        if not after_silence and not (steps > self._longest_step).any():
            return missing
        is_believable = (steps >= 0) & (steps / self._step <= np.fmax(due, 0) + BELIEVABLE_S * rate_hz)
        is_loss = is_believable & (steps > self._longest_step)
        is_loss[1:] &= steps[:-1] >= 0  # a stamp that is out of line makes a step each way, and the first may be cut
        is_loss[:-1] &= steps[1:] >= 0
        missing[is_loss] = np.rint(steps[is_loss] / self._step) - 1
        if after_silence and due > 0 and not (self._runs_through_silence and is_believable[0]):
            missing[0] = max(0, round(due) - len(marks))
        return missing


class Bridge:
    """A hole blinds a detector for seconds, so short and rare losses are filled with the recent median.

    Repeating the last sample instead would add steps, which a detector can take for imbalance.
    """

    def __init__(self, rate_hz: float) -> None:
        self._most = self._allowance = max(1.0, BRIDGED_S * rate_hz)
        self._recent: deque[np.ndarray] = deque(maxlen=RECENT_PIECES)

    def extend(self, rows: np.ndarray, lost: int) -> np.ndarray:
        """The rows, after the `lost` ones before them if those can be filled in."""
        filling = []
        if 0 < lost <= self._allowance:
            recent = np.sort(np.concatenate(self._recent), axis=0)
            filling, self._allowance = [recent[len(recent) // 2]] * lost, self._allowance - lost
        self._recent.append(rows)
        self._allowance = min(self._most, self._allowance + BRIDGED_SHARE * len(rows))
        return np.vstack([*filling, rows]) if filling else rows
