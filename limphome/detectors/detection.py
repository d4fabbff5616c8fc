"""A detector run over a whole recording, through the same `update` as in the loop."""

from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from limphome.core.output import progress
from limphome.detectors.detector import Detector
from limphome.detectors.inputs import lacking, samples_for, under_own_names
from limphome.detectors.signal_checks import SignalChecks
from limphome.detectors.stream_monitor import CHUNK_SAMPLES, StreamMonitor
from limphome.detectors.streaming import Alarm
from limphome.recordings import FaultLabel, Recording

OUTLINE_POINTS = 1500


@dataclass(frozen=True)
class Detection:
    """What a detector made of one recording. Times count from the start of its file, even if it was trimmed.

    Attributes:
        scores: (targets, decisions), made at `t_s`. Over 1 is past the threshold; NaN tells nothing.
        outline: (2, channels, points), the least and greatest sample from each of `outline_t_s` to the next.
        obstacles: for each score, the `Obstacle` that keeps it from vouching for the part, or 0.
        findings: the stream monitor's summary.
    """

    detector: Detector
    source: str
    samples: int
    t_s: np.ndarray
    scores: np.ndarray
    alarms: list[Alarm]
    faults: tuple[FaultLabel, ...]
    outline_t_s: np.ndarray
    outline: np.ndarray
    obstacles: np.ndarray
    findings: dict[str, Any]

    def summary(self) -> dict[str, Any]:
        """Plain values, with each target's verdict and how much of the time it could be judged."""
        return {"source": self.source, "samples": self.samples, **self.findings}


def detect_in(detector: Detector, recording: Recording) -> Detection:
    """Stream the recording through a fresh monitor, which does without any channel that it lacks, if it can."""
    detector, recording = detector.suited_to(recording)
    recording = under_own_names(detector, recording)
    absent = lacking(recording, detector.channels)
    can_judge = absent and set(detector.targets) - set(SignalChecks(detector, detector.start(), absent).blind)
    t_s, samples = samples_for(detector, recording, absent if can_judge else ())
    assessments, obstacles = [], []
    with closing(StreamMonitor(detector, t_s[0], absent)) as stream, progress(recording.name, len(t_s)) as advance:
        for start in range(0, len(t_s), CHUNK_SAMPLES):
            assessments.append(stream.update(samples[:, start : start + CHUNK_SAMPLES]))
            obstacles.append(stream.obstacles.astype(np.int8))
            advance(CHUNK_SAMPLES)
    starts = np.arange(0, len(t_s), -(-len(t_s) // OUTLINE_POINTS))
    return Detection(
        detector,
        recording.name,
        len(t_s),
        np.concatenate([each.t_s for each in assessments]),
        np.concatenate([each.scores[0] for each in assessments], axis=1),
        stream.alarms,
        recording.faults,
        t_s[starts],
        np.stack([extreme.reduceat(samples, starts, axis=1) for extreme in (np.fmin, np.fmax)]),
        np.concatenate(obstacles, axis=1),
        stream.summary(),
    )
