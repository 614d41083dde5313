"""The unidirectional and bidirectional LSTMs."""

from torch import Tensor, nn

from sobervoice.training.networks.layers import STEP_SIZE, create_zero_loss, run_recurrent_layer, stack_frames
from sobervoice.training.networks.network import Backbone


class Lstm(Backbone):
    """One LSTM layer. Its outputs are averaged, because the final state mostly reflects a clip's trailing silence."""

    direction_count = 1

    def __init__(self, width: int, frame_count: int) -> None:
        super().__init__()
        self.output_size = self.direction_count * 2 * width
        self.lstm = nn.LSTM(STEP_SIZE, 2 * width, batch_first=True, bidirectional=self.direction_count == 2)

    def forward(self, mel: Tensor) -> tuple[Tensor, Tensor]:
        """Return the embeddings of `mel`, and an auxiliary loss of 0."""
        return run_recurrent_layer(self.lstm, stack_frames(mel)).mean(1), create_zero_loss(mel)


class BidirectionalLstm(Lstm):
    """One bidirectional LSTM layer."""

    direction_count = 2
