"""The first stage of every vibration method: from samples to each part's shaft speed, level and orders."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from limphome.core.errors import InputError
from limphome.detectors.detector import Detector
from limphome.detectors.streaming import Framer
from limphome.detectors.vibration.speed import SpeedEstimator
from limphome.detectors.vibration.tracking import NOISE_BANDS, ORDERS, tapers_for, track

SETTINGS_KEY = "hearing"  # as detector files of format 1 spell it
LATEST_SAMPLES = 30
ROWS_AT_ONCE = 64  # enough to spread the cost of a call, and few enough for a network's memory


@dataclass(frozen=True)
class TrackerSettings:
    """How a detector tracks orders. Each part has `axes` channels, and then its tachometer if that is used.

    Attributes:
        speed_from: the "tachometer", the "signal" on the axis `speed_axis`, or "nowhere".
        tachometer_scales: what turns each part's tachometer reading into rev/s.
    """

    rate_hz: float
    parts: int
    axes: int
    speed_from: Literal["tachometer", "signal", "nowhere"]
    speed_axis: int = 0
    tachometer_scales: tuple[float, ...] = ()

    @classmethod
    def of(cls, detector: Detector) -> Self:
        if SETTINGS_KEY not in detector.settings:
            raise InputError(f"This needs a vibration detector, and {detector.method} is not one.")
        return cls(**detector.settings[SETTINGS_KEY])

    @property
    def measured(self) -> bool:
        return self.speed_from == "tachometer"

    @property
    def channels(self) -> int:
        """How many each part has."""
        return self.axes + self.measured

    @property
    def hop(self) -> int:
        """Samples between frames. Short frames catch a thruster that runs only in bursts."""
        return round((0.15 if self.measured else 0.2) * self.rate_hz)

    @property
    def hop_s(self) -> float:
        return self.hop / self.rate_hz

    @property
    def window(self) -> int:
        """Finding the speed takes a finer spectrum than following it does."""
        return self.hop * (4 if self.speed_from == "signal" else 2)

    @property
    def order_weights(self) -> np.ndarray:
        """What each order counts on each axis: 1/k², as in displacement, so imbalance counts most.

        Where the speed comes from the signal, the other axes showed the higher orders less well, for stray
        lines cross them. There only the first order counts.
        """
        weights = np.tile(1 / np.arange(1, ORDERS + 1) ** 2, (self.axes, 1))
        if self.speed_from == "signal":
            weights[np.arange(self.axes) != self.speed_axis, 1:] = 0
        return weights

    @property
    def smoothing(self) -> int:
        """Frames in the running median of the features: one knock touches fewer than half."""
        return 1 if self.measured else 2 * self.window // self.hop + 1


class OrderFrames(NamedTuple):
    """A row for each frame of a part. `speed_hz` is NaN where the shaft is idle or a sensor is at fault."""

    part: np.ndarray
    speed_hz: np.ndarray
    level: np.ndarray  # RMS over all axes
    swing: np.ndarray  # the standard deviation of a measured speed within the frame, as a share of it
    orders: np.ndarray  # (rows, axes, ORDERS): complex amplitudes, from once a turn upwards
    clearance: np.ndarray  # as `orders`: with a tachometer, the logarithm of each over the recent noise about the first
    probes: np.ndarray  # (rows, axes, any): the first order under the further tapers of `tapers_for`
    latest: np.ndarray  # (rows, axes, LATEST_SAMPLES): the end of the frame

    def only(self, rows: np.ndarray | slice) -> "OrderFrames":
        return OrderFrames(*(each[rows] for each in self))


class OrderTracker:
    """Tracks the orders of every part in a batch of runs."""

    def __init__(self, settings: TrackerSettings, runs: int) -> None:
        self._settings, self._rows = settings, runs * settings.parts
        self._framer = Framer(runs, settings.parts * settings.channels, settings.window, settings.hop)
        at_once = max(1, ROWS_AT_ONCE // self._rows)
        self._block = np.empty((at_once, self._rows, settings.channels, settings.window), np.float32)
        self._part = np.tile(np.arange(settings.parts), at_once * runs)
        scales = np.broadcast_to(settings.tachometer_scales or 0.0, settings.parts)
        self._turns_per_reading = np.tile(scales, at_once * runs) / settings.rate_hz
        self._tapers = tapers_for(settings.window, settings.measured)
        self._heard = np.zeros((self._rows, NOISE_BANDS, settings.axes + 1), np.float32)
        self._scratch = np.zeros((settings.axes + 2, self._tapers.shape[1]), np.float32)
        if settings.speed_from == "signal":
            self._estimator = SpeedEstimator(self._rows, settings.rate_hz, self._tapers[0, : settings.window])

    def update(self, samples: np.ndarray) -> Iterator[tuple[list[float], OrderFrames]]:
        """The frames that `samples` complete, in blocks: their last samples' times, and their rows, frame by frame."""
        times_s, block = list[float](), self._block
        for taken, frame in self._framer.frames(samples):
            if len(block) == 1:
                block = frame.reshape(block.shape)
            else:
                block[len(times_s)] = frame.reshape(block.shape[1:])
            times_s.append((taken - 1) / self._settings.rate_hz)
            if len(times_s) == len(block):
                yield times_s, self._track(block)
                times_s = []
        if times_s:
            yield times_s, self._track(block[: len(times_s)])

    def _track(self, block: np.ndarray) -> OrderFrames:
        settings, frames = self._settings, block.reshape(-1, *block.shape[2:])
        rows = len(frames)
        scales = self._turns_per_reading[:rows]
        if settings.speed_from == "signal":
            scales = self._estimator.update(frames[:, settings.speed_axis]) / settings.rate_hz
        level, speed, swing = np.empty((3, rows))
        orders = np.zeros((rows, settings.axes, ORDERS), np.complex64)
        probes = np.zeros((rows, settings.axes, len(self._tapers) - 1), np.complex64)
        ratios = np.ones(orders.shape, np.float32)
        track(frames, scales, self._tapers, self._scratch, self._heard, level, speed, swing, orders, ratios, probes)
        speed_hz = speed * settings.rate_hz if settings.speed_from != "nowhere" else level / level  # 1, or NaN
        latest = frames[:, : settings.axes, -LATEST_SAMPLES:].copy()
        return OrderFrames(self._part[:rows], speed_hz, level, swing, orders, np.log(ratios + 1e-30), probes, latest)


def track_orders(settings: TrackerSettings, samples: np.ndarray) -> OrderFrames:
    """All the frames of one recording (channels, samples), with rows frame by frame, then part by part."""
    lead_out = np.full((len(samples), settings.hop), np.nan, np.float32)  # a last frame that tells nothing
    frames = OrderTracker(settings, 1).update(np.hstack([samples, lead_out])[None])
    return joined([tracked for _, tracked in frames])


def joined(pieces: Sequence[OrderFrames]) -> OrderFrames:
    return pieces[0] if len(pieces) == 1 else OrderFrames(*map(np.concatenate, zip(*pieces, strict=True)))
