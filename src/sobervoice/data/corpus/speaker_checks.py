"""Check speaker ids against speaker embeddings: for a second speaker in a recording, and one speaker under two ids."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sobervoice.audio.samples import RATE_HZ, Floats, Samples
from sobervoice.audio.segmenter import SegmentationConfig, segment_audio
from sobervoice.data.corpus.mapping import map_utterances
from sobervoice.data.corpus.utterance import Utterance
from sobervoice.features import voiceprint
from sobervoice.parallel import ComputeConfig

_SEGMENTATION = SegmentationConfig(margin_s=0.1, longest_s=4.0)  # Short segments are less likely to span two turns.
_MIN_SEGMENT_S = 0.7
_MIN_CLUSTER_S = 1.5
_MIN_SPEAKER_S = 8.0
# Just under the lowest bound of any single-speaker recording of the embedding's training speakers.
# `benchmarks/audit_voices.py` measures the resulting error rates.
_SECOND_SPEAKER_THRESHOLD = 0.55
_CONFIDENCE_MARGIN = 0.5  # For 1 s of speech; the standard error falls with the square root of the duration.
_NONTARGET_SIMILARITY = 0.25  # The typical similarity of two different speakers.
_MIN_COHORT_SIZE = 4
_MAX_THRESHOLD_SHIFT = 0.25
_MAX_SPLIT_COUNT = 50
_MAX_SEGMENTS_PER_SPEAKER = 40


@dataclass(frozen=True)
class SegmentEmbeddings:
    """The embeddings `(segment_count, embedding_size)` of one utterance's segments, with their times in seconds."""

    values: Samples
    starts_s: Samples
    durations_s: Samples


@dataclass(frozen=True)
class SpeakerIdFindings:
    """The start of the second speaker in each affected utterance, in seconds, and the pairs of ids of one speaker."""

    second_speaker_starts_s: dict[Utterance, float]
    same_speaker_pairs: list[tuple[str, str]]


def check_speaker_ids(utterances: Sequence[Utterance], compute: ComputeConfig) -> SpeakerIdFindings:
    """Return the `utterances` that contain a second speaker, and the speaker ids that belong to one person."""
    embeddings_by_utterance, _ = map_utterances(extract_segment_embeddings, utterances, compute, "Comparing voices")
    threshold_shift = _compute_threshold_shift(compute_speaker_similarities(embeddings_by_utterance)[1])
    splits = {
        utterance: find_least_similar_split(embeddings) for utterance, embeddings in embeddings_by_utterance.items()
    }
    starts_s = {
        utterance: start_s
        for utterance, (bound, start_s) in splits.items()
        if bound < _SECOND_SPEAKER_THRESHOLD + threshold_shift
    }
    single_speaker = {
        utterance: embeddings for utterance, embeddings in embeddings_by_utterance.items() if utterance not in starts_s
    }
    speakers, similarities = compute_speaker_similarities(single_speaker)
    pairs = np.argwhere(np.triu(similarities, 1) > voiceprint.SAME_PERSON_THRESHOLD + threshold_shift / 2)
    return SpeakerIdFindings(starts_s, [(speakers[first], speakers[second]) for first, second in pairs])


def extract_segment_embeddings(utterance: Utterance) -> SegmentEmbeddings:
    """Return the speaker embedding of each speech segment of `utterance` that is long enough to embed."""
    values, times = [], []
    for segment in segment_audio(utterance.read_blocks(), _SEGMENTATION):
        if len(segment.samples) >= _MIN_SEGMENT_S * RATE_HZ:
            values.append(voiceprint.compute_voiceprint(segment.samples))
            times.append((segment.start_index, len(segment.samples)))
    starts_s, durations_s = np.array(times, np.float32).reshape(-1, 2).T / RATE_HZ
    return SegmentEmbeddings(np.array(values, np.float32).reshape(-1, voiceprint.EMBEDDING_SIZE), starts_s, durations_s)


def find_least_similar_split(embeddings: SegmentEmbeddings) -> tuple[float, float]:
    """Return an upper confidence bound on the similarity of the two most different clusters of `embeddings`.

    The clusters are the two sides of a threshold on the first principal component. The second value is the start of the
    shorter cluster, in seconds.
    """
    if len(embeddings.values) < 2:
        return 1.0, 0.0
    order = np.argsort(voiceprint.project_on_principal_axis(embeddings.values, embeddings.durations_s))
    candidates = [(1.0, 0.0)]
    for split_index in _sample_indices_evenly(len(order) - 1, _MAX_SPLIT_COUNT) + 1:
        shorter, longer = sorted(
            (order[:split_index], order[split_index:]), key=lambda group: embeddings.durations_s[group].sum()
        )
        short_s, long_s = float(embeddings.durations_s[shorter].sum()), float(embeddings.durations_s[longer].sum())
        if short_s >= _MIN_CLUSTER_S:
            similarities = voiceprint.compute_similarity(
                embeddings.values[shorter], embeddings.values[longer], embeddings.durations_s[longer]
            )
            margin = _CONFIDENCE_MARGIN * (1 / short_s + 1 / long_s) ** 0.5
            bound = float(np.average(similarities, weights=embeddings.durations_s[shorter])) + margin
            candidates.append((bound, float(embeddings.starts_s[shorter].min())))
    return min(candidates)


def compute_speaker_similarities(
    embeddings_by_utterance: Mapping[Utterance, SegmentEmbeddings],
) -> tuple[list[str], Floats]:
    """Return the speakers with enough speech, and the matrix of the lower of each pair's two mean similarities."""
    segments: dict[str, list[tuple[Floats, float]]] = defaultdict(list)
    for utterance, embeddings in embeddings_by_utterance.items():
        segments[utterance.speaker] += zip(embeddings.values, embeddings.durations_s, strict=True)
    speakers = sorted(
        name for name, rows in segments.items() if name and sum(duration for _, duration in rows) >= _MIN_SPEAKER_S
    )
    sampled = [
        (speaker_index, *segments[name][index])
        for speaker_index, name in enumerate(speakers)
        for index in _sample_indices_evenly(len(segments[name]), _MAX_SEGMENTS_PER_SPEAKER)
    ]
    if not sampled:
        return [], np.zeros((0, 0))
    speaker_indices, values, durations_s = map(np.array, zip(*sampled, strict=True))
    sums = [
        np.bincount(
            speaker_indices,
            durations_s
            * voiceprint.compute_similarity(
                values, values[speaker_indices == speaker_index], durations_s[speaker_indices == speaker_index]
            ),
        )
        for speaker_index in range(len(speakers))
    ]
    means = np.array(sums) / np.bincount(speaker_indices, durations_s)
    return speakers, np.minimum(means, means.T)


def _compute_threshold_shift(similarities: Floats) -> float:
    """Return how far the cohort's median similarity exceeds the typical one, as in another language or one studio."""
    if len(similarities) < _MIN_COHORT_SIZE:
        return 0.0
    median_similarity = np.median(similarities[np.triu_indices(len(similarities), 1)])
    return float(np.clip(median_similarity - _NONTARGET_SIMILARITY, 0, _MAX_THRESHOLD_SHIFT))


def _sample_indices_evenly(count: int, max_count: int) -> NDArray[np.intp]:
    """Return at most `max_count` evenly spaced indices below `count`."""
    return np.linspace(0, count - 1, min(count, max_count)).round().astype(np.intp)
