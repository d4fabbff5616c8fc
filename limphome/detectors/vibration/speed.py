"""Shaft speed without a tachometer: the spacing of the comb of lines that a shaft leaves in the spectrum.

Aliased and electrical lines may be far louder than the shaft's, but they wander and stand alone. So a line
counts by how far it stands out on a logarithmic scale, and evidence for each speed gathers over time.
"""

import numpy as np

from limphome.core.compiled import inline, kernel

LOWEST_HZ = 10.0
FEWEST_SAMPLES_A_TURN = 6
GRID = 0.002  # the relative step between candidate speeds
TEETH = 12
BETWEEN_TEETH = 0.5  # what a line midway between two teeth counts against a speed
SURROUNDINGS_HZ = 25.0  # the band from which a line must stand out
MEMORY = 0.8  # the share of the evidence that is kept from one frame to the next
LEAST_EVIDENCE = 1.5  # noise alone gives about 0.5


class SpeedEstimator:
    """Follows the steady speed of a shaft in each row of a stream of frames."""

    def __init__(self, rows: int, rate_hz: float, taper: np.ndarray) -> None:
        self._taper = taper
        self._length = 1 << round(1.5 * len(taper)).bit_length()
        self._speeds_hz = np.exp(np.arange(np.log(LOWEST_HZ), np.log(rate_hz / FEWEST_SAMPLES_A_TURN), GRID))
        self._reach = round(SURROUNDINGS_HZ / 2 * self._length / rate_hz)
        self._evidence = np.zeros((rows, len(self._speeds_hz)))

        teeth = np.arange(1, TEETH + 1)
        weights = teeth**-0.5 / np.sqrt(np.sum(1 / teeth))
        places = np.outer(self._speeds_hz, np.concatenate([teeth, teeth - 0.5])) * self._length / rate_hz
        below_nyquist = np.tile(places[:, :TEETH] < self._length / 2, 2)
        self._bins = np.where(below_nyquist, np.rint(places), 0).astype(np.uint32)
        self._weights = (below_nyquist * np.concatenate([weights, -BETWEEN_TEETH * weights])).astype(np.float32)

    def update(self, signals: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """The speed in rev/s for the `wanted` rows of (rows, window). NaN where no steady shaft is found."""
        speeds_hz = np.full(len(signals), np.nan)
        self._evidence[~wanted] = 0
        for row in np.flatnonzero(wanted):
            spectrum = np.fft.rfft((signals[row] - signals[row].mean()) * self._taper, self._length)
            fresh = _comb(np.log(np.abs(spectrum) + np.float32(1e-30)), self._reach, self._bins, self._weights)
            self._evidence[row] = MEMORY * self._evidence[row] + (1 - MEMORY) * fresh
            best = self._evidence[row].argmax()
            if fresh[best] > LEAST_EVIDENCE:
                speeds_hz[row] = self._speeds_hz[best]
        return speeds_hz


@kernel
def _comb(log_spectrum: np.ndarray, reach: int, bins: np.ndarray, weights: np.ndarray) -> np.ndarray:
    prominence = np.empty_like(log_spectrum)
    _stand_out(log_spectrum, reach, prominence)
    prominence -= prominence.mean()
    evidence = np.zeros(len(bins))
    for candidate in range(len(bins)):
        total = np.float32(0)
        for tooth in range(bins.shape[1]):
            total += weights[candidate, tooth] * prominence[bins[candidate, tooth]]
        evidence[candidate] = total
    return evidence


@inline
def _stand_out(values: np.ndarray, reach: int, out: np.ndarray) -> None:
    """How far each value lies above the mean of those within `reach`, or zero."""
    low = high = 0
    total = 0.0
    for index in range(len(values)):
        while high < min(index + reach + 1, len(values)):
            total += values[high]
            high += 1
        if index > reach:
            total -= values[low]
            low += 1
        out[index] = max(values[index] - total / (high - low), 0.0)
