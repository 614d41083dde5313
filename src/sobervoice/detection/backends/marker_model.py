"""The statistical model of one marker, such as pitch, against a speaker's baseline."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sobervoice.audio.samples import Floats
from sobervoice.detection.enrolled_speaker import EnrolledSpeaker
from sobervoice.detection.segment_table import SegmentTable, compute_weighted_mean

PRIOR_DAYS = 3  # The weight, in degrees of freedom, of the population's between-day variance against the speaker's.
QUIET_SNR_DB = 25.0  # Noise adds no error from this SNR up.
DRY_C50_DB = 18.0  # Reverberation adds no error from this C50 up.


class BaselineStatistics(NamedTuple):
    """A marker in a profile. All are NaN if the profile has no value for it."""

    median: float = np.nan  # In the marker's own unit; the mean and variance are on the model's scale.
    mean: float = np.nan
    variance: float = np.nan  # Of a new day about `mean`, including the standard error of `mean`.
    noise_factor: float = np.nan
    reverberation_factor: float = np.nan


class MarkerChange(NamedTuple):
    """A marker's change from the baseline, positive toward alcohol, and its variance for an unchanged speaker."""

    size: Floats
    between_session_variance: Floats
    within_session_variance: Floats

    @property
    def std(self) -> Floats:
        """The standard deviation of `size` for an unchanged speaker."""
        return np.sqrt(self.between_session_variance + self.within_session_variance)

    @property
    def z_score(self) -> Floats:
        """`size` in standard deviations."""
        return self.size / self.std

    @property
    def within_session_share(self) -> Floats:
        """The share of the variance that more speech would remove."""
        return self.within_session_variance / self.std**2


@dataclass(frozen=True, kw_only=True)
class MarkerModel:
    """A marker on the scale `factor * log(value)`, which rises with alcohol. The other fields are on that scale.

    Attributes:
        column: The marker's column in the segment table.
        factor: The multiplier of the logarithm.
        small_change: The change that the miss budget refers to.
        winsorization_limit: The distance from the baseline's median at which values are clipped, since larger
            deviations are measurement errors, such as octave errors.
        one_second_std: The sampling error of one second of speech; it falls with the square root of the duration.
        between_day_std: The deviation of one day from the speaker's mean.
        noise_std: The speaker-specific shift at an SNR of 0 dB.
        reverberation_std: The speaker-specific shift at a C50 of 0 dB.
    """

    column: str
    factor: float
    small_change: float
    winsorization_limit: float
    one_second_std: float
    between_day_std: float
    noise_std: float
    reverberation_std: float

    def transform_values(self, segments: SegmentTable, median: float) -> Floats:
        """Return each segment's marker on the model's scale, winsorized about `median`."""
        centre, limit = self.factor * np.log(median), self.winsorization_limit
        values: Floats = np.clip(self.factor * np.log(segments[self.column]), centre - limit, centre + limit)
        return values

    def get_measured_seconds(self, segments: SegmentTable) -> Floats:
        """Return each segment's speech duration, or 0 where the marker was not measured."""
        return np.where(np.isnan(segments[self.column]), 0, segments["speech_s"])

    def compute_change(self, segments: SegmentTable, weights: Floats, speaker: EnrolledSpeaker) -> MarkerChange:
        """Return the change of each reading in `segments` from the baseline of `speaker`."""
        baseline = speaker.get_baseline_statistic(self.compute_baseline_statistics)
        speech_s = self.get_measured_seconds(segments) * weights
        noise_change = compute_weighted_mean(compute_noise_factor(segments), speech_s) - baseline.noise_factor
        reverberation_change = (
            compute_weighted_mean(compute_reverberation_factor(segments), speech_s) - baseline.reverberation_factor
        )
        return MarkerChange(
            size=compute_weighted_mean(self.transform_values(segments, baseline.median), speech_s) - baseline.mean,
            between_session_variance=baseline.variance
            + (self.noise_std * noise_change) ** 2
            + (self.reverberation_std * reverberation_change) ** 2,
            within_session_variance=self.one_second_std**2 / np.maximum(speech_s.sum(axis=-1), 0.1),
        )

    def compute_baseline_statistics(self, baseline: SegmentTable) -> BaselineStatistics:
        """Return the random-effects estimate of the marker over the sittings in `baseline`."""
        baseline = baseline[self.get_measured_seconds(baseline) > 0]
        if not len(baseline):
            return BaselineStatistics()
        median = float(np.median(baseline[self.column]))
        # The shape is (sitting_count, segment_count), with 0 for the segments of other sittings.
        speech_s = baseline["speech_s"] * (baseline["sitting"] == np.unique(baseline["sitting"])[:, None])
        sitting_days = baseline["day"][speech_s.argmax(axis=1)]
        sitting_means = compute_weighted_mean(self.transform_values(baseline, median), speech_s)
        sampling_variances = self.one_second_std**2 / speech_s.sum(axis=1)
        day_variance = self._estimate_day_variance(sitting_means, sampling_variances, len(set(sitting_days)))
        precisions = 1 / (day_variance + sampling_variances)
        sitting_weights = precisions / np.sum(precisions)
        same_day_mask = sitting_days == sitting_days[:, None]  # Sittings of one day share that day's deviation.
        mean_variance = (
            sitting_weights**2 @ sampling_variances + day_variance * sitting_weights @ same_day_mask @ sitting_weights
        )
        return BaselineStatistics(
            median=median,
            mean=float(sitting_weights @ sitting_means),
            variance=float(day_variance + mean_variance),
            noise_factor=float(compute_weighted_mean(compute_noise_factor(baseline), baseline["speech_s"])),
            reverberation_factor=float(
                compute_weighted_mean(compute_reverberation_factor(baseline), baseline["speech_s"])
            ),
        )

    def _estimate_day_variance(self, sitting_means: Floats, sampling_variances: Floats, day_count: int) -> float:
        """Return the speaker's between-day variance, shrunk toward the population's."""
        prior_variance = self.between_day_std**2
        if len(sitting_means) == 1:
            return prior_variance
        observed_variance = max(0.0, float(sitting_means.var(ddof=1) - sampling_variances.mean()))
        # Sittings of one day may agree closely and say nothing about other days, so they can only widen the estimate.
        degrees_of_freedom = (len(sitting_means) if observed_variance > prior_variance else day_count) - 1
        weighted_sum = PRIOR_DAYS * prior_variance + degrees_of_freedom * observed_variance
        return weighted_sum / (PRIOR_DAYS + degrees_of_freedom)


def compute_noise_factor(segments: SegmentTable) -> Floats:
    """Return 0 for each segment from `QUIET_SNR_DB` up or without an SNR, rising linearly to 1 at 0 dB."""
    return np.asarray(np.fmax(1 - segments["snr_db"] / QUIET_SNR_DB, 0))


def compute_reverberation_factor(segments: SegmentTable) -> Floats:
    """Return 0 for each segment from `DRY_C50_DB` up or without a C50, rising linearly to 1 at 0 dB."""
    return np.asarray(np.fmax(1 - segments["c50_db"] / DRY_C50_DB, 0))
