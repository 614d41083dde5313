"""Load a path, an open file, a pipe or an array as one channel at 16 kHz: decode, select a channel, resample."""

import io
import os
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from math import inf
from numbers import Integral
from pathlib import Path
from typing import Any, BinaryIO, TypeGuard

import numpy as np
from numpy.typing import NDArray

from sobervoice.audio.channel_selection import extract_channel, select_voice_channel
from sobervoice.audio.decoding.array import AudioArray
from sobervoice.audio.decoding.chunks import AudioChunk, DecodeWarnings, resample_chunks, validate_duration
from sobervoice.audio.decoding.file import buffer_pipe, is_seekable, open_audio_file
from sobervoice.audio.samples import Samples, validate_sample_rate
from sobervoice.errors import AudioError
from sobervoice.io.files import PathLike

AudioSource = PathLike | BinaryIO | NDArray[Any] | Sequence[float]

MAX_STREAMED_DURATION_S = 24 * 3600
MAX_LOADED_DURATION_S = 3600
END_TOLERANCE_S = 0.1  # Times are rounded, and decoders keep different amounts of an encoder's padding.

_DEFAULT_NAME = "The audio"


def load_audio(
    audio: AudioSource,
    sample_rate: float | None = None,
    *,
    start_s: float = 0.0,
    end_s: float | None = None,
    channel: int | None = None,
    notes: list[str] | None = None,
    past_end_ok: bool = False,
    several_voices_ok: bool = False,
) -> Samples:
    """Decode at most an hour of audio to mono float32 at 16 kHz, of shape `(sample_count,)`.

    Args:
        audio: A path, an open binary file, a pipe, or an array or list of samples.
        sample_rate: The sample rate of an array or list, in Hz.
        start_s: The start of the span to read, in seconds.
        end_s: The end of the span to read, in seconds; by default the end of the recording.
        channel: The channel to use, counted from 1; by default the one that holds the voice.
        notes: A list that gains a sentence for each kind of audio that was damaged or missing.
        past_end_ok: Truncate a span that ends after the recording instead of raising `AudioError`.
        several_voices_ok: Use the most active channel instead of raising `SeveralVoicesError`.

    Example:
        >>> load_audio(np.zeros((48_000, 2), np.int16), 48_000, end_s=0.5).shape
        (8000,)
    """
    blocks = read_audio_blocks(
        audio,
        sample_rate,
        start_s=start_s,
        end_s=end_s,
        channel=channel,
        notes=notes,
        past_end_ok=past_end_ok,
        several_voices_ok=several_voices_ok,
        max_duration_s=MAX_LOADED_DURATION_S,
    )
    filled_blocks = [block for block in blocks if len(block)] or [np.zeros(0, np.float32)]
    # A block of an array may be a view of the caller's memory, so it is always copied.
    return filled_blocks[0] if len(filled_blocks) == 1 and _is_file(audio) else np.concatenate(filled_blocks)


def read_audio_blocks(
    audio: AudioSource,
    sample_rate: float | None = None,
    *,
    start_s: float = 0.0,
    end_s: float | None = None,
    channel: int | None = None,
    notes: list[str] | None = None,
    past_end_ok: bool = False,
    several_voices_ok: bool = False,
    max_duration_s: float = MAX_STREAMED_DURATION_S,
) -> Iterator[Samples]:
    """Yield the samples of `load_audio` in at least one block, in bounded memory. Blocks may be empty.

    The parameters are those of `load_audio`. A span longer than `max_duration_s` raises `AudioError`.
    """
    name = get_audio_name(audio) or _DEFAULT_NAME
    stop_s = inf if end_s is None else end_s
    if not 0 <= start_s <= stop_s or start_s == inf:
        raise AudioError(f"{name}: start_s={start_s} must be finite, at least 0, and at most end_s={end_s}.")
    validate_channel(channel)
    warnings, reached_s = DecodeWarnings(notes, start_s, stop_s), None

    def decode_span() -> Iterator[AudioChunk]:
        nonlocal reached_s
        for chunk in source.read_chunks(start_s, stop_s, warnings):
            reached_s = chunk.end_s
            validate_duration(reached_s - start_s, max_duration_s, name)
            validate_sample_rate(chunk.rate_hz, name)
            yield chunk

    with (
        open_audio_file(audio, name, max_duration_s)
        if _is_file(audio)
        else nullcontext(AudioArray(audio, sample_rate, name, max_duration_s))
    ) as source:
        if channel is None:
            chunks = select_voice_channel(decode_span, name, several_voices_ok=several_voices_ok)
        else:
            chunks = extract_channel(decode_span(), channel, name)
        yield from resample_chunks(chunks, name)
        if reached_s is None:
            yield np.zeros(0, np.float32)
        required_s = (start_s if stop_s == inf else stop_s) - END_TOLERANCE_S
        if not past_end_ok and required_s > 0 and (total_s := reached_s or source.read_duration_s()) < required_s:
            span = f"from {start_s:g} s" if stop_s == inf else f"from {start_s:g} to {stop_s:g} s"
            raise AudioError(f"{name}: lasts {total_s:.2f} s, so it has no span {span}; give times within it, in s.")


def get_audio_name(audio: AudioSource) -> str | None:
    """Return the path of `audio` as the user gave it, or None for an array or an open file."""
    return os.fspath(audio) if isinstance(audio, str | os.PathLike) else None


def read_duration_s(path: PathLike) -> float:
    """Return the duration of the recording at `path`, from its header or packets where they give it."""
    with open_audio_file(path, os.fspath(path)) as audio_file:
        return audio_file.read_duration_s()


def read_sample_rate_hz(path: PathLike) -> int:
    """Return the sample rate at the start of the recording at `path`."""
    with open_audio_file(path, os.fspath(path)) as audio_file:
        return audio_file.read_sample_rate_hz()


def buffer_if_pipe(audio: AudioSource) -> AudioSource:
    """Return `audio`, read into memory if it is a pipe, so that it can be read twice or sent to another process."""
    if (name := get_audio_name(audio)) and is_pipe(name):
        with Path(name).open("rb") as pipe:
            return buffer_pipe(pipe, name)
    return buffer_pipe(audio, _DEFAULT_NAME) if hasattr(audio, "read") and not is_seekable(audio) else audio


def is_pipe(path: PathLike) -> bool:
    """Return whether `path` is a readable pipe, as /dev/stdin often is."""
    return os.access(path, os.R_OK) and Path(path).is_fifo()


def validate_channel(channel: int | None) -> None:
    """Raise `AudioError` unless `channel` is None or an integer from 1."""
    if channel is not None and not (isinstance(channel, Integral) and channel >= 1):
        raise AudioError(f"There is no channel {channel!r}; they count from 1, which is the left one.")


def _is_file(audio: AudioSource) -> TypeGuard[PathLike | BinaryIO]:
    if isinstance(audio, io.TextIOBase) or (isinstance(audio, io.IOBase) and (audio.closed or not audio.readable())):
        raise AudioError(f'{_DEFAULT_NAME}: the file is not open for reading bytes; open it with mode "rb".')
    return isinstance(audio, str | os.PathLike) or hasattr(audio, "read")
