"""What a flight needs of the physics behind ArduPilot, and the start-up that both kinds share."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import closing
from functools import cached_property
from typing import Any, BinaryIO, ClassVar

import numpy as np

from limphome.core.output import make_way
from limphome.hil.ardupilot import itinerary
from limphome.hil.ardupilot.binaries import FIRMWARE_OF_KIND, find_binary
from limphome.hil.ardupilot.process import Sitl, started
from limphome.hil.ardupilot.telemetry import Telemetry
from limphome.hil.ardupilot.tuning import Parameters
from limphome.hil.mavlink.fast_parser import FastParser
from limphome.hil.mavlink.link import connect
from limphome.hil.mavlink.station import Station
from limphome.simulation.batch import Batch
from limphome.simulation.contracts import Plant
from limphome.simulation.jobs import Outcome

_NO_RADIO = {"RC_PROTOCOLS": 2}  # PPM alone, which SITL has none of


class World(Plant):
    """A plant whose readings are ArduPilot's telemetry. `open` starts SITL, or connects to it."""

    telemetry_hz: ClassVar[int]
    unknown_scores: ClassVar[tuple[str, ...]] = ()
    station: Station
    parameters: Parameters
    heard: list[Any]  # the telemetry of the last tick

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        self.job, self.scenario, self.run = batch.jobs[0], batch.scenario, batch.runs[0]
        self.origin, self.start = itinerary.origin_of(self.scenario), itinerary.start_of(self.scenario)
        self.events: list[tuple[float, str]] = []
        self.is_on_wall_clock = bool(self.job.is_on_rig and self.scenario.rig and not self.scenario.rig.replay)
        self._logs = batch.options.folder and batch.options.folder / self.job.variant  # less the suffix
        self._relays: list[tuple[Any, Any]] = []

    @cached_property
    def telemetry(self) -> Telemetry:
        return Telemetry(self.station, self.scenario, self.origin, self.run["bus"], self.telemetry_hz)

    def sense(self) -> None:
        self.run["bus"]["t_s"] = self.batch.ticks / self.scenario.rate_hz
        self.telemetry.read(self.heard)

    def step(self) -> None:
        self.batch.run()
        if self.batch.running:
            self.heard = self.advance()

    def annotate(self, run: int, outcome: Outcome) -> None:
        outcome.scores |= dict.fromkeys(self.unknown_scores)
        outcome.events += self.events

    @abstractmethod
    def prepare(self) -> None:
        """ArduPilot is ready to arm."""

    @abstractmethod
    def release(self) -> None:
        """It has been armed, and is about to move."""

    @abstractmethod
    def start_clock(self) -> None:
        """It is on its route."""

    @abstractmethod
    def advance(self) -> list[Any]:
        """Move on by a tick under the commands on the bus, and return the telemetry of that time."""

    @abstractmethod
    def commands(self) -> np.ndarray:
        """What ArduPilot asks of each actuator."""

    def _open_tlog(self) -> BinaryIO | None:
        return (
            self.resources.enter_context(make_way(self._logs.with_suffix(".tlog")).open("wb")) if self._logs else None
        )

    def _listen(self) -> Any:
        return self.resources.enter_context(closing(connect("tcpin:0")))

    def _start_sitl(self, link: Any, home_deg: Sequence[float], options: Sequence[str]) -> Sitl:
        """Each ground station gets a serial port of its own, so that its stream rates are not ours."""
        self.station.parse = FastParser(self.station.mav)
        for address in self.scenario.ardupilot.relay:
            self._relays.append((self._listen(), self.resources.enter_context(closing(connect(address)))))
        ports = [each.listen.getsockname()[1] for each in (link, *(near for near, _ in self._relays))]
        has_radio, kind = self.scenario.ardupilot.rc_loss_at_s is not None, self.scenario.vehicle.kind
        radio_failsafe = {"THR_FAILSAFE" if kind == "aircraft" else "FS_THR_ENABLE": has_radio}
        self.parameters = {"LOG_BACKEND_TYPE": bool(self._logs)} | radio_failsafe | self.parameters | _NO_RADIO
        home = "--home={:.8f},{:.8f},0,{:.2f}".format(*home_deg, math.degrees(self.start.heading_rad) % 360)
        binary, log = find_binary(FIRMWARE_OF_KIND[kind]), self._logs and self._logs.with_suffix(".BIN")
        return self.resources.enter_context(started(binary, [home, *options], self.parameters, ports, log))

    def _relay(self) -> None:
        for ends in self._relays:
            for source, destination in (ends, ends[::-1]):
                while (message := source.recv_msg()) is not None:
                    destination.write(message.get_msgbuf())
