"""Training a network with PyTorch, seeded and stopped early, and exporting it. Needs the `train` extra."""

import copy
import io
import logging
import math
import warnings
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import numpy as np

from limphome.errors import InputError, import_extra
from limphome.output import progress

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


def train_network(
    build: Callable[[], torch.nn.Module],
    epoch: Callable[[np.random.Generator], Iterable[Batch]],
    validation: Batch,
    loss: Callable[..., torch.Tensor],
    epochs: int,
    seed: int,
) -> bytes:
    """Train on the batches of each `epoch`, and return as ONNX the network that did best on `validation`."""
    if epochs < 1:
        raise InputError(f"Training needs at least one epoch, not {epochs}.")
    random = np.random.default_rng(seed)
    with torch.random.fork_rng(devices=[]), progress("Training", epochs) as advance:
        torch.manual_seed(seed)
        network = build()
        optimiser = torch.optim.Adam(network.parameters(), LEARNING_RATE)

        def loss_on(batch: Batch) -> torch.Tensor:
            return loss(network(torch.from_numpy(batch[0])), torch.from_numpy(batch[1]))

        best, best_loss, stale = network, math.inf, 0
        for number in range(1, epochs + 1):
            network.train()
            for batch in epoch(random):
                optimiser.zero_grad()
                loss_on(batch).backward()
                torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
                optimiser.step()
            network.eval()
            with torch.no_grad():
                validation_loss = float(loss_on(validation))
            if not math.isfinite(validation_loss):
                raise InputError("Training diverged. Check the recordings for values far out of range.")
            log.info("Epoch %d of at most %d: validation loss %.4g", number, epochs, validation_loss)
            advance(1)
            stale = 0 if validation_loss < (1 - LEAST_GAIN) * best_loss else stale + 1
            if validation_loss < best_loss:
                best, best_loss = copy.deepcopy(network), validation_loss
            if stale == PATIENCE:
                break
    return to_onnx(best, validation[0][:1])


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
