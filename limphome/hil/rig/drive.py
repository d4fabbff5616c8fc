"""A loop that is ticked from outside, with a rig's sensors among its listeners."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from limphome.core.errors import InputError
from limphome.hil.rig.live_feed import Ear
from limphome.hil.rig.monitoring.stream_monitor import never_judged
from limphome.simulation.jobs import Job, Outcome, RunOptions
from limphome.simulation.loop import Loop
from limphome.simulation.scorecard import Ending
from limphome.simulation.wiring import listeners_for

TICKS_FILE, TICKS_TITLE = "ticks.txt", "# limphome rig ticks 1: the samples heard from each sensor"


class Drive:
    """A run is settled by how many samples each tick has heard. That is kept in `folder`, beside the recordings."""

    def __init__(self, job: Job, options: RunOptions, folder: Path | None) -> None:
        scenario = job.scenario
        assert scenario.rig
        self.table, self.scenario = scenario.rig, scenario
        self.ears = [Ear(each, job, folder) for each in self.table.sensors]
        live = [part for ear in self.ears for part in ear.parts.values()]
        fed = live + [each.target for each in scenario.recordings]
        if twice := [part for part in live if fed.count(part) > 1]:
            raise InputError(f"{scenario.source}: more than one sensor or recording feeds '{twice[0]}'.")
        _warm_up(job, live)
        listeners = [*listeners_for([job], options.trace, live), *(ear.listener for ear in self.ears)]
        self._loop = Loop([job], listeners, options)
        self.bus, self._health = self._loop.runs[0]["bus"], self._loop.runs["health"][0]
        self.ticks, self.goes_on = 0, True
        self._taped: list[np.ndarray] = []

    def tick(self) -> None:
        for ear in self.ears:
            ear.tell(self._health)
        self._taped.append(self._loop.tape.blank(1))
        self.goes_on = bool(self._loop.advance(self._taped[-1]))
        self.ticks += 1

    def listen(self) -> None:
        """After a tick, once its commands are on their way: the simulated sensors' turn."""
        if len(self._taped) == self._loop.span_ticks or not self.goes_on:
            self._hear_span()

    def _hear_span(self) -> None:
        self._loop.listen(np.concatenate(self._taped, axis=2))
        self._taped = []

    def outcome(self, events: Sequence[Sequence[dict[str, Any]]]) -> Outcome:
        """With each sensor's events. A run that still goes on was stopped by the user."""
        if self._taped:
            self._hear_span()
        if self.goes_on:
            self._loop.runs["card"]["ending"] = Ending.STOPPED
        (outcome,) = self._loop.outcomes()
        outcome.scores |= {"sensor_faults": 0, "dropped_samples": 0}
        for ear, own in zip(self.ears, events, strict=True):
            for event in own:
                if event["kind"] in ("sensor_fault", "recovery"):
                    outcome.events.append((ear.loop_time_s(event["t_s"]), f"{ear.table.source}: {event['text']}"))
                outcome.scores["sensor_faults"] += event["kind"] == "sensor_fault"
                if event["kind"] == "loss" and round(event["t_s"] * ear.detector.rate_hz) >= ear.heard[0]:
                    outcome.scores["dropped_samples"] += event["samples"]
            for part in sorted(ear.unjudged):
                outcome.events.append((outcome.scores["time_s"], f"{ear.table.source}: {never_judged(part)}"))
        return outcome


def _warm_up(job: Job, live: Sequence[str]) -> None:
    """Load the compiled code on a spare loop, so that the first ticks are on time."""
    loop = Loop([job], listeners_for([job], False, live), RunOptions(vibration=True))
    for _ in range(10):
        taped = loop.tape.blank(round(0.1 * job.scenario.rate_hz))
        loop.advance(taped)
        loop.listen(taped)
