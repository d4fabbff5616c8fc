"""Telling a frozen or clipped accelerometer from a shaking one."""

import math
from collections.abc import Sequence

import numpy as np

from limphome.hil.rig.monitoring.journal import Journal

STRETCH_S, FEWEST_SAMPLES = 0.2, 60
CLIPPED_SHARE = 0.1  # of a stretch's samples, on its least or its greatest value
CLIPPED_STEPS = 32  # a sensor at rest wavers over fewer of its steps than this, and may sit on the outermost


class SensorChecks:
    """Examines the `axes` among some channels a stretch at a time, however the samples are split."""

    def __init__(self, names: Sequence[str], axes: Sequence[int], rate_hz: float, journal: Journal) -> None:
        self._names, self._axes, self._rate_hz, self._journal = names, axes, rate_hz, journal
        self._stretch = np.empty((len(names), max(FEWEST_SAMPLES, round(STRETCH_S * rate_hz))), np.float32)
        self._filled = 0
        self._steps = dict.fromkeys(axes, math.inf)
        self._faulty: list[int] = []

    def screen(self, first: int, samples: np.ndarray) -> None:
        """In `samples` (channels, any), blank each axis for as long as its last stretch was faulty."""
        start, length = 0, self._stretch.shape[1]
        while start < samples.shape[1]:
            piece = samples[:, start : start + length - self._filled]
            self._stretch[:, self._filled :][:, : piece.shape[1]] = piece
            if self._faulty:
                piece[self._faulty] = np.nan
            start, self._filled = start + piece.shape[1], (self._filled + piece.shape[1]) % length
            if not self._filled:
                faults = {axis: self._fault(axis) for axis in self._axes}
                self._faulty = [axis for axis, fault in faults.items() if fault]
                for axis, fault in faults.items():
                    self._journal.set_fault((first + start) / self._rate_hz, self._names[axis], fault)

    def _fault(self, axis: int) -> str | None:
        values = np.sort(self._stretch[axis])
        if np.isnan(values[-1]):
            return "unreadable" if np.isnan(values[len(values) // 2]) else None
        if values[0] == values[-1]:
            return "frozen"
        steps = values[1:] - values[:-1]
        self._steps[axis] = min(self._steps[axis], float(steps[steps > 0].min()))
        on_the_rails = np.count_nonzero((values == values[0]) | (values == values[-1])) / len(values)
        is_wide = values[-1] - values[0] > CLIPPED_STEPS * self._steps[axis]
        return "clipped" if is_wide and on_the_rails > CLIPPED_SHARE else None
