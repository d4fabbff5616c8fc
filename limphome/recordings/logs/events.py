"""What an autopilot says in words: its messages, its errors and its changes of mode."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from limphome.core.errors import import_extra
from limphome.recordings.logs.messages import Messages, having
from limphome.recordings.recording import MODE, Event, printable

# ERR.Subsys from 1, as in LogErrorSubsystem of ArduPilot's AP_Logger.h
_SUBSYSTEMS = (
    "main, radio, compass, optical flow, radio failsafe, battery failsafe, GPS failsafe, ground station failsafe, "
    "fence failsafe, flight mode, GPS, crash check, flip, autotune, parachute, EKF check, EKF failsafe, barometer, "
    "CPU, ADS-B failsafe, terrain, navigation, terrain failsafe, primary EKF, thrust loss check, sensor failsafe, "
    "leak failsafe, pilot input, vibration failsafe, internal error, dead reckoning failsafe"
)
_MAV_TYPES = {"Plane": 1, "Copter": 2, "Rover": 10, "ArduSub": 12}  # by a word in the firmware's first message


def in_order(found: Iterable[tuple[float, str]]) -> tuple[Event, ...]:
    """Those with a time and a text, which cannot then steer a terminal."""
    events = (Event(float(t_s), printable(text)) for t_s, text in found if np.isfinite(t_s))
    return tuple(sorted((each for each in events if each.text), key=lambda each: each.t_s))


def of_dataflash(named: Mapping[str, Messages], t_s: np.ndarray) -> Iterator[tuple[float, str]]:
    """`t_s` has the time of every record."""
    said = []
    if messages := having(named, "MSG", "Message"):
        said = messages.text("Message")
        yield from zip(t_s[messages.places], said, strict=True)
    if modes := having(named, "MODE", "Mode"):
        vehicle = next((number for text in said for word, number in _MAV_TYPES.items() if word in text), None)
        yield from _modes(t_s[modes.places], modes["Mode"], vehicle)
    if errors := having(named, "ERR", "Subsys", "ECode"):
        names = dict(enumerate(_SUBSYSTEMS.split(", "), 1))
        for at_s, part, code in zip(t_s[errors.places], errors["Subsys"], errors["ECode"], strict=True):
            yield at_s, f"ERR {names.get(part, f'{part:g}')}: " + (f"code {code:g}" if code else "cleared")


def of_telemetry(named: Mapping[str, Messages], t_s: np.ndarray, is_ardupilot: bool) -> Iterator[tuple[float, str]]:
    if messages := named.get("STATUSTEXT"):
        yield from zip(t_s[messages.places], messages.text("text"), strict=True)
    if is_ardupilot and (beats := named.get("HEARTBEAT")):
        yield from _modes(t_s[beats.places], beats["custom_mode"], int(beats["type"][-1]))


def _modes(t_s: np.ndarray, modes: np.ndarray, mav_type: int | None) -> Iterator[tuple[float, str]]:
    """Each change of an ArduPilot's mode, which is a word in a text log and else a number."""
    names = import_extra("pymavlink.mavutil", "logs").mode_mapping_bynumber(mav_type) or {}
    for index in np.flatnonzero(np.r_[True, modes[1:] != modes[:-1]]):
        mode = modes[index].item()
        yield t_s[index], f"{MODE}{mode.decode().strip() if isinstance(mode, bytes) else names.get(mode, mode)}"
