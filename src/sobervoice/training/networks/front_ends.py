"""The front ends that turn audio into a network's input signal."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from sobervoice.audio.samples import RATE_HZ, Samples
from sobervoice.features.cached_audio import CachedAudio
from sobervoice.features.front_end import apply_front_end
from sobervoice.features.logmel import BAND_COUNT, FRAME_SAMPLES, HOP_SAMPLES, Array, compute_log_mel_frames, map_frames
from sobervoice.features.spectral import SPECTRAL_NAMES, compute_log_mel_and_spectral


@dataclass(frozen=True)
class FrontEnd:
    """A transform from each frame of samples to one step of `channel_count` values.

    `transform_frames` takes the frames and an array module: NumPy in training, and PyTorch when it is traced into the
    saved graph.
    """

    channel_count: int
    transform_frames: Callable[[Array, ModuleType], Array]
    frame_samples: int = FRAME_SAMPLES
    hop_samples: int = HOP_SAMPLES

    @property
    def steps_per_s(self) -> int:
        """The frame rate."""
        return RATE_HZ // self.hop_samples

    def compute_signal(self, audio: CachedAudio) -> Samples:
        """Return the signal of `audio`, of shape (step_count, channel_count)."""
        if self == VOICE:
            return np.asarray(apply_front_end(audio)[:, None])
        return map_frames(self.transform_frames, audio.samples)


def _pass_through(frames: Array, xp: ModuleType) -> Array:
    return frames


LOG_MEL = FrontEnd(BAND_COUNT, compute_log_mel_frames)
LOG_MEL_AND_SPECTRAL = FrontEnd(BAND_COUNT + len(SPECTRAL_NAMES), compute_log_mel_and_spectral)
VOICE = FrontEnd(1, _pass_through, frame_samples=1, hop_samples=1)  # The filtered and level-normalized waveform.
