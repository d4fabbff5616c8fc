"""The stream monitor for a live sensor: it matches columns and units, and blanks what is lost or faulty."""

from collections.abc import Sequence

import numpy as np

from limphome.core.errors import InputError
from limphome.detectors import Assessment, Detector
from limphome.detectors.inputs import conform
from limphome.detectors.stream_monitor import CHUNK_SAMPLES, StreamMonitor, warm_up
from limphome.detectors.vibration.order_tracker import TrackerSettings
from limphome.hil.rig.monitoring.checks import SensorChecks
from limphome.hil.rig.monitoring.journal import Journal
from limphome.hil.rig.sources.source import check_rate
from limphome.recordings import Channel, Recording


def prepare_for_rig(detector: Detector) -> None:
    check_rate(TrackerSettings.of(detector).rate_hz, len(detector.channels), "The detector's rate")
    warm_up(detector)


class SensorStream(StreamMonitor):
    """Takes a source's channels by name, or in order if none of their names is the detector's.

    Its results depend only on the samples and their numbers, so a recording gives them again.
    """

    def __init__(
        self, detector: Detector, source: str, names: Sequence[str], units: Sequence[str], journal: Journal
    ) -> None:
        self._source, self._journal = source, journal
        self._ones = {name: Channel(np.zeros(1), np.ones(1), unit) for name, unit in zip(names, units, strict=True)}
        super().__init__(detector)

    def switch_to(self, detector: Detector) -> None:
        names = list(self._ones)
        self.places = _places(detector, self._source, names)
        self.names = [names[place] for place in self.places]
        self.axes = [detector.channels.index(name) for name in detector.settings["full_rate"]]
        self._factors = conform(Recording(self._ones, self._source), self.names, detector.units, 1.0)[1]
        self._sensor_checks = SensorChecks(self.names, self.axes, detector.rate_hz, self._journal)
        super().switch_to(detector)

    def take(self, first: int, values: np.ndarray) -> list[Assessment]:
        """The decisions that these samples (any, columns) complete. Any before the number `first` were lost."""
        samples = values.T[self.places] * self._factors
        self._sensor_checks.screen(first, samples)
        assessments = []
        while self.samples < first:
            lost = np.full((len(samples), min(first - self.samples, CHUNK_SAMPLES)), np.nan, np.float32)
            assessments.append(self.update(lost))
        return [each for each in (*assessments, self.update(samples)) if len(each.t_s)]


def _places(detector: Detector, source: str, names: Sequence[str]) -> list[int]:
    own, wanted = [name.casefold() for name in names], [name.casefold() for name in detector.channels]
    if set(wanted) <= set(own):
        return [names.index(name) if name in names else own.index(name.casefold()) for name in detector.channels]
    if len(own) == len(wanted) and all(a == b or a not in wanted for a, b in zip(own, wanted, strict=True)):
        return list(range(len(names)))
    raise InputError(
        f"The detector takes {len(wanted)} channels ({', '.join(detector.channels)}), and {source} has "
        f"{len(names)} ({', '.join(names)}). Give them the detector's names with --columns."
    )
