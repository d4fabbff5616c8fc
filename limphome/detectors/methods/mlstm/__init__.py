"""`mlstm` and `convlstm` (Alos and Dahrouj): which sensor has an impulse, a drift or a cut.

On an aircraft with all its sensors they are pre-trained. Otherwise they learn from healthy recordings, into which such
faults are put.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from limphome.core.errors import InputError
from limphome.detectors.detector import Detector
from limphome.detectors.evaluation import FigureTable, five_metrics
from limphome.detectors.flight.evidence import EvidenceWindows
from limphome.detectors.flight.monitor import Streaks, WindowMonitor, lasting, log_odds, odds_score, threshold_for
from limphome.detectors.flight.pretrained import form_for, given
from limphome.detectors.flight.windows import Sampling, Windows, choose_channels, healthy_windows, scaled
from limphome.detectors.methods.mlstm.adaptation import CONFIRMING, adapted
from limphome.detectors.methods.mlstm.kinematic_pairs import KinematicPairs
from limphome.detectors.methods.mlstm.sensor_faults import (
    CONTEXT,
    KINDS,
    SENSORS,
    learn_estimates,
    sensors_of,
    with_faults,
)
from limphome.detectors.networks import Network
from limphome.detectors.streaming import Alarm, Recent, latch
from limphome.detectors.training import Training
from limphome.health import Condition
from limphome.recordings import Recording

WINDOW = 26  # 25 changes
BATCH, BATCHES_AN_EPOCH, EPOCHS = 64, 100, 8
VALIDATION_WINDOWS, TEST_WINDOWS = 1000, 6000
CLEARED_ODDS, CLEARING = -1.0, 8  # log odds, under which so many decisions in a row withdraw an alarm


class Lessons:
    """Healthy windows to learn from and to hold out, and the means to spoil them."""

    def __init__(self, recordings: Sequence[Recording], training: Training) -> None:
        channels = choose_channels(recordings, training, (*SENSORS, *CONTEXT))
        sensors = sensors_of(channels)
        if not sensors:
            raise InputError(f"{training.method} watches sensors, and {', '.join(channels)} are commands or estimates.")
        self.sensors = list(sensors.values())
        self.sampling = Sampling.suiting(recordings, list(dict.fromkeys([*sensors, *channels])), WINDOW)
        self.scaling, self.learnt, self.held_out = healthy_windows(recordings, self.sampling)
        self.estimates = learn_estimates(self.learnt, self.sensors)

    def spoilt(self, windows: Windows, count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        zeros = scaled(np.zeros((len(self.sampling.channels), 1)), self.scaling)
        return with_faults(windows.draw(random, count), self.sensors, self.estimates, zeros, random)

    def teach(self, method: str, validation: Windows, epochs: int, seed: int) -> bytes:
        from limphome.detectors.learning import train_network  # isort: skip  # first, as it tells how to get PyTorch
        from limphome.detectors.methods.mlstm.networks import NETWORKS, Pairs, loss

        def epoch(random: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
            return (self.spoilt(self.learnt, BATCH, random) for _ in range(BATCHES_AN_EPOCH))

        checked = self.spoilt(validation, VALIDATION_WINDOWS, np.random.default_rng(seed + 1))
        return train_network(
            lambda: NETWORKS[method](Pairs(self.estimates, WINDOW)), epoch, checked, loss, epochs, seed, annealed=True
        )


def fit(recordings: Sequence[Recording], training: Training, *, epochs: int | None = None) -> Detector:
    if form := form_for(recordings, training, epochs=epochs):
        return adapted(form, recordings, training)
    lessons = Lessons(recordings, training)
    graph = lessons.teach(training.method, lessons.held_out, given(epochs, EPOCHS), training.seed)
    odds = np.concatenate([log_odds(Network(graph)(batch)) for batch in lessons.held_out.batches()])
    held = lasting(odds, CONFIRMING).max(axis=1)
    threshold = max(threshold_for(training, held, lessons.sampling.step_s, 0.0), 0.0)
    return lessons.sampling.detector(
        training,
        list(dict.fromkeys(lessons.sensors)),
        {"threshold": threshold, "sensors": lessons.sensors},
        arrays=lessons.scaling,
        networks={"labeller": graph},
    )


class SensorMonitor(WindowMonitor):
    """One sensor's fault upsets the estimates of others, so only the sensor with the highest score is named."""

    def __init__(self, detector: Detector, runs: int) -> None:
        pairs = KinematicPairs(detector, runs) if "form" in detector.settings else None
        super().__init__(detector, runs, EvidenceWindows(detector, runs, pairs) if pairs else None)
        self._network = Network(detector.networks["labeller"])
        self._threshold = np.array(detector.settings["threshold"], float)  # one, or one for each monitored channel
        self._owns = np.array(detector.settings["sensors"]) == np.array(self.targets)[:, None]
        self._recent, self._calm = Recent(CONFIRMING), Streaks()

    def describe(self, windows: np.ndarray) -> np.ndarray:
        """The logits. Where every channel is missing, the log has a gap, and that tells nothing of any sensor."""
        is_gap = np.isnan(windows).all(axis=1).any(axis=1)
        return np.where(is_gap[:, None, None], np.nan, self._network(windows))

    def decide(self, t_s: float, evidence: np.ndarray) -> tuple[np.ndarray, list[Alarm]]:
        logits = evidence.reshape(len(evidence), -1, len(KINDS))
        odds = self._recent.add(log_odds(logits)).min(axis=2)
        scores = (odds_score(odds, self._threshold)[:, None] * self._owns).max(axis=2)
        found = (scores > 1) & (scores == scores.max(axis=1, keepdims=True))
        kinds = logits[np.arange(len(odds)), odds.argmax(axis=1), 1:].argmax(axis=1) + 1
        is_clear = ((odds[:, None] < CLEARED_ODDS) | ~self._owns).all(axis=2)
        self.health[self._calm.add(is_clear) >= CLEARING] = 0
        alarms = latch(self.health, found, Condition.FAILED, t_s, self.targets)
        return scores, [alarm._replace(kind=KINDS[kinds[alarm.run]]) for alarm in alarms]


start = SensorMonitor


def paper_protocol(recordings: Sequence[Recording], seed: int) -> FigureTable:
    """The paper's four metrics for both networks, on faults put into held-out healthy flight."""
    lessons = Lessons(recordings, Training("mlstm", (), 1.0, "paper", seed, ""))
    windows, kinds = lessons.spoilt(lessons.held_out, TEST_WINDOWS, np.random.default_rng(seed + 2))
    rows = []
    for method in ("mlstm", "convlstm"):
        answers = Network(lessons.teach(method, lessons.learnt, EPOCHS, seed))(windows).argmax(axis=2)
        for number, kind in list(enumerate(KINDS))[1:]:
            said, true = answers == number, kinds == number
            counts = [np.sum(each) for each in (said & true, said & ~true, ~said & true, ~said & ~true)]
            figures = five_metrics(*counts)
            rows.append([method, kind, figures["recall"], np.mean(said[~true]), figures["precision"], figures["f1"]])
    header = ["Method", "Fault", "Detection rate", "False-alarm rate", "Precision", "F-score"]
    return FigureTable("Made-up sensor faults", header, rows, ["Each channel of each window counts once."])
