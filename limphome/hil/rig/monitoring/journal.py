"""What happens to a sensor, told to the user and written beside the recording. Times are the recording's."""

import logging
from collections import deque
from typing import Any

from limphome.hil.rig.monitoring.recorder import Recorder

WHOLE_SENSOR = "sensor"
MOST_KEPT = 1000  # events in memory; the file has them all

log = logging.getLogger(__name__)


class Journal:
    """`faults` holds the sensor faults that last now, by channel or as `WHOLE_SENSOR`."""

    def __init__(self, recorder: Recorder | None) -> None:
        self.events: deque[dict[str, Any]] = deque(maxlen=MOST_KEPT)
        self.faults: dict[str, str] = {}
        self.fault_count, self._recorder = 0, recorder

    def note(self, t_s: float, kind: str, text: str, **details: Any) -> None:
        self.events.append(self.file(t_s, kind, text=text, **details))
        log.info("%7.1f s  %s", t_s, text)

    def file(self, t_s: float, kind: str, **details: Any) -> dict[str, Any]:
        """An event that is too frequent to tell."""
        event = {"t_s": round(t_s, 6), "kind": kind, **details}
        if self._recorder:
            self._recorder.note(event)
        return event

    def set_fault(self, t_s: float, channel: str, fault: str | None) -> None:
        if fault == self.faults.get(channel):
            return
        name = "the sensor" if channel == WHOLE_SENSOR else channel
        if fault:
            self.faults[channel], self.fault_count = fault, self.fault_count + 1
            self.note(t_s, "sensor_fault", f"sensor fault: {name} is {fault}", channel=channel, fault=fault)
        else:
            del self.faults[channel]
            self.note(t_s, "recovery", f"{name} works again", channel=channel)

    def of_kind(self, kind: str, *keys: str) -> list[dict[str, Any]]:
        return [{key: each[key] for key in ("t_s", *keys)} for each in self.events if each["kind"] == kind]
