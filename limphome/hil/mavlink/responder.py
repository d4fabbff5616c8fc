"""Answering alarms on a vehicle that may be real. No parameter is set, as ArduPilot would keep it for good."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from limphome.core.errors import InputError
from limphome.detectors import Alarm
from limphome.health import Condition
from limphome.hil.mavlink.station import LinkError, Station

TELEMETRY_HZ = 10
# Those from which the common channels are made.
COMMON_MESSAGES = (
    "ATTITUDE",
    "RAW_IMU",
    "LOCAL_POSITION_NED",
    "GLOBAL_POSITION_INT",
    "NAV_CONTROLLER_OUTPUT",
    "VFR_HUD",
    "SERVO_OUTPUT_RAW",
)
DISABLE_AIRSPEED_USE, SWITCH_LOW, SWITCH_HIGH = 106, 0, 2  # an auxiliary function of ArduPilot's, which is not saved

log = logging.getLogger(__name__)


class Responder:
    """Announces each alarm, and acts on an armed vehicle. `close` undoes all but a change of mode."""

    def __init__(self, station: Station) -> None:
        if station.latest["HEARTBEAT"].autopilot != station.names.MAV_AUTOPILOT_ARDUPILOTMEGA:
            raise InputError("This vehicle does not run ArduPilot, so it can be watched but not acted on.")
        self._station, self._requested, self._t_s = station, list[str](), 0.0
        self._has_left_mission = self._ignores_pitot = False
        self.actions: list[dict[str, Any]] = []

    def request_telemetry(self, channels: Sequence[str]) -> None:
        station, own = self._station, (name.partition(".")[0].partition("[")[0] for name in channels)
        for name in dict.fromkeys([*COMMON_MESSAGES, *own]):
            if hasattr(station.names, f"MAVLINK_MSG_ID_{name}"):
                with _warning_if_refused():
                    station.ask_for({name: TELEMETRY_HZ})
                    self._requested.append(name)
        station.send(station.mav.param_request_list_encode(*station.address))  # the surface commands need them

    def update(self, t_s: float, alarms: Sequence[Alarm]) -> None:
        self._t_s, station = t_s, self._station
        for alarm in alarms:
            station.say(f"{alarm.target} {alarm.condition.name.lower()}")
            if station.is_armed and (action := self._respond(alarm)):
                self._announce(alarm.t_s, action)
        if not station.is_armed:
            self._restore_pitot()
        with _warning_if_refused():
            station.check()

    def close(self) -> None:
        station = self._station
        with _warning_if_refused("The vehicle may ignore its pitot until it restarts. " * self._ignores_pitot):
            self._restore_pitot()
            station.settle()
        with _warning_if_refused("The vehicle may keep its telemetry rates until it restarts. "):
            for name in self._requested:
                station.command("SET_MESSAGE_INTERVAL", getattr(station.names, f"MAVLINK_MSG_ID_{name}"), 0)
                station.settle()

    def _respond(self, alarm: Alarm) -> str | None:
        """A pilot who has the controls keeps them: only a mission is broken off, and only once.

        Nothing here can test a suspect, so it is taken to be faulty. Of the sensors, only the pitot can be switched
        off without a parameter.
        """
        station = self._station
        if alarm.condition == Condition.FAILED and alarm.target == "pitot":
            self._ignores_pitot = True
            station.command("DO_AUX_FUNCTION", DISABLE_AIRSPEED_USE, SWITCH_HIGH)
            return "ignoring the pitot"
        if alarm.condition == Condition.FAILED or station.mode != "AUTO" or self._has_left_mission:
            return None
        self._has_left_mission = True
        may_run_away = station.is_surface_vehicle and alarm.condition in (Condition.STUCK, Condition.SUSPECT)
        mode, action = ("HOLD", "stopping the boat") if may_run_away else ("RTL", "returning home")
        if mode not in station.modes:
            return f"no {mode} mode: take control"
        station.set_mode(mode)
        return action

    def _restore_pitot(self) -> None:
        if self._ignores_pitot:
            self._ignores_pitot = False
            self._station.command("DO_AUX_FUNCTION", DISABLE_AIRSPEED_USE, SWITCH_LOW)
            self._announce(self._t_s, "the failed pitot is in use again")

    def _announce(self, t_s: float, action: str) -> None:
        self.actions.append({"t_s": round(t_s, 6), "action": action})
        self._station.say(action)


@contextmanager
def _warning_if_refused(consequence: str = "") -> Iterator[None]:
    """A refusal is no reason to stop watching."""
    try:
        yield
    except (LinkError, OSError) as error:
        log.warning("%s%s", consequence, error)
