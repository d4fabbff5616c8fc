"""A recorded rig run once more, as fast as it will go: each tick hears just the samples that it heard live."""

from itertools import pairwise
from pathlib import Path

import numpy as np

from limphome.core.errors import InputError
from limphome.hil.rig.drive import TICKS_FILE, TICKS_TITLE, Drive
from limphome.hil.rig.live_feed import Ear
from limphome.hil.rig.monitoring.journal import Journal
from limphome.hil.rig.monitoring.recorder import read_events
from limphome.hil.rig.monitoring.stream_monitor import Judge
from limphome.recordings import read
from limphome.simulation.jobs import Job, Outcome, RunOptions


def run_replay(job: Job, options: RunOptions, folder: Path) -> Outcome:
    """No port is opened. The run stops where the recording does."""
    folder = folder / "rig" if (folder / "rig").is_dir() else folder
    drive = Drive(job, options, folder)
    ticks, tracks = _read_ticks(folder / TICKS_FILE, len(drive.ears)), [_Track(ear) for ear in drive.ears]
    for heard in ticks[(ticks <= [each.numbers[-1] + 1 for each in tracks]).all(axis=1)]:
        for track, until in zip(tracks, heard, strict=True):
            track.play(until)
        drive.tick()
        drive.listen()
        if not drive.goes_on:
            break
    if not drive.ticks:
        raise InputError(f"The recording in {folder} ends before the run began.")
    return drive.outcome([each.events for each in tracks])


def _read_ticks(path: Path, sensors: int) -> np.ndarray:
    if not path.is_file():
        raise InputError(f"rig.replay: {path.parent} holds no recorded rig run, for it has no {path.name}.")
    title, *lines = path.read_text(encoding="utf-8", errors="replace").split("\n")[:-1] or [""]
    rows = [line.split() for line in lines]
    if title != TICKS_TITLE or any(len(row) != sensors or not "".join(row).isdecimal() for row in rows):
        raise InputError(f"{path} is damaged, of another version, or not from a run with {sensors} sensor(s).")
    return np.array(rows, int).reshape(-1, sensors)


class _Track:
    def __init__(self, ear: Ear) -> None:
        assert ear.path
        recording, rate_hz = read(ear.path), ear.detector.rate_hz
        channels = list(recording.channels.values())
        if abs((channels[0].rate_hz or 0) / rate_hz - 1) > 1e-4:
            raise InputError(f"{ear.path} has {channels[0].rate_hz or 0:g} Hz, and the detector needs {rate_hz:g} Hz.")
        self.events, self.numbers = read_events(ear.path), np.rint(channels[0].t_s * rate_hz).astype(int)
        self._values = np.column_stack([each.values for each in channels]).astype(np.float32)
        self._ear, self._played = ear, 0
        units = [each.unit for each in channels]
        ear.judge = Judge(ear.detector, str(ear.path), list(recording.channels), units, Journal(None))

    def play(self, until: int) -> None:
        start, self._played = self._played, int(np.searchsorted(self.numbers, until))
        gaps = start + 1 + np.flatnonzero(np.diff(self.numbers[start : self._played]) > 1)
        for first, end in pairwise([start, *gaps, self._played]):
            if end > first:
                self._ear.hear(int(self.numbers[first]), self._values[first:end])
