"""What an ArduPilot log holds of the vehicle's set-up: its parameters and its mission."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from limphome.core.errors import InputError
from limphome.recordings import limits
from limphome.recordings.logs import dataflash, mavlink, tlog
from limphome.recordings.logs.messages import Messages, having

LOG_SUFFIXES = (".bin", ".log", ".tlog")
_MISSION = 0  # as a mission_type, beside fences and rally points


class LoggedItem(NamedTuple):
    """A mission's item, with its place in degrees."""

    number: int
    command: int
    frame: int
    parameters: tuple[float, ...]
    latitude_deg: float
    longitude_deg: float
    altitude_m: float


def is_log(path: Path) -> bool:
    return path.suffix.lower() in LOG_SUFFIXES


def logged_parameters(path: Path) -> dict[str, float]:
    """The last value of each. A log that has only some of the vehicle's parameters is refused."""
    named = _messages_in(path)
    if logged := having(named, "PARM", "Name", "Value"):
        return dict(zip(logged.text("Name"), _decimals(logged["Value"]), strict=True))
    logged = named.get("PARAM_VALUE")
    values = dict(zip(logged.text("param_id"), _decimals(logged["param_value"]), strict=True)) if logged else {}
    if logged and len(values) < (count := int(logged["param_count"].min())):
        raise InputError(f"{path} holds only {len(values):,} of the vehicle's {count:,} parameters. Use its .BIN log.")
    return values


def logged_mission(path: Path) -> list[LoggedItem]:
    """The last whole mission, with its home first."""
    named, items, whole = _messages_in(path, are_commands_wanted=True), list[LoggedItem](), list[LoggedItem]()
    for count, item in _dataflash_items(named) if "CMD" in named else _telemetry_items(named):
        if item.number == len(items) or item.number == 0:
            items = [*items[: item.number], item]
            whole = items if len(items) == count > 1 else whole
    if not whole:
        raise InputError(f"{path} holds no whole mission.")
    return whole


def _dataflash_items(named: dict[str, Messages]) -> list[tuple[int, LoggedItem]]:
    """Each with the length of its mission. Items are logged when a mission is stored, and again as they start."""
    fields = ("CTot", "CNum", "CId", "Prm1", "Prm2", "Prm3", "Prm4", "Lat", "Lng", "Alt")
    if not (logged := having(named, "CMD", *fields)):
        return []
    frames = logged["Frame"].tolist() if logged.has("Frame") else [3] * len(logged.places)  # above home, before 3.7
    degree = 1e-7 if logged["Lat"].dtype.kind == "i" else 1
    rows = zip(frames, *(_decimals(logged[name]) for name in fields), strict=True)
    return [
        (int(count), LoggedItem(int(number), int(command), int(frame), tuple(rest), lat * degree, lon * degree, alt))
        for frame, count, number, command, *rest, lat, lon, alt in rows
    ]


def _telemetry_items(named: dict[str, Messages]) -> list[tuple[int, LoggedItem]]:
    if not (counts := named.get("MISSION_COUNT")):
        return []
    found, fields = [], ("mission_type", "seq", "command", "frame", *(f"param{n}" for n in range(1, 5)), "x", "y", "z")
    for name, degree in (("MISSION_ITEM", 1), ("MISSION_ITEM_INT", 1e-7)):
        if logged := named.get(name):
            order = np.argsort(counts.places)
            announced = counts["count"][order][np.searchsorted(counts.places[order][1:], logged.places)]
            rows = zip(logged.places.tolist(), announced.tolist(), *(logged[f].tolist() for f in fields), strict=True)
            found += [
                (place, count, LoggedItem(number, command, frame, tuple(rest), x * degree, y * degree, z))
                for place, count, kind, number, command, frame, *rest, x, y, z in rows
                if kind == _MISSION
            ]
    return [(count, item) for _, count, item in sorted(found)]


def _messages_in(path: Path, are_commands_wanted: bool = False) -> dict[str, Messages]:
    """By name. In a telemetry log they are the autopilot's, and if wanted also those that were sent to it."""
    try:
        limits.check_size(path.stat().st_size, limits.MOST_BYTES, "a log")
        with limits.refusing("it is too damaged to read"):
            if path.suffix.lower() != ".tlog":
                log = (dataflash.read_text if path.suffix.lower() == ".log" else dataflash.read_binary)(path)
                return {each.name: each for each in log.messages.values() if len(each.places)}
            packets = tlog.read_packets(path)
            autopilot = mavlink.choose_sender(packets, None)
    except InputError as error:
        raise InputError(f"Cannot read {path}: {error}") from error
    named: dict[str, Messages] = {}
    for key, each in packets.messages.items():
        if key[:2] == autopilot or (are_commands_wanted and each.name.startswith("MISSION_")):
            records = np.rec.fromarrays([each[name] for name in each.dtype.names or ()], dtype=each.dtype)
            named.setdefault(each.name, Messages(each.name, each.dtype)).add(records, each.places)
    return named


def _decimals(values: np.ndarray) -> list[float]:
    """As they were typed: 0.1, and not the 0.10000000149 that a float32 holds."""
    return [float(str(each)) for each in values]
