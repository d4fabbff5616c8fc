"""When a fixed wing's autopilot was flying it: by its mode, its mission and its height."""

import re
from enum import IntEnum

import numpy as np

from limphome.recordings.logs.flights import wing_borne_of
from limphome.recordings.logs.impacts import until_impacts
from limphome.recordings.recording import MODE, Channel, Recording

CLEAR_M = 10.0  # over the take-off. A take-off ends and a landing begins here at the latest
STEP_S = 0.1


class Control(IntEnum):
    """How much of the flying the autopilot does."""

    NONE = 0  # the pilot moves the surfaces, or the aircraft is hovering, taking off, landing or on the ground
    ATTITUDE = 1  # it holds an attitude, and the throttle is the pilot's or fixed
    AUTOMATIC = 2


_AUTOMATIC = ("AUTO", "RTL", "LOITER", "CIRCLE", "GUIDED", "CRUISE", "FBWB", "FLY_BY_WIRE_B", "AVOID_ADSB")
_STABILISED = ("FBWA", "FLY_BY_WIRE_A", "TAKEOFF", "THERMAL")
_ARDUPLANE_MODES = dict.fromkeys(_AUTOMATIC, Control.AUTOMATIC) | dict.fromkeys(_STABILISED, Control.ATTITUDE)
# vehicle_status.nav_state: altitude, position, mission, loiter, return, orbit; then offboard, stabilised, take-off
_PX4_MODES = dict.fromkeys((1, 2, 3, 4, 5, 21), Control.AUTOMATIC) | dict.fromkeys((14, 15, 17), Control.ATTITUDE)
_MISSION_ITEM = re.compile(r"Mission: \d+ (WP|Loit\w*|RTL|(?:VTOL)?(?:Takeoff|Land))\b")  # those that it flies to
_ARMING = {"Throttle armed": True, "Throttle disarmed": False}
_ITEMS = {"Takeoff": Control.ATTITUDE, **dict.fromkeys(("Land", "VTOLTakeoff", "VTOLLand"), Control.NONE)}


def control_of(recording: Recording) -> Channel | None:
    """A `Control` for each moment, or None if nothing in the recording bears on it."""
    t_s = np.arange(recording.start_s, recording.end_s + STEP_S, STEP_S)
    limits = [_by_events(recording, t_s), _by_px4_status(recording, t_s), _by_height(recording, t_s)]
    known = [each for each in limits if each is not None]
    return Channel(t_s, np.min(known, axis=0).astype(float)) if known else None


def _held(times_s: np.ndarray | list[float], values: np.ndarray | list[Control], t_s: np.ndarray) -> np.ndarray:
    """Before the first of them, nothing is known against the autopilot's being in control."""
    return np.r_[Control.AUTOMATIC, values][np.searchsorted(times_s, t_s, "right")]


def _by_events(recording: Recording, t_s: np.ndarray) -> np.ndarray | None:
    mode, item, is_armed, changes = "AUTO", "", True, {}
    for event in recording.events:
        if event.text.startswith(MODE):
            mode = event.text.removeprefix(MODE).upper()
        elif started := _MISSION_ITEM.match(event.text):
            item = started[1]
        elif event.text in _ARMING:
            is_armed = _ARMING[event.text]
        else:
            continue
        by_mode = _ARDUPLANE_MODES.get(mode, Control.NONE)
        by_item = _ITEMS.get(item, by_mode) if mode == "AUTO" else by_mode
        changes[event.t_s] = by_item if is_armed else Control.NONE
    return _held(list(changes), list(changes.values()), t_s) if changes else None


def _by_px4_status(recording: Recording, t_s: np.ndarray) -> np.ndarray | None:
    if not (state := recording.channels.get("vehicle_status.nav_state")):
        return None
    control = _held(state.t_s, [_PX4_MODES.get(each, Control.NONE) for each in state.values.tolist()], t_s)
    if wing_borne := wing_borne_of(recording):
        control = np.minimum(control, _held(wing_borne.t_s, wing_borne.values * Control.AUTOMATIC, t_s))
    return control


def _by_height(recording: Recording, t_s: np.ndarray) -> np.ndarray | None:
    """In each flight, from when it is first clear of the ground until it last is, or until it hits something."""
    if not (height := recording.channels.get("altitude_m")) or recording.flights_s is None:
        return None
    control, clear_s = np.full(len(t_s), Control.NONE), height.t_s[height.values > CLEAR_M]
    for start_s, end_s in until_impacts(recording).flights_s or ():
        if len(within_s := clear_s[(start_s <= clear_s) & (clear_s <= end_s)]):
            control[(within_s[0] <= t_s) & (t_s <= within_s[-1])] = Control.AUTOMATIC
    return control
