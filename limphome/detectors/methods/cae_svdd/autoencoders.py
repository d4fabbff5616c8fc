"""The networks of the `cae-svdd` paper.

Each takes windows (batch, channels, samples), and gives each channel's mean squared residual.
"""

import torch
from torch import nn

from limphome.detectors.learning import last_axis_mean

FILTER, STRIDE = 10, 2
HIDDEN = 32


class ConvolutionalAutoencoder(nn.Module):
    """Table 3, padded so that each layer halves or doubles the length, with a linear layer along time between."""

    def __init__(self, channels: int, window: int) -> None:
        super().__init__()
        self.padding = -window % STRIDE**2
        shortest, edge = (window + self.padding) // STRIDE**2, (FILTER - STRIDE) // 2
        self.layers = nn.Sequential(
            nn.Conv1d(channels, 32, FILTER, STRIDE, edge),
            nn.ReLU(),
            nn.Conv1d(32, 16, FILTER, STRIDE, edge),
            nn.ReLU(),
            nn.Linear(shortest, shortest),
            nn.ConvTranspose1d(16, 16, FILTER, STRIDE, edge),
            nn.ReLU(),
            nn.ConvTranspose1d(16, 32, FILTER, STRIDE, edge),
            nn.ReLU(),
            nn.Conv1d(32, channels, 1),
        )

    def rebuilt(self, windows: torch.Tensor) -> torch.Tensor:
        return self.layers(nn.functional.pad(windows, (self.padding, 0)))[:, :, self.padding :]

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        return _mean_square(self.rebuilt(windows) - windows)


class Restorer(ConvolutionalAutoencoder):
    """The same network, giving the rebuilt window itself, so that it can learn to rebuild a faulty one as healthy."""

    forward = ConvolutionalAutoencoder.rebuilt


class LatestResiduals(nn.Module):
    """Each channel's mean squared residual at the window's end, where a fault first shows."""

    def __init__(self, restorer: nn.Module, samples: int) -> None:
        super().__init__()
        self.restorer, self.samples = restorer, samples

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        return _mean_square((self.restorer(windows) - windows)[:, :, -self.samples :])


class DenseAutoencoder(nn.Module):
    def __init__(self, channels: int, window: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Flatten(),
            nn.Linear(channels * window, 4 * HIDDEN),
            nn.ReLU(),
            nn.Linear(4 * HIDDEN, HIDDEN),
            nn.Linear(HIDDEN, 4 * HIDDEN),
            nn.ReLU(),
            nn.Linear(4 * HIDDEN, channels * window),
        )

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        return _mean_square(self.layers(windows).reshape(windows.shape) - windows)


class RecurrentAutoencoder(nn.Module):
    def __init__(self, channels: int, window: int) -> None:
        super().__init__()
        self.encoder = nn.LSTM(channels, HIDDEN, batch_first=True)
        self.decoder = nn.LSTM(HIDDEN, HIDDEN, batch_first=True)
        self.output = nn.Linear(HIDDEN, channels)
        self.window = window

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        code = self.encoder(windows.transpose(1, 2))[0][:, -1:]
        backwards = self.output(self.decoder(code.expand(-1, self.window, -1))[0])
        return _mean_square(backwards.flip(1).transpose(1, 2) - windows)


class Forecaster(nn.Module):
    """Predicts each sample of all channels from those before it."""

    def __init__(self, channels: int, window: int) -> None:
        super().__init__()
        self.memory = nn.LSTM(channels, HIDDEN, batch_first=True)
        self.output = nn.Linear(HIDDEN, channels)

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        predicted = self.output(self.memory(windows[:, :, :-1].transpose(1, 2))[0])
        return _mean_square(predicted.transpose(1, 2) - windows[:, :, 1:])


NETWORKS = {
    "cae-svdd": ConvolutionalAutoencoder,
    "ae": DenseAutoencoder,
    "lstm-ae": RecurrentAutoencoder,
    "lstm": Forecaster,
}


def _mean_square(residuals: torch.Tensor) -> torch.Tensor:
    return last_axis_mean(residuals * residuals)
