"""The first stage of every vibration method: from samples to each part's shaft speed, level and orders."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from limphome.core.errors import InputError
from limphome.detectors.detector import Detector
from limphome.detectors.streaming import Framer
from limphome.detectors.vibration import tracking
from limphome.detectors.vibration.speed import SpeedEstimator

SETTINGS_KEY = "hearing"  # as detector files of format 1 spell it
ORDERS = 4
LATEST_SAMPLES = 30
FEWEST_TURNS = 0.9  # in a frame; a slower shaft is idle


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
    orders: np.ndarray  # (rows, axes, ORDERS): complex amplitudes, from once a turn upwards
    latest: np.ndarray  # (rows, axes, LATEST_SAMPLES): the end of the frame

    def only(self, rows: np.ndarray | slice) -> "OrderFrames":
        return OrderFrames(*(each[rows] for each in self))


class OrderTracker:
    """Tracks the orders of every part in a batch of runs."""

    def __init__(self, settings: TrackerSettings, runs: int) -> None:
        self._settings = settings
        self._part = np.tile(np.arange(settings.parts), runs)
        self._framer = Framer(runs, settings.parts * settings.channels, settings.window, settings.hop)
        taper = np.hanning(settings.window)
        self._taper = (taper / taper.sum()).astype(np.float32)
        if settings.speed_from == "signal":
            self._estimator = SpeedEstimator(len(self._part), settings.rate_hz, self._taper)
        self._turns_per_reading = np.tile(settings.tachometer_scales, runs) / settings.rate_hz

    def update(self, samples: np.ndarray) -> Iterator[tuple[float, OrderFrames]]:
        """For each frame that `samples` complete, its last sample's time and its rows, run by run."""
        for taken, frame in self._framer.frames(samples):
            yield (
                (taken - 1) / self._settings.rate_hz,
                self._track(frame.reshape(len(self._part), -1, frame.shape[2])),
            )

    def _track(self, frames: np.ndarray) -> OrderFrames:
        settings, rows = self._settings, len(frames)
        level = tracking.levels(frames, settings.axes)
        working = ~np.isnan(level)
        orders = np.zeros((rows, settings.axes, ORDERS), np.complex64)
        if settings.measured:
            turns = frames[:, -1] * self._turns_per_reading[:, None].astype(np.float32)
            speed_hz = tracking.rms_speeds(turns, working, self._taper) * settings.rate_hz
            speed_hz[
                (speed_hz < FEWEST_TURNS * settings.rate_hz / settings.window) | (speed_hz > settings.rate_hz / 2)
            ] = np.nan
            tracking.track(frames, turns, ~np.isnan(speed_hz), self._taper, orders)
        elif settings.speed_from == "signal":
            speed_hz = self._estimator.update(frames[:, settings.speed_axis], working)
            turns = np.repeat((speed_hz / settings.rate_hz).astype(np.float32)[:, None], settings.window, 1)
            tracking.track(frames, turns, ~np.isnan(speed_hz), self._taper, orders)
        else:
            speed_hz = np.where(working, 1.0, np.nan)
        latest = frames[:, : settings.axes, -LATEST_SAMPLES:].copy()
        return OrderFrames(self._part, speed_hz, level, orders, latest)


def track_orders(settings: TrackerSettings, samples: np.ndarray) -> OrderFrames:
    """All the frames of one recording (channels, samples), with rows frame by frame, then part by part."""
    lead_out = np.full((len(samples), settings.hop), np.nan, np.float32)  # a last frame that tells nothing
    frames = OrderTracker(settings, 1).update(np.hstack([samples, lead_out])[None])
    return joined([tracked for _, tracked in frames])


def joined(pieces: Sequence[OrderFrames]) -> OrderFrames:
    return pieces[0] if len(pieces) == 1 else OrderFrames(*map(np.concatenate, zip(*pieces, strict=True)))
