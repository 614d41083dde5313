"""The range of the training features, and the out-of-distribution score."""

from typing import NamedTuple, Self

import numpy as np

from sobervoice.audio.samples import Floats, Samples

_HALF_WIDTH_IN_STDS = 3.0
_NORMAL_5_TO_95_PERCENT_WIDTH = 3.29  # In standard deviations.


class FeatureRange(NamedTuple):
    """Each feature's training median, minus and plus three robust standard deviations."""

    low: Samples
    high: Samples

    @classmethod
    def from_sample(cls, sample: Samples) -> Self:
        """Estimate the range from the quantiles of `sample`, of shape (row_count, feature_count)."""
        sorted_values = np.sort(sample.T)
        lower, median, upper = (sorted_values[:, round(level * (len(sample) - 1))] for level in (0.05, 0.5, 0.95))
        half_width = _HALF_WIDTH_IN_STDS * (upper - lower) / _NORMAL_5_TO_95_PERCENT_WIDTH
        return cls((median - half_width).astype(np.float32), (median + half_width).astype(np.float32))

    @property
    def standard_deviation(self) -> Samples:
        """Each feature's robust standard deviation."""
        return (self.high - self.low) / np.float32(2 * _HALF_WIDTH_IN_STDS)

    def compute_ood_scores(self, features: Samples) -> Floats:
        """Return the mean excess of `features`, of shape (..., feature_count), over the range.

        Each feature's excess is mapped to [0, 1), so that a single outlier cannot dominate the score.
        """
        excess = np.maximum(features - self.high, self.low - features).clip(min=0)
        scores: Floats = (excess / (excess + (self.high - self.low) + np.float32(1e-30))).mean(axis=-1)
        return scores
