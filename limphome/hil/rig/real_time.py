"""The closed loop on the wall clock."""

import gc
import logging
import threading
import time
from array import array
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from limphome.core.errors import InputError
from limphome.hil.rig.drive import TICKS_FILE, TICKS_TITLE, Drive
from limphome.hil.rig.live_feed import Ear
from limphome.hil.rig.monitoring.journal import WHOLE_SENSOR
from limphome.hil.rig.monitoring.recorder import FLUSH_S, GrowingFile
from limphome.hil.rig.monitoring.sensor import Sensor
from limphome.hil.rig.monitoring.stream_monitor import Judge
from limphome.hil.rig.outputs import Outputs, slots_of
from limphome.hil.rig.sources.addresses import source_at
from limphome.hil.rig.stopping import stop_requests
from limphome.simulation.jobs import Job, Outcome, RunOptions

FIRST_SAMPLES_S = 30.0
MOST_LEAD_TICKS = 2

log = logging.getLogger(__name__)


def run_live(job: Job, options: RunOptions) -> Outcome:
    folder = options.folder and options.folder / "rig"
    drive = Drive(job, options, folder)
    with stop_requests() as stop, ExitStack() as links:
        pacer = Pacer(drive, folder, links)
        gc.freeze()  # searching all that is loaded for garbage would take several ticks
        links.callback(gc.unfreeze)
        pacer.meet(stop)
        pacer.run(stop)
    return pacer.outcome()


class Pacer:
    """Ticks when a tick is due, and early when a sensor completes a window: a verdict never waits for the clock."""

    def __init__(self, drive: Drive, folder: Path | None, links: ExitStack) -> None:
        self._drive, self._wake, self._dt_s = drive, threading.Event(), drive.scenario.dt_s
        table, vehicle = drive.table.outputs, drive.scenario.vehicle
        if table:
            slots_of(table, vehicle)
        self._sensors = [links.enter_context(closing(self._open(ear))) for ear in drive.ears]
        self._ticks_file = folder and links.enter_context(closing(GrowingFile(folder / TICKS_FILE)))
        links.callback(self._save_ticks)
        self._saved_ticks = self._missed_deadlines = self._dropped_before = 0
        self._outputs = None  # opened last, so that they go to neutral first
        if table and table.enabled:
            shared = {each.name: each.reader.write for each in self._sensors}
            self._outputs = links.enter_context(closing(Outputs(table, vehicle, shared)))
        self._latencies_s, self._lateness_s = array("f"), array("f")
        self._windows_s: list[float] = []  # when those arrived that no command has answered yet
        self._events: list[tuple[float, str]] = []

    def _open(self, ear: Ear) -> Sensor:
        table, detector, options = ear.table, ear.detector, ear.options
        folder = self._drive.scenario.source.parent
        source = source_at(table.source, options, detector.channels, detector.rate_hz, folder)
        return Sensor(source, table.source, options, detector.rate_hz, ear.path, self._wake)

    def meet(self, stop: list[int]) -> None:
        """Wait until every sensor is known to fit its detector."""
        until_s = time.perf_counter() + FIRST_SAMPLES_S
        if self._sensors:
            log.info("Waiting for %s.", " and ".join(each.name for each in self._sensors))
        while unknown := [each.name for each in self._sensors if not each.rate_hz]:
            if stop or time.perf_counter() > until_s:
                raise InputError(f"No steady samples came from {unknown[0]}. Check that it is powered and sending.")
            self._wake.wait(0.05)
            self._hear()
        self._hear()
        self._windows_s = []

    def run(self, stop: list[int]) -> None:
        drive, start_s = self._drive, time.perf_counter()
        log.info("The rig is in the loop for up to %g s. Ctrl-C ends the run.", drive.scenario.duration_s)
        while drive.goes_on and not (stop and drive.ticks):
            due_s = start_s + drive.ticks * self._dt_s
            self._wake.wait(max(0.0, due_s - time.perf_counter()))
            self._hear()
            late_s = time.perf_counter() - due_s
            may_lead = late_s > -MOST_LEAD_TICKS * self._dt_s or any(ear.has_news for ear in drive.ears)
            if late_s >= 0 or (self._windows_s and may_lead):
                self._tick(due_s)

    def _hear(self) -> None:
        self._wake.clear()
        for ear, sensor in zip(self._drive.ears, self._sensors, strict=True):
            for first, values, arrived_s in sensor.take():
                if not first:
                    ear.judge = Judge(
                        ear.detector, sensor.name, sensor.columns.names, sensor.columns.units, sensor.journal
                    )
                if ear.hear(first, values):
                    self._windows_s.append(arrived_s)
            if sensor.has_ended:
                sensor.journal.set_fault(sensor.t_s, WHOLE_SENSOR, "at its end")

    def _tick(self, due_s: float) -> None:
        drive = self._drive
        if not drive.ticks:  # a board's buffer often overflows before its port is opened
            self._dropped_before = sum(each.dropped_samples for each in self._sensors)
        drive.tick()
        if self._outputs:
            self._command(self._outputs)
        done_s = time.perf_counter()
        self._latencies_s.extend(done_s - each for each in self._windows_s)
        self._lateness_s.append(max(0.0, done_s - due_s))
        self._missed_deadlines += done_s > due_s + self._dt_s
        self._windows_s = []
        drive.listen()
        if (drive.ticks - self._saved_ticks) * self._dt_s >= FLUSH_S:
            self._save_ticks()

    def _command(self, outputs: Outputs) -> None:
        drive, was_halted = self._drive, outputs.halted_by
        for sensor in self._sensors:
            if sensor.journal.faults:
                outputs.halt(f"{sensor.name} is {next(iter(sensor.journal.faults.values()))}")
        outputs.send(drive.bus, drive.ears[0].judge.heard if drive.ears else 0)
        if outputs.halted_by != was_halted:
            self._events.append((float(drive.bus["t_s"]), f"outputs are neutral from here on: {outputs.halted_by}"))
            log.warning("The %s.", self._events[-1][1])

    def _save_ticks(self) -> None:
        drive = self._drive
        if self._ticks_file and drive.ears and drive.ticks > self._saved_ticks:
            rows = zip(*(ear.heard[self._saved_ticks :] for ear in drive.ears), strict=True)
            lines = [TICKS_TITLE] * (not self._saved_ticks) + [" ".join(map(str, row)) for row in rows]
            self._ticks_file.add("".join(line + "\n" for line in lines).encode)
        self._saved_ticks = drive.ticks

    def outcome(self) -> Outcome:
        outcome = self._drive.outcome([list(each.journal.events) for each in self._sensors])
        end_s, errors = outcome.scores["time_s"], [each.summary()["recording_error"] for each in self._sensors]
        outcome.events += self._events + [(end_s, error) for error in errors if error]
        outcome.scores |= {
            "dropped_samples": sum(each.dropped_samples for each in self._sensors) - self._dropped_before,
            "sensor_faults": sum(each.journal.fault_count for each in self._sensors),
            "latency_p99_ms": _p99_ms(self._latencies_s),
            "jitter_p99_ms": _p99_ms(self._lateness_s),
            "missed_deadlines": self._missed_deadlines,
        }
        return outcome


def _p99_ms(seconds: Sequence[float]) -> float | None:
    return round(1000 * float(np.quantile(seconds, 0.99)), 3) if len(seconds) else None
