"""A pretrained speech encoder with a linear layer on the mean and standard deviation of each of its layers."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from sobervoice.audio.samples import RATE_HZ
from sobervoice.training.encoders import SpeechEncoder
from sobervoice.training.networks.layers import disable_autocast
from sobervoice.training.networks.network import Network


class TunedEncoder(Network):
    """A network whose logit corrects another model's. Its auxiliary loss is `anchor` times the squared correction."""

    supports_cuda_graph = False  # The layers of transformers are not guaranteed to be safe for graph capture.

    def __init__(
        self, encoder: SpeechEncoder, name: str, trait_size: int, encoder_learning_rate: float, anchor: float
    ) -> None:
        super().__init__()
        self.encoder, self.name, self.uses_traits = encoder, name, trait_size > 0
        self.encoder_learning_rate, self.anchor = encoder_learning_rate, anchor
        with torch.no_grad():
            layer_count = len(encoder(torch.zeros(1, RATE_HZ // 10)))
        pooled_size = 2 * encoder.width * layer_count
        self.normalization = nn.BatchNorm1d(pooled_size, affine=False)
        self.dropout = nn.Dropout(0.3)
        self.classifier = nn.Linear(pooled_size + trait_size, 1)
        # With zero weights, no gradient reaches the encoder until the classifier has learned something.
        nn.init.zeros_(self.classifier.weight)
        nn.init.zeros_(self.classifier.bias)

    def extra_repr(self) -> str:
        """Return the model's name. `repr` keys the trace cache, and the layers omit settings like the head count."""
        return self.name

    def get_parameter_groups(self, learning_rate: float) -> list[tuple[Iterable[nn.Parameter], float]]:
        """Return the encoder's parameters with their own learning rate, and the classifier's with `learning_rate`."""
        encoder_parameters = [parameter for parameter in self.encoder.parameters() if parameter.requires_grad]
        return [(encoder_parameters, self.encoder_learning_rate), (self.classifier.parameters(), learning_rate)]

    def forward(self, windows: Tensor, traits: Tensor, augment_mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the corrections for `windows`, of shape (batch, samples, 1), and the auxiliary loss."""
        layers = self.encoder(windows[:, :, 0].float())
        with disable_autocast(windows):
            frames = torch.cat([nn.functional.layer_norm(layer.float(), (self.encoder.width,)) for layer in layers], 2)
            mean = frames.mean(1)
            std = ((frames - mean[:, None]).square().mean(1) + 1e-6).sqrt()
            pooled = self.dropout(self.normalization(torch.cat([mean, std], 1)))
            inputs = torch.cat([pooled, traits], 1) if self.uses_traits else pooled
            correction = self.classifier(inputs)[:, 0]
            return correction, self.anchor * correction.square().mean()
