"""How new a window is to a model of healthy flight: a network's residuals, a sphere, or one after the other."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from limphome.detectors.detector import Detector
from limphome.detectors.flight.monitor import Streaks, WindowMonitor, WindowSource
from limphome.detectors.flight.windows import Windows
from limphome.detectors.methods.cae_svdd.svdd import Sphere, mean_distance, zero_one_svdd
from limphome.detectors.networks import Network
from limphome.detectors.streaming import Alarm, Recent, latch
from limphome.health import Condition

BATCH, BATCHES_AN_EPOCH = 32, 100
VALIDATION_WINDOWS = 1000
WIDTH = 2.0  # of the kernel, in mean distances
ZERO_ONE_COST = 5.0  # C × n
CALM_DECISIONS = 20  # in a row under the threshold, after which an alarm is withdrawn


@dataclass(frozen=True)
class Novelty:
    """`whitening` decorrelates the residuals for the sphere, since rough air raises them all together."""

    graph: bytes = b""
    whitening: np.ndarray | None = None
    sphere: Sphere | None = None

    def features(self, windows: np.ndarray) -> np.ndarray:
        """Each channel's RMS residual or, with no network, the window itself."""
        if not self.graph:
            return windows.reshape(len(windows), -1)
        residuals = np.sqrt(Network(self.graph)(windows))
        # Unlike a matrix product, einsum sums in one order whatever the batch.
        return residuals if self.whitening is None else np.einsum("rj,ij->ri", residuals.astype(float), self.whitening)

    def all_features(self, windows: Windows) -> np.ndarray:
        return np.concatenate([self.features(batch) for batch in windows.batches()])

    def __call__(self, windows: np.ndarray) -> np.ndarray:
        """A score for each window, or NaN if it lacks a sample."""
        features = self.features(windows)
        scores = self.sphere.distances(features) if self.sphere else mean_square(features)
        return np.where(np.isnan(windows).any(axis=(1, 2)), np.nan, scores)

    def bounded(self, healthy: Windows) -> "Novelty":
        """With the least sphere around the residuals of these windows."""
        residuals = self.all_features(healthy)
        whitening = whitening_of(residuals)
        rows = residuals @ whitening.T
        return Novelty(self.graph, whitening, zero_one_svdd(rows, WIDTH * mean_distance(rows), ZERO_ONE_COST))

    def arrays(self) -> dict[str, np.ndarray]:
        parts = {"whitening": self.whitening} | (self.sphere._asdict() if self.sphere else {})
        return {name: np.array(value, order="C") for name, value in parts.items() if value is not None}

    @classmethod
    def of(cls, detector: Detector) -> "Novelty":
        arrays = detector.arrays
        sphere = Sphere._make(arrays[name][()] for name in Sphere._fields) if "svdd" in detector.method else None
        if sphere and (
            sphere.points.ndim != 2
            or sphere.weights.shape != sphere.points.shape[:1]
            or arrays["width"].ndim
            or arrays["radius"].ndim
        ):
            raise ValueError("the arrays of its sphere do not match")
        graph = b"" if detector.method == "svdd" else detector.networks["residuals"]
        return cls(graph, arrays["whitening"] if graph and sphere else None, sphere)


class NoveltyMonitor(WindowMonitor):
    def __init__(self, detector: Detector, runs: int, stream: WindowSource | None = None) -> None:
        super().__init__(detector, runs, stream)
        self._novelty, self._threshold = Novelty.of(detector), detector.settings["threshold"]
        self._recent, self._calm = Recent(detector.settings["confirming"]), Streaks()
        if self._novelty.graph:
            Network(self._novelty.graph)  # loads it now

    def describe(self, windows: np.ndarray) -> np.ndarray:
        return self._novelty(windows)[:, None] / self._threshold

    def decide(self, t_s: float, evidence: np.ndarray) -> tuple[np.ndarray, list[Alarm]]:
        scores = self._recent.add(evidence).min(axis=2)
        self.health[self._calm.add(scores <= 1) >= CALM_DECISIONS] = 0
        return scores, latch(self.health, scores > 1, Condition.SUSPECT, t_s, self.targets)


def mean_square(features: np.ndarray) -> np.ndarray:
    return np.square(features, dtype=float).mean(axis=1)


def whitening_of(rows: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(rows.T)))
    return np.ascontiguousarray((axes / np.sqrt(variances + 1e-3 * variances.mean() + 1e-12)).T)


def train_residuals(method: str, learnt: Windows, validation: Windows, epochs: int, seed: int) -> Novelty:
    """Train the method's network on healthy windows, by Eq. 15."""
    from limphome.detectors.learning import train_network  # isort: skip  # first, as it tells how to get PyTorch
    from limphome.detectors.methods.cae_svdd.autoencoders import NETWORKS

    def epoch(random: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return ((learnt.draw(random, BATCH), np.empty(0)) for _ in range(BATCHES_AN_EPOCH))

    graph = train_network(
        lambda: NETWORKS[method](len(learnt.series), learnt.length),
        epoch,
        (validation.array(VALIDATION_WINDOWS), np.empty(0)),
        lambda squared_residuals, _: squared_residuals.mean(),
        epochs,
        seed,
        annealed=True,
    )
    return Novelty(graph)
