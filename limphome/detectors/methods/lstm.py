"""`lstm`: a predictor for each channel. `clean` repairs with them, and as a detector it alarms on their errors."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, replace
from importlib import import_module

import numpy as np

from limphome.core.errors import InputError
from limphome.detectors.cleaning.booleans import is_boolean, learn_switch
from limphome.detectors.cleaning.fitting import describe_channel, learn_opening, learn_predictor
from limphome.detectors.cleaning.predictor import predictors_of
from limphome.detectors.detector import Detector
from limphome.detectors.flight.monitor import WindowMonitor, three_sigma, threshold_for
from limphome.detectors.flight.windows import DECISION_HZ, check_window, choose_channels
from limphome.detectors.inputs import unit_of
from limphome.detectors.streaming import Alarm, latch
from limphome.detectors.training import Training, healthy_samples, labelled_faulty
from limphome.health import NO_PART, Condition
from limphome.recordings import Channel, Recording

log = logging.getLogger(__name__)

FASTEST_HZ = 50.0
CALIBRATION_DECISIONS = 12_000


def fit(
    recordings: Sequence[Recording],
    training: Training,
    *,
    epochs: int = 4,
    window: int | None = None,
    helpers: bool = True,
) -> Detector:
    """`window` is in samples; by default it follows each channel's autocorrelation. Without `helpers`, no
    channel is predicted from others.
    """
    if window is not None:
        check_window(window)
    names = choose_channels(recordings, training)
    healthy = [_without_faults(each.select(names)) for each in recordings]
    booleans = [name for name in names if is_boolean(healthy, name)]
    plain = [each for name in names if name not in booleans and (each := describe_channel(healthy, name, window))]
    if not plain:
        raise InputError("lstm needs a healthy channel that changes, and holds more than 0 and 1.")
    import_module("limphome.detectors.learning")  # PyTorch's absence is no fault of the first channel
    parameters, graphs = [], []
    for parameter in plain:
        others = [each for each in plain if helpers and each is not parameter]
        log.info("Learning %s", parameter.name)
        try:
            parameter, graph = learn_predictor(healthy, parameter, others, epochs, training.seed)
        except InputError as error:
            raise InputError(f"'{parameter.name}': {error} Or leave it out with --channels.") from error
        parameters.append(parameter)
        graphs.append(graph)
    parameters, opening = learn_opening(healthy, parameters, epochs, training.seed)
    channels = tuple(each.name for each in parameters)
    rate_hz = min(float(f"{max(each.rate_hz for each in parameters):.2g}"), FASTEST_HZ)
    strides = [max(round(rate_hz / each.rate_hz), 1) for each in parameters]
    settings = {
        "parameters": [asdict(each) for each in parameters],
        "switches": [learn_switch(healthy, name, channels)._asdict() for name in booleans],
        "strides": strides,
        "window": max((each.window + 1) * stride + 1 for each, stride in zip(parameters, strides, strict=True)),
        "hop": max(round(rate_hz / DECISION_HZ), 1),
        "threshold": 1.0,
    }
    detector = Detector(
        training.method,
        channels,
        tuple(unit_of(recordings[0], name) for name in channels),
        rate_hz,
        (NO_PART,) if training.vehicle else channels,
        training.vehicle,
        settings,
        networks={"opening": opening} | {f"predictor{number}": each for number, each in enumerate(graphs)},
    )
    return replace(detector, settings=settings | {"threshold": _threshold(detector, recordings, training)})


def _without_faults(recording: Recording) -> Recording:
    def blanked(each: Channel) -> Channel:
        is_bad = labelled_faulty(recording, each.t_s) | ~np.isfinite(each.values)
        return Channel(each.t_s, np.where(is_bad, np.nan, each.values.astype(float)), each.unit)

    return replace(recording, channels={name: blanked(each) for name, each in recording.channels.items()})


def _threshold(detector: Detector, recordings: Sequence[Recording], training: Training) -> float:
    """For alarms. The predictors are too small to tell the data that they learnt from any other."""
    series = [healthy_samples(each, detector.channels, detector.units, detector.rate_hz) for each in recordings]
    scores = np.empty(0)
    for samples in series[
        :: max(sum(each.shape[1] for each in series) // detector.settings["hop"] // CALIBRATION_DECISIONS, 1)
    ]:
        scores = np.append(scores, np.fmax.reduce(start(detector, 1).update(samples[None]).scores[0], axis=0))
    scores = scores[~np.isnan(scores)]
    if not len(scores):
        raise InputError(f"The recordings never have {detector.settings['window']} healthy samples on end.")
    return threshold_for(training, scores, detector.settings["hop"] / detector.rate_hz, three_sigma(scores))


class PredictionMonitor(WindowMonitor):
    """A channel's score is its error in units of its recent changes. It cannot tell a bad value from a jolt."""

    def __init__(self, detector: Detector, runs: int) -> None:
        super().__init__(detector, runs)
        self._predictors, self._channels = predictors_of(detector), detector.channels
        self._strides, self._threshold = detector.settings["strides"], detector.settings["threshold"]

    def describe(self, windows: np.ndarray) -> np.ndarray:
        scores = np.empty(windows.shape[:2])
        for row, (predictor, stride) in enumerate(zip(self._predictors.values(), self._strides, strict=True)):
            own = predictor.parameter
            values = windows[:, :, -(own.window + 1) * stride - 1 :: stride].astype(float)
            changes, helping = own.changes(values[:, row]), np.empty((len(values), len(own.helpers), own.window))
            for place, name in enumerate(own.helpers):
                helper = self._predictors[name].parameter
                helping[:, place] = helper.changes(values[:, self._channels.index(name), 1:]) / helper.usual_change
            errors = np.abs(changes[:, -1] - predictor(changes[:, :-1], helping))
            scores[:, row] = errors / (max(own.threshold, own.resolution) + np.abs(changes[:, :-1]).mean(axis=1))
        return (scores if self.targets == self._channels else np.fmax.reduce(scores, axis=1)) / self._threshold

    def decide(self, t_s: float, evidence: np.ndarray) -> tuple[np.ndarray, list[Alarm]]:
        return evidence, latch(self.health, evidence > 1, Condition.SUSPECT, t_s, self.targets)


start = PredictionMonitor
