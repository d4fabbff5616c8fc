"""An autopilot's accelerometer and its ESCs' shaft speeds, from MAVLink."""

import math
import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from limphome.core.errors import InputError, suggest
from limphome.detectors.inputs import ACCELERATION_UNITS
from limphome.hil.mavlink.link import connect, mavutil
from limphome.hil.rig.sources.source import NOTHING, WAIT_S, Block, Source, SourceOptions, as_block

IMU_SCALES = {"HIGHRES_IMU": 1.0} | dict.fromkeys(
    ("RAW_IMU", "SCALED_IMU", "SCALED_IMU2", "SCALED_IMU3"), ACCELERATION_UNITS["mg"]
)
ESC_MESSAGES = ("ESC_TELEMETRY_1_TO_4", "ESC_TELEMETRY_5_TO_8", "ESC_TELEMETRY_9_TO_12")
STALE_S = 1.0  # an older shaft speed is no reading
MOST_READS = 256  # at a time


class MavlinkLink:
    """`on_message` gets all that is read, for whoever shares the link with its reader."""

    def __init__(self, address: str) -> None:
        self.address = address
        self.on_message: Callable[[Any], None] = lambda message: None

    def open(self) -> None:
        self._link = connect(self.address)
        self._link.handle_eof = self._link.handle_disconnect = _hang_up  # pymavlink would print, and read on
        self.mav = self._link.mav

    def read(self, wait_s: float = WAIT_S) -> list[Any]:
        self._link.select(wait_s)
        messages: list[Any] = []
        for _ in range(MOST_READS):
            if not (data := self._link.recv(4096)):
                break
            messages += self.mav.parse_buffer(data) or ()
        for message in messages:
            self.on_message(message)
        return messages

    def write(self, data: bytes) -> None:
        self._link.write(data)

    def close(self) -> None:
        self._link.close()


def _hang_up() -> None:
    raise ConnectionError("the MAVLink link closed")


class Esc:
    """The latest speed of the ESC in `N[@ADDRESS]`, counted from 1."""

    def __init__(self, text: str) -> None:
        match = re.fullmatch(r"(\d+)(?:@(?:mavlink:)?(.+))?", text)
        if not match or not 1 <= int(match[1]) <= 4 * len(ESC_MESSAGES):
            raise InputError(f"'{text}' names no ESC. Give its number, 1 to 12, and its link: 1@udp:14550.")
        message, self._place = divmod(int(match[1]) - 1, 4)
        self.address, self._message = match[2], ESC_MESSAGES[message]
        self._rpm, self._received_s = math.nan, 0.0

    def update(self, message: Any) -> None:
        if message.get_type() == self._message:
            self._rpm, self._received_s = message.rpm[self._place], time.perf_counter()

    @property
    def rpm(self) -> float:
        return self._rpm if time.perf_counter() < self._received_s + STALE_S else math.nan


class MavlinkImu(Source):
    """Keeps to the first IMU that reports. Nothing is sent, unless a rate is stated: that is then asked
    for, until the source is closed.
    """

    def __init__(self, address: str, options: SourceOptions, esc: Esc | None) -> None:
        self._wanted = [options.format.upper()] if options.format else list(IMU_SCALES)
        if self._wanted[0] not in IMU_SCALES:
            raise InputError(f"There is no IMU message '{options.format}'. {suggest(self._wanted[0], IMU_SCALES)}")
        self._link, self._esc, self._rate_hz = MavlinkLink(address), esc, options.rate_hz
        self._imu: tuple[Any, ...] = ()
        self.mavlink_links, self._has_asked = (self._link,), False
        self.columns = ("t_s", "X [m/s^2]", "Y [m/s^2]", "Z [m/s^2]", *(["rpm"] if esc else []))

    def open(self) -> None:
        self._link.open()

    def read(self) -> Block:
        rows = []
        for message in self._link.read():
            if self._esc:
                self._esc.update(message)
            if (name := message.get_type()) in self._wanted and self._is_ours(message):
                t_s = message.time_usec / 1e6 if "time_usec" in message.fieldnames else message.time_boot_ms / 1e3
                axes = (IMU_SCALES[name] * each for each in (message.xacc, message.yacc, message.zacc))
                rows.append([t_s, *axes, *([self._esc.rpm] if self._esc else [])])
        return Block(np.array(rows)) if rows else NOTHING

    def _is_ours(self, message: Any) -> bool:
        fields = message.to_dict()
        imu = message.get_srcSystem(), message.get_srcComponent(), message.get_msgId(), fields.get("id")
        self._imu = self._imu or imu
        if self._rate_hz and not self._has_asked:  # this message still came at the old rate
            self._has_asked = True
            self._set_interval(1e6 / self._rate_hz)
            return False
        return imu == self._imu

    def _set_interval(self, interval_us: float) -> None:
        command, (system, component, message, _) = mavutil().mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, self._imu
        self._link.mav.command_long_send(system, component, command, 0, message, interval_us, 0, 0, 0, 0, 0)

    def close(self) -> None:
        if self._has_asked:
            self._has_asked = False
            with suppress(OSError):
                self._set_interval(0)  # its default
        self._link.close()


class WithEsc(Source):
    """Another source's samples, each with the latest shaft speed from a MAVLink link."""

    def __init__(self, source: Source, esc: Esc) -> None:
        if not esc.address:
            raise InputError("Say which MAVLink link the ESC's telemetry is on, as in 1@udp:14550.")
        self._source, self._esc, self._link = source, esc, MavlinkLink(esc.address)
        self.rate_hz, self.counts_samples = source.rate_hz, source.counts_samples
        self.mavlink_links = (*getattr(source, "mavlink_links", ()), self._link)

    def open(self) -> None:
        self._source.open()
        self._link.open()

    def read(self) -> Block:
        values, numbers = as_block(self._source.read())
        for message in self._link.read(0):
            self._esc.update(message)
        self.columns = (*self._source.columns, "rpm")
        return Block(np.column_stack([values, np.full(len(values), self._esc.rpm)]), numbers)

    def write(self, data: bytes) -> None:
        self._source.write(data)

    def close(self) -> None:
        self._source.close()
        self._link.close()
