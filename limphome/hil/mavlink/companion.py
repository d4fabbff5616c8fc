"""Companion mode: a detector watches a live vehicle's telemetry, and answers its alarms only if told to."""

import logging
import math
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from limphome.core.errors import InputError, suggest
from limphome.core.output import make_way, output_folder, write_json
from limphome.detectors import Detector, load_detector
from limphome.detectors.stream_monitor import StreamMonitor, warm_up
from limphome.hil.mavlink.link import connect
from limphome.hil.mavlink.live_channels import LiveChannels
from limphome.hil.mavlink.responder import Responder
from limphome.hil.mavlink.station import LinkError, Station
from limphome.hil.stopping import stop_requests

UPDATE_S = 0.2
CHANNELS_S = 5.0  # how long the detector's channels may take to show up
SILENCE_S = 10.0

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

    Without `act`, not one byte is sent. With it, a `Responder` answers the alarms. With `out`, that folder gets
    `telemetry.tlog` and `alarms.json`. Returns the stream monitor's summary, with `samples`, `dropped_samples`,
    `actions` and `ending`.
    """
    detector = detector if isinstance(detector, Detector) else load_detector(detector)
    warm_up(detector)
    with ExitStack() as stack:
        stack.enter_context(output_folder(out))
        link = stack.enter_context(closing(connect(address)))
        station = Station(link, stack.enter_context(make_way(Path(out, "telemetry.tlog")).open("wb")) if out else None)
        if act:
            station.send_heartbeat()
        station.wait_heartbeat()
        stop = stack.enter_context(stop_requests())
        responder = stack.enter_context(closing(Responder(station))) if act else None
        if responder:
            responder.request_telemetry(detector.channels)
        companion = stack.enter_context(closing(_Companion(detector, station, address, responder)))
        ending = companion.watch(seconds or math.inf, stop)
    actions = responder.actions if responder else []
    summary = {"source": f"mavlink:{address}", **companion.summary(), "actions": actions, "ending": ending}
    if out:
        write_json(summary, Path(out, "alarms.json"))
    return summary


class _Companion:
    def __init__(self, detector: Detector, station: Station, address: str, responder: Responder | None) -> None:
        self._station, self._responder, self._silent_s = station, responder, 0.0
        self._channels, self._stream = LiveChannels(detector, address), StreamMonitor(detector)
        self._channels.add(station.latest.values())

    def summary(self) -> dict[str, Any]:
        counts = {"samples": self._stream.samples, "dropped_samples": self._channels.dropped_samples}
        return counts | self._stream.summary()

    def close(self) -> None:
        self._stream.close(self._silent_s)

    def watch(self, seconds: float, stop: list[int]) -> str:
        """Returns why it ended."""
        start_s, is_whole = self._station.clock(), False
        while (left_s := start_s + seconds - self._station.clock()) > 0:
            if stop:
                return "stopped"
            try:
                self._receive(min(UPDATE_S, left_s))
            except (LinkError, OSError) as error:
                log.warning("%s", error)
                return "the link closed"
            recording = self._channels.recording(self._station.parameters)
            lacking = self._channels.lacking(recording)
            is_whole = is_whole or not lacking
            if not is_whole and self._station.clock() >= start_s + min(CHANNELS_S, seconds):
                hint = ("" if self._responder else " Raise its stream rates, or act.") + " "
                raise InputError(
                    f"This vehicle does not send '{lacking[0]}'.{hint}{suggest(lacking[0], recording.channels)}"
                )
            samples, alarms = self._channels.take(recording), []
            if samples.size:
                self._silent_s, alarms = 0.0, self._stream.update(samples).alarms
            else:
                self._silent_s += UPDATE_S
            for alarm in alarms:
                log.info("%.1f s: %s is %s", alarm.t_s, alarm.target, alarm.condition.name.lower())
            if self._responder:
                self._responder.update(self._stream.samples / self._stream.detector.rate_hz, alarms)
            if self._silent_s > SILENCE_S:
                log.warning("The vehicle has sent no telemetry for %g s.", SILENCE_S)
                return "the vehicle fell silent"
        return "time is up"

    def _receive(self, seconds: float) -> None:
        until_s = self._station.clock() + seconds
        while self._station.clock() < until_s:
            if messages := self._station.receive():
                self._channels.add(messages)
            else:
                self._station.wait()
