"""What ArduPlane flies: our aircraft behind its JSON backend, or its own `plane`."""

import math
from typing import Any, ClassVar

import numpy as np

from limphome.core.compiled import inline
from limphome.core.maths import RADPS_PER_RPM
from limphome.core.records import fill
from limphome.core.vectors import add, rotation_of, to_body
from limphome.dynamics.aircraft import physics as model
from limphome.dynamics.noise import generator
from limphome.hil.ardupilot import json_backend as backend
from limphome.hil.ardupilot.external_physics import ExternalPhysics
from limphome.hil.ardupilot.frames import PhysicsBridge, compile_frames, reading, reading_or_truth
from limphome.hil.ardupilot.mapping import MIDDLE_US
from limphome.hil.ardupilot.own_model import OwnModel
from limphome.hil.ardupilot.plane.tuning import AILERON, RUDDER
from limphome.hil.mavlink.station import LinkError

SITL_COMPASS_HZ = 100
SITL_PITOT, SITL_TACHOMETER = 100, 10  # as ARSPD_TYPE and RPM1_TYPE
WIND_STEP_TICKS = 10
STICK_WAVES = {AILERON: (2.3, 25), RUDDER: (0.9, 50)}  # the half period, and microseconds for a degree of excitation
ON_GROUND_M = 0.1
LEAST_GUSTS_MPS = 0.2  # its inertial sensors have no noise without thrust, and would seem frozen in a smooth glide


@inline
def _describe(plant: model.AircraftState, bridge: PhysicsBridge, state: np.ndarray) -> None:
    for axis in range(3):
        state[backend.GYRO + axis] = reading(plant, bridge, model.RATES + axis)
        state[backend.ACCELEROMETER + axis] = reading(plant, bridge, model.SPECIFIC_FORCE + axis)
        state[backend.POSITION + axis] = reading_or_truth(plant, bridge, model.POSITION + axis)
        state[backend.VELOCITY + axis] = reading_or_truth(plant, bridge, model.VELOCITY + axis)
    state[backend.POSITION + 2] = -plant.altitude_m  # it feeds both the GPS and the barometer
    for part in range(4):
        state[backend.QUATERNION + part] = plant.attitude[part]
    state[backend.AIRSPEED] = reading(plant, bridge, model.AIRSPEED)


class AircraftBehindSitl(ExternalPhysics):
    """It climbs to its route in smooth air, and the wind rises with its height."""

    make_frames = staticmethod(compile_frames(model.step_aircraft, model.sense_aircraft, _describe))

    def sensor_parameters(self, vehicle: Any) -> dict[str, float]:
        """SIM_MAG_RND is the bound in milligauss of an even noise at SITL's rate, with the density of the file's."""
        noise_ut, rate_hz = vehicle.sensors.magnetometer_noise_ut, vehicle.sensors.magnetometer_rate_hz
        bound = 10 * noise_ut * math.sqrt(3 * SITL_COMPASS_HZ / rate_hz)
        return {"ARSPD_TYPE": SITL_PITOT, "SIM_ARSPD_RND": 0, "SIM_MAG_RND": bound}

    def put_at_rest(self, plant: Any) -> None:
        fill(plant["air"], vertical_mps=0, wind_mps=0)

    def run_up(self, plant: Any) -> None:
        if self.start.run_up_m and self.ticks % WIND_STEP_TICKS == 0:
            share = min(2 * plant["altitude_m"] / self.intended["altitude_m"], 1.0)
            plant["air"]["wind_mps"] = share * self.intended["air"]["wind_mps"]

    def start_clock(self) -> None:
        super().start_clock()
        self.run["plant"]["air"] = self.intended["air"]


class SitlPlane(OwnModel):
    name, speed_parameter = "plane", "AIRSPEED_CRUISE"
    calibration_share, calibration_overrides = 0.5, {"excitation_deg": 2}  # there is only one airframe to learn
    fittings: ClassVar = {
        **{"ARSPD_TYPE": SITL_PITOT, "ARSPD_USE": 1, "ARSPD_SKIP_CAL": 1, "RPM1_TYPE": SITL_TACHOMETER},
        **{"NAVL1_PERIOD": 14, "WP_RADIUS": 50},
        "SIM_MAG_RND": 5,  # milligauss: without noise, straight flight looks like a frozen compass
    }

    def weather_parameters(self, weather: Any) -> dict[str, float]:
        return {"SIM_WIND_TURB": max(float(self.run["plant"]["air"]["vertical_mps"]), LEAST_GUSTS_MPS)}

    def prepare(self) -> None:
        self._random = generator(self.scenario.seed, "tachometer")
        self._noisy: dict[int, Any] = {}  # by a sensor's first channel: its last reading, and that with noise
        if self.station.read_parameters("RPM1_TYPE").get("RPM1_TYPE") == SITL_TACHOMETER:
            self.subscribe("RPM")
        elif self.job.is_watched:
            raise LinkError(f"A detector needs the shaft's speed: set RPM1_TYPE to {SITL_TACHOMETER}, and reboot.")
        super().prepare()

    def sense(self) -> None:
        """Its position, velocity and IMU get the noise of the file, but a sensor that has stopped gets none."""
        super().sense()
        sensed, channels = self.run["bus"]["sensed"], self.run["plant"]["sensors"]["channels"]
        fix = slice(model.POSITION, model.VELOCITY + 3)
        sensed[fix] = self._random.normal(sensed[fix], channels["noise"][fix])
        for first in (model.RATES, model.SPECIFIC_FORCE):
            if self.run["bus"]["fresh"][first]:
                axes = slice(first, first + 3)
                if (reading := sensed[axes].tolist()) != self._noisy.get(first, [None])[0]:
                    self._noisy[first] = reading, self._random.normal(reading, channels["noise"][axes])
                sensed[axes] = self._noisy[first][1]

    def advance(self) -> list[Any]:
        """Its rudder moves only with the ailerons, so a calibration excites it by the sticks."""
        if excitation_deg := getattr(self.scenario, "excitation_deg", 0):
            for stick, (half_period_s, us_per_deg) in STICK_WAVES.items():
                sign = 1 if int(self.run["bus"]["t_s"] / half_period_s) % 2 else -1
                self.sticks_us[stick], self.has_radio = MIDDLE_US + sign * round(us_per_deg * excitation_deg), True
        return super().advance()

    def take_motion(self, plant: Any, truth: Any) -> None:
        through_air = add((truth.vn, truth.ve, truth.vd), plant["air"]["wind_mps"], -1.0)
        u, v, w = to_body(rotation_of((truth.q1, truth.q2, truth.q3, truth.q4)), through_air)
        plant["flow"] = math.hypot(u, v, w), math.atan2(w, u), math.atan2(v, math.hypot(u, w))
        fill(plant, euler_rad=(truth.roll, truth.pitch, truth.yaw), rates_radps=(truth.xgyro, truth.ygyro, truth.zgyro))
        if truth.alt - self.ground_m > ON_GROUND_M:
            fill(plant, altitude_m=truth.alt - self.ground_m, sink_mps=truth.vd)
        else:  # the ground has stopped it already, so the last sink rate stands
            plant["altitude_m"] = 0.0
        shaft_radps = rpm.rpm1 * RADPS_PER_RPM if (rpm := self.station.latest.get("RPM")) else 0.0
        plant["actuators"]["each"]["shaft_radps"][0] = shaft_radps
        noise_radps = plant["sensors"]["channels"]["noise"][model.FIRST_SHAFT]  # SITL's has none
        self.run["bus"]["sensed"][model.FIRST_SHAFT :] = self._random.normal(shaft_radps, noise_radps)
