"""The steady part of a recording, for feeding a simulated sensor in a loop."""

import numpy as np

from limphome.core.errors import InputError
from limphome.detectors.detector import Detector
from limphome.detectors.inputs import samples_for
from limphome.detectors.vibration.order_tracker import TrackerSettings, track_orders
from limphome.recordings import Recording
from limphome.recordings.clocks import runs_of

STEADY = 0.04  # how far the logarithm of the speed may stray from its median
STEADY_LEVEL = 0.6  # and that of the level
SHORTEST_S = 4.0  # joins must be rare enough for the running median to pass over them


def running_samples(detector: Detector, recording: Recording) -> np.ndarray:
    """The longest stretch of steady running, as `update` takes it: float32 (channels, samples)."""
    settings = TrackerSettings.of(detector)
    _, samples = samples_for(detector, recording)
    tracked = track_orders(settings, samples)
    running = ~np.isnan(tracked.speed_hz)
    steady = running.copy()
    if running.any():
        for values, tolerance in ((tracked.speed_hz, STEADY), (tracked.level, STEADY_LEVEL)):
            steady &= np.abs(np.log(values / np.median(values[running]))) < tolerance
    first, after = max(runs_of(steady.reshape(-1, settings.parts).all(axis=1)), key=np.ptp, default=(0, 0))
    # The ends of the outermost frames weigh little, so may already hold the run-up or the run-down.
    start, stop = (first + 1) * settings.hop, after * settings.hop - settings.window
    if stop - start < SHORTEST_S * settings.rate_hz:
        raise InputError(f"{recording.name} has no stretch of {SHORTEST_S:g} s in which the shaft runs steadily.")
    return samples[:, start:stop].copy()
