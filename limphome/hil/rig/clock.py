"""What a live run and its replay share: each gives the sensors' samples to their monitors before a tick."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from limphome.hil.rig.live_monitor import LiveMonitor
from limphome.simulation.batch import Batch
from limphome.simulation.contracts import Clock
from limphome.simulation.jobs import Outcome

TICKS_FILE, TICKS_TITLE = "ticks.txt", "# limphome rig ticks 1: the samples heard from each sensor"


class RigClock(Clock):
    """A run is settled by how many samples had come at each tick. That is kept in `folder`, beside the recordings."""

    def __init__(self, batch: Batch, monitors: Sequence[LiveMonitor], folder: Path | None) -> None:
        super().__init__(batch)
        self.monitors, self.folder = monitors, folder
        for monitor in monitors:
            monitor.recording = folder and folder / f"{'+'.join(monitor.propellers)}.csv"

    @abstractmethod
    def sensor_events(self) -> list[list[dict[str, Any]]]:
        """What happened to each sensor."""

    def annotate(self, run: int, outcome: Outcome) -> None:
        outcome.scores |= {"sensor_faults": 0, "dropped_samples": 0, "unjudged_parts": []}
        for monitor, events in zip(self.monitors, self.sensor_events(), strict=True):
            source, rate_hz = monitor.table.source, monitor.detector.rate_hz
            for event in events:
                if event["kind"] in ("sensor_fault", "recovery"):
                    outcome.events.append((monitor.loop_time_s(event["t_s"]), f"{source}: {event['text']}"))
                outcome.scores["sensor_faults"] += event["kind"] == "sensor_fault"
                if event["kind"] == "loss" and round(event["t_s"] * rate_hz) >= monitor.samples_at_tick[0]:
                    outcome.scores["dropped_samples"] += event["samples"]
            for sentence in monitor.finish():
                outcome.scores["unjudged_parts"].append(sentence)
                outcome.events.append((outcome.scores["time_s"], sentence))
