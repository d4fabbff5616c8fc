"""The pre-trained `ts-mscnn` at work: from its opinion of each part to probes, alarms and withdrawals."""

import numpy as np

from limphome.detectors.detector import Detector
from limphome.detectors.flight.evidence import (
    BEAT_S,
    ESTIMATES,
    PART_ROWS,
    EvidenceWindows,
    ResponseEvidence,
    equation_rows,
    form_of,
)
from limphome.detectors.flight.monitor import Streaks, WindowMonitor, log_odds, odds_score
from limphome.detectors.networks import Network
from limphome.detectors.streaming import Alarm, Recent, latch
from limphome.health import Condition

# With servo commands, the classes of a part's slice are: no fault, a fault of another part, and then these.
CONDITIONS = (Condition.STUCK, Condition.WEAK, Condition.OFFSET, Condition.REVERSED)
CONFIRMING = 2  # decisions in a row
SUSPECTED_ODDS, CLEARED_ODDS, SOUND_ODDS = -1.5, -2.5, -12.0  # log odds of a part's fault
SURE = 0.9  # the chance that another condition must have, to take the place of the one believed
SECOND_PART_SCORE = 1.5
LIKELY_ODDS, LIKELY_S = 1.3, 2.0  # while an alarm stands unexplained, a part with these mean odds for so long is named
CLEARING_S, RECONSIDERING_S, ALARM_S = 1.4, 1.0, 4.0  # the last is how long an alarm outlasts its evidence
SHORTEST_PROBE_S, LONGEST_PROBE_S, REST_S = 2.0, 8.0, 12.0


def classifier_evidence(detector: Detector, runs: int) -> ResponseEvidence:
    return ResponseEvidence(detector, runs, by_part=detector.settings["form"] == "servo")


class PartClassifier:
    """Gives a row for each window: the log odds of any fault, of each part's, and then each part's `CONDITIONS`, first
    as chances and then as estimates.
    """

    def __init__(self, detector: Detector) -> None:
        form = form_of(detector)
        self._network, self._first = Network(detector.networks["classifier"]), len(equation_rows(form))
        self.parts, self._is_engine = len(form.drives), np.array(form.engines)
        self.all_sound = np.r_[np.full(1 + self.parts, SOUND_ODDS), np.zeros(2 * self.parts * len(CONDITIONS))]

    def __call__(self, windows: np.ndarray) -> np.ndarray:
        is_known, windows = ~np.isnan(windows).any(axis=(1, 2)), np.nan_to_num(windows)
        columns = self._by_part(windows) if windows.shape[1] > self._first else self._at_once(windows)
        return np.where(is_known[:, None], np.hstack([each.reshape(len(windows), -1) for each in columns]), np.nan)

    def _logits(self, slices: np.ndarray) -> np.ndarray:
        return np.split(self._network(slices).astype(float), 2, axis=1)[0]

    def _by_part(self, windows: np.ndarray) -> list[np.ndarray]:
        """One network judges each part in turn, so it serves any layout."""
        slices = windows[:, self._first :].reshape(-1, PART_ROWS + ESTIMATES, windows.shape[2])
        logits = self._logits(slices[:, :PART_ROWS]).reshape(len(windows), self.parts, -1)
        sound, faulty = (np.logaddexp.reduce(each, axis=2) for each in np.split(logits, [2], axis=2))
        position, share, offset = slices[:, PART_ROWS:, -1].T.reshape(ESTIMATES, -1, self.parts)
        position = np.clip(position, -1.0 * ~self._is_engine, 1.0)
        estimates = np.stack([position, np.clip(share, 0.2, 0.9), np.clip(offset, -0.5, 0.5), 0 * offset], axis=2)
        return [log_odds(logits).min(axis=1), faulty - sound, np.exp(logits[..., 2:] - faulty[..., None]), estimates]

    def _at_once(self, windows: np.ndarray) -> list[np.ndarray]:
        """Without servo commands the parts are always the same, and each is a class. All faults count as stuck."""
        logits, chances = self._logits(windows), np.zeros((len(windows), self.parts, len(CONDITIONS)))
        others = [np.logaddexp.reduce(np.delete(logits, 1 + part, axis=1), axis=1) for part in range(self.parts)]
        return [
            log_odds(logits),
            logits[:, 1:] - np.column_stack(others),
            chances + np.eye(len(CONDITIONS))[0],
            chances,
        ]


class IsolationMonitor(WindowMonitor):
    """The first target, which is no part, raises the alarm for any fault that is not yet explained."""

    def __init__(self, detector: Detector, runs: int) -> None:
        super().__init__(detector, runs, EvidenceWindows(detector, runs, classifier_evidence(detector, runs)))
        self.classifier, self._thresholds = PartClassifier(detector), np.array(detector.settings["thresholds"], float)
        self._recent = Recent(round(LIKELY_S / BEAT_S))
        self._calm, self._cleared, self._disputed = Streaks(), Streaks(), Streaks()
        self._probing_since_s, self._probing_until_s = np.full((2, runs), -np.inf)

    def describe(self, windows: np.ndarray) -> np.ndarray:
        return self.classifier(windows)

    def decide(self, t_s: float, evidence: np.ndarray) -> tuple[np.ndarray, list[Alarm]]:
        return self.believe(t_s, evidence)

    def believe(
        self, t_s: float, opinions: np.ndarray, alarm: np.ndarray | None = None
    ) -> tuple[np.ndarray, list[Alarm]]:
        """From the classifier's row for each run. `alarm` is another detector's score for the first target."""
        odds, rest = np.split(opinions, [len(self.targets)], axis=1)
        chances, estimates = rest.reshape(len(rest), 2, self.classifier.parts, -1).swapaxes(0, 1)
        recent = self._recent.add(odds)
        scores = odds_score(recent[..., -CONFIRMING:].min(axis=2), self._thresholds)
        scores[:, 0] = scores.max(axis=1) if alarm is None else alarm
        whole, parts = self.health[:, :1], self.health[:, 1:]
        is_named = (parts["condition"] > 0) & (parts["condition"] != Condition.SUSPECT)

        is_cleared = is_named & (self._cleared.add(odds[:, 1:] < CLEARED_ODDS) >= CLEARING_S / BEAT_S)
        parts[is_cleared], is_named = 0, is_named & ~is_cleared
        whole[self._calm.add(scores[:, :1] <= 1) >= ALARM_S / BEAT_S] = 0

        is_new = self._newly_faulty(scores[:, 1:], recent[:, 1:].cumsum(axis=2)[..., -1] / recent.shape[2], is_named)
        likeliest = np.array(CONDITIONS)[chances.argmax(axis=2)]
        is_disputed = is_named & (likeliest != parts["condition"]) & (chances.max(axis=2) > SURE) & (odds[:, 1:] > 0)
        is_new |= self._disputed.add(is_disputed) >= RECONSIDERING_S / BEAT_S
        parts["condition"][is_new], parts["since_s"][is_new], is_named = likeliest[is_new], t_s, is_named | is_new
        alarms = [
            Alarm(int(run), t_s, self.targets[1 + part], Condition(likeliest[run, part]))
            for run, part in np.argwhere(is_new)
        ]
        estimate = (estimates * (parts["condition"][..., None] == CONDITIONS)).sum(axis=2)
        parts["estimate"] = np.where(np.isnan(estimate), parts["estimate"], estimate)

        is_unexplained = ~is_named.any(axis=1)
        alarms += latch(whole, (scores[:, :1] > 1) & is_unexplained[:, None], Condition.SUSPECT, t_s, self.targets)
        is_probed = is_unexplained & self._probe(t_s, is_unexplained & (odds[:, 1:] > SUSPECTED_ODDS).any(axis=1))
        parts["condition"] = np.where(is_named, parts["condition"], Condition.SUSPECT * is_probed[:, None])
        return scores, alarms

    def _newly_faulty(self, scores: np.ndarray, mean_odds: np.ndarray, is_named: np.ndarray) -> np.ndarray:
        """At most one part of each run. All are (runs, parts)."""
        is_explained, is_alarmed = is_named.any(axis=1, keepdims=True), self.health["condition"][:, :1] > 0
        likely = np.where(is_alarmed & ~is_explained, np.nan_to_num(mean_odds) / LIKELY_ODDS, 0)
        merits = np.maximum(scores * ~is_named / np.where(is_explained, SECOND_PART_SCORE, 1), likely)
        return (merits > 1) & (merits == merits.max(axis=1, keepdims=True))

    def _probe(self, t_s: float, is_wanted: np.ndarray) -> np.ndarray:
        """A left aileron stuck down flies like a right one stuck up, so all parts are suspected, for a while."""
        since_s, until_s = self._probing_since_s, self._probing_until_s
        is_rested = t_s > until_s + REST_S * np.nan_to_num((until_s.clip(0) - since_s.clip(0)) / LONGEST_PROBE_S)
        since_s[is_wanted & is_rested] = t_s
        is_extended = is_wanted & (is_rested | (t_s < until_s))
        until_s[is_extended] = np.minimum(t_s + SHORTEST_PROBE_S, since_s[is_extended] + LONGEST_PROBE_S)
        return t_s < until_s
