"""`rls`: the ALFA authors' baseline (Keipour, Mousaei and Scherer, ICRA 2019).

Recursive least squares learns in flight how roll and pitch follow their commands, and an alarm is a prediction
error far outside those seen so far. It knows nothing of the aircraft, so it cannot name the part.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np

from limphome.core.compiled import inline, kernel
from limphome.core.errors import InputError
from limphome.core.records import Floats, Record, Records
from limphome.detectors import thresholds
from limphome.detectors.detector import Detector
from limphome.detectors.streaming import Assessment, Framer, latch
from limphome.detectors.training import Training, healthy_samples
from limphome.health import Condition, all_healthy
from limphome.recordings import Recording

JUDGES_RESPONSE = True
CHANNELS = ("roll_command_rad", "roll_rad", "pitch_command_rad", "pitch_rad")
UNITS = ("rad",) * len(CHANNELS)
RATE_HZ = 5.0
ORDER = 25  # earlier samples of the command, and of the response
TERMS = 2 * ORDER + 1
FIRST_COVARIANCE = 1e4
SETTLING = 50  # samples to fit the model, and as many again to learn the size of its errors
Z_SCORE = 4.5
LEAST_ERROR_RAD = 1e-6  # below this, errors are rounding


class ArxModel(Record):
    """One axis's response, as a weighted sum of earlier commands and responses."""

    mean: float  # of the prediction errors
    squares: float  # their summed squared deviations
    count: int
    weights: Annotated[Floats, TERMS]
    gain: Annotated[Floats, TERMS]
    covariance: Annotated[Floats, TERMS, TERMS]


def fit(recordings: Sequence[Recording], training: Training) -> Detector:
    """Only the threshold can be trained. It is `Z_SCORE`, unless a rate is stated or the vehicle is simulated."""
    if training.threshold != "false-alarms":
        raise InputError("rls sets its threshold from healthy flight, by the false-alarms rule alone.")
    detector = Detector("rls", CHANNELS, UNITS, RATE_HZ, ("aircraft",), training.vehicle, {"threshold": Z_SCORE})
    flights = [healthy_samples(each, CHANNELS, UNITS, RATE_HZ) for each in recordings]
    if not (training.rate_is_stated or training.vehicle):
        return detector
    z_scores = Z_SCORE * np.concatenate([start(detector, 1).update(each[None]).scores[0, 0] for each in flights])
    level = thresholds.for_false_alarm_rate(z_scores, 1 / RATE_HZ, training.false_alarms_per_hour)
    if not level > 0:
        settled_s = (ORDER + 2 * SETTLING) / RATE_HZ
        raise InputError(f"rls judges a flight after its first {settled_s:g} s, and too little healthy flight is left.")
    return replace(detector, settings={"threshold": level})


class RlsMonitor:
    """Scores the larger of the roll and pitch errors, in standard deviations over the threshold."""

    def __init__(self, detector: Detector, runs: int) -> None:
        self.health = all_healthy(runs, 1)
        self._targets, self._threshold = detector.targets, detector.settings["threshold"]
        self._framer = Framer(runs, len(CHANNELS), ORDER + 1, 1)
        self._models = ArxModel.zeros(2 * runs)
        self._models["covariance"] = FIRST_COVARIANCE * np.eye(TERMS)

    def update(self, samples: np.ndarray) -> Assessment:
        times, alarms = [], []
        scores = np.empty((len(self.health), 1, samples.shape[-1]))
        z_scores = np.empty(len(self._models))
        for index, (taken, frame) in enumerate(self._framer.frames(samples)):
            _step(self._models, frame.reshape(len(self._models), TERMS + 1), z_scores)
            scores[:, 0, index] = np.fmax(z_scores[::2], z_scores[1::2]) / self._threshold
            times.append((taken - 1) / RATE_HZ)
            alarms += latch(self.health, scores[..., index] > 1, Condition.SUSPECT, times[-1], self._targets)
        return Assessment(np.array(times), scores, alarms)


start = RlsMonitor


@kernel
def _step(models: Records[ArxModel], frames: np.ndarray, z_scores: np.ndarray) -> None:
    """Each frame holds an axis's commands and then its responses, so the last value is the one to predict."""
    for axis in range(len(models)):
        error = _learn(models[axis], frames[axis])
        z_scores[axis] = math.nan if math.isnan(error) else _standardised(models[axis], error)


@inline
def _learn(model: ArxModel, frame: np.ndarray) -> float:
    """One step of recursive least squares. Returns the error before it, or NaN if a sample is missing."""
    error, spread = np.float64(frame[TERMS]), 1.0
    for row in range(TERMS):
        error -= model.weights[row] * frame[row]
        model.gain[row] = 0.0
        for column in range(TERMS):
            model.gain[row] += model.covariance[row, column] * frame[column]
        spread += model.gain[row] * frame[row]
    if math.isnan(error) or math.isinf(error):
        return math.nan
    for row in range(TERMS):
        model.weights[row] += model.gain[row] * error / spread
        for column in range(TERMS):
            model.covariance[row, column] -= model.gain[row] * model.gain[column] / spread
    return float(error)


@inline
def _standardised(model: ArxModel, error: float) -> float:
    """The error against those before it, whose mean and variance are kept by Welford's method."""
    model.count += 1
    earlier = model.count - SETTLING - 1
    if earlier < 0:
        return math.nan
    deviation = error - model.mean
    z_score = abs(deviation) / max(math.sqrt(model.squares / max(earlier, 1)), LEAST_ERROR_RAD)
    model.mean += deviation / (earlier + 1)
    model.squares += deviation * (error - model.mean)
    return z_score if earlier >= SETTLING else math.nan
