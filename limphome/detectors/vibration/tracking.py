"""Order tracking: the amplitude and phase of a frame's vibration at each multiple of the shaft's angle."""

import math

import numpy as np

from limphome.core.compiled import inline, kernel

MOST_FLAT = 0.2  # a sensor is frozen or clipped if more of its samples repeat, or sit on an extreme


@kernel
def levels(frames: np.ndarray, axes: int) -> np.ndarray:
    """The RMS about the trend, over the first `axes` channels of (rows, channels, window).

    It is NaN for a row in which one of them is missing, frozen or clipped.
    """
    rows, _, window = frames.shape
    result = np.full(rows, np.nan)
    detrended = np.empty(window, np.float32)
    for row in range(rows):
        power = 0.0
        for axis in range(axes):
            signal = frames[row, axis]
            if math.isnan(signal[-1]) or _flat_share(signal) > MOST_FLAT:
                power = np.nan
                break
            _detrend(signal, detrended)
            power += _dot(detrended, detrended) / window
        if 0 < power < math.inf:
            result[row] = math.sqrt(power)
    return result


@kernel
def track(frames: np.ndarray, turns: np.ndarray, wanted: np.ndarray, taper: np.ndarray, out: np.ndarray) -> None:
    """Fill the `wanted` rows of `out` (rows, axes, orders) with the complex amplitudes of orders 1, 2, ...

    `turns` (rows, window) is how far the shaft turns in each sample, and `taper` sums to one.
    """
    rows, axes, orders = out.shape
    window = len(taper)
    tapered = np.empty((axes, window), np.float32)
    shaft_cos, shaft_sin = np.empty(window, np.float32), np.empty(window, np.float32)
    cos, sin = np.empty(window, np.float32), np.empty(window, np.float32)
    for row in range(rows):
        if not wanted[row]:
            continue
        for axis in range(axes):
            _detrend(frames[row, axis], tapered[axis])
        _shaft_angle(turns[row], shaft_cos, shaft_sin)
        for index in range(window):
            cos[index], sin[index] = taper[index], 0.0
        for order in range(orders):
            for index in range(window):
                cos[index], sin[index] = (
                    cos[index] * shaft_cos[index] - sin[index] * shaft_sin[index],
                    sin[index] * shaft_cos[index] + cos[index] * shaft_sin[index],
                )
            for axis in range(axes):
                out[row, axis, order] = 2 * complex(_dot(tapered[axis], cos), -_dot(tapered[axis], sin))


@kernel
def rms_speeds(turns: np.ndarray, wanted: np.ndarray, taper: np.ndarray) -> np.ndarray:
    """The steady speed that shakes as much as each `wanted` row of `turns`: forces go with its square."""
    result = np.full(len(turns), np.nan)
    for row in range(len(turns)):
        if wanted[row]:
            total = np.float32(0)
            for index in range(len(taper)):
                total += taper[index] * turns[row, index] * turns[row, index]
            result[row] = math.sqrt(total)
    return result


@inline
def _shaft_angle(turns: np.ndarray, cos: np.ndarray, sin: np.ndarray) -> None:
    """The cosine and sine of the running sum of `turns`, by a series: math.cos does not vectorise."""
    total = 0.0
    for index in range(len(turns)):
        total += turns[index]
        cos[index] = total
    for index in range(len(turns)):
        quarter = (cos[index] - np.rint(cos[index])) * (math.pi / 2)
        square = quarter * quarter
        x = 1 - square * (1 / 2 - square * (1 / 24 - square / 720))
        y = quarter * (1 - square * (1 / 6 - square * (1 / 120 - square / 5040)))
        x, y = x * x - y * y, 2 * x * y
        cos[index], sin[index] = x * x - y * y, 2 * x * y


@inline
def _detrend(signal: np.ndarray, out: np.ndarray) -> None:
    """Take away the least-squares line, and with it gravity, a bias and a drift."""
    count = len(signal)
    middle = (count - 1) / 2
    total = moment = 0.0
    for index in range(count):
        total += signal[index]
        moment += signal[index] * (np.int32(index) - middle)
    mean, slope = total / count, 12 * moment / (count**3 - count)
    for index in range(count):
        out[index] = signal[index] - mean - slope * (np.int32(index) - middle)


@inline
def _flat_share(signal: np.ndarray) -> float:
    low = high = signal[0]
    for value in signal:
        low, high = min(low, value), max(high, value)
    flat, later = 0, signal[1:]
    for index in range(len(later)):
        flat += (later[index] == signal[index]) | (later[index] == low) | (later[index] == high)
    return flat / len(later)


@inline
def _dot(first: np.ndarray, second: np.ndarray) -> np.float32:
    total = np.float32(0)
    for index in range(len(first)):
        total += first[index] * second[index]
    return total
