"""What the noise between the shaft's lines tells of a mount, in healthy and steady running."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from limphome.detectors.vibration.order_tracker import OrderFrames, TrackerSettings

STRETCH_S = 0.8
STEADY = 0.03  # how far the logarithm of the speed may move within a stretch
LINE_HZ = 3.0  # how far a line reaches to each side
NEAR_ORDERS = (0.5, 2.5)  # the band whose noise may pass for the first order
MOST_STRETCHES = 16  # of each recording and part


class Noise(NamedTuple):
    """Sums over the steady stretches of a recording."""

    stretches: np.ndarray  # (parts,)
    floor: np.ndarray  # (parts, bins, axes): the logarithm of the amplitude, a bin for each 1 / STRETCH_S
    directions: np.ndarray  # (parts, axes, axes): the covariance, with each frequency counting alike


class Mounts(NamedTuple):
    """Of every part.

    Attributes:
        floor: as in `Noise`, the mean. The flow shakes a mount at all frequencies, so a resonance may show in it.
        quiet_axes: (parts, axes, axes), sums of the sensor's axes whose noises are unrelated. Much of a motor's noise
            lies in one direction, and so is left on the first of them alone.
    """

    floor: np.ndarray
    quiet_axes: np.ndarray


def noise_in(settings: TrackerSettings, samples: np.ndarray, tracked: OrderFrames) -> Noise:
    """Of one recording (channels, samples), and its `track_orders`."""
    length, parts, axes = round(STRETCH_S * settings.rate_hz), settings.parts, settings.axes
    frames, taper, hz = -(-length // settings.hop), np.hanning(length), np.fft.rfftfreq(length, 1 / settings.rate_hz)
    noise = Noise(np.zeros(parts), np.zeros((parts, len(hz), axes)), np.zeros((parts, axes, axes)))
    for part, speeds_hz in enumerate(tracked.speed_hz.reshape(-1, parts).T):
        spans = sliding_window_view(np.pad(speeds_hz, (frames - 1, 0), constant_values=np.nan), frames)
        ends = np.flatnonzero((np.ptp(np.log(spans), axis=1) < STEADY) & (speeds_hz > 4 * LINE_HZ))
        for end in ends[:: len(ends) // MOST_STRETCHES + 1]:
            stretch = samples[part * settings.channels :][:axes, : (end + 1) * settings.hop][:, -length:]
            spectra = np.fft.rfft((stretch - stretch.mean(axis=1, keepdims=True)) * taper) * 2 / taper.sum()
            orders = hz / speeds_hz[end]
            is_clear = np.abs(orders - np.rint(orders)) * speeds_hz[end] > LINE_HZ
            near = spectra[:, is_clear & (orders > NEAR_ORDERS[0]) & (orders < NEAR_ORDERS[1])]
            near /= np.linalg.norm(near, axis=0) + 1e-30
            noise.stretches[part] += 1
            noise.directions[part] += (near @ near.conj().T).real
            for axis, amplitudes in enumerate(np.abs(spectra[:, is_clear])):
                noise.floor[part, :, axis] += np.interp(hz, hz[is_clear], np.log(amplitudes + 1e-30))
    return noise


def learn_mounts(noises: Sequence[Noise]) -> Mounts | None:
    """None unless every part has run steadily."""
    stretches, floor, directions = (np.sum(each, axis=0) for each in zip(*noises, strict=True))
    if not stretches.all():
        return None
    floor = floor[:, : floor.shape[1] // 2] / stretches[:, None, None]  # a shaft's speed is well below half the rate
    return Mounts(floor.astype(np.float32), np.array(list(map(_unrelated_axes, directions))))


def _unrelated_axes(covariance: np.ndarray) -> np.ndarray:
    """A row for each axis, noisiest first: that axis, less what the noisier ones predict of it."""
    order = np.argsort(-np.diag(covariance))
    lower = np.linalg.cholesky(covariance[np.ix_(order, order)] + 1e-3 * np.trace(covariance) * np.eye(len(order)))
    return np.linalg.inv(lower / np.diag(lower))[:, np.argsort(order)]
