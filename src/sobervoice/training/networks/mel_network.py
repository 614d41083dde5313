"""The layers around every log-mel backbone: normalization, augmentation, side inputs and the classifier head."""

import numpy as np
import torch
from torch import Tensor, nn

from sobervoice.audio.samples import Floats
from sobervoice.features.logmel import BAND_COUNT
from sobervoice.training.networks.augment import Augmentation
from sobervoice.training.networks.layers import disable_autocast
from sobervoice.training.networks.network import Backbone, Network
from sobervoice.training.networks.store import SignalStore

_MIN_INPUT_SCALE = 1e-2


class MelNetwork(Network):
    """A classifier that passes the mel bands of `(windows - offset) / scale` through `backbone`.

    Any further channels are averaged over the window, and enter the head together with the traits.
    """

    offset: Tensor
    scale: Tensor

    def __init__(
        self, backbone: Backbone, offset: Floats, scale: Floats, trait_size: int, augmentation: Augmentation | None
    ) -> None:
        super().__init__()
        self.register_buffer("offset", torch.tensor(offset, dtype=torch.float32))
        self.register_buffer("scale", torch.tensor(scale, dtype=torch.float32))
        self.backbone, self.augmentation, self.uses_traits = backbone, augmentation, trait_size > 0
        self.head = nn.Sequential(
            nn.Linear(backbone.output_size + len(offset) - BAND_COUNT + trait_size, 256),
            nn.ReLU(),
            nn.Dropout(0.3),
            nn.Linear(256, 32),
            nn.ReLU(),
            nn.Linear(32, 1),
        )

    def forward(self, windows: Tensor, traits: Tensor, augment_mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the logits of `windows`, and the backbone's auxiliary loss."""
        normalized = (windows.float() - self.offset) / self.scale
        mel = normalized[:, :, :BAND_COUNT]
        if self.augmentation and augment_mask is not None:
            mel = torch.where(augment_mask[:, None, None], self.augmentation(mel), mel)
        embeddings, auxiliary_loss = self.backbone(mel)
        head_inputs = [embeddings.float()]
        if len(self.offset) > BAND_COUNT:
            head_inputs.append(normalized[:, :, BAND_COUNT:].mean(1))
        if self.uses_traits:
            head_inputs.append(traits)
        with disable_autocast(windows):
            return self.head(torch.cat(head_inputs, 1))[:, 0], auxiliary_loss


def fit_input_normalization(store: SignalStore, method: str) -> tuple[Floats, Floats]:
    """Return the offset and scale of each channel in `store`.

    They are its mean and standard deviation. If `method` is "min-max", the mel bands share one minimum and range.
    """
    sums = np.zeros((2, store.channel_count))
    minimum, maximum = np.inf, -np.inf
    for signal in store:
        values = signal.astype(np.float64)
        sums += values.sum(axis=0), np.square(values).sum(axis=0)
        minimum, maximum = min(minimum, values[:, :BAND_COUNT].min()), max(maximum, values[:, :BAND_COUNT].max())
    offset, mean_square = sums / store.lengths.sum()
    scale = np.sqrt(np.maximum(mean_square - offset**2, 0))
    if method == "min-max":
        offset[:BAND_COUNT], scale[:BAND_COUNT] = minimum, maximum - minimum
    return offset, np.maximum(scale, _MIN_INPUT_SCALE)
