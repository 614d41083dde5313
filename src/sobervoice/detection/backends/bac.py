"""Regression of blood alcohol concentration (BAC), with a prediction interval and a band."""

import numpy as np

from sobervoice.audio.samples import Floats
from sobervoice.detection.reading import BacEstimate
from sobervoice.detection.segment_table import SegmentTable, compute_weighted_mean
from sobervoice.detection.storage.documents import StoredModel

BAC_INTERVAL_COVERAGE = 0.9
BAC_MARKERS = ("pitch_hz", "syllables_per_s", "tempo")
WITHIN_SPEAKER_INPUTS = ("output", "baseline_output", *BAC_MARKERS)

_MAX_LOG_CHANGE = 0.3  # A larger change of a marker is a measurement error, such as an octave error.


class _IntervalRegression(StoredModel):
    offset_permille: float
    below_permille: float  # With `above_permille`, the signed distances from the estimate to the interval's ends.
    above_permille: float

    def build_estimate(self, linear_term: float) -> BacEstimate:
        """Add the intercept and the interval. Segments share most of their error, so more of them do not narrow it."""
        permille = round(max(0.0, linear_term + self.offset_permille), 2)
        band = "under 0.5" if permille < 0.5 else "0.5 to 1.1" if permille <= 1.1 else "over 1.1"
        low, high = max(0.0, permille + self.below_permille), permille + self.above_permille
        return BacEstimate(permille, round(low, 2), round(high, 2), band)


class WithinSpeakerRegression(_IntervalRegression):
    """A regression on the change from a profile, with `weights` by name in `WITHIN_SPEAKER_INPUTS`."""

    weights: dict[str, float]


class BacRegression(_IntervalRegression):
    """A regression on the model's output, with variants for a profile and for noise.

    Attributes:
        slope: The weight of the model's output.
        within_person: The regression that applies with a profile.
        in_noise: The regression that applies where the SNR or the C50 is below `quiet_db`.
        quiet_db: The lowest SNR and C50 for this regression.
    """

    slope: float
    within_person: WithinSpeakerRegression | None = None
    in_noise: BacRegression | None = None
    quiet_db: tuple[float, float] = (0.0, 0.0)

    def estimate(self, segments: SegmentTable, weights: Floats, baseline: SegmentTable) -> BacEstimate | None:
        """Return the estimate for the one reading in `segments`; None if it has no model output."""
        if self.in_noise and (compute_mean_acoustics_db(segments, weights) < self.quiet_db).any():
            return self.in_noise.estimate(segments, weights, baseline)
        levels = compute_mean_levels(segments, weights)
        baseline_levels = compute_mean_levels(baseline, np.ones(len(baseline)))
        if np.isnan(levels[0]):
            return None
        if self.within_person is None or np.isnan(baseline_levels[0]):
            return self.build_estimate(self.slope * float(levels[0]))
        coefficients = [self.within_person.weights.get(name, 0.0) for name in WITHIN_SPEAKER_INPUTS]
        inputs = build_within_speaker_inputs(levels, baseline_levels)
        return self.within_person.build_estimate(float(inputs @ coefficients))


def compute_mean_levels(segments: SegmentTable, weights: Floats) -> Floats:
    """Return the duration-weighted means of the model's output and of the logarithm of each of `BAC_MARKERS`.

    The output is the column `bac`, or `raw` for a model that lacks it.
    """
    output = np.where(np.isnan(segments["bac"]), segments["raw"], segments["bac"])
    log_markers = [np.log(np.where(segments[column] > 0, segments[column], np.nan)) for column in BAC_MARKERS]
    return compute_weighted_mean(np.array([output, *log_markers]), np.maximum(segments["speech_s"], 0.01) * weights)


def compute_mean_acoustics_db(segments: SegmentTable, weights: Floats) -> Floats:
    """Return the duration-weighted mean SNR and C50 of `segments`."""
    return compute_weighted_mean(np.array([segments["snr_db"], segments["c50_db"]]), segments["speech_s"] * weights)


def build_within_speaker_inputs(levels: Floats, baseline_levels: Floats) -> Floats:
    """Return `WITHIN_SPEAKER_INPUTS` from two results of `compute_mean_levels`. A missing marker has no change."""
    marker_changes = np.nan_to_num(levels[1:] - baseline_levels[1:]).clip(-_MAX_LOG_CHANGE, _MAX_LOG_CHANGE)
    return np.concatenate([levels[:1], baseline_levels[:1], marker_changes])
