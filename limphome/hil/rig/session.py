"""Recording a sensor, and watching it if there is a detector, until the time is up or the user stops it."""

import logging
import math
import re
import threading
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from limphome.detectors import Detector
from limphome.errors import InputError
from limphome.hil.rig.addresses import source_at
from limphome.hil.rig.checks import SensorChecks
from limphome.hil.rig.judge import warm_up
from limphome.hil.rig.sensor import Chunk, Sensor
from limphome.hil.rig.source import Source, SourceOptions
from limphome.hil.rig.stopping import stop_requests
from limphome.hil.rig.watcher import BASELINE_S, Watcher

PASS_S = 0.02  # nothing acts on a verdict here, so samples may gather
RECENT_S = 1.0
FIRST_SAMPLE_S = 5.0  # a board may restart when its port is opened
_SHAFT_SPEED = re.compile(r"rpm|shaft|tach", re.IGNORECASE)  # it may hold still

log = logging.getLogger(__name__)


class Session:
    """`recent` holds the chunks of the last second, for a display."""

    def __init__(
        self, source: str | Source, options: SourceOptions, detector: Detector | None, path: Path | None
    ) -> None:
        if detector:
            warm_up(detector)
        self._detector, self._typed = detector, deque[tuple[float, str]](maxlen=100)
        channels, rate_hz = (detector.channels, detector.rate_hz) if detector else ((), None)
        name = source if isinstance(source, str) else type(source).__name__
        device = source_at(source, options, channels, rate_hz)
        self.sensor = Sensor(device, name, options, rate_hz, path, threading.Event())
        self.watcher: Watcher | None = None
        self.axes: list[int] = []
        self.recent: tuple[Chunk, ...] = ()
        self._checks: SensorChecks | None = None
        self._has_quit = False

    def run(self, seconds: float, commands: Iterable[str]) -> dict[str, Any]:
        """`seconds` count from the first sample, which may take as long to come, or `FIRST_SAMPLE_S`."""
        sensor, give_up_s = self.sensor, time.perf_counter() + max(seconds, FIRST_SAMPLE_S)
        threading.Thread(target=self._collect, args=[commands], daemon=True).start()
        log.info("Listening to %s.", sensor.name)
        try:
            with stop_requests() as stop:
                while time.perf_counter() < (sensor.first_s + seconds if sensor.first_s else give_up_s):
                    if stop or sensor.has_ended or self._has_quit:
                        break
                    time.sleep(PASS_S)
                    self._catch_up()
                    if not self._detector and sensor.recorder and sensor.recorder.error:
                        break
            self._catch_up(is_last=True)
            if self.watcher:
                self.watcher.finish()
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
            if line.strip() == "quit":
                self._has_quit = True
                return
            self._typed.append((self.sensor.t_s, line.strip()))

    def _catch_up(self, *, is_last: bool = False) -> None:
        self._hear(self.sensor.take(is_last=is_last))
        while self.sensor.rate_hz and self._typed:
            self._obey(*self._typed.popleft())

    def _hear(self, chunks: list[Chunk]) -> None:
        if not chunks:
            return
        sensor, names = self.sensor, self.sensor.columns.names
        if self._detector and not self.watcher:
            self.watcher = Watcher(self._detector, sensor)
            self.axes = [self.watcher.judge.places[axis] for axis in self.watcher.judge.axes]
        elif not self._detector and not self._checks:
            self.axes = [place for place, name in enumerate(names) if not _SHAFT_SPEED.search(name)]
            self._checks = SensorChecks(names, self.axes, sensor.rate_hz, sensor.journal)
        for chunk in chunks:
            if self.watcher:
                self.watcher.hear(chunk)
            elif self._checks:
                self._checks.screen(chunk.first, chunk.values.T.copy())
        oldest = chunks[-1].first - RECENT_S * sensor.rate_hz
        self.recent = tuple(each for each in (*self.recent, *chunks) if each.first >= oldest)

    def _obey(self, t_s: float, line: str) -> None:
        sensor, (word, _, rest) = self.sensor, line.partition(" ")
        if word == "baseline" and self.watcher:
            seconds = math.nan
            with suppress(ValueError):
                seconds = float(rest or BASELINE_S)
            return self.watcher.rebaseline(seconds)
        if word == "fault" and sensor.recorder:
            label = re.sub(r"^\W+|[^\w :+.-]", "", rest) or "unknown"
            sensor.recorder.label = "" if label == "none" else label
        return sensor.journal.note(t_s, "mark", line or "mark")
