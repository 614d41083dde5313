"""A convolutional autoencoder whose latent map also feeds a convolutional classifier."""

from torch import Tensor, nn

from sobervoice.features.logmel import BAND_COUNT
from sobervoice.training.networks.layers import build_conv_block, create_zero_loss
from sobervoice.training.networks.network import Backbone

_LATENT_CHANNELS = 16
_LATENT_BANDS = BAND_COUNT // 8  # After three strides of 2, the latent map has a quarter of the input's values.


class Autoencoder(Backbone):
    """An autoencoder whose auxiliary loss is the mean squared reconstruction error."""

    def __init__(self, width: int, frame_count: int, parameters_per_latent: int = 1) -> None:
        super().__init__()
        self.output_size = width * (_LATENT_BANDS - 2)
        self.encoder = nn.Sequential(
            *_build_downsampling_layers(1, width),
            *_build_downsampling_layers(width, width),
            *_build_downsampling_layers(width, width),
            nn.Conv2d(width, parameters_per_latent * _LATENT_CHANNELS, 1),
        )
        self.decoder = nn.Sequential(
            *_build_upsampling_layers(_LATENT_CHANNELS, width),
            *_build_upsampling_layers(width, width),
            nn.ConvTranspose2d(width, 1, 4, 2, 1),
        )
        self.classifier = nn.Sequential(build_conv_block(_LATENT_CHANNELS, width), nn.ReLU())

    def encode(self, mel: Tensor) -> tuple[Tensor, Tensor]:
        """Return the latent map of `mel`, and its regularization loss."""
        return self.encoder(mel[:, None]), create_zero_loss(mel)

    def decode(self, latent: Tensor, frame_count: int) -> Tensor:
        """Return the reconstruction of `latent`, of shape (batch, frame_count, bands)."""
        reconstruction: Tensor = self.decoder(latent)[:, 0, :frame_count]
        return reconstruction.float()

    def forward(self, mel: Tensor) -> tuple[Tensor, Tensor]:
        """Return the embeddings of `mel` and the auxiliary loss. The decoder runs in training only."""
        latent, loss = self.encode(mel)
        if self.training:
            loss = loss + nn.functional.mse_loss(self.decode(latent, mel.shape[1]), mel)
        return self.classifier(latent).mean(2).flatten(1), loss


def _build_downsampling_layers(in_channels: int, out_channels: int) -> list[nn.Module]:
    return [build_conv_block(in_channels, out_channels, stride=2, padding=1), nn.ReLU()]


def _build_upsampling_layers(in_channels: int, out_channels: int) -> list[nn.Module]:
    return [nn.ConvTranspose2d(in_channels, out_channels, 4, 2, 1, bias=False), nn.BatchNorm2d(out_channels), nn.ReLU()]
