"""The physics behind ArduPilot as the loop's plant, whether it is ours or SITL's own."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from functools import cached_property
from hashlib import sha256
from typing import Any, BinaryIO, ClassVar

import numpy as np

from limphome.core.output import make_way
from limphome.hil.ardupilot.mapping import binary_for, mapping_of
from limphome.hil.ardupilot.mission import caveats_on, mission_for, origin_of, start_of
from limphome.hil.ardupilot.parameters import Parameters, RunParameters
from limphome.hil.ardupilot.process import started
from limphome.hil.ardupilot.servos import ServoMixer
from limphome.hil.ardupilot.versions import OLDEST
from limphome.hil.mavlink.fast_parser import FastParser
from limphome.hil.mavlink.link import GROUND_STATION, connect
from limphome.hil.mavlink.station import LinkError, Station
from limphome.scenarios.missions import MissionItem
from limphome.scenarios.steps import UNNUMBERED
from limphome.simulation.batch import Batch
from limphome.simulation.contracts import Plant
from limphome.simulation.jobs import Job, Outcome

LOG_LAG_S = 1.0
_NO_RADIO = {"RC_PROTOCOLS": 2}  # PPM alone, which SITL has none of
_RADIO_PERIOD_S = 0.1


class SitlPlant(Plant):
    """A plant whose readings are ArduPilot's telemetry. `open` starts SITL, or connects to it."""

    telemetry_hz: ClassVar[int]
    unknown_scores: ClassVar[tuple[str, ...]] = ()
    oldest_firmware: ClassVar[tuple[int, int]] = OLDEST
    calibration_share: ClassVar[float] = 1.0  # of the usual number of flights
    calibration_overrides: ClassVar[Mapping[str, Any]] = {}  # for all of them
    station: Station
    parameters: RunParameters
    mixer: ServoMixer
    messages: list[Any]  # the telemetry of the last tick

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        self.job, self.scenario, self.run = batch.jobs[0], batch.scenario, batch.runs[0]
        self.origin, self.start = origin_of(self.scenario), start_of(self.scenario)
        self.mapping = mapping_of(self.scenario.vehicle.kind)
        self.has_radio, self.sticks_us, self._radio_due_s = False, [0] * 8, 0.0
        self.speedup = self.scenario.ardupilot.speedup or (1.0 if self.scenario.ardupilot.relay else None)
        self._require_running: Callable[[], None] = lambda: None
        self._reached: list[tuple[float, int]] = []
        self._item = 0  # the one that ArduPilot is on
        self.events: list[tuple[float, str]] = []
        self.is_on_wall_clock = bool(self.job.is_on_rig and self.scenario.rig and not self.scenario.rig.replay)
        self.is_on_wall_clock |= self.job.is_on_serial_device
        self._logs = batch.options.folder and batch.options.folder / self.job.variant  # less the suffix
        self._relays: list[tuple[Any, Any]] = []

    @classmethod
    def check(cls, job: Job) -> None:
        """Refuse what this physics cannot do, before anything starts."""

    @cached_property
    def telemetry(self) -> Any:
        return self.mapping.telemetry(self.station, self.scenario.nominal_vehicle, self.origin, self.run["bus"])

    @cached_property
    def mission(self) -> list[MissionItem]:
        return mission_for(self.scenario, self.origin)

    def sense(self) -> None:
        self.run["bus"]["t_s"] = self.batch.ticks / self.scenario.rate_hz
        self.telemetry.read(self.messages)
        if (current := self.station.latest.get("MISSION_CURRENT")) and current.seq != self._item:
            self._note_reached()
            self._item = current.seq

    def step(self) -> None:
        self.batch.run()
        if self.batch.running:
            self.messages = self.advance()

    def annotate(self, run: int, outcome: Outcome) -> None:
        outcome.scores |= dict.fromkeys(self.unknown_scores)
        outcome.events += self.events
        if outcome.scores["completed"] and not self.scenario.route.is_endless:  # a run ends before ArduPilot moves on
            self._note_reached()
        outcome.reached = self._reached
        outcome.caveats += caveats_on(self.scenario.route)
        self.parameters.annotate(outcome)
        if not self.scenario.ardupilot.address:
            outcome.scores["firmware_sha256"] = sha256(binary_for(self.scenario).read_bytes()).hexdigest()

    def usual_parameters(self) -> Parameters:
        """For a SITL that we start."""
        has_failsafe = self.scenario.ardupilot.rc_loss_at_s is not None
        return {"LOG_BACKEND_TYPE": bool(self._logs), self.mapping.radio_failsafe: has_failsafe}

    @abstractmethod
    def prepare(self) -> None:
        """ArduPilot is ready to arm."""

    def release(self) -> None:
        """It has been armed, and is about to move."""

    @abstractmethod
    def start_clock(self) -> None:
        """It is on its route."""

    @abstractmethod
    def advance(self) -> list[Any]:
        """Move on by a tick under the commands on the bus, and return the telemetry of that time."""

    @abstractmethod
    def pulses_us(self) -> np.ndarray:
        """The latest width on each output."""

    def commands(self) -> np.ndarray:
        """What ArduPilot asks of each actuator."""
        return self.mixer.commands(self.pulses_us())

    def _note_reached(self) -> None:
        if self._item < len(self.mission) and (number := self.mission[self._item].number) != UNNUMBERED:
            self._reached.append((float(self.run["bus"]["t_s"]), number))

    def _open_tlog(self) -> BinaryIO | None:
        path = self._logs and make_way(self._logs.with_suffix(".tlog"))
        return self.resources.enter_context(path.open("wb")) if path else None

    def _connect(self, address: str) -> Any:
        return self.resources.enter_context(closing(connect(address)))

    def _start_sitl(self, link: Any, home_deg: Sequence[float], options: Sequence[str]) -> None:
        """Each ground station gets a serial port of its own, so that its stream rates are not ours."""
        table, self.station.parse = self.scenario.ardupilot, FastParser(self.station.mav)
        self._relays = [(self._connect("tcpin:0"), self._connect(address)) for address in table.relay]
        ports = [each.listen.getsockname()[1] for each in (link, *(near for near, _ in self._relays))]
        values = self.parameters.values
        values |= _NO_RADIO
        self.sticks_us[:4] = [self.mapping.rest_us(each, values) for each in self.mapping.functions.values()]
        self.has_radio |= bool(values[self.mapping.radio_failsafe])
        home = "--home={:.8f},{:.8f},0,{:.2f}".format(*home_deg, math.degrees(self.start.heading_rad) % 360)
        binary, log = binary_for(self.scenario), self._logs and self._logs.with_suffix(".BIN")
        sitl = started(binary, [home, *options], values, ports, log)
        self._require_running = self.resources.enter_context(sitl)
        if log:
            self.resources.callback(self._fill_log)

    def _fill_log(self) -> None:
        """SITL writes its log in blocks, and is killed. So it runs on, unscored, until the run's end is on disk."""
        if not self.batch.running:
            ended = self.batch.runs.copy()
            with suppress(LinkError, OSError):
                self.station.pause(LOG_LAG_S)
            self.batch.runs[:] = ended

    def _transmit(self) -> None:
        """A SITL of ours has no RC input, so we stand in for the transmitter wherever its absence would show."""
        station = self.station
        if self.has_radio and station.target and station.boot_s >= self._radio_due_s:
            self._radio_due_s = station.boot_s + _RADIO_PERIOD_S
            station.mav.srcSystem = GROUND_STATION
            station.send(station.mav.rc_channels_override_encode(*station.target, *self.sticks_us))
            station.mav.srcSystem = station.target[0]

    def _relay(self) -> None:
        for ends in self._relays:
            for source, destination in (ends, ends[::-1]):
                while (message := source.recv_msg()) is not None:
                    destination.write(message.get_msgbuf())
