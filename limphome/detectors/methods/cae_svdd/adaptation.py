"""`cae-svdd` on residuals: pre-training its autoencoder, and drawing the sphere around a user's healthy flight."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from limphome.detectors import thresholds
from limphome.detectors.detector import Detector
from limphome.detectors.flight.equations import Form
from limphome.detectors.flight.evidence import BEAT_S, TIMES_S, WINDOW, Reader, ResponseEvidence, equation_rows, form_of
from limphome.detectors.flight.monitor import threshold_for
from limphome.detectors.flight.pretrained import calibrated, healthy_evidence, network_path
from limphome.detectors.flight.windows import Windows
from limphome.detectors.methods.cae_svdd.novelty import Novelty
from limphome.detectors.training import Training
from limphome.health import NO_PART
from limphome.recordings import Recording

MOST_HEALTHY_S, MOST_POINTS = 4 * 3600.0, 8000
SCORED_BEATS = 3
SUSPICIONS_PER_HOUR = 30.0  # in healthy flight, each of which has a pair ask its classifier
BATCH, BATCHES_AN_EPOCH, FAULTY_SHARE = 128, 100, 0.25


def novelty_rows(detector: Detector) -> list[int]:
    """Those of the equations' evidence that it reads. A mild fault takes longer to show without servo commands."""
    form, (quick, medium, slow) = form_of(detector), TIMES_S
    wanted = {("offset", name, time_s) for name in form.equations for time_s in (quick, medium)}
    if form.name == "servo":
        wanted |= {("authority", name, medium) for name in form.equations}
    else:
        wanted |= {
            ("authority", "roll", medium),
            ("authority", "roll", slow),
            ("authority", "pitch", medium),
            ("fx", "", 0.0),
        }
    return [at for at, row in enumerate(equation_rows(form)) if row in wanted]


def novelty_evidence(detector: Detector, runs: int) -> Reader:
    read, rows = ResponseEvidence(detector, runs), novelty_rows(detector)
    return lambda samples: read(samples)[:, rows]


def adapted(form: Form, recordings: Sequence[Recording], training: Training) -> Detector:
    detector = calibrated(form, recordings, training, WINDOW)
    healthy = healthy_evidence(detector, novelty_evidence, recordings, MOST_HEALTHY_S)
    novelty = Novelty(network_path(training.method, form.name).read_bytes())
    novelty = novelty.bounded(healthy.only(slice(None, None, len(healthy) // MOST_POINTS + 1)))
    scores = np.concatenate([novelty(batch) for batch in healthy.batches()])
    arrays = novelty.arrays()
    threshold = threshold_for(training, scores, BEAT_S, float(arrays["radius"]), is_bounded=True)
    suspicion = min(threshold, thresholds.for_false_alarm_rate(scores, BEAT_S, SUSPICIONS_PER_HOUR))
    return replace(
        detector,
        targets=(NO_PART,),
        settings=detector.settings | {"threshold": threshold, "suspicion": suspicion, "confirming": 1},
        arrays=detector.arrays | arrays,
        networks={"residuals": novelty.graph},
    )


def pretrain(flights: Sequence[tuple[np.ndarray, np.ndarray]], epochs: int, seed: int) -> bytes:
    """From each flight's evidence (rows, beats), and whether each beat is faulty, or -1 for a
    faulty beat at which no window is to end.

    The loss is Eq. 15's, but the window to be rebuilt has zeros, which are what healthy flight expects, from the onset
    on. So rare healthy events are rebuilt, and what is left over is the fault.
    """
    from limphome.detectors.learning import torch, train_network  # isort: skip  # first, as it tells how to get PyTorch
    from limphome.detectors.methods.cae_svdd.autoencoders import LatestResiduals, Restorer

    windows = Windows.within([np.vstack([rows, faulty]).astype(np.float32) for rows, faulty in flights], WINDOW)
    windows = windows.only(windows.series[-1, windows.ends] >= 0)
    is_faulty = windows.series[-1, windows.ends] > 0
    sizes = 1 + np.square(windows.series[:-1, windows.ends]).sum(axis=0)  # healthy windows count more if they are odd
    chances = np.where(
        is_faulty, FAULTY_SHARE / is_faulty.sum(), (1 - FAULTY_SHARE) * sizes / sizes[~is_faulty].sum()
    ).astype(float)

    def draw(random: np.random.Generator, *shape: int) -> np.ndarray:
        return random.choice(len(chances), shape, p=chances / chances.sum())

    def batch(chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows, faulty = np.split(windows.only(chosen).array(), [-1], axis=1)
        return np.ascontiguousarray(rows), rows * (faulty == 0)

    def epoch(random: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return map(batch, draw(random, BATCHES_AN_EPOCH, BATCH))

    return train_network(
        lambda: Restorer(len(windows.series) - 1, WINDOW),
        epoch,
        batch(draw(np.random.default_rng(seed + 1), 4000)),
        torch.nn.functional.mse_loss,
        epochs,
        seed,
        annealed=True,
        exported=lambda restorer: LatestResiduals(restorer, SCORED_BEATS),
    )
