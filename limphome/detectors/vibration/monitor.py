"""From a frame's orders to an alarm that names the part."""

from collections.abc import Callable
from itertools import islice

import numpy as np

from limphome.detectors.coverage import Obstacle
from limphome.detectors.detector import Detector
from limphome.detectors.streaming import Assessment, Recent, latch
from limphome.detectors.vibration.baseline import BAND, FEATURES, LEVEL, SPEED, VibrationBaseline
from limphome.detectors.vibration.order_tracker import OrderFrames, OrderTracker, TrackerSettings, joined
from limphome.health import Condition, all_healthy

# An alarm needs so many frames in a row, with a threshold for each count. A knock or a step touches two
# frames, so loud damage is certain after three. Faint damage must outlast a line that wanders through.
CONFIRMING_FRAMES = (3, 10, 25)
# To withdraw an alarm takes so many frames under the lowest threshold, and under a share of the alarm's distance.
QUIET_FRAMES, QUIET_SHARE = 8, 0.1
TELLING_SPEED = 0.6  # of the lowest at which the damage showed
CROSSTALK = 0.5  # a part that shakes less than this share of another suspect only picks up that one's vibration
STEADY_FRAMES = 5  # a shaft that holds its speed for fewer is only passing through
IDLE_LEVEL = 0.25  # of the median level that was learnt
ROWS_AT_ONCE = 64  # enough to spread the cost of a call, and few enough for a network's memory

Describe = Callable[[OrderFrames], np.ndarray]  # a method's features, (rows, features), as logarithms of amplitudes


class VibrationMonitor:
    """The monitor of every vibration method, which differ only in how they `describe` a frame."""

    def __init__(self, detector: Detector, runs: int, describe: Describe) -> None:
        settings = TrackerSettings.of(detector)
        self.health = all_healthy(runs, len(detector.targets))
        self._targets, self._describe = detector.targets, describe
        self._tracker = OrderTracker(settings, runs)
        self._measured = settings.measured
        self._baseline = VibrationBaseline(*(detector.arrays[name] for name in VibrationBaseline._fields))
        self._weights = detector.arrays["weights"]
        shape = len(self._baseline.part), FEATURES + len(self._weights)
        if not self._baseline.centre.shape == self._baseline.spread.shape == shape:  # compiled code checks no index
            raise ValueError("the arrays of its baseline do not match")
        self._thresholds = np.array([detector.settings["thresholds"][target] for target in detector.targets])
        self._frames, self._distances = Recent(settings.smoothing), Recent(max(CONFIRMING_FRAMES))
        self._window_s, self._speeds = settings.window / settings.rate_hz, Recent(STEADY_FRAMES)
        self._loudest, self._slowest_hz = np.zeros(self.health.shape), np.full(self.health.shape, np.inf)  # in alarm
        self._blocks: list[tuple[tuple[float, ...], OrderFrames, np.ndarray]] = []  # of the last update

    def update(self, samples: np.ndarray) -> Assessment:
        times, scores, alarms = list[float](), [np.empty((0, *self.health.shape))], []
        frames, self._blocks = self._tracker.update(samples), []
        while block := list(islice(frames, max(1, ROWS_AT_ONCE // self.health.size))):
            block_s, tracked = zip(*block, strict=True)
            distances, is_off_level = self._distance(rows := joined(tracked))
            self._blocks.append((block_s, rows, is_off_level))
            recent = self._distances.extend(distances)
            shares = confirmed(recent) / self._thresholds
            scores.append(np.sqrt(np.fmax.reduce(shares, axis=-1)))  # so that it grows like an amplitude
            speeds_hz = rows.speed_hz.reshape(distances.shape)
            for t_s, is_over, each, speed_hz in zip(block_s, scores[-1] > 1, recent, speeds_hz, strict=True):
                if is_over.any():
                    alarms += latch(self.health, is_over, Condition.DAMAGED, t_s, self._targets)
                if self.health["condition"].any():
                    self._test_again(each, is_over, speed_hz)
            times += block_s
        return Assessment(np.array(times), np.concatenate(scores).transpose(1, 2, 0), alarms)

    def _test_again(self, recent: np.ndarray, is_over: np.ndarray, speed_hz: np.ndarray) -> None:
        """Withdraw an alarm whose vibration has plainly gone, at a speed at which it would still show."""
        loudness = recent[..., -CONFIRMING_FRAMES[0] :].min(axis=-1)
        self._loudest = np.where(is_over, np.fmax(self._loudest, loudness), self._loudest)
        self._slowest_hz = np.where(is_over, np.fmin(self._slowest_hz, speed_hz), self._slowest_hz)
        quiet = np.minimum(QUIET_SHARE * self._loudest, self._thresholds.min(axis=1))
        is_gone = (recent[..., -QUIET_FRAMES:].max(axis=-1) < quiet) & (speed_hz > TELLING_SPEED * self._slowest_hz)
        self.health[is_gone], self._loudest[is_gone], self._slowest_hz[is_gone] = 0, 0.0, np.inf

    def obstacles(self) -> np.ndarray:
        """A part that shakes though no shaft speed is found is not idle, unless that comes from a neighbour."""
        times_s, tracked, off_level = zip(*self._blocks, strict=True)
        shape, (part, speed_hz, level, *_) = (-1, *self.health.shape), joined(tracked)
        is_own = level.reshape(shape) >= CROSSTALK * np.fmax.reduce(level.reshape(shape), axis=2, keepdims=True)
        shakes = is_own.ravel() & (level > IDLE_LEVEL * np.exp(np.median(self._baseline.centre[:, LEVEL])))
        recent_hz = self._speeds.extend(speed_hz.reshape(shape))
        is_steady = np.ptp(np.log(recent_hz), axis=-1).ravel() < BAND / 2
        is_unlearnt = self._baseline.is_unlearnt(part, speed_hz)
        causes = {
            Obstacle.STARTING: np.repeat(np.concatenate(times_s) < self._window_s, self.health.size) & np.isnan(level),
            Obstacle.BAD_SIGNAL: np.isnan(level),
            Obstacle.IDLE: np.isnan(speed_hz) & ~shakes,
            Obstacle.UNSTEADY: is_unlearnt & ~is_steady,
            Obstacle.UNLEARNT_SPEED: is_unlearnt,
            Obstacle.UNLEARNT_LEVEL: np.concatenate(off_level),
        }
        return np.select(list(causes.values()), list(causes)).reshape(shape).transpose(1, 2, 0)

    def _distance(self, tracked: OrderFrames) -> tuple[np.ndarray, np.ndarray]:
        """The distances (frames, runs, parts), and for each row whether its level is implausible."""
        frames = frames_of(tracked, self._describe, len(self._weights))
        frames = smoothed(self._frames.extend(frames.reshape(-1, self.health.size, frames.shape[1]))).reshape(
            frames.shape
        )
        distances = self._baseline.distances(tracked.part, frames, self._weights, self._measured)
        is_off_level = np.isnan(distances) & ~np.isnan(frames[:, SPEED])
        distances = distances.reshape(-1, *self.health.shape)
        suspect = distances > self._thresholds.min(axis=1)
        if suspect.any():
            imbalance = np.abs(tracked.orders[:, :, 0]).max(axis=1).reshape(suspect.shape) * suspect
            distances[suspect & (imbalance < CROSSTALK * imbalance.max(axis=-1, keepdims=True))] = np.nan
        return distances, is_off_level


def frames_of(tracked: OrderFrames, describe: Describe, features: int) -> np.ndarray:
    """The rows that the baseline takes. Only running shafts are described; the other rows are NaN."""
    frames = np.full((len(tracked.part), FEATURES + features), np.nan)
    running = np.flatnonzero(~np.isnan(tracked.speed_hz))
    if len(running):
        tracked = tracked.only(running)
        frames[running, SPEED], frames[running, LEVEL] = np.log(tracked.speed_hz), np.log(tracked.level)
        frames[running, FEATURES:] = describe(tracked)
    return frames


def confirmed(recent: np.ndarray) -> np.ndarray:
    """From recent distances (..., frames), the least over each count of `CONFIRMING_FRAMES`: (..., counts)."""
    return np.stack([recent[..., -count:].min(axis=-1) for count in CONFIRMING_FRAMES], axis=-1)


def smoothed(recent: np.ndarray) -> np.ndarray:
    """The median of recent frames (..., columns, an odd number), or NaN unless the speed held steady."""
    if recent.shape[-1] == 1:
        return recent[..., 0]
    steady = np.ptp(recent[..., SPEED, :], axis=-1) < BAND
    return np.where(steady[..., None], np.sort(recent)[..., recent.shape[-1] // 2], np.nan)
