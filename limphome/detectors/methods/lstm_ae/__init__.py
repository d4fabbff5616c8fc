"""`lstm-ae`: an autoencoder learns healthy windows of 30 samples, and rebuilds others badly.

Thirty raw samples are a fraction of one turn, in which imbalance cannot be seen. So where the shaft speed is
known, a window is the mount's displacement through one whole turn, averaged over the turns of a frame. Where
it is not, the window is raw. On flight channels it is instead the baseline of the `cae-svdd` paper.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from limphome.detectors.detector import Detector
from limphome.detectors.methods import implementation
from limphome.detectors.networks import Network
from limphome.detectors.streaming import Monitor
from limphome.detectors.training import Training
from limphome.detectors.vibration.calibration import Calibration
from limphome.detectors.vibration.evidence import Describe
from limphome.detectors.vibration.monitor import VibrationMonitor
from limphome.detectors.vibration.order_tracker import LATEST_SAMPLES, OrderFrames, TrackerSettings
from limphome.detectors.vibration.tracking import ORDERS
from limphome.recordings import Recording

WINDOW = LATEST_SAMPLES
BATCH, BATCHES_AN_EPOCH = 32, 100
VALIDATION_WINDOWS = 1500
SHRINKAGE = 0.1  # of the errors' covariance towards a sphere, as 30 samples hold only a few orders
FAINT_VARIANCE = 0.25  # of a window, where a healthy one has about 1
MARGINS = (1.45, 0.4, 0.25)  # the least threshold for each count of frames, as a share of the first one fitted
SCALE_POINTS, SCALE_REACH = 16, 0.1  # the reach is in log speed
# The paper's division of healthy data, here of each recording: the network's, Eq. 5's, and the threshold's.
TRAINING_UNTIL, VALIDATION_UNTIL = 0.2, 0.3


class Scales(NamedTuple):
    """Eq. 6's standard deviation of healthy windows, for each part and axis, at some speeds."""

    log_speeds: np.ndarray  # (parts, SCALE_POINTS)
    log_deviations: np.ndarray  # (parts, axes, SCALE_POINTS)

    def at(self, tracked: OrderFrames) -> np.ndarray:
        """The deviations (rows, axes, 1). Beyond the speeds learnt they stay as at the nearest."""
        result = np.empty(tracked.orders.shape[:2])
        for part, (log_speeds, by_axis) in enumerate(zip(*self, strict=True)):
            own = tracked.part == part
            for axis, log_deviations in enumerate(by_axis):
                result[own, axis] = np.interp(np.log(tracked.speed_hz[own]), log_speeds, log_deviations)
        return np.exp(result)[:, :, None]


def fit(recordings: Sequence[Recording], training: Training, *, epochs: int = 12) -> Detector:
    if _is_of_flight(recordings[0], training):
        return implementation("cae-svdd").fit(recordings, training, epochs=epochs)
    from limphome.detectors.learning import torch, train_network  # first, since it tells how to get PyTorch
    from limphome.detectors.methods.lstm_ae.network import LstmAutoencoder

    calibration = Calibration(recordings, training)
    settings, running = calibration.settings, ~np.isnan(calibration.healthy.speed_hz)
    tracked, position = calibration.healthy.only(running), calibration.position[running]
    scales = _learn_scales(tracked, settings)
    windows = (windows_of(tracked, settings) / scales.at(tracked)).astype(np.float32)
    for_training = windows[position < TRAINING_UNTIL].reshape(-1, WINDOW)
    validation = windows[(position >= TRAINING_UNTIL) & (position < VALIDATION_UNTIL)].reshape(-1, WINDOW)
    validation = validation[:: -(-len(validation) // VALIDATION_WINDOWS)]

    def epoch(random: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return ((batch, batch) for batch in random.choice(for_training, (BATCHES_AN_EPOCH, BATCH)))

    loss = torch.nn.functional.huber_loss
    graph = train_network(LstmAutoencoder, epoch, (validation, validation), loss, epochs, training.seed)
    errors = (Network(graph)(validation) - validation).astype(float)
    covariance = np.cov(errors.T) + SHRINKAGE * errors.var(axis=0).mean() * np.eye(WINDOW)
    arrays = scales._asdict() | {
        "error_mean": errors.mean(axis=0),
        "error_precision": np.linalg.inv(covariance),
    }

    detector = calibration.detector(_describer(graph, arrays, settings), np.ones(settings.axes), VALIDATION_UNTIL)
    if settings.measured and training.threshold == "false-alarms":
        detector.settings["thresholds"] = _with_margin(detector.settings["thresholds"])
    return replace(detector, arrays=detector.arrays | arrays, networks={"autoencoder": graph})


def start(detector: Detector, runs: int) -> Monitor:
    if "residuals" in detector.networks:
        return implementation("cae-svdd").start(detector, runs)
    settings = TrackerSettings.of(detector)
    return VibrationMonitor(detector, runs, _describer(detector.networks["autoencoder"], detector.arrays, settings))


def windows_of(tracked: OrderFrames, settings: TrackerSettings) -> np.ndarray:
    """Windows (rows, axes, WINDOW) about their means. A turn starts at the crest of the first order."""
    if settings.speed_from == "nowhere":
        return tracked.latest - tracked.latest.mean(axis=2, keepdims=True)
    crest = np.angle(tracked.orders[:, settings.speed_axis, 0])[:, None, None]
    spectrum = np.zeros((len(crest), settings.axes, ORDERS + 1), complex)
    spectrum[:, :, 1:] = tracked.orders * settings.order_weights * np.exp(-1j * crest * np.arange(1, ORDERS + 1))
    return np.fft.irfft(spectrum, WINDOW) * (WINDOW / 2)


def anomaly_scores(errors: np.ndarray, mean: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Eq. 5 for each row of errors. Unlike a matrix product, einsum sums in one order whatever the batch."""
    return np.einsum("ri,ri->r", np.einsum("rj,ij->ri", errors - mean, precision), errors - mean)


def _with_margin(thresholds: dict[str, list[float]]) -> dict[str, list[float]]:
    """The error soars on windows unlike any learnt, so single frames have a longer tail than the one fitted."""
    return {part: np.maximum(each, each[0] * np.array(MARGINS)).tolist() for part, each in thresholds.items()}


def _is_of_flight(recording: Recording, training: Training) -> bool:
    """Whether pitch was chosen, or else this is an autopilot's log, and there is no part's vibration to watch."""
    names = training.channels or recording.channels
    is_named = {"pitch_rad", "pitch_rate_radps"} & set(names) if training.channels else "pitch_command_rad" in names
    return bool(is_named) and not any(name.endswith(".vibration_mps2") for name in names)


def _describer(graph: bytes, arrays: dict[str, np.ndarray], settings: TrackerSettings) -> Describe:
    network, scales = Network(graph), Scales(*(arrays[name] for name in Scales._fields))
    mean, precision = arrays["error_mean"], arrays["error_precision"]

    def describe(tracked: OrderFrames) -> np.ndarray:
        """The size of the error on each axis, back in the sensor's unit. Only running shafts are described."""
        features, is_running = np.full(tracked.orders.shape[:2], np.nan), ~np.isnan(tracked.speed_hz)
        if is_running.any():
            features[is_running] = log_errors(tracked.only(is_running))
        return features

    def log_errors(tracked: OrderFrames) -> np.ndarray:
        deviations = scales.at(tracked)
        windows = (windows_of(tracked, settings) / deviations).reshape(-1, WINDOW)
        scores = anomaly_scores(network(windows) - windows, mean, precision)
        if settings.measured:  # a window that is all but empty tells of a wrong tachometer, not of damage
            scores *= np.clip(windows.var(axis=1) / FAINT_VARIANCE, 1e-6, 1) ** 2
        return np.log(np.sqrt(scores).reshape(-1, settings.axes) * deviations[:, :, 0])

    return describe


def _learn_scales(tracked: OrderFrames, settings: TrackerSettings) -> Scales:
    log_deviations = np.log(windows_of(tracked, settings).std(axis=2) + 1e-6 * tracked.level[:, None])
    points, means = [], []
    for part in range(settings.parts):
        log_speeds = np.log(tracked.speed_hz[tracked.part == part])
        slowest, fastest = np.quantile(log_speeds, [0.01, 0.99])
        points.append(np.linspace(slowest, fastest, SCALE_POINTS))
        nearness = np.exp(-np.abs(log_speeds[:, None] - points[-1]) / SCALE_REACH)
        means.append(log_deviations[tracked.part == part].T @ nearness / nearness.sum(axis=0))
    return Scales(np.array(points), np.array(means))
