"""Scoring of a study's clips with the pipeline that `detect` runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sobervoice.audio.samples import Floats
from sobervoice.detection.backends.trained import TrainedBackend
from sobervoice.detection.decision import Decision, compute_decision
from sobervoice.detection.detector import Detector
from sobervoice.detection.enrolled_speaker import EnrolledSpeaker
from sobervoice.detection.segment_table import (
    SegmentMeasurements,
    SegmentTable,
    build_segment_table,
    compute_weighted_mean,
)
from sobervoice.features.cached_audio import CachedAudio

_GATES_PASSED_CODES = ("", "between_thresholds", "too_little_speech")
_MIN_WEIGHT_S = 0.01  # A clip without speech still needs a weight, so that it has a raw score.


def measure_clip(
    detectors: Sequence[Detector], with_speaker_features: bool, audio: CachedAudio
) -> list[list[SegmentMeasurements]]:
    """Return the segment measurements of `audio` for each of `detectors`, optionally `with_speaker_features`.

    A clip without speech is measured as one segment, because a study scores every clip.
    """
    return [
        [
            detector.measure_segment(segment, with_speaker_features=with_speaker_features)
            for segment in audio.find_speech_segments(detector.backend.segmentation)
        ]
        or [SegmentMeasurements({"speech_s": 0.0, **detector.backend.compute_outputs(audio)})]
        for detector in detectors
    ]


def build_enrolled_speaker(clips: Sequence[Sequence[SegmentMeasurements]], sessions: Sequence[str]) -> EnrolledSpeaker:
    """Enrol the measured `clips`, whose session names are `sessions`. Each session counts as a separate day."""
    segments = []
    for clip, session in zip(clips, sessions, strict=True):
        session_values = dict.fromkeys(("sitting", "day"), sessions.index(session))
        segments += [
            replace(segment, values={**segment.values, **session_values}) for segment in clip if segment.speech_s
        ]
    return EnrolledSpeaker.from_segments(segments)


@dataclass(frozen=True)
class SpeakerScores:
    """One speaker's clips, measured and scored by one detector.

    Attributes:
        detector: The detector.
        speaker: The speaker's enrolment, which may be empty.
        segments: The segment table, of shape (clip_count, max_segment_count), padded with non-speech rows.
        rows: The speaker's rows of `Study.scores`.
    """

    detector: Detector
    speaker: EnrolledSpeaker
    segments: SegmentTable
    rows: pd.DataFrame

    @classmethod
    def from_clips(
        cls,
        detector: Detector,
        speaker: EnrolledSpeaker,
        clips: Sequence[Sequence[SegmentMeasurements]],
        metadata: pd.DataFrame,
    ) -> Self:
        """Score the measured `clips`, and append the score columns to `metadata`, which has one row per clip."""
        segment_counts = np.array(list(map(len, clips)))
        segments = np.tile(build_segment_table([{"speech_s": 0.0}]), (len(clips), segment_counts.max()))
        filled_mask = np.arange(segment_counts.max()) < segment_counts[:, None]
        segments[filled_mask] = speaker.build_table([segment for clip in clips for segment in clip])
        unscored = cls(detector, speaker, segments, metadata)
        return replace(unscored, rows=metadata.assign(**unscored._compute_score_columns()))

    def score_clip_groups(self, clip_indices: NDArray[np.intp]) -> tuple[Floats, Decision]:
        """Return a finite score and a decision for each row of `clip_indices`, of shape (group_count, clip_count).

        A group without accepted speech is scored on all its segments, with equal weights.
        """
        backend, false_alarms = self.detector.backend, self.detector.false_alarms
        segments = self.segments[clip_indices].reshape(len(clip_indices), -1)
        decision = compute_decision(backend, segments, self.speaker, false_alarms)
        if (unscored_mask := np.isnan(decision.score)).any():
            unscored = segments[unscored_mask]
            evidence = backend.score_segments(unscored, np.ones(unscored.shape), self.speaker, false_alarms, 1)
            decision.score[unscored_mask] = evidence.score
        return np.nan_to_num(decision.score), decision

    def _compute_score_columns(self) -> dict[str, Any]:
        backend, segments, baseline = self.detector.backend, self.segments, self.speaker.baseline
        score, decision = self.score_clip_groups(np.arange(len(segments))[:, None])
        weights = np.where(decision.weights.any(axis=1, keepdims=True), decision.weights, 1)
        bac = np.full((len(segments), 3), np.nan)
        if isinstance(backend, TrainedBackend):
            baseline = backend.select_usable_baseline(baseline)
            for index in range(len(segments)) if backend.metadata.bac else ():
                if estimate := backend.estimate_bac(segments[index], weights[index], baseline):
                    bac[index] = estimate.permille, estimate.low_permille, estimate.high_permille
        return {
            "raw": compute_weighted_mean(segments["raw"], np.maximum(segments["speech_s"], _MIN_WEIGHT_S) * weights),
            "familiar": np.isin(decision.reason_code, _GATES_PASSED_CODES),
            "speech_s": segments["speech_s"].sum(axis=1),
            **dict(zip(("bac_estimate", "bac_low", "bac_high"), bac.T, strict=True)),
            "baseline_raw": float(np.nan_to_num(compute_weighted_mean(baseline["raw"], baseline["speech_s"]))),
            "score": score,
            "verdict": decision.verdict,
            "reason_code": np.where(decision.reason_code == "", None, decision.reason_code),  # type: ignore[call-overload]
        }
