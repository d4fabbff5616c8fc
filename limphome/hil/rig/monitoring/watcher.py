"""A detector's findings on a live sensor, and its learning anew after a change of propeller."""

import math
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from limphome.core.errors import InputError
from limphome.detectors import SUFFIX, Detector, fit
from limphome.detectors.vibration.order_tracker import TrackerSettings
from limphome.health import Condition
from limphome.hil.rig.monitoring.journal import WHOLE_SENSOR
from limphome.hil.rig.monitoring.sensor import Chunk, Sensor
from limphome.hil.rig.monitoring.stream_monitor import Judge
from limphome.recordings import Channel, Recording

BASELINE_S, LONGEST_BASELINE_S = 30.0, 600.0


class Watcher:
    def __init__(self, detector: Detector, sensor: Sensor) -> None:
        self._sensor = sensor
        self.alarms: list[dict[str, Any]] = []
        self.scores = np.full(len(detector.targets), np.nan)
        self._peaks, self._judged_s = self.scores.copy(), np.zeros(len(detector.targets))
        self._lesson: list[Chunk] = []
        self._lesson_samples = 0  # still wanted
        self._learning: Future[Detector] | None = None
        self._new_file: Path | None = None
        self.judge = self._judge(detector, 0)

    def _judge(self, detector: Detector, start: int) -> Judge:
        sensor = self._sensor
        return Judge(detector, sensor.name, sensor.columns.names, sensor.columns.units, sensor.journal, start)

    def hear(self, chunk: Chunk) -> None:
        if self._learning and self._learning.done():
            self._adopt(self._learning, chunk.first)
        assessments = self.judge.hear(chunk.first, chunk.values)
        if self._lesson_samples:
            self._collect(chunk)
        for _, scores, alarms in assessments:
            self.scores = scores[0, :, -1]
            self._peaks = np.fmax(self._peaks, np.fmax.reduce(scores[0], axis=1))
            self._judged_s += TrackerSettings.of(self.judge.detector).hop_s * np.sum(~np.isnan(scores[0]), axis=1)
            for each in alarms:
                alarm = {"target": each.target, "condition": each.condition.name.lower()}
                self.alarms.append({"t_s": round(each.t_s, 6), **alarm})
                self._sensor.journal.note(each.t_s, "alarm", f"alarm: {each.target} is {alarm['condition']}", **alarm)

    @property
    def is_learning(self) -> bool:
        return bool(self._lesson_samples or self._learning)

    def states(self) -> dict[str, str]:
        """A part is healthy only while it is being heard and judged."""
        judge, faults, states = self.judge, self._sensor.journal.faults, {}
        channels = np.reshape(judge.names, (len(self.scores), -1))
        for place, target in enumerate(judge.detector.targets):
            condition = Condition(judge.monitor.health[0, place]["condition"])
            if self.is_learning:
                states[target] = "learning"
            elif condition:
                states[target] = condition.name.lower()
            elif fault := next((faults[each] for each in (WHOLE_SENSOR, *channels[place]) if each in faults), None):
                states[target] = f"sensor {fault}"
            else:
                states[target] = "not judged" if math.isnan(self.scores[place]) else "healthy"
        return states

    def summary(self) -> dict[str, Any]:
        targets = {
            target: {"state": state, "judged_s": round(judged_s, 1), "peak_score": round(peak, 3) if judged_s else None}
            for (target, state), judged_s, peak in zip(
                self.states().items(), self._judged_s.tolist(), self._peaks.tolist(), strict=True
            )
        }
        new_file = self._new_file and str(self._new_file)
        return {
            "method": self.judge.detector.method,
            "alarms": self.alarms,
            "targets": targets,
            "new_detector": new_file,
        }

    def rebaseline(self, typed_seconds: str) -> None:
        """Take the next seconds as healthy, and go on with the same method trained on them."""
        sensor, seconds = self._sensor, math.nan
        with suppress(ValueError):
            seconds = float(typed_seconds.removesuffix("s") or BASELINE_S)
        if self._learning or not 0 < seconds <= LONGEST_BASELINE_S:
            cause = "one is being learnt" if self._learning else f"give its seconds, up to {LONGEST_BASELINE_S:g}"
            return sensor.journal.note(sensor.t_s, "baseline", f"no new baseline: {cause}")
        self._lesson, self._lesson_samples = [], math.ceil(seconds * sensor.rate_hz)
        return sensor.journal.note(sensor.t_s, "baseline", f"learning for {seconds:g} s: run at each speed in use")

    def finish(self) -> None:
        """Wait for a baseline that is being learnt, so that it is not lost."""
        if self._learning:
            self._adopt(self._learning, self.judge.heard)

    def _collect(self, chunk: Chunk) -> None:
        self._lesson.append(chunk)
        self._lesson_samples = max(0, self._lesson_samples - len(chunk.values))
        if self._lesson_samples:
            return
        lesson, self._lesson, columns = self._lesson, [], self._sensor.columns
        t_s = np.concatenate([each.first + np.arange(len(each.values)) for each in lesson]) / self._sensor.rate_hz
        values = np.concatenate([each.values for each in lesson])
        channels = {columns.names[at]: Channel(t_s, values[:, at], columns.units[at]) for at in self.judge.places}
        self._learning = ThreadPoolExecutor(1).submit(self._learn, channels)

    def _learn(self, channels: dict[str, Channel]) -> Detector:
        old = self.judge.detector
        named = dict(zip(old.channels, channels.values(), strict=True))  # the names tell the parts apart
        return fit(old.method, [Recording(named, "the new baseline")], channels=list(named))

    def _adopt(self, learning: Future[Detector], start: int) -> None:
        sensor, self._learning = self._sensor, None
        try:
            detector = learning.result()
            self.judge = self._judge(detector, start)
            self.scores = np.full(len(detector.targets), np.nan)
            sensor.journal.note(sensor.t_s, "baseline", "the new baseline is in use")
            if sensor.recorder:
                self._new_file = detector.save(sensor.recorder.path.with_suffix(SUFFIX))
        except InputError as error:
            sensor.journal.note(sensor.t_s, "baseline", f"the old baseline stays. {error}")
        except OSError as error:
            sensor.journal.note(sensor.t_s, "baseline", f"the new baseline could not be saved: {error}")
