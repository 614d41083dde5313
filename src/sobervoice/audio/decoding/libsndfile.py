"""Decode with libsndfile, which is always installed and is several times faster than FFmpeg on short files."""

import os
from bisect import bisect_left
from collections.abc import Iterator
from math import ceil
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import soundfile

from sobervoice.audio.decoding.chunks import (
    GAP_WARNING,
    TRUNCATION_WARNING,
    AudioChunk,
    DecodeWarnings,
    compute_chunk_length,
    generate_silence,
)
from sobervoice.audio.decoding.containers import FileRange, RangeReader
from sobervoice.audio.decoding.ffmpeg import get_install_hint

_UNKNOWN_FRAME_COUNT = 2**62
_MAX_MP3_TAG_BYTES = 2**14
_MIN_FLAC_BLOCK_FRAMES = 192  # This is the smallest of FLAC's standard block sizes.
_MAX_FLAC_DAMAGE_S = 3600


class _SequentialSoundFile(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        return False  # Otherwise soundfile seeks after every read, which corrupts MP3 and fails in damaged files.


class LibsndfileDecoder:
    """Decode `file_range` of `file`, or raise `soundfile.LibsndfileError` if libsndfile cannot open it.

    `path` is given if the range is that whole file. libsndfile then reads it directly, which is faster.
    """

    def __init__(self, file: BinaryIO, file_range: FileRange, path: Path | None) -> None:
        self._file, self._range = file, file_range
        # libsndfile trusts these two suffixes over the content.
        self._path = path if path and not file_range.header and path.suffix.lower() not in (".raw", ".mp3") else None
        self._sound = self._open_sound()
        self.rate_hz: int = self._sound.samplerate
        self.is_mp3: bool = self._sound.subtype.startswith("MPEG")
        self._is_flac: bool = self._sound.format == "FLAC"
        self._frame_count: int = self._sound.frames
        self.header_duration_s = self._frame_count / self.rate_hz if self._frame_count < _UNKNOWN_FRAME_COUNT else None

    def close(self) -> None:
        """Release libsndfile's handle."""
        self._sound.close()

    def read_duration_s(self) -> float | None:
        """Return the duration in the header, or None if it has none or belongs to a truncated FLAC."""
        is_truncated = self._is_flac and self.header_duration_s and not self._reopen_at(self._frame_count - 1)
        return None if is_truncated else self.header_duration_s

    def read_chunks(self, start_s: float, end_s: float, warnings: DecodeWarnings) -> Iterator[AudioChunk]:
        """Yield chunks that cover `start_s` to `end_s` and may start earlier; record losses in `warnings`."""
        rate_hz, channel_count = self.rate_hz, self._sound.channels
        dtype = "int16" if self._sound.subtype == "PCM_16" else "float32"  # NumPy scales integers faster.
        chunk_length = compute_chunk_length(rate_hz, channel_count)
        start = position = self._seek_to(round(start_s * rate_hz))
        stop = ceil(min(self._frame_count, end_s * rate_hz))
        while position < stop:
            frames = np.empty((min(chunk_length, stop - position), channel_count), dtype)
            try:
                frames = self._sound.read(out=frames)
            except soundfile.LibsndfileError:
                if not self._is_flac:
                    self._report_early_stop(position, warnings)
                    return
                damage_start, damage_end = self._locate_flac_damage(position, self._sound.tell())
                yield AudioChunk(frames[: damage_start - position], rate_hz, position / rate_hz)
                position = damage_start
                if damage_end is None:
                    break
                warnings.add_loss(GAP_WARNING, position / rate_hz, (damage_end - position) / rate_hz)
                yield from generate_silence(
                    position / rate_hz, (damage_end - position) / rate_hz, rate_hz, channel_count
                )
                position = damage_end
                continue
            if not len(frames):
                break
            yield AudioChunk(frames, rate_hz, position / rate_hz)
            position += len(frames)

        if position < stop and self.header_duration_s and self._is_flac:
            warnings.add_loss(TRUNCATION_WARNING, position / rate_hz, (self._frame_count - position) / rate_hz)
        elif position < stop and self.header_duration_s:  # libsndfile skips damaged Ogg pages without saying where.
            template = "Skipped about {duration} of damaged or missing audio."
            warnings.add_loss(template, start / rate_hz, (stop - position) / rate_hz)
            yield AudioChunk(np.empty((0, channel_count), dtype), rate_hz, stop / rate_hz)
        elif position == self._frame_count and self._has_unread_mp3_frames():
            self._report_early_stop(position, warnings)
        warnings.add_loss(TRUNCATION_WARNING, self._frame_count / rate_hz, self._range.missing_s)

    def _has_unread_mp3_frames(self) -> bool:
        """Return whether libsndfile stopped at its estimate of the length of an MP3 that has no Xing frame."""
        return self.is_mp3 and not self._path and len(self._sound.name.read()) > _MAX_MP3_TAG_BYTES

    def _report_early_stop(self, position: int, warnings: DecodeWarnings) -> None:
        template = f"Stopped {{location}}: libsndfile can read no further. {get_install_hint('Reading on') or ''}"
        warnings.add_loss(template.rstrip(), position / self.rate_hz)

    def _open_sound(self) -> Any:
        if self._path:
            return _SequentialSoundFile(os.fsencode(self._path) if os.name == "posix" else self._path)
        return _SequentialSoundFile(RangeReader(self._file, self._range))

    def _seek_to(self, position: int) -> int:
        """Return the frame at which reading starts: `position`, or 0 if the codec or damage prevents seeking there."""
        if position <= 0 or self.is_mp3 or not soundfile.SoundFile.seekable(self._sound):
            return 0
        try:
            return int(self._sound.seek(min(position, self._frame_count)))
        except soundfile.LibsndfileError:
            self.close()
            self._sound = self._open_sound()
            return 0

    def _reopen_at(self, position: int) -> bool:
        """Return whether the frame at `position` decodes. It takes a new handle, since an error invalidates one."""
        self.close()
        self._sound = self._open_sound()
        try:
            self._sound.seek(position)
        except soundfile.LibsndfileError:
            return False
        return True

    def _locate_flac_damage(self, start: int, end: int) -> tuple[int, int | None]:
        """Return the first damaged frame of a failed read from `start` to `end`, and the next good frame if any.

        The handle is left at that good frame. A seek succeeds only if the block that it lands in passes its checksum.
        """
        # libFLAC may have replaced the damage with silence and gone on, so search backwards from where it stopped.
        probes = (*range(end, start, -_MIN_FLAC_BLOCK_FRAMES), start)
        damaged = next((index for index in probes if not self._reopen_at(index)), end)
        damage_start = bisect_left(range(damaged), True, start, key=lambda index: not self._reopen_at(index))
        limit = min(self._frame_count, damaged + _MAX_FLAC_DAMAGE_S * self.rate_hz)
        distance = _MIN_FLAC_BLOCK_FRAMES
        while damaged + distance < limit and not self._reopen_at(damaged + distance):
            distance *= 2
        damage_end = bisect_left(range(min(damaged + distance, limit)), True, damaged + 1, key=self._reopen_at)
        return damage_start, damage_end if damage_end < limit and self._reopen_at(damage_end) else None
