"""A rig's sensor among a loop's monitors, whether its samples are live or replayed."""

from pathlib import Path

import numpy as np

from limphome.core.errors import InputError, suggest
from limphome.detectors import Assessment, Detector
from limphome.health import all_healthy
from limphome.hil.rig.monitoring.sensor_stream import SensorStream, prepare_for_rig
from limphome.hil.rig.sources.source import SourceOptions
from limphome.recordings import read
from limphome.scenarios.rig_table import RigSensor
from limphome.simulation.calibration import cached_load
from limphome.simulation.jobs import Job
from limphome.simulation.monitors import LoopMonitor


class LiveMonitor(LoopMonitor):
    """Samples are assessed as they come, so that a belief reaches the controller before its next tick.

    Attributes:
        propellers: the vehicle's part for each of the detector's targets.
        samples_at_tick: how far the samples had come at each tick.
    """

    is_live = True
    stream: SensorStream  # made once the sensor's columns are known
    recording: Path | None = None

    def __init__(self, table: RigSensor, job: Job) -> None:
        scenario, self.options = job.scenario, SourceOptions(table.columns, table.format, table.rate_hz, esc=table.esc)
        if not scenario.locate(table.detector).is_file():
            raise InputError(
                f"{scenario.source}: there is no detector file '{table.detector}' for the rig. "
                "Make one with `limphome rig record` and `limphome train`."
            )
        self.table, vehicle = table, scenario.nominal_vehicle
        self.detector = cached_load(scenario.locate(table.detector))
        prepare_for_rig(self.detector)
        parts = _parts(table, self.detector, [each.name for each in vehicle.propellers])
        is_heeded = job.variant in ("healthy", "aided")
        super().__init__(f"{self.detector.method} (rig)", parts if is_heeded else dict.fromkeys(parts), vehicle.slots)
        self.propellers = list(parts.values())
        self.health, self.samples_at_tick = all_healthy(1, len(parts)), list[int]()
        self._rate_hz, self._waiting = scenario.rate_hz, list[Assessment]()

    def take(self, first: int, values: np.ndarray) -> bool:
        """Returns whether the samples complete a window."""
        assessments = self.stream.take(first, values)
        self._waiting += assessments
        return bool(assessments)

    @property
    def has_alarm(self) -> bool:
        return any(each.alarms for each in self._waiting)

    def poll(self, t_s: float) -> Assessment | None:
        """The decisions since the last tick, on the loop's clock. Scores from before the run are left out."""
        self.samples_at_tick.append(self.stream.samples)
        waiting, self._waiting = self._waiting, []
        if not waiting:
            return None
        believed = self.stream.monitor.health
        is_new = believed["condition"] > self.health["condition"]
        self.health[is_new] = believed[is_new]
        self.health["since_s"][is_new] = t_s
        scores = np.concatenate([each.scores for each in waiting], axis=2)
        made_s = t_s - (self.stream.samples / self.detector.rate_hz - np.concatenate([each.t_s for each in waiting]))
        alarms = [alarm._replace(t_s=t_s) for each in waiting for alarm in each.alarms]
        return Assessment(made_s[made_s >= 0], scores[..., made_s >= 0], alarms)

    def finish(self) -> list[str]:
        """Close the stream, and give a sentence for each part that was not judged. It may have ended before the run."""
        counts, parts = self.samples_at_tick, dict(zip(self.detector.targets, self.propellers, strict=True))
        covered_s = (counts[-1] - counts[0]) / self.detector.rate_hz if counts else 0.0
        self.stream.close(silent_s=max(0.0, (len(counts) - 1) / self._rate_hz - covered_s))
        return [f"{self.table.source}: '{parts[target]}' was {why}" for target, why in self.stream.unjudged().items()]

    def played(self, run: int, end_s: float) -> dict[str, tuple[np.ndarray, float]]:
        if not self.recording or not self.recording.is_file():
            return {}
        names, rate_hz = self.stream.names, self.detector.rate_hz
        values = read(self.recording).resample(names[:: len(names) // len(self.propellers)], rate_hz)[1]
        in_run = values[:, self.samples_at_tick[0] : self.samples_at_tick[-1]]
        return {part: (row, rate_hz) for part, row in zip(self.propellers, in_run, strict=True)}

    def loop_time_s(self, t_s: float) -> float:
        """When the loop had the sensor's samples up to this time on its own clock."""
        return float(np.searchsorted(self.samples_at_tick, round(t_s * self.detector.rate_hz))) / self._rate_hz


def _parts(table: RigSensor, detector: Detector, propellers: list[str]) -> dict[str, str]:
    targets = [table.target] if isinstance(table.target, str) else table.target or list(detector.targets)
    if len(targets) != len(detector.targets):
        raise InputError(f"rig.sensors: {table.detector} needs a target for each of: {', '.join(detector.targets)}.")
    for target in targets:
        if target not in propellers:
            raise InputError(
                f"rig.sensors: 'target' must be a propeller, not '{target}'. {suggest(target, propellers)}"
            )
    return dict(zip(detector.targets, targets, strict=True))
