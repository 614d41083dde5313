"""Convert audio to the internal sample format: mono float32 at 16 kHz, with full scale at 1."""

from typing import Any

import numpy as np
import soxr
from numpy.typing import NDArray

from sobervoice.errors import AudioError

RATE_HZ = 16_000
MIN_RATE_HZ = 4_000
MAX_RATE_HZ = 768_000
MAX_CHANNELS = 64

Samples = NDArray[np.float32]
Floats = NDArray[np.floating[Any]]

_MAX_AMPLITUDE = 2.0**32  # This admits floats that were converted from 32-bit integers without scaling.


class StreamResampler:
    """Resample successive blocks of one channel from `rate_hz` to 16 kHz, independently of the block sizes.

    `name` identifies the audio in error messages.
    """

    def __init__(self, rate_hz: float, name: str) -> None:
        validate_sample_rate(rate_hz, name)
        self._name = name
        self._resampler = None if rate_hz == RATE_HZ else soxr.ResampleStream(rate_hz, RATE_HZ, 1)

    def resample_block(self, block: NDArray[Any], *, last: bool = False) -> Samples:
        """Resample `block`, integers or floats of shape `(frame_count,)`; `last` also flushes the filter."""
        samples = np.ascontiguousarray(convert_to_float32(np.asarray(block), self._name))
        return samples if self._resampler is None else self._resampler.resample_chunk(samples, last=last)

    def flush(self) -> Samples:
        """Return the samples that the filter still holds."""
        return self.resample_block(np.zeros(0, np.float32), last=True)


def validate_sample_rate(rate_hz: float, name: str) -> None:
    """Raise `AudioError` for the audio called `name` unless `rate_hz` is supported."""
    if not MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ:
        raise AudioError(
            f"{name}: a sample rate of {rate_hz:g} Hz is outside {MIN_RATE_HZ} to {MAX_RATE_HZ} Hz; "
            "give the recording's true rate in Hz."
        )


def convert_to_float32(block: NDArray[Any], name: str) -> Samples:
    """Return the integers or floats in `block` as finite float32 with full scale at 1; errors cite `name`."""
    kind, bit_count = block.dtype.kind, 8 * block.dtype.itemsize
    if kind in "iu" and bit_count <= 32:
        scaled: Samples = np.multiply(block, np.float32(2.0 ** (1 - bit_count)), dtype=np.float32)
        return scaled - np.float32(1) if kind == "u" else scaled
    if kind != "f":
        raise AudioError(
            f"{name}: samples of type {block.dtype} have no known full scale; "
            "pass an array of int16 or int32, or floats between -1 and 1."
        )
    if not float(np.abs(block).max(initial=0.0)) < _MAX_AMPLITUDE:
        raise AudioError(f"{name}: holds NaN or infinite samples, or samples above 2**32; export it again.")
    return block.astype(np.float32, copy=False)
