"""The convolutional LSTM."""

from torch import Tensor, nn

from sobervoice.training.networks.layers import (
    build_conv_block,
    build_pooling_block,
    create_zero_loss,
    run_recurrent_layer,
)
from sobervoice.training.networks.network import Backbone

_OUTPUT_BANDS = 7  # Of 40, after the convolutions and pooling.


class ConvLstm(Backbone):
    """Two convolutions with pooling, then an LSTM whose outputs are averaged over time."""

    def __init__(self, width: int, frame_count: int) -> None:
        super().__init__()
        self.output_size = 2 * width
        self.convolutions = nn.Sequential(
            build_conv_block(1, width),
            build_pooling_block(),
            build_conv_block(width, width),
            build_pooling_block(),
            nn.Dropout(0.4),
        )
        self.lstm = nn.LSTM(width * _OUTPUT_BANDS, self.output_size, batch_first=True)

    def forward(self, mel: Tensor) -> tuple[Tensor, Tensor]:
        """Return the embeddings of `mel`, and an auxiliary loss of 0."""
        sequence = self.convolutions(mel[:, None]).permute(0, 2, 3, 1).flatten(2)
        return run_recurrent_layer(self.lstm, sequence).mean(1), create_zero_loss(mel)
