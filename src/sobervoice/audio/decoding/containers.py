"""Identify a file's container, and find the byte range of each file in a concatenation.

No library call does this. For most formats both decoders stop after the first of several concatenated files, and
libsndfile, the only decoder of a minimal install, stops at the length that a killed recorder left in a WAV header.
`tests/audio/test_library_limits.py` shows each limit, and fails when a library lifts one.
"""

import io
import os
import re
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO, Literal, NamedTuple

import numpy as np

HEAD_BYTES = 8192

type Container = Literal["wav", "mp3", "mp4", "other"]

_WAV_HEADER = rb"RIFF....WAVE"
_MP3_HEADERS = (
    rb"ID3[\x02-\x04]\0[\0\x10\x40\x80][\0-\x7f]{4}[A-Z\0]{3}",
    rb"\xff[\xe3\xf3\xfb]..\0{9,32}(?:Xing|Info)",
)
# Each of these starts a file, and is too long to occur in audio data by chance.
_FILE_HEADERS = (
    _WAV_HEADER,
    rb"RF64....WAVE",
    rb"RIFF....AVI ",
    rb"riff\x2e\x91\xcf\x11",  # Wave64
    rb"FORM....AIF[FC]",
    rb"NIST_1A\n",
    rb"fLaC[\0\x80]\0\0\x22",
    rb"OggS\0\x02\0{8}",
    rb"\0\0\0.ftyp(?!hei|mif|avi|crx)[ -~]{4}",  # MP4, except the brands of photographs
    rb"\x1a\x45\xdf\xa3.{1,8}\x42\x86\x81",  # Matroska and WebM
    rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11",  # ASF
    rb"caff\0\x01\0\0desc",
    rb"\.snd\0\0\0.....\0\0\0",
    rb"#!AMR(?:-WB)?\n",
    rb"FLV\x01.\0\0\0\x09",
    rb"nut/multimedia",
    rb"Creative Voice",
    rb"TTA1\x01\0[\x01-\x08]\0",
    rb"wvpk.{12}\0{4}.{5}[\x18-\x1f]",
)
# Only these three containers are handled specially. The rest need only be told apart from raw PCM.
_SIGNATURES: dict[Container, bytes] = {
    "wav": _WAV_HEADER,
    "mp3": rb"ID3[\x02-\x04]\0",
    "mp4": rb"\0...(?:ftyp(?!hei|mif|avi|crx)|styp|moov|wide)|....mdat",
    "other": b"|".join(_FILE_HEADERS)
    + rb"|RIF[FX]....(?:WAVE|QLCM|XWMA)|BW64|OggS\0|\x1a\x45\xdf\xa3|\.snd\0|wvpk|MAC |\.RMF|\.ra\xfd|\.SoX|MPCK|DSD "
    rb"|\x06\x0e\x2b\x34\x02|\x7f\xfe\x80\x01|.ds[s2]\x01\0"  # MXF, DTS and DSS
    rb"|\0\0\x01\xba[\x21-\x7f].{,29}\0\0\x01"  # MPEG program stream
    rb"|(?:....)?\x47[\x40-\x5f].[\x10-\x3f].{184}(?:(?:....)?\x47.{187}){5}",  # MPEG transport stream
}
# The sync words of MP3, ADTS and AC-3 frames. A PCM sample can equal one, so they count only if they recur.
_SYNC_WORDS: dict[Container, bytes] = {
    "mp3": rb"\xff[\xe2-\xe5\xf2-\xf5\xfa-\xfd]",
    "other": rb"\xff[\xf0\xf1\xf8\xf9]|\x0b\x77",
}
_MIN_FILE_BYTES = 200  # Closer headers belong to one file: the streams of an Ogg, or an ID3 tag and its Xing frame.
_SCAN_BYTES = 2**22
_MAX_HEADER_BYTES = 64
_PLACEHOLDER_SIZE = 0x7FFF0000  # Programs that write a WAV to a pipe declare about 2 or 4 GiB.


@dataclass(frozen=True)
class FileRange:
    """Locate one file of a concatenation, from byte `start` to byte `end`."""

    start: int
    end: int
    container: Container | None
    missing_s: float = 0.0  # A truncated WAV's header declares this much more audio than there is.
    header: bytes = b""  # This replaces the first bytes of a WAV whose header declares too little audio.


class RangeReader(io.RawIOBase):
    """Present `file_range` of `file` as a file with its own position."""

    def __init__(self, file: BinaryIO, file_range: FileRange) -> None:
        self._file, self._range, self._size, self._position = file, file_range, file_range.end - file_range.start, 0

    def readable(self) -> bool:
        """Return true."""
        return True

    def seekable(self) -> bool:
        """Return true."""
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Move by `offset` bytes from `whence`, and return the new position."""
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        """Fill `buffer`, and return the number of bytes read."""
        byte_count = min(len(buffer), self._size - self._position)
        data = read_bytes(self._file, self._range.start + self._position, byte_count) if byte_count > 0 else b""
        header = self._range.header[self._position : self._position + len(data)]
        buffer[: len(data)] = header + data[len(header) :]
        self._position += len(data)
        return len(data)


class WavLayout(NamedTuple):
    """Hold the sizes in a WAV header, in bytes, which libsndfile does not report."""

    data_offset: int
    data_size: int
    byte_rate: int
    block_size: int

    def create_unsized_header(self, head: bytes) -> bytes:
        """Return the header in `head` with the sizes of a streamed WAV, which a decoder reads to its end."""
        return head[:4] + b"\xff" * 4 + head[8 : self.data_offset - 4] + b"\xff" * 4


def parse_wav_layout(head: bytes) -> WavLayout | None:
    """Return the layout of the WAV that starts with `head`, or None if it is no WAV or its header is longer."""
    offset, format_sizes = 12, (0, 0)
    while head[:4] + head[8:12] == b"RIFFWAVE" and offset + 8 <= len(head):
        chunk_id, size = struct.unpack_from("<4sI", head, offset)
        if chunk_id == b"fmt " and offset + 22 <= len(head):
            format_sizes = struct.unpack_from("<IH", head, offset + 16)
        if chunk_id == b"data" and all(format_sizes):
            return WavLayout(offset + 8, size, *format_sizes)
        offset += 8 + size + size % 2
    return None


def identify_container(head: bytes) -> Container | None:
    """Return the container of a file whose first `HEAD_BYTES` are `head`, or None if it has no known signature."""
    for signatures in (_SIGNATURES, _SYNC_WORDS) if head.count(head[:2]) >= 3 else (_SIGNATURES,):
        for container, signature in signatures.items():
            if re.match(signature, head, re.DOTALL):
                return container
    return None


def is_text(head: bytes) -> bool:
    """Return whether `head` is text, in an 8-bit encoding or in UTF-16 with a byte order mark."""
    return head.startswith((b"\xff\xfe", b"\xfe\xff")) or not re.search(rb"[\0-\x08\x0e-\x1a]", head)


def is_raw_pcm(head: bytes) -> bool:
    """Return whether `head`, as 16-bit samples, is as smooth as sound, and does not start with a format's name."""
    samples = np.frombuffer(head, "<i2", len(head) // 2).astype(np.float32)
    is_smooth = len(samples) > 100 and bool(np.diff(samples).var() < samples.var())
    return is_smooth and not is_text(head) and not head[:3].isalpha()


def find_file_ranges(file: BinaryIO, path: Path | None) -> tuple[FileRange, ...]:
    """Return one range for each file concatenated in `file`. The result is cached if `path` names a long file."""
    size = file.seek(0, os.SEEK_END)
    if path is None or size < _SCAN_BYTES:
        return tuple(_split_file(file, size))
    status = os.fstat(file.fileno())
    return _split_long_file(path.absolute(), size, status.st_ino, status.st_ctime_ns, status.st_mtime_ns)


def read_bytes(file: BinaryIO, offset: int, byte_count: int) -> bytes:
    """Return up to `byte_count` bytes of `file` from `offset`."""
    file.seek(offset)
    return file.read(byte_count)


@lru_cache(maxsize=64)
def _split_long_file(path: Path, size: int, *_file_version: int) -> tuple[FileRange, ...]:
    with path.open("rb") as file:
        return tuple(_split_file(file, size))


def _split_file(file: BinaryIO, size: int) -> Iterator[FileRange]:
    start = 0
    while start < size and (layout := parse_wav_layout(head := read_bytes(file, start, HEAD_BYTES))):
        wav_range = _find_wav_range(file, start, size, head, layout)
        yield wav_range
        start = wav_range.end
    if start == size:
        return
    tag_size = _read_id3_size(file, start)
    head = read_bytes(file, start + tag_size, HEAD_BYTES)
    container = identify_container(head) or ("mp3" if tag_size else None)
    patterns = (
        _MP3_HEADERS if container == "mp3" else [header for header in _FILE_HEADERS if re.match(header, head, re.S)]
    )
    min_offset = start + tag_size + _MIN_FILE_BYTES
    for offset in _search_file(file, patterns, start, size):
        if offset >= min_offset:
            min_offset = offset + _read_id3_size(file, offset) + _MIN_FILE_BYTES
            if min_offset < size:
                yield FileRange(start, offset, container)
                start = offset
    yield FileRange(start, size, container)


def _find_wav_range(file: BinaryIO, start: int, size: int, head: bytes, layout: WavLayout) -> FileRange:
    """Return the range of the WAV at `start`, whose header declares too little audio if its recorder was killed."""
    data_end = start + layout.data_offset + layout.data_size
    has_size = layout.data_size < _PLACEHOLDER_SIZE
    if has_size and data_end >= size:
        return FileRange(start, size, "wav", missing_s=(data_end - size) / layout.byte_rate)
    trailer = read_bytes(file, data_end, HEAD_BYTES)
    if identify_container(trailer) and not trailer.startswith(b"ID3"):
        return FileRange(start, data_end, "wav")
    end = next(_search_file(file, (_WAV_HEADER,), data_end if has_size else start + 1, size), size)
    chunk = re.match(rb"\0?(?:ID3|TAG|APETAG|[ -~]{4}(....))", trailer, re.DOTALL)
    is_metadata = chunk and int.from_bytes(chunk[1] or b"", "little") <= end - data_end
    is_padding = layout.data_size and end - data_end <= len(trailer) and not any(trailer[: end - data_end])
    is_complete = data_end >= end or is_metadata or is_padding
    return FileRange(start, end, "wav", header=b"" if is_complete else layout.create_unsized_header(head))


def _search_file(file: BinaryIO, patterns: Sequence[bytes], start: int, end: int) -> Iterator[int]:
    """Yield the offsets from `start` to `end` at which a pattern matches, in ascending order."""
    for offset in range(start, end if patterns else start, _SCAN_BYTES):
        data = read_bytes(file, offset, min(_SCAN_BYTES + _MAX_HEADER_BYTES, end - offset))
        yield from sorted(offset + match.start() for pattern in patterns for match in re.finditer(pattern, data, re.S))


def _read_id3_size(file: BinaryIO, offset: int) -> int:
    """Return the size in bytes of the ID3v2 tag at `offset`, or 0 if there is none."""
    header = read_bytes(file, offset, 10)
    size = sum(byte << 7 * index for index, byte in enumerate(reversed(header[6:])))
    return 10 + size if re.match(_SIGNATURES["mp3"], header) else 0
