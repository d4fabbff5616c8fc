"""The loop on the wall clock, with a rig's sensors and outputs."""

import gc
import logging
import threading
import time
from array import array
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import numpy as np

from limphome.core.errors import InputError
from limphome.hil.rig.clock import TICKS_FILE, TICKS_TITLE, RigClock
from limphome.hil.rig.live_monitor import LiveMonitor
from limphome.hil.rig.monitoring.journal import WHOLE_SENSOR
from limphome.hil.rig.monitoring.recorder import FLUSH_S, GrowingFile
from limphome.hil.rig.monitoring.sensor import LiveSensor
from limphome.hil.rig.monitoring.sensor_stream import SensorStream
from limphome.hil.rig.outputs import Outputs, slots_of
from limphome.hil.rig.sources.addresses import source_at
from limphome.hil.stopping import stop_requests
from limphome.simulation.batch import Batch
from limphome.simulation.jobs import Outcome

FIRST_SAMPLES_S = 30.0
MOST_LEAD_TICKS = 2

log = logging.getLogger(__name__)


class WallClock(RigClock):
    """A tick comes when it is due, and early when a sensor completes a window: an alarm never waits for the clock."""

    def __init__(self, batch: Batch, monitors: Sequence[LiveMonitor]) -> None:
        self._rig = batch.scenario.rig if batch.jobs[0].is_on_rig else None  # or else only a serial device is live
        super().__init__(batch, monitors, batch.options.folder / "rig" if self._rig and batch.options.folder else None)
        self._wake, self._dt_s, self._bus = threading.Event(), batch.scenario.dt_s, batch.runs[0]["bus"]
        self._outputs: Outputs | None = None
        self._saved_ticks = self._missed_deadlines = self._dropped_before = 0
        self._start_s = self._due_s = 0.0
        self._latencies_s, self._lateness_s = array("f"), array("f")
        self._windows_s: list[float] = []  # when those arrived that no command has answered yet
        self._events: list[tuple[float, str]] = []

    def open(self) -> None:
        scenario, enter = self.batch.scenario, self.resources.enter_context
        table, vehicle = self._rig and self._rig.outputs, scenario.nominal_vehicle
        if table:
            slots_of(table, vehicle)
        self._stop = enter(stop_requests(interrupts=lambda: not self._start_s))  # nothing polls until the run starts
        self._sensors = [enter(closing(self._open_sensor(each))) for each in self.monitors]
        self._ticks_file = self.folder and enter(closing(GrowingFile(self.folder / TICKS_FILE)))
        self.resources.callback(self._save_ticks)
        if table and table.enabled:  # opened last, so that they go to neutral first
            shared = {each.name: each.reader for each in self._sensors}
            self._outputs = enter(closing(Outputs(table, vehicle, shared)))
        gc.freeze()  # searching all that is loaded for garbage would take several ticks
        self.resources.callback(gc.unfreeze)
        self._await_sensors()

    def wait(self) -> bool:
        if not self.batch.ticks:
            self._start()
        self._due_s = self._start_s + self.batch.ticks * self._dt_s
        if self._stop and self.batch.ticks:
            return False
        while True:
            self._wake.wait(max(0.0, self._due_s - time.perf_counter()))
            self._take_samples()
            late_s = time.perf_counter() - self._due_s
            may_lead = late_s > -MOST_LEAD_TICKS * self._dt_s or any(each.has_alarm for each in self.monitors)
            if late_s >= 0 or (self._windows_s and may_lead):
                return True

    def tick_done(self) -> None:
        if self._outputs:
            self._command(self._outputs)
        done_s = time.perf_counter()
        self._latencies_s.extend(done_s - each for each in self._windows_s)
        self._lateness_s.append(max(0.0, done_s - self._due_s))
        self._missed_deadlines += done_s > self._due_s + self._dt_s
        self._windows_s = []
        if (self.batch.ticks - self._saved_ticks) * self._dt_s >= FLUSH_S:
            self._save_ticks()

    def sensor_events(self) -> list[list[dict[str, Any]]]:
        return [list(each.journal.events) for each in self._sensors]

    def annotate(self, run: int, outcome: Outcome) -> None:
        super().annotate(run, outcome)
        end_s, errors = outcome.scores["time_s"], [each.summary()["recording_error"] for each in self._sensors]
        outcome.events += self._events + [(end_s, error) for error in errors if error]
        outcome.scores |= {
            "dropped_samples": sum(each.dropped_samples for each in self._sensors) - self._dropped_before,
            "sensor_faults": sum(each.journal.fault_count for each in self._sensors),
            "latency_p99_ms": _p99_ms(self._latencies_s),
            "jitter_p99_ms": _p99_ms(self._lateness_s),
            "missed_deadlines": self._missed_deadlines,
        }

    def _open_sensor(self, monitor: LiveMonitor) -> LiveSensor:
        address, detector, options = monitor.table.source, monitor.detector, monitor.options
        source = source_at(address, options, detector.channels, detector.rate_hz, self.batch.scenario.source.parent)
        return LiveSensor(source, address, options, detector.rate_hz, monitor.recording, self._wake)

    def _await_sensors(self) -> None:
        """Wait until every sensor is known to fit its detector."""
        until_s = time.perf_counter() + FIRST_SAMPLES_S
        if self._sensors:
            log.info("Waiting for %s.", " and ".join(each.name for each in self._sensors))
        while unknown := [each.name for each in self._sensors if not each.rate_hz]:
            if time.perf_counter() > until_s:
                raise InputError(f"No steady samples came from {unknown[0]}. Check that it is powered and sending.")
            self._wake.wait(0.05)
            self._take_samples()

    def _start(self) -> None:
        """What came while the other parts were opened counts neither as latency nor as the run's losses."""
        self._take_samples()
        log.info("The rig is in the loop for up to %g s. Ctrl-C ends the run.", self.batch.scenario.duration_s)
        self._dropped_before = sum(each.dropped_samples for each in self._sensors)
        self._windows_s, self._start_s = [], time.perf_counter()

    def _take_samples(self) -> None:
        self._wake.clear()
        for monitor, sensor in zip(self.monitors, self._sensors, strict=True):
            for first, values, arrived_s in sensor.take():
                if not first:
                    columns = sensor.columns
                    monitor.stream = SensorStream(
                        monitor.detector, sensor.name, columns.names, columns.units, sensor.journal
                    )
                if monitor.take(first, values):
                    self._windows_s.append(arrived_s)
            if sensor.has_ended:
                sensor.journal.set_fault(sensor.t_s, WHOLE_SENSOR, "at its end")

    def _command(self, outputs: Outputs) -> None:
        was_halted = outputs.halted_by
        for sensor in self._sensors:
            if sensor.journal.faults:
                outputs.halt(f"{sensor.name} is {next(iter(sensor.journal.faults.values()))}")
        outputs.send(self._bus, self.monitors[0].stream.samples if self.monitors else 0)
        if outputs.halted_by != was_halted:
            self._events.append((float(self._bus["t_s"]), f"outputs are neutral from here on: {outputs.halted_by}"))
            log.warning("The %s.", self._events[-1][1])

    def _save_ticks(self) -> None:
        first, end = self._saved_ticks, self.batch.ticks
        if self._ticks_file and self.monitors and end > first:
            rows = zip(*(each.samples_at_tick[first:end] for each in self.monitors), strict=True)
            lines = [TICKS_TITLE] * (not first) + [" ".join(map(str, row)) for row in rows]
            self._ticks_file.add("".join(line + "\n" for line in lines).encode)
        self._saved_ticks = end


def _p99_ms(seconds: Sequence[float]) -> float | None:
    return round(1000 * float(np.quantile(seconds, 0.99)), 3) if len(seconds) else None
