"""A propeller's sensor played from recordings: a healthy run, then a damaged one while the fault lasts."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from limphome.core.errors import InputError
from limphome.detectors import METHODS, Detector, fit, running_samples
from limphome.recordings import read, read_all
from limphome.scenarios.scenario import RecordedSensor, Scenario
from limphome.simulation.calibration import cached_load, trained_once
from limphome.simulation.feeds import Feed, Span, sample_range
from limphome.simulation.jobs import Job


def recorded_detector(recorded: RecordedSensor, scenario: Scenario) -> Detector:
    """The detector file that the table names, or its method trained on `train_on` and cached."""
    if recorded.detector not in METHODS:
        detector = cached_load(scenario.locate(recorded.detector))
    elif not recorded.train_on:
        raise InputError(
            f"{scenario.name}: the recorded '{recorded.target}' needs healthy files in 'train_on', or a detector file."
        )
    else:
        detector = _trained(recorded.detector, [scenario.locate(path) for path in recorded.train_on])
    if len(detector.targets) != 1:
        raise InputError(
            f"{scenario.name}: the detector of the recorded '{recorded.target}' "
            f"must watch one sensor, not {len(detector.targets)}."
        )
    return detector


def _trained(method: str, paths: list[Path]) -> Detector:
    recordings = read_all(paths)
    doing = f"Training {method} on {len(recordings)} recordings"
    return trained_once(method, [recordings], doing, lambda: fit(method, recordings))


class RecordedFeed(Feed):
    """Loops the steady part of each recording. It carries its own shaft speed, whatever the simulated one does."""

    def __init__(self, detector: Detector, recorded: RecordedSensor, jobs: Sequence[Job]) -> None:
        locate = jobs[0].scenario.locate
        self._target, self._rate_hz = recorded.target, detector.rate_hz
        self._healthy = running_samples(detector, read(locate(recorded.healthy)))
        self._damaged = running_samples(detector, read(locate(recorded.damaged))) if recorded.damaged else self._healthy
        self._faults = [
            [fault for fault in job.faults if fault in job.scenario.vibrating_faults(recorded.target)] for job in jobs
        ]

    def __call__(self, span: Span) -> np.ndarray:
        numbers = sample_range(span, self._rate_hz)
        samples = np.repeat(self._healthy.take(numbers, axis=1, mode="wrap")[None], len(self._faults), axis=0)
        for run, faults in enumerate(self._faults):
            for fault in faults:
                since_onset = numbers - math.ceil(fault.at_s * self._rate_hz)
                is_damaged = (since_onset >= 0) & (numbers < (fault.end_s or math.inf) * self._rate_hz)
                samples[run][:, is_damaged] = self._damaged.take(since_onset[is_damaged], axis=1, mode="wrap")
        return samples

    def played(self, run: int, end_s: float) -> dict[str, tuple[np.ndarray, float]]:
        return {self._target: (self(Span(0.0, end_s, []))[run, 0], self._rate_hz)}
