"""The LSTM autoencoder of the paper's Table 2."""

import torch
from torch import nn

DROPOUT = 0.2


class LstmAutoencoder(nn.Module):
    """Rebuilds windows (batch, samples) from a code of 64 numbers."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder_wide = nn.LSTM(1, 128, batch_first=True)
        self.encoder_narrow = nn.LSTM(128, 64, batch_first=True)
        self.decoder_narrow = nn.LSTM(64, 64, batch_first=True)
        self.decoder_wide = nn.LSTM(64, 128, batch_first=True)
        self.dropout = nn.Dropout(DROPOUT)
        self.output = nn.Linear(128, 1)
        for layer in (self.encoder_wide, self.encoder_narrow, self.decoder_narrow, self.decoder_wide):
            _initialise(layer)

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        steps, _ = self.encoder_wide(windows[:, :, None])
        steps, _ = self.encoder_narrow(self.dropout(steps))
        repeated_code = steps[:, -1:].expand(-1, windows.shape[1], -1)
        steps, _ = self.decoder_narrow(repeated_code)
        steps, _ = self.decoder_wide(self.dropout(steps))
        return self.output(steps)[:, :, 0].flip(1)  # the decoder works backwards in time


@torch.no_grad()
def _initialise(layer: nn.LSTM) -> None:
    """As Keras does, and stronger for a lone input. From PyTorch's start, little gets through four layers."""
    inputs, recurrent, bias, second_bias = layer.parameters()
    nn.init.xavier_uniform_(inputs, gain=4 if layer.input_size == 1 else 1)
    nn.init.orthogonal_(recurrent)
    bias.zero_()
    second_bias.zero_()
    bias[layer.hidden_size : 2 * layer.hidden_size] = 1  # the forget gate starts open
