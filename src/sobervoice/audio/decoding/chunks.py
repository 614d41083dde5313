"""Define what decoders produce: timed chunks of audio, and warnings about the audio that is missing between them."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from math import inf
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sobervoice.audio.samples import Samples, StreamResampler
from sobervoice.errors import AudioError

DAMAGE_WARNING = "Skipped about {duration} of damaged audio {location}."
GAP_WARNING = "The recording lacks {duration} of audio {location}; silence stands in for it."
TRUNCATION_WARNING = "The recording breaks off {location}; its last {duration} are missing."

_CHUNK_DURATION_S = 20
_MAX_CHUNK_SAMPLES = 2**21  # This bounds the memory of a chunk with many channels at a high rate.
_MIN_REPORTED_LOSS_S = 0.02


class AudioChunk(NamedTuple):
    """Hold `frames`, integers or floats of shape `(frame_count, channel_count)`, that begin at `start_s`."""

    frames: NDArray[Any]
    rate_hz: float
    start_s: float = 0.0

    @property
    def end_s(self) -> float:
        """The time just after the last frame."""
        return self.start_s + len(self.frames) / self.rate_hz

    @property
    def channel_count(self) -> int:
        """The number of channels."""
        return int(self.frames.shape[1])

    def select_channel(self, channel: int) -> AudioChunk:
        """Return `channel`, counted from 1, or the last channel if there are fewer."""
        index = min(channel, self.channel_count) - 1
        return self._replace(frames=self.frames[:, index : index + 1])

    def crop_span(self, start_s: float, end_s: float) -> AudioChunk:
        """Return the frames from `start_s` to `end_s`, which may be none."""
        offset = round(self.start_s * self.rate_hz)
        start, stop = (max(0, round(min(time_s * self.rate_hz, 2**62)) - offset) for time_s in (start_s, end_s))
        crop_start_s = self.start_s + min(start, len(self.frames)) / self.rate_hz
        return AudioChunk(self.frames[start:stop], self.rate_hz, crop_start_s)


class TooLongError(AudioError):
    """Report a recording that exceeds its reader's duration limit."""


class DecodeWarnings:
    """Keep one up-to-date sentence in `notes` for each kind of loss between `start_s` and `end_s`."""

    def __init__(self, notes: list[str] | None = None, start_s: float = 0.0, end_s: float = inf) -> None:
        self._notes = [] if notes is None else notes
        self._start_s, self._end_s = start_s, end_s
        # By template: the index in `notes`, the first and last time in s, the number of losses, and their total in s.
        self._totals: dict[str, tuple[int, float, float, int, float]] = {}
        self.offset_s = 0.0  # This is where the file being decoded starts within a concatenation.

    def add_loss(self, template: str, time_s: float, lost_s: float = inf) -> None:
        """Record `lost_s` seconds missing at `time_s`. `template` may hold `{duration}` and `{location}`."""
        time_s += self.offset_s
        if lost_s < _MIN_REPORTED_LOSS_S or time_s + lost_s <= self._start_s or time_s >= self._end_s:
            return
        index, first_s, last_s, count, total_s = self._totals.get(template, (len(self._notes), time_s, -inf, 0, 0.0))
        if time_s > last_s:  # Otherwise a second decoding pass has met the same loss.
            self._totals[template] = index, first_s, time_s, count + 1, total_s + lost_s
            location = f"in {count + 1} places from {first_s:.1f} s" if count else f"at {first_s:.1f} s"
            note = template.format(duration=f"{round(total_s + lost_s, 2):g} s", location=location)
            self._notes[index : index + 1] = [note]


def compute_chunk_length(rate_hz: float, channel_count: int) -> int:
    """Return the number of frames in a full chunk of `channel_count` channels at `rate_hz`."""
    return max(1, int(min(_CHUNK_DURATION_S * rate_hz, _MAX_CHUNK_SAMPLES / max(1, channel_count))))


def generate_silence(start_s: float, duration_s: float, rate_hz: float, channel_count: int) -> Iterator[AudioChunk]:
    """Yield `duration_s` seconds of zeros from `start_s`, in chunks of `channel_count` channels at `rate_hz`."""
    frame_count, chunk_length = round(duration_s * rate_hz), compute_chunk_length(rate_hz, channel_count)
    for offset in range(0, frame_count, chunk_length):
        frames = np.zeros((min(chunk_length, frame_count - offset), channel_count), np.float32)
        yield AudioChunk(frames, rate_hz, start_s + offset / rate_hz)


def validate_duration(duration_s: float, max_duration_s: float, name: str) -> None:
    """Raise `TooLongError` for the audio called `name` if `duration_s` exceeds `max_duration_s`."""
    if duration_s > max_duration_s + 1e-6:
        raise TooLongError(f"{name}: longer than the limit of {max_duration_s:g} s; cut it into parts.")


def resample_chunks(chunks: Iterable[AudioChunk], name: str) -> Iterator[Samples]:
    """Yield mono `chunks` as blocks at 16 kHz, through any change of their rate; errors cite `name`."""
    for rate_hz, same_rate_chunks in groupby(chunks, attrgetter("rate_hz")):
        resampler = StreamResampler(rate_hz, name)
        for chunk in same_rate_chunks:
            yield resampler.resample_block(chunk.frames[:, 0])
        yield resampler.flush()
