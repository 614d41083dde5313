"""The change of duration and pitch in speech that repeats enrolled sentences."""

from dataclasses import dataclass
from math import log

import numpy as np
from numpy.typing import NDArray

from sobervoice.audio.samples import Floats
from sobervoice.detection.backends.marker_model import MarkerChange, compute_noise_factor, compute_reverberation_factor
from sobervoice.detection.segment_table import SegmentTable, compute_weighted_mean

MIN_MATCHED_SHARE = 1 / 3  # Of a reading's speech. Short phrases of free speech pair by chance, but less than this.


@dataclass(frozen=True, kw_only=True)
class MatchedMarkerModel:
    """A log ratio to the same sentences in a profile, times `factor`. The other fields are as in `MarkerModel`."""

    column: str
    factor: float
    winsorization_limit: float
    one_second_std: float
    between_day_std: float
    noise_std: float
    reverberation_std: float

    def compute_change(self, segments: SegmentTable, matched_s: Floats) -> MarkerChange:
        """Return the change of each reading in `segments`, given each segment's weighted `matched_s`.

        The baseline is the recent days, so it follows practice. But it lies at most one standard error beyond the
        supervised baseline toward alcohol, so a change that is present on most days cannot become the baseline.
        """
        matched_s = np.where(np.isnan(segments[self.column]), 0, matched_s)

        def compute_mean(values: Floats) -> Floats:
            return compute_weighted_mean(values, matched_s)

        recent, supervised = (
            compute_mean(np.clip(self.factor * segments[column], -self.winsorization_limit, self.winsorization_limit))
            for column in (self.column, f"supervised_{self.column}")
        )
        supervised_error = self.between_day_std * np.sqrt(compute_mean(1 / segments["supervised_day_count"]))
        sampling_variance = self.one_second_std**2 / np.maximum(matched_s.sum(axis=-1), 0.1)
        baseline_variance = (self.between_day_std**2 + sampling_variance) * compute_mean(
            1 / segments["matched_day_count"]
        )
        return MarkerChange(
            size=np.maximum(recent, supervised - supervised_error),
            between_session_variance=self.between_day_std**2
            + baseline_variance
            + (self.noise_std * compute_mean(compute_noise_factor(segments))) ** 2
            + (self.reverberation_std * compute_mean(compute_reverberation_factor(segments))) ** 2,
            within_session_variance=sampling_variance,
        )


# The sampling errors are those of the training speakers of digits.csv. The between-day values are conventions, since
# no open corpus has the same text on different days, and the values for noise and rooms are allowances.
DURATION = MatchedMarkerModel(  # In percent longer.
    column="log_duration_ratio",
    factor=100.0,
    winsorization_limit=50.0,
    one_second_std=6.5,
    between_day_std=4.0,
    noise_std=3.0,
    reverberation_std=3.0,
)
MATCHED_PITCH = MatchedMarkerModel(  # In semitones higher.
    column="log_pitch_ratio",
    factor=12 / log(2),
    winsorization_limit=4.0,
    one_second_std=1.2,
    between_day_std=0.7,
    noise_std=1.0,
    reverberation_std=0.3,
)


def compute_matched_seconds(segments: SegmentTable, weights: Floats) -> Floats:
    """Return each segment's weighted matched speech; all 0 in a reading with less than `MIN_MATCHED_SHARE` of it."""
    matched_s = np.nan_to_num(segments["matched_s"]) * weights
    required_s = MIN_MATCHED_SHARE * (segments["speech_s"] * weights).sum(axis=-1, keepdims=True)
    return np.asarray(matched_s * (matched_s.sum(axis=-1, keepdims=True) >= required_s))


def select_change(is_matched: NDArray[np.bool_], matched: MarkerChange, unmatched: MarkerChange) -> MarkerChange:
    """Return `matched` for the readings in which `is_matched` is true, and `unmatched` for the others."""
    return MarkerChange(*(np.where(is_matched, *pair) for pair in zip(matched, unmatched, strict=True)))
