"""The variational autoencoder: the convolutional autoencoder with a normal latent map, trained on the ELBO."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from sobervoice.training.networks.autoencoder import Autoencoder
from sobervoice.training.networks.layers import create_zero_loss

# The decoder is normal with this variance. The negative ELBO per input value, times twice the variance, is then the
# mean squared error plus `scale_kl_divergence`, up to a constant.
_DECODER_VARIANCE = 0.1


class Normal(NamedTuple):
    """A diagonal normal distribution that, unlike `torch.distributions`, can be recorded in a CUDA graph."""

    mean: Tensor
    log_variance: Tensor

    @classmethod
    def from_concatenated(cls, values: Tensor, dim: int = -1) -> Self:
        """Split `values` along `dim` into the mean and the log variance."""
        mean, log_variance = values.float().chunk(2, dim)
        return cls(mean, log_variance.clamp(-12, 6))

    def sample(self) -> Tensor:
        """Return a reparameterized sample."""
        return self.mean + torch.randn_like(self.mean) * (self.log_variance / 2).exp()

    def compute_kl_divergence(self, prior: Normal | None = None) -> Tensor:
        """Return the KL divergence from `prior` (by default the standard normal), summed over all values."""
        prior_mean, prior_log_variance = prior or (self.mean.new_zeros(()), self.mean.new_zeros(()))
        log_ratio = self.log_variance - prior_log_variance
        squared_distance = (self.mean - prior_mean).square() / prior_log_variance.exp()
        return (log_ratio.exp() - log_ratio - 1 + squared_distance).sum() / 2


def scale_kl_divergence(divergence: Tensor, mel: Tensor) -> Tensor:
    """Return the summed `divergence` on the scale of the mean squared error of the batch `mel`."""
    return 2 * _DECODER_VARIANCE * divergence / mel.numel()


class VariationalAutoencoder(Autoencoder):
    """An autoencoder whose auxiliary loss is the scaled negative ELBO."""

    def __init__(self, width: int, frame_count: int) -> None:
        super().__init__(width, frame_count, parameters_per_latent=2)

    def encode(self, mel: Tensor) -> tuple[Tensor, Tensor]:
        """Return a posterior sample and its KL loss in training mode, and otherwise the posterior mean and 0."""
        posterior = Normal.from_concatenated(self.encoder(mel[:, None]), dim=1)
        if not self.training:
            return posterior.mean, create_zero_loss(mel)
        return posterior.sample(), scale_kl_divergence(posterior.compute_kl_divergence(), mel)
