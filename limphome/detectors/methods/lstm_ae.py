"""`lstm-ae`: an autoencoder learns healthy windows of 30 samples, and rebuilds others badly.

Thirty raw samples are a fraction of one turn, in which imbalance cannot be seen. So where the shaft speed is
known, a window is one whole turn, averaged over the turns of a frame. Where it is not, the window is raw.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from limphome.detectors.detector import Detector
from limphome.detectors.networks import Network
from limphome.detectors.training import Training
from limphome.detectors.vibration.calibration import Calibration
from limphome.detectors.vibration.listener import LATEST_SAMPLES, Heard
from limphome.detectors.vibration.monitor import Describe, VibrationMonitor
from limphome.recordings import Recording

WINDOW = LATEST_SAMPLES
BATCH, BATCHES_AN_EPOCH = 64, 60
VALIDATION_WINDOWS = 1500
SCALE_POINTS = 12
# The paper's division of healthy data, here of each recording: the network's, Eq. 5's, and the threshold's.
TRAINING_UNTIL, VALIDATION_UNTIL = 0.25, 0.35


class Scales(NamedTuple):
    """Eq. 6's standard deviation of healthy windows, for each part and axis, at some speeds."""

    log_speeds: np.ndarray  # (parts, SCALE_POINTS)
    log_deviations: np.ndarray  # (parts, axes, SCALE_POINTS)

    def at(self, heard: Heard) -> np.ndarray:
        """The deviations (rows, axes). Beyond the speeds learnt they stay as at the nearest."""
        result = np.empty(heard.orders.shape[:2])
        for part, (log_speeds, by_axis) in enumerate(zip(*self, strict=True)):
            own = heard.part == part
            for axis, log_deviations in enumerate(by_axis):
                result[own, axis] = np.interp(np.log(heard.speed_hz[own]), log_speeds, log_deviations)
        return np.exp(result)


def fit(recordings: Sequence[Recording], training: Training, *, epochs: int = 20) -> Detector:
    from limphome.detectors.learning import train_network  # isort: skip (first: it tells how to get PyTorch)
    from limphome.detectors.methods.lstm_ae_network import LstmAutoencoder

    calibration = Calibration(recordings, training)
    healthy, position, hearing = calibration.healthy, calibration.position, calibration.hearing
    by_turn = hearing.speed_from != "nowhere"
    running = ~np.isnan(healthy.speed_hz)
    scales = _learn_scales(healthy.only(running), hearing.parts, by_turn)

    def sample(rows: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
        """Windows from these rows. A turn has no first sample, so each starts at a random angle."""
        heard = healthy.only(random.choice(rows, count))
        angles = np.multiply.outer(random.random((count, 1)), np.arange(1, heard.orders.shape[2] + 1))
        heard = heard._replace(orders=heard.orders * np.exp(2j * np.pi * angles))
        return _standard_windows(heard, scales, by_turn)[
            np.arange(count), random.integers(hearing.axes, size=count)
        ]

    training_rows = np.flatnonzero(running & (position < TRAINING_UNTIL))
    validation_rows = np.flatnonzero(running & (position >= TRAINING_UNTIL) & (position < VALIDATION_UNTIL))

    def epoch(random: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for batch in np.split(sample(training_rows, BATCH * BATCHES_AN_EPOCH, random), BATCHES_AN_EPOCH):
            yield batch, batch

    validation = sample(validation_rows, VALIDATION_WINDOWS, np.random.default_rng([training.seed, 1]))
    graph = train_network(LstmAutoencoder, epoch, (validation, validation), epochs=epochs, seed=training.seed)
    errors = np.abs(Network(graph)(validation) - validation).astype(float)
    covariance = np.cov(errors.T) + 1e-6 * np.eye(WINDOW)
    arrays = scales._asdict() | {
        "error_mean": errors.mean(axis=0),
        "error_precision": np.linalg.inv(covariance),
    }

    detector = calibration.detector(
        _describer(graph, arrays, by_turn), np.ones(hearing.axes), VALIDATION_UNTIL
    )
    return replace(detector, arrays=detector.arrays | arrays, networks={"autoencoder": graph})


def start(detector: Detector, runs: int) -> VibrationMonitor:
    by_turn = detector.settings["hearing"]["speed_from"] != "nowhere"
    return VibrationMonitor(
        detector, runs, _describer(detector.networks["autoencoder"], detector.arrays, by_turn)
    )


def anomaly_scores(errors: np.ndarray, mean: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Eq. 5 for each row of errors. Unlike a matrix product, einsum sums in one order whatever the batch."""
    return np.einsum("ri,ri->r", np.einsum("rj,ij->ri", errors - mean, precision), errors - mean)


def _describer(graph: bytes, arrays: dict[str, np.ndarray], by_turn: bool) -> Describe:
    network, scales = Network(graph), Scales(*(arrays[name] for name in Scales._fields))
    mean, precision = arrays["error_mean"], arrays["error_precision"]

    def describe(heard: Heard) -> np.ndarray:
        windows = _standard_windows(heard, scales, by_turn).reshape(-1, WINDOW)
        scores = anomaly_scores(np.abs(network(windows) - windows), mean, precision)
        return 0.5 * np.log(scores).reshape(len(heard.part), -1)

    return describe


def _windows(heard: Heard, by_turn: bool) -> np.ndarray:
    """Windows (rows, axes, WINDOW) about their means."""
    if by_turn:
        return np.fft.irfft(np.pad(heard.orders, ((0, 0), (0, 0), (1, 0))), WINDOW) * (WINDOW / 2)
    return heard.latest - heard.latest.mean(axis=2, keepdims=True)


def _standard_windows(heard: Heard, scales: Scales, by_turn: bool) -> np.ndarray:
    return (_windows(heard, by_turn) / scales.at(heard)[:, :, None]).astype(np.float32)


def _learn_scales(heard: Heard, parts: int, by_turn: bool) -> Scales:
    points = np.column_stack([np.log(heard.speed_hz), np.log(_windows(heard, by_turn).std(axis=2) + 1e-30)])
    medians = []
    for part in range(parts):
        own = points[heard.part == part]
        medians.append(
            [np.median(each, axis=0) for each in np.array_split(own[own[:, 0].argsort()], SCALE_POINTS)]
        )
    by_column = np.transpose(medians, (0, 2, 1))
    return Scales(by_column[:, 0], by_column[:, 1:])
