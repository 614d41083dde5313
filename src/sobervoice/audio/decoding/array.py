"""Present an array or a list of samples through the interface of an `AudioFile`."""

from collections.abc import Iterator
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sobervoice.audio.decoding.chunks import AudioChunk, DecodeWarnings, compute_chunk_length, validate_duration
from sobervoice.audio.samples import MAX_CHANNELS, RATE_HZ, convert_to_float32, validate_sample_rate
from sobervoice.errors import AudioError


class AudioArray:
    """Validate `samples` at `rate_hz`, with their channels first or last.

    `name` identifies them in errors, and `max_duration_s` limits a span.
    """

    def __init__(self, samples: Any, rate_hz: Any, name: str, max_duration_s: float) -> None:
        array: NDArray[Any] = np.empty((), object)
        with suppress(ValueError, TypeError, RuntimeError):  # Ragged lists and tensors on a GPU raise these.
            array = np.asarray(samples)
        if not array.ndim or array.dtype.kind in "OSU":
            raise AudioError(
                f"{name}: this {type(samples).__name__} is not audio; pass a path, an open binary file "
                "(io.BytesIO for bytes) or an array of samples."
            )
        if not isinstance(rate_hz, Real):
            raise AudioError(f"An array does not say its rate; pass it too, such as sample_rate={RATE_HZ}.")
        self._rate_hz = float(rate_hz)
        validate_sample_rate(self._rate_hz, name)
        if array.ndim > 2 or (array.ndim == 2 and min(array.shape) > MAX_CHANNELS):
            raise AudioError(f"{name}: shape {array.shape} is not audio; pass up to {MAX_CHANNELS} channels.")
        if array.ndim == 1 or not array.size:
            self._frames = array.reshape(-1, 1)
        else:
            self._frames = array.T if array.shape[0] < array.shape[1] else array
        self._name, self._max_duration_s = name, max_duration_s

    def read_duration_s(self) -> float:
        """Return the duration."""
        return len(self._frames) / self._rate_hz

    def read_chunks(self, start_s: float, end_s: float, warnings: DecodeWarnings) -> Iterator[AudioChunk]:
        """Yield the audio from `start_s` to `end_s`, in chunks that may be empty. An array adds no `warnings`."""
        validate_duration(min(self.read_duration_s(), end_s) - start_s, self._max_duration_s, self._name)
        chunk_length = compute_chunk_length(self._rate_hz, self._frames.shape[1])
        for start in range(0, int(min(len(self._frames), end_s * self._rate_hz + 1)), chunk_length):
            chunk = AudioChunk(self._frames[start : start + chunk_length], self._rate_hz, start / self._rate_hz)
            chunk = chunk.crop_span(start_s, end_s)
            yield chunk._replace(frames=convert_to_float32(chunk.frames, self._name))
