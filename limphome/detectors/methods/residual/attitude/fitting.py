"""Each check's weights from healthy flight, and its threshold from flights held out of that fit."""

from collections.abc import Sequence

import numpy as np

from limphome.core.errors import InputError
from limphome.detectors import thresholds
from limphome.detectors.detector import Detector
from limphome.detectors.inputs import require_channels, unit_of
from limphome.detectors.methods.residual.attitude.checks import CHECKS, PARTS, WINDOW, Check, Learnt, regime
from limphome.detectors.methods.residual.attitude.cusum import Cusum
from limphome.detectors.methods.residual.attitude.signals import (
    LONGEST_HOLD,
    RATE_HZ,
    Conditioner,
    SignalArrays,
    channels_for,
)
from limphome.detectors.training import Training, folds, healthy_samples
from limphome.recordings import Recording

FALSE_ALARMS_PER_HOUR = 3.0  # an hour or so of real flight vouches for no rarer rate, and one aileron is faint
FOLDS = 5
MOST_HELD_OUT = 0.7  # the share of the flying that one fold may hold
LEAST_HEALTHY_S = 120.0
EPISODE_S = 15.0  # evidence lingers, so peaks this close are one event
LEAST_EVIDENCE = 4.6  # a likelihood ratio of 100, for checks that healthy flight hardly stirs
RIDGE = 1e-3
ROUGHNESS_SAMPLES = 40


def fit(recordings: Sequence[Recording], training: Training) -> Detector:
    """Learn from what is not labelled faulty. No fault needs to be among the recordings."""
    if training.threshold != "false-alarms":
        raise InputError("Without servo commands, residual sets its thresholds only from a false-alarm rate.")
    per_hour = training.false_alarm_rate(FALSE_ALARMS_PER_HOUR)
    channels = channels_for(recordings)
    for each in recordings:
        require_channels(each, channels, "residual", "From a log, it judges only an aircraft under its autopilot.")
    units = tuple(unit_of(recordings[0], name) for name in channels)
    signals, fold = _healthy_flight(recordings, channels, units)
    arrays = {}
    for check in CHECKS:
        (response,), (terms,) = check.terms(signals)
        regimes = _rows_by_regime(~np.isnan(response + terms.sum(axis=1)), regime(signals)[0])
        learnt = [_learn(check, np.where(rows, response, np.nan), terms, fold, per_hour) for rows in regimes]
        for name, values in zip(Learnt._fields, zip(*learnt, strict=True), strict=True):
            arrays[f"{check.name}.{name}"] = np.stack(values)
    settings = {"form": "attitude", "false_alarms_per_hour": per_hour}
    return Detector("residual", channels, units, RATE_HZ, PARTS, training.vehicle, settings, arrays)


def _healthy_flight(
    recordings: Sequence[Recording], channels: Sequence[str], units: Sequence[str]
) -> tuple[SignalArrays, np.ndarray]:
    """All recordings as one stream, with NaN between them and in faults, and the fold of each of its decisions."""
    gap = (0, 0), (LONGEST_HOLD + WINDOW, 0)
    pieces = [
        np.pad(healthy_samples(each, channels, units, RATE_HZ), gap, constant_values=np.nan) for each in recordings
    ]
    fold = np.repeat(folds(recordings, FOLDS), [piece.shape[1] for piece in pieces])
    return Conditioner(channels, 1).signals(np.hstack(pieces)[None]), fold[WINDOW - 1 :]


def _rows_by_regime(known: np.ndarray, regimes: np.ndarray) -> list[np.ndarray]:
    """What each regime learns from: its own flight, or all of it if its own is too short."""
    if known.sum() < LEAST_HEALTHY_S * RATE_HZ:
        raise InputError(
            f"residual needs {LEAST_HEALTHY_S:g} s of healthy flight to learn from, and these recordings have "
            f"{known.sum() / RATE_HZ:.0f} s."
        )
    own = [known & (regimes == each) for each in (0, 1)]
    return [rows if rows.sum() >= LEAST_HEALTHY_S * RATE_HZ else known for rows in own]


def _learn(check: Check, response: np.ndarray, terms: np.ndarray, fold: np.ndarray, per_hour: float) -> Learnt:
    """From the rows whose response is not NaN."""
    known = ~np.isnan(response)
    if np.ptp(response[known]) == 0:
        raise InputError(f"The {check.response.replace('_', ' ')} never changes in these recordings.")
    if np.bincount(fold[known]).max() > MOST_HELD_OUT * known.sum():  # too few groups, so split in time
        fold = np.cumsum(known) * FOLDS // (known.sum() + 1)
    seen = [known & (fold != each) for each in range(FOLDS)]
    weights = np.stack([_regression(terms[rows], response[rows]) for rows in seen])
    residual, if_faulty = check.compare(response[None], terms[None], weights[fold])
    variance = np.nanmean(residual**2)
    evidence = Cusum(check, 1).add(residual, if_faulty, np.full_like(residual, variance))
    threshold = _threshold(evidence, per_hour * check.share)
    return Learnt(_regression(terms[known], response[known]), np.array(variance), np.array(threshold))


def _threshold(evidence: np.ndarray, per_hour: float) -> float:
    judged = evidence[~np.isnan(evidence)]
    peaks = np.maximum.reduceat(judged, np.arange(0, len(judged), round(EPISODE_S * RATE_HZ)))
    return max(thresholds.for_false_alarm_rate(peaks, EPISODE_S, per_hour), LEAST_EVIDENCE)


def _regression(terms: np.ndarray, response: np.ndarray) -> np.ndarray:
    """Ridge regression in which rough air counts for less, since calm air shows the aircraft more clearly."""
    from scipy.ndimage import uniform_filter1d  # a quarter of a second, which `detect` can do without

    trust = np.ones(len(response))
    penalty = np.diag(RIDGE * terms.var(axis=0) + 1e-12)
    for _ in range(3):
        weighted = terms.T * (trust / trust.sum())
        weights = np.linalg.solve(weighted @ terms + penalty, weighted @ response)
        squares = (response - terms @ weights) ** 2
        trust = 1 / (uniform_filter1d(squares, ROUGHNESS_SAMPLES) + 0.1 * squares.mean() + 1e-12)
    return weights
