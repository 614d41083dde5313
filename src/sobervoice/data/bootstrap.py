"""Unweighted average recall (UAR), and the speaker-level bootstrap behind every confidence interval."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sobervoice.audio.samples import Floats

RESAMPLE_COUNT = 1000


def compute_uar(positive: ArrayLike, predicted: ArrayLike, weights: ArrayLike = 1.0) -> Any:
    """Return the unweighted average recall in percent over the last axis, or NaN unless both classes occur.

    The boolean arrays `positive` and `predicted` and the clip `weights` are broadcast together.

    >>> float(uar([True, True, False], [True, False, False]))
    75.0
    """
    labels, predictions, weight = np.broadcast_arrays(np.asarray(positive, bool), np.asarray(predicted, bool), weights)
    recalls = [
        divide_or_nan(
            (weight * (class_mask & (predictions == labels))).sum(axis=-1), (weight * class_mask).sum(axis=-1)
        )
        for class_mask in (labels, ~labels)
    ]
    return 50 * (recalls[0] + recalls[1])


def divide_or_nan(numerator: ArrayLike, denominator: ArrayLike) -> Floats:
    """Return the elementwise quotient, with NaN where the denominator is not positive."""
    quotient: Floats = np.divide(
        numerator, denominator, out=np.full(np.shape(denominator), np.nan), where=np.asarray(denominator) > 0
    )
    return quotient


def compute_confidence_interval(draws: Floats) -> tuple[float, float, float]:
    """Return the estimate `draws[0]` and the 95 % percentile interval of the finite values in `draws[1:]`."""
    resampled = draws[1:][np.isfinite(draws[1:])]
    low, high = np.percentile(resampled, [2.5, 97.5]) if len(resampled) else (np.nan, np.nan)
    return float(draws[0]), float(low), float(high)


class SpeakerBootstrap:
    """A fixed set of speaker resamples, so that all statistics computed from it can be compared in pairs.

    Each resampling method takes one value per clip and returns draws of shape (draw_count,): the statistic on the
    original speakers, followed by the statistic on each resample.
    """

    def __init__(self, speakers: ArrayLike) -> None:
        """Draw the resamples from the distinct values in `speakers`."""
        self._index_by_speaker = {name: index for index, name in enumerate(sorted(set(np.asarray(speakers).tolist())))}
        speaker_count = len(self._index_by_speaker)
        self.speaker_counts: Floats = np.ones((1, speaker_count))  # Shape (draw_count, speaker_count).
        if speaker_count > 1:  # A single speaker gives no interval.
            resamples = np.random.default_rng(0).multinomial(
                speaker_count, np.full(speaker_count, 1 / speaker_count), RESAMPLE_COUNT
            )
            self.speaker_counts = np.vstack([self.speaker_counts, resamples])

    def get_speaker_indices(self, speakers: ArrayLike) -> NDArray[np.intp]:
        """Return, for each of `speakers`, its column in the matrix of speaker counts."""
        return np.array([self._index_by_speaker[name] for name in np.asarray(speakers).tolist()], np.intp)

    def resample_mean(self, speakers: ArrayLike, values: ArrayLike, weights: ArrayLike = 1.0) -> Floats:
        """Return draws of the mean of `values` under `weights`, given each clip's speaker in `speakers`."""
        indices, value, weight = np.broadcast_arrays(
            self.get_speaker_indices(speakers), values, np.asarray(weights, float)
        )
        sums = np.bincount(indices, value * weight, len(self._index_by_speaker))
        weight_sums = np.bincount(indices, weight, len(self._index_by_speaker))
        return divide_or_nan(self.speaker_counts @ sums, self.speaker_counts @ weight_sums)

    def resample_uar(
        self, speakers: ArrayLike, positive: ArrayLike, predicted: ArrayLike, weights: ArrayLike = 1.0
    ) -> Floats:
        """Return draws of the UAR of `predicted` against `positive`, given each clip's speaker in `speakers`."""
        # Resampling per-speaker confusion matrices is equivalent to resampling their clips.
        cells = 4 * self.get_speaker_indices(speakers) + 2 * np.asarray(positive, int) + np.asarray(predicted, int)
        confusions = np.bincount(cells, np.broadcast_to(weights, cells.shape), 4 * len(self._index_by_speaker)).reshape(
            -1, 4
        )
        draws: Floats = compute_uar([0, 0, 1, 1], [0, 1, 0, 1], self.speaker_counts @ confusions)
        return draws
