"""Feeds: where a detector in the loop gets its samples, at its own rate."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class ChannelBlock(NamedTuple):
    """Channels on one clock: `values` is (runs, rows, samples)."""

    values: np.ndarray
    rows: dict[str, int]
    rate_hz: int


class Span(NamedTuple):
    """What a batch's sensors and controllers put out between two times."""

    start_s: float
    end_s: float
    blocks: list[ChannelBlock]


def sample_range(span: Span, rate_hz: float) -> np.ndarray:
    """The numbers of the samples at this rate that fall within the span."""
    return np.arange(math.ceil(span.start_s * rate_hz - 1e-6), math.ceil(span.end_s * rate_hz - 1e-6))


class Feed(ABC):
    """Where a detector's samples come from. `channels` are those of the simulation that it needs."""

    channels: Sequence[str] = ()

    @abstractmethod
    def __call__(self, span: Span) -> np.ndarray:
        """The next samples: float32 (runs, the detector's channels, samples)."""

    def played(self, run: int, end_s: float) -> dict[str, tuple[np.ndarray, float]]:
        """Real vibration that a run was fed, and its rate, by thruster."""
        return {}


class SimulatedFeed(Feed):
    """Holds the simulation's channels to a detector's rate."""

    def __init__(self, channels: Sequence[str], rate_hz: float) -> None:
        self.channels, self._rate_hz = channels, rate_hz
        self._routes: list[tuple[list[int], list[int]]] = []

    def __call__(self, span: Span) -> np.ndarray:
        self._routes = self._routes or self._find_routes(span.blocks)
        numbers = sample_range(span, self._rate_hz)
        samples = np.empty((len(span.blocks[0].values), len(self.channels), len(numbers)), np.float32)
        for block, (places, rows) in zip(span.blocks, self._routes, strict=True):
            values, (repeats, rest) = block.values, divmod(self._rate_hz, block.rate_hz)
            if rest or len(rows) == len(self.channels):
                values = values.take(rows, axis=1)
                if block.rate_hz != self._rate_hz:
                    latest = (numbers * (block.rate_hz / self._rate_hz) + 1e-6).astype(int)
                    values = values.take(latest - round(span.start_s * block.rate_hz), axis=2)
                if len(rows) == len(self.channels):
                    return values
                samples[:, places] = values
            else:  # as for vibration beside a tachometer: many samples, so they are written in place
                held = samples.reshape(*samples.shape[:2], -1, int(repeats))
                for place, row in zip(places, rows, strict=True):
                    held[:, place] = values[:, row, :, None]
        return samples

    def _find_routes(self, blocks: list[ChannelBlock]) -> list[tuple[list[int], list[int]]]:
        places = [[at for at, name in enumerate(self.channels) if name in block.rows] for block in blocks]
        return [
            (each, [block.rows[self.channels[at]] for at in each]) for each, block in zip(places, blocks, strict=True)
        ]
