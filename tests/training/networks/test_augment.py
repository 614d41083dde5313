"""Test the SpecAugment transforms."""

import torch

from sobervoice.training.networks.augment import apply_mask, apply_time_warp


def test_a_mask_is_one_span_of_frames_or_bands_filled_with_the_window_mean():
    torch.manual_seed(0)
    mel = torch.randn(600, 100, 40).sign() + torch.rand(600, 1, 1)
    masked = apply_mask(mel)
    is_masked = masked != mel
    torch.testing.assert_close(masked[is_masked], mel.mean((1, 2), keepdim=True).expand_as(mel)[is_masked])
    frame_mask, band_mask = is_masked.all(2), is_masked.all(1)
    assert torch.equal(is_masked, frame_mask[:, :, None] | band_mask[:, None, :])
    assert not (frame_mask.any(1) & band_mask.any(1)).any()
    for axis_mask, max_width in ((frame_mask, 39), (band_mask, 29)):
        assert axis_mask.sum(1).max() == max_width
        assert axis_mask.any(0).all()
        assert 240 < axis_mask.any(1).sum() < 340
        assert (torch.nn.functional.pad(axis_mask, (1, 1)).diff().sum(1) <= 2).all()


def test_time_warping_is_monotonic_and_keeps_the_first_and_last_frame():
    torch.manual_seed(0)
    ramp = torch.arange(101.0)[None, :, None].expand(200, -1, 3)
    warped = apply_time_warp(ramp)
    torch.testing.assert_close(warped[:, [0, -1]], ramp[:, [0, -1]])
    assert (warped.diff(dim=1) > 0).all()
    assert 9 < (warped - ramp).max() <= 10 and 9 < (ramp - warped).max() <= 10
