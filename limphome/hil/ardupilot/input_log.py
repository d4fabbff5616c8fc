"""Our detectors' inputs in ArduPilot's own logs, which otherwise lack our sensors and the servo override's commands."""

from collections.abc import Iterable

import numpy as np

from limphome.hil.ardupilot.plant import SitlPlant
from limphome.recordings.logs.watched import FIRST_STAMP_MS, KEY
from limphome.simulation.feeds import Span


class InputLog:
    """Sends each change of these channels as a named value. A waveform would be too much for the link."""

    def __init__(self, plant: SitlPlant, channels: Iterable[str]) -> None:
        self._plant, self._names = plant, list(dict.fromkeys(channels))
        self._last: np.ndarray | None = None

    def __call__(self, span: Span) -> None:
        block, station = span.blocks[0], self._plant.station
        names = [name for name in self._names if name in block.rows]
        keys = [KEY.format(index).encode() for index in range(len(names))]
        values = block.values[0, [block.rows[name] for name in names]].astype(np.float32).T
        bits, records = values.view(np.uint32), []  # so that a NaN equals a NaN
        if self._last is None:
            self._last = ~bits[0]
            records = [(0, key, letter) for key, name in zip(keys, names, strict=True) for letter in name.encode()]
        has_changed, self._last = bits != np.vstack([self._last, bits[:-1]]), bits[-1]
        first_ms, tick_ms = FIRST_STAMP_MS + round(1000 * span.start_s), 1000 // block.rate_hz
        changes = zip(np.argwhere(has_changed).tolist(), values[has_changed].tolist(), strict=True)
        records += [(first_ms + tick * tick_ms, keys[row], value) for (tick, row), value in changes]
        station.send_all([station.mav.named_value_float_encode(*each) for each in records])
