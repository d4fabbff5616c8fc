"""A detector at work on a live sensor's samples."""

from collections.abc import Sequence

import numpy as np

from limphome.core.errors import InputError
from limphome.detectors import Assessment, Detector
from limphome.detectors.detection import CHUNK_SAMPLES
from limphome.detectors.inputs import conform
from limphome.detectors.vibration.order_tracker import TrackerSettings
from limphome.hil.rig.monitoring.checks import SensorChecks
from limphome.hil.rig.monitoring.journal import Journal
from limphome.hil.rig.sources.source import check_rate
from limphome.recordings import Channel, Recording


def warm_up(detector: Detector) -> None:
    """Load the compiled code now, which would otherwise hold up the first live window."""
    check_rate(TrackerSettings.of(detector).rate_hz, len(detector.channels), "The detector's rate")
    noise = np.random.default_rng(0).normal(size=(1, len(detector.channels), round(detector.rate_hz)))
    detector.start().update(noise.astype(np.float32))


def never_judged(part: str) -> str:
    return f"'{part}' was never judged: it was idle or unsteady, or its sensor is faulty or on another scale"


class Judge:
    """Takes a source's channels by name, or in order if none of their names is the detector's.

    Its results depend only on the samples and their numbers, so a recording gives them again.
    """

    def __init__(
        self,
        detector: Detector,
        source: str,
        names: Sequence[str],
        units: Sequence[str],
        journal: Journal,
        start: int = 0,
    ) -> None:
        self.detector, self.monitor, self.heard = detector, detector.start(), start
        self._start_s = start / detector.rate_hz
        self.places = _places(detector, source, names)
        self.names = [names[place] for place in self.places]
        ones = {name: Channel(np.zeros(1), np.ones(1), unit) for name, unit in zip(names, units, strict=True)}
        self._factors = conform(Recording(ones, source), self.names, detector.units, 1.0)[1]
        self.axes = [detector.channels.index(name) for name in detector.settings["full_rate"]]
        self._checks = SensorChecks(self.names, self.axes, detector.rate_hz, journal)

    def hear(self, first: int, values: np.ndarray) -> list[Assessment]:
        """The decisions that these samples (any, channels) complete, timed from the source's first sample."""
        samples = values.T[self.places] * self._factors
        self._checks.screen(first, samples)
        assessments = []
        while self.heard < first:
            lost = np.full((len(samples), min(first - self.heard, CHUNK_SAMPLES)), np.nan, np.float32)
            assessments += self._update(lost)
        return assessments + self._update(samples)

    def _update(self, samples: np.ndarray) -> list[Assessment]:
        self.heard += samples.shape[1]
        t_s, scores, alarms = self.monitor.update(samples[None])
        alarms = [each._replace(t_s=each.t_s + self._start_s) for each in alarms]
        return [Assessment(t_s + self._start_s, scores, alarms)] if len(t_s) else []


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
