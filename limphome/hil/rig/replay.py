"""A recorded rig run once more, as fast as it will go: each tick gets just the samples that it had live."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from limphome.core.errors import InputError
from limphome.hil.rig.clock import TICKS_FILE, TICKS_TITLE, RigClock
from limphome.hil.rig.live_monitor import LiveMonitor
from limphome.hil.rig.monitoring.journal import Journal
from limphome.hil.rig.monitoring.recorder import read_events
from limphome.hil.rig.monitoring.sensor_stream import SensorStream
from limphome.recordings import read
from limphome.simulation.batch import Batch


class ReplayClock(RigClock):
    """No port is opened. The run stops where the recording does."""

    def __init__(self, batch: Batch, monitors: Sequence[LiveMonitor], folder: Path) -> None:
        folder = folder / "rig" if (folder / "rig").is_dir() else folder
        super().__init__(batch, monitors, folder)
        ticks, self._tracks = _read_ticks(folder / TICKS_FILE, len(monitors)), [_Track(each) for each in monitors]
        self._ticks = ticks[(ticks <= [each.numbers[-1] + 1 for each in self._tracks]).all(axis=1)]
        if not len(self._ticks):
            raise InputError(f"The recording in {folder} ends before the run began.")

    def wait(self) -> bool:
        if self.batch.ticks == len(self._ticks):
            return False
        for track, until in zip(self._tracks, self._ticks[self.batch.ticks], strict=True):
            track.play(until)
        return True

    def sensor_events(self) -> list[list[dict[str, Any]]]:
        return [each.events for each in self._tracks]


def _read_ticks(path: Path, sensors: int) -> np.ndarray:
    if not path.is_file():
        raise InputError(f"rig.replay: {path.parent} holds no recorded rig run, for it has no {path.name}.")
    title, *lines = path.read_text(encoding="utf-8", errors="replace").split("\n")[:-1] or [""]
    rows = [line.split() for line in lines]
    if title != TICKS_TITLE or any(len(row) != sensors or not "".join(row).isdecimal() for row in rows):
        raise InputError(f"{path} is damaged, of another version, or not from a run with {sensors} sensor(s).")
    return np.array(rows, int).reshape(-1, sensors)


class _Track:
    def __init__(self, monitor: LiveMonitor) -> None:
        assert monitor.recording
        recording, rate_hz = read(monitor.recording), monitor.detector.rate_hz
        channels = list(recording.channels.values())
        if abs((channels[0].rate_hz or 0) / rate_hz - 1) > 1e-4:
            raise InputError(
                f"{monitor.recording} has {channels[0].rate_hz or 0:g} Hz, and the detector needs {rate_hz:g} Hz."
            )
        self.events, self.numbers = read_events(monitor.recording), np.rint(channels[0].t_s * rate_hz).astype(int)
        self._values = np.column_stack([each.values for each in channels]).astype(np.float32)
        self._monitor, self._played = monitor, 0
        units = [each.unit for each in channels]
        monitor.stream = SensorStream(
            monitor.detector, str(monitor.recording), list(recording.channels), units, Journal(None)
        )

    def play(self, until: int) -> None:
        start, self._played = self._played, int(np.searchsorted(self.numbers, until))
        gaps = start + 1 + np.flatnonzero(np.diff(self.numbers[start : self._played]) > 1)
        for first, end in pairwise([start, *gaps, self._played]):
            if end > first:
                self._monitor.take(int(self.numbers[first]), self._values[first:end])
