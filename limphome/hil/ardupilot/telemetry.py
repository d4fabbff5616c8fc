"""ArduPilot's telemetry on the bus, where detectors and our controllers read it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import numpy as np

from limphome.dynamics.parts import Quantity, Vehicle
from limphome.hil.mavlink.station import Station
from limphome.scenarios.missions import Origin

Readers = dict[str, tuple[float, Callable[[Any], None]]]  # by message: its rate, and what reads it

LONGEST_CARRY_S = 0.3

# Messages that only make the .tlog whole.
_FOR_THE_LOG_HZ = {"SYS_STATUS": 1, "GPS_RAW_INT": 1, "GLOBAL_POSITION_INT": 2, "SERVO_OUTPUT_RAW": 2, "VFR_HUD": 5}


class Telemetry(ABC):
    """Each channel holds its latest reading, but for ArduPilot's estimates of position and velocity.

    Those come too seldom and too unevenly for their slopes to mean anything, so they are carried forward to each tick.
    """

    axes: ClassVar[int]  # of the position: north, east and perhaps height

    def __init__(self, station: Station, vehicle: Vehicle, origin: Origin, bus: np.void) -> None:
        self.station, self._origin, self._sensed, self._fresh = station, origin, bus["sensed"], bus["fresh"]
        self._first = {signal.quantity: vehicle.channel_of(signal.quantity) for signal in vehicle.bus_signals}
        self._sensed[:], self._bus = np.nan, bus
        self._fix: tuple[float, list[float], list[float], list[float]] | None = None  # time, place, velocity, its rate
        self._clock_offset_s = -math.inf  # ArduPilot's clock less the run's, by the promptest message

    @abstractmethod
    def subscribe(self, fast_hz: int) -> Readers:
        """Set ArduPilot up while the vehicle still rests, and say which messages are wanted."""

    def start(self, fast_hz: int) -> None:
        station, self._readers = self.station, self.subscribe(fast_hz)
        station.ask_for({"MISSION_CURRENT": 5})
        station.ask_for(_FOR_THE_LOG_HZ | {name: rate_hz for name, (rate_hz, _) in self._readers.items()})
        origin = self.request("GPS_GLOBAL_ORIGIN")
        self._offset_m = self._origin.metres_to(origin.latitude / 1e7, origin.longitude / 1e7)

    def request(self, name: str) -> Any:
        self.station.command("REQUEST_MESSAGE", getattr(self.station.names, f"MAVLINK_MSG_ID_{name}"))
        self.station.until(lambda: name in self.station.latest, 5, f"ArduPilot sends no {name}.")
        return self.station.latest[name]

    @property
    def position_m(self) -> tuple[float, float]:
        message = self.station.latest["LOCAL_POSITION_NED"]
        return message.x + self._offset_m[0], message.y + self._offset_m[1]

    def read(self, messages: Iterable[Any]) -> None:
        self._fresh[:] = False
        for message in messages:
            if reader := self._readers.get(message.get_type()):
                reader[1](message)
        if self._fix:
            fix_s, place_m, velocity_mps, gain_mps2 = self._fix
            age_s = min(float(self._bus["t_s"]) + self._clock_offset_s - fix_s, LONGEST_CARRY_S)
            now_mps = [each + gain * age_s for each, gain in zip(velocity_mps, gain_mps2, strict=True)]
            north_m, east_m, down_m = (
                x + (v + w) / 2 * age_s for x, v, w in zip(place_m, velocity_mps, now_mps, strict=True)
            )
            is_fresh = self._fresh[self._first["position"]]
            self.put("position", *(north_m, east_m, -down_m)[: self.axes], is_fresh=is_fresh)
            self.put("velocity", *now_mps[: self.axes], is_fresh=is_fresh)

    def _position(self, message: Any) -> None:
        fix_s, velocity_mps, gain_mps2 = message.time_boot_ms / 1000, [message.vx, message.vy, message.vz], [0.0] * 3
        if self._fix and fix_s > self._fix[0]:
            gain_mps2 = [
                (now - then) / (fix_s - self._fix[0]) for now, then in zip(velocity_mps, self._fix[2], strict=True)
            ]
        self._fix = (
            fix_s,
            [message.x + self._offset_m[0], message.y + self._offset_m[1], message.z],
            velocity_mps,
            gain_mps2,
        )
        self._clock_offset_s = max(self._clock_offset_s, fix_s - float(self._bus["t_s"]))
        self._fresh[self._first["position"]] = True

    def put(self, quantity: Quantity, *values: float, is_fresh: bool = True) -> None:
        first = self._first[quantity]
        self._sensed[first : first + len(values)], self._fresh[first : first + len(values)] = values, is_fresh
