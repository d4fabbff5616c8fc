"""`ts-mscnn` and its baselines `cnn` and `scnn`: classifiers that name the faulty part.

On an aircraft, `ts-mscnn` is pre-trained (`adaptation`, `isolation`). Here is how they learn from labelled faults.
A left aileron stuck down flies just like a right one stuck up. So an alarm first makes every part suspect, which
has the autopilot probe them, and a part is named only once the classifier is sure of it.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from limphome.core.errors import InputError
from limphome.detectors.detector import Detector
from limphome.detectors.flight.monitor import WindowMonitor, lasting, log_odds, odds_score, threshold_for
from limphome.detectors.flight.pretrained import given
from limphome.detectors.flight.windows import (
    Sampling,
    Windows,
    choose_channels,
    scaled,
    scaling_of,
    without_roll_command,
)
from limphome.detectors.methods.ts_mscnn.adaptation import adapted, pretrained_form
from limphome.detectors.methods.ts_mscnn.isolation import IsolationMonitor
from limphome.detectors.methods.ts_mscnn.paper import paper_protocol as paper_protocol
from limphome.detectors.methods.ts_mscnn.slices import Labelled, axial_first, train_classifier
from limphome.detectors.networks import Network
from limphome.detectors.streaming import Alarm, Recent, latch
from limphome.detectors.training import DOUBTFUL_S, Training, folds, labelled_faulty
from limphome.health import NO_PART, Condition
from limphome.recordings import Recording

JUDGES_RESPONSE = True  # a command serves only to predict the motion, so `evaluate` may show them all
EPOCHS, WINDOW = 10, 12
SURE = 0.95  # of the chance that any part is faulty, which the part named must have
CONFIRMING = 3  # decisions in a row
ISOLATION_S = 8.0  # the longest that parts stay suspect
POSITION_UNIT_RAD = 0.2
VALIDATION_ONE_IN = 5


def fit(
    recordings: Sequence[Recording],
    training: Training,
    *,
    epochs: int | None = None,
    window: int | None = None,
    binary: bool = False,
) -> Detector:
    """`window` is a slice's length in steps of 0.1 s. If `binary`, all faults are one class, and no part is named."""
    if form := pretrained_form(recordings, training, epochs=epochs, window=window, binary=binary or None):
        return adapted(form, recordings, training)
    return _from_scratch(recordings, training, given(epochs, EPOCHS), given(window, WINDOW), binary)


def start(detector: Detector, runs: int) -> WindowMonitor:
    return (IsolationMonitor if "form" in detector.settings else ClassifierMonitor)(detector, runs)


def _from_scratch(
    recordings: Sequence[Recording], training: Training, epochs: int, window: int, binary: bool
) -> Detector:
    parts = {fault.target for each in recordings for fault in each.faults}
    if not parts:
        raise InputError(f"{training.method} is a classifier: it needs recordings with labelled faults.")
    targets = [NO_PART, *([] if binary else sorted(parts - {"", NO_PART}))]
    channels, axial = axial_first(without_roll_command(recordings, choose_channels(recordings, training)))
    sampling = Sampling.suiting(recordings, channels, window)
    steps = [sampling.steps(each) for each in recordings]
    labels = [_labels(each, t_s, targets) for each, (t_s, _) in zip(recordings, steps, strict=True)]
    scaling = scaling_of([values for _, values in steps])
    slices = Windows.within([scaled(values, scaling) for _, values in steps], window)
    owner, classes, positions = (
        np.concatenate([np.append(each, 0) for each in column])[slices.ends]
        for column in ([np.full(len(t_s), at) for at, (t_s, _) in enumerate(steps)], *zip(*labels, strict=True))
    )
    is_held = _held_out(recordings, owner, classes)
    everything = Labelled(slices, classes, positions, 1 + len(targets))
    learnt, validation = (everything.only((is_held == held) & (classes >= 0)) for held in (False, True))
    if not (np.any(learnt.classes > 0) and np.any(learnt.classes == 0) and np.any(validation.classes == 0)):
        raise InputError(f"{training.method} needs both healthy and faulty stretches, longer than {window} steps.")
    graph = train_classifier(training.method, axial, learnt, validation, epochs, training.seed)
    healthy = validation.slices.only(validation.classes == 0)
    odds = np.concatenate([log_odds(Network(graph)(batch)[:, : 1 + len(targets)]) for batch in healthy.batches()])
    held = lasting(odds, CONFIRMING)
    settings = {
        "threshold": max(threshold_for(training, held, sampling.step_s, 0.0), 0.0),
        "conditions": [_condition(recordings, target) for target in targets],
    }
    return sampling.detector(training, targets, settings, arrays=scaling, networks={"classifier": graph})


def _labels(recording: Recording, t_s: np.ndarray, targets: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each step's class, with 0 for healthy and −1 for unsure, and where a simulated faulty surface stands."""
    classes, positions = -labelled_faulty(recording, t_s + DOUBTFUL_S).astype(int), np.full(len(t_s), np.nan)
    for fault in sorted(recording.faults, key=lambda each: -each.onset_s):  # the first fault names the class
        during = labelled_faulty(replace(recording, faults=(fault,)), t_s)
        classes[during] = 1 + targets.index(fault.target if fault.target in targets else NO_PART)
        truth = recording.channels.get(f"true.{fault.target}.position_rad")
        positions[during] = np.interp(t_s[during], truth.t_s, truth.values) / POSITION_UNIT_RAD if truth else 0.0
    return classes, positions


def _held_out(recordings: Sequence[Recording], owner: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Whole groups validate, unless that leaves a class unlearnt: then the end of each of its stretches does."""
    is_held = folds(recordings, VALIDATION_ONE_IN)[owner] == VALIDATION_ONE_IN - 1
    for each in np.unique(classes):
        own = classes == each
        if is_held[own].all() or (each == 0 and not is_held[own].any()):
            for stretch in (np.flatnonzero(own & (owner == at)) for at in np.unique(owner[own])):
                is_held[stretch] = np.arange(len(stretch)) >= len(stretch) * (1 - 1 / VALIDATION_ONE_IN)
    return is_held


def _condition(recordings: Sequence[Recording], target: str) -> str:
    """What to tell the allocator. A label of any other kind does not say what the part still does."""
    kinds = [fault.kind for each in recordings for fault in each.faults if fault.target == target]
    return "stuck" if kinds and all(kind.startswith(("stuck", "dead")) for kind in kinds) else "suspect"


class ClassifierMonitor(WindowMonitor):
    """The first target, which is no part, scores the odds of any fault. Each part has its share of that score."""

    def __init__(self, detector: Detector, runs: int) -> None:
        super().__init__(detector, runs)
        self._network, self._threshold = Network(detector.networks["classifier"]), detector.settings["threshold"]
        self._conditions = [Condition[name.upper()] for name in detector.settings["conditions"]]
        self._recent = Recent(CONFIRMING)
        self._alarm_s = np.full(runs, np.inf)
        self._is_named = np.zeros(runs, bool)

    def describe(self, windows: np.ndarray) -> np.ndarray:
        """Rows of the log odds of a fault, each part's share of that, and each part's position."""
        logits, positions = np.split(self._network(np.nan_to_num(windows)).astype(float), 2, axis=1)
        odds = log_odds(logits)
        rows = np.column_stack(
            [odds, np.exp(logits[:, 1:] - logits[:, :1] - odds[:, None]), positions[:, 1:] * POSITION_UNIT_RAD]
        )
        return np.where(np.isnan(windows).any(axis=(1, 2))[:, None], np.nan, rows)

    def decide(self, t_s: float, evidence: np.ndarray) -> tuple[np.ndarray, list[Alarm]]:
        recent, parts = self._recent.add(evidence), len(self.targets)
        odds, shares = recent[:, 0].min(axis=1), recent[:, 1 : 1 + parts].min(axis=2)
        score = self.alarm_score(evidence, odds)
        is_new = (score > 1) & np.isinf(self._alarm_s)
        self._alarm_s[is_new] = t_s
        is_open = np.isfinite(self._alarm_s) & ~self._is_named
        named = (is_open & (odds > 0))[:, None] & (shares > SURE)
        named[:, 0] = False
        self._is_named |= named.any(axis=1)
        alarms = latch(self.health[:, :1], (is_new & ~self._is_named)[:, None], Condition.SUSPECT, t_s, self.targets)
        is_tested = ~self._is_named & (t_s - self._alarm_s < ISOLATION_S)
        self.health["condition"][is_open, 1:] = Condition.SUSPECT * is_tested[is_open, None]
        for part in np.flatnonzero(named.any(axis=0)):
            alarms += latch(self.health, named & (np.arange(parts) == part), self._conditions[part], t_s, self.targets)
        self.health["estimate"][named] = evidence[:, 1 + parts : 1 + 2 * parts][named]
        return score[:, None] * np.column_stack([np.ones(len(score)), shares[:, 1:]]), alarms

    def alarm_score(self, evidence: np.ndarray, odds: np.ndarray) -> np.ndarray:
        return odds_score(odds, self._threshold)
