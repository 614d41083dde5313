"""Extract each recording's features or frames in bounded memory. An unreadable recording does not stop the others."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol, runtime_checkable

from sobervoice.audio.samples import RATE_HZ, Samples
from sobervoice.data.cabin.clip import Clip
from sobervoice.data.corpus.utterance import Utterance
from sobervoice.errors import AudioError
from sobervoice.features.cached_audio import CachedAudio, FeatureSet
from sobervoice.parallel import ComputeConfig, map_recordings
from sobervoice.training.extract import apply_to_clips

# The frames of a longer recording are too large for a worker's result queue, so the main process streams them.
_MAX_WORKER_DURATION_S = 30


@runtime_checkable
class StreamingFeatureSet(FeatureSet, Protocol):
    """A feature set that does not need the whole recording in memory."""

    def extract_features_from_blocks(self, blocks: Iterable[Samples]) -> Samples:
        """Return the features of the concatenation of `blocks`."""


@runtime_checkable
class FrameFeatureSet(Protocol):
    """A feature set that also has frame-level values."""

    @property
    def frame_names(self) -> Sequence[str]:
        """The name of each value in a frame."""

    @property
    def frame_step_s(self) -> float:
        """The hop between frames."""

    def extract_frames_from_blocks(self, blocks: Iterable[Samples]) -> Iterator[Samples]:
        """Yield the frames of the concatenation of `blocks`, in chunks of shape (name_count, frame_count)."""


def extract_utterance_rows(
    feature_set: FeatureSet, utterances: Sequence[Utterance], compute: ComputeConfig
) -> Iterator[Iterable[Samples] | AudioError]:
    """Yield, for each of `utterances`, one chunk of shape (1, name_count), or its decoding error."""
    return map_recordings(partial(_extract_row, feature_set, compute.cache), utterances, compute, "Measuring")


def extract_frame_rows(
    feature_set: FrameFeatureSet, utterances: Sequence[Utterance], compute: ComputeConfig
) -> Iterator[Iterable[Samples] | AudioError]:
    """Yield, for each of `utterances`, chunks of shape (frame_count, name_count), or its decoding error.

    The chunks of a long recording are computed lazily, so iterating over them may raise `AudioError`.
    """
    results = map_recordings(partial(_extract_frames_if_short, feature_set), utterances, compute, "Measuring")
    for result, utterance in zip(results, utterances, strict=True):
        yield result or _iterate_frame_chunks(feature_set, utterance.read_blocks())


@dataclass(frozen=True)
class _BlockwiseFeatureSet:
    """An adapter that streams `utterance` from disk, and shares the cache entries of `feature_set`."""

    feature_set: StreamingFeatureSet
    utterance: Utterance

    @property
    def key(self) -> str:
        return self.feature_set.key

    @property
    def names(self) -> Sequence[str]:
        return self.feature_set.names

    def extract_features(self, audio: CachedAudio) -> Samples:
        return self.feature_set.extract_features_from_blocks(self.utterance.read_blocks())


def _extract_row(feature_set: FeatureSet, use_cache: bool, utterance: Utterance) -> list[Samples]:
    if isinstance(feature_set, StreamingFeatureSet):
        feature_set = _BlockwiseFeatureSet(feature_set, utterance)
    return apply_to_clips(lambda audio: audio.get_features(feature_set)[None], use_cache, [Clip(utterance)])


def _extract_frames_if_short(feature_set: FrameFeatureSet, utterance: Utterance) -> list[Samples]:
    blocks = []
    for block in utterance.read_blocks():
        blocks.append(block)
        if sum(map(len, blocks)) > _MAX_WORKER_DURATION_S * RATE_HZ:
            return []
    return list(_iterate_frame_chunks(feature_set, blocks))


def _iterate_frame_chunks(feature_set: FrameFeatureSet, blocks: Iterable[Samples]) -> Iterator[Samples]:
    return (chunk.T for chunk in feature_set.extract_frames_from_blocks(blocks))
