"""A detector alone on one stream: a recording, a live sensor or a vehicle's telemetry."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from limphome.core.errors import InputError
from limphome.detectors.coverage import Coverage, ExplainsItself, Obstacle
from limphome.detectors.detector import Detector
from limphome.detectors.signal_checks import SignalChecks
from limphome.detectors.streaming import Alarm, Assessment

CHUNK_SAMPLES = 20_000
STARTING_S = 30.0  # the longest that a method takes over its first score, with its inputs in order
WARM_UP_S = 3.0

log = logging.getLogger(__name__)


class NotJudgedError(InputError):
    """Nothing at all could be judged. `summary` is what `--json` prints."""

    def __init__(self, summary: dict[str, Any]) -> None:
        super().__init__("\n  ".join(["Nothing could be judged.", *summary["unjudged_parts"]]))
        self.summary = summary


def warm_up(detector: Detector) -> None:
    """Load the compiled code now, which would otherwise hold up the first live samples."""
    shape = 1, len(detector.channels), round(WARM_UP_S * detector.rate_hz)
    detector.start().update(np.random.default_rng(0).normal(size=shape).astype(np.float32))


class StreamMonitor:
    """Call `update` with the samples as they come, and `close` at the end. Then `summary` is final.

    The results depend only on the samples, however they are split. Times count from `start_s`. The `absent`
    channels are NaN throughout, and the parts that need them are not judged.

    Attributes:
        samples: how many it has had, lost ones included.
        obstacles: an `Obstacle` for each score of the last update, (targets, decisions).
        coverage: by target.
        latest: by target, the score and the obstacle of the last decision.
    """

    def __init__(self, detector: Detector, start_s: float = 0.0, absent: Sequence[str] = ()) -> None:
        self._absent = absent
        self.samples, self.alarms, self._start_s = 0, list[Alarm](), start_s
        self.coverage = {target: Coverage() for target in detector.targets}
        self._peaks, self._first_over_s, self._last_over_s = np.full((3, len(detector.targets)), np.nan)
        self._covered_s = 0.0
        self.switch_to(detector)

    def switch_to(self, detector: Detector) -> None:
        """Go on with a detector for the same targets, which starts afresh."""
        self.detector, self.monitor, self._first_sample = detector, detector.start(), self.samples
        self._explainer = self.monitor if isinstance(self.monitor, ExplainsItself) else None
        self._checks = SignalChecks(detector, self.monitor, self._absent)
        self._pending = np.zeros(len(detector.targets), int)  # the obstacles met since the last decision
        self._has_scored = np.zeros(len(detector.targets), bool)
        self.latest = dict.fromkeys(detector.targets, (np.nan, Obstacle.STARTING))

    def update(self, samples: np.ndarray) -> Assessment:
        """Take the next float32 samples, (channels, one or more). NaN is a missing reading."""
        t_s, scores, alarms = self.monitor.update(samples[None])
        if blind := self._checks.blind:
            scores[:, np.isin(self.detector.targets, blind)] = np.nan
            alarms = [each for each in alarms if each.target not in blind]
        rate_hz, first = self.detector.rate_hz, self.samples
        self.samples += samples.shape[1]
        ends = np.rint(t_s * rate_hz).astype(int) + 1 + self._first_sample - first
        self.obstacles = self._check_signals(samples, np.clip(ends, 0, samples.shape[1]))
        offset_s = self._first_sample / rate_hz
        if len(t_s):
            self._explain(t_s, scores[0])
            self._account(t_s + offset_s, scores[0])
        alarms = [each._replace(t_s=float(each.t_s + offset_s + self._start_s)) for each in alarms]
        self.alarms += alarms
        return Assessment(t_s + offset_s + self._start_s, scores, alarms)

    def close(self, silent_s: float = 0.0) -> None:
        """End the stream, `silent_s` after its last sample. That silence counts as a missing signal."""
        rest_s = max(0.0, self.samples / self.detector.rate_hz - self._covered_s)
        self._covered_s, dead = self._covered_s + rest_s, self._checks.bears_on & self._checks.is_dead
        for (target, coverage), is_dead in zip(self.coverage.items(), dead, strict=True):
            coverage.seconds[self.latest[target][1]] += rest_s
            coverage.seconds[Obstacle.BAD_SIGNAL] += silent_s
            if is_dead.any() and self.samples > 1:
                coverage.void(np.compress(is_dead, self.detector.channels).tolist())

    def verdict(self, target: str) -> str:
        """One of "alarm", "no alarm" and "not judged"."""
        if any(each.target == target for each in self.alarms):
            return "alarm"
        return "no alarm" if self.coverage[target].is_enough else "not judged"

    def unjudged(self) -> dict[str, str]:
        """The parts with no verdict, and why."""
        return {part: each.explanation() for part, each in self.coverage.items() if self.verdict(part) == "not judged"}

    def summary(self) -> dict[str, Any]:
        targets = {
            target: {"verdict": self.verdict(target), **coverage.summary()}
            | {"peak_score": _plain(peak, 3), "first_over_s": _plain(over_s, 6)}
            | {"withdrawn_s": _plain(self._withdrawn_s(target), 6)}
            for (target, coverage), peak, over_s in zip(
                self.coverage.items(), self._peaks, self._first_over_s, strict=True
            )
        }
        unjudged = [f"'{part}' was {why}." for part, why in self.unjudged().items()]
        return {"alarms": [each.summary() for each in self.alarms], "targets": targets, "unjudged_parts": unjudged}

    def _withdrawn_s(self, target: str) -> float:
        """When its score last stood at the threshold, if it raised an alarm and is now believed healthy. Else NaN."""
        index, alarms_s = (
            self.detector.targets.index(target),
            [each.t_s for each in self.alarms if each.target == target],
        )
        health = getattr(self.monitor, "health", None)  # a user's monitor that is only streamed needs none
        if not alarms_s or health is None or health["condition"][0, index]:
            return np.nan
        return float(np.fmax(self._last_over_s[index], alarms_s[-1]))

    def _check_signals(self, samples: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """For each decision, the gravest obstacle among the samples since the decision before."""
        is_bad, by_sample = self._checks.update(samples)
        if not by_sample.any() and not self._pending.any():
            return np.zeros((len(self._pending), len(ends)), int)
        for coverage, bad in zip(self.coverage.values(), self._checks.bears_on & is_bad.any(axis=1), strict=True):
            coverage.bad_channels |= set(np.compress(bad, self.detector.channels).tolist())
        padded = np.column_stack([self._pending, by_sample, np.zeros_like(self._pending)])
        gravest = np.maximum.reduceat(padded, np.r_[0, ends + 1], axis=1)
        self._pending = gravest[:, -1]
        return gravest[:, :-1]

    def _explain(self, t_s: np.ndarray, scores: np.ndarray) -> None:
        """Add the method's own obstacles, and give each decision that lacks a score some reason."""
        own = self._explainer.obstacles()[0] if self._explainer else Obstacle.NONE
        obstacles = np.maximum(self.obstacles, own)
        has_scored = np.logical_or.accumulate(~np.isnan(scores), axis=1) | self._has_scored[:, None]
        default = np.where(has_scored | (t_s > STARTING_S), Obstacle.UNSTEADY, Obstacle.STARTING) * np.isnan(scores)
        self.obstacles, self._has_scored = np.where(obstacles, obstacles, default), has_scored[:, -1]

    def _account(self, t_s: np.ndarray, scores: np.ndarray) -> None:
        """Each decision stands for the time since the one before."""
        spans_s, self._covered_s = np.diff(t_s, prepend=self._covered_s), float(t_s[-1])
        for coverage, obstacles in zip(self.coverage.values(), self.obstacles, strict=True):
            coverage.seconds += np.bincount(obstacles, spans_s, len(Obstacle))
        telling = telling_scores(scores, self.obstacles)
        self._peaks = np.fmax(self._peaks, np.fmax.reduce(telling, axis=1))
        over_s = np.fmin.reduce(np.where(scores > 1, t_s + self._start_s, np.nan), axis=1)
        self._first_over_s = np.fmin(self._first_over_s, over_s)
        over_s = np.fmax.reduce(np.where(scores >= 1, t_s + self._start_s, np.nan), axis=1)
        self._last_over_s = np.fmax(self._last_over_s, over_s)
        latest = zip(telling[:, -1].tolist(), map(Obstacle, self.obstacles[:, -1]), strict=True)
        self.latest = dict(zip(self.coverage, latest, strict=True))


def telling_scores(scores: np.ndarray, obstacles: np.ndarray) -> np.ndarray:
    """NaN for each score that would pass for healthy in spite of an obstacle."""
    return np.where((obstacles == Obstacle.NONE) | (scores > 1), scores, np.nan)


def check_judged(summary: dict[str, Any], streams: Sequence[dict[str, Any]]) -> None:
    """Raise if these streams' summaries hold no finding at all, and warn of each part that was not judged."""
    if not any(each["alarms"] or any(part["judged_s"] for part in each["targets"].values()) for each in streams):
        raise NotJudgedError(summary)
    for sentence in summary["unjudged_parts"]:
        log.warning("%s", sentence)


def _plain(value: float, digits: int) -> float | None:
    return round(float(value), digits) if np.isfinite(value) else None
