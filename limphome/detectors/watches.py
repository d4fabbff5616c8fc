"""What the shaft and steering watches share: a compiled check of every sample, and the alarms that it raises."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from limphome.detectors.streaming import Alarm, Assessment
from limphome.health import Condition


def assess_samples(
    check: Callable[..., Any],
    parts: Any,
    health: np.ndarray,
    targets: Sequence[str],
    samples: np.ndarray,
    first_sample: int,
    rate_hz: float,
) -> Assessment:
    """`check` updates `parts` and `health`, and fills in each sample's score and any condition that it raises."""
    t_s = (first_sample + np.arange(1, samples.shape[2] + 1)) / rate_hz
    scores, raised = np.empty(samples.shape, np.float32), np.zeros(samples.shape, np.int8)
    check(parts, health, np.ascontiguousarray(samples), t_s, 1 / rate_hz, scores, raised)
    alarms = [
        Alarm(run, float(t_s[at]), targets[target], Condition(raised[run, target, at]))
        for run, at, target in (np.argwhere(raised.swapaxes(1, 2)).tolist() if raised.any() else ())
    ]
    return Assessment(t_s, scores, alarms)
