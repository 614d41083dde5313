"""Fit a detector's calibration to the scores of held-out speakers, step by step."""

import pandas as pd

from sobervoice.data.cabin.conditions import CLEAN
from sobervoice.detection.backends.calibration import (
    MAX_EXPLAINED_VARIANCE_SHARE,
    Calibration,
    ConditionCalibration,
    ScoreDistribution,
)
from sobervoice.training.calibration.distribution import fit_score_distribution
from sobervoice.training.calibration.platt import fit_platt_scaling
from sobervoice.training.calibration.speaker_variance import estimate_speaker_variance
from sobervoice.training.recipes import ThresholdConfig

type ClassDistributions = tuple[ScoreDistribution, ScoreDistribution]  # Negative, then positive.

_MIN_CONDITION_SEGMENTS_PER_CLASS = 12
_CONDITION_COLUMNS = ("snr_db", "c50_db")


def fit_calibration(held_out: pd.DataFrame, budgets: ThresholdConfig) -> Calibration:
    """Return the calibration that keeps `budgets` for new speakers.

    Args:
        held_out: A row for each held-out segment that passes the gates, with `raw`, `positive`, `sober`, `weight`,
            `speaker`, `session` (null if unknown), `condition`, `level` (the group of conditions that is calibrated
            together), `speech_s`, `snr_db` and `c50_db`.
        budgets: The false-alarm and miss budgets.
    """
    slope, offset = fit_platt_scaling(*(held_out[column].to_numpy(float) for column in ("raw", "positive", "weight")))
    segment_s = float(held_out["speech_s"].mean())
    segments = add_score_columns(held_out, slope, offset, segment_s)
    distributions = fit_class_distributions(segments)
    baseline_segments = select_baseline_segments(segments)
    baseline = fit_score_distribution(baseline_segments, threshold_direction=1)
    min_session_variance = min(distribution.session_variance for distribution in (*distributions, baseline))
    speaker_variance = estimate_speaker_variance(
        baseline_segments, segments[segments["positive"]], MAX_EXPLAINED_VARIANCE_SHARE * min_session_variance
    )
    return Calibration(
        slope=slope,
        offset=offset,
        segment_s=segment_s,
        pooled=pool_distributions(*distributions),
        levels=tuple(fit_condition(str(name), rows, distributions) for name, rows in segments.groupby("level")),
        baseline=baseline,
        speaker_variance=speaker_variance.estimate,
        guaranteed_speaker_variance=speaker_variance.lower_bound,
        false_alarms=budgets.false_alarms,
        misses=budgets.misses,
    )


def add_score_columns(held_out: pd.DataFrame, slope: float, offset: float, segment_s: float) -> pd.DataFrame:
    """Return `held_out` with the calibrated `score`, `relative_duration` in units of `segment_s`, and `session_index`.

    Segments share a `session_index` if they have the same speaker, session, class and condition.
    """
    return held_out.assign(
        score=slope * held_out["raw"] + offset,
        relative_duration=held_out["speech_s"] / segment_s,
        session_index=held_out.groupby(["speaker", "session", "positive", "condition"], dropna=False).ngroup(),
    )


def fit_class_distributions(segments: pd.DataFrame) -> ClassDistributions:
    """Return the score distributions of the negative and the positive `segments`."""
    return (
        fit_score_distribution(segments[~segments["positive"]], threshold_direction=1),
        fit_score_distribution(segments[segments["positive"]], threshold_direction=-1),
    )


def select_baseline_segments(segments: pd.DataFrame) -> pd.DataFrame:
    """Return the `segments` that resemble an enrolment: sober, and without added noise.

    Negative segments replace sober ones if there are none. Noisy ones are included if there are fewer than two clean
    segments per speaker.
    """
    sober = segments[segments["sober"]] if segments["sober"].any() else segments[~segments["positive"]]
    clean = sober[sober["condition"] == CLEAN]
    return clean if len(clean) >= 2 * sober["speaker"].nunique() else sober


def pool_distributions(negative: ScoreDistribution, positive: ScoreDistribution) -> ScoreDistribution:
    """Return a zero-mean distribution with the average variances of `negative` and `positive`."""
    return ScoreDistribution(
        mean=0.0,
        session_variance=(negative.session_variance + positive.session_variance) / 2,
        segment_variance=(negative.segment_variance + positive.segment_variance) / 2,
    )


def fit_condition(name: str, segments: pd.DataFrame, fallback: ClassDistributions) -> ConditionCalibration:
    """Return the distributions of one condition's `segments`, and the 5 to 95 % range of their SNR and C50.

    If either class has too few segments, the distributions are `fallback`.
    """
    minority_count = min(segments["positive"].sum(), (~segments["positive"]).sum())
    has_enough_segments = minority_count >= _MIN_CONDITION_SEGMENTS_PER_CLASS
    negative, positive = fit_class_distributions(segments) if has_enough_segments else fallback
    ranges = {
        column: (float(segments[column].quantile(0.05)), float(segments[column].quantile(0.95)))
        for column in _CONDITION_COLUMNS
    }
    return ConditionCalibration(name=name, ranges=ranges, negative=negative, positive=positive)
