"""Decode an audio file with one decoder, chosen when it is opened: libsndfile where it suffices, else FFmpeg."""

import io
import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from math import inf
from pathlib import Path
from typing import Any, BinaryIO

from soundfile import LibsndfileError

from sobervoice.audio.decoding.chunks import AudioChunk, DecodeWarnings, validate_duration
from sobervoice.audio.decoding.containers import (
    HEAD_BYTES,
    FileRange,
    RangeReader,
    find_file_ranges,
    is_raw_pcm,
    is_text,
    read_bytes,
)
from sobervoice.audio.decoding.ffmpeg import (
    FfmpegDecoder,
    NoAudioTrackError,
    UnknownCodecError,
    UnsupportedFormatError,
    get_install_hint,
)
from sobervoice.audio.decoding.libsndfile import LibsndfileDecoder
from sobervoice.errors import AudioError
from sobervoice.io.files import PathLike

MAX_PIPED_BYTES = 2**30


class AudioFile:
    """Decode the seekable `file`, which may be several files concatenated.

    `path` is its path if it has one, `name` identifies it in errors, and `max_duration_s` limits a span.
    """

    def __init__(self, file: BinaryIO, path: Path | None, name: str, max_duration_s: float) -> None:
        self._file, self._name, self._max_duration_s = file, name, max_duration_s
        self._ranges = find_file_ranges(file, path)
        self._path = path if len(self._ranges) == 1 else None
        if not self._ranges:
            raise AudioError(f"{name}: the file is empty (0 bytes); copy or record it again.")

    def read_sample_rate_hz(self) -> int:
        """Return the sample rate at the start of the file."""
        try:
            with closing(self._open_decoder(self._ranges[0])) as decoder:
                return decoder.rate_hz
        except UnsupportedFormatError as error:
            raise self._create_format_error(error) from error

    def read_duration_s(self) -> float:
        """Return the duration, without decoding if the header or the packets give it."""
        return sum(map(self._read_range_duration_s, self._ranges))

    def read_chunks(self, start_s: float, end_s: float, warnings: DecodeWarnings) -> Iterator[AudioChunk]:
        """Yield the audio from `start_s` to `end_s`, in chunks that may be empty; record losses in `warnings`."""
        offset_s = 0.0
        for file_range in self._ranges:
            if offset_s and offset_s >= end_s:
                return
            warnings.offset_s = offset_s
            duration_s = inf if file_range is self._ranges[-1] else self._read_range_duration_s(file_range)
            if offset_s + duration_s > start_s:
                for chunk in self._decode_range(file_range, start_s - offset_s, end_s - offset_s, warnings):
                    yield chunk._replace(start_s=chunk.start_s + offset_s)
            offset_s += duration_s

    def _read_range_duration_s(self, file_range: FileRange) -> float:
        with suppress(UnsupportedFormatError), closing(self._open_decoder(file_range)) as decoder:
            if (duration_s := decoder.read_duration_s()) is not None:
                return duration_s
        return max((chunk.end_s for chunk in self._decode_range(file_range, 0, inf, DecodeWarnings())), default=0.0)

    def _decode_range(
        self, file_range: FileRange, start_s: float, end_s: float, warnings: DecodeWarnings
    ) -> Iterator[AudioChunk]:
        try:
            with closing(self._open_decoder(file_range)) as decoder:
                span_s = min(decoder.header_duration_s or 0.0, end_s) - max(start_s, 0)
                validate_duration(span_s, self._max_duration_s, self._name)
                for chunk in decoder.read_chunks(start_s, end_s, warnings):
                    yield chunk.crop_span(start_s, end_s)
        except UnsupportedFormatError as error:
            if file_range is self._ranges[0]:
                raise self._create_format_error(error) from error
            warnings.add_loss("Skipped a file that was joined on {location} and cannot be read.", 0.0)

    def _open_decoder(self, file_range: FileRange) -> LibsndfileDecoder | FfmpegDecoder:
        """Prefer libsndfile, except for MP3 and for a header without a length, where FFmpeg reads more."""
        if file_range.container not in ("mp3", "mp4") or get_install_hint():
            with suppress(LibsndfileError):
                decoder = LibsndfileDecoder(self._file, file_range, self._path)
                lacks_length = decoder.header_duration_s == 0 and file_range.container != "wav"
                if not (lacks_length or decoder.is_mp3) or get_install_hint():
                    return decoder
                decoder.close()
        if get_install_hint() or self._is_raw_pcm(file_range):
            raise UnsupportedFormatError
        return FfmpegDecoder(RangeReader(self._file, file_range))

    def _is_raw_pcm(self, file_range: FileRange) -> bool:
        return not file_range.container and (
            self._name.lower().endswith((".raw", ".pcm"))
            or is_raw_pcm(read_bytes(self._file, file_range.start, 8 * HEAD_BYTES))
        )

    def _create_format_error(self, error: UnsupportedFormatError) -> AudioError:
        container, install_hint = self._ranges[0].container, get_install_hint("Any other format")
        if self._is_raw_pcm(self._ranges[0]):
            cause = (
                "not audio in a known format, but perhaps raw PCM, which does not say its rate; give it a header, "
                "as with: ffmpeg -f s16le -ar RATE -i FILE out.wav"
            )
        elif install_hint and (container or not is_text(read_bytes(self._file, 0, HEAD_BYTES))):
            cause = f"cannot be read as WAV, FLAC, Ogg, Opus or MP3. {install_hint}"
        elif isinstance(error, NoAudioTrackError):
            cause = "has no audio track; give a recording."
        elif container == "mp4" and not isinstance(error, UnknownCodecError):
            cause = (
                "an MP4 or m4a that was never finished: its index (the moov atom) is missing or damaged, as when a "
                "recorder is killed or a copy is interrupted; copy it again, or repair it with a tool such as untrunc."
            )
        elif container:
            cause = "its header is damaged, or its codec is unknown; copy or export it again."
        else:
            cause = "not audio in a known format; convert it to WAV, FLAC, MP3, m4a or Ogg."
        return AudioError(f"{self._name}: {cause}")


@contextmanager
def open_audio_file(source: PathLike | BinaryIO, name: str, max_duration_s: float = inf) -> Iterator[AudioFile]:
    """Open the path or binary file `source` as an `AudioFile`. A pipe is first read into memory."""
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    try:
        with ExitStack() as stack:
            file: Any = stack.enter_context(path.open("rb")) if path else source
            if not is_seekable(file):
                file, path = buffer_pipe(file, name), None
            yield AudioFile(file, path, name, max_duration_s)
    except IsADirectoryError as error:
        raise AudioError(f"{name}: is a folder, not a recording; give recordings.") from error
    except OSError as error:
        raise AudioError(f"{name}: cannot be opened ({error.strerror or error}); check the path.") from error


def is_seekable(file: Any) -> bool:
    """Return whether `file`, which may have only a `read` method, can seek."""
    return hasattr(file, "seekable") and bool(file.seekable())


def buffer_pipe(pipe: Any, name: str) -> io.BytesIO:
    """Read `pipe` to its end into memory, so that no audio goes to disk; errors cite `name`."""
    buffer = io.BytesIO()
    while data := pipe.read(2**20):
        buffer.write(data)
        if buffer.tell() > MAX_PIPED_BYTES:
            raise AudioError(f"{name}: a pipe may bring at most {MAX_PIPED_BYTES >> 20} MiB; save it as a file.")
    return buffer
