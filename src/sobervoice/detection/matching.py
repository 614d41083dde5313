"""Matched text: pairing a segment with the same sentences in a profile, and comparing their duration and pitch."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sobervoice.audio import analysis
from sobervoice.audio.analysis import NUCLEI_FRAME_RATE_HZ
from sobervoice.audio.samples import Floats
from sobervoice.detection.segment_table import SegmentMeasurements, compute_weighted_mean
from sobervoice.features.alignment import (
    TEMPLATE_VERSION,
    AlignedRun,
    Template,
    TemplateAligner,
    decode_template,
    extract_template,
    get_speech_weights,
)
from sobervoice.features.cached_audio import CachedAudio

MAX_REFERENCE_S = 300  # Of the newest supervised templates. The time to align a segment is proportional to it.
MAX_SUPERVISED_SITTINGS = 16
RECENT_DAY_COUNT = 8
MAX_DURATION_RATIO = 1.8  # A run that is stretched or compressed more than this is a chance match.


def extract_template_bytes(segment: CachedAudio) -> bytes:
    """Return the template of `segment` in the form that `SegmentMeasurements` holds."""
    values = segment.get_or_compute(
        f"template/{TEMPLATE_VERSION}/{analysis.VERSION}",
        lambda: extract_template(segment.samples, segment.analysis).astype(np.float32).ravel(),
    )
    return values.astype(np.int8).tobytes()


class SittingMatch(NamedTuple):
    """The comparison of one segment with one sitting."""

    coverage: float  # The share of the segment's speech that is paired.
    log_duration_ratio: float
    reference_log_pitch: float
    distance: float


@dataclass(frozen=True)
class _ReferenceSitting:
    day: float
    is_supervised: bool
    segments: Sequence[SegmentMeasurements]


class TextMatcher:
    """The sentence templates of one speaker.

    Args:
        supervised_segments: Enrolled segments, oldest first, whose values include the indices `sitting` and `day`.
        adapted_segments: Likewise, the segments that were learned from check-ins.
    """

    def __init__(
        self, supervised_segments: Sequence[SegmentMeasurements], adapted_segments: Sequence[SegmentMeasurements] = ()
    ) -> None:
        self._supervised_segments, self._adapted_segments = supervised_segments, adapted_segments
        self._sittings = [
            *_select_newest_sittings(adapted_segments, RECENT_DAY_COUNT, is_supervised=False),
            *_select_newest_sittings(supervised_segments, MAX_SUPERVISED_SITTINGS, is_supervised=True),
        ]

    @property
    def has_templates(self) -> bool:
        """Whether there is anything to pair a segment with."""
        return bool(self._sittings)

    def select_prompt(self, prompt: str) -> TextMatcher:
        """Return a matcher with only the recordings of `prompt`."""
        return TextMatcher(
            [segment for segment in self._supervised_segments if segment.prompt == prompt],
            [segment for segment in self._adapted_segments if segment.prompt == prompt],
        )

    def compare_segment(self, segment: SegmentMeasurements) -> dict[str, float]:
        """Return the matched-text columns of the segment table for `segment`; none if it pairs with no sitting."""
        if not self._sittings or not segment.template:
            return {}
        template = decode_template(segment.template)
        matches = [
            (sitting, match)
            for sitting, runs in zip(self._sittings, self._aligner.align(template), strict=True)
            if (match := self._summarize_runs(template, runs))
        ]
        supervised_matches = [(sitting, match) for sitting, match in matches if sitting.is_supervised]
        if not supervised_matches:
            return {}
        supervised, supervised_day_count = _average_over_days(supervised_matches)
        recent, recent_day_count = supervised, supervised_day_count
        if len(matches) > len(supervised_matches):
            recent_days = sorted({sitting.day for sitting, _ in matches})[-RECENT_DAY_COUNT:]
            recent, recent_day_count = _average_over_days([pair for pair in matches if pair[0].day in recent_days])
        log_pitch = np.log(segment.values.get("pitch_hz", np.nan))
        return {
            "matched_s": segment.speech_s * supervised.coverage,
            "match_distance": supervised.distance,
            "log_duration_ratio": recent.log_duration_ratio,
            "log_pitch_ratio": log_pitch - recent.reference_log_pitch,
            "matched_day_count": recent_day_count,
            "supervised_log_duration_ratio": supervised.log_duration_ratio,
            "supervised_log_pitch_ratio": log_pitch - supervised.reference_log_pitch,
            "supervised_day_count": supervised_day_count,
        }

    @cached_property
    def _aligner(self) -> TemplateAligner:
        return TemplateAligner(
            [[decode_template(segment.template) for segment in sitting.segments] for sitting in self._sittings]
        )

    @cached_property
    def _frame_log_pitches(self) -> Floats:
        pitches_hz = [
            segment.values.get("pitch_hz", np.nan) for sitting in self._sittings for segment in sitting.segments
        ]
        return np.asarray(np.log(pitches_hz)[self._aligner.template_indices])

    def _summarize_runs(self, template: Template, runs: Sequence[AlignedRun]) -> SittingMatch | None:
        """Return the comparison that `runs` give, or None if none of them is plausible.

        Durations count only the frames that are speech in the reference. So pauses play no part, and neither does
        voice activity detection in the tested recording, which noise and reverberation would shift.
        """
        weights = self._aligner.speech_weights
        query_duration = reference_duration = 0.0
        plausible_runs = []
        for run in runs:
            run_query_duration = (weights[run.reference_indices] > 0).sum()
            run_reference_duration = (weights[run.reference_indices[0] : run.reference_indices[-1] + 1] > 0).sum()
            shorter, longer = sorted((run_query_duration, run_reference_duration))
            if longer < MAX_DURATION_RATIO * shorter:
                plausible_runs.append(run)
                query_duration += run_query_duration
                reference_duration += run_reference_duration
        if not plausible_runs:
            return None
        query_weights = get_speech_weights(template) + 1e-6
        matched_weights = query_weights[np.concatenate([run.query_indices for run in plausible_runs])]
        reference_indices = np.concatenate([run.reference_indices for run in plausible_runs])
        distances = np.concatenate([run.distances for run in plausible_runs])
        return SittingMatch(
            coverage=float(matched_weights.sum() / query_weights.sum()),
            log_duration_ratio=float(np.log(query_duration / reference_duration)),
            reference_log_pitch=float(
                compute_weighted_mean(self._frame_log_pitches[reference_indices], matched_weights)
            ),
            distance=float(distances @ matched_weights / matched_weights.sum()),
        )


def _select_newest_sittings(
    segments: Sequence[SegmentMeasurements], max_count: int, *, is_supervised: bool
) -> list[_ReferenceSitting]:
    """Return up to `max_count` sittings with templates, newest first, and up to `MAX_REFERENCE_S` in all."""
    segments_by_sitting = defaultdict(list)
    for segment in segments:
        if segment.template:
            segments_by_sitting[segment.values.get("sitting", 0)].append(segment)
    sittings, remaining_frames = [], MAX_REFERENCE_S * NUCLEI_FRAME_RATE_HZ
    for sitting_segments in list(segments_by_sitting.values())[::-1][:max_count]:
        frame_counts = np.cumsum([len(decode_template(segment.template)) for segment in sitting_segments])
        if segment_count := int((frame_counts <= remaining_frames).sum()):
            day = sitting_segments[0].values.get("day", 0)
            sittings.append(_ReferenceSitting(day, is_supervised, sitting_segments[:segment_count]))
            remaining_frames -= frame_counts[segment_count - 1]
    return sittings


def _average_over_days(matches: Sequence[tuple[_ReferenceSitting, SittingMatch]]) -> tuple[SittingMatch, float]:
    """Return the mean of `matches`, weighted by coverage, and the effective number of days. A day counts once."""
    sitting_counts = Counter(sitting.day for sitting, _ in matches)
    weights = np.array([match.coverage / sitting_counts[sitting.day] for sitting, match in matches])
    day_weights = np.bincount([int(sitting.day) for sitting, _ in matches], weights)
    mean = SittingMatch(*compute_weighted_mean(np.array([match for _, match in matches]).T, weights).tolist())
    return mean, float(day_weights.sum() ** 2 / (day_weights @ day_weights))
