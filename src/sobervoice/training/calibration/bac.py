"""Fit the regression from a model's output to blood alcohol concentration (BAC), on held-out speakers."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import nnls

from sobervoice.audio.samples import Floats
from sobervoice.detection.backends.bac import (
    BAC_INTERVAL_COVERAGE,
    BAC_MARKERS,
    WITHIN_SPEAKER_INPUTS,
    BacRegression,
    WithinSpeakerRegression,
    build_within_speaker_inputs,
    compute_mean_acoustics_db,
    compute_mean_levels,
)
from sobervoice.detection.backends.calibration import MIN_SPEAKERS
from sobervoice.detection.backends.thresholds import VarianceComponents, compute_threshold_offset
from sobervoice.detection.segment_table import SegmentTable

_MIN_DISTINCT_BAC_VALUES = 3
_MAX_PROFILE_CLIPS = 10
_QUIET_QUANTILE = 0.01  # Audio is noisy if its SNR or C50 is below this quantile of the clean clips.
_MIN_RESCALED_CORRELATION = 0.25  # Below it, rescaling by 1 / sqrt(r) would do worse than predicting the mean.
_L2_PENALTY = 0.02  # On standardized weights.
_EPSILON = 1e-12


def fit_bac(segments: SegmentTable, metadata: pd.DataFrame, *, with_markers: bool) -> BacRegression | None:
    """Return the BAC regression, or None if there are fewer than three distinct BAC values.

    Args:
        segments: The held-out segments.
        metadata: Each segment's `speaker`, `utterance`, `condition`, `bac_permille`, `sober` and `clean`.
        with_markers: Whether the within-speaker regression also uses the change in `BAC_MARKERS`.
    """
    metadata = metadata.reset_index(drop=True)
    rows_by_clip = list(metadata.groupby(["utterance", "condition"], sort=False).indices.values())
    clips = metadata.iloc[[rows[0] for rows in rows_by_clip]].reset_index(drop=True)
    clip_segments = [segments[rows] for rows in rows_by_clip]
    has_bac, is_clean = clips["bac_permille"].notna().to_numpy(), clips["clean"].to_numpy()
    fit_subset = partial(_fit_clip_subset, clip_segments, clips, with_markers)
    if is_clean.any() and not is_clean.all():
        # Noise lowers the correlation, so a single slope would be too small in quiet and too large in noise.
        acoustics_db = np.array([compute_mean_acoustics_db(table, np.ones(len(table))) for table in clip_segments])
        quiet_db = np.quantile(acoustics_db[is_clean], _QUIET_QUANTILE, axis=0)
        is_noisy = (acoustics_db < quiet_db).any(axis=1)
        if (in_quiet := fit_subset(has_bac & ~is_noisy)) and (in_noise := fit_subset(has_bac & is_noisy)):
            return in_quiet.model_copy(update={"in_noise": in_noise, "quiet_db": tuple(quiet_db.tolist())})
    return fit_subset(has_bac)


def _fit_clip_subset(
    clip_segments: Sequence[SegmentTable], clips: pd.DataFrame, with_markers: bool, mask: NDArray[np.bool_]
) -> BacRegression | None:
    """Fit the regressions with and without a profile to the `clips` in `mask`. Any clip may serve in a profile."""
    indices = np.flatnonzero(mask).tolist()
    bac_permille = clips["bac_permille"].to_numpy()[indices]
    if len(np.unique(bac_permille)) < _MIN_DISTINCT_BAC_VALUES:
        return None
    levels = {index: _compute_clip_levels(clip_segments, [index]) for index in indices}
    outputs = np.array(list(levels.values()))[:, :1]
    (slope,), fields = _fit_regression(outputs, bac_permille, np.ones(1), clips["speaker"][indices].nunique())
    within_speaker = _fit_within_speaker(clip_segments, clips, levels, with_markers)
    return BacRegression(slope=slope, within_person=within_speaker, **fields)


def _fit_within_speaker(
    clip_segments: Sequence[SegmentTable], clips: pd.DataFrame, levels: Mapping[int, Floats], with_markers: bool
) -> WithinSpeakerRegression | None:
    """Fit the regression with a profile to the clips whose indices are the keys of `levels`."""
    profiles = _sample_profiles(clips, list(levels))
    speaker_count = clips["speaker"][list(profiles)].nunique()
    if speaker_count < MIN_SPEAKERS:
        return None
    bac_permille = clips["bac_permille"].to_numpy()[list(profiles)]
    input_count = len(WITHIN_SPEAKER_INPUTS) - (0 if with_markers else len(BAC_MARKERS))
    inputs = [
        build_within_speaker_inputs(levels[index], _compute_clip_levels(clip_segments, profile))
        for index, profile in profiles.items()
    ]
    design = np.array(inputs)[:, :input_count]
    # The clip's output has a positive weight and the profile's a negative one; a marker has its covariance's sign.
    signs = np.array([1, -1, *np.sign((bac_permille - bac_permille.mean()) @ design[:, 2:])])
    weights, fields = _fit_regression(design, bac_permille, signs, speaker_count)
    return WithinSpeakerRegression(weights=dict(zip(WITHIN_SPEAKER_INPUTS, weights.tolist(), strict=False)), **fields)


def _compute_clip_levels(clip_segments: Sequence[SegmentTable], indices: list[int]) -> Floats:
    segments = np.concatenate([clip_segments[index] for index in indices])
    return compute_mean_levels(segments, np.ones(len(segments)))


def _sample_profiles(clips: pd.DataFrame, indices: list[int]) -> dict[int, list[int]]:
    """Map each of `indices` to a random subset of its speaker's other clean, sober clips, if there are any."""
    enrollable_by_speaker = clips[clips["sober"] & clips["clean"]].groupby("speaker").groups
    speakers, utterances = clips["speaker"].to_numpy(), clips["utterance"].to_numpy()
    rng = np.random.default_rng(0)
    profiles = {}
    for index in indices:
        enrollable = np.asarray(enrollable_by_speaker.get(speakers[index], ()), int)
        candidates = enrollable[utterances[enrollable] != utterances[index]]
        if len(candidates):
            profiles[index] = rng.permutation(candidates)[: rng.integers(1, _MAX_PROFILE_CLIPS + 1)].tolist()
    return profiles


def _fit_regression(
    design: Floats, bac_permille: Floats, signs: Floats, speaker_count: int
) -> tuple[Floats, dict[str, Any]]:
    """Return the weights of the columns of `design`, and the stored fields for the offset and the interval."""
    weights = _solve_sign_constrained_ridge(design, bac_permille, signs)
    # Least-squares estimates have r times the targets' standard deviation, and so underestimate high values.
    # Rescaling them to sqrt(r) times halves that bias, for 3 % more RMSE at r = 0.5.
    correlation = (design @ weights).std() / (bac_permille.std() + _EPSILON)
    weights /= np.sqrt(np.clip(correlation, _MIN_RESCALED_CORRELATION, 1))
    offset = bac_permille.mean() - design.mean(axis=0) @ weights
    residuals = bac_permille - np.maximum(design @ weights + offset, 0)
    below, above = _compute_prediction_interval(residuals, speaker_count)
    return weights, {"offset_permille": offset, "below_permille": min(below, 0), "above_permille": max(above, 0)}


def _solve_sign_constrained_ridge(design: Floats, targets: Floats, signs: Floats) -> Floats:
    """Return ridge weights that have the given `signs`, by non-negative least squares on standardized columns."""
    scale = signs / (design.std(axis=0) + _EPSILON)
    penalty_rows = np.sqrt(_L2_PENALTY * len(targets)) * np.eye(len(signs))
    matrix = np.vstack([(design - design.mean(axis=0)) * scale, penalty_rows])
    weights: Floats = scale * nnls(matrix, np.append(targets - targets.mean(), np.zeros(len(signs))))[0]
    return weights


def _compute_prediction_interval(residuals: Floats, speaker_count: int) -> Floats:
    """Return two quantiles of `residuals`, widened by Student's t because the errors of one speaker are correlated."""
    tail = (1 - BAC_INTERVAL_COVERAGE) / 2
    student_bound, normal_bound = (
        compute_threshold_offset(VarianceComponents(1, 0, speaker_count=count), tail)
        for count in (max(speaker_count, MIN_SPEAKERS), np.inf)
    )
    interval: Floats = np.quantile(residuals, [tail, 1 - tail]) * student_bound / normal_bound
    return interval
