"""Select one channel of decoded audio: the one that the caller names, or the one that holds the voice.

Channels are never averaged. Their mean would halve a voice beside a dead channel, cancel it beside an inverted one,
and add the other channel's hum.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from heapq import nlargest
from itertools import chain, groupby, islice
from math import ceil
from operator import attrgetter, itemgetter

import numpy as np

from sobervoice.audio.channel_comparison import ChannelExcerpt, find_distinct_speakers
from sobervoice.audio.decoding.chunks import AudioChunk
from sobervoice.audio.samples import MAX_CHANNELS, Floats, convert_to_float32
from sobervoice.errors import AudioError

_MAX_BUFFERED_SAMPLES = 2**23  # A longer recording is decoded twice: to select its channel, and to use it.
_LIVE_SURVEY_S = 3.0
_LEVEL_FRAMES_PER_S = 50
_EXCERPT_DURATION_S = 5
_EXCERPT_COUNT = 6  # The channels of a recording share this many excerpts.
_DEAD_ACTIVITY_RATIO = 1e-8  # A channel with less than this share of the highest activity is dead.
_DUPLICATE_CORRELATION = 0.99


class SeveralVoicesError(AudioError):
    """Report that the channels hold different speakers. `channels` has one for each speaker, counted from 1."""

    def __init__(self, message: str, channels: Sequence[int] = ()) -> None:
        super().__init__(message)
        self.channels = tuple(channels)


def extract_channel(chunks: Iterable[AudioChunk], channel: int, name: str) -> Iterator[AudioChunk]:
    """Yield `channel` of `chunks`, counted from 1; errors cite `name`.

    If a file starts in mono and continues in stereo, the mono part serves as every channel.
    """
    channel_count = 0
    for chunk in chunks:
        channel_count = max(channel_count, chunk.channel_count)
        yield chunk.select_channel(channel)
    if 0 < channel_count < channel:
        raise AudioError(f"{name}: has {channel_count} channel(s), so no channel {channel}; they count from 1.")


def select_voice_channel(
    decode: Callable[[], Iterator[AudioChunk]], name: str, *, several_voices_ok: bool
) -> Iterator[AudioChunk]:
    """Yield the one channel that holds the voice, after surveying the whole recording.

    Args:
        decode: Returns the recording's chunks from the start. It is called twice for a long recording.
        name: Identifies the recording in errors.
        several_voices_ok: Use the most active channel instead of raising `SeveralVoicesError`.
    """
    chunks, mono_chunk_count = decode(), 0
    for first_chunk in chunks:
        if first_chunk.channel_count > 1:
            break
        yield first_chunk
        mono_chunk_count += 1
    else:
        return
    survey, buffer, sample_count = _ChannelSurvey(), list[AudioChunk](), 0
    for chunk in chain([first_chunk], chunks):
        if chunk.channel_count > MAX_CHANNELS:
            raise AudioError(f"{name}: has more than {MAX_CHANNELS} channels; choose one with --channel.")
        survey.add_chunk(chunk._replace(frames=convert_to_float32(chunk.frames, name)))
        sample_count += chunk.frames.size
        buffer = [*buffer, chunk] if sample_count <= _MAX_BUFFERED_SAMPLES else []
    channel = survey.select_most_active_channel() if several_voices_ok else survey.select_speech_channel(name)[0]
    for chunk in buffer or islice(decode(), mono_chunk_count, None):
        yield chunk.select_channel(channel)


def select_live_channel(chunks: Iterable[AudioChunk], name: str, notes: list[str]) -> Iterator[AudioChunk]:
    """Yield one channel of the live stream `chunks`: the first that holds speech, which `notes` then names."""
    speech_channel = None
    for (rate_hz, channel_count), group in groupby(chunks, attrgetter("rate_hz", "channel_count")):
        while (
            speech_channel is None and channel_count > 1 and (window := _take_frames(group, _LIVE_SURVEY_S * rate_hz))
        ):
            chunk = AudioChunk(np.concatenate(window), rate_hz)
            survey = _ChannelSurvey()
            survey.add_chunk(chunk)
            channel, has_speech = survey.select_speech_channel(name, always_detect_speech=True)
            if has_speech:
                speech_channel = channel
                notes.append(f"Only channel {channel} is used: it was the first to hold speech.")
            yield chunk.select_channel(channel)
        for chunk in group:
            yield chunk.select_channel(speech_channel or 1)


def _take_frames(chunks: Iterator[AudioChunk], min_frame_count: float) -> list[Floats]:
    """Return the frames of the next chunks, until there are `min_frame_count` or `chunks` ends."""
    arrays, frame_count = [], 0
    for chunk in chunks:
        arrays.append(chunk.frames)
        frame_count += len(chunk.frames)
        if frame_count >= min_frame_count:
            break
    return arrays


class _ChannelSurvey:
    """Accumulate each channel's activity, and the excerpts in which it dominates most, in bounded memory.

    Activity is the variance of the level over time: speech rises and falls, while hum, hiss and DC are steady.
    """

    def __init__(self) -> None:
        self._activity: Floats = np.zeros(1)
        self._ranked_excerpts: dict[int, list[tuple[float, AudioChunk]]] = {}  # by channel index

    def add_chunk(self, chunk: AudioChunk) -> None:
        frame_length, channel_count = int(chunk.rate_hz) // _LEVEL_FRAMES_PER_S, chunk.channel_count
        frame_count = max(0, len(chunk.frames) - 1) // frame_length
        if channel_count < 2 or frame_count < 2:
            return
        channels = np.ascontiguousarray(chunk.frames[: frame_count * frame_length + 1].T)
        levels = np.diff(channels).reshape(channel_count, frame_count, -1).std(axis=2)
        self._activity = np.pad(self._activity, (0, max(0, channel_count - len(self._activity))))
        self._activity[:channel_count] += levels.var(axis=1) * frame_count

        excerpt_count = ceil(frame_count / (_LEVEL_FRAMES_PER_S * _EXCERPT_DURATION_S))
        excerpts_per_channel = max(1, _EXCERPT_COUNT // channel_count)
        for indices in np.array_split(np.arange(frame_count), excerpt_count):
            frames = chunk.frames[indices[0] * frame_length : (indices[-1] + 1) * frame_length].copy()
            excerpt = AudioChunk(frames, chunk.rate_hz, chunk.start_s + indices[0] / _LEVEL_FRAMES_PER_S)
            activity = levels[:, indices].var(axis=1).astype(float) * len(indices)
            for channel_index, dominance in enumerate(activity**2 / (activity.sum() or 1)):
                candidates = [*self._ranked_excerpts.get(channel_index, ()), (dominance, excerpt)]
                self._ranked_excerpts[channel_index] = nlargest(excerpts_per_channel, candidates, key=itemgetter(0))

    def select_most_active_channel(self) -> int:
        return int(self._activity.argmax()) + 1

    def select_speech_channel(self, name: str, *, always_detect_speech: bool = False) -> tuple[int, bool]:
        """Return the most active channel with speech, preferring an unclipped copy, and whether speech was detected.

        The speech networks run only if the channels differ, or with `always_detect_speech`.
        """
        order = np.argsort(-self._activity, kind="stable")
        live_indices = order[self._activity[order] > _DEAD_ACTIVITY_RATIO * self._activity.max()].tolist()
        if len(live_indices) < (1 if always_detect_speech else 2):
            return self.select_most_active_channel(), False
        unique_excerpts = {id(excerpt): excerpt for ranked in self._ranked_excerpts.values() for _, excerpt in ranked}
        excerpts = sorted(unique_excerpts.values(), key=attrgetter("start_s"))
        channels = [ChannelExcerpt(index + 1, excerpts) for index in live_indices]

        speakers: list[ChannelExcerpt] = []
        correlations = map(channels[0].compute_correlation, channels[1:])
        if always_detect_speech or any(correlation < _DUPLICATE_CORRELATION for correlation in correlations):
            speakers = find_distinct_speakers([channel for channel in channels if channel.has_speech])
        if len(speakers) > 1:
            *numbers, last_number = sorted(speaker.number for speaker in speakers)
            raise SeveralVoicesError(
                f"{name}: channels {', '.join(map(str, numbers))} and {last_number} hold different people; "
                f"choose one, as with --channel {numbers[0]}.",
                [*numbers, last_number],
            )
        selected = speakers[0] if speakers else channels[0]
        if selected.is_clipped:
            selected = next(
                (channel for channel in channels if not channel.is_clipped and channel.has_speech), selected
            )
        return selected.number, bool(speakers)
