"""Training a network with PyTorch, seeded and stopped early, and exporting it. Needs the `train` extra."""

import copy
import io
import logging
import math
import warnings
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import numpy as np

from limphome.core.errors import InputError, import_extra
from limphome.core.output import progress

if TYPE_CHECKING:
    import torch
else:
    torch = import_extra("torch", "train")
    import_extra("onnx", "train")

log = logging.getLogger(__name__)

LEARNING_RATE = 3e-3
PATIENCE = 3  # epochs without gain
LEAST_GAIN = 0.02

Batch = tuple[np.ndarray, np.ndarray]  # inputs, and what the network should answer


class Adam:
    """Kingma and Ba's, with the gradient's norm cut to 1. Those of torch.optim take 1.5 s to import their compiler."""

    def __init__(self, network: torch.nn.Module) -> None:
        self.rate, self._steps = LEARNING_RATE, 0
        self._parameters = [each for each in network.parameters() if each.requires_grad]
        self._sizes = [each.numel() for each in self._parameters]
        self._mean, self._square = torch.zeros(2, sum(self._sizes))

    @torch.no_grad()
    def step(self) -> None:
        """Follow the gradients, and clear them."""
        gradient = torch.cat([(0 * each if each.grad is None else each.grad).ravel() for each in self._parameters])
        gradient /= gradient.norm().clamp(min=1)
        self._steps += 1
        self._mean.lerp_(gradient, 0.1)
        self._square.lerp_(gradient * gradient, 0.001)
        changes = self._mean / ((self._square / (1 - 0.999**self._steps)).sqrt() + 1e-8)
        for parameter, change in zip(self._parameters, changes.split(self._sizes), strict=True):
            parameter.sub_(change.view_as(parameter), alpha=self.rate / (1 - 0.9**self._steps))
            parameter.grad = None


def train_network(
    build: Callable[[], torch.nn.Module],
    epoch: Callable[[np.random.Generator], Iterable[Batch]],
    validation: Batch,
    loss: Callable[..., torch.Tensor],
    epochs: int,
    seed: int,
    annealed: bool = False,
    exported: Callable[[torch.nn.Module], torch.nn.Module] = lambda network: network,
) -> bytes:
    """Train on the batches of each `epoch`, and return as ONNX the network that did best on `validation`.

    If `annealed`, the learning rate falls to nothing over the epochs. The gain then comes late, so any gain
    counts, and training waits for it through half of the epochs. `exported` gives what is saved of the network.
    """
    if epochs < 1:
        raise InputError(f"Training needs at least one epoch, not {epochs}.")
    random = np.random.default_rng(seed)
    with torch.random.fork_rng(devices=[]), progress("Training", epochs) as advance:
        torch.manual_seed(seed)
        network = build()
        optimiser = Adam(network)

        def loss_on(batch: Batch) -> torch.Tensor:
            return loss(network(torch.from_numpy(batch[0])), torch.from_numpy(batch[1]))

        least_gain, patience = (0.0, max(PATIENCE, epochs // 2)) if annealed else (LEAST_GAIN, PATIENCE)
        best, best_loss, stale = network, math.inf, 0
        for number in range(1, epochs + 1):
            if annealed:
                optimiser.rate = LEARNING_RATE * (1 + math.cos(math.pi * (number - 1) / epochs))
            network.train()
            for batch in epoch(random):
                loss_on(batch).backward()
                optimiser.step()
            network.eval()
            with torch.no_grad():
                validation_loss = float(loss_on(validation))
            if not math.isfinite(validation_loss):
                raise InputError("Training diverged. Check the recordings for values far out of range.")
            log.info("Epoch %d of at most %d: validation loss %.4g", number, epochs, validation_loss)
            advance(1)
            stale = 0 if validation_loss < (1 - least_gain) * best_loss else stale + 1
            if validation_loss < best_loss:
                best, best_loss = copy.deepcopy(network), validation_loss
            if stale == patience:
                break
    return to_onnx(exported(best), validation[0][:1])


def last_axis_mean(values: torch.Tensor) -> torch.Tensor:
    """As a product, since the order in which ONNX Runtime's own mean adds up depends on the batch."""
    count = int(values.shape[-1])
    return (values @ torch.full((count, 1), 1 / count))[..., 0]


def to_onnx(network: torch.nn.Module, example: np.ndarray) -> bytes:
    """The graph that `networks.Network` runs."""
    graph = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about the tracing exporter, which needs no further package
        torch.onnx.export(
            network,
            (torch.from_numpy(example),),
            graph,  # type: ignore[arg-type]
            input_names=["input"],
            output_names=["output"],
            dynamic_axes={"input": {0: "batch"}, "output": {0: "batch"}},
            dynamo=False,
        )
    return graph.getvalue()
