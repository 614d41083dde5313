"""Split audio into speech segments, in the same way for corpus rows, files and streams."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from sobervoice.audio.samples import RATE_HZ, Samples
from sobervoice.audio.voice_activity import HOP_SAMPLES, VoiceActivityDetector

VERSION = 2  # Increment it whenever the boundaries change.

# The thresholds are low, so that loud noise costs no weak syllables. The analysis can still reject a segment.
ONSET_LOGIT = -1.25
OFFSET_LOGIT = -1.5
MIN_PAUSE_S = 0.24  # The network counts 70 ms on either side of a sound as speech.
MIN_SPEECH_S = 0.24
SPLIT_SEARCH_SHARE = 0.4  # A segment that grows too long is split at the lowest logit in this last share of it.

_LATENCY_SAMPLES = VoiceActivityDetector.LATENCY_SAMPLES
_MAX_BATCH_SAMPLES = 20 * RATE_HZ


@dataclass(frozen=True)
class SegmentationConfig:
    """Configure a detector's segmentation. The field names are keys in stored detectors and in exports."""

    margin_s: float = 0.2  # The background that is kept before and after the speech.
    longest_s: float = 8.0
    whole_clips: bool = False  # If true, a recording of up to `longest_s` is one segment, as in the papers.

    @property
    def cache_key(self) -> str:
        """The settings as they appear in cache keys, independent of Python names."""
        return f"Cutting(margin_s={self.margin_s!r}, longest_s={self.longest_s!r}, whole_clips={self.whole_clips!r})"


@dataclass(frozen=True)
class Segment:
    """Hold the `samples` of a segment that starts at sample `start_index` of its recording."""

    samples: Samples
    start_index: int

    @property
    def end_index(self) -> int:
        """The index just after the last sample."""
        return self.start_index + len(self.samples)


class Segmenter:
    """Segment a stream by `config`, independently of its block sizes. Indices count samples from the stream's start."""

    def __init__(self, config: SegmentationConfig = SegmentationConfig()) -> None:
        self._margin_samples = round(config.margin_s * RATE_HZ)
        self._pause_samples = max(round(MIN_PAUSE_S * RATE_HZ), self._margin_samples)
        self._max_hop_count = round(config.longest_s * RATE_HZ - 2 * self._margin_samples) // HOP_SAMPLES
        self._detector = VoiceActivityDetector()
        self._buffer: list[Samples] = []
        self._buffer_start_index = 0
        self.received_sample_count = 0
        self._scored_index = -_LATENCY_SAMPLES  # The detector has given its logits up to here.
        self._next_run_index = self._pause_samples
        self._segment_start_index = self._speech_end_index = 0
        self._segment_logits: list[float] = []  # There is one for each hop of the open segment, if one is open.

    def push_samples(self, samples: Samples) -> list[Segment]:
        """Append `samples` at 16 kHz, and return the segments that they complete."""
        self._buffer.append(samples.copy())  # The caller may reuse its buffer, as a sound card does.
        self.received_sample_count += len(samples)
        if self.received_sample_count < self._next_run_index:
            return []
        return self._process_buffer(self.received_sample_count)

    def flush(self) -> list[Segment]:
        """Return the remaining segments, as if silence followed."""
        padding_samples = _LATENCY_SAMPLES + self._pause_samples + 10 * HOP_SAMPLES
        self._buffer.append(np.zeros(padding_samples, np.float32))
        segments = self._process_buffer(self.received_sample_count + padding_samples)
        return segments + (self._close_segment() if self._segment_logits else [])

    def _process_buffer(self, sample_count: int) -> list[Segment]:
        """Score the whole hops among the stream's first `sample_count` samples, and drop what is no longer needed."""
        end_index = sample_count // HOP_SAMPLES * HOP_SAMPLES
        self._buffer = [np.concatenate(self._buffer)]
        segments = []
        for start_index in range(self._scored_index + _LATENCY_SAMPLES, end_index, _MAX_BATCH_SAMPLES):
            batch = self._slice_buffer(start_index, min(end_index, start_index + _MAX_BATCH_SAMPLES))
            for logit in self._detector.compute_logits(batch).tolist():
                segments += self._process_logit(logit)

        # No segment can close before a whole pause has passed, so the network need not run until then.
        is_open = bool(self._segment_logits)
        pause_start_index = self._speech_end_index if is_open else self._scored_index
        self._next_run_index = max(pause_start_index + self._pause_samples + _LATENCY_SAMPLES, end_index + HOP_SAMPLES)

        needed_index = self._segment_start_index if is_open else self._scored_index - self._margin_samples
        drop_count = max(0, needed_index - self._buffer_start_index)
        self._buffer = [self._buffer[0][drop_count:].copy()]
        self._buffer_start_index += drop_count
        return segments

    def _process_logit(self, logit: float) -> list[Segment]:
        self._scored_index += HOP_SAMPLES
        if not self._segment_logits:
            if logit <= ONSET_LOGIT:
                return []
            self._segment_start_index = self._scored_index - HOP_SAMPLES - self._margin_samples
        self._segment_logits.append(logit)
        if logit > OFFSET_LOGIT:
            self._speech_end_index = self._scored_index
        if self._scored_index - self._speech_end_index >= self._pause_samples:
            return self._close_segment()
        is_too_long = len(self._segment_logits) >= self._max_hop_count
        return self._split_segment() if is_too_long and self._speech_end_index == self._scored_index else []

    def _close_segment(self) -> list[Segment]:
        speech_s = sum(logit > OFFSET_LOGIT for logit in self._segment_logits) * HOP_SAMPLES / RATE_HZ
        self._segment_logits = []
        return self._emit_segment(self._speech_end_index + self._margin_samples) if speech_s >= MIN_SPEECH_S else []

    def _split_segment(self) -> list[Segment]:
        recent_logits = self._segment_logits[-round(SPLIT_SEARCH_SHARE * self._max_hop_count) :]
        self._segment_logits = recent_logits[int(np.argmin(recent_logits)) :]
        return self._emit_segment(self._scored_index - len(self._segment_logits) * HOP_SAMPLES)

    def _emit_segment(self, end_index: int) -> list[Segment]:
        """Return the open segment up to `end_index`, or nothing if it is digital silence."""
        start_index = max(self._segment_start_index, self._buffer_start_index)
        self._segment_start_index = end_index
        samples = self._slice_buffer(start_index, max(start_index, min(end_index, self.received_sample_count)))
        # Digital silence marks where two recordings were joined, so it belongs to neither.
        nonzero_indices = np.flatnonzero(samples)
        if not len(nonzero_indices):
            return []
        first, last = int(nonzero_indices[0]), int(nonzero_indices[-1])
        return [Segment(samples[first : last + 1].copy(), start_index + first)]

    def _slice_buffer(self, start_index: int, end_index: int) -> Samples:
        return self._buffer[0][start_index - self._buffer_start_index : end_index - self._buffer_start_index]


def segment_audio(blocks: Iterable[Samples], config: SegmentationConfig = SegmentationConfig()) -> Iterator[Segment]:
    """Yield the segments of one recording, given as `blocks` at 16 kHz, by `config` and in bounded memory."""
    blocks = iter(blocks)
    leading_blocks = [np.zeros(0, np.float32)]
    if config.whole_clips:
        for block in blocks:
            leading_blocks.append(block)
            if sum(map(len, leading_blocks)) > config.longest_s * RATE_HZ:
                break
        else:
            yield Segment(np.concatenate(leading_blocks), 0)
            return
    segmenter = Segmenter(config)
    for block in chain(leading_blocks, blocks):
        yield from segmenter.push_samples(block)
    yield from segmenter.flush()
