"""Flight channels as scaled windows, ten a second: cut from recordings to learn, and from streams to score."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import islice
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from limphome.core.errors import InputError
from limphome.detectors.detector import Detector
from limphome.detectors.evaluation.leaks import ROLL_COMMAND, is_alfa, without_leaks
from limphome.detectors.inputs import conform, unit_of
from limphome.detectors.streaming import Framer
from limphome.detectors.training import DOUBTFUL_S, Training, folds, labelled_faulty
from limphome.recordings import Recording

DECISION_HZ = 10.0
MOST_BLOCK = 5
MOST_CHANNELS = 64
FARTHEST = 100.0  # deviations, beyond which a scaled value is cut off
HELD_OUT_ONE_IN = 4
ROWS_AT_ONCE = 512

# How the vehicle moves and what it is told to do. Place and heading say nothing of its health.
MOTION = (
    "*_rate_radps",
    "specific_force_?_mps2",
    "roll_rad",
    "pitch_rad",
    "velocity_down_mps",
    "airspeed_mps",
    "roll_command_rad",
    "pitch_command_rad",
    "*.command_rad",
    "*.command_radps",
    "*.shaft_radps",
    "*throttle_command",
    "aileron_command",
    "elevator_command",
    "rudder_command",
    "mavros/nav_info/errors.alt_error",
    "mavros/nav_info/errors.aspd_error",
)


def shared_channels(recordings: Sequence[Recording]) -> list[str]:
    return [name for name in recordings[0].channels if all(name in each.channels for each in recordings)]


def choose_channels(recordings: Sequence[Recording], training: Training, usual: Sequence[str] = MOTION) -> list[str]:
    """Those asked for; or else the `usual` ones that all recordings have, if they are of a vehicle; or else all."""
    if training.channels:
        names = list(training.channels)
    else:
        safe = [without_leaks(each, False) if is_alfa(each) else each for each in recordings]
        names = [name for name in shared_channels(safe) if not name.startswith("true.")]
        if "yaw_rate_radps" in names:
            names = [name for name in names if any(fnmatchcase(name, pattern) for pattern in usual)]
    if not 0 < len(names) <= MOST_CHANNELS:
        raise InputError(
            f"The recordings have {len(names)} channels in common, and {training.method} takes 1 to "
            f"{MOST_CHANNELS}. Choose them with --channels."
        )
    return names


def without_roll_command(recordings: Sequence[Recording], channels: Sequence[str]) -> list[str]:
    """ALFA's changes at the onset, so it serves only to judge a response, and no network may learn from it."""
    return [name for name in channels if name != ROLL_COMMAND or not any(map(is_alfa, recordings))]


def check_window(window: int) -> None:
    if window < 2:
        raise InputError(f"A window needs at least 2 samples, not {window}.")


@dataclass(frozen=True)
class Sampling:
    """How channels become windows. Each step of a window is the mean of `block` samples."""

    channels: tuple[str, ...]
    units: tuple[str, ...]
    rate_hz: float
    block: int
    window: int

    @classmethod
    def suiting(cls, recordings: Sequence[Recording], channels: Sequence[str], window: int) -> "Sampling":
        """Ten steps a second, or fewer if the data is slower."""
        check_window(window)
        rates_hz = [recordings[0].channel(name).rate_hz or DECISION_HZ for name in channels]
        block = int(np.clip(round(np.median(rates_hz) / DECISION_HZ), 1, MOST_BLOCK))
        step_hz = DECISION_HZ if max(rates_hz) > 0.8 * DECISION_HZ else float(f"{max(rates_hz):.2g}")
        units = tuple(unit_of(recordings[0], name) for name in channels)
        return cls(tuple(channels), units, step_hz * block, block, window)

    @property
    def step_s(self) -> float:
        return self.block / self.rate_hz

    def steps(self, recording: Recording) -> tuple[np.ndarray, np.ndarray]:
        """Times (steps,) and values (channels, steps)."""
        t_s, samples = conform(recording, self.channels, self.units, self.rate_hz)
        return t_s[self.block - 1 :: self.block], block_means(samples, self.block)

    def healthy_steps(self, recording: Recording) -> np.ndarray:
        t_s, values = self.steps(recording)
        values[:, labelled_faulty(recording, t_s) | labelled_faulty(recording, t_s + DOUBTFUL_S)] = np.nan
        return values

    def detector(self, training: Training, targets: Sequence[str], settings: dict[str, Any], **parts: Any) -> Detector:
        """`parts` are its arrays, among them those from `scaling_of`, and its networks."""
        settings = {"block": self.block, "window": self.window} | settings
        identity = training.method, self.channels, self.units, self.rate_hz, tuple(targets), training.vehicle
        return Detector(*identity, settings, **parts)


def block_means(samples: np.ndarray, block: int) -> np.ndarray:
    whole = samples.shape[-1] // block * block
    with np.errstate(invalid="ignore", over="ignore"):
        return np.add.reduce([samples[..., first:whole:block] / np.float32(block) for first in range(block)])


def scaling_of(series: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """Each channel's `mean` and `deviation` (channels, 1), over the steps at which all have a value."""
    values = np.concatenate(series, axis=1).astype(float)
    values = values[:, np.isfinite(values).all(axis=0)]
    if not values.size:
        raise InputError("No sample is left to learn from: all are labelled faulty, or lack a channel.")
    deviation = values.std(axis=1, keepdims=True)
    deviation[deviation < 1e-9] = 1
    return {"mean": values.mean(axis=1, keepdims=True).astype(np.float32), "deviation": deviation.astype(np.float32)}


def scaled(values: np.ndarray, scaling: dict[str, np.ndarray]) -> np.ndarray:
    """Z-scores of (..., channels, steps). NaN stays NaN."""
    with np.errstate(over="ignore"):
        return np.clip((values - scaling["mean"]) / scaling["deviation"], -FARTHEST, FARTHEST)


def hold_out(recordings: Sequence[Recording], series: Sequence[np.ndarray]) -> list[list[np.ndarray]]:
    """The series to learn from, and those to validate on: whole groups, or if they are few, the end of each."""
    fold = folds(recordings, HELD_OUT_ONE_IN)
    if fold.max() == HELD_OUT_ONE_IN - 1:
        return [[each for each, its in zip(series, fold, strict=True) if (its == 0) == held] for held in (False, True)]
    counts = [np.cumsum(np.isfinite(each).all(axis=0)) for each in series]
    cuts = [int(np.sum(each <= each.max(initial=0) * (1 - 1 / HELD_OUT_ONE_IN))) for each in counts]
    halves = [np.split(each, [cut], axis=1) for each, cut in zip(series, cuts, strict=True)]
    return [[each[0] for each in halves], [each[1] for each in halves]]


@dataclass(frozen=True)
class Windows:
    """The whole windows of some series, cut only when they are asked for. `ends` index their last steps."""

    series: np.ndarray
    ends: np.ndarray
    length: int

    @classmethod
    def within(cls, series: Sequence[np.ndarray], length: int, least: int = 20) -> "Windows":
        """One step of NaN follows each series, so that no window spans two."""
        joined = np.concatenate([np.pad(each, [(0, 0), (0, 1)], constant_values=np.nan) for each in series], axis=1)
        holes = np.concatenate([[0], np.cumsum(np.isnan(joined).any(axis=0))])
        ends = np.flatnonzero(holes[length:] == holes[:-length]) + length - 1
        if len(ends) < least:
            raise InputError(
                f"There is too little unbroken data to learn from and to validate on: a part of it has {len(ends)} "
                f"windows of {length} samples, and needs {least}. Give more, or longer, recordings."
            )
        return cls(joined, ends, length)

    def __len__(self) -> int:
        return len(self.ends)

    def only(self, chosen: np.ndarray | slice) -> "Windows":
        return replace(self, ends=self.ends[chosen])

    def array(self, most: int | None = None) -> np.ndarray:
        """(windows, channels, length), evenly thinned to `most`."""
        ends = self.ends[:: -(-len(self) // most)] if most else self.ends
        view = sliding_window_view(self.series, self.length, axis=1).swapaxes(0, 1)
        return np.ascontiguousarray(view[ends - self.length + 1])

    def draw(self, random: np.random.Generator, count: int) -> np.ndarray:
        return self.only(random.integers(len(self), size=count)).array()

    def batches(self) -> Iterator[np.ndarray]:
        return (self.only(slice(first, first + ROWS_AT_ONCE)).array() for first in range(0, len(self), ROWS_AT_ONCE))


def healthy_windows(
    recordings: Sequence[Recording], sampling: Sampling
) -> tuple[dict[str, np.ndarray], Windows, Windows]:
    """A scaling, the windows to learn from, which alone set it, and those that are held out."""
    parts = hold_out(recordings, [sampling.healthy_steps(each) for each in recordings])
    scaling = scaling_of(parts[0])
    learnt, held_out = (Windows.within([scaled(each, scaling) for each in part], sampling.window) for part in parts)
    return scaling, learnt, held_out


class WindowStream:
    """Gives a detector's windows as its samples arrive, from the first whole one on.

    Its settings give the `window`, and a `block` or else a `hop`. If it has no scaling, values stay as they are.
    """

    def __init__(self, detector: Detector, runs: int) -> None:
        self._block, self._rate_hz, self._runs = detector.settings.get("block", 1), detector.rate_hz, runs
        self._span, self._scaling = detector.settings["window"] * self._block, detector.arrays
        if self._scaling and {self._scaling[name].shape for name in ("mean", "deviation")} != {
            (len(detector.channels), 1)
        }:
            raise ValueError("it has not one mean and deviation for each channel")
        self._framer = Framer(runs, len(detector.channels), self._span, detector.settings.get("hop", self._block))

    def batches(self, samples: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Times (decisions,), and windows (decisions × runs, channels, window) with the runs innermost."""
        frames = ((taken, frame.copy()) for taken, frame in self._framer.frames(samples) if taken >= self._span)
        while batch := list(islice(frames, ROWS_AT_ONCE // self._runs + 1)):
            taken, windows = zip(*batch, strict=True)
            steps = block_means(np.concatenate(windows), self._block)
            steps[np.isinf(steps)] = np.nan
            yield (np.array(taken) - 1) / self._rate_hz, scaled(steps, self._scaling) if self._scaling else steps
