"""PX4's ULog files, through pyulog."""

import io
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from limphome.core.errors import InputError, import_extra
from limphome.recordings import progress
from limphome.recordings.logs import common, events, flights
from limphome.recordings.logs.common import Common
from limphome.recordings.logs.messages import to_channels
from limphome.recordings.recording import Channel, Recording

MAGIC = b"ULog\x01\x12\x35"


def read(path: Path) -> Recording:
    log = _parse(path)
    if not log.data_list:
        raise InputError("it holds no logged data. It may be cut short.")
    # A topic's first sample may have been published long before logging began.
    start_us = log.start_timestamp or min(int(topic.data["timestamp"][0]) for topic in log.data_list)
    end_us = np.quantile([topic.data["timestamp"][-1] for topic in log.data_list], 0.8, method="higher")
    own: dict[str, Channel] = {}
    wild = 0
    for topic in log.data_list:
        stamps_us = topic.data.pop("timestamp").astype(float)
        is_wild = stamps_us > end_us + 60e6
        t_s = np.where(is_wild, np.nan, np.maximum(stamps_us - start_us, 0) / 1e6)
        wild += int(is_wild.sum())
        name = f"{topic.name}[{topic.multi_id}]" if topic.multi_id else topic.name
        own |= to_channels(name, t_s, iter(topic.data.items()), {})
    losses = []
    if log.file_corruption or wild:
        losses.append("Parts of the file are damaged, and were skipped.")
    if log.dropouts:
        lost_s = sum(dropout.duration for dropout in log.dropouts) / 1e3
        losses.append(f"The logger dropped {lost_s:g} s of data, in {len(log.dropouts)} place(s).")
    if not _ends_with_a_message(path):
        losses.append("The file is cut short: lost its last message.")
    channels = _common_channels(own)
    landed = own.get("vehicle_land_detected.landed")
    spans = flights.from_flag(landed.t_s, landed.values == 0) if landed else flights.from_motion(channels)
    said = events.in_order((max(each.timestamp - start_us, 0) / 1e6, each.message) for each in log.logged_messages)
    return Recording(channels, format="PX4 ULog", losses=tuple(losses), flights_s=spans, events=said)


def _parse(path: Path) -> Any:
    ulog = import_extra("pyulog", "logs").ULog
    with progress.reading(path) as advance:

        class ReportingFile(io.FileIO):
            reads_at_end = 0

            def readinto(self, buffer: Any) -> int:
                count = super().readinto(buffer) or 0
                advance(count)
                self.reads_at_end += not count
                if self.reads_at_end > 10_000:  # a damaged header can send pyulog round the end for ever
                    raise EOFError("no data follows it")
                return count

        with io.BufferedReader(ReportingFile(path), 1 << 20) as file, redirect_stdout(io.StringIO()):
            try:
                return ulog(file)
            except Exception as error:  # pyulog raises many kinds, and they differ between its versions
                raise InputError(f"its ULog header is damaged or too new ({error}).") from error


def _ends_with_a_message(path: Path) -> bool:
    """pyulog passes over a cut in silence. A message is its size in two bytes, a capital letter, then its body."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 4096, 0))
        tail = file.read()
    return any(
        tail[start + 2] in b"DLCMIPQSOAR" and int.from_bytes(tail[start : start + 2], "little") == len(tail) - start - 3
        for start in range(len(tail) - 3)
    )


def _indexed(field: str, count: int = 3) -> str:
    return " ".join(f"{field}[{index}]" for index in range(count))


def _common_channels(own: dict[str, Channel]) -> dict[str, Channel]:
    made = Common(own)
    made.take(common.POSITION, "vehicle_local_position", "x y z", (1, 1, -1))
    made.take(common.VELOCITY, "vehicle_local_position", "vx vy vz")
    made.take_quaternion(common.ATTITUDE, "vehicle_attitude", _indexed("q", 4))
    made.take(common.RATES, "sensor_combined", _indexed("gyro_rad"))
    made.take(common.RATES, "vehicle_angular_velocity", _indexed("xyz"))
    made.take(common.SPECIFIC_FORCE, "sensor_combined", _indexed("accelerometer_m_s2"))
    made.take(common.SPECIFIC_FORCE, "vehicle_acceleration", _indexed("xyz"))
    for topic in ("vehicle_magnetometer", "sensor_combined"):
        made.take(common.MAGNETIC, topic, _indexed("magnetometer_ga"), common.GAUSS)
    for topic in ("airspeed", "airspeed_validated"):
        made.take("airspeed_mps", topic, "indicated_airspeed_m_s")
    made.take(common.ATTITUDE_COMMAND, "vehicle_attitude_setpoint", "roll_body pitch_body yaw_body")
    made.take_quaternion(common.ATTITUDE_COMMAND, "vehicle_attitude_setpoint", _indexed("q_d", 4))
    for field in ("true_airspeed_sp", "airspeed_sp"):
        made.take("airspeed_command_mps", "tecs_status", field)
    made.take(f"{common.SURFACE_COMMANDS} throttle_command", "actuator_controls_0", _indexed("control", 4))
    made.take(common.SURFACE_COMMANDS, "vehicle_torque_setpoint", _indexed("xyz"))
    if thrust := made.fields("vehicle_thrust_setpoint", _indexed("xyz")):
        made.put("throttle_command", thrust[0].t_s, np.linalg.norm([axis.values for axis in thrust], axis=0))
    return made.channels()
