"""What the messages of an ArduPilot DataFlash log mean: their times, units, instances and common channels."""

from collections.abc import Iterator
from datetime import datetime

import numpy as np

from limphome.core.errors import InputError
from limphome.core.maths import RAD_PER_DEG
from limphome.core.units import standard
from limphome.recordings.clocks import wall_clock
from limphome.recordings.logs import batch_sampler, common, events, flights, outputs
from limphome.recordings.logs.common import Common
from limphome.recordings.logs.dataflash import DataFlash, Format
from limphome.recordings.logs.messages import Messages, having, steady_clock, to_channels
from limphome.recordings.logs.watched import with_watched
from limphome.recordings.recording import Channel, Recording, Span

_NOT_SIGNALS = {"FMTU", "UNIT", "MULT", "PARM", "FILE", "MSG", "ISBD"}
_PREFIXES = {1e-1: "d", 1e-2: "c", 1e-3: "m", 1e-6: "u", 1e-9: "n"}
_TOOK_OFF, _LANDED, _DISARMED = 28, 18, 11  # a copter's EV.Id
_GPS_EPOCH_S, _WEEK_S = 315_964_800, 604_800
_LEAP_WEEKS = (1695, 1851, 1930)  # GPS time was 15 s ahead of UTC, and has gained a second in each of these


def interpret(log: DataFlash) -> Recording:
    log.messages = {layout: each for layout, each in log.messages.items() if len(each.places)}
    named = {each.name: each for each in log.messages.values()}
    units = _units(log, named)
    t_s, notes = _times(log)
    parameters, trim = common.parameters_in(having(named, "PARM", "Name", "Value"), "Name", "Value", t_s)
    said = events.in_order(events.of_dataflash(named, t_s))
    own = batch_sampler.waveforms(named, t_s)
    times = {layout: t_s[each.places] for layout, each in log.messages.items() if layout.name not in _NOT_SIGNALS}
    del t_s  # from here on, memory is given back as fast as it is taken
    for layout in list(times):
        _join(own, _channels(log, layout, times.pop(layout), units.get(layout.number, {})))
    channels = _common_channels(with_watched(own), parameters, trim)
    return Recording(
        channels,
        format="ArduPilot DataFlash" + " text" * log.is_text,
        notes=tuple(notes),
        losses=tuple(log.losses),
        flights_s=_flights(channels),
        events=said,
        started_at=_started_at(own),
    )


def _started_at(own: dict[str, Channel]) -> datetime | None:
    if not (fields := Common(own).fields("GPS", "GWk GMS") or Common(own).fields("GPS", "Week TimeMS")):
        return None
    weeks, milliseconds = (each.values.astype(float) for each in fields)
    unix_s = _GPS_EPOCH_S + weeks * _WEEK_S + milliseconds / 1e3 - 15 - np.searchsorted(_LEAP_WEEKS, weeks, "right")
    return wall_clock(unix_s - fields[0].t_s)


def _units(log: DataFlash, named: dict[str, Messages]) -> dict[int, dict[str, str]]:
    """The unit of each field by message number, with "#" for an instance. Old firmware logs none."""
    if not (table := having(named, "FMTU", "FmtType", "UnitIds", "MultIds")):
        return {}
    labels, multipliers = {ord("#"): "#"}, {}
    if unit := having(named, "UNIT", "Id", "Label"):
        labels = dict(zip(unit["Id"].tolist(), map(standard, unit.text("Label")), strict=True)) | labels
    if mult := having(named, "MULT", "Id", "Mult"):
        multipliers = dict(zip(mult["Id"].tolist(), mult["Mult"].tolist(), strict=True))
    codes = zip(table.text("UnitIds"), table.text("MultIds"), strict=True)
    by_number = dict(zip(table["FmtType"].tolist(), codes, strict=True))
    units: dict[int, dict[str, str]] = {}
    for layout in log.messages:
        scaled = log.scales(layout)
        found = units[layout.number] = {}
        for name, unit_code, code in zip(layout.fields, *by_number.get(layout.number, ("", "")), strict=False):
            label = labels.get(ord(unit_code), "").replace("UNKNOWN", "")
            if label and label != "#" and name not in scaled and multipliers.get(ord(code), 0) not in (0, 1):
                factor = float(f"{multipliers[ord(code)]:.6g}")
                label = _PREFIXES.get(factor, f"{factor:g} ") + label
            found[name] = label
    return units


def _time_field(layout: Format) -> tuple[str, float] | None:
    """The field with the time since boot, and its ticks a second. An old GPS message's TimeMS is GPS time."""
    if "TimeUS" in layout.fields:
        return "TimeUS", 1e6
    name = "T" if layout.name in ("GPS", "GPS2") else "TimeMS"
    return (name, 1e3) if name in layout.fields else None


def _times(log: DataFlash) -> tuple[np.ndarray, list[str]]:
    """The time of every record from the first one, or NaN for a damaged record."""
    t_s = np.zeros(log.records)
    for layout, messages in log.messages.items():
        if (clock := _time_field(layout)) and messages[clock[0]].dtype.kind != "S":
            t_s[messages.places] = messages[clock[0]] / clock[1]
            if clock[0] != "T" and layout.name != "ISBH":
                messages.drop(clock[0])
    is_timed = t_s > 0
    if not is_timed.any():
        raise InputError("it holds no timed record. It may be cut short, or have lost its FMT records.")
    stamps_s, notes = steady_clock(t_s[is_timed])
    if wild := int(np.isnan(stamps_s).sum()):
        log.losses.append(f"Skipped {wild:,} record(s) with an impossible time.")
    stamps_s -= np.nanmin(stamps_s)
    t_s[is_timed] = stamps_s
    del stamps_s
    signals = [each for each in log.messages.values() if each.name not in _NOT_SIGNALS - {"MSG"}]
    untimed = {each.name: lacking for each in signals if len(lacking := each.places[~is_timed[each.places]])}
    if untimed:
        known = np.arange(log.records, dtype=np.uint32)[is_timed & np.isfinite(t_s)]
        for places in untimed.values():
            after = np.searchsorted(known, places)
            around = np.unique(known[np.clip([after - 1, after], 0, len(known) - 1)])
            t_s[places] = np.interp(places, around, t_s[around])
        notes.append(f"These have no time stamps, and are timed by the records around them: {', '.join(untimed)}.")
    return t_s, notes


def _channels(log: DataFlash, layout: Format, t_s: np.ndarray, units: dict[str, str]) -> dict[str, Channel]:
    messages = log.messages[layout]
    scales = {} if log.is_text else log.scales(layout)
    instances = None
    for name in [name for name, unit in units.items() if unit == "#" and messages.has(name)][:1]:
        instances = np.array(messages.text(name)) if messages[name].dtype.kind == "S" else messages[name]
        instances = instances.astype(int) if instances.dtype.kind == "f" else instances
        messages.drop(name)

    def fields() -> Iterator[tuple[str, np.ndarray]]:
        for name, values in messages.drain():
            yield name, values * scales[name] if name in scales else values

    return to_channels(layout.name, t_s, fields(), units, instances)


def _join(channels: dict[str, Channel], more: dict[str, Channel]) -> None:
    """Add channels. A message whose format changes within the log goes on under the same names."""
    for name, channel in more.items():
        if earlier := channels.get(name):
            t_s = np.concatenate([earlier.t_s, channel.t_s])
            order = np.argsort(t_s, kind="stable")
            channel = Channel(t_s[order], np.concatenate([earlier.values, channel.values])[order], channel.unit)
        channels[name] = channel


def _common_channels(own: dict[str, Channel], parameters: dict[str, float], trim: Channel | None) -> dict[str, Channel]:
    made = Common(own)
    made.take(common.ATTITUDE, "ATT", "Roll Pitch Yaw", RAD_PER_DEG)
    made.take(common.RATES, "IMU", "GyrX GyrY GyrZ")
    made.take(common.SPECIFIC_FORCE, "IMU", "AccX AccY AccZ")
    made.take(common.RATES, "GYR", "GyrX GyrY GyrZ")
    made.take(common.SPECIFIC_FORCE, "ACC", "AccX AccY AccZ")
    made.take(common.MAGNETIC, "MAG", "MagX MagY MagZ", common.GAUSS / 1000)
    for estimator in ("XKF1", "NKF1", "EKF1"):
        made.take(common.POSITION, estimator, "PN PE PD", (1, 1, -1))
        made.take(common.VELOCITY, estimator, "VN VE VD")
    made.take("altitude_m", "POS", "RelHomeAlt")
    made.take("altitude_m", "GPS", "RelAlt")
    made.take("altitude_m", "BARO", "Alt")
    if track := made.fields("GPS", "Spd GCrs VZ"):
        speed, course, down = (each.values for each in track)
        velocity = (speed * np.cos(course * RAD_PER_DEG), speed * np.sin(course * RAD_PER_DEG), down)
        for name, values in zip(common.VELOCITY.split(), velocity, strict=True):
            made.put(name, track[0].t_s, values)
    made.take("airspeed_mps", "ARSP", "Airspeed")
    if "CTUN.NavRoll" in own or "STAT.isFlying" in own or "AETR.Ail" in own:
        _plane_commands(made, parameters)
        made.add_pitch_trim("pitch_command_rad", trim, _is_hovering(own))
    else:
        _copter_and_rover_commands(made)
    is_rover = "THR.ThrOut" in own or "STER.SteerOut" in own or "CRUISE_THROTTLE" in parameters
    return made.channels() | outputs.of_ardupilot(own, "RCOU.C{}", parameters, can_reverse=is_rover)


def _is_hovering(own: dict[str, Channel]) -> Channel | None:
    """ArduPlane logs a yaw target of exactly 0 except in a hover, which tells of those within a mission too."""
    if (yaw_target := own.get("ATT.DesYaw")) and yaw_target.values.any():
        return Channel(yaw_target.t_s, yaw_target.values != 0)
    mode = own.get("MODE.ModeNum")
    return mode and Channel(mode.t_s, np.isin(mode.values, common.VTOL_MODES))


def _plane_commands(made: Common, parameters: dict[str, float]) -> None:
    made.take(common.TILT_COMMAND, "ATT", "DesRoll DesPitch", RAD_PER_DEG)
    made.take(common.TILT_COMMAND, "CTUN", "NavRoll NavPitch", RAD_PER_DEG)
    made.take("yaw_command_rad", "NTUN", "NavBrg", RAD_PER_DEG)
    made.take("airspeed_mps", "NTUN", "Arspd")
    for error in ("AsE", "AspdE", "ArspdErr"):
        made.take_demand("airspeed_command_mps", "CTUN.As", "NTUN", error)  # the filtered speed that TECS sees
        made.take_demand("airspeed_command_mps", "airspeed_mps", "NTUN", error)
    for error in ("AltE", "AltErr"):
        made.take_demand("altitude_command_m", "altitude_m", "NTUN", error)
    made.take(common.SURFACE_COMMANDS, "AETR", "Ail Elev Rudd", 1 / 4500)
    made.take_servos("RCOU", "C{}", parameters)
    made.take_servos("RCOU", "Ch{}", parameters)
    for message, throttle in (("AETR", "Thr"), ("CTUN", "ThO"), ("CTUN", "ThrOut")):
        made.take("throttle_command", message, throttle, 1 / 100)


def _copter_and_rover_commands(made: Common) -> None:
    if "CTUN.ThI" in made.own or "CTUN.ThrIn" in made.own or "RATE.RDes" in made.own:
        made.take(common.ATTITUDE_COMMAND, "ATT", "DesRoll DesPitch DesYaw", RAD_PER_DEG)
        made.take(common.ATTITUDE_COMMAND, "ATT", "RollIn PitchIn NavYaw", RAD_PER_DEG)
        made.take(common.SURFACE_COMMANDS, "RATE", "ROut POut YOut", 1 if "CTUN.ThI" in made.own else 1 / 4500)
        made.take("altitude_command_m", "CTUN", "DAlt")
        made.take("throttle_command", "CTUN", "ThO")
        made.take("throttle_command", "CTUN", "ThrOut", 1 / 1000)
    else:
        made.take("yaw_command_rad", "NTUN", "DesYaw", RAD_PER_DEG)
        made.take("rudder_command", "STER", "SteerOut", 1 / 4500)
        made.take("throttle_command", "THR", "ThrOut", 1 / 100)


def _flights(channels: dict[str, Channel]) -> tuple[Span, ...] | None:
    if flag := channels.get("STAT.isFlying"):
        return flights.confirmed(flights.from_flag(flag.t_s, flag.values > 0), channels)
    events = channels.get("EV.Id")
    if events and _TOOK_OFF in events.values:
        relevant = np.isin(events.values, (_TOOK_OFF, _LANDED, _DISARMED))
        return flights.from_flag(np.r_[0, events.t_s[relevant]], np.r_[False, events.values[relevant] == _TOOK_OFF])
    if "THR.ThrOut" in channels or "STER.SteerOut" in channels:  # a boat or a car
        return None
    spans = flights.from_motion(channels)
    return spans if "CTUN.NavRoll" in channels else spans or None  # a submarine logs as a copter does
