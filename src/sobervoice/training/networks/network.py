"""The base classes that the training loop relies on."""

from collections.abc import Iterable

from torch import nn


class Network(nn.Module):
    """A trainable classifier.

    `forward` takes windows (batch, steps, channels), traits (batch, trait_size), and an optional mask (batch,) of the
    windows to augment. It returns logits (batch,) and a scalar auxiliary loss.
    """

    supports_cuda_graph = True

    def get_parameter_groups(self, learning_rate: float) -> list[tuple[Iterable[nn.Parameter], float]]:
        """Return groups of parameters with their initial learning rates, given the recipe's `learning_rate`."""
        return [(self.parameters(), learning_rate)]


class Backbone(nn.Module):
    """An architecture, constructed from the recipe's `width` and the `frame_count` of a window.

    `forward` maps normalized log-mel windows (batch, frames, bands) to embeddings (batch, output_size) and a scalar
    auxiliary loss.
    """

    output_size: int
