"""SpecAugment (Park et al. 2019) on a batch of shape (windows, frames, bands), on the batch's own device."""

from collections.abc import Callable

import torch
from torch import Tensor

type Augmentation = Callable[[Tensor], Tensor]

# A mask's width is drawn uniformly from [0, limit).
_MASK_FRAME_LIMIT = 40
_MASK_BAND_LIMIT = 30
_MAX_WARP_SHARE = 0.1  # Of the window; it equals SpecAugment's 80 frames in a window of 8 s.


def apply_mask(mel: Tensor) -> Tensor:
    """Set one span of each window in `mel` to the window's mean, along time or frequency with equal probability."""
    window_count, frame_count, band_count = mel.shape
    axis_draw, width_draw, position_draw = torch.rand(3, window_count, 1, device=mel.device)

    def build_span_mask(size: int, width_limit: int) -> Tensor:
        width = (width_draw * width_limit).floor()
        offsets = torch.arange(size, device=mel.device) - (position_draw * (size - width + 1)).floor()
        return torch.logical_and(offsets >= 0, offsets < width)

    frame_mask = build_span_mask(frame_count, _MASK_FRAME_LIMIT) & (axis_draw < 0.5)
    band_mask = build_span_mask(band_count, _MASK_BAND_LIMIT) & (axis_draw >= 0.5)
    return torch.where(frame_mask[:, :, None] | band_mask[:, None, :], mel.mean((1, 2), keepdim=True), mel)


def apply_time_warp(mel: Tensor) -> Tensor:
    """Shift one random frame of each window in `mel` along time, and interpolate linearly on both sides of it."""
    window_count, frame_count, band_count = mel.shape
    last_frame = frame_count - 1
    position_draw, shift_draw = torch.rand(2, window_count, 1, device=mel.device)
    source = last_frame * (2 * _MAX_WARP_SHARE + position_draw * (1 - 4 * _MAX_WARP_SHARE))
    target = source + last_frame * _MAX_WARP_SHARE * (2 * shift_draw - 1)
    frames = torch.arange(frame_count, device=mel.device)
    left_positions = frames * source / target
    right_positions = last_frame - (last_frame - frames) * (last_frame - source) / (last_frame - target)
    positions = torch.where(frames < target, left_positions, right_positions)[:, :, None]
    floors = positions.floor().clamp(max=last_frame - 1)
    indices = floors.long().expand(-1, -1, band_count)
    return torch.lerp(mel.gather(1, indices), mel.gather(1, indices + 1), positions - floors)


AUGMENTATIONS: dict[str, Augmentation] = {"mask": apply_mask, "warp": apply_time_warp}
