"""PX4's ULog files, through pyulog."""

import io
import mmap
from contextlib import redirect_stdout
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from limphome.core.errors import InputError, import_extra
from limphome.recordings import limits, progress
from limphome.recordings.clocks import wall_clock
from limphome.recordings.logs import common, events, flights, outputs
from limphome.recordings.logs.common import Common, axes, latest
from limphome.recordings.logs.messages import to_channels
from limphome.recordings.recording import Channel, Recording

MAGIC = b"ULog\x01\x12\x35"
PAUSE_S = 60  # a longer silence of all topics parts a log into spells
_HEADER_BYTES = 16
_SYNC = b"\x08\x00S\x2f\x73\x13\x20\x25\x0c\xbb\x12"  # a whole message
_OF_A_VTOL = ("vtol_vehicle_status.", "vehicle_torque_setpoint[1].", "actuator_controls_1.")


def read(path: Path) -> Recording:
    log, is_damaged = _parse(path)
    if any("timestamp" not in each.data for each in log.data_list):  # pyulog stops at a topic that has lost it
        timed = [
            name for name, each in log.message_formats.items() if "timestamp" in (field[2] for field in each.fields)
        ]
        log, is_damaged = _parse(path, timed)[0], True
    topics = {each.name + f"[{each.multi_id}]" * bool(each.multi_id): each.data for each in log.data_list}
    stamps_us = {name: data.pop("timestamp").astype(float) for name, data in topics.items()}
    if not stamps_us:
        raise InputError("it holds no logged data. It may be cut short.")
    # A topic's first sample may have been published long before logging began.
    start_us = log.start_timestamp or min(each[0] for each in stamps_us.values())
    times = {name: np.maximum(each - start_us, 0) / 1e6 for name, each in stamps_us.items()}
    end_s = _end_s(list(times.values()))
    own: dict[str, Channel] = {}
    notes = []
    for name, t_s in times.items():
        if (is_late := t_s > end_s).all():
            notes.append(f"{name} is stamped on another clock, so its times count from its own first sample.")
            t_s = (stamps_us[name] - stamps_us[name][0]) / 1e6
        elif is_late.any():
            notes.append(f"Left out {is_late.sum():,} sample(s) of {name}, stamped far past the end of the log.")
            is_damaged |= (is_late[:-1] > is_late[1:]).any()
        own |= to_channels(name, np.where((t_s >= 0) & (t_s <= end_s), t_s, np.nan), iter(topics[name].items()), {})
    losses = ["Parts of the file are damaged, and were skipped."] if is_damaged else []
    if log.dropouts:
        lost_s = sum(dropout.duration for dropout in log.dropouts) / 1e3
        losses.append(f"The logger dropped {lost_s:g} s of data, in {len(log.dropouts)} place(s).")
    if not _ends_with_a_message(path, max(log._appended_offsets, default=_HEADER_BYTES)):
        losses.append("The file is cut short: lost its last message.")
    channels = _common_channels(own) | outputs.of_px4(own, log.initial_parameters)
    landed = own.get("vehicle_land_detected.landed")
    utc = own.get("vehicle_gps_position.time_utc_usec") or own.get("sensor_gps.time_utc_usec")
    return Recording(
        channels,
        format="PX4 ULog",
        notes=tuple(notes),
        losses=tuple(losses),
        flights_s=flights.from_flag(landed.t_s, landed.values == 0) if landed else flights.from_motion(channels),
        events=events.in_order((max(each.timestamp - start_us, 0) / 1e6, each.message) for each in log.logged_messages),
        started_at=(utc and wall_clock(utc.values / 1e6 - utc.t_s))
        or wall_clock((log.msg_info_dict.get("boot_time_utc_us", 0) + start_us) / 1e6),
    )


def _end_s(times: list[np.ndarray]) -> float:
    """The end of the last true spell: the one with most topics, or one within a day of it that has several."""
    seconds = [np.unique(np.ceil(t_s)) for t_s in times]
    pooled = np.unique(np.concatenate(seconds))
    ends_s = pooled[np.diff(pooled, append=np.inf) > PAUSE_S]
    topics = np.bincount(np.concatenate([np.unique(np.searchsorted(ends_s, each)) for each in seconds]))
    return float(ends_s[(topics >= min(2, topics.max())) & (ends_s < ends_s[topics.argmax()] + 86400)][-1])


@limits.refusing("its ULog header is damaged or too new")
def _parse(path: Path, topics: list[str] | None = None) -> tuple[Any, bool]:
    """The log, and whether pyulog passed over damage or gave up before the end."""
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

        class KeptOpen(io.BufferedReader):
            def close(self) -> None:
                """pyulog closes it, and then it could not tell how far it was read."""

        with ReportingFile(path) as raw, redirect_stdout(io.StringIO()):
            log = ulog(file := KeptOpen(raw, 1 << 20), topics)
            return log, log.file_corruption or file.tell() < path.stat().st_size


def _ends_with_a_message(path: Path, start: int) -> bool:
    """pyulog passes over a cut in silence. A message is its body's size in two bytes, a letter, then that body."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        at, size = max(data.rfind(_SYNC), start), len(data)
        while at + 3 <= size:
            at += 3 + data[at] + 256 * data[at + 1]
        return at == size


def _common_channels(own: dict[str, Channel]) -> dict[str, Channel]:
    made = Common(own)
    made.take(common.POSITION, "vehicle_local_position", "x y z", (1, 1, -1))
    made.take(common.VELOCITY, "vehicle_local_position", "vx vy vz")
    made.take_quaternion(common.ATTITUDE, "vehicle_attitude", axes("q[{}]", range(4)))
    made.take(common.RATES, "sensor_combined", axes("gyro_rad[{}]"))
    made.take(common.RATES, "vehicle_angular_velocity", axes("xyz[{}]"))
    made.take(common.SPECIFIC_FORCE, "sensor_combined", axes("accelerometer_m_s2[{}]"))
    made.take(common.SPECIFIC_FORCE, "vehicle_acceleration", axes("xyz[{}]"))
    for topic in ("vehicle_magnetometer", "sensor_combined"):
        made.take(common.MAGNETIC, topic, axes("magnetometer_ga[{}]"), common.GAUSS)
    for topic in ("airspeed", "airspeed_validated"):
        made.take("airspeed_mps", topic, "indicated_airspeed_m_s")
    made.take(common.ATTITUDE_COMMAND, "vehicle_attitude_setpoint", "roll_body pitch_body yaw_body")
    made.take_quaternion(common.ATTITUDE_COMMAND, "vehicle_attitude_setpoint", axes("q_d[{}]", range(4)))
    _take_airspeed_command(made)
    # A VTOL's rotors take the first of each pair of topics, and its surfaces the second.
    status = own.get("vehicle_status.is_vtol")
    is_vtol = status.values.any() if status else any(name.startswith(_OF_A_VTOL) for name in own)
    made.take(common.SURFACE_COMMANDS, f"actuator_controls_{int(is_vtol)}", axes("control[{}]"))
    made.take(common.SURFACE_COMMANDS, "vehicle_torque_setpoint" + "[1]" * int(is_vtol), axes("xyz[{}]"))
    lift, push = (own.get(f"actuator_controls_{group}.control[3]") for group in (0, 1))
    if is_vtol and lift and push:
        made.put("throttle_command", lift.t_s, np.fmax(lift.values, latest(push, lift.t_s)))
    made.take("throttle_command", "actuator_controls_0", "control[3]")
    if thrust := made.fields("vehicle_thrust_setpoint", axes("xyz[{}]")):
        made.put("throttle_command", thrust[0].t_s, np.linalg.norm([axis.values for axis in thrust], axis=0))
    return made.channels()


def _take_airspeed_command(made: Common) -> None:
    """As an indicated airspeed. Older firmware logs only the true one, which is higher in thin air."""
    made.take("airspeed_command_mps", "tecs_status", "equivalent_airspeed_sp")
    commands = made.fields("tecs_status", "true_airspeed_sp") or made.fields("tecs_status", "airspeed_sp")
    for command, topic in product(commands, ("airspeed", "airspeed_validated")):
        if speeds := made.fields(topic, "indicated_airspeed_m_s true_airspeed_m_s"):
            indicated, true = (each.values for each in speeds)
            if (is_moving := (true > 1) & (indicated > 1)).any():
                ratio = np.interp(command.t_s, speeds[0].t_s[is_moving], (indicated / true)[is_moving])
                made.put("airspeed_command_mps", command.t_s, command.values * ratio)
