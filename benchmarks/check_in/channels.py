"""Measure how far a noise suppressor, an echo or dropouts shift the score of free speech without failing a gate."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from benchmarks.check_in.results import VERDICT_OUTCOMES, Result, Sample, get_outcome
from benchmarks.degradations import CHANNEL_FAULTS
from benchmarks.sessions import BUILTIN_DETECTOR, load_sessions
from scripts import open_data
from sobervoice import Profile
from sobervoice.audio.samples import RATE_HZ, Samples
from sobervoice.detection.enrolment import EnrolmentError

_ENROLMENT_CLIP_COUNT = 10
_TEST_CLIP_COUNT = 5


def _enrol_clips(clips: Sequence[Samples]) -> Profile | None:
    try:
        return BUILTIN_DETECTOR.enrol(clips, RATE_HZ, on_refusal=lambda _: None)
    except EnrolmentError:
        return None


def _score_clips(clips: Sequence[Samples], profile: Profile | None) -> float:
    """Return the score of `clips`, or NaN if they fail a gate or enrolment was refused."""
    if profile is None:
        return np.nan
    reading = BUILTIN_DETECTOR.detect_together(clips, RATE_HZ, profile=profile)
    return reading.score if reading.score is not None and get_outcome(reading) in VERDICT_OUTCOMES else np.nan


def evaluate_channels(sample: Sample) -> Iterator[Result]:
    """Degrade either the enrolment or the test clips of everyday.csv, and compare with the clean pair's score."""
    rows = open_data.list_speech_rows(sample.data_directory, "everyday.csv", held_out=sample.held_out)
    speakers = sample.select_speakers({row["speaker"] for row in rows})
    rows = [row for row in rows if row["speaker"] in speakers]
    sessions = load_sessions(sample.data_directory, rows, _ENROLMENT_CLIP_COUNT + _TEST_CLIP_COUNT)
    shifts_by_case = defaultdict(list)
    for clips in sessions.values():
        profile = _enrol_clips(clips[:_ENROLMENT_CLIP_COUNT])
        test_clips = clips[_ENROLMENT_CLIP_COUNT:]
        clean_score = _score_clips(test_clips, profile)
        if np.isnan(clean_score):
            continue
        for name, degrade_clip in CHANNEL_FAULTS.items():
            degraded_clips = [degrade_clip(clip, seed) for seed, clip in enumerate(clips)]
            degraded_profile = _enrol_clips(degraded_clips[:_ENROLMENT_CLIP_COUNT])
            shifts_by_case[f"{name} at enrolment"].append(_score_clips(test_clips, degraded_profile) - clean_score)
            degraded_score = _score_clips(degraded_clips[_ENROLMENT_CLIP_COUNT:], profile)
            shifts_by_case[f"{name} in the test"].append(degraded_score - clean_score)
    for case, shifts in shifts_by_case.items():
        ungated_shifts = [shift for shift in shifts if not np.isnan(shift)]
        mean_shift = f"{np.mean(ungated_shifts):+.2f}" if ungated_shifts else "none"
        value = f"{mean_shift} ({len(ungated_shifts)} of {len(shifts)} pass the gates)"
        yield Result(f"Free speech, {case}: mean shift of the score", value, "within ±0.2")
