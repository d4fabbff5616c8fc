"""Recording a sensor, and watching it if there is a detector, until the time is up or the user stops it."""

import logging
import re
import threading
import time
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from limphome.core.errors import InputError
from limphome.detectors import Detector
from limphome.detectors.vibration.sensors import likely_axes
from limphome.hil.rig.monitoring.checks import SensorChecks
from limphome.hil.rig.monitoring.journal import MOST_KEPT
from limphome.hil.rig.monitoring.sensor import Chunk, LiveSensor
from limphome.hil.rig.monitoring.sensor_stream import prepare_for_rig
from limphome.hil.rig.monitoring.watcher import Watcher
from limphome.hil.rig.sources.addresses import source_at
from limphome.hil.rig.sources.source import Source, SourceOptions
from limphome.hil.stopping import stop_requests

PASS_S = 0.02  # nothing acts on a verdict here, so samples may gather
RECENT_S = 1.0
FIRST_SAMPLE_S = 5.0  # a board may restart when its port is opened

log = logging.getLogger(__name__)


class Session:
    """`recent` holds the chunks of the last second, for a display."""

    def __init__(
        self, source: str | Source, options: SourceOptions, detector: Detector | None, path: Path | None
    ) -> None:
        if detector:
            prepare_for_rig(detector)
        self.detector, self._typed = detector, deque[tuple[float, str]](maxlen=MOST_KEPT)
        channels, rate_hz = (detector.channels, detector.rate_hz) if detector else ((), None)
        name = source if isinstance(source, str) else type(source).__name__
        device = source_at(source, options, channels, rate_hz)
        self.sensor = LiveSensor(device, name, options, rate_hz, path, threading.Event())
        self.watcher: Watcher | None = None
        self.axes: list[int] = []
        self.recent: tuple[Chunk, ...] = ()
        self._checks: SensorChecks | None = None
        self._baseline: str | None = None  # what was typed after that word, until there is a watcher to tell
        self._has_quit = False

    def run(self, seconds: float, commands: Iterable[str]) -> dict[str, Any]:
        """`seconds` count from the first sample, which may take as long to come, or `FIRST_SAMPLE_S`."""
        sensor, give_up_s = self.sensor, time.perf_counter() + max(seconds, FIRST_SAMPLE_S)
        threading.Thread(target=self._collect, args=[commands], daemon=True).start()
        log.info("Reading %s.", sensor.name)
        try:
            with stop_requests() as stop:
                while time.perf_counter() < (sensor.first_s + seconds if sensor.first_s else give_up_s):
                    if stop or sensor.has_ended or self._has_quit:
                        break
                    time.sleep(PASS_S)
                    self._catch_up()
                    if not self.detector and sensor.recorder and sensor.recorder.error:
                        break
            self._catch_up(is_last=True)
            if self.watcher:
                self.watcher.close()
            sensor.journal.file(sensor.t_s, "end", summary=self.summary())
        finally:
            sensor.close()
        if not sensor.samples:
            raise InputError(f"No sample came from {sensor.name}. Check that it is powered and sending.")
        return self.summary()

    def summary(self) -> dict[str, Any]:
        return self.sensor.summary() | (self.watcher.summary() if self.watcher else {})

    def _collect(self, commands: Iterable[str]) -> None:
        for line in commands:
            if line.strip().lower() == "quit":
                self._has_quit = True
                return
            self._typed.append((self.sensor.t_s, line.strip()))

    def _catch_up(self, *, is_last: bool = False) -> None:
        while self._typed:
            self._execute(*self._typed.popleft())
        self._update(self.sensor.take(is_last=is_last))

    def _update(self, chunks: list[Chunk]) -> None:
        if self.watcher and self._baseline is not None:
            self.watcher.rebaseline(self._baseline)
            self._baseline = None
        if not chunks:
            return
        sensor, names = self.sensor, self.sensor.columns.names
        if self.detector and not self.watcher:
            self.watcher = Watcher(self.detector, sensor)
            self.axes = [self.watcher.stream.places[axis] for axis in self.watcher.stream.axes]
        elif not self.detector and not self._checks:
            self.axes = list(map(names.index, likely_axes(names)))
            self._checks = SensorChecks(names, self.axes, sensor.rate_hz, sensor.journal)
        for chunk in chunks:
            if self.watcher:
                self.watcher.update(chunk)
            elif self._checks:
                self._checks.screen(chunk.first, chunk.values.T.copy())
        oldest = chunks[-1].first - RECENT_S * sensor.rate_hz
        self.recent = tuple(each for each in (*self.recent, *chunks) if each.first >= oldest)

    def _execute(self, t_s: float, line: str) -> None:
        sensor, (word, _, rest) = self.sensor, line.partition(" ")
        if word.lower() == "baseline" and self.detector:
            self._baseline = rest
            return None
        if word.lower() == "fault" and sensor.recorder:
            label = re.sub(r"^\W+|[^\w :+.-]", "", rest) or "unknown"
            sensor.recorder.label(t_s, None if label.lower() == "none" else label)
        return sensor.journal.note(t_s, "mark", line or "mark")
