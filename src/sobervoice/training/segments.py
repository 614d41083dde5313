"""Segment a training set as the detector will segment its input, and measure each segment."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from sobervoice.audio.samples import RATE_HZ
from sobervoice.audio.segmenter import SegmentationConfig
from sobervoice.data.cabin.clip import Clip
from sobervoice.detection.backends.bac import BAC_MARKERS
from sobervoice.detection.segment_table import ACOUSTIC_COLUMNS
from sobervoice.errors import CorpusError
from sobervoice.features.cached_audio import FULL_SPAN, CachedAudio, Span
from sobervoice.features.markers import compute_segment_markers
from sobervoice.parallel import ComputeConfig
from sobervoice.training.extract import map_clips
from sobervoice.training.protocol import TrainingSet

_MEASUREMENT_COLUMNS = (*ACOUSTIC_COLUMNS, *BAC_MARKERS, "duration_s", "silence_s")
_MAX_SEGMENTS_PER_CLIP = 3  # Further segments of a monologue cost time and add little information.
_MIN_SPEECH_S = 0.5  # For every segment of a clip but its longest.
_MAX_MARGIN_S = 1.0


def segment_training_set(
    training_set: TrainingSet, whole_clips: bool, compute: ComputeConfig
) -> tuple[TrainingSet, pd.DataFrame]:
    """Return `training_set` with a clip for each segment, and each segment's acoustics, markers and durations.

    A clip stays whole if `whole_clips` is true or it has no speech. Otherwise its segments share its weight in
    proportion to their speech duration.
    """
    segments_by_clip = list(
        map_clips(partial(_measure_segments, whole_clips), training_set.clips, compute, "Finding speech")
    )
    clip_indices = np.repeat(np.arange(len(segments_by_clip)), list(map(len, segments_by_clip)))
    spans = [span for segments in segments_by_clip for span, _ in segments]
    rows = [row for segments in segments_by_clip for _, row in segments]
    measurements = pd.DataFrame(rows, columns=list(_MEASUREMENT_COLUMNS))
    if not measurements["speech_s"].any():
        raise CorpusError("No speech was found in the training recordings; check them with `sobervoice inspect`.")
    speech_s = measurements["speech_s"].to_numpy() + 1e-9
    weights = training_set.weights[clip_indices] * speech_s / np.bincount(clip_indices, speech_s)[clip_indices]

    def split_clips(clips: Sequence[Clip]) -> list[Clip]:
        return [replace(clips[index], span=span) for index, span in zip(clip_indices.tolist(), spans, strict=True)]

    segmented_set = replace(
        training_set,
        clips=split_clips(training_set.clips),
        labels=training_set.labels[clip_indices],
        groups=training_set.groups[clip_indices],
        weights=weights / weights.mean(),
        draw_epoch_clips=lambda epoch: split_clips(training_set.draw_epoch_clips(epoch)),
    )
    return segmented_set, measurements


def fit_segmentation_config(measurements: pd.DataFrame) -> SegmentationConfig:
    """Return a config whose segments match the `duration_s` and `silence_s` of whole clips in `measurements`."""
    margin_s = np.clip(measurements["silence_s"].median() / 2, SegmentationConfig.margin_s, _MAX_MARGIN_S)
    max_duration_s = max(1.25 * measurements["duration_s"].max(), 2 * margin_s + 2)
    return SegmentationConfig(round(float(margin_s), 2), round(float(max_duration_s), 2), whole_clips=True)


def _measure_segments(whole_clips: bool, audio: CachedAudio) -> list[tuple[Span, list[float]]]:
    spans = [] if whole_clips else _select_spans(audio)
    return [(span, _measure_segment(audio.get_slice(span))) for span in spans or [FULL_SPAN]]


def _select_spans(audio: CachedAudio) -> list[Span]:
    """Return the spans of `audio` with the most speech, in descending order."""

    def get_speech_s(span: Span) -> float:
        return audio.get_slice(span).analysis.speech_s

    spans = sorted(audio.find_speech_spans(), key=get_speech_s, reverse=True)
    return spans[:1] + [span for span in spans[1:_MAX_SEGMENTS_PER_CLIP] if get_speech_s(span) >= _MIN_SPEECH_S]


def _measure_segment(audio: CachedAudio) -> list[float]:
    """Return the values of `_MEASUREMENT_COLUMNS`. The silence is that before and after the speech."""
    analysis = audio.analysis
    markers = compute_segment_markers(analysis)
    silence_sample_count = analysis.sample_count - analysis.speech_end_index + analysis.speech_start_index
    return [
        *(getattr(analysis, column) for column in ACOUSTIC_COLUMNS),
        *(markers.get(name, np.nan) for name in BAC_MARKERS),
        analysis.sample_count / RATE_HZ,
        silence_sample_count / RATE_HZ,
    ]
