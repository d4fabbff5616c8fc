"""Our plant behind ArduPilot, in lockstep, with every fault of ours."""

import math
import time
from contextlib import closing
from typing import Any

import numpy as np

from limphome.core.errors import InputError
from limphome.core.maths import rotate
from limphome.core.records import fill
from limphome.dynamics.faults import Fault
from limphome.hil.ardupilot.frames import HARNESS, MAKE_FRAMES
from limphome.hil.ardupilot.made_sensors import MadeSensors
from limphome.hil.ardupilot.servos import Servos
from limphome.hil.ardupilot.tuning import parameters_for, tune_for, wiring_for
from limphome.hil.ardupilot.wire import FRAME_RATE_HZ, STATE_SIZE, Wire
from limphome.hil.ardupilot.world import World
from limphome.hil.mavlink.station import Station
from limphome.simulation.batch import Batch

WIND_STEP_TICKS = 10
UNPACED = "--speedup=100000"  # the physics sets the pace


class OurPhysics(World):
    """The vehicle is held still until it is armed. On the way to its route it meets no gusts and no faults."""

    telemetry_hz = 50

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        scenario, table = self.scenario, self.scenario.ardupilot
        vehicle: Any = scenario.vehicle
        nominal: Any = scenario.nominal_vehicle
        if FRAME_RATE_HZ % scenario.rate_hz:
            raise InputError(f"{scenario.source}: under ArduPilot, rate_hz must divide {FRAME_RATE_HZ}.")
        self.parameters = parameters_for(scenario, tune_for(nominal, scenario.route.speed_mps), wiring_for(vehicle))
        self._runs, self._harnesses, self._servos = batch.runs, np.zeros(1, HARNESS), Servos(nominal)
        self._harness, self._make_frames = self._harnesses[0], MAKE_FRAMES[vehicle.kind]
        self._states = np.zeros((FRAME_RATE_HZ // scenario.rate_hz, STATE_SIZE))
        self._commands = self.run["bus"]["command"][: len(vehicle.actuators)]
        self._intended = self._plant(self.job.faults, scenario.route)
        self._put_at_start()
        self._made_sensors = MadeSensors(vehicle, self.job.faults, self._harness)
        self._speedup, self._ticks, self._due_s = table.speedup or (1.0 if table.relay else None), 0, 0.0

    def open(self) -> None:
        self._wire = self.resources.enter_context(closing(Wire(lambda: self._sitl.check())))
        link = self._listen()
        self.station = Station(link, self._open_tlog(), self._wait, lambda: self._ticks / self.scenario.rate_hz)
        options = ["--model=JSON:127.0.0.1", f"--sim-port-out={self._wire.port}", UNPACED]
        self._sitl = self._start_sitl(link, self.origin, options)
        self._wire.meet()

    def prepare(self) -> None:
        self._made_sensors.prepare(self.station)

    def release(self) -> None:
        self._harness["is_held"] = False

    def start_clock(self) -> None:
        plant, self._speedup = self.run["plant"], None if self.is_on_wall_clock else self._speedup
        for part in ("actuators", "sensors"):
            plant[part]["faults"] = self._intended[part]["faults"]
        if "air" in plant.dtype.names:
            plant["air"] = self._intended["air"]
        plant["sensors"]["channels"]["due_s"] = plant["actuators"]["energy_j"] = self._harness["bus"]["t_s"] = 0

    def advance(self) -> list[Any]:
        self._made_sensors.update(self.station)
        self._tick()
        return self.station.receive()

    def commands(self) -> np.ndarray:
        return self._servos.commands(self._wire.pulses_us)

    def _plant(self, faults: list[Fault], route: Any) -> Any:
        """The scenario's plant, set up to step at the frame rate."""
        run = np.zeros(1, self._runs.dtype)[0]
        self.batch.kind.set_up(run, self.scenario.model_copy(update={"rate_hz": FRAME_RATE_HZ, "route": route}), faults)
        return run["plant"]

    def _put_at_start(self) -> None:
        route, start = self.scenario.route, self.start
        if start.run_up_m:
            route = type(route)(
                waypoints_m=[[start.north_m, start.east_m, 0.0], route.waypoints_m[0]], speed_mps=route.speed_mps
            )
        self.run["plant"] = self._plant([], route)
        plant, self._commands[:] = self.run["plant"], 0
        fill(self._harness, is_held=True, shafts=len(self.scenario.vehicle.propellers))
        self._harness["bus"]["dt_s"] = 1 / FRAME_RATE_HZ
        if "air" in plant.dtype.names:
            fill(plant["air"], vertical_mps=0, wind_mps=0)
        else:  # at rest over the ground
            against = -plant["sea"]["current_north_mps"], -plant["sea"]["current_east_mps"]
            plant["surge_mps"], plant["sway_mps"] = rotate(
                *against, math.cos(plant["yaw_rad"]), -math.sin(plant["yaw_rad"])
            )

    def _wait(self) -> None:
        """A tick before the scenario's clock has started. The wind rises as the aircraft climbs."""
        self._commands[:] = self.commands()
        if self.start.run_up_m and self._ticks % WIND_STEP_TICKS == 0:
            plant = self.run["plant"]
            share = min(2 * plant["altitude_m"] / self._intended["altitude_m"], 1.0)
            plant["air"]["wind_mps"] = share * self._intended["air"]["wind_mps"]
        self._tick()

    def _tick(self) -> None:
        self._make_frames(self._runs, self._harnesses, self._states)
        self._wire.exchange(self._states)
        self._ticks += 1
        self._relay()
        if self._speedup:
            self._due_s = max(self._due_s + self.scenario.dt_s / self._speedup, time.monotonic() - 0.1)
            time.sleep(max(self._due_s - time.monotonic(), 0))
