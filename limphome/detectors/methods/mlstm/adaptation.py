"""`mlstm` and `convlstm` on kinematic residuals: pre-training them, and setting their threshold on a user's flight."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from limphome.detectors.detector import Detector
from limphome.detectors.flight.equations import Form
from limphome.detectors.flight.monitor import lasting, log_odds
from limphome.detectors.flight.pretrained import calibrated, healthy_evidence, network_path, odds_thresholds
from limphome.detectors.flight.windows import Windows
from limphome.detectors.methods.mlstm.kinematic_pairs import PAIRS, WINDOW, KinematicPairs, usual_readings
from limphome.detectors.methods.mlstm.sensor_faults import KINDS
from limphome.detectors.networks import Network
from limphome.detectors.training import Training, healthy_samples
from limphome.recordings import Recording

CONFIRMING = 3  # decisions in a row
MOST_HEALTHY_S = 2 * 3600.0
LEAST_ODDS = 3.0
BATCH, BATCHES_AN_EPOCH = 128, 100
BALANCE, RARE_WINDOWS = 0.35, 3000  # how far faults are drawn alike, and the count under which none is favoured more


def with_scaling(form: Form, recordings: Sequence[Recording], training: Training) -> Detector:
    """All that `KinematicPairs` needs."""
    detector = calibrated(form, recordings, training, WINDOW)
    flights = [healthy_samples(each, detector.channels, detector.units, detector.rate_hz) for each in recordings]
    return replace(detector, arrays=detector.arrays | usual_readings(flights, detector.rate_hz))


def adapted(form: Form, recordings: Sequence[Recording], training: Training) -> Detector:
    detector, graph = with_scaling(form, recordings, training), network_path(training.method, form.name).read_bytes()
    healthy = healthy_evidence(detector, KinematicPairs, recordings, MOST_HEALTHY_S)
    odds = np.concatenate([log_odds(Network(graph)(batch)) for batch in healthy.batches()])
    threshold, sensors = odds_thresholds(training, lasting(odds, CONFIRMING), LEAST_ODDS), [each for each, _ in PAIRS]
    return replace(
        detector,
        targets=tuple(dict.fromkeys(sensors)),
        settings=detector.settings | {"threshold": threshold, "sensors": sensors},
        networks={"labeller": graph},
    )


def pretrain(method: str, flights: Sequence[tuple[np.ndarray, np.ndarray]], epochs: int, seed: int) -> bytes:
    """From each flight's pairs (rows, beats), and the number of each pair's kind of fault (pairs, beats)."""
    from limphome.detectors.learning import train_network  # isort: skip  # first, as it tells how to get PyTorch
    from limphome.detectors.methods.mlstm.networks import NETWORKS, GivenPairs, loss

    windows = Windows.within([pairs for pairs, _ in flights], WINDOW)
    kinds = np.hstack([np.pad(each, [(0, 0), (0, 1)]) for _, each in flights]).T
    codes = kinds[windows.ends] @ len(KINDS) ** np.arange(len(PAIRS))  # one for each combination of faults
    _, case, counts = np.unique(codes, return_inverse=True, return_counts=True)
    chances = np.maximum(counts, RARE_WINDOWS)[case] ** -BALANCE

    def draw(random: np.random.Generator, *shape: int) -> np.ndarray:
        return random.choice(len(chances), shape, p=chances / chances.sum())

    def batch(chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        drawn = windows.only(chosen)
        return drawn.array(), kinds[drawn.ends]

    def epoch(random: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return map(batch, draw(random, BATCHES_AN_EPOCH, BATCH))

    checked = batch(draw(np.random.default_rng(seed + 1), 3000))
    return train_network(
        lambda: NETWORKS[method](GivenPairs(len(PAIRS), WINDOW)), epoch, checked, loss, epochs, seed, annealed=True
    )
