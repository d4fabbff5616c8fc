"""ArduPilot's own model as the physics: SITL runs by itself, and its truth comes as telemetry."""

import math
import socket
from abc import abstractmethod
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np

from limphome.core.compiled import kernel
from limphome.core.errors import InputError
from limphome.dynamics.actuators import drive
from limphome.hil.ardupilot.fault_schedule import FaultSchedule
from limphome.hil.ardupilot.parameters import Parameters, RunParameters, accelerometers
from limphome.hil.ardupilot.plant import SitlPlant
from limphome.hil.ardupilot.servos import OUTPUTS, ServoMixer, output_parameters
from limphome.hil.mavlink.station import LinkError, Station
from limphome.scenarios.missions import Origin
from limphome.simulation.batch import Batch
from limphome.simulation.jobs import Job
from limphome.simulation.kernel import inform_oracle

USUAL_SPEEDUP = 10.0
SILENCE_S = 10.0
BACKLOG_BYTES = 4096  # SITL waits while its telemetry goes unread, so it cannot run far ahead of a fault's time
FIRST_MIRROR = 9  # a stuck output hides what ArduPilot asks of it, so spare outputs repeat the first ones


class OwnModel(SitlPlant):
    """The vehicle's file only names the parts, and gives our guidance its speeds."""

    name: ClassVar[str]  # as SITL's --model
    speed_parameter: ClassVar[str]
    fittings: ClassVar[Parameters]  # for a SITL that we start
    why_no_detector: ClassVar[str] = ""
    telemetry_hz, unknown_scores = 25, ("energy_wh", "damaged_revolutions")

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        scenario: Any = self.scenario
        table, weather, self._schedule = scenario.ardupilot, scenario.weather, FaultSchedule(self.job)
        self.run["plant"]["actuators"]["each"]["damage_life_s"] = math.inf
        _follow_faults(batch.runs[:0])  # compiles it
        self._start_s = self.ground_m = 0.0
        fittings = self.usual_parameters() | accelerometers(2) | self.fittings | {"INS_GYR_CAL": 0}
        tune = ({} if table.address else fittings) | {self.speed_parameter: scenario.route.speed_mps}
        wind = {"SIM_WIND_SPD": weather.wind_mps, "SIM_WIND_DIR": weather.wind_from_deg % 360, "SIM_WIND_T": 1}
        mirrors, servos = output_parameters(self.mapping, FIRST_MIRROR), output_parameters(self.mapping)
        self._weather = wind | self.weather_parameters(weather)
        needs = mirrors | dict.fromkeys(self._weather, 0.0)
        self.parameters = RunParameters(scenario, tune, needs, lambda own: {} if table.address else servos)
        self.mixer = ServoMixer(scenario.nominal_vehicle, self.parameters.values | dict.fromkeys(servos, 0) | mirrors)

    @classmethod
    def check(cls, job: Job) -> None:
        FaultSchedule(job)
        if cls.why_no_detector and job.scenario.detector:
            raise InputError(f'{job.scenario.source}: {cls.why_no_detector} Set detector = "none".')

    @abstractmethod
    def weather_parameters(self, weather: Any) -> Parameters:
        """For all but the steady wind."""

    @abstractmethod
    def take_motion(self, plant: Any, truth: Any) -> None:
        """Copy all but north and east from a SIM_STATE message."""

    def open(self) -> None:
        table = self.scenario.ardupilot
        self._link = self._connect(table.address or "tcpin:0")
        self.station = Station(self._link, self._open_tlog(), self._wait)
        if table.address:
            self.resources.callback(self._undo_faults)
        else:
            self._link.listen.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, BACKLOG_BYTES)
            options = [f"--model={self.name}", f"--speedup={self.speedup or USUAL_SPEEDUP}"]
            self._start_sitl(self._link, self.origin.degrees_at(self.start.north_m, self.start.east_m), options)

    def subscribe(self, *names: str) -> None:
        self.station.ask_for(dict.fromkeys(names, self.telemetry_hz))
        self.station.until(lambda: self.station.latest.keys() >= {*names}, SILENCE_S, "SITL sends no true state.")

    def prepare(self) -> None:
        self._schedule.prepare(self.station)
        self.subscribe("SIM_STATE", "SERVO_OUTPUT_RAW")
        truth = self.station.latest["SIM_STATE"]
        self.ground_m, here = truth.alt, Origin(truth.lat_int / 1e7, truth.lon_int / 1e7)
        self.origin = Origin(*here.degrees_at(-self.start.north_m, -self.start.east_m))

    def release(self) -> None:
        """Until now it has been calm, since a wind that rocks the vehicle fails the pre-arm checks."""
        self.station.set_parameters(self._weather)

    def start_clock(self) -> None:
        if self.is_on_wall_clock and not self.scenario.ardupilot.address:
            self.station.set_parameters({"SIM_SPEEDUP": 1})
        self._start_s = self.station.boot_s
        self._take_truth()

    def advance(self) -> list[Any]:
        station, t_s = self.station, float(self.run["bus"]["t_s"])
        self.events += self._schedule.update(station, t_s)
        self.has_radio &= not self._schedule.is_radio_lost(t_s)
        _follow_faults(self.batch.runs)
        messages, until_s, deadline_s = [], self._start_s + t_s + self.scenario.dt_s - 1e-4, station.clock() + SILENCE_S
        while station.boot_s < until_s:
            messages += station.receive(until_s)
            if station.clock() > deadline_s:
                raise LinkError(station.with_last_messages(f"ArduPilot has hung: it was silent for {SILENCE_S:g} s."))
            if station.boot_s < until_s:
                self._wait()
        self._transmit()
        self._take_truth()
        return messages

    def pulses_us(self) -> np.ndarray:
        outputs = self.station.latest["SERVO_OUTPUT_RAW"]
        return np.array([getattr(outputs, f"servo{number}_raw") for number in OUTPUTS], np.uint16)

    def _wait(self) -> None:
        self._relay()
        self._transmit()
        if not self._link.select(0.02):
            self._require_running()

    def _undo_faults(self) -> None:
        """Leave the user's SITL without our faults, if it still answers."""
        with suppress(LinkError, OSError):
            self._schedule.undo(self.station)

    def _take_truth(self) -> None:
        plant, truth = self.run["plant"], self.station.latest["SIM_STATE"]
        plant["north_m"], plant["east_m"] = self.origin.metres_to(truth.lat_int / 1e7, truth.lon_int / 1e7)
        self.take_motion(plant, truth)


@kernel
def _follow_faults(runs: Any) -> None:
    """Our actuators mirror SITL's, for the scores and the oracle."""
    for run in runs:
        drive(run.plant.actuators, run.bus)
        inform_oracle(run, run.bus.t_s)
