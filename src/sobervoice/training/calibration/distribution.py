"""Fit the score distribution of one class: a one-way random-effects model, with four small-sample corrections.

A segment's score is the class mean, plus an error that its session shares, plus an error of its own. The corrections
are `subtract_sampling_variance`, `reassign_unknown_session_variance`, `compute_variance_inflation` and
`estimate_skewness_bound`. Each errs toward wider thresholds.
"""

from math import sqrt
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from sobervoice.audio.samples import Floats
from sobervoice.detection.backends.calibration import ScoreDistribution

# An empirical bound, not a theorem. `python -m scripts.derive_variance_inflation` simulates the smallest factor that
# keeps the error budgets for each number of speakers, and compares it with 1 + COEFFICIENT / n ** EXPONENT.
_INFLATION_COEFFICIENT = 3.5
_INFLATION_EXPONENT = 0.66

_MAX_SKEWNESS = 2.0  # That of an exponential distribution.
_EPSILON = 1e-9


class SessionStatistics(NamedTuple):
    """The decomposition of segment scores by session.

    Attributes:
        means: Each session's duration-weighted mean score.
        effective_counts: Each session's number of independent segments, at least 1.
        residuals: Each segment's deviation from its session's mean, scaled to a segment of the mean duration.
        within_variance: The unbiased variance of `residuals`.
    """

    means: Floats
    effective_counts: Floats
    residuals: Floats
    within_variance: float


def fit_score_distribution(segments: pd.DataFrame, threshold_direction: Literal[1, -1]) -> ScoreDistribution:
    """Return the corrected score distribution of `segments`, which all have the same class.

    Args:
        segments: A row for each segment, with `score`, `relative_duration`, `speaker`, `session` (null if unknown)
            and `session_index`.
        threshold_direction: 1 if the class's threshold lies above its mean, and -1 if below.
    """
    speaker_count, segment_count = segments["speaker"].nunique(), len(segments)
    sessions = compute_session_statistics(
        segments["score"].to_numpy(), segments["relative_duration"].to_numpy(), segments["session_index"].to_numpy()
    )
    between_variance, within_variance = subtract_sampling_variance(sessions, speaker_count), sessions.within_variance
    if segments["session"].isna().mean() > 0.5:
        between_variance, within_variance = reassign_unknown_session_variance(between_variance, within_variance)
    return ScoreDistribution(
        mean=float(sessions.means.mean()),
        session_variance=between_variance * compute_variance_inflation(speaker_count),
        segment_variance=max(within_variance * compute_variance_inflation(segment_count), _EPSILON),
        session_skewness=estimate_skewness_bound(sessions.means, speaker_count, threshold_direction),
        segment_skewness=estimate_skewness_bound(sessions.residuals, segment_count, threshold_direction),
        speaker_count=speaker_count,
    )


def compute_session_statistics(
    scores: Floats, relative_durations: Floats, session_ids: np.ndarray
) -> SessionStatistics:
    """Decompose `scores` by `session_ids`, weighting each by its speech duration relative to the mean segment."""
    session_indices = pd.factorize(session_ids)[0]
    segment_counts = np.bincount(session_indices)
    total_durations = np.bincount(session_indices, relative_durations)
    means = np.bincount(session_indices, relative_durations * scores) / total_durations
    residuals = (scores - means[session_indices]) * np.sqrt(relative_durations)
    degrees_of_freedom = max(1, int(np.sum(segment_counts - 1)))
    effective_counts = np.minimum(segment_counts, total_durations).clip(min=1)
    return SessionStatistics(means, effective_counts, residuals, float(residuals @ residuals) / degrees_of_freedom)


def subtract_sampling_variance(sessions: SessionStatistics, speaker_count: int) -> float:
    """Return the between-session variance: that of the session means, less the part that segment errors cause.

    At most half is subtracted, because in a small sample the segment errors can seem to explain all of it. Bessel's
    correction uses `speaker_count`, because the sessions of one speaker are not independent.
    """
    variance_of_means = sessions.means.var() * speaker_count / max(1, speaker_count - 1)
    sampling_variance = sessions.within_variance * np.mean(1 / sessions.effective_counts)
    return float(max(variance_of_means - sampling_variance, variance_of_means / 2))


def reassign_unknown_session_variance(between_variance: float, within_variance: float) -> tuple[float, float]:
    """Move half of `within_variance` to `between_variance`, and return both in that order.

    Without session ids, a speaker's segments may come from several days, and more speech from one day does not
    average out that difference. The split cannot be estimated, so one half is an assumption.
    """
    return between_variance + within_variance / 2, within_variance / 2


def compute_variance_inflation(sample_size: int) -> float:
    """Return the safety factor for a variance that was estimated from `sample_size` independent values.

    Student's t covers the error of a variance estimate only for normal data. A small sample of skewed data usually
    misses the long tail, and then underestimates the mean and the variance together.
    """
    return float(1 + _INFLATION_COEFFICIENT / sample_size**_INFLATION_EXPONENT)


def estimate_skewness_bound(values: Floats, sample_size: int, threshold_direction: Literal[1, -1]) -> float:
    """Return the skewness of `values` in `threshold_direction` plus one standard error, clipped to [0, 2].

    The standard error, `sqrt(6 / sample_size)`, is that of a normal sample with so many independent values.
    """
    skewness = float(np.mean((values - values.mean()) ** 3) / (values.std() ** 3 + _EPSILON**2))
    return float(np.clip(threshold_direction * skewness + sqrt(6 / sample_size), 0, _MAX_SKEWNESS))
