"""A sensor's true rate, from when its samples arrive or from its own time stamps."""

from itertools import pairwise

import numpy as np


class RateMeter:
    """Measures the rate against our clock, one stretch of time after another, and so follows its drift.

    Buffers and busy processors make samples late, but never early. So the true rate is the slope of the line that
    supports the points (number, arrival time) from below: an edge of their convex hull.
    """

    def __init__(self) -> None:
        self._hull: list[tuple[float, float]] = []

    def restart(self) -> None:
        self._hull = []

    def add(self, number: float, at_s: float) -> None:
        if self._hull and number <= self._hull[-1][0]:
            self.restart()
        hull = self._hull
        while len(hull) > 1:
            (first, first_s), (last, last_s) = hull[-2:]
            if (last_s - first_s) * (number - first) < (at_s - first_s) * (last - first):
                break
            hull.pop()
        hull.append((number, at_s))

    @property
    def span_s(self) -> float:
        return self._hull[-1][1] - self._hull[0][1] if self._hull else 0.0

    @property
    def rate_hz(self) -> float | None:
        """From the edge that holds at the middle of the stretch."""
        for (first, first_s), (last, last_s) in pairwise(self._hull):
            if last_s > self._hull[0][1] + self.span_s / 2:
                return float((last - first) / (last_s - first_s))
        return None


def usual_step(stamps: np.ndarray) -> tuple[float, float] | None:
    """The mean step between a device's time stamps, and the longest that is no loss. None if they do not rise."""
    steps = np.diff(stamps)
    if not (steps > 0).any():
        return None
    long = float(np.quantile(steps[steps > 0], 0.9, method="lower"))  # a coarse clock repeats its stamps
    mean = float(steps[(steps >= 0) & (steps <= 1.5 * long)].mean())
    return mean, long + 0.6 * mean


def plain_rate_hz(measured_hz: float) -> float:
    """The round rate that a measurement stands for, if it is as close as can be measured."""
    round_hz = float(f"{measured_hz:.2g}")
    return round_hz if abs(measured_hz / round_hz - 1) < 0.003 else float(f"{measured_hz:.4g}")
