"""One held-out recording: what a detector made of it, against its labels."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from limphome.detectors.detection import detect_in
from limphome.detectors.detector import Detector
from limphome.detectors.evaluation.leaks import has_emergency_route
from limphome.detectors.evaluation.table import plain
from limphome.detectors.training import labelled_faulty
from limphome.recordings import Recording

LABEL_LAG_S = 0.5  # a label may come this long after its fault
HEALTHY, NO_ALARM = "healthy", "no alarm"


@dataclass(frozen=True)
class Trial:
    """Times count from the start of the file.

    Attributes:
        labelled: the part that fails first, or the kind of fault if the label names no part.
        onset_s, alarm_s: of the first fault and the first alarm, and infinite if there is none.
        named: the part that the first alarm names.
        t_s, scores, faulty: for each decision, its time, its highest score over the targets, and its label.
    """

    source: str
    group: str
    fold: int
    emergency_route: bool
    labelled: str
    onset_s: float
    named: str
    alarm_s: float
    t_s: np.ndarray
    scores: np.ndarray
    faulty: np.ndarray

    @property
    def outcome(self) -> str:
        """One of "quiet" and "detected", which are right, or "false alarm", "missed" and "not judged"."""
        if np.isnan(self.scores).all():
            return "not judged"
        if math.isinf(self.alarm_s):
            return "quiet" if math.isinf(self.onset_s) else "missed"
        return "detected" if self.alarm_s >= self.onset_s - LABEL_LAG_S else "false alarm"

    @property
    def is_right(self) -> bool:
        return self.outcome in ("quiet", "detected")

    @property
    def delay_s(self) -> float:
        """NaN unless the fault was detected. An alarm just ahead of its label counts as no delay."""
        return max(self.alarm_s - self.onset_s, 0.0) if self.outcome == "detected" else math.nan

    @property
    def watched_s(self) -> float:
        """The time judged in which a false alarm could have come. Alarms latch, so the first one ends it."""
        is_open = ~np.isnan(self.scores) & (self.t_s <= min(self.onset_s - LABEL_LAG_S, self.alarm_s))
        return float(is_open.sum() * np.median(np.diff(self.t_s))) if len(self.t_s) > 1 else 0.0

    def summary(self) -> dict[str, Any]:
        names = "source group fold labelled onset_s named alarm_s outcome delay_s"
        return {name: plain(getattr(self, name)) for name in names.split()} | {"right": self.is_right}


def run_trial(detector: Detector, recording: Recording, fold: int) -> Trial:
    detection = detect_in(detector, recording)
    onset_s = min((fault.onset_s for fault in recording.faults), default=math.inf)
    first = sorted({fault.target or fault.kind for fault in recording.faults if fault.onset_s == onset_s})
    alarm = min(detection.alarms, key=lambda each: each.t_s, default=None)
    return Trial(
        source=recording.name,
        group=recording.group,
        fold=fold,
        emergency_route=has_emergency_route(recording),
        labelled=" + ".join(first) or HEALTHY,
        onset_s=max(onset_s, recording.start_s),
        named=alarm.target if alarm else NO_ALARM,
        alarm_s=alarm.t_s if alarm else math.inf,
        t_s=detection.t_s,
        scores=np.fmax.reduce(detection.scores, axis=0),
        faulty=labelled_faulty(recording, detection.t_s),
    )
