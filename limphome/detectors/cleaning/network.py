"""The networks of the cleaner's paper."""

import torch
from torch import nn

HIDDEN = 16


class PredictorNetwork(nn.Module):
    """From `inputs_for`, the next change of a channel. A linear path carries what needs no memory."""

    def __init__(self, channels: int, window: int) -> None:
        super().__init__()
        self.memory = nn.LSTM(channels, HIDDEN, batch_first=True)
        self.output, self.direct = nn.Linear(HIDDEN, 1), nn.Linear(channels * window, 1, bias=False)
        nn.init.zeros_(self.direct.weight)

    def forward(self, changes: torch.Tensor) -> torch.Tensor:
        remembered = self.memory(changes.transpose(1, 2).tanh())[0][:, -1]
        return (self.output(remembered) + self.direct(changes.flatten(1)))[:, 0]


class OpeningAutoencoder(nn.Module):
    """Rebuilds the first values of a channel (batch, samples), without the bad ones."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.LSTM(1, HIDDEN, batch_first=True, bidirectional=True)
        self.decoder = nn.Linear(2 * HIDDEN, 1)

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return self.decoder(self.encoder(values[:, :, None])[0])[:, :, 0]
