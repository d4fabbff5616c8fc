"""The one way in which every detector runs: in the loop, on a log and on a rig."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from limphome.core.errors import InputError
from limphome.health import Condition

SPARE_HOPS = 32  # that a frame can slide before it must be copied


class Alarm(NamedTuple):
    """The moment at which a part of one run was found faulty. `kind` is the fault, if the method can tell."""

    run: int
    t_s: float
    target: str
    condition: Condition
    kind: str = ""

    def summary(self) -> dict[str, Any]:
        found = {"t_s": round(self.t_s, 6), "target": self.target, "condition": self.condition.name.lower()}
        return found | ({"kind": self.kind} if self.kind else {})


class Assessment(NamedTuple):
    """What a monitor made of one chunk of samples."""

    t_s: np.ndarray  # (decisions,): when each decision was made, from the start of the stream
    scores: np.ndarray  # (runs, targets, decisions): over 1 is past the threshold; NaN tells nothing
    alarms: list[Alarm]


class Monitor(Protocol):
    """A detector at work on a batch of streams. Its results do not depend on chunk size or on the batch."""

    health: np.ndarray  # HEALTH records, (runs, targets): the present belief

    def update(self, samples: np.ndarray) -> Assessment:
        """Take the next float32 samples, (runs, channels, any length). NaN is a missing reading."""
        ...


class MonitorWrapper:
    """Stands in for the monitor in `_monitor`, and passes on to it whatever it does not define itself."""

    _monitor: Monitor

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_monitor"), name)


def check_shape(samples: np.ndarray, runs: int, channels: int) -> None:
    if samples.ndim != 3 or samples.shape[:2] != (runs, channels):
        raise InputError(f"Samples must have the shape ({runs}, {channels}, any), not {samples.shape}.")


class Framer:
    """Cuts chunks of any length into frames of `window` samples, one every `hop` samples.

    A method that looks only at frames cannot depend on the chunks. Before the stream's start they hold NaN.
    """

    def __init__(self, runs: int, channels: int, window: int, hop: int) -> None:
        self._shape, self._size = (runs, channels, window), runs * channels * window
        self._memory, self._start = np.full(self._size + SPARE_HOPS * hop, np.nan, np.float32), 0
        self._frame = self._memory[: self._size].reshape(self._shape)
        self._hop = hop
        self._taken = 0

    def frames(self, samples: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Yield the count of samples so far, and the frame (runs, channels, window), valid until the next."""
        runs, channels, window = self._frame.shape
        check_shape(samples, runs, channels)
        while samples.shape[2]:
            wanted = self._hop - self._taken % self._hop
            piece, samples = samples[..., :wanted], samples[..., wanted:]
            self._frame[..., window - wanted :][..., : piece.shape[2]] = piece
            self._taken += piece.shape[2]
            if piece.shape[2] == wanted:
                yield self._taken, self._frame
                self._slide()

    def _slide(self) -> None:
        """Move the frame along its memory, so that each channel's next samples take the place of the next's oldest."""
        self._start += self._hop
        if self._start + self._size > len(self._memory):
            kept, self._start = self._memory[self._start :], 0
            self._memory[: len(kept)] = kept
        self._frame = self._memory[self._start :][: self._size].reshape(self._shape)


class Recent:
    """Gives each value of a stream with those before it, oldest first on a new last axis. The first have NaN."""

    def __init__(self, length: int) -> None:
        self._length = length
        self._before: np.ndarray | None = None

    def add(self, value: np.ndarray) -> np.ndarray:
        return self.extend(value[None])[0]

    def extend(self, values: np.ndarray) -> np.ndarray:
        if self._length == 1:
            return values[..., None]
        if self._before is None:
            self._before = np.full((self._length - 1, *values.shape[1:]), np.nan, values.dtype)
        stream = np.ascontiguousarray(np.concatenate([self._before, values]))
        self._before = stream[len(values) :]
        # As sliding_window_view, whose checks take longer than a monitor's use of it.
        return np.ndarray((*values.shape, self._length), stream.dtype, stream, 0, (*stream.strides, stream.strides[0]))


def latch(
    health: np.ndarray, found: np.ndarray, condition: Condition, t_s: float, targets: Sequence[str]
) -> list[Alarm]:
    """Raise the health of the parts `found` (runs, targets) to `condition`, and return the new alarms."""
    new = found & (health["condition"] < condition)
    health["condition"][new], health["since_s"][new] = condition, t_s
    return [Alarm(int(run), t_s, targets[target], condition) for run, target in np.argwhere(new)]
