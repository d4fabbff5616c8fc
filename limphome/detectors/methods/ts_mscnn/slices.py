"""Training a classifier of timestamp slices, with the classes balanced."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from limphome.detectors.flight.windows import Windows

BATCH, BATCHES_AN_EPOCH = 128, 100
VALIDATION_SLICES = 4000
_TRIPLES = (("x", "y", "z"), ("roll", "pitch", "yaw"), ("north", "east", "down"))


class Labelled(NamedTuple):
    """Slices, the number of each one's class, and where its faulty part stands, or NaN if that is unknown."""

    slices: Windows
    classes: np.ndarray
    positions: np.ndarray
    class_count: int

    def only(self, chosen: np.ndarray) -> "Labelled":
        return Labelled(self.slices.only(chosen), self.classes[chosen], self.positions[chosen], self.class_count)


def axial_first(channels: Sequence[str]) -> tuple[list[str], int]:
    """The channels with the three-axis quantities (the paper's POS data) first, and how many those are."""
    axial: list[str] = []
    for name in channels:
        for triple in _TRIPLES:
            axes = [re.sub(rf"(?<![a-z]){triple[0]}(?![a-z])", axis, name) for axis in triple]
            if len(set(axes) & set(channels) - set(axial)) == 3:
                axial += axes
    return axial + [name for name in channels if name not in axial], len(axial)


def train_classifier(
    method: str, axial: int, learnt: Labelled, validation: Labelled, epochs: int, seed: int, balance: float = 1.0
) -> bytes:
    """A network that gives a logit for each class, and then a position for each.

    Each batch is down-sampled afresh, so no slice is lost to it. With `balance` 1 the classes are equally
    common in it. The loss allows for that, so the logits stay true to the classes' real shares.
    """
    from limphome.detectors.learning import train_network  # isort: skip  # first, as it tells how to get PyTorch
    from limphome.detectors.methods.ts_mscnn.networks import SliceNetwork, loss

    counts = np.maximum(np.bincount(learnt.classes, minlength=learnt.class_count), 1)
    weights = counts.astype(float) ** -balance
    chances = weights[learnt.classes] / weights[learnt.classes].sum()

    def batch(part: Labelled, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        truth = np.column_stack([part.classes, part.positions, np.tile(offsets, (len(part.classes), 1))])
        return part.slices.array(), truth.astype(np.float32)

    def epoch(random: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        drawn = random.choice(len(chances), (BATCHES_AN_EPOCH, BATCH), p=chances)
        return (batch(learnt.only(each), np.log(weights)) for each in drawn)

    checked = validation.only(np.random.default_rng(seed).permutation(len(validation.classes))[:VALIDATION_SLICES])
    return train_network(
        lambda: SliceNetwork(method, len(learnt.slices.series), axial, learnt.slices.length, 2 * len(counts)),
        epoch,
        batch(checked, np.zeros(len(counts))),
        loss,
        epochs,
        seed,
        annealed=True,
    )
