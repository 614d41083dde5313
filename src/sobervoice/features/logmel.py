"""Compute the log-mel spectrogram: 40 bands, from frames of 32 ms every 10 ms.

Functions that take `xp` run on NumPy arrays or, with `xp=torch`, on tensors. A network's ONNX graph is traced from
them, so its front end is written once.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from sobervoice.audio.samples import RATE_HZ, Floats, Samples
from sobervoice.features.mel import build_slaney_filters

if TYPE_CHECKING:
    from sobervoice.features.cached_audio import CachedAudio

BAND_COUNT = 40
FRAME_SAMPLES = 512
HOP_SAMPLES = 160
FRAMES_PER_S = RATE_HZ // HOP_SAMPLES
POWER_FLOOR = 1e-10  # It is absolute: a floor relative to the peak would make a frame depend on the others.
BIN_HZ = np.arange(FRAME_SAMPLES // 2 + 1) * (RATE_HZ / FRAME_SAMPLES)

type Array = Any  # This is an array of the library `xp`.

# The scale undoes `norm="forward"`, the only mode in which NumPy transforms in float32, which is seven times faster.
_WINDOW = (FRAME_SAMPLES * np.hanning(FRAME_SAMPLES + 1)[:-1]).astype(np.float32)
_FRAMES_PER_BATCH = 128  # A batch and its spectra fit in the processor's cache.


@cache
def get_mel_filters() -> Samples:
    """Return Slaney's mel filters, of shape `(bin_count, BAND_COUNT)`."""
    return np.ascontiguousarray(build_slaney_filters(BIN_HZ, BAND_COUNT).T, np.float32)


def frame_signal(samples: Samples) -> Samples:
    """Return a view `(frame_count, FRAME_SAMPLES)` of the whole frames of `samples`, padded to at least one frame."""
    if len(samples) < FRAME_SAMPLES:
        samples = np.pad(samples, (0, FRAME_SAMPLES - len(samples)))
    frame_count = 1 + (len(samples) - FRAME_SAMPLES) // HOP_SAMPLES
    (stride,) = samples.strides
    return as_strided(samples, (frame_count, FRAME_SAMPLES), (HOP_SAMPLES * stride, stride), writeable=False)


def compute_magnitudes(frames: Array, xp: ModuleType) -> Array:
    """Return the spectra `(frame_count, bin_count)` of `frames` `(frame_count, FRAME_SAMPLES)` under a Hann window."""
    return xp.abs(xp.fft.rfft(frames * xp.asarray(_WINDOW), norm="forward"))


def compute_mel_db(magnitudes: Array, xp: ModuleType) -> Array:
    """Return the mel power in dB, `(frame_count, BAND_COUNT)`, of `magnitudes` `(frame_count, bin_count)`."""
    power = (magnitudes * magnitudes) @ xp.asarray(get_mel_filters())
    return xp.log(power.clip(min=POWER_FLOOR)) * float(10 / np.log(10))


def compute_log_mel_frames(frames: Array, xp: ModuleType) -> Array:
    """Return the mel power in dB, `(frame_count, BAND_COUNT)`, of `frames` `(frame_count, FRAME_SAMPLES)`."""
    return compute_mel_db(compute_magnitudes(frames, xp), xp)


def map_frames(function: Callable[[Array, ModuleType], Array], samples: Samples) -> Samples:
    """Apply `function` to every frame of `samples` with NumPy, and return `(frame_count, channel_count)`."""
    frames = frame_signal(samples.astype(np.float32, copy=False))
    starts = range(0, len(frames), _FRAMES_PER_BATCH)
    return np.concatenate([function(frames[start : start + _FRAMES_PER_BATCH], np) for start in starts])


def compute_log_mel(samples: Samples) -> Samples:
    """Return the mel power of `samples` in dB, of shape `(BAND_COUNT, frame_count)` and never under -100.

    Frame `n` starts at sample `160 * n`.

    >>> compute_log_mel(np.zeros(16_000, np.float32)).shape
    (40, 97)
    """
    return map_frames(compute_log_mel_frames, samples).T


@dataclass(frozen=True)
class LogMelFeatures:
    """Compute each band's mean and standard deviation over a clip, in dB."""

    key = "logmel/1"
    frame_step_s = 1 / FRAMES_PER_S
    frame_names = tuple(f"mel_{band:02}" for band in range(BAND_COUNT))

    @property
    def names(self) -> list[str]:
        """The means, and then the standard deviations."""
        return [f"{band}__{summary}" for summary in ("mean", "stddev") for band in self.frame_names]

    def extract_frames(self, samples: Samples) -> Samples:
        """Return the spectrogram of `samples`, of shape `(BAND_COUNT, frame_count)`."""
        return compute_log_mel(samples)

    def extract_frames_from_blocks(self, blocks: Iterable[Samples]) -> Iterator[Samples]:
        """Yield successive slices of the spectrogram of the concatenated `blocks`."""
        return map(compute_log_mel, _align_blocks_to_frames(blocks))

    def extract_features(self, audio: CachedAudio) -> Samples:
        """Return one value of `audio` for each name."""
        return self.extract_features_from_blocks([audio.samples])

    def extract_features_from_blocks(self, blocks: Iterable[Samples]) -> Samples:
        """Return the values of the concatenated `blocks`, with one block in memory at a time."""
        sums: Floats = np.zeros((2, BAND_COUNT))
        frame_count = 0
        for frames in self.extract_frames_from_blocks(blocks):
            levels_db = frames.astype(np.float64)
            sums += levels_db.sum(axis=1), np.square(levels_db).sum(axis=1)
            frame_count += levels_db.shape[1]
        mean, mean_square = sums / frame_count
        return np.concatenate([mean, np.sqrt(np.maximum(mean_square - mean**2, 0))], dtype=np.float32)


def _align_blocks_to_frames(blocks: Iterable[Samples]) -> Iterator[Samples]:
    """Yield one or more overlapping blocks whose frames are those of the concatenated `blocks`."""
    pending, has_yielded = np.zeros(0, np.float32), False
    for block in blocks:
        pending = np.concatenate([pending, block])
        if len(pending) >= FRAME_SAMPLES:
            yield pending
            pending, has_yielded = pending[len(frame_signal(pending)) * HOP_SAMPLES :], True
    if not has_yielded:
        yield pending
