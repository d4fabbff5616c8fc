"""A detector's findings on a live sensor, and its learning anew after a change of propeller."""

import math
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from limphome.core.errors import InputError
from limphome.detectors import SUFFIX, Detector, fit
from limphome.health import Condition
from limphome.hil.rig.monitoring.journal import WHOLE_SENSOR
from limphome.hil.rig.monitoring.sensor import Chunk, LiveSensor
from limphome.hil.rig.monitoring.sensor_stream import SensorStream
from limphome.recordings import Channel, Recording

BASELINE_S, LONGEST_BASELINE_S = 30.0, 600.0


class Watcher:
    def __init__(self, detector: Detector, sensor: LiveSensor) -> None:
        self._sensor, columns = sensor, sensor.columns
        self.stream = SensorStream(detector, sensor.name, columns.names, columns.units, sensor.journal)
        self._baseline_chunks: list[Chunk] = []
        self._samples_wanted = 0  # for the new baseline
        self._learning: Future[Detector] | None = None
        self._new_file: Path | None = None

    def update(self, chunk: Chunk) -> None:
        if self._learning and self._learning.done():
            self._adopt(self._learning)
        assessments = self.stream.take(chunk.first, chunk.values)
        if self._samples_wanted:
            self._collect(chunk)
        for alarm in (alarm.summary() for each in assessments for alarm in each.alarms):
            self._sensor.journal.note(kind="alarm", text="alarm: {target} is {condition}".format(**alarm), **alarm)

    def close(self) -> None:
        """Wait for a baseline that is being learnt, so that it is not lost."""
        self.stream.close(self._sensor.silent_s)
        if self._learning:
            self._adopt(self._learning)

    def states(self) -> dict[str, str]:
        """A part is healthy only while it is being judged, and if it has been for enough of the time."""
        stream, faults, states = self.stream, self._sensor.journal.faults, {}
        channels = np.reshape(stream.names, (len(stream.latest), -1))
        for place, (target, (_, obstacle)) in enumerate(stream.latest.items()):
            condition = Condition(stream.monitor.health[0, place]["condition"])
            if self._samples_wanted or self._learning:
                states[target] = "learning"
            elif condition:
                states[target] = condition.name.lower()
            elif fault := next((faults[each] for each in (WHOLE_SENSOR, *channels[place]) if each in faults), None):
                states[target] = f"sensor {fault}"
            else:
                states[target] = "not judged" if obstacle or not stream.coverage[target].is_enough else "healthy"
        return states

    def summary(self) -> dict[str, Any]:
        summary = self.stream.summary()
        for target, state in self.states().items():
            summary["targets"][target]["state"] = state
        return {
            "method": self.stream.detector.method,
            **summary,
            "new_detector": self._new_file and str(self._new_file),
        }

    def rebaseline(self, typed_seconds: str) -> None:
        """Take the next seconds as healthy, and go on with the same method trained on them."""
        sensor, seconds = self._sensor, math.nan
        with suppress(ValueError):
            seconds = float(typed_seconds.removesuffix("s") or BASELINE_S)
        if self._learning or not 0 < seconds <= LONGEST_BASELINE_S:
            cause = "one is being learnt" if self._learning else f"give its seconds, up to {LONGEST_BASELINE_S:g}"
            return sensor.journal.note(sensor.t_s, "baseline", f"no new baseline: {cause}")
        self._baseline_chunks, self._samples_wanted = [], math.ceil(seconds * sensor.rate_hz)
        return sensor.journal.note(sensor.t_s, "baseline", f"learning for {seconds:g} s: run at each speed in use")

    def _collect(self, chunk: Chunk) -> None:
        self._baseline_chunks.append(chunk)
        self._samples_wanted = max(0, self._samples_wanted - len(chunk.values))
        if self._samples_wanted:
            return
        chunks, self._baseline_chunks, columns = self._baseline_chunks, [], self._sensor.columns
        t_s = np.concatenate([each.first + np.arange(len(each.values)) for each in chunks]) / self._sensor.rate_hz
        values = np.concatenate([each.values for each in chunks])
        channels = {columns.names[at]: Channel(t_s, values[:, at], columns.units[at]) for at in self.stream.places}
        self._learning = ThreadPoolExecutor(1).submit(self._learn, channels)

    def _learn(self, channels: dict[str, Channel]) -> Detector:
        old = self.stream.detector
        named = dict(zip(old.channels, channels.values(), strict=True))  # the names tell the parts apart
        return fit(old.method, [Recording(named, "the new baseline")], channels=list(named))

    def _adopt(self, learning: Future[Detector]) -> None:
        sensor, self._learning = self._sensor, None
        try:
            detector = learning.result()
            self.stream.switch_to(detector)
            sensor.journal.note(sensor.t_s, "baseline", "the new baseline is in use")
            if sensor.recorder:
                self._new_file = detector.save(sensor.recorder.path.with_suffix(SUFFIX))
        except InputError as error:
            sensor.journal.note(sensor.t_s, "baseline", f"the old baseline stays. {error}")
        except OSError as error:
            sensor.journal.note(sensor.t_s, "baseline", f"the new baseline could not be saved: {error}")
