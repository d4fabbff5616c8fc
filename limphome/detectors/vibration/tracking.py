"""Order tracking: the amplitude and phase of a frame's vibration at each multiple of the shaft's angle.

Every loop over samples is in single precision and free of branches, so that the compiler vectorises it.
"""

import math

import numpy as np
from numpy import float32 as single

from limphome.core.compiled import inline, kernel
from limphome.core.maths import length, rotate
from limphome.core.phasors import phasor

ORDERS = 4
HALVES = 3  # of a frame, among its probes: the first, the middle and the last
MOST_FLAT = 0.2  # a sensor is frozen or clipped if more of its samples repeat, or sit on an extreme
FEWEST_TURNS = 0.9  # in a frame; a slower shaft is idle
NOISE_BAND, NOISE_BANDS = 0.35, 24  # of log speed: the flow's noise grows with speed, and the sea's does not
NOISE_FRAMES = 30  # over which it is averaged
NOISE_MARGIN = 1.3
SURE_LINE = 3.0  # times the noise: so clear a line is infinitely clear
SMEAR = 1.5  # a speed that swings by a share of itself smears this many such shares of the level over the orders
VECTOR = 32  # tapers end in zeros up to a multiple of this, which spares the loops a remainder


@kernel
def track(
    frames: np.ndarray,
    scales: np.ndarray,
    tapers: np.ndarray,
    scratch: np.ndarray,
    heard: np.ndarray,
    level: np.ndarray,
    speed: np.ndarray,
    swing: np.ndarray,
    orders: np.ndarray,
    clearance: np.ndarray,
    probes: np.ndarray,
) -> None:
    """Fill in the last six arrays, which are those of `OrderFrames`, for `frames` (rows, channels, window).

    Args:
        scales: the turns in a sample for each unit of the last channel. If all channels are axes, the turns themselves.
        tapers: from `tapers_for`.
        scratch: zeros, (axes + 2, as long as a taper).
        heard: (rows of one frame, NOISE_BANDS, axes + 1), the mean noise on each axis and the frames in that mean.
        speed: in turns a sample, the steady speed that would shake as much: forces go with its square.
    """
    rows, channels, window = frames.shape
    axes, cos, sin = orders.shape[1], scratch[-2], scratch[-1]
    is_measured = channels > axes
    for row in range(rows):
        power = 0.0
        for axis in range(axes):
            power += _detrend(frames[row, axis], scratch[axis]) if _is_live(frames[row, axis]) else np.nan
        level[row] = math.sqrt(power / window) if 0 < power < math.inf else np.nan
        mean, square = _speed_moments(frames[row, -1], tapers[0]) if is_measured else (1.0, 1.0)
        speed[row], swing[row] = scales[row] * math.sqrt(square), math.sqrt(max(1 - mean * mean / square, 0.0))
        if math.isnan(level[row]) or not FEWEST_TURNS / window <= speed[row] <= 0.5:
            speed[row] = np.nan
            continue
        _shaft_angle(frames[row, -1], is_measured, scales[row], cos, sin)
        band = min(int(math.log(1 + speed[row] * window) / NOISE_BAND), NOISE_BANDS - 1)
        means = heard[row % len(heard), band]
        means[-1] = min(means[-1] + 1, NOISE_FRAMES)
        for axis in range(axes):
            _orders(scratch[axis], tapers[0], cos, sin, orders[row, axis])
            for probe in range(probes.shape[2]):
                probes[row, axis, probe] = _first_order(scratch[axis], tapers[1 + probe], cos, sin)
            if is_measured:
                means[axis] += (_size(probes[row, axis, 0]) - means[axis]) / means[-1]
                noise = max(NOISE_MARGIN * means[axis], SMEAR * swing[row] * level[row], 1e-6 * level[row])
                for order in range(ORDERS):
                    ratio = _size(orders[row, axis, order]) / noise
                    clearance[row, axis, order] = ratio if ratio < SURE_LINE else np.inf


def tapers_for(window: int, is_measured: bool) -> np.ndarray:
    """Hann's window for the orders, and then the tapers of the probes.

    With a tachometer there is one, of the noise. Without, there are the `HALVES` and then three of the noise. As in
    Thomson's test for a line, these are deaf to a steady one, and hear as much noise beside it as Hann's window does.
    """
    hann, half, time = np.hanning(window), np.hanning(window // 2), np.linspace(-1, 1, window)
    hann /= hann.sum()
    deaf = [hann * shape for shape in (time, np.cos(math.tau * time), np.sin(math.tau * time))]
    deaf = [each * np.linalg.norm(hann) / np.linalg.norm(each) for each in deaf]
    halves = [np.pad(half / half.sum(), (at, len(half) - at)) for at in (0, window // 4, len(half))]
    tapers = [hann, deaf[0]] if is_measured else [hann, *halves, *deaf]
    return np.pad(tapers, [(0, 0), (0, -window % VECTOR)]).astype(np.float32)


@inline
def _is_live(signal: np.ndarray) -> bool:
    low = high = _rank(signal[0])
    for index in range(len(signal)):
        low, high = min(low, _rank(signal[index])), max(high, _rank(signal[index]))
    flat, later = np.int32(0), signal[1:]
    for index in range(len(later)):
        rank = _rank(later[index])
        flat = np.int32(flat + ((later[index] == signal[index]) | (rank == low) | (rank == high)))
    return int(flat) <= MOST_FLAT * len(later)


@inline
def _rank(value: np.float32) -> np.int32:
    """A whole number that sorts as `value` does. The least of floats is not vectorised, for fear of NaN."""
    bits = single(value).view(np.int32)
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@inline
def _detrend(signal: np.ndarray, out: np.ndarray) -> float:
    """Take away the least-squares line, and with it gravity, a bias and a drift. Returns the sum of squares left."""
    count, first, middle = len(signal), signal[0], single((len(signal) - 1) / 2)
    total = moment = squares = single(0)
    for index in range(count):
        out[index] = signal[index] - first
        total += out[index]
        moment += out[index] * (single(np.int32(index)) - middle)
    mean, slope = single(total / count), single(12 * moment / (count * (count * count - 1.0)))
    for index in range(count):
        out[index] -= mean + slope * (single(np.int32(index)) - middle)
        squares += out[index] * out[index]
    return float(squares)


@inline
def _speed_moments(tachometer: np.ndarray, taper: np.ndarray) -> tuple[float, float]:
    mean = square = single(0)
    for index in range(len(tachometer)):
        mean += taper[index] * tachometer[index]
        square += taper[index] * tachometer[index] * tachometer[index]
    return np.float64(mean), np.float64(square)


@inline
def _shaft_angle(tachometer: np.ndarray, is_measured: bool, scale: float, cos: np.ndarray, sin: np.ndarray) -> None:
    if is_measured:
        for index in range(len(tachometer)):
            sin[index] = tachometer[index]
        for index in range(len(tachometer), len(sin)):
            sin[index] = 0
        _running_sum(sin, cos)
    else:
        for index in range(len(cos)):
            cos[index] = np.int32(index + 1)
    for index in range(len(cos)):
        cos[index], sin[index] = phasor(cos[index] * single(scale))


@inline
def _running_sum(values: np.ndarray, out: np.ndarray) -> None:
    """Four at a time, so that few additions wait for the one before."""
    total = 0.0
    for index in range(len(values) // 4):
        at, start = 4 * index, single(total)
        two = values[at] + values[at + 1]
        three = two + values[at + 2]
        out[at], out[at + 1], out[at + 2] = start + values[at], start + two, start + three
        total += three + values[at + 3]
        out[at + 3] = total


@inline
def _orders(signal: np.ndarray, taper: np.ndarray, cos: np.ndarray, sin: np.ndarray, out: np.ndarray) -> None:
    x1 = y1 = x2 = y2 = x3 = y3 = x4 = y4 = single(0)
    for index in range(len(taper)):
        tapered, c, s = signal[index] * taper[index], cos[index], -sin[index]
        x, y = tapered * c, tapered * s
        x1, y1 = x1 + x, y1 + y
        x, y = rotate(x, y, c, s)
        x2, y2 = x2 + x, y2 + y
        x, y = rotate(x, y, c, s)
        x3, y3 = x3 + x, y3 + y
        x, y = rotate(x, y, c, s)
        x4, y4 = x4 + x, y4 + y
    out[0], out[1] = complex(2 * x1, 2 * y1), complex(2 * x2, 2 * y2)
    out[2], out[3] = complex(2 * x3, 2 * y3), complex(2 * x4, 2 * y4)


@inline
def _first_order(signal: np.ndarray, taper: np.ndarray, cos: np.ndarray, sin: np.ndarray) -> complex:
    x = y = single(0)
    for index in range(len(taper)):
        x += signal[index] * taper[index] * cos[index]
        y -= signal[index] * taper[index] * sin[index]
    return complex(2 * x, 2 * y)


@inline
def _size(amplitude: complex) -> float:
    return length(amplitude.real, amplitude.imag)
