"""The disentangled sequential autoencoder of Li and Mandt (2018), with a classifier in place of its decoder."""

import torch
from torch import Tensor, nn

from sobervoice.training.networks.layers import STEP_SIZE, create_zero_loss, run_recurrent_layer, stack_frames
from sobervoice.training.networks.network import Backbone
from sobervoice.training.networks.vae import Normal, scale_kl_divergence

_STATIC_SIZE = 32
_DYNAMIC_SIZE = 16
_INITIAL_LOG_VARIANCE = -4  # The classifier learns to ignore latents that start with a high variance.


class DisentangledVae(Backbone):
    """An encoder with a static latent for each window, and a dynamic latent for each step under a recurrent prior.

    That prior could encode a constant as cheaply as the static latent does, so the dynamic means are centred.
    """

    def __init__(self, width: int, frame_count: int) -> None:
        super().__init__()
        self.output_size = hidden_size = 2 * width
        self.step_encoder = nn.Sequential(
            nn.Linear(STEP_SIZE, hidden_size), nn.ReLU(), nn.Linear(hidden_size, hidden_size), nn.ReLU()
        )
        self.static_lstm = nn.LSTM(hidden_size, width, batch_first=True, bidirectional=True)
        self.static_posterior = nn.Linear(hidden_size, 2 * _STATIC_SIZE)
        self.dynamic_posterior = nn.Linear(hidden_size, 2 * _DYNAMIC_SIZE)
        self.prior_lstm = nn.LSTM(_DYNAMIC_SIZE, width, batch_first=True)
        self.dynamic_prior = nn.Linear(width, 2 * _DYNAMIC_SIZE)
        self.classifier = nn.Sequential(nn.Linear(_STATIC_SIZE + _DYNAMIC_SIZE, hidden_size), nn.ReLU())
        for posterior in (self.static_posterior, self.dynamic_posterior):
            nn.init.constant_(posterior.bias[posterior.out_features // 2 :], _INITIAL_LOG_VARIANCE)

    def forward(self, mel: Tensor) -> tuple[Tensor, Tensor]:
        """Return the embeddings of `mel` and, in training mode, the scaled KL divergence of both latents."""
        static, dynamic = self._compute_posteriors(mel)
        if not self.training:
            return self._embed_latents(static.mean, dynamic.mean), create_zero_loss(mel)
        dynamic_sample = dynamic.sample()
        previous_steps = nn.functional.pad(dynamic_sample[:, :-1], (0, 0, 1, 0))
        prior = Normal.from_concatenated(self.dynamic_prior(run_recurrent_layer(self.prior_lstm, previous_steps)))
        divergence = static.compute_kl_divergence() + dynamic.compute_kl_divergence(prior)
        return self._embed_latents(static.sample(), dynamic_sample), scale_kl_divergence(divergence, mel)

    def _compute_posteriors(self, mel: Tensor) -> tuple[Normal, Normal]:
        """Return the static posterior, of shape (batch, 32), and the dynamic one, of shape (batch, steps, 16)."""
        steps = self.step_encoder(stack_frames(mel))
        static_parameters = self.static_posterior(run_recurrent_layer(self.static_lstm, steps).mean(1))
        mean, log_variance = Normal.from_concatenated(self.dynamic_posterior(steps))
        return Normal.from_concatenated(static_parameters), Normal(mean - mean.mean(1, keepdim=True), log_variance)

    def _embed_latents(self, static: Tensor, dynamic: Tensor) -> Tensor:
        """Apply the classifier to what the decoder would read at each step, and average over time."""
        steps: Tensor = self.classifier(torch.cat([static[:, None].expand(-1, dynamic.shape[1], -1), dynamic], 2))
        return steps.mean(1)
