"""Recordings as a sensor would give them: row by row, in real time."""

import time
from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np

from limphome.core.errors import InputError
from limphome.hil.rig.sources.source import MOST_COLUMNS, Block, Source, check_rate
from limphome.recordings import Recording

BLOCK_S = 0.005


class Playback:
    """The first recording's channels, from each recording in turn, at the rate of the fastest channel."""

    def __init__(self, recordings: Sequence[Recording]) -> None:
        channels = recordings[0].channels
        if len(channels) > MOST_COLUMNS:
            raise InputError(f"{recordings[0].name} has {len(channels)} channels. Choose up to {MOST_COLUMNS}.")
        self.rate_hz = float(f"{max(each.rate_hz or 0 for each in channels.values()):.6g}")
        check_rate(self.rate_hz, len(channels), f"The rate of {recordings[0].name}")
        self.units = [each.unit for each in channels.values()]
        self.columns = [f"{name} [{each.unit}]" if each.unit else name for name, each in channels.items()]
        self.values = np.vstack([each.resample(list(channels), self.rate_hz)[1].T for each in recordings])

    def blocks(self, repeat: bool = False, speed: float = 1.0) -> Iterator[Block]:
        """Each block comes when its last sample is due. In a recording's gaps the blocks are empty."""
        start_s, size = time.perf_counter(), max(1, round(BLOCK_S * self.rate_hz * speed))
        for lap in count() if repeat else [0]:
            for first in range(0, len(self.values), size):
                values = self.values[first : first + size]
                numbers = lap * len(self.values) + first + np.arange(len(values))
                time.sleep(max(0.0, start_s + numbers[-1] / self.rate_hz / speed - time.perf_counter()))
                is_there = ~np.isnan(values).all(axis=1)
                yield Block(values[is_there], numbers[is_there])


class FileSource(Source):
    counts_samples = True

    def __init__(self, recording: Recording) -> None:
        playback = Playback([recording])
        self.columns, self.rate_hz, self._blocks = playback.columns, playback.rate_hz, playback.blocks()

    def read(self) -> Block:
        if (block := next(self._blocks, None)) is None:
            raise EOFError
        return block
