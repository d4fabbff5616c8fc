"""A live vehicle's messages as a detector's samples, under the names and units that its .tlog would have."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from limphome.core.units import standard
from limphome.detectors import Detector
from limphome.detectors.inputs import factor_to
from limphome.recordings import Channel, Recording
from limphome.recordings.logs.common import latest
from limphome.recordings.logs.mavlink import common_channels
from limphome.recordings.logs.messages import to_channels

MEMORY = 64  # messages of each kind: enough to know its usual rate, and so to tell a gap
LONGEST_GAP_S = 10.0  # a longer one, or a clock that restarts, counts as this


class LiveChannels:
    """Times are on the autopilot's clock. A message without one gets that of the last that had one."""

    def __init__(self, detector: Detector, name: str) -> None:
        self._detector, self._name = detector, name
        self._messages: dict[str, deque[tuple[float, Any]]] = defaultdict(deque)
        self._boot_s: float | None = None
        self._t_s = self._sampled_s = 0.0
        self.samples = self.dropped_samples = 0

    def add(self, messages: Iterable[Any]) -> None:
        for message in messages:
            if boot_s := getattr(message, "time_boot_ms", 0) / 1000:
                step_s = 0.0 if self._boot_s is None else boot_s - self._boot_s
                if not -1 < step_s < 0:  # messages may be a little out of order
                    self._t_s += step_s if 0 <= step_s < LONGEST_GAP_S else LONGEST_GAP_S
                    self._boot_s = boot_s
            if not message.get_type().startswith(("PARAM_", "UNKNOWN_")):
                self._messages[message.get_type()].append((self._t_s, message))

    def recording(self, parameters: Mapping[str, float]) -> Recording:
        """The latest messages."""
        own: dict[str, Channel] = {}
        for name, timed in self._messages.items():
            while len(timed) > MEMORY and timed[1][0] < self._sampled_s:
                timed.popleft()
            t_s, messages = np.array([t_s for t_s, _ in timed]), [message for _, message in timed]
            columns = {field: np.array([getattr(each, field) for each in messages]) for field in messages[0].fieldnames}
            units = {field: standard(unit) for field, unit in messages[0].fieldunits_by_name.items()}
            own |= to_channels(name, t_s, iter(columns.items()), units, columns.get(messages[0].instance_field))
        return Recording(common_channels(own, dict(parameters)), self._name)

    def lacking(self, recording: Recording) -> list[str]:
        return [name for name in self._detector.channels if name not in recording.channels]

    def take(self, recording: Recording) -> np.ndarray:
        """The samples (channels, any) that have come due. Each is the latest reading, or NaN in a gap."""
        detector = self._detector
        numbers = np.arange(self.samples, math.ceil(self._t_s * detector.rate_hz - 1e-6))
        samples = np.full((len(detector.channels), len(numbers)), np.nan, np.float32)
        for row, name, unit in zip(samples, detector.channels, detector.units, strict=True):
            if name in recording.channels:
                row[:] = latest(recording.channels[name], numbers / detector.rate_hz + 1e-6) * factor_to(
                    recording, name, unit
                )
        self.samples, self._sampled_s = self.samples + len(numbers), self._t_s
        self.dropped_samples += int(np.isnan(samples).all(axis=0).sum())
        return samples
