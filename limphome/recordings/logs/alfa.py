"""The labels and groups of the ALFA flights (Keipour, Mousaei and Scherer, IJRR 40(2–3), 2021)."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from limphome.recordings.recording import Channel, FaultLabel, Recording

FLIGHT_NAME = re.compile(r"carbonZ_\d{4}(?:-\d\d){5}")
_LABELS = "failure_status/"
_FAULTS = {
    ("engines", 1): [("engine", "dead")],
    ("aileron", 1): [("right_aileron", "stuck")],
    ("aileron", 2): [("left_aileron", "stuck")],
    ("aileron", 3): [("left_aileron", "stuck"), ("right_aileron", "stuck")],
    ("elevator", 1): [("elevator", "stuck")],
    ("rudder", 1): [("rudder", "stuck")],
    ("rudder", 2): [("rudder", "stuck_left")],
    ("rudder", 3): [("rudder", "stuck_right")],
}
_COUNTED_AT_10_HZ = ("data_raw", "mag", "temperature", "atm_pressure")
_SESSION = "ALFA session "
_SAME_SESSION_S = 2.0


def is_alfa(title: str, channels: Iterable[str]) -> bool:
    return bool(FLIGHT_NAME.match(title)) or any(name.startswith(_LABELS) for name in channels)


def labelled(recording: Recording, title: str, start_s: float) -> Recording:
    """Turn the `failure_status` topics into fault labels, where no detector can read them."""
    channels = {name: each for name, each in recording.channels.items() if not name.startswith(_LABELS)}
    faults = [
        fault
        for name, each in recording.channels.items()
        if name not in channels
        for fault in _faults(name.removeprefix(_LABELS).partition(".")[0], each)
    ]
    notes = ["rc/out and vfr_hud.throttle are read after the fault is injected, and give the label away."]
    if not faults and re.search("(?<!no_)failure|no_ground_truth", title):
        faults = [FaultLabel("", "unknown")]
        notes.append("No failure_status topic says what failed or when, so no part counts as healthy.")
    faults.sort(key=lambda fault: fault.onset_s)
    group = _group(channels, title, start_s)
    return replace(recording, channels=channels, faults=tuple(faults), group=group).noting(*notes)


def _faults(topic: str, codes: Channel) -> list[FaultLabel]:
    changes = np.flatnonzero(np.diff(codes.values, prepend=0))
    times_s = codes.t_s[changes].tolist()
    return [
        FaultLabel(target, kind, onset_s, end_s)
        for code, onset_s, end_s in zip(codes.values[changes], times_s, [*times_s[1:], None], strict=False)
        if code
        for target, kind in _FAULTS.get((topic, code), [(topic, f"code {code:g}")])
    ]


def _group(channels: Mapping[str, Channel], title: str, start_s: float) -> str:
    """Flights cut from one recording share the time at which MAVROS began to count its messages."""
    for topic in _COUNTED_AT_10_HZ:
        if count := channels.get(f"mavros/imu/{topic}.header.seq"):
            return f"{_SESSION}{start_s + np.median(count.t_s - count.values / 10):.0f}"
    named = FLIGHT_NAME.match(title)
    return named[0] if named else ""


def join_groups(recordings: list[Recording]) -> list[Recording]:
    """Give one group to the flights whose estimates of that time differ only by rounding."""
    joined: dict[str, str] = {}
    earlier = None
    for group in sorted({each.group for each in recordings if re.fullmatch(_SESSION + r"\d+", each.group)}):
        began_s = int(group.removeprefix(_SESSION))
        is_same = earlier and began_s - int(earlier.removeprefix(_SESSION)) < _SAME_SESSION_S
        joined[group], earlier = joined[earlier] if earlier and is_same else group, group
    return [replace(each, group=joined.get(each.group, each.group)) for each in recordings]
