"""ArduPilot's own plane and boat as the physics: SITL runs by itself, and its truth comes as telemetry."""

import math
import socket
from contextlib import closing, suppress
from typing import Any

import numpy as np

from limphome.core.compiled import kernel
from limphome.core.maths import RADPS_PER_RPM, rotate
from limphome.core.records import fill
from limphome.core.vectors import add, rotation_of, to_body
from limphome.dynamics.actuators import drive, reveal_actuators
from limphome.dynamics.aircraft.physics import FIRST_SHAFT
from limphome.dynamics.noise import generator
from limphome.dynamics.sensors import reveal_sensors
from limphome.hil.ardupilot import servos
from limphome.hil.ardupilot.injection import Schedule
from limphome.hil.ardupilot.tuning import Parameters, accelerometers, parameters_for
from limphome.hil.ardupilot.world import World
from limphome.hil.mavlink.link import connect
from limphome.hil.mavlink.station import LinkError, Station
from limphome.scenarios.missions import Origin
from limphome.simulation.batch import Batch

MODELS = {"aircraft": "plane", "boat": "motorboat-skid"}
USUAL_SPEEDUP = 10.0
SILENCE_S = 10.0
BACKLOG_BYTES = 4096  # SITL waits while its telemetry goes unread, so it cannot run far ahead of a fault's time
FIRST_MIRROR = 9  # a stuck output hides what ArduPilot asks of it, so spare outputs repeat the first four
SIMULATED_TACHOMETER = 10
ON_GROUND_M = 0.1
LEAST_GUSTS_MPS = 0.2  # its inertial sensors have no noise without thrust, and would seem frozen in a smooth glide
_GROUND_STATION, _RADIO_PERIOD_S = 255, 0.1

_FITTINGS: dict[str, Parameters] = {
    "aircraft": {
        "ARSPD_TYPE": 100,
        "ARSPD_USE": 1,
        "ARSPD_SKIP_CAL": 1,
        "SIM_MAG_RND": 5,  # milligauss: without noise, straight flight looks like a frozen compass
        "NAVL1_PERIOD": 14,
        "WP_RADIUS": 50,
        "RPM1_TYPE": SIMULATED_TACHOMETER,
    },
    "boat": {"FRAME_CLASS": 2, "WP_RADIUS": 1},
}


class OwnModels(World):
    """The vehicle's file only names the parts, and tells our guidance how it glides."""

    telemetry_hz = 25
    unknown_scores = ("energy_wh", "damaged_revolutions")

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        scenario, table, kind = self.scenario, self.scenario.ardupilot, self.scenario.vehicle.kind
        self._runs, self._servos, self._schedule = (
            batch.runs,
            servos.Servos(scenario.nominal_vehicle),
            Schedule(self.job),
        )
        self.run["plant"]["actuators"]["each"]["damage_life_s"] = math.inf
        _follow_faults(batch.runs[:0])  # compiles it
        self._start_s = self._ground_m = self._radio_due_s = 0.0
        self._random = generator(scenario.seed, "tachometer")
        self._has_radio = table.rc_loss_at_s is not None and not table.address
        speed = {"AIRSPEED_CRUISE" if kind == "aircraft" else "WP_SPEED": scenario.route.speed_mps}
        fittings = (
            {}
            if table.address
            else accelerometers(2) | _FITTINGS[kind] | servos.output_parameters(kind) | {"INS_GYR_CAL": 0}
        )
        self.parameters = parameters_for(
            scenario, fittings | speed, servos.output_parameters(kind, FIRST_MIRROR) | self._weather()
        )

    def open(self) -> None:
        table, kind, stack = self.scenario.ardupilot, self.scenario.vehicle.kind, self.resources
        self._link = stack.enter_context(closing(connect(table.address))) if table.address else self._listen()
        self.station, self._sitl = Station(self._link, self._open_tlog(), self._wait), None
        if table.address:
            stack.callback(self._mend)
        else:
            self._link.listen.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, BACKLOG_BYTES)
            speedup = table.speedup or (1.0 if table.relay else USUAL_SPEEDUP)
            home_deg = self.origin.degrees_at(self.start.north_m, self.start.east_m)
            self._sitl = self._start_sitl(self._link, home_deg, [f"--model={MODELS[kind]}", f"--speedup={speedup}"])

    def prepare(self) -> None:
        station = self.station
        self._schedule.prepare(station)
        wanted = ["SIM_STATE", "SERVO_OUTPUT_RAW"]
        if station.is_aircraft and station.read_parameters("RPM1_TYPE").get("RPM1_TYPE") == SIMULATED_TACHOMETER:
            wanted.append("RPM")
        elif station.is_aircraft and self.job.is_watched:
            raise LinkError(f"A detector needs the shaft's speed: set RPM1_TYPE to {SIMULATED_TACHOMETER}, and reboot.")
        station.ask_for(dict.fromkeys(wanted, self.telemetry_hz))
        station.until(lambda: all(name in station.latest for name in wanted), SILENCE_S, "SITL sends no true state.")
        truth = station.latest["SIM_STATE"]
        self._ground_m, here = truth.alt, Origin(truth.lat_int / 1e7, truth.lon_int / 1e7)
        self.origin = Origin(*here.degrees_at(-self.start.north_m, -self.start.east_m))

    def release(self) -> None:
        """Nothing holds it."""

    def start_clock(self) -> None:
        if self.is_on_wall_clock and self._sitl:
            self.station.set_parameters({"SIM_SPEEDUP": 1})
        self._start_s = self.station.boot_s
        self._take_truth()

    def advance(self) -> list[Any]:
        station, t_s = self.station, float(self.run["bus"]["t_s"])
        self.events += self._schedule.update(station, t_s)
        self._has_radio &= not self._schedule.is_radio_lost(t_s)
        _follow_faults(self._runs)
        heard, until_s, deadline_s = [], self._start_s + t_s + self.scenario.dt_s - 1e-4, station.clock() + SILENCE_S
        while station.boot_s < until_s:
            heard += station.receive(until_s)
            if station.clock() > deadline_s:
                raise LinkError(station.with_last_messages(f"ArduPilot has hung: it was silent for {SILENCE_S:g} s."))
            if station.boot_s < until_s:
                self._wait()
        self._transmit()
        self._take_truth()
        return heard

    def commands(self) -> np.ndarray:
        outputs = self.station.latest["SERVO_OUTPUT_RAW"]
        pulses_us = [getattr(outputs, f"servo{FIRST_MIRROR + at}_raw") for at in range(servos.OUTPUTS)]
        return self._servos.commands(np.array(pulses_us, np.uint16))

    def _weather(self) -> Parameters:
        weather: Any = self.scenario.weather  # type: ignore[attr-defined]
        wind = {"SIM_WIND_SPD": weather.wind_mps, "SIM_WIND_DIR": weather.wind_from_deg % 360, "SIM_WIND_T": 1}
        if self.scenario.vehicle.kind == "aircraft":
            return wind | {"SIM_WIND_TURB": max(float(self.run["plant"]["air"]["vertical_mps"]), LEAST_GUSTS_MPS)}
        return wind | {"SIM_TIDE_SPEED": weather.current_mps, "SIM_TIDE_DIR": (weather.current_towards_deg + 180) % 360}

    def _wait(self) -> None:
        self._relay()
        self._transmit()
        if not self._link.select(0.02) and self._sitl:
            self._sitl.check()

    def _transmit(self) -> None:
        """A SITL of ours has no RC input to lose, unless we stand in for the transmitter."""
        station = self.station
        if self._has_radio and station.target and station.boot_s >= self._radio_due_s:
            self._radio_due_s, middle = station.boot_s + _RADIO_PERIOD_S, servos.MIDDLE_US
            sticks = middle, middle, servos.LOW_US if station.is_aircraft else middle, middle, 0, 0, 0, 0
            station.mav.srcSystem = _GROUND_STATION  # overrides count from no other
            station.send(station.mav.rc_channels_override_encode(*station.target, *sticks))
            station.mav.srcSystem = station.target[0]

    def _mend(self) -> None:
        """Leave the user's SITL without our faults, if it still answers."""
        with suppress(LinkError, OSError):
            self._schedule.undo(self.station)

    def _take_truth(self) -> None:
        plant, latest = self.run["plant"], self.station.latest
        truth = latest["SIM_STATE"]
        plant["north_m"], plant["east_m"] = self.origin.metres_to(truth.lat_int / 1e7, truth.lon_int / 1e7)
        if self.scenario.vehicle.kind == "boat":
            surge_mps, sway_mps = rotate(truth.vn, truth.ve, math.cos(truth.yaw), -math.sin(truth.yaw))
            fill(plant, yaw_rad=truth.yaw, yaw_rate_radps=truth.zgyro, surge_mps=surge_mps, sway_mps=sway_mps)
            return
        through_air = add((truth.vn, truth.ve, truth.vd), plant["air"]["wind_mps"], -1.0)
        u, v, w = to_body(rotation_of((truth.q1, truth.q2, truth.q3, truth.q4)), through_air)
        plant["flow"] = math.hypot(u, v, w), math.atan2(w, u), math.atan2(v, math.hypot(u, w))
        fill(plant, euler_rad=(truth.roll, truth.pitch, truth.yaw), rates_radps=(truth.xgyro, truth.ygyro, truth.zgyro))
        if truth.alt - self._ground_m > ON_GROUND_M:
            fill(plant, altitude_m=truth.alt - self._ground_m, sink_mps=truth.vd)
        else:  # the ground has stopped it already, so the last sink rate stands
            plant["altitude_m"] = 0.0
        shaft_radps = latest["RPM"].rpm1 * RADPS_PER_RPM if "RPM" in latest else 0.0
        plant["actuators"]["each"]["shaft_radps"][0] = shaft_radps
        noise_radps = plant["sensors"]["channels"]["noise"][FIRST_SHAFT]  # the file's, as SITL's tachometer has none
        self.run["bus"]["sensed"][FIRST_SHAFT:] = self._random.normal(shaft_radps, noise_radps)


@kernel
def _follow_faults(runs: np.ndarray) -> None:
    """Our actuators mime SITL's, for the scores and the oracle."""
    for run in runs:
        drive(run.plant.actuators, run.bus)
        if run.is_oracle:
            reveal_actuators(run.plant.actuators, run.health)
            reveal_sensors(run.plant.sensors, run.health, run.bus.t_s)
