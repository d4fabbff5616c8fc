"""`cae-svdd` and its baselines `svdd`, `ae` and, on flight channels, `lstm-ae`. They find a fault, and name no part.

A convolutional autoencoder rebuilds each window, and a sphere with the 0/1 loss bounds its healthy residuals. On an
aircraft, `cae-svdd` is pre-trained (`adaptation`). Otherwise it learns from the channels themselves, as baselines do.
"""

from collections.abc import Sequence

import numpy as np

from limphome.core.errors import InputError
from limphome.detectors.detector import Detector
from limphome.detectors.flight.evidence import EvidenceWindows
from limphome.detectors.flight.monitor import lasting, three_sigma, threshold_for
from limphome.detectors.flight.pretrained import form_for, given
from limphome.detectors.flight.windows import Sampling, Windows, choose_channels, healthy_windows, without_roll_command
from limphome.detectors.methods.cae_svdd.adaptation import adapted, novelty_evidence
from limphome.detectors.methods.cae_svdd.novelty import WIDTH, Novelty, NoveltyMonitor, train_residuals
from limphome.detectors.methods.cae_svdd.paper import paper_protocol as paper_protocol
from limphome.detectors.methods.cae_svdd.svdd import HINGE_POINTS, hinge_svdd, mean_distance
from limphome.detectors.training import Training
from limphome.health import NO_PART
from limphome.recordings import Recording

JUDGES_RESPONSE = True  # a command serves only to predict the motion, so `evaluate` may show them all
EPOCHS, WINDOW = 15, 25
CONFIRMING = 10  # decisions in a row, which a gust seldom lasts
HINGE_COST = 20.0  # C × n


def fit(
    recordings: Sequence[Recording],
    training: Training,
    *,
    epochs: int | None = None,
    window: int | None = None,
    stride: int | None = None,
) -> Detector:
    """`window` is in steps of 0.1 s, and `stride` the steps between the windows that are learnt from."""
    if form := form_for(recordings, training, epochs=epochs, window=window, stride=stride):
        return adapted(form, recordings, training)
    return _from_scratch(recordings, training, given(epochs, EPOCHS), given(window, WINDOW), given(stride, 1))


def _from_scratch(
    recordings: Sequence[Recording], training: Training, epochs: int, window: int, stride: int
) -> Detector:
    if stride < 1:
        raise InputError(f"The stride must be 1 or more, not {stride}.")
    channels = without_roll_command(recordings, choose_channels(recordings, training))
    sampling = Sampling.suiting(recordings, channels, window)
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
        return Novelty(sphere=hinge_svdd(rows, WIDTH * mean_distance(rows), HINGE_COST))
    novelty = train_residuals(training.method, learnt, held_out, epochs, training.seed)
    return novelty.bounded(learnt) if training.method == "cae-svdd" else novelty


def start(detector: Detector, runs: int) -> NoveltyMonitor:
    if "form" not in detector.settings:
        return NoveltyMonitor(detector, runs)
    return NoveltyMonitor(detector, runs, EvidenceWindows(detector, runs, novelty_evidence(detector, runs)))
