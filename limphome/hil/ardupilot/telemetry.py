"""ArduPilot's telemetry on the bus, where detectors and our controllers read it, and its targets beside it."""

import math
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any

import numpy as np

from limphome.core.maths import GRAVITY_MPS2, RAD_PER_DEG
from limphome.hil.mavlink.station import Station
from limphome.recordings.logs import common
from limphome.scenarios.missions import Origin
from limphome.scenarios.scenario import Scenario

# Messages that only make the .tlog whole.
_FOR_THE_LOG_HZ = {"SYS_STATUS": 1, "GPS_RAW_INT": 1, "GLOBAL_POSITION_INT": 2, "SERVO_OUTPUT_RAW": 2, "VFR_HUD": 5}
_STEERING, _SPEED = 5, 4  # PID_TUNING.axis, as ArduRover uses it
_IMU_SCALES = np.repeat([1e-3, GRAVITY_MPS2 / 1000, common.GAUSS / 1000], 3)
_imu_of = attrgetter("xgyro", "ygyro", "zgyro", "xacc", "yacc", "zacc", "xmag", "ymag", "zmag")


class Telemetry:
    """Each channel holds its latest reading. Position and velocity are ArduPilot's estimates, as in a .tlog."""

    def __init__(self, station: Station, scenario: Scenario, origin: Origin, bus: np.void, rate_hz: int) -> None:
        self._station, self._origin, vehicle = station, origin, scenario.nominal_vehicle
        names = [signal.name for sensor in vehicle.bus_sensors for signal in sensor.signals]
        self._at = {name: channel for channel, name in enumerate(names)}
        self._sensed, self._fresh = bus["sensed"], bus["fresh"]
        self._sensed[:] = np.nan
        self._offset_m, self._ground_hpa, self._pitot_ratio = (0.0, 0.0), math.nan, math.nan
        self.attitude_rad: tuple[float, float, float] | None = None  # if one has just come
        self.roll_target_rad = self.pitch_target_rad = self.height_error_m = self.speed_target_mps = 0.0
        self.turn_target_radps = 0.0
        fast_hz = min(rate_hz, scenario.rate_hz)
        self._readers: dict[str, tuple[float, Callable[[Any], None]]] = (
            {
                "RAW_IMU": (fast_hz, self._imu),
                "ATTITUDE": (10, self._attitude),  # in between, our estimate follows the gyro
                "LOCAL_POSITION_NED": (10, self._position),
                "SCALED_PRESSURE": (25, self._pressures),
                "NAV_CONTROLLER_OUTPUT": (25, self._flight_targets),
            }
            if vehicle.kind == "aircraft"
            else {
                "ATTITUDE": (fast_hz, self._heading),
                "LOCAL_POSITION_NED": (5, self._position),
                "PID_TUNING": (fast_hz, self._boat_targets),
            }
        )

    def start(self) -> None:
        """While the vehicle still rests on the ground."""
        station = self._station
        if "PID_TUNING" in self._readers:
            station.set_parameters({"GCS_PID_MASK": 3})
        station.ask_for(_FOR_THE_LOG_HZ | {name: rate_hz for name, (rate_hz, _) in self._readers.items()})
        station.command("REQUEST_MESSAGE", station.names.MAVLINK_MSG_ID_GPS_GLOBAL_ORIGIN)
        needed = {"GPS_GLOBAL_ORIGIN", *self._readers.keys() & {"SCALED_PRESSURE"}}
        station.until(lambda: needed <= station.latest.keys(), 5, "ArduPilot sends no position or pressure.")
        origin = station.latest["GPS_GLOBAL_ORIGIN"]
        self._offset_m = self._origin.metres_to(origin.latitude / 1e7, origin.longitude / 1e7)
        if "SCALED_PRESSURE" in needed:
            self._ground_hpa = station.latest["SCALED_PRESSURE"].press_abs
            self._pitot_ratio = station.read_parameters("ARSPD_RATIO").get("ARSPD_RATIO", math.nan)

    @property
    def position_m(self) -> tuple[float, float]:
        message = self._station.latest["LOCAL_POSITION_NED"]
        return message.x + self._offset_m[0], message.y + self._offset_m[1]

    def read(self, messages: Iterable[Any]) -> None:
        self._fresh[:], self.attitude_rad = False, None
        for message in messages:
            if reader := self._readers.get(message.get_type()):
                reader[1](message)

    def _put(self, first_name: str, *values: float) -> None:
        first = self._at[first_name]
        self._sensed[first : first + len(values)] = values
        self._fresh[first : first + len(values)] = True

    def _imu(self, message: Any) -> None:
        first = self._at["roll_rate_radps"]
        np.multiply(_imu_of(message), _IMU_SCALES, out=self._sensed[first : first + 9])
        self._fresh[first : first + 6] = True  # not the field: headings come from ArduPilot's attitude

    def _attitude(self, message: Any) -> None:
        self.attitude_rad = message.roll, message.pitch, message.yaw

    def _heading(self, message: Any) -> None:
        self._put("yaw_rad", message.yaw, message.yawspeed)

    def _position(self, message: Any) -> None:
        if "gps_altitude_m" in self._at:
            self._put("north_m", *self.position_m, -message.z, message.vx, message.vy, message.vz)
        else:
            self._put("north_m", *self.position_m, message.vx, message.vy)

    def _pressures(self, message: Any) -> None:
        """The pitot's own pressure, since the airspeed in VFR_HUD lags by a quarter of a second."""
        self._put("airspeed_mps", math.sqrt(abs(100 * message.press_diff) * self._pitot_ratio))
        self._put("altitude_m", 44330.8 * (1 - (message.press_abs / self._ground_hpa) ** 0.190263))  # ISA

    def _flight_targets(self, message: Any) -> None:
        self.roll_target_rad, self.pitch_target_rad = message.nav_roll * RAD_PER_DEG, message.nav_pitch * RAD_PER_DEG
        self.height_error_m = message.alt_error

    def _boat_targets(self, message: Any) -> None:
        if message.axis == _STEERING:
            self.turn_target_radps = message.desired * RAD_PER_DEG
        elif message.axis == _SPEED:
            self.speed_target_mps = message.desired
