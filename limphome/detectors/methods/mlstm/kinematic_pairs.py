"""The pairs that the pre-trained networks read: how a sensor's readings jolt, and their gap from what others imply."""

from collections.abc import Sequence

import numpy as np

from limphome.detectors.detector import Detector
from limphome.detectors.flight.equations import SENSOR_CHANNELS, STEP_S
from limphome.detectors.flight.evidence import BEAT, TIMES_S, compressed, form_of, innovation_stream
from limphome.detectors.flight.innovations import RunningSums, Tail
from limphome.detectors.flight.windows import block_means
from limphome.detectors.methods.mlstm.sensor_faults import MISSING

WINDOW = 25  # beats
# For each pair, its sensor and the equations whose residuals make its gap.
PAIRS = (
    ("pitot", ("wind triangle",)),
    ("gps", ("position 0", "position 1")),
    ("gps", ("position 2",)),
    ("barometer", ("height",)),
    ("accelerometer", ("load",)),
    ("accelerometer", ("load along the field",)),
    ("gyro", ("turning 0", "turning 1", "turning 2")),
    ("magnetometer", ("field strength",)),
)
LEAST_SILENCE_S, SILENCE_MARGIN = 0.3, 2.0


class Readings:
    """What each channel's own samples show."""

    def __init__(self) -> None:
        self._tail, self._ages = Tail(2), RunningSums(np.inf)

    def add(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each sample: how many have come since the reading last changed, and its second difference."""
        changes = np.diff(self._tail.before(samples).astype(float), axis=-1)
        ages = self._ages.add(np.where(np.abs(changes[..., 1:]) > 0, np.nan, 1.0))[0]
        return np.nan_to_num(ages), np.nan_to_num(np.abs(np.diff(changes, axis=-1)))


def usual_readings(flights: Sequence[np.ndarray], rate_hz: float) -> dict[str, np.ndarray]:
    """Each channel's `longest_silence` and `usual_jolt` (channels, 1), from healthy samples (channels, samples)."""
    found = [
        np.stack(Readings().add(each[:, ~np.isnan(each).any(axis=0)]))
        for each in flights
        if np.isfinite(each).all(axis=0).any()
    ]
    ages, jolts = np.concatenate(found, axis=2)
    return {
        "longest_silence": np.maximum(SILENCE_MARGIN * ages.max(axis=1, keepdims=True), LEAST_SILENCE_S * rate_hz),
        "usual_jolt": np.maximum(np.quantile(jolts, 0.95, axis=1, keepdims=True), 1e-12),
    }


class KinematicPairs:
    """Two rows for each of `PAIRS`. All are NaN on the ground, and where every channel is missing."""

    def __init__(self, detector: Detector, runs: int) -> None:
        self._stream, self._readings, self._sums = (
            innovation_stream(detector, runs),
            Readings(),
            RunningSums(TIMES_S[1]),
        )
        self._block, self._arrays = detector.settings["block"], detector.arrays
        equations = list(form_of(detector).equations)
        self._channels = [np.isin(detector.channels, SENSOR_CHANNELS[sensor]) for sensor, _ in PAIRS]
        self._equations = [list(map(equations.index, names)) for _, names in PAIRS]

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        ages, jolts = self._readings.add(samples)
        is_silent = ages > self._arrays["longest_silence"]
        found = self._stream.update(block_means(np.where(is_silent, np.nan, samples), self._block))
        sums = self._sums.add(found.tempered.swapaxes(1, 2))[0, ..., BEAT - 1 :: BEAT]
        levels = np.nan_to_num(sums) * np.sqrt(2 * STEP_S / TIMES_S[1])
        by_beat = *samples.shape[:2], -1, BEAT * self._block
        jolts, is_silent = (
            each.reshape(by_beat).max(axis=3) for each in (jolts / self._arrays["usual_jolt"], is_silent)
        )
        rows = []
        for channels, equations in zip(self._channels, self._equations, strict=True):
            rows.append(
                np.where(is_silent[:, channels].any(axis=1), MISSING / 2, compressed(jolts[:, channels].max(axis=1)))
            )
            rows.append(compressed(np.sqrt(np.square(levels[:, equations]).sum(axis=1))))
        is_judged = found.signals["flying"][:, BEAT - 1 :: BEAT]
        return np.where(is_judged[:, None], np.stack(rows, axis=1), np.nan).astype(np.float32)
