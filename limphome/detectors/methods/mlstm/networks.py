"""The networks of Alos and Dahrouj. Each takes scaled windows, with the monitored channels first, and gives the
logits (batch, monitored, kinds) of each of those being sound, or having an impulse, a drift or a cut.
"""

import numpy as np
import torch
from torch import nn

from limphome.detectors.learning import last_axis_mean
from limphome.detectors.methods.mlstm.sensor_faults import KINDS, MISSING, Estimates

SAMPLES_A_STEP = 5  # each element of the recurrent input holds a sample and those just before it
HIDDEN = 16


class Pairs(nn.Module):
    """A channel's pair is its change, and its gap from what the other sensors imply: (batch, steps, monitored, 2n)."""

    def __init__(self, estimates: Estimates, window: int) -> None:
        super().__init__()
        self.weights, self.offsets, self.usual_change, self.usual_gap = (
            torch.from_numpy(np.asarray(each, np.float32)) for each in estimates
        )
        self.monitored, self.steps = len(self.offsets), (window - 1) // SAMPLES_A_STEP

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        is_missing = windows.isnan()
        values = torch.where(is_missing, torch.zeros_like(windows), windows)
        changes, values = values[:, :, 1:] - values[:, :, :-1], values[:, :, 1:]
        gaps = values[:, : self.monitored] - self.weights @ torch.cat([values, changes], 1) - self.offsets
        pairs = torch.stack([changes[:, : self.monitored] / self.usual_change, gaps / self.usual_gap], 2)
        pairs = pairs.sign() * (1 + pairs.abs()).log().clamp(max=6.0)
        pairs = torch.where(is_missing[:, : self.monitored, None, 1:], torch.full_like(pairs, MISSING), pairs)
        return _in_steps(pairs, self.monitored, self.steps)


class GivenPairs(nn.Module):
    """For windows (batch, 2 × monitored, samples) that hold the pairs already."""

    def __init__(self, monitored: int, window: int) -> None:
        super().__init__()
        self.monitored, self.steps = monitored, window // SAMPLES_A_STEP

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        return _in_steps(windows, self.monitored, self.steps)


def _in_steps(pairs: torch.Tensor, monitored: int, steps: int) -> torch.Tensor:
    return pairs.reshape(-1, monitored, 2, steps, SAMPLES_A_STEP).permute(0, 3, 1, 2, 4).flatten(3)


class MultipleLstm(nn.Module):
    """An LSTM for each monitored channel. Each reads all pairs, to tell its own fault from a neighbour's."""

    def __init__(self, pairs: Pairs | GivenPairs) -> None:
        super().__init__()
        self.pairs = pairs
        count, size = self.pairs.monitored, 2 * SAMPLES_A_STEP
        self.memories = nn.ModuleList(nn.LSTM(size + count, HIDDEN, batch_first=True) for _ in range(count))
        self.labels = nn.ModuleList(nn.Linear(HIDDEN, len(KINDS)) for _ in range(count))

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        pairs = self.pairs(windows)
        all_gaps = last_axis_mean(pairs[..., SAMPLES_A_STEP:])
        logits = [
            label(memory(torch.cat([pairs[:, :, channel], all_gaps], 2))[0][:, -1])
            for channel, (memory, label) in enumerate(zip(self.memories, self.labels, strict=True))
        ]
        return torch.stack(logits, 1)


class ConvolutionalLstm(nn.Module):
    """Eqs. 11 to 15, convolving across the channels, and then one layer that labels them all."""

    def __init__(self, pairs: Pairs | GivenPairs) -> None:
        super().__init__()
        self.pairs = pairs
        count = self.pairs.monitored
        self.gates = nn.Conv1d(2 * SAMPLES_A_STEP + HIDDEN, 4 * HIDDEN, 3, padding=1)
        self.peepholes = nn.Parameter(torch.zeros(3, HIDDEN, count))
        self.own_label = nn.Conv1d(HIDDEN, len(KINDS), 1)
        self.labels = nn.Linear(HIDDEN * count, len(KINDS) * count)

    def step(self, inputs: torch.Tensor, hidden: torch.Tensor, cell: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        admit, forget, candidate, show = self.gates(torch.cat([inputs, hidden], 1)).split(HIDDEN, dim=1)
        admit, forget = (admit + self.peepholes[0] * cell).sigmoid(), (forget + self.peepholes[1] * cell).sigmoid()
        cell = forget * cell + admit * candidate.tanh()
        return (show + self.peepholes[2] * cell).sigmoid() * cell.tanh(), cell

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        pairs = self.pairs(windows).transpose(2, 3)
        hidden = cell = torch.zeros_like(pairs[:, 0, :1]).repeat(1, HIDDEN, 1)
        for step in range(self.pairs.steps):
            hidden, cell = self.step(pairs[:, step], hidden, cell)
        shared = self.labels(hidden.flatten(1)).reshape(-1, self.pairs.monitored, len(KINDS))
        return shared + self.own_label(hidden).transpose(1, 2)


NETWORKS = {"mlstm": MultipleLstm, "convlstm": ConvolutionalLstm}


def loss(logits: torch.Tensor, kinds: torch.Tensor) -> torch.Tensor:
    return nn.functional.cross_entropy(logits.transpose(1, 2), kinds)
