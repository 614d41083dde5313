"""The bidirectional GRU of Berninger, Hoppe and Milde (2016)."""

import math

import torch
from torch import Tensor, nn

from sobervoice.training.networks.layers import STEP_SIZE, create_zero_loss, run_recurrent_layer, stack_frames
from sobervoice.training.networks.network import Backbone


class GaussianDropout(nn.Module):
    """Multiplicative normal noise with the mean and variance of Bernoulli dropout at the same `rate`."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.noise_std = math.sqrt(rate / (1 - rate))

    def forward(self, values: Tensor) -> Tensor:
        """Return `values`, with noise in training mode only."""
        return values * (1 + self.noise_std * torch.randn_like(values)) if self.training else values


class BidirectionalGru(Backbone):
    """Two bidirectional GRU layers with Gaussian dropout, whose outputs are averaged over time."""

    def __init__(self, width: int, frame_count: int) -> None:
        super().__init__()
        hidden_size = 2 * width
        self.output_size = 2 * hidden_size
        self.gru1 = nn.GRU(STEP_SIZE, hidden_size, batch_first=True, bidirectional=True)
        self.gru2 = nn.GRU(self.output_size, hidden_size, batch_first=True, bidirectional=True)
        self.dropout = GaussianDropout(0.4)

    def forward(self, mel: Tensor) -> tuple[Tensor, Tensor]:
        """Return the embeddings of `mel`, and an auxiliary loss of 0."""
        hidden = self.dropout(run_recurrent_layer(self.gru1, stack_frames(mel)))
        return self.dropout(run_recurrent_layer(self.gru2, hidden).mean(1)), create_zero_loss(mel)
