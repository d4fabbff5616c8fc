"""`cae-svdd` and its baselines `svdd`, `ae` and, on flight channels, `lstm-ae`. They find a fault, and name no part.

A convolutional autoencoder rebuilds each window, and a sphere with the 0/1 loss bounds its healthy residuals.
"""

from collections.abc import Sequence

import numpy as np

from limphome.core.errors import InputError
from limphome.detectors.detector import Detector
from limphome.detectors.flight.monitor import WindowMonitor, lasting, three_sigma, threshold_for
from limphome.detectors.flight.windows import Sampling, Windows, choose_channels, healthy_windows
from limphome.detectors.methods.cae_svdd.novelty import Novelty, train_residuals, whitening_of
from limphome.detectors.methods.cae_svdd.paper import paper_protocol as paper_protocol
from limphome.detectors.methods.cae_svdd.svdd import HINGE_POINTS, hinge_svdd, mean_distance, zero_one_svdd
from limphome.detectors.streaming import Alarm, Recent, latch
from limphome.detectors.training import Training
from limphome.health import NO_PART, Condition
from limphome.recordings import Recording

CONFIRMING = 10  # decisions in a row, which a gust seldom lasts
WIDTH = 2.0  # of the kernel, in mean distances
COSTS = {"cae-svdd": 5.0, "svdd": 20.0}  # C × n


def fit(
    recordings: Sequence[Recording], training: Training, *, epochs: int = 15, window: int = 25, stride: int = 1
) -> Detector:
    """`window` is in steps of 0.1 s, and `stride` the steps between the windows that are learnt from."""
    if stride < 1:
        raise InputError(f"The stride must be 1 or more, not {stride}.")
    sampling = Sampling.suiting(recordings, choose_channels(recordings, training), window)
    scaling, learnt, held_out = healthy_windows(recordings, sampling)
    novelty = _learn(training, learnt.only(slice(None, None, stride)), held_out, epochs)
    healthy = np.concatenate([novelty(batch) for batch in held_out.batches()])
    papers = float(novelty.sphere.radius) if novelty.sphere else three_sigma(healthy)
    confirming = 1 if training.threshold == "paper" else CONFIRMING
    threshold = threshold_for(training, lasting(healthy, confirming), sampling.step_s, papers)
    return sampling.detector(
        training,
        [NO_PART],
        {"threshold": threshold, "confirming": confirming},
        arrays=scaling | novelty.arrays(),
        networks={"residuals": novelty.graph} if novelty.graph else {},
    )


def _learn(training: Training, learnt: Windows, held_out: Windows, epochs: int) -> Novelty:
    if training.method == "svdd":
        rows = Novelty().features(learnt.array(HINGE_POINTS))
        return Novelty(sphere=hinge_svdd(rows, WIDTH * mean_distance(rows), COSTS[training.method]))
    novelty = train_residuals(training.method, learnt, held_out, epochs, training.seed)
    if training.method != "cae-svdd":
        return novelty
    residuals = novelty.all_features(learnt)
    whitening = whitening_of(residuals)
    rows = residuals @ whitening.T
    return Novelty(novelty.graph, whitening, zero_one_svdd(rows, WIDTH * mean_distance(rows), COSTS[training.method]))


class NoveltyMonitor(WindowMonitor):
    def __init__(self, detector: Detector, runs: int) -> None:
        super().__init__(detector, runs)
        self._novelty, self._threshold = Novelty.of(detector), detector.settings["threshold"]
        self._recent = Recent(detector.settings["confirming"])
        self._novelty(np.zeros((1, len(detector.channels), detector.settings["window"]), np.float32))  # loads it now

    def describe(self, windows: np.ndarray) -> np.ndarray:
        return self._novelty(windows)[:, None] / self._threshold

    def decide(self, t_s: float, evidence: np.ndarray) -> tuple[np.ndarray, list[Alarm]]:
        scores = self._recent.add(evidence).min(axis=2)
        return scores, latch(self.health, scores > 1, Condition.SUSPECT, t_s, self.targets)


start = NoveltyMonitor
