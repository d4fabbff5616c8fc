"""From a frame's orders to an alarm that names the part."""

from functools import reduce

import numpy as np

from limphome.detectors.coverage import Obstacle
from limphome.detectors.detector import Detector
from limphome.detectors.streaming import Assessment, Recent, latch
from limphome.detectors.vibration.baseline import BAND, LEVEL, SPEED
from limphome.detectors.vibration.evidence import CONFIRMING_FRAMES, Describe, Framing, HealthyModel, confirmed
from limphome.detectors.vibration.order_tracker import OrderFrames, OrderTracker, TrackerSettings, joined
from limphome.detectors.vibration.sudden import SUDDEN_FRAMES
from limphome.health import Condition, all_healthy

# To withdraw an alarm takes so many frames under the lowest threshold, and under a share of the alarm's distance.
QUIET_FRAMES, QUIET_SHARE = 8, 0.1
TELLING_SPEED = 0.6  # of the lowest at which the damage showed
CROSSTALK = 0.5  # a part that shakes less than this share of another suspect only picks up that one's vibration
STEADY_FRAMES = 5  # a shaft that holds its speed for fewer is only passing through
IDLE_LEVEL = 0.25  # of the median level that was learnt


class VibrationMonitor:
    """The monitor of every vibration method, which differ only in how they `describe` a frame."""

    def __init__(self, detector: Detector, runs: int, describe: Describe) -> None:
        settings = TrackerSettings.of(detector)
        self.health = all_healthy(runs, len(detector.targets))
        self._targets, self._tracker = detector.targets, OrderTracker(settings, runs)
        self._model = model = HealthyModel.from_arrays(detector.arrays, settings)
        self._framing = Framing(settings, runs, describe, len(model.weights), model.mounts)
        levels = np.array([detector.settings["thresholds"][target] for target in detector.targets]).T[:, None, None]
        self._thresholds, self._sudden_thresholds = np.split(levels, [len(CONFIRMING_FRAMES)])
        self._lowest = self._thresholds.min(axis=0).ravel()
        self._distances, self._sudden_distances = Recent(max(CONFIRMING_FRAMES)), Recent(max(SUDDEN_FRAMES))
        self._window_s, self._speeds = settings.window / settings.rate_hz, Recent(STEADY_FRAMES)
        self._loudest, self._slowest_hz = np.zeros(self.health.shape), np.full(self.health.shape, np.inf)  # in alarm
        self._blocks: list[tuple[list[float], OrderFrames, np.ndarray]] = []  # of the last update

    def update(self, samples: np.ndarray) -> Assessment:
        times, scores, alarms = list[float](), [np.empty((0, *self.health.shape))], []
        self._blocks = []
        for block_s, rows in self._tracker.update(samples):
            frames = self._framing.extend(rows)
            distances, sudden = self._model.distances(frames)
            self._blocks.append((block_s, rows, np.isnan(distances) & ~np.isnan(frames.smooth[:, SPEED])))
            recent = self._distances.extend(self._without_crosstalk(distances, rows))
            least = confirmed(recent)
            shares, loudness = np.fmax.reduce(least / self._thresholds), least[0]
            if sudden is not None:  # these few frames can prove damage, but cannot vouch for a part
                least = confirmed(self._sudden_distances.extend(self._without_crosstalk(sudden, rows)), SUDDEN_FRAMES)
                is_loud = (sudden_shares := np.fmax.reduce(least / self._sudden_thresholds)) > 1
                shares = np.where(is_loud, np.fmax(shares, sudden_shares), shares)
                loudness = np.where(is_loud, np.fmax(loudness, least[0]), loudness)
            scores.append(np.sqrt(shares))  # so that it grows like an amplitude
            is_over, speeds_hz = scores[-1] > 1, rows.speed_hz.reshape(shares.shape)
            if is_over.any() or self.health["condition"].any():
                for at, t_s in enumerate(block_s):
                    alarms += latch(self.health, is_over[at], Condition.DAMAGED, t_s, self._targets)
                    self._test_again(recent[at], loudness[at], is_over[at], speeds_hz[at])
            times += block_s
        return Assessment(np.array(times), np.concatenate(scores).transpose(1, 2, 0), alarms)

    def _test_again(self, recent: np.ndarray, loudness: np.ndarray, is_over: np.ndarray, speed_hz: np.ndarray) -> None:
        """Withdraw an alarm whose vibration has plainly gone, at a speed at which it would still show."""
        self._loudest = np.where(is_over, np.fmax(self._loudest, loudness), self._loudest)
        self._slowest_hz = np.where(is_over, np.fmin(self._slowest_hz, speed_hz), self._slowest_hz)
        quiet = np.minimum(QUIET_SHARE * self._loudest, self._lowest)
        is_gone = (recent[..., -QUIET_FRAMES:].max(axis=-1) < quiet) & (speed_hz > TELLING_SPEED * self._slowest_hz)
        is_gone &= ~is_over
        self.health[is_gone], self._loudest[is_gone], self._slowest_hz[is_gone] = 0, 0.0, np.inf

    def obstacles(self) -> np.ndarray:
        """A part that shakes though no shaft speed is found is not idle, unless that comes from a neighbour."""
        times_s, tracked, unfit = zip(*self._blocks, strict=True)
        shape, (part, speed_hz, level, *_) = (-1, *self.health.shape), joined(tracked)
        is_own = level.reshape(shape) >= CROSSTALK * np.fmax.reduce(level.reshape(shape), axis=2, keepdims=True)
        shakes = is_own.ravel() & (level > IDLE_LEVEL * np.exp(np.median(self._model.baseline.centre[:, LEVEL])))
        recent_hz = self._speeds.extend(speed_hz.reshape(shape))
        is_steady = np.ptp(np.log(recent_hz), axis=-1).ravel() < BAND / 2
        gaps = np.abs(self._model.baseline.steps(part, np.log(speed_hz))).min(axis=1, initial=np.inf)
        is_unlearnt = ~(gaps <= np.where(is_unfit := np.concatenate(unfit), BAND, self._model.reach))
        causes = {
            Obstacle.STARTING: np.repeat(np.concatenate(times_s) < self._window_s, self.health.size) & np.isnan(level),
            Obstacle.BAD_SIGNAL: np.isnan(level),
            Obstacle.IDLE: np.isnan(speed_hz) & ~shakes,
            Obstacle.UNSTEADY: is_unlearnt & ~is_steady,
            Obstacle.UNLEARNT_SPEED: is_unlearnt,
            Obstacle.UNLEARNT_LEVEL: is_unfit,
        }
        return np.select(list(causes.values()), list(causes)).reshape(shape).transpose(1, 2, 0)

    def _without_crosstalk(self, distances: np.ndarray, tracked: OrderFrames) -> np.ndarray:
        """The distances as (frames, runs, parts), with NaN for a part that only picks up another's vibration."""
        distances = distances.reshape(-1, *self.health.shape)
        suspect = distances > self._lowest
        if np.count_nonzero(suspect) > 1:
            imbalance = np.abs(tracked.orders[:, :, 0]).max(axis=1).reshape(suspect.shape) * suspect
            loudest = reduce(np.maximum, imbalance.T).T  # NumPy is slow along so short an axis
            distances[suspect & (imbalance < CROSSTALK * loudest[..., None])] = np.nan
        return distances
