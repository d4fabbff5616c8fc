"""Our plant behind ArduPilot's JSON backend, in lockstep, with every fault of ours."""

import time
from abc import abstractmethod
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any, ClassVar

import numpy as np

from limphome.core.errors import InputError
from limphome.core.records import fill
from limphome.dynamics.faults import Fault
from limphome.hil.ardupilot.frames import PhysicsBridge
from limphome.hil.ardupilot.json_backend import FRAME_RATE_HZ, STATE_SIZE, JsonBackend
from limphome.hil.ardupilot.parameters import Parameters, RunParameters, accelerometers
from limphome.hil.ardupilot.plant import SitlPlant
from limphome.hil.ardupilot.sensor_faults import SitlSensorFaults
from limphome.hil.ardupilot.servos import ServoMixer, completed_wiring
from limphome.hil.mavlink.station import Station
from limphome.simulation.batch import Batch

UNPACED = "--speedup=100000"  # the physics sets the pace
_WIRING: Parameters = {
    "AHRS_EKF_TYPE": 3,  # and not the estimator that is handed the true state
    "BARO_GND_TEMP": 15,  # that of the standard atmosphere: 4.5 would scale heights by the sensor's own warmth
    "SIM_RATE_HZ": FRAME_RATE_HZ,
    "SCHED_LOOP_RATE": 100,  # telemetry cannot come at the rate of the main loop
    **{"SIM_IMU_COUNT": 1, "SIM_BARO_COUNT": 1, "SIM_MAG2_DEVID": 0, "SIM_MAG3_DEVID": 0},  # one of each, as in a file
    **accelerometers(1),
}


class ExternalPhysics(SitlPlant):
    """The vehicle is held still until it is armed. On the way to its route it meets no faults."""

    make_frames: ClassVar[Callable[..., None]]  # from `compile_frames`
    telemetry_hz = 50

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        scenario, vehicle, route, start = self.scenario, self.scenario.vehicle, self.scenario.route, self.start
        if FRAME_RATE_HZ % scenario.rate_hz:
            raise InputError(f"{scenario.source}: under ArduPilot, rate_hz must divide {FRAME_RATE_HZ}.")
        nominal, needs = scenario.nominal_vehicle, _WIRING | self.sensor_parameters(vehicle)
        tune = self.usual_parameters() | self.mapping.tune(nominal, route.speed_mps)
        self.parameters = RunParameters(scenario, tune, needs, partial(completed_wiring, nominal))
        self.mixer = ServoMixer(nominal, self.parameters.values)
        self.intended = self._plant(self.job.faults, route)  # as it will be once the clock starts
        if start.run_up_m:
            run_up = [[start.north_m, start.east_m, 0.0], route.waypoints_m[0]]
            route = type(route)(waypoints_m=run_up, speed_mps=route.speed_mps)
        self.run["plant"], self._commands = self._plant([], route), self.run["bus"]["command"][: len(vehicle.actuators)]
        self.put_at_rest(self.run["plant"])
        self._bridges, self._states = PhysicsBridge.zeros(1), np.zeros((FRAME_RATE_HZ // scenario.rate_hz, STATE_SIZE))
        self._bridge, self._commands[:], self.ticks, self._due_s = self._bridges[0], 0, 0, 0.0
        fill(self._bridge, is_held=True, first_shaft=vehicle.channel_of("shaft_speed"))
        first = vehicle.channel_of("position")
        self._gps, self._last_fix = slice(first, first + len(vehicle.sensor_of("gps").signals)), b""
        self._bridge["bus"]["dt_s"], self._errors = 1 / FRAME_RATE_HZ, self._bridge["errors"]

    @abstractmethod
    def put_at_rest(self, plant: Any) -> None:
        """Over the ground, whatever the weather."""

    def sensor_parameters(self, vehicle: Any) -> Parameters:
        """What makes SITL's own sensors like the true vehicle's."""
        return {}

    def run_up(self, plant: Any) -> None:
        """Before each tick that comes ahead of the scenario's clock."""

    def open(self) -> None:
        self._backend = self.resources.enter_context(closing(JsonBackend(lambda: self._require_running())))
        link, port = self._connect("tcpin:0"), self._backend.port
        self.station = Station(link, self._open_tlog(), self._wait, lambda: self.ticks / self.scenario.rate_hz)
        self._start_sitl(link, self.origin, ["--model=JSON:127.0.0.1", f"--sim-port-out={port}", UNPACED])
        self._backend.wait_for_sitl()

    def prepare(self) -> None:
        faulty = {fault.target for fault in self.job.faults}
        self._sensor_faults = SitlSensorFaults(self.station, self.scenario.vehicle, faulty)

    def release(self) -> None:
        self._bridge["is_held"] = False

    def start_clock(self) -> None:
        plant, self.speedup = self.run["plant"], None if self.is_on_wall_clock else self.speedup
        for part in ("actuators", "sensors"):
            plant[part]["faults"] = self.intended[part]["faults"]
        plant["sensors"]["channels"]["due_s"] = plant["actuators"]["energy_j"] = self._bridge["bus"]["t_s"] = 0

    def sense(self) -> None:
        """The GPS is read at its receiver: a faulty IMU upsets the EKF, and a faulty GPS hides in it."""
        super().sense()
        bus, fix = self.run["bus"], self._bridge["bus"]["sensed"][self._gps]
        bus["sensed"][self._gps], bus["fresh"][self._gps] = fix, fix.tobytes() != self._last_fix
        self._last_fix = fix.tobytes()

    def advance(self) -> list[Any]:
        self._sensor_faults.update(self._errors)
        self._tick()
        return self.station.receive()

    def pulses_us(self) -> np.ndarray:
        return self._backend.pulses_us

    def _plant(self, faults: list[Fault], route: Any) -> Any:
        """The scenario's plant, set up to step at the frame rate."""
        run = self.batch.kind.run_state.zeros(1)[0]
        self.batch.kind.set_up(run, self.scenario.model_copy(update={"rate_hz": FRAME_RATE_HZ, "route": route}), faults)
        return run["plant"]

    def _wait(self) -> None:
        self._commands[:] = self.commands()
        self.run_up(self.run["plant"])
        self._tick()

    def _tick(self) -> None:
        type(self).make_frames(self.batch.runs, self._bridges, self._states)
        self._backend.exchange(self._states)
        self.ticks += 1
        self._relay()
        self._transmit()
        if self.speedup:
            self._due_s = max(self._due_s + self.scenario.dt_s / self.speedup, time.monotonic() - 0.1)
            time.sleep(max(self._due_s - time.monotonic(), 0))
