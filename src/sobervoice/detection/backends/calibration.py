"""Calibration: from a model's raw scores to log-likelihood ratios and thresholds.

A segment's score is its class's mean, plus an error that the session shares, plus an error of its own. More speech
averages out only the last. A profile removes the part of the session's error that the speaker has on every day.
"""

from collections.abc import Mapping
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from sobervoice.audio.samples import Floats
from sobervoice.detection.backends.protocol import Scores
from sobervoice.detection.backends.thresholds import VarianceComponents, compute_threshold_offset
from sobervoice.detection.segment_table import SegmentTable, compute_weighted_mean
from sobervoice.detection.storage.documents import StoredModel, serialize_as

MIN_SPEAKERS = 3  # The variance between speakers cannot be estimated from fewer.
MAX_EXPLAINED_VARIANCE_SHARE = 0.9  # The most of the session variance that a profile may remove.


class ScoreDistribution(StoredModel):
    """The segment scores of one class on held-out speakers. Skewness is positive toward the other class."""

    mean: float
    session_variance: NonNegativeFloat
    segment_variance: PositiveFloat
    session_skewness: float = 0.0
    segment_skewness: float = 0.0
    speaker_count: Annotated[int, serialize_as("speakers")] = 0

    def compute_variance(self, segment_count: Floats | float) -> Floats:
        """Return the variance of the mean score of `segment_count` segments from one session."""
        return np.add(self.session_variance, self.segment_variance / segment_count)

    def compute_threshold_offset(
        self, segment_count: Floats, explained_variance: float, budget: float, comparison_count: float = 1.0
    ) -> Floats:
        """Return the distance from `mean` that keeps `budget`; infinite with fewer than `MIN_SPEAKERS` speakers.

        Args:
            segment_count: The effective number of segments in each reading.
            explained_variance: The session variance that a profile removes.
            budget: The probability with which a reading of this class may cross the threshold.
            comparison_count: The number of independent readings that share `budget`.
        """
        if self.speaker_count < MIN_SPEAKERS:
            return np.full(segment_count.shape, np.inf)
        removed_variance = min(explained_variance, MAX_EXPLAINED_VARIANCE_SHARE * self.session_variance)
        components = VarianceComponents(
            between_session_variance=self.session_variance - removed_variance,
            within_session_variance=self.segment_variance / segment_count,
            between_session_skewness=self.session_skewness,
            within_session_skewness=self.segment_skewness / np.sqrt(np.maximum(segment_count, 1)),
            speaker_count=self.speaker_count,
        )
        return compute_threshold_offset(components, budget, comparison_count)


class ConditionCalibration(StoredModel):
    """The score distributions in one kind of training condition, and the range of each acoustic column in it."""

    name: str
    ranges: Mapping[str, tuple[float, float]]
    negative: ScoreDistribution
    positive: ScoreDistribution

    def compute_distance_db(self, acoustics: Mapping[str, Floats]) -> Floats:
        """Return how far `acoustics`, by column, lie outside `ranges`, summed over the columns."""
        excess_db = [
            np.maximum(low - acoustics[column], acoustics[column] - high) for column, (low, high) in self.ranges.items()
        ]
        distance_db: Floats = np.fmax(excess_db, 0).sum(axis=0)
        return distance_db


class _SpeakerCorrection(NamedTuple):
    """The effect of a profile on the score; the defaults are for no profile."""

    offset: Floats | float = 0.0
    explained_variance: float = 0.0
    guaranteed_explained_variance: float = 0.0


class Calibration(StoredModel):
    """The fitted map from raw scores to `Scores`.

    Attributes:
        slope: With `offset`, the affine map from a raw score to one segment's log-likelihood ratio.
        offset: See `slope`.
        segment_s: The mean speech duration of a training segment.
        pooled: Both classes in all conditions; it sets how the score grows with more speech.
        levels: The distributions in each kind of training condition.
        baseline: Sober segments without added noise, like those that people enrol.
        speaker_variance: The part of the session variance that a speaker keeps between sessions.
        guaranteed_speaker_variance: The lower bound of `speaker_variance` on which thresholds rely.
        false_alarms: The default false-alarm budget.
        misses: The miss budget.
    """

    slope: PositiveFloat
    offset: float
    segment_s: PositiveFloat
    pooled: ScoreDistribution
    levels: tuple[ConditionCalibration, ...] = Field(min_length=1)
    baseline: ScoreDistribution
    speaker_variance: NonNegativeFloat
    guaranteed_speaker_variance: Annotated[NonNegativeFloat, serialize_as("sure_speaker_variance")]
    false_alarms: float = Field(gt=0, lt=0.5)
    misses: float = Field(gt=0, lt=0.5)

    def compute_effective_count(self, segments: SegmentTable, weights: Floats) -> Floats:
        """Return each reading's speech in units of `segment_s`. One segment counts as at most one."""
        speech_s = (segments["speech_s"] * weights).sum(axis=-1)
        segment_count: Floats = np.maximum(np.minimum(weights.sum(axis=-1), speech_s / self.segment_s), 0.1)
        return segment_count

    def compute_mean_score(self, segments: SegmentTable, weights: Floats) -> Floats:
        """Return each reading's mean score, on the scale of one segment's log-likelihood ratio."""
        mean_raw = compute_weighted_mean(segments["raw"], np.maximum(segments["speech_s"], 0.01) * weights)
        return self.slope * mean_raw + self.offset

    def score_segments(
        self,
        segments: SegmentTable,
        weights: Floats,
        baseline: SegmentTable,
        false_alarms: float,
        comparison_count: float,
    ) -> Scores:
        """Return each reading's log-likelihood ratio and thresholds, given the enrolled segments in `baseline`."""
        segment_count = self.compute_effective_count(segments, weights)
        correction = self._compute_speaker_correction(baseline)
        mean_score = self.compute_mean_score(segments, weights) - correction.offset
        variance = correction.guaranteed_explained_variance
        upper, lower = np.full(segment_count.shape, -np.inf), np.full(segment_count.shape, np.inf)
        # The audio may come from any condition that matches its acoustics, so the budgets must hold in each of those.
        for level, match_mask in zip(self.levels, self._match_conditions(segments, weights), strict=True):
            if match_mask.any():
                above = level.negative.compute_threshold_offset(segment_count, variance, false_alarms, comparison_count)
                below = level.positive.compute_threshold_offset(segment_count, variance, self.misses)
                upper = np.where(match_mask, np.maximum(upper, level.negative.mean + above), upper)
                lower = np.where(match_mask, np.minimum(lower, level.positive.mean - below), lower)
        # Where the thresholds cross, any value between them keeps both budgets; take the one nearest to 0.
        lower = np.minimum(np.maximum(upper, 0), lower)
        upper = np.maximum(upper, lower)
        reading_variance = self.pooled.compute_variance(np.maximum(segment_count, 1)) - correction.explained_variance
        gain = self.pooled.compute_variance(1) / reading_variance
        return Scores(gain * mean_score, gain * upper, gain * lower)

    def _compute_speaker_correction(self, baseline: SegmentTable) -> _SpeakerCorrection:
        """Return the shrinkage estimate of the speaker's offset from the enrolled segments in `baseline`."""
        if not len(baseline):
            return _SpeakerCorrection()
        weights = np.ones(len(baseline))
        baseline_variance = float(self.baseline.compute_variance(self.compute_effective_count(baseline, weights)))
        shrinkage = self.speaker_variance / baseline_variance
        return _SpeakerCorrection(
            offset=shrinkage * (self.compute_mean_score(baseline, weights) - self.baseline.mean),
            explained_variance=shrinkage * self.speaker_variance,
            guaranteed_explained_variance=shrinkage * (2 * self.guaranteed_speaker_variance - self.speaker_variance),
        )

    def _match_conditions(self, segments: SegmentTable, weights: Floats) -> np.ndarray:
        """Return a mask, of shape (level_count, reading_count), of the conditions nearest to each reading."""
        speech_s = segments["speech_s"] * weights
        acoustics = {column: compute_weighted_mean(segments[column], speech_s) for column in self.levels[0].ranges}
        distances_db = np.array(
            [np.broadcast_to(level.compute_distance_db(acoustics), speech_s.shape[:-1]) for level in self.levels]
        )
        return np.asarray(distances_db <= distances_db.min(axis=0))
