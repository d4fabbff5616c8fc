"""What the messages of a MAVLink telemetry log mean: whose they are, their times and the common channels."""

from itertools import repeat
from pathlib import Path

import numpy as np

from limphome.core.errors import InputError
from limphome.core.maths import RAD_PER_DEG
from limphome.core.units import ACCELERATION_UNITS, standard
from limphome.recordings.clocks import wall_clock
from limphome.recordings.logs import common, events, flights, outputs, tlog
from limphome.recordings.logs.common import Common
from limphome.recordings.logs.messages import Messages, steady_clock, to_channels
from limphome.recordings.logs.watched import with_watched
from limphome.recordings.recording import Channel, Recording, Span

_NOT_SIGNALS = ("PARAM_", "FILE_TRANSFER", "LOG_DATA", "REMOTE_LOG", "ENCAPSULATED", "SERIAL_CONTROL", "GPS_RTCM")
_ARDUPILOT, _NO_AUTOPILOT = 3, 8  # HEARTBEAT.autopilot
_NOT_VEHICLES = (5, 6)  # HEARTBEAT.type: an antenna tracker, a ground station
_FIXED_WING = (1, 19, 20, 21, 22, 23, 24, 25)
_ROVER, _BOAT, _SUBMARINE = 10, 11, 12
_STANDBY, _ACTIVE, _ARMED = 3, 4, 128  # HEARTBEAT.system_status, and a bit of base_mode
_UNDEFINED, _ON_GROUND = 0, 1  # EXTENDED_SYS_STATE.landed_state
_HOVERING = 3  # its vtol_state
_UNTRIMMED_PITCH = 1 << 8  # a bit of FLIGHT_OPTIONS


def read(path: Path, system: int | None) -> Recording:
    """One system's messages. Those of a component other than its autopilot are named `MESSAGE@component`."""
    log = tlog.read_packets(path)
    system, autopilot = choose_sender(log, system)
    named = {each.name: each for key, each in log.messages.items() if key[:2] == (system, autopilot)}
    t_s, notes = _times(np.frombuffer(log.received_us, ">u8") / 1e6, named)
    chosen = {key: each for key, each in log.messages.items() if key[0] == system}
    t_s -= min(np.fmin.reduce(t_s[each.places], initial=np.inf) for each in chosen.values())
    step = len(t_s) // 1000 + 1
    started_at = wall_clock((np.frombuffer(log.received_us, ">u8")[::step] / 1e6 - t_s[::step])[:100])
    log.received_us = bytearray()
    parameters, trim = common.parameters_in(named.get("PARAM_VALUE"), "param_id", "param_value", t_s)
    is_ardupilot = "HEARTBEAT" in named and named["HEARTBEAT"]["autopilot"][-1] == _ARDUPILOT
    said = events.in_order(events.of_telemetry(named, t_s, is_ardupilot))
    own: dict[str, Channel] = {}
    for (_, component, number), messages in chosen.items():
        if not messages.name.startswith(_NOT_SIGNALS):
            name = messages.name if component == autopilot else f"{messages.name}@{component}"
            own |= _channels(name, number, messages, t_s[messages.places])
    del t_s
    if others := sorted({key[0] for key in log.messages} - {system}):
        notes.append(f"This is MAVLink system {system}. --system chooses another: {_listed(others)}.")
    if log.unknown:
        notes.append(f"Left out {log.unknown:,} packet(s) of messages that pymavlink does not know.")
    if is_ardupilot and _says(own, "type", *_FIXED_WING) and not trim:
        trim_rad = _evident_trim_rad(own)
        trim = Channel(np.zeros(1), np.array([trim_rad]))
        notes.append(f"The log does not hold PTCH_TRIM_DEG, which is taken to be {trim_rad / RAD_PER_DEG:.1f}°.")
    channels = common_channels(with_watched(own), parameters, trim)
    if _says(own, "type", *_FIXED_WING) and "SERVO_OUTPUT_RAW.port" in own and not parameters.get("RC1_MAX"):
        notes.append("The surface commands need the servo parameters, which this log does not hold.")
    return Recording(
        channels,
        format="MAVLink tlog",
        notes=tuple(notes),
        losses=tuple(log.losses),
        flights_s=_flights(channels),
        events=said,
        started_at=started_at,
    )


def _evident_trim_rad(own: dict[str, Channel]) -> float:
    """The second estimator's pitch is sent without the trim. The two also differ by a few tenths of a degree."""
    first, second = own.get("ATTITUDE.pitch"), own.get("AHRS2.pitch")
    offset = np.median(second.values - np.interp(second.t_s, first.t_s, first.values)) if first and second else 0.0
    return float(offset) if abs(offset) > 0.7 * RAD_PER_DEG else 0.0


def _listed(systems: list[int]) -> str:
    return ", ".join(map(str, systems))


def choose_sender(log: tlog.Tlog, system: int | None) -> tuple[int, int]:
    """The system to read, and its autopilot's component."""
    systems = sorted({key[0] for key in log.messages})
    if not systems:
        raise InputError("it holds no whole MAVLink packet.")
    if system is not None and system not in systems:
        raise InputError(f"it has no MAVLink system {system}. Choose from: {_listed(systems)}.")
    autopilots: dict[int, int] = {}
    for (sender, component, _), each in sorted(log.messages.items()):
        is_autopilot = each.name == "HEARTBEAT" and each["autopilot"][-1] != _NO_AUTOPILOT
        if each.name == "ATTITUDE" or (is_autopilot and each["type"][-1] not in _NOT_VEHICLES):
            autopilots.setdefault(sender, component)
    if system is None:
        candidates = list(autopilots) or systems
        if len(candidates) > 1:
            raise InputError(f"it holds several MAVLink systems: {_listed(candidates)}. Choose one with --system.")
        system = candidates[0]
    return system, autopilots.get(system, min(key[1] for key in log.messages if key[0] == system))


def _times(received_s: np.ndarray, autopilot: dict[str, Messages]) -> tuple[np.ndarray, list[str]]:
    """Every packet's time on the autopilot's clock, which is free of the radio's delays.

    A packet without that time gets it from when it arrived among the packets that have it.
    """
    received_s, _ = steady_clock(received_s)
    received_s[0] = np.fmin(received_s[0], np.nanmin(received_s))
    np.fmax.accumulate(received_s, out=received_s)
    t_s = np.zeros(len(received_s))
    for messages in autopilot.values():
        if messages.has("time_boot_ms"):
            t_s[messages.places] = messages["time_boot_ms"] / 1e3
    is_timed = t_s > 0
    if not is_timed.any():
        return received_s, []
    t_s[is_timed], notes = steady_clock(t_s[is_timed])
    is_timed &= np.isfinite(t_s)
    arrivals_s, boot_s = received_s[is_timed], np.maximum.accumulate(t_s[is_timed])
    for first in range(0, len(t_s), 1 << 20):  # in parts, to save memory
        part = slice(first, first + (1 << 20))
        beyond_s = received_s[part] - np.clip(received_s[part], arrivals_s[0], arrivals_s[-1])
        estimate_s = np.interp(received_s[part], arrivals_s, boot_s) + beyond_s
        t_s[part] = np.where(is_timed[part], t_s[part], estimate_s)
    for messages in autopilot.values():
        if messages.has("time_usec"):  # since boot, since 1970 or since a GPS fix
            stamps_s, estimate_s = messages["time_usec"] / 1e6, t_s[messages.places]
            t_s[messages.places] = np.where(np.abs(stamps_s - estimate_s) < 1, stamps_s, estimate_s)
    return t_s, notes


def _channels(name: str, number: int, messages: Messages, t_s: np.ndarray) -> dict[str, Channel]:
    definition = tlog.definitions()[number]
    units = {field: standard(unit) for field, unit in definition.fieldunits_by_name.items()}
    instances = None
    if field := definition.instance_field or ("port" if messages.name == "SERVO_OUTPUT_RAW" else None):
        instances = np.array(messages.text(field)) if messages[field].dtype.kind == "S" else messages[field]
    fields = ((field, values) for field, values in messages.drain() if values[0].size <= 32)
    return to_channels(name, t_s, fields, units, instances)


def _says(channels: dict[str, Channel], field: str, *values: int) -> bool:
    """Whether a field of the last heartbeat has one of these values."""
    return f"HEARTBEAT.{field}" in channels and channels[f"HEARTBEAT.{field}"].values[-1] in values


def common_channels(
    own: dict[str, Channel], parameters: dict[str, float], trim: Channel | None = None
) -> dict[str, Channel]:
    """`trim` is the history of the pitch trim. Without it, the value among the `parameters` holds throughout."""
    made = Common(own)
    is_ardupilot = _says(own, "autopilot", _ARDUPILOT)
    made.take(common.ATTITUDE, "ATTITUDE", "roll pitch yaw")
    made.take_quaternion(common.ATTITUDE, "ATTITUDE_QUATERNION", "q1 q2 q3 q4")
    # RAW_IMU has no units by the standard, but ArduPilot scales it like SCALED_IMU.
    scaled = (1e-3, ACCELERATION_UNITS["mg"], common.GAUSS / 1000)
    sensors = {"HIGHRES_IMU": (1, 1, common.GAUSS), "SCALED_IMU": scaled}
    sensors |= {"RAW_IMU": scaled} if is_ardupilot else {}
    for message, (rate_scale, force_scale, field_scale) in sensors.items():
        made.take(common.RATES, message, "xgyro ygyro zgyro", rate_scale)
        made.take(common.SPECIFIC_FORCE, message, "xacc yacc zacc", force_scale)
        made.take(common.MAGNETIC, message, "xmag ymag zmag", field_scale)
    made.take(common.RATES, "ATTITUDE", "rollspeed pitchspeed yawspeed")
    made.take(common.POSITION, "LOCAL_POSITION_NED", "x y z", (1, 1, -1))
    made.take("altitude_m", "GLOBAL_POSITION_INT", "relative_alt", 1e-3)
    made.take(common.VELOCITY, "GLOBAL_POSITION_INT", "vx vy vz", 1e-2)
    made.take(common.VELOCITY, "LOCAL_POSITION_NED", "vx vy vz")
    if not is_ardupilot:
        made.take_quaternion(common.ATTITUDE_COMMAND, "ATTITUDE_TARGET", "q[0] q[1] q[2] q[3]")
    made.take(common.ATTITUDE_COMMAND, "NAV_CONTROLLER_OUTPUT", "nav_roll nav_pitch nav_bearing", RAD_PER_DEG)
    made.take("throttle_command", "VFR_HUD", "throttle", 1e-2)
    is_plane = _says(own, "type", *_FIXED_WING)
    if is_plane:  # other vehicles report their ground speed here
        made.take("airspeed_mps", "VFR_HUD", "airspeed")
    if is_ardupilot and not _says(own, "type", _ROVER, _BOAT):
        made.take_demand("altitude_command_m", "altitude_m", "NAV_CONTROLLER_OUTPUT", "alt_error")
    if is_ardupilot and is_plane:  # ArduPlane sends cm/s, against the standard
        made.take_demand("airspeed_command_mps", "airspeed_mps", "NAV_CONTROLLER_OUTPUT", "aspd_error", 1e-2)
        made.take_servos("SERVO_OUTPUT_RAW", "servo{}_raw", parameters)
        trim = trim or common.pitch_trim(parameters, parameters.values(), repeat(0))
        mode, state = own["HEARTBEAT.custom_mode"], own.get("EXTENDED_SYS_STATE.vtol_state")
        is_hovering = Channel(mode.t_s, np.isin(mode.values, common.VTOL_MODES))
        if state and state.values.any():  # which also knows of hovering within a mission
            is_hovering = Channel(state.t_s, state.values == _HOVERING)
        made.add_pitch_trim("pitch_command_rad", trim, is_hovering)
        if "ATTITUDE.pitch" in own and not int(parameters.get("FLIGHT_OPTIONS", 0)) & _UNTRIMMED_PITCH:
            made.add_pitch_trim("pitch_rad", trim, is_hovering)
    is_rover = _says(own, "type", _ROVER, _BOAT)
    return made.channels() | outputs.of_ardupilot(own, "SERVO_OUTPUT_RAW.servo{}_raw", parameters, can_reverse=is_rover)


def _flights(channels: dict[str, Channel]) -> tuple[Span, ...] | None:
    if _says(channels, "type", _ROVER, _BOAT, _SUBMARINE):
        return None
    landed = channels.get("EXTENDED_SYS_STATE.landed_state")
    if landed and (known := landed.values != _UNDEFINED).any():
        return flights.from_flag(landed.t_s[known], landed.values[known] != _ON_GROUND)
    status = channels.get("HEARTBEAT.system_status")
    # ArduPilot stands by until it flies. Its early versions were always active.
    if status and _says(channels, "autopilot", _ARDUPILOT) and _STANDBY in status.values:
        is_armed = channels["HEARTBEAT.base_mode"].values & _ARMED > 0
        spans = flights.from_flag(status.t_s, (status.values == _ACTIVE) | (status.values > _ACTIVE) & is_armed)
        return flights.confirmed(spans, channels) if _says(channels, "type", *_FIXED_WING) else spans
    return flights.from_motion(channels)
