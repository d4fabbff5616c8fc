"""From tracked orders to the distances that thresholds apply to, alike in training and in a monitor."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Self

import numpy as np

from limphome.detectors.streaming import Recent
from limphome.detectors.vibration.baseline import BAND, FEATURES, SPEED, VibrationBaseline, learn_baseline
from limphome.detectors.vibration.carried import REACH, carried_distances
from limphome.detectors.vibration.mount import Mounts
from limphome.detectors.vibration.order_tracker import OrderFrames, TrackerSettings
from limphome.detectors.vibration.sudden import SuddenFrames, sudden_distances, sudden_frames
from limphome.detectors.vibration.tracking import ORDERS

# An alarm needs so many frames in a row, with a threshold for each count. A knock or a step touches two
# frames, so loud damage is certain after three. Faint damage must outlast a line that wanders through.
CONFIRMING_FRAMES = (3, 10, 25)
MOST_SWING = 0.12  # in a frame that is learnt from: smeared lines would blur the patterns, and hide faint damage
SETTLED = 0.03  # of log speed: a speed from the signal that is so near the last frame's is no accident

Describe = Callable[[OrderFrames], np.ndarray]  # a method's features, axis by axis, as logarithms of amplitudes


class Frames(NamedTuple):
    """A row for each frame of a part. Where the speed is NaN, the rest means nothing."""

    part: np.ndarray
    swing: np.ndarray
    smooth: np.ndarray  # for the baseline. With no tachometer, the median of the last few at a steady speed
    ceilings: np.ndarray  # (rows, features): the logarithm of each line over the noise about it
    sudden: SuddenFrames | None

    def only(self, rows: np.ndarray) -> "Frames":
        sudden = self.sudden and SuddenFrames(*(each[rows] for each in self.sudden))
        return Frames(self.part[rows], self.swing[rows], self.smooth[rows], self.ceilings[rows], sudden)


class Framing:
    """Turns a stream of tracked orders into `Frames`."""

    def __init__(
        self, settings: TrackerSettings, runs: int, describe: Describe, features: int, mounts: Mounts | None
    ) -> None:
        self._settings, self._rows, self._describe, self._features = settings, runs * settings.parts, describe, features
        self._mounts, self._recent = mounts, Recent(settings.smoothing)

    def extend(self, tracked: OrderFrames) -> Frames:
        rows = len(tracked.part)
        frames = np.column_stack([np.log(tracked.speed_hz), np.log(tracked.level), self._describe(tracked)])
        if self._settings.measured:
            ceilings = tracked.clearance[:, :, : self._features // self._settings.axes].reshape(rows, -1)
            return Frames(tracked.part, tracked.swing, frames, np.ascontiguousarray(ceilings), None)

        recent = self._recent.extend(frames.reshape(-1, self._rows, frames.shape[1]))
        speeds = recent[..., SPEED, :].reshape(rows, -1)
        smooth = np.sort(recent)[..., recent.shape[-1] // 2].reshape(frames.shape)
        smooth[~(np.ptp(speeds, axis=1) < BAND)] = np.nan
        is_settled = np.abs(speeds[:, -1] - speeds[:, -2]) < SETTLED
        sudden = self._mounts and sudden_frames(tracked, self._mounts.quiet_axes, is_settled)
        return Frames(tracked.part, tracked.swing, smooth, np.full((rows, self._features), np.inf, np.float32), sudden)


class HealthyModel(NamedTuple):
    """All that a detector knows of healthy vibration. Only `orders` knows its `mounts`, and what rests on them."""

    baseline: VibrationBaseline
    weights: np.ndarray
    measured: bool
    mounts: Mounts | None
    sudden: VibrationBaseline | None

    @classmethod
    def learnt(
        cls, frames: Frames, source: np.ndarray, weights: np.ndarray, measured: bool, mounts: Mounts | None
    ) -> Self:
        """`source` is the number of each row's recording."""
        frames, source = frames.only(is_calm := frames.swing < MOST_SWING), source[is_calm]
        sudden = frames.sudden and learn_baseline(frames.part, frames.sudden.whole, source, measured)
        return cls(learn_baseline(frames.part, frames.smooth, source, measured), weights, measured, mounts, sudden)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], settings: TrackerSettings) -> Self:
        """Those of a file, whose shapes are checked: compiled code checks no index."""

        def baseline(prefix: str, features: int) -> VibrationBaseline:
            part, centre, spread = (arrays[prefix + name] for name in VibrationBaseline._fields)
            if not centre.shape == spread.shape == (len(part), FEATURES + features):
                raise ValueError("the arrays of its baseline do not match")
            return VibrationBaseline(part, centre, spread).in_order()

        mounts = Mounts(*(arrays[name] for name in Mounts._fields)) if "floor" in arrays else None
        parts, axes, weights = settings.parts, settings.axes, arrays["weights"]
        if weights.shape not in ((axes,), (axes * ORDERS,)):
            raise ValueError("its weights do not match its axes")
        if mounts and (mounts.floor.shape[::2], mounts.quiet_axes.shape) != ((parts, axes), (parts, axes, axes)):
            raise ValueError("the arrays of its mounts do not match")
        sudden = baseline("sudden_", axes) if mounts and not settings.measured else None
        return cls(baseline("", len(weights)), weights, settings.measured, mounts, sudden)

    def arrays(self) -> dict[str, np.ndarray]:
        sudden = {f"sudden_{name}": each for name, each in self.sudden._asdict().items()} if self.sudden else {}
        mounts = self.mounts._asdict() if self.mounts else {}
        return self.baseline._asdict() | {"weights": self.weights} | mounts | sudden

    @property
    def reach(self) -> float:
        """How far from a pattern's, in log speed, a part can be judged."""
        return REACH if self.mounts else BAND

    def distances(self, frames: Frames) -> tuple[np.ndarray, np.ndarray | None]:
        """Those of the smooth rows, and of the sudden ones."""
        part, swing, smooth, ceilings, _ = frames
        distances, gaps = self.baseline.distances(part, smooth, ceilings, self.weights, self.measured)
        if self.mounts and (is_carried := (gaps > BAND) & (gaps <= REACH) & (swing < MOST_SWING)).any():
            own = part[is_carried], smooth[is_carried], ceilings[is_carried]
            distances[is_carried] = carried_distances(self.baseline, self.mounts.floor, *own, self.measured)
        return distances, sudden_distances(self.sudden, part, frames.sudden) if self.sudden and frames.sudden else None


def confirmed(recent: np.ndarray, counts: tuple[int, ...] = CONFIRMING_FRAMES) -> np.ndarray:
    """From recent distances (..., frames), the least over each of the counts: (counts, ...)."""
    return np.array([recent[..., -count:].min(axis=-1) for count in counts])
