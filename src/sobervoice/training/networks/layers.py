"""Layers and tensor operations that several architectures share."""

from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor, nn

from sobervoice.features.logmel import BAND_COUNT

FRAMES_PER_STEP = 4  # Frames are stacked because a recurrent layer learns poorly from sequences of 800 steps.
STEP_SIZE = FRAMES_PER_STEP * BAND_COUNT


def create_zero_loss(reference: Tensor) -> Tensor:
    """Return a float32 zero on the device of `reference`."""
    return reference.new_zeros((), dtype=torch.float32)


def disable_autocast(reference: Tensor) -> AbstractContextManager[Any]:
    """Return a context without mixed precision on the device of `reference`."""
    return torch.autocast(reference.device.type, enabled=False)


def run_recurrent_layer(layer: nn.RNNBase, sequence: Tensor) -> Tensor:
    """Return the outputs of `layer` in float32; under autocast, cuDNN uses float16, where small gradients underflow."""
    with disable_autocast(sequence):
        outputs: Tensor = layer(sequence.float())[0]
    return outputs


def stack_frames(mel: Tensor) -> Tensor:
    """Reshape `mel` from (batch, frames, bands) to (batch, frames // FRAMES_PER_STEP, STEP_SIZE)."""
    step_count = mel.shape[1] // FRAMES_PER_STEP
    return mel[:, : step_count * FRAMES_PER_STEP].reshape(-1, step_count, STEP_SIZE)


class _SingleChannelConv2d(nn.Conv2d):
    """A convolution that uses im2col on a GPU, where cuDNN's gradient for one channel takes a third of a step."""

    def forward(self, input: Tensor) -> Tensor:
        return self.convolve_with_im2col(input) if input.is_cuda else super().forward(input)

    def convolve_with_im2col(self, image: Tensor) -> Tensor:
        padded = nn.functional.pad(image[:, 0], self._reversed_padding_repeated_twice)
        patches = padded.unfold(1, 3, self.stride[0]).unfold(2, 3, self.stride[1])
        # Tensor cores need a multiple of 8 values, so pad the 9 of a patch to 16.
        rows, filters = (nn.functional.pad(tensor.flatten(-2), (0, 7)) for tensor in (patches, self.weight[:, 0]))
        return nn.functional.linear(rows, filters).permute(0, 3, 1, 2)


def build_conv_block(
    in_channels: int, out_channels: int, stride: int | tuple[int, int] = 1, padding: int = 0
) -> nn.Sequential:
    """Return a 3 x 3 convolution over (batch, channels, frames, bands), followed by batch normalization."""
    conv_class = _SingleChannelConv2d if in_channels == 1 else nn.Conv2d
    convolution = conv_class(in_channels, out_channels, 3, stride, padding, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels))


def build_pooling_block() -> nn.Sequential:
    """Return the equivalent of ReLU and 4 x 4 max pooling at stride 2, with a third of the comparisons."""
    return nn.Sequential(nn.MaxPool2d(2), nn.MaxPool2d(2, stride=1), nn.ReLU())
