"""Companion mode: a detector watches a live vehicle's telemetry, and answers its alarms only if told to."""

import logging
import math
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

import numpy as np

from limphome.core.errors import InputError, suggest
from limphome.core.output import make_way, write_json
from limphome.detectors import Detector, load_detector
from limphome.detectors.streaming import Alarm
from limphome.health import Condition
from limphome.hil.mavlink.link import connect
from limphome.hil.mavlink.live_channels import LiveChannels
from limphome.hil.mavlink.remedies import SENSOR_REMEDIES
from limphome.hil.mavlink.station import LinkError, Station

DECIDING_S, REHEARSAL_S = 0.2, 3.0
CHANNELS_S = 5.0  # how long the detector's channels may take to show up
SILENCE_S = 10.0
STREAM_HZ = 10

log = logging.getLogger(__name__)


def watch(
    detector: Detector | str | Path,
    address: str,
    *,
    seconds: float | None = None,
    act: bool = False,
    out: str | Path | None = None,
) -> dict[str, Any]:
    """Watch the vehicle at a MAVLink `address` for `seconds`, until Ctrl-C, or until it falls silent.

    Without `act`, not one byte is sent. With it, telemetry is requested, each alarm is announced by STATUSTEXT,
    and an armed ArduPilot vehicle is told what docs/ardupilot.md lists. With `out`, that folder gets
    `telemetry.tlog` and `alarms.json`. Returns `samples`, `dropped_samples`, `alarms`, `actions` and `ending`.
    """
    detector = detector if isinstance(detector, Detector) else load_detector(detector)
    rehearsal = np.zeros((1, len(detector.channels), round(REHEARSAL_S * detector.rate_hz)), np.float32)
    detector.start().update(rehearsal)  # any compiling happens now, before there is telemetry to lose
    with ExitStack() as stack:
        link = stack.enter_context(closing(connect(address)))
        tlog = stack.enter_context(make_way(Path(out, "telemetry.tlog")).open("wb")) if out else None
        companion = _Companion(detector, Station(link, tlog), address, act)
        ending = "stopped"
        with suppress(KeyboardInterrupt):
            companion.meet()
            ending = companion.watch(seconds or math.inf)
    summary = companion.summary() | {"ending": ending}
    if out:
        write_json(summary, Path(out, "alarms.json"))
    return summary


class _Companion:
    def __init__(self, detector: Detector, station: Station, address: str, act: bool) -> None:
        self._station, self._act, self._address = station, act, address
        self._channels, self._monitor = LiveChannels(detector, address), detector.start()
        self._has_broken_off = False
        self._alarms: list[dict[str, Any]] = []
        self._actions: list[dict[str, Any]] = []

    def summary(self) -> dict[str, Any]:
        counts = {"samples": self._channels.samples, "dropped_samples": self._channels.dropped_samples}
        return {"source": f"mavlink:{self._address}", **counts, "alarms": self._alarms, "actions": self._actions}

    def meet(self) -> None:
        station, names = self._station, self._station.names
        if self._act:
            station.send_heartbeat()
        station.wait_heartbeat()
        self._channels.add(station.latest.values())
        if self._act:
            if station.latest["HEARTBEAT"].autopilot != names.MAV_AUTOPILOT_ARDUPILOTMEGA:
                raise InputError("This vehicle does not run ArduPilot, so it can be watched but not acted on.")
            station.send(
                station.mav.request_data_stream_encode(*station.address, names.MAV_DATA_STREAM_ALL, STREAM_HZ, 1)
            )
            station.send(station.mav.param_request_list_encode(*station.address))  # the surface commands need them

    def watch(self, seconds: float) -> str:
        """Returns why it ended."""
        start_s = heard_s = time.monotonic()
        is_whole = False
        while (now_s := time.monotonic()) < start_s + seconds:
            try:
                heard_s = time.monotonic() if self._listen(min(DECIDING_S, start_s + seconds - now_s)) else heard_s
            except (LinkError, OSError) as error:
                log.warning("%s", error)
                return "the link closed"
            recording = self._channels.recording(self._station.parameters)
            is_whole = is_whole or not self._channels.lacking(recording)
            if not is_whole and time.monotonic() >= start_s + min(CHANNELS_S, seconds):
                name, hint = (
                    self._channels.lacking(recording)[0],
                    "" if self._act else " Raise its stream rates, or act.",
                )
                raise InputError(f"This vehicle does not send '{name}'.{hint} {suggest(name, recording.channels)}")
            for alarm in self._monitor.update(self._channels.take(recording)[None]).alarms:
                self._raise(alarm)
            if now_s - heard_s > SILENCE_S:
                log.warning("The vehicle has been silent for %g s.", SILENCE_S)
                return "the vehicle fell silent"
        return "time is up"

    def _listen(self, seconds: float) -> bool:
        """Returns whether anything was heard."""
        until_s, has_heard = time.monotonic() + seconds, False
        while time.monotonic() < until_s:
            if heard := self._station.receive():
                self._channels.add(heard)
                has_heard = True
            else:
                self._station.wait()
        try:
            self._station.check()
        except LinkError as error:  # a refused action is no reason to stop watching
            log.warning("%s", error)
        return has_heard

    def _raise(self, alarm: Alarm) -> None:
        t_s, condition = round(alarm.t_s, 6), alarm.condition.name.lower()
        self._alarms.append({"t_s": t_s, "target": alarm.target, "condition": condition})
        log.info("%.1f s: %s is %s", t_s, alarm.target, condition)
        if self._act:
            self._station.say(f"{alarm.target} {condition}")
            if self._station.is_armed and (action := self._respond(alarm)):
                self._station.say(action)
                self._actions.append({"t_s": t_s, "action": action})

    def _respond(self, alarm: Alarm) -> str | None:
        """A pilot who has the controls keeps them: only a mission is broken off, and only once.

        Nothing here can test a suspect, so it is taken to be faulty.
        """
        station = self._station
        if alarm.condition == Condition.FAILED and alarm.target in SENSOR_REMEDIES:
            action, parameters = SENSOR_REMEDIES[alarm.target]
            station.set_parameters(parameters)
            return action
        if alarm.condition == Condition.FAILED or station.mode != "AUTO" or self._has_broken_off:
            return None
        self._has_broken_off = True
        if station.is_surface_vehicle and alarm.condition in (Condition.STUCK, Condition.SUSPECT):
            station.set_mode("HOLD")
            return "stopping the boat"
        station.set_mode("RTL")
        return "returning home"
