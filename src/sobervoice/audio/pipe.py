"""Read audio from a pipe, which may carry a whole file or a live stream."""

import io
from collections.abc import Iterator
from contextlib import closing
from select import select
from time import monotonic
from typing import BinaryIO, cast

import numpy as np
import soundfile

from sobervoice.audio.channel_selection import extract_channel, select_live_channel
from sobervoice.audio.decoding.chunks import AudioChunk, DecodeWarnings, resample_chunks
from sobervoice.audio.decoding.containers import HEAD_BYTES, identify_container, parse_wav_layout
from sobervoice.audio.decoding.ffmpeg import FfmpegDecoder, UnsupportedFormatError, get_install_hint
from sobervoice.audio.decoding.file import buffer_pipe, is_seekable
from sobervoice.audio.loading import read_audio_blocks
from sobervoice.audio.samples import RATE_HZ, Samples
from sobervoice.errors import AudioError

_NAME = "Standard input"
_READ_BYTES = 2**16
_READ_AHEAD_TIMEOUT_S = 1.0  # A file has arrived by then, and a recorder is still sending.
_MAX_READ_AHEAD_BYTES = 2**28


class _PipeReader:
    """Read `head` and then `pipe`, returning what has arrived instead of waiting for a full buffer."""

    def __init__(self, head: bytes, pipe: io.BufferedIOBase) -> None:
        self._head, self._pipe = io.BytesIO(head), pipe

    def read(self, size: int) -> bytes:
        return self._head.read(size) or self._pipe.read1(size)


def read_pipe_blocks(
    pipe: io.BufferedIOBase, raw_rate_hz: float | None, channel: int | None, notes: list[str]
) -> Iterator[Samples]:
    """Return blocks at 16 kHz. A file that arrives at once is read like any other, and a live stream as it arrives.

    Args:
        pipe: The input. Without a header it holds 16-bit little-endian mono PCM.
        raw_rate_hz: The sample rate of input without a header; by default 16 kHz.
        channel: The channel to use, counted from 1; by default the one that holds the voice.
        notes: A list that gains a sentence on damaged audio, and on the channel selected.
    """
    head = pipe.read(HEAD_BYTES)
    container = identify_container(head)
    if container is None:
        chunks = _decode_pcm(_PipeReader(head, pipe), RATE_HZ if raw_rate_hz is None else raw_rate_hz)
    elif is_seekable(pipe):
        return read_audio_blocks(cast(BinaryIO, pipe), channel=channel, notes=notes)
    else:
        head, has_ended = _read_ahead(head, pipe)
        # The index of an MP4 may come last, unless the file is fragmented.
        is_live = not has_ended and (container != "mp4" or b"moof" in head)
        if is_live and (layout := parse_wav_layout(head)):  # A recorder cannot know its length in advance.
            reader = _PipeReader(head[layout.data_offset :], pipe)
            chunks = _decode_wav(reader, layout.create_unsized_header(head), layout.block_size)
        elif is_live and not get_install_hint():
            chunks = _decode_with_ffmpeg(_PipeReader(head, pipe), DecodeWarnings(notes))
        else:
            return read_audio_blocks(buffer_pipe(_PipeReader(head, pipe), _NAME), channel=channel, notes=notes)
    if channel is None:
        return resample_chunks(select_live_channel(chunks, _NAME, notes), _NAME)
    return resample_chunks(extract_channel(chunks, channel, _NAME), _NAME)


def _read_ahead(head: bytes, pipe: io.BufferedIOBase) -> tuple[bytes, bool]:
    """Return `head` with what arrives before the timeout, and whether the pipe has ended."""
    buffer, deadline = bytearray(head), monotonic() + _READ_AHEAD_TIMEOUT_S
    while len(buffer) < _MAX_READ_AHEAD_BYTES and _wait_for_data(pipe, deadline - monotonic()):
        if not (data := pipe.read1(_READ_BYTES)):
            return bytes(buffer), True
        buffer += data
    return bytes(buffer), False


def _wait_for_data(pipe: io.BufferedIOBase, timeout_s: float) -> bool:
    try:
        return timeout_s > 0 and bool(select([pipe], [], [], timeout_s)[0])
    except OSError:  # Windows cannot select on a pipe, so the next read blocks instead.
        return True


def _read_whole_blocks(reader: _PipeReader, block_size: int) -> Iterator[bytes]:
    pending = b""
    while data := reader.read(_READ_BYTES):
        pending += data
        if size := len(pending) // block_size * block_size:
            yield pending[:size]
            pending = pending[size:]


def _decode_pcm(reader: _PipeReader, rate_hz: float) -> Iterator[AudioChunk]:
    for data in _read_whole_blocks(reader, 2):
        yield AudioChunk(np.frombuffer(data, "<i2")[:, None], rate_hz)


def _decode_wav(reader: _PipeReader, header: bytes, block_size: int) -> Iterator[AudioChunk]:
    for data in _read_whole_blocks(reader, block_size):
        try:
            yield AudioChunk(*soundfile.read(io.BytesIO(header + data), dtype="float32", always_2d=True))
        except soundfile.LibsndfileError as error:
            raise AudioError(f"{_NAME}: this WAV's encoding cannot be read as it arrives; send PCM.") from error


def _decode_with_ffmpeg(reader: _PipeReader, warnings: DecodeWarnings) -> Iterator[AudioChunk]:
    try:
        with closing(FfmpegDecoder(reader, analyzeduration="100000", probesize="32768")) as decoder:  # Start early.
            yield from decoder.read_frames(warnings)
    except UnsupportedFormatError as error:
        raise AudioError(f"{_NAME}: this format cannot be read as it arrives; send WAV, or name the file.") from error
