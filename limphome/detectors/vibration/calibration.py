"""Training a vibration method: the healthy baseline, and thresholds from frames held out of it."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from limphome.core.errors import InputError
from limphome.core.output import progress
from limphome.detectors import thresholds
from limphome.detectors.detector import Detector
from limphome.detectors.inputs import conform, unit_of
from limphome.detectors.streaming import Recent
from limphome.detectors.training import Training, folds, healthy_samples, labelled_faulty
from limphome.detectors.vibration.baseline import VibrationBaseline, learn_baseline
from limphome.detectors.vibration.monitor import (
    CONFIRMING_FRAMES,
    ROWS_AT_ONCE,
    Describe,
    confirmed,
    frames_of,
    smoothed,
)
from limphome.detectors.vibration.order_tracker import SETTINGS_KEY, OrderFrames, joined, track_orders
from limphome.detectors.vibration.sensors import common_rate_hz, find_sensors
from limphome.detectors.vibration.speed_source import choose_settings
from limphome.recordings import Recording

FOLDS, MANY_GROUPS = 5, 20
LEAST_HELD_OUT_S = 5.0
# The next run may differ more than the held-out ones did, so each of CONFIRMING_FRAMES has a least threshold.
# They are lower for a measured speed, with which most healthy frames are no louder than usual and score zero.
LEAST_THRESHOLDS, LEAST_THRESHOLDS_MEASURED = (24.0, 8.0, 2.6), (0.8, 0.3, 0.2)


class Calibration:
    """Training recordings, with their orders tracked. A method may learn from `healthy`, and then calls `detector`.

    Attributes:
        healthy: the orders outside labelled faults, a row for each frame and part.
        position: for each row, the share of its part's running time in its recording that has passed.
    """

    def __init__(self, recordings: Sequence[Recording], training: Training) -> None:
        if training.threshold == "paper":
            raise InputError("On vibration, the threshold's rule is false-alarms or precision-recall.")
        self._recordings, self._training = recordings, training
        self._sensors = find_sensors(recordings, training.channels)
        self._axes = [name for each in self._sensors.values() for name in each.axes]
        rate_hz = common_rate_hz(recordings, self._axes)
        self.settings, self._channels = choose_settings(recordings, list(self._sensors.values()), rate_hz)
        self._units = [unit_of(recordings[0], name) for name in self._channels]

        tracked = []
        with progress("Tracking orders", len(recordings)) as advance:
            for recording in recordings:
                samples = healthy_samples(recording, self._channels, self._units, rate_hz)
                tracked.append(track_orders(self.settings, samples))
                advance(1)
        self.healthy = joined(tracked)
        self._source = np.repeat(np.arange(len(tracked)), [len(each.part) for each in tracked])
        running = [np.cumsum(~np.isnan(self._by_part(each.speed_hz)), axis=0) for each in tracked]
        self.position = np.concatenate([count / (count[-1] + 1) for count in running]).ravel()
        self._require_running(self._by_part(self.healthy.speed_hz))

    def detector(self, describe: Describe, weights: np.ndarray, unused_from: float = 0.0) -> Detector:
        """The detector for these features and weights, from the rows at or past a `position`."""
        unused = np.where(self.position >= unused_from, self.healthy.speed_hz, np.nan)
        frames = self._frames(self.healthy._replace(speed_hz=unused), describe, weights)
        baseline = learn_baseline(self.healthy.part, frames, self._source, self.settings.measured)

        held_out = self._held_out(frames, weights, folds(self._recordings, FOLDS)[self._source])
        if folds(self._recordings, MANY_GROUPS).max() + 1 < MANY_GROUPS:
            # A few other recordings may lack one's speed. Its own other half has it.
            held_out = np.fmax(held_out, self._held_out(frames, weights, self.position > (1 + unused_from) / 2))
        self._require_running(held_out[..., 0])
        if self._training.threshold == "precision-recall":
            faulty = self._faulty_scores(baseline, describe, weights)
            levels = list(map(_for_precision_recall, held_out.swapaxes(0, 1), faulty))
        else:
            per_hour = self._training.false_alarms_per_hour / held_out[0].size
            least = LEAST_THRESHOLDS_MEASURED if self.settings.measured else LEAST_THRESHOLDS
            levels = [
                _for_false_alarm_rate(each, self.settings.hop_s, per_hour, least) for each in held_out.swapaxes(0, 1)
            ]
        return Detector(
            self._training.method,
            tuple(self._channels),
            tuple(self._units),
            self.settings.rate_hz,
            tuple(self._sensors),
            self._training.vehicle,
            settings={
                SETTINGS_KEY: asdict(self.settings),
                "full_rate": self._axes,
                "thresholds": dict(zip(self._sensors, levels, strict=True)),
                "held_out_s": round(float(np.sum(~np.isnan(held_out), axis=0).min()) * self.settings.hop_s, 1),
            },
            arrays=baseline._asdict() | {"weights": weights},
        )

    def _frames(self, tracked: OrderFrames, describe: Describe, weights: np.ndarray) -> np.ndarray:
        """The smoothed frames that a monitor would have for these rows."""
        pieces = []
        with progress("Scoring", len(tracked.part)) as advance:
            for start in range(0, len(tracked.part), ROWS_AT_ONCE):
                pieces.append(frames_of(tracked.only(slice(start, start + ROWS_AT_ONCE)), describe, len(weights)))
                advance(len(pieces[-1]))
        frames = np.concatenate(pieces)
        return smoothed(Recent(self.settings.smoothing).extend(self._by_part(frames))).reshape(frames.shape)

    def _held_out(self, frames: np.ndarray, weights: np.ndarray, split: np.ndarray) -> np.ndarray:
        """Scores (frames, parts, counts), each against a baseline from the other sides of the `split`."""
        distances = np.full(len(frames), np.nan)
        part = self.healthy.part
        for side in np.unique(split):
            out = split == side
            baseline = learn_baseline(part[~out], frames[~out], self._source[~out], self.settings.measured)
            distances[out] = baseline.distances(part[out], frames[out], weights, self.settings.measured)
        return self._confirmed(distances)

    def _faulty_scores(self, baseline: VibrationBaseline, describe: Describe, weights: np.ndarray) -> list[np.ndarray]:
        """For each part, its scores in the stretches where it is labelled faulty."""
        scores = [np.empty((0, len(CONFIRMING_FRAMES))) for _ in self._sensors]
        for recording in filter(lambda each: each.faults, self._recordings):
            t_s, samples = conform(recording, self._channels, self._units, self.settings.rate_hz)
            for part, target in enumerate(self._sensors):
                faulty = labelled_faulty(recording, t_s, target if len(scores) > 1 else None)
                tracked = track_orders(self.settings, samples * np.where(faulty, 1, np.nan))
                frames = self._frames(tracked, describe, weights)
                own = self._confirmed(baseline.distances(tracked.part, frames, weights, self.settings.measured))[
                    :, part
                ]
                scores[part] = np.vstack([scores[part], own[~np.isnan(own[:, 0])]])
        for target, each in zip(self._sensors, scores, strict=True):
            if not len(each):
                raise InputError(
                    f"The precision-recall threshold needs a labelled fault of '{target}' while it runs, and "
                    "these recordings have none. Label one in a manifest, or with --label."
                )
        return scores

    def _confirmed(self, distances: np.ndarray) -> np.ndarray:
        return confirmed(Recent(max(CONFIRMING_FRAMES)).extend(self._by_part(distances)))

    def _by_part(self, rows: np.ndarray) -> np.ndarray:
        return rows.reshape(-1, len(self._sensors), *rows.shape[1:])

    def _require_running(self, values: np.ndarray) -> None:
        for target, count in zip(self._sensors, np.sum(~np.isnan(values), axis=0), strict=True):
            if count * self.settings.hop_s < LEAST_HELD_OUT_S:
                raise InputError(
                    f"There is too little healthy running of '{target}' to learn from and set a threshold. "
                    "Record 20 s or more at each speed. Stretches that are idle, labelled faulty, missing, "
                    "frozen or clipped do not count."
                )


def _for_false_alarm_rate(held_out: np.ndarray, hop_s: float, per_hour: float, least: Sequence[float]) -> list[float]:
    levels = [thresholds.for_false_alarm_rate(scores, hop_s, per_hour) for scores in held_out.T]
    return np.maximum(np.fmin.accumulate(levels), least).tolist()


def _for_precision_recall(held_out: np.ndarray, faulty: np.ndarray) -> list[float]:
    return np.fmin.accumulate(list(map(thresholds.for_precision_recall, held_out.T, faulty.T))).tolist()
