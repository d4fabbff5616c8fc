"""A detector run over a whole recording, through the same `update` as in the loop."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from limphome.core.output import progress
from limphome.detectors.detector import Detector
from limphome.detectors.inputs import samples_for
from limphome.detectors.streaming import Alarm
from limphome.recordings import FaultLabel, Recording

CHUNK_SAMPLES = 20_000
OUTLINE_POINTS = 1500


@dataclass(frozen=True)
class Detection:
    """What a detector made of one recording. Times count from the start of its file, even if it was trimmed.

    Attributes:
        scores: (targets, decisions), made at `t_s`. Over 1 is past the threshold; NaN tells nothing.
        outline: (2, channels, points), the least and greatest sample from each of `outline_t_s` to the next.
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

    def summary(self) -> dict[str, Any]:
        """Plain values, with how long each target could be judged: no alarm means little if that is short."""
        step_s = float(np.median(np.diff(self.t_s))) if len(self.t_s) > 1 else 0.0
        targets = {}
        for target, scores in zip(self.detector.targets, self.scores, strict=True):
            judged = scores[~np.isnan(scores)]
            peak = round(float(judged.max()), 3) if len(judged) else None
            over_s = round(float(self.t_s[np.argmax(scores > 1)]), 6) if (scores > 1).any() else None
            targets[target] = {"judged_s": round(len(judged) * step_s, 1), "peak_score": peak, "first_over_s": over_s}
        alarms = [
            {"t_s": round(each.t_s, 6), "target": each.target, "condition": each.condition.name.lower()}
            | ({"kind": each.kind} if each.kind else {})
            for each in self.alarms
        ]
        return {"source": self.source, "samples": self.samples, "alarms": alarms, "targets": targets}


def detect_in(detector: Detector, recording: Recording) -> Detection:
    """Stream the recording through a fresh monitor."""
    t_s, samples = samples_for(detector, recording)
    monitor, assessments = detector.start(), []
    with progress(recording.name, len(t_s)) as advance:
        for start in range(0, len(t_s), CHUNK_SAMPLES):
            assessments.append(monitor.update(samples[None, :, start : start + CHUNK_SAMPLES]))
            advance(CHUNK_SAMPLES)
    starts = np.arange(0, len(t_s), -(-len(t_s) // OUTLINE_POINTS))
    return Detection(
        detector,
        recording.name,
        len(t_s),
        t_s[0] + np.concatenate([each.t_s for each in assessments]),
        np.concatenate([each.scores[0] for each in assessments], axis=1),
        [alarm._replace(t_s=float(t_s[0] + alarm.t_s)) for each in assessments for alarm in each.alarms],
        recording.faults,
        t_s[starts],
        np.stack([extreme.reduceat(samples, starts, axis=1) for extreme in (np.fmin, np.fmax)]),
    )
