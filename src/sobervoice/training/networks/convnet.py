"""The four-layer convolutional network."""

from torch import Tensor, nn

from sobervoice.training.networks.layers import build_conv_block, build_pooling_block, create_zero_loss
from sobervoice.training.networks.network import Backbone

_OUTPUT_BANDS = 2  # Of 40, after the convolutions and pooling.


class Convnet(Backbone):
    """Four convolutions and three max-pooling layers, whose output is flattened."""

    def __init__(self, width: int, frame_count: int) -> None:
        super().__init__()
        output_frame_count = frame_count - 4  # Each of the first two convolutions removes two frames.
        for kernel_size in (4, 3, 4, 3, 3):  # Each later layer has a stride of 2 along time.
            output_frame_count = (output_frame_count - kernel_size) // 2 + 1
        self.output_size = width * output_frame_count * _OUTPUT_BANDS
        self.layers = nn.Sequential(
            build_conv_block(1, width),
            nn.ReLU(inplace=True),
            build_conv_block(width, width),
            build_pooling_block(),
            nn.Dropout(0.4),
            build_conv_block(width, width, stride=(2, 1)),
            build_pooling_block(),
            build_conv_block(width, width, stride=(2, 1)),
            nn.MaxPool2d(3, stride=(2, 1)),
            nn.ReLU(),
        )

    def forward(self, mel: Tensor) -> tuple[Tensor, Tensor]:
        """Return the embeddings of `mel`, and an auxiliary loss of 0."""
        return self.layers(mel[:, None]).flatten(1), create_zero_loss(mel)
