"""Shaft speed without a tachometer: the spacing of the comb of lines that a shaft leaves in the spectrum.

Aliased and electrical lines may be far louder than the shaft's, but they wander and stand alone. So a line
counts by how far it stands out on a logarithmic scale, and evidence for each speed gathers over time.
"""

import math

import numpy as np

from limphome.core.compiled import inline, kernel

LOWEST_HZ = 10.0
FEWEST_SAMPLES_A_TURN = 6
GRID = 0.002  # the relative step between candidate speeds
TEETH = 12
BETWEEN_TEETH = 0.5  # what a line midway between two teeth counts against a speed
SURROUNDINGS_HZ = 25.0  # the band from which a line must stand out
MEMORY = 0.8  # the share of the evidence that is kept from one frame to the next
FADING_MEMORY = 0.3  # and that once the comb has gone from the speed that it favoured
LEAST_EVIDENCE = 1.5  # noise alone gives about 0.5


class SpeedEstimator:
    """Follows the steady speed of a shaft in each row of a stream of frames."""

    def __init__(self, rows: int, rate_hz: float, taper: np.ndarray) -> None:
        self._taper = taper
        self._length = 1 << round(1.5 * len(taper)).bit_length()
        self._speeds_hz = np.exp(np.arange(np.log(LOWEST_HZ), np.log(rate_hz / FEWEST_SAMPLES_A_TURN), GRID))
        self._reach = round(SURROUNDINGS_HZ / 2 * self._length / rate_hz)
        self._evidence = np.zeros((rows, len(self._speeds_hz)), np.float32)

        teeth = np.arange(1, TEETH + 1)
        weights = teeth**-0.5 / np.sqrt(np.sum(1 / teeth))
        places = np.outer(self._speeds_hz, np.concatenate([teeth, teeth - 0.5])) * self._length / rate_hz
        below_nyquist = np.tile(places[:, :TEETH] < self._length / 2, 2)
        self._bins = np.where(below_nyquist, np.rint(places), 0).T.astype(np.uint32, order="C")
        weights = below_nyquist * np.concatenate([weights, -BETWEEN_TEETH * weights])
        self._weights = weights.T.astype(np.float32, order="C")

    def update(self, signals: np.ndarray) -> np.ndarray:
        """The speed in rev/s for each of (frames · rows, window). NaN where no steady shaft is found."""
        with np.errstate(invalid="ignore", over="ignore"):  # a faulty sensor's frame comes to NaN
            tapered = (signals - signals.mean(axis=1, keepdims=True)) * self._taper
            spectra = np.log(np.abs(np.fft.rfft(tapered, self._length)) + np.float32(1e-30))
        best, fresh = np.empty(len(signals), int), np.empty_like(self._evidence[0])
        _follow(spectra, self._reach, self._bins, self._weights, self._evidence, spectra[0].copy(), fresh, best)
        return np.where(best < 0, np.nan, self._speeds_hz[best])


@kernel
def _follow(
    log_spectra: np.ndarray,
    reach: int,
    bins: np.ndarray,
    weights: np.ndarray,
    evidence: np.ndarray,
    prominence: np.ndarray,
    fresh: np.ndarray,
    best: np.ndarray,
) -> None:
    """Fill in the `best` candidate for each spectrum, or -1. `prominence` and `fresh` are room to work in."""
    for row in range(len(log_spectra)):
        gathered = evidence[row % len(evidence)]
        is_heard = _stand_out(log_spectra[row], reach, prominence)
        _comb(prominence, bins, weights, fresh)
        candidate = _highest(gathered)
        has_gone = gathered[candidate] > max(LEAST_EVIDENCE, 2 * fresh[candidate])
        memory = np.float32(FADING_MEMORY if has_gone else MEMORY)
        for each in range(len(fresh)):
            gathered[each] = fresh[each] + memory * (gathered[each] - fresh[each]) if is_heard else np.float32(0)
        candidate = _highest(gathered)
        best[row] = candidate if is_heard and fresh[candidate] > LEAST_EVIDENCE else -1


@inline
def _comb(prominence: np.ndarray, bins: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    for candidate in range(len(out)):
        out[candidate] = 0
    for tooth in range(len(bins)):
        for candidate in range(len(out)):
            out[candidate] += weights[tooth, candidate] * prominence[bins[tooth, candidate]]


@inline
def _highest(values: np.ndarray) -> int:
    best, most = 0, values[0]
    for index in range(len(values)):
        if values[index] > most:
            best, most = index, values[index]
    return best


@inline
def _stand_out(values: np.ndarray, reach: int, out: np.ndarray) -> bool:
    """How far each value lies above the mean of those within `reach`, or zero, less the mean of that. False if NaN."""
    low = high = 0
    total = overall = 0.0
    for index in range(len(values)):
        while high < min(index + reach + 1, len(values)):
            total += values[high]
            high += 1
        if index > reach:
            total -= values[low]
            low += 1
        out[index] = max(values[index] - total / (high - low), 0.0)
        overall += out[index]
    for index in range(len(values)):
        out[index] -= overall / len(values)
    return abs(total) < math.inf
