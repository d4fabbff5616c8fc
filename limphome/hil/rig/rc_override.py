"""Driving an ArduPilot vehicle through its RC channels, by its own calibration of them.

ArduPilot reads a channel as an angle about RCn_TRIM, or as a range from RCn_MIN, and RCn_REVERSED turns either round.
Only a throttle can be a range: Copter's is, Rover's never is, and Plane's is unless its stick gives reverse thrust.
"""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from limphome.core.errors import InputError
from limphome.hil.mavlink.link import GROUND_STATION, OWN_COMPONENT, mavutil
from limphome.hil.mavlink.station import PARAMETERS_AT_ONCE
from limphome.hil.rig.sources.source import WAIT_S
from limphome.hil.rig.sources.telemetry import MavlinkLink
from limphome.scenarios.rig_table import RigOutputs

AUTOPILOT = 1  # its MAVLink component
RC_CHANNELS, UNCHANGED = 16, 65535
RELEASE, RELEASE_ABOVE_8 = 0, 65534  # above channel 8, 0 means unchanged
SHORTEST_US, LONGEST_US = 800, 2200  # the range of RCn_MIN and RCn_MAX
REVERSE_THROTTLE = 64  # the RCn_OPTION of a switch for reverse thrust
ANSWER_S, REPEAT_S = 10.0, 0.5


class RcChannel(NamedTuple):
    """The pulse widths that the autopilot takes for -1, 0 and 1."""

    astern_us: float
    neutral_us: float
    ahead_us: float

    def pulse_us(self, share: float) -> int:
        return round(
            self.neutral_us + abs(share) * ((self.ahead_us if share > 0 else self.astern_us) - self.neutral_us)
        )


class RcOverride:
    """Making one reads the calibration, or refuses. A link that `is_shared` is read by a sensor's thread."""

    def __init__(self, link: MavlinkLink, is_shared: bool, table: RigOutputs, is_one_way: Sequence[bool]) -> None:
        self._link, self._is_shared, self._table = link, is_shared, table
        self._names = mavutil().mavlink
        self._mav = self._names.MAVLink(link, GROUND_STATION, OWN_COMPONENT)
        self._known: dict[str, Any] = {}  # parameters, and the HEARTBEAT
        link.on_message = self._take
        self._channels = list(map(self._calibrated, table.channels, is_one_way))

    def send(self, shares: Sequence[float]) -> None:
        self._override([channel.pulse_us(share) for channel, share in zip(self._channels, shares, strict=True)])

    def release(self) -> None:
        self._override([RELEASE if number <= 8 else RELEASE_ABOVE_8 for number in self._table.channels])

    def _override(self, pulses_us: Sequence[int]) -> None:
        own = dict(zip(self._table.channels, pulses_us, strict=True))
        every = (own.get(number, UNCHANGED) for number in range(1, RC_CHANNELS + 1))
        self._mav.rc_channels_override_send(self._table.system, AUTOPILOT, *every)
        if not self._is_shared:
            self._link.read(0)  # or its telemetry would pile up

    def _calibrated(self, number: int, is_one_way: bool) -> RcChannel:
        names = [f"RC{number}_{each}" for each in ("MIN", "TRIM", "MAX", "REVERSED")]
        heartbeat, throttle, low, trim, high, is_reversed = self._read("HEARTBEAT", "RCMAP_THROTTLE", *names)
        if heartbeat.autopilot != self._names.MAV_AUTOPILOT_ARDUPILOTMEGA:
            raise self._refusal("it does not run ArduPilot")
        is_range = number == throttle and self._has_one_way_throttle(heartbeat.type)
        if not SHORTEST_US <= low < high <= LONGEST_US or not (is_range or low <= trim <= high):
            raise self._refusal(f"{'/'.join(names[:3])} are {low:g}/{trim:g}/{high:g}. Calibrate its radio")
        if is_one_way and number != throttle and (is_reversed or trim != low):
            raise self._refusal(
                f"channel {number} is not its throttle, so its neutral of {trim:g} µs may not stop a one-way motor. "
                f"Use channel {throttle:g}, or one that is not reversed and has its trim at its minimum"
            )
        astern, ahead = (high, low) if is_reversed else (low, high)
        return RcChannel(astern, astern if is_range else trim, ahead)

    def _has_one_way_throttle(self, vehicle_type: int) -> bool:
        modes = mavutil().mode_mapping_bynumber(vehicle_type)
        if modes == mavutil().mode_mapping_apm:
            options = (f"RC{number}_OPTION" for number in range(1, RC_CHANNELS + 1))
            return self._read("THR_MIN")[0] >= 0 or REVERSE_THROTTLE in self._read(*options)
        if modes not in (mavutil().mode_mapping_rover, mavutil().mode_mapping_acm):
            raise self._refusal("it is no plane, rover, boat or copter, so its throttle's neutral is unknown")
        return modes == mavutil().mode_mapping_acm

    def _read(self, *names: str) -> list[Any]:
        deadline_s, due_s = time.monotonic() + ANSWER_S, 0.0
        while lacking := [name for name in names if name not in self._known]:
            if (now_s := time.monotonic()) > deadline_s:
                raise self._refusal(f"system {self._table.system} did not send {', '.join(lacking)}")
            if now_s >= due_s:
                due_s = now_s + REPEAT_S
                for name in [each for each in lacking if each != "HEARTBEAT"][:PARAMETERS_AT_ONCE]:
                    self._mav.param_request_read_send(self._table.system, AUTOPILOT, name.encode(), -1)
            if self._is_shared:
                time.sleep(WAIT_S)
            else:
                self._link.read()
        return [self._known[name] for name in names]

    def _take(self, message: Any) -> None:
        if (message.get_srcSystem(), message.get_srcComponent()) == (self._table.system, AUTOPILOT):
            if message.get_type() == "PARAM_VALUE":
                self._known[message.param_id] = message.param_value
            elif message.get_type() == "HEARTBEAT":
                self._known["HEARTBEAT"] = message

    def _refusal(self, cause: str) -> InputError:
        return InputError(f"rig.outputs: refusing to drive {self._table.to}: {cause}.")
