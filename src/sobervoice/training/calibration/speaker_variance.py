"""Estimate how much of the score's session variance belongs to the speaker, so that a profile can remove it."""

from math import sqrt
from typing import NamedTuple

import numpy as np
import pandas as pd

from sobervoice.detection.backends.calibration import MIN_SPEAKERS

# The assumed correlation of a speaker's sober sessions, for a corpus in which most speakers have only one.
_ASSUMED_RETEST_CORRELATION = 0.75


class SpeakerVariance(NamedTuple):
    """The `estimate` that corrects scores, and the `lower_bound` on which thresholds may rely."""

    estimate: float
    lower_bound: float


def estimate_speaker_variance(baseline: pd.DataFrame, positives: pd.DataFrame, max_variance: float) -> SpeakerVariance:
    """Return the covariance of a speaker's baseline score with their score in another session.

    The covariance may differ between a positive and another sober session. The decision boundary lies between the
    classes, so the estimate is the mean of both.

    Args:
        baseline: The sober segments that stand for enrolment, with `score`, `speaker` and `session`.
        positives: The positive segments, with the same columns.
        max_variance: The upper limit of the estimate.
    """
    speaker_means = [segments.groupby("speaker")["score"].mean() for segments in (baseline, positives)]
    paired_means = pd.concat(speaker_means, axis=1, join="inner").to_numpy()
    speaker_count = len(paired_means)
    if speaker_count < MIN_SPEAKERS:
        return SpeakerVariance(0.0, 0.0)
    (baseline_variance, class_covariance), (_, positive_variance) = np.cov(paired_means.T)
    retest_covariance = estimate_retest_covariance(baseline, speaker_count, baseline_variance)
    estimate = float(np.clip((retest_covariance + class_covariance) / 2, 0, max_variance))
    if count_shared_sessions(baseline, positives) > speaker_count / 4:
        # The covariance may then be the day's effect, which a profile from another day does not predict.
        return SpeakerVariance(estimate / 2, 0.0)
    standard_error = sqrt((baseline_variance * positive_variance + class_covariance**2) / speaker_count)
    return SpeakerVariance(estimate, float(np.clip(class_covariance - standard_error, 0, estimate)))


def estimate_retest_covariance(baseline: pd.DataFrame, speaker_count: int, baseline_variance: float) -> float:
    """Return the covariance between the speakers' first and last sessions in `baseline`.

    Unless over half of `speaker_count` have two sessions, it is assumed to be a fixed share of `baseline_variance`.
    """
    session_means = baseline.groupby(["speaker", "session"])["score"].mean()
    by_speaker = session_means.groupby("speaker").agg(["first", "last", "size"])
    retested = by_speaker[by_speaker["size"] > 1]
    if len(retested) > speaker_count / 2:
        return float(retested["first"].cov(retested["last"]))
    return _ASSUMED_RETEST_CORRELATION * baseline_variance


def count_shared_sessions(baseline: pd.DataFrame, positives: pd.DataFrame) -> int:
    """Return how many sessions occur in both `baseline` and `positives`; a speaker's unknown sessions count as one."""
    baseline_sessions, positive_sessions = (
        set(zip(segments["speaker"], segments["session"].fillna(""), strict=True)) for segments in (baseline, positives)
    )
    return len(baseline_sessions & positive_sessions)
