"""Platt scaling: the affine map from a model's raw score to a log-likelihood ratio."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from sobervoice.audio.samples import Floats

_MIN_SLOPE = 0.01  # In logits per standard deviation of the raw score.
_EPSILON = 1e-9


def fit_platt_scaling(raw_scores: Floats, labels: Floats, weights: Floats) -> tuple[float, float]:
    """Return the slope and offset that map `raw_scores` to log-likelihood ratios.

    The classes get equal priors, and Platt's smoothed targets keep the slope finite if they are separable. The slope
    is positive: a model that has learned nothing keeps the order of its scores, and gets ratios near 0.

    Args:
        raw_scores: The model's output for each segment.
        labels: 1.0 for a positive segment and 0.0 for a negative one.
        weights: Each segment's weight within its class.
    """
    mean, std = raw_scores.mean(), raw_scores.std() + _EPSILON
    z_scores = (raw_scores - mean) / std
    balanced_weights = weights / np.where(labels, weights @ labels, weights @ (1 - labels))
    smoothing = 1 / (min(labels.sum(), (1 - labels).sum()) + 2)
    targets = np.where(labels, 1 - smoothing, smoothing)
    # scikit-learn takes only hard labels, so each segment occurs once in each class, weighted by its target.
    regression = LogisticRegression(alpha=1e-9, solver="newton-cholesky", tol=1e-8).fit(
        np.tile(z_scores, 2)[:, None],
        np.repeat([1, 0], len(raw_scores)),
        np.concatenate([balanced_weights * targets, balanced_weights * (1 - targets)]),
    )
    slope, offset = regression.coef_.item(), regression.intercept_.item()
    if slope < _MIN_SLOPE:
        slope, offset = _MIN_SLOPE, -_MIN_SLOPE * np.average(z_scores, weights=balanced_weights)
    return float(slope / std), float(offset - slope * mean / std)
