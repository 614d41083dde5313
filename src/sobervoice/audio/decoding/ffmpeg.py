"""Decode with FFmpeg through PyAV, which is optional and is imported only on first use."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from sobervoice.audio.decoding.chunks import (
    DAMAGE_WARNING,
    GAP_WARNING,
    TRUNCATION_WARNING,
    AudioChunk,
    DecodeWarnings,
    compute_chunk_length,
    generate_silence,
)
from sobervoice.audio.samples import MAX_CHANNELS, MAX_RATE_HZ
from sobervoice.errors import MissingExtraError, require_extra

if TYPE_CHECKING:
    from av import AudioStream, Packet

# Playlists open other files or addresses, `sbg` synthesises hours from a few bytes, and raw PCM probes as bare AMR.
_BLOCKED_FORMATS = {"avisynth", "concat", "dash", "hls", "imf", "mlv", "sdp", "vapoursynth", "vobsub"}
_BLOCKED_FORMATS |= {"webm_dash_manifest", "sbg", "amrnb", "amrwb"}
_IMAGE_FORMAT_SUFFIXES = ("pipe", "apng", "gif", "ico", "_anim")  # FFmpeg decodes an image while opening it.
# The containers that have timestamps, and their tolerance: browsers and phones stamp audio when it arrives.
_JITTER_S = dict.fromkeys(("asf", "avi", "flv", "live_flv", "matroska", "mov", "nut", "ogg"), 0.1)
_JITTER_S |= {"flac": 0.001, "mpeg": 0.05, "mpegts": 0.05}
_MAX_ENCODER_PADDING_S = 0.3
_TAG_PREFIXES = (b"ID3", b"TAG", b"APETAGEX", b"LYRICS")
_MAX_GAP_S = 3600  # A longer gap is a clock reset or a damaged timestamp.
_MAX_BROADCAST_GAP_S = 60  # The timestamps of broadcast streams jump wherever they were spliced.
_MAX_CONSECUTIVE_READ_ERRORS = 1000


class UnsupportedFormatError(Exception):
    """Report that FFmpeg finds no audio that it can decode."""


class NoAudioTrackError(UnsupportedFormatError):
    """Report a valid container that has no audio track."""


class UnknownCodecError(UnsupportedFormatError):
    """Report a valid container whose audio codec FFmpeg lacks."""


def get_install_hint(purpose: str = "") -> str | None:
    """Return a sentence that tells how to install PyAV for `purpose`, or None if it is installed."""
    try:
        require_extra("ffmpeg", purpose)
    except MissingExtraError as error:
        return str(error)
    return None


class FfmpegDecoder:
    """Decode the default audio track of `file`, with `options` for FFmpeg's demuxer."""

    header_duration_s = None  # FFmpeg's figure may be an estimate.

    def __init__(self, file: Any, **options: str) -> None:
        import av

        options |= {"format_whitelist": _list_allowed_formats(), "protocol_whitelist": "none"}
        try:
            self._container = av.open(file, "r", container_options=options)
        except (av.FFmpegError, ValueError) as error:
            raise UnsupportedFormatError from error
        streams = [stream for stream in self._container.streams.audio if stream.codec_context]
        if not streams:
            has_audio = bool(self._container.streams.audio)
            has_other_tracks = bool(self._container.streams.video or self._container.streams.subtitles)
            self.close()
            raise UnknownCodecError if has_audio else NoAudioTrackError if has_other_tracks else UnsupportedFormatError
        self._stream: AudioStream = max(streams, key=lambda stream: av.stream.Disposition.default in stream.disposition)
        self._format = self._container.format.name.split(",")[0]
        self._time_base_s = float(self._stream.time_base or 0)
        self._converters: dict[tuple[str, str, int], av.AudioResampler] = {}
        self._position_s = 0.0
        self._origin_s: float | None = None  # This is the timestamp that corresponds to position 0.
        self.rate_hz: int = self._stream.codec_context.sample_rate

    def close(self) -> None:
        """Release the container."""
        self._container.close()

    def read_duration_s(self) -> float | None:
        """Return the total duration of the packets, or None if only decoding can tell."""
        if self._format not in ("matroska", "mov", "mp3"):
            return None
        for packet in filter(lambda packet: packet.size, self._demux_packets()):
            if not packet.duration or packet.pts is None or (self._format == "mp3" and bytes(packet)[0] != 0xFF):
                return None
            if not packet.is_discard:
                gap_s = self._compute_gap_s(packet.pts * self._time_base_s)
                self._position_s += gap_s + packet.duration * self._time_base_s
        declared_s = (self._stream.duration or 0) * self._time_base_s
        return declared_s if 0 < self._position_s - declared_s < _MAX_ENCODER_PADDING_S else self._position_s

    def read_chunks(self, start_s: float, end_s: float, warnings: DecodeWarnings) -> Iterator[AudioChunk]:
        """Yield full chunks from the file's start, whatever `start_s`, up to `end_s`; record losses in `warnings`."""
        batch: list[AudioChunk] = []
        for chunk in self.read_frames(warnings):
            if batch and not _continues_batch(batch, chunk):
                yield _concatenate_chunks(batch)
                batch = []
            batch.append(chunk)
            if chunk.end_s >= end_s:
                break
        if batch:
            yield _concatenate_chunks(batch)

    def read_frames(self, warnings: DecodeWarnings) -> Iterator[AudioChunk]:
        """Yield a chunk for each codec frame. Skip damaged packets, fill gaps, and record both in `warnings`."""
        decoded_s, decoded_bytes, failed_bytes = 0.0, 0, 0
        for packet in self._demux_packets():
            frames = self._decode_packet(packet)
            if frames is None:
                failed_bytes += 0 if bytes(packet).startswith(_TAG_PREFIXES) else packet.size
                continue
            if self._format == "mp3":  # Its decoder skips leading zeros without an error.
                failed_bytes += packet.size - len(bytes(packet).lstrip(b"\0"))
            for timestamp_s, chunk in frames:
                gap_s = self._compute_gap_s(timestamp_s, follows_damage=failed_bytes > 0)
                if failed_bytes:
                    lost_s = gap_s or failed_bytes * decoded_s / max(decoded_bytes, 1)
                    warnings.add_loss(DAMAGE_WARNING, self._position_s, lost_s)
                    self._position_s += gap_s if self._format in _JITTER_S else lost_s
                    failed_bytes = 0
                elif gap_s:
                    warnings.add_loss(GAP_WARNING, self._position_s, gap_s)
                    yield from map(self._append_chunk, generate_silence(0, gap_s, chunk.rate_hz, chunk.channel_count))
                decoded_s += chunk.end_s
                yield self._append_chunk(chunk)
            decoded_bytes += packet.size
        if failed_bytes and not decoded_s:
            raise UnsupportedFormatError
        indexed_s = (self._stream.duration or 0) * self._time_base_s if self._format in ("mov", "flac") else 0.0
        if indexed_s > self._position_s + _MAX_ENCODER_PADDING_S:
            warnings.add_loss(TRUNCATION_WARNING, self._position_s, indexed_s - self._position_s)
        elif failed_bytes:
            warnings.add_loss(DAMAGE_WARNING, self._position_s, failed_bytes * decoded_s / decoded_bytes)

    def _append_chunk(self, chunk: AudioChunk) -> AudioChunk:
        """Return `chunk` at the current position, and advance the position past it."""
        chunk = AudioChunk(chunk.frames, chunk.rate_hz, self._position_s)
        self._position_s = chunk.end_s
        return chunk

    def _demux_packets(self) -> Iterator[Packet[Any]]:
        """Yield the track's packets, resuming after read errors. The last is empty, and flushes the decoder."""
        import av

        error_count = 0
        with suppress(IndexError):  # PyAV raises it in its last step if damage made FFmpeg see a new stream.
            while error_count < _MAX_CONSECUTIVE_READ_ERRORS:
                try:
                    for packet in self._container.demux(self._stream):
                        error_count = 0 if packet.size else error_count
                        yield packet
                    return
                except av.FFmpegError:
                    error_count += 1

    def _decode_packet(self, packet: Packet[Any]) -> list[tuple[float | None, AudioChunk]] | None:
        """Return the timestamp in seconds and the float32 audio of each frame, or None if `packet` is damaged."""
        import av

        try:
            frames = packet.decode()
        except av.FFmpegError, ValueError:
            return None
        chunks = []
        for frame in frames:
            if not 0 < frame.sample_rate <= 8 * MAX_RATE_HZ or frame.layout.nb_channels > MAX_CHANNELS:
                return None
            key = (frame.format.name, frame.layout.name, frame.sample_rate)
            if key not in self._converters:
                self._converters[key] = av.AudioResampler("flt", frame.layout, frame.sample_rate)
            timestamp_s = frame.time
            for packed in self._converters[key].resample(frame) if frame.samples else ():
                chunks.append((timestamp_s, AudioChunk(packed.to_ndarray().reshape(packed.samples, -1), key[2])))
        return chunks

    def _compute_gap_s(self, timestamp_s: float | None, *, follows_damage: bool = False) -> float:
        """Return the seconds missing before `timestamp_s`. A jump back or far ahead is a splice, and counts as 0."""
        if timestamp_s is None or (jitter_s := _JITTER_S.get(self._format)) is None:
            return 0.0
        if self._origin_s is not None:
            gap_s = timestamp_s - self._origin_s - self._position_s
            if -jitter_s < gap_s < (_MAX_BROADCAST_GAP_S if self._format in ("mpeg", "mpegts", "ogg") else _MAX_GAP_S):
                return gap_s if gap_s > (0 if follows_damage else jitter_s) else 0.0
        self._origin_s = timestamp_s - self._position_s
        return 0.0


@cache
def _list_allowed_formats() -> str:
    """Return FFmpeg's `format_whitelist`: every demuxer that reads audio from the given file alone."""
    import av

    names = (name for name in av.formats_available - _BLOCKED_FORMATS if "," not in name)
    formats = (av.ContainerFormat(name) for name in names if not name.endswith(_IMAGE_FORMAT_SUFFIXES))
    demuxers = (container_format.input for container_format in formats if container_format.is_input)
    return ",".join(demuxer.name for demuxer in demuxers if demuxer and not demuxer.no_file)


def _continues_batch(batch: list[AudioChunk], chunk: AudioChunk) -> bool:
    batch_length = round((chunk.start_s - batch[0].start_s) * chunk.rate_hz)
    return (
        (batch[0].rate_hz, batch[0].channel_count) == (chunk.rate_hz, chunk.channel_count)
        and abs(chunk.start_s - batch[-1].end_s) < 1e-6
        and batch_length < compute_chunk_length(chunk.rate_hz, chunk.channel_count)
    )


def _concatenate_chunks(batch: list[AudioChunk]) -> AudioChunk:
    return batch[0]._replace(frames=np.concatenate([chunk.frames for chunk in batch]))
