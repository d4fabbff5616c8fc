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
from limphome.detectors.vibration.evidence import CONFIRMING_FRAMES, Describe, Frames, Framing, HealthyModel, confirmed
from limphome.detectors.vibration.mount import Mounts, learn_mounts, noise_in
from limphome.detectors.vibration.order_tracker import ROWS_AT_ONCE, SETTINGS_KEY, OrderFrames, joined, track_orders
from limphome.detectors.vibration.sensors import common_rate_hz, find_sensors
from limphome.detectors.vibration.speed_source import choose_settings
from limphome.detectors.vibration.sudden import SUDDEN_FRAMES
from limphome.recordings import Recording

FOLDS, MANY_GROUPS = 5, 20
LEAST_HELD_OUT_S = 5.0
# The next run may differ more than the held-out ones did, so each of CONFIRMING_FRAMES has a least threshold.
# They are lower for a measured speed, with which most healthy frames are no louder than usual and score zero.
# The last three are for SUDDEN_FRAMES.
LEAST_THRESHOLDS, LEAST_THRESHOLDS_MEASURED = (24.0, 8.0, 2.6, 8.0, 6.0, 5.0), (0.8, 0.3, 0.2)


class Calibration:
    """Training recordings, with their orders tracked. A method may learn from `healthy`, and then calls `detector`.

    Attributes:
        healthy: the orders outside labelled faults, a row for each frame and part.
        position: for each row, the share of its part's running time in its recording that has passed.
        mounts: what their noise tells, if they all ran steadily.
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

        tracked, noises = [], []
        with progress("Tracking orders", len(recordings)) as advance:
            for recording in recordings:
                samples = healthy_samples(recording, self._channels, self._units, rate_hz)
                tracked.append(track_orders(self.settings, samples))
                noises.append(noise_in(self.settings, samples, tracked[-1]))
                advance(1)
        self.healthy, self.mounts = joined(tracked), learn_mounts(noises)
        self._source = np.repeat(np.arange(len(tracked)), [len(each.part) for each in tracked])
        running = [np.cumsum(~np.isnan(self._by_part(each.speed_hz)), axis=0) for each in tracked]
        self.position = np.concatenate([count / (count[-1] + 1) for count in running]).ravel()
        self._require_running(self._by_part(self.healthy.speed_hz))

    def detector(
        self, describe: Describe, weights: np.ndarray, unused_from: float = 0.0, mounts: Mounts | None = None
    ) -> Detector:
        """The detector for these features and weights, from the rows at or past a `position`.

        If the features are the orders' amplitudes, the `mounts` let it judge other speeds, and decide sooner.
        """
        unused = np.where(self.position >= unused_from, self.healthy.speed_hz, np.nan)
        frames = self._frames(self.healthy._replace(speed_hz=unused), describe, weights, mounts)

        def held_out_by(split: np.ndarray) -> np.ndarray:
            """Scores, each against a model from the other sides of the `split`."""
            distances = np.full((2, len(split)), np.nan)
            for side in np.unique(split):
                out = split == side
                rest = HealthyModel.learnt(frames.only(~out), self._source[~out], weights, model.measured, mounts)
                distances[0, out], distances[1, out] = rest.distances(frames.only(out))
            return self._scores(distances[0], distances[1] if model.sudden else None)

        model = HealthyModel.learnt(frames, self._source, weights, self.settings.measured, mounts)
        held_out = held_out_by(folds(self._recordings, FOLDS)[self._source])
        if folds(self._recordings, MANY_GROUPS).max() + 1 < MANY_GROUPS:
            # A few other recordings may lack one's speed. Its own other half has it.
            held_out = np.fmax(held_out, held_out_by(self.position > (1 + unused_from) / 2))
        self._require_running(held_out[..., 0])
        if self._training.threshold == "precision-recall":
            faulty = self._faulty_scores(model, describe)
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
            arrays=model.arrays(),
        )

    def _frames(self, tracked: OrderFrames, describe: Describe, weights: np.ndarray, mounts: Mounts | None) -> Frames:
        """The frames that a monitor would have for these rows."""

        def in_pieces(rows: OrderFrames) -> np.ndarray:
            pieces = []
            with progress("Scoring", len(rows.part)) as advance:
                for start in range(0, len(rows.part), ROWS_AT_ONCE):
                    pieces.append(describe(rows.only(slice(start, start + ROWS_AT_ONCE))))
                    advance(len(pieces[-1]))
            return np.concatenate(pieces)

        return Framing(self.settings, 1, in_pieces, len(weights), mounts).extend(tracked)

    def _faulty_scores(self, model: HealthyModel, describe: Describe) -> list[np.ndarray]:
        """For each part, its scores in the stretches where it is labelled faulty."""
        found: list[list[np.ndarray]] = [[] for _ in self._sensors]
        for recording in filter(lambda each: each.faults, self._recordings):
            t_s, samples = conform(recording, self._channels, self._units, self.settings.rate_hz)
            for part, target in enumerate(self._sensors):
                faulty = labelled_faulty(recording, t_s, target if len(found) > 1 else None)
                tracked = track_orders(self.settings, samples * np.where(faulty, 1, np.nan))
                frames = self._frames(tracked, describe, model.weights, model.mounts)
                own = self._scores(*model.distances(frames))[:, part]
                found[part] += list(own[~np.isnan(own[:, 0])])
        scores = list(map(np.array, found))
        for target, each in zip(self._sensors, scores, strict=True):
            if not len(each):
                raise InputError(
                    f"The precision-recall threshold needs a labelled fault of '{target}' while it runs, and "
                    "these recordings have none. Label one in a manifest, or with --label."
                )
        return scores

    def _scores(self, smooth: np.ndarray, sudden: np.ndarray | None) -> np.ndarray:
        """(frames, parts, thresholds)."""
        scores = [
            confirmed(Recent(max(counts)).extend(self._by_part(distances)), counts)
            for distances, counts in ((smooth, CONFIRMING_FRAMES), (sudden, SUDDEN_FRAMES))
            if distances is not None
        ]
        return np.concatenate(scores).transpose(1, 2, 0)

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
    return np.fmax(_falling(levels), least[: len(levels)]).tolist()


def _for_precision_recall(held_out: np.ndarray, faulty: np.ndarray) -> list[float]:
    return _falling(list(map(thresholds.for_precision_recall, held_out.T, faulty.T)))


def _falling(levels: list[float]) -> list[float]:
    """More frames in a row never need a higher threshold."""
    return [float(level) for each in np.split(levels, [len(CONFIRMING_FRAMES)]) for level in np.fmin.accumulate(each)]
