"""Compute the 59 contours of a recording of any length."""

from collections.abc import Iterable, Iterator

import numpy as np

from sobervoice.audio.samples import Samples
from sobervoice.features.is11.framing import HOP_SAMPLES
from sobervoice.features.is11.periods import PERIOD_NAMES, compute_period_contours
from sobervoice.features.is11.pitch import track_pitch
from sobervoice.features.is11.smoothing import smooth_contours
from sobervoice.features.is11.spectral import SPECTRAL_NAMES, compute_spectral_contours

VOICE_NAMES = ("f0", "voicing", *PERIOD_NAMES)
CONTOUR_NAMES = (*SPECTRAL_NAMES, *VOICE_NAMES)

_CHUNK_FRAMES = 6000
_CONTEXT_FRAMES = 200  # Enough for the RASTA filter and the pitch track to lose their initial state.


def contours(samples: Samples) -> Samples:
    """Return the float32 contours, of shape `(59, frames)`, in the order of `CONTOUR_NAMES`.

    Frame `i` is centred at `(i + 1) * 10` ms.

    Args:
        samples: Mono audio at 16 kHz.
    """
    return np.concatenate(list(compute_contours_from_blocks([samples])), axis=1)


def compute_contours_from_blocks(blocks: Iterable[Samples]) -> Iterator[Samples]:
    """Yield the contours of the concatenated `blocks` a minute at a time, independently of the blocks' sizes."""
    buffered: list[Samples] = [np.zeros(0, np.float32)]
    buffered_count = lead_frames = 0
    for block in blocks:
        buffered.append(block)
        buffered_count += len(block)
        while buffered_count >= (required_count := (lead_frames + _CHUNK_FRAMES + _CONTEXT_FRAMES) * HOP_SAMPLES):
            samples = _concatenate_blocks(buffered)
            yield _compute_chunk_contours(samples[:required_count])[:, lead_frames : lead_frames + _CHUNK_FRAMES]
            buffered = [samples[(lead_frames + _CHUNK_FRAMES - _CONTEXT_FRAMES) * HOP_SAMPLES :]]
            buffered_count, lead_frames = len(buffered[0]), _CONTEXT_FRAMES
    yield _compute_chunk_contours(_concatenate_blocks(buffered))[:, lead_frames:]


def _concatenate_blocks(blocks: list[Samples]) -> Samples:
    nonempty_blocks = [block for block in blocks if len(block)]
    return nonempty_blocks[0] if len(nonempty_blocks) == 1 else np.concatenate(blocks)


def _compute_chunk_contours(samples: Samples) -> Samples:
    f0_hz, voicing = track_pitch(samples)
    voice = smooth_contours(np.vstack([f0_hz, compute_period_contours(samples, f0_hz)]), f0_hz > 0)
    return np.concatenate(
        [smooth_contours(compute_spectral_contours(samples)), voice[:1], smooth_contours(voicing[None]), voice[1:]]
    )
