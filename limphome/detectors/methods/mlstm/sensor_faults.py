"""Which sensor a channel comes from, what the other sensors imply of it, and faults made up to learn from."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np

from limphome.detectors.flight.windows import FARTHEST, Windows

KINDS = ("sound", "impulse", "drift", "cut")
SENSORS = {
    "*_rate_radps": "gyro",
    "specific_force_?_mps2": "accelerometer",
    "magnetic_?_t": "magnetometer",
    "velocity_*_mps": "gps",
    "gps_altitude_m": "gps",
    "altitude_m": "barometer",
    "airspeed_mps": "pitot",
}
CONTEXT = ("roll_rad", "pitch_rad", "airspeed_command_mps", "*.command_rad", "*.command_radps", "*throttle_command")
IMPULSE_SIZES, DRIFT_SIZES = (6, 200), (4, 60)  # in usual changes, and in usual gaps by the window's end
SOUND_SHARE = 0.3
MISSING = -8.0  # stands for a missing reading, and lies beyond any other
_RIDGE = 1e-3


class Estimates(NamedTuple):
    """A linear estimate of each monitored channel from the values and changes of the other sensors' channels."""

    weights: np.ndarray  # (monitored, 2 × channels)
    offsets: np.ndarray  # (monitored, 1), as are the next
    usual_change: np.ndarray
    usual_gap: np.ndarray


def sensors_of(channels: Sequence[str]) -> dict[str, str]:
    """The sensor behind each channel that is monitored. One with no usual name stands for itself."""
    return {
        name: next((sensor for pattern, sensor in SENSORS.items() if fnmatchcase(name, pattern)), name)
        for name in channels
        if not any(fnmatchcase(name, pattern) for pattern in CONTEXT)
    }


def learn_estimates(windows: Windows, sensors: Sequence[str]) -> Estimates:
    """By ridge regression. `sensors` has the sensor of each of the first channels."""
    values, before = windows.series[:, windows.ends].astype(float), windows.series[:, windows.ends - 1]
    terms = np.vstack([values, values - before])
    covariance, weights = np.cov(terms), np.zeros((len(sensors), len(terms)))
    owners = np.array([*sensors, *[""] * (len(values) - len(sensors))] * 2)
    for channel, sensor in enumerate(sensors):
        others = np.flatnonzero(owners != sensor)
        among = covariance[np.ix_(others, others)] + _RIDGE * np.eye(len(others))
        weights[channel, others] = np.linalg.solve(among, covariance[others, channel])
    gaps, changes = values[: len(sensors)] - weights @ terms, (values - before)[: len(sensors)]
    usual = [np.maximum(each.std(axis=1, keepdims=True), 1e-4) for each in (changes, gaps)]
    return Estimates(weights, gaps.mean(axis=1, keepdims=True), *usual)


def with_faults(
    windows: np.ndarray, sensors: Sequence[str], estimates: Estimates, zeros: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The windows, most with a fault in one channel or one whole sensor, and the kind (windows, monitored) of each.

    A cut channel reads nothing, or its row of `zeros`, which is 0 as scaled.
    """
    count, monitored, length = len(windows), len(sensors), windows.shape[2]
    owners, chosen = np.array(sensors), random.integers(monitored, size=(count, 1))
    is_hit = np.where(random.random((count, 1)) < 0.5, owners == owners[chosen], np.arange(monitored) == chosen)
    kinds = is_hit * (random.integers(1, len(KINDS), (count, 1)) * (random.random((count, 1)) > SOUND_SHARE))

    def each_window(low: float, high: float) -> np.ndarray:
        return random.uniform(low, high, (count, 1, 1))

    def sizes(span: tuple[float, float]) -> np.ndarray:
        return np.exp(each_window(*np.log(span))) * random.choice([-1, 1], (count, monitored, 1))

    age = np.arange(length)[::-1]
    since_last = age - np.floor(each_window(0, length - 2))
    is_impulse = (since_last >= 0) & (since_last % np.floor(each_window(4, 2 * length)) == 0)
    own, kind = windows[:, :monitored], kinds[:, :, None]
    faulty = own + (kind == 1) * is_impulse * sizes(IMPULSE_SIZES) * estimates.usual_change
    ramp = np.maximum(1 - age / each_window(length / 2, 10 * length), 0)
    faulty += (kind == 2) * ramp * sizes(DRIFT_SIZES) * estimates.usual_gap
    dead = np.where(each_window(0, 1) < 0.5, np.nan, zeros[:monitored])
    faulty = np.where((kind == 3) & (age < each_window(2, 1.5 * length)), dead, faulty)
    return np.clip(np.concatenate([faulty, windows[:, monitored:]], 1), -FARTHEST, FARTHEST).astype(np.float32), kinds
