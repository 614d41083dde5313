"""The linear SVM of the in-car paper."""

from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveFloat

from sobervoice.audio.samples import Samples
from sobervoice.models.feature_range import FeatureRange
from sobervoice.models.linear import LinearModel, build_outputs
from sobervoice.parallel import ComputeConfig
from sobervoice.training.custom_features import resolve_feature_set
from sobervoice.training.feature_matrix import FeatureMatrix
from sobervoice.training.hinge import fit_hinge
from sobervoice.training.protocol import FitResult, TrainingSet


class SvmLearner(BaseModel):
    """A linear SVM with hinge loss, on features that are each scaled to a range of width 1.

    Attributes:
        features: The name of the feature set.
        complexity: The SVM's C.
        balance_classes: Whether each clip's C is scaled so that both classes have equal total weight.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    features: str = "is11"
    complexity: PositiveFloat = 0.05
    balance_classes: bool = True

    def fit(self, training_set: TrainingSet, compute: ComputeConfig, scratch_directory: Path) -> FitResult:
        """Fit the SVM to all of `training_set`, and score each group with a fit to the other groups."""
        feature_set = resolve_feature_set(self.features)
        matrix = FeatureMatrix.from_clips([feature_set], training_set.clips, compute, scratch_directory)
        feature_range = FeatureRange.from_sample(matrix.sample_rows())
        centre, scale = _fit_min_max_scaling(matrix)
        ood_scores = matrix.standardize(feature_range, centre, scale, clip=False)
        features = matrix.get_array()
        costs = self.complexity * (training_set.weights if self.balance_classes else np.ones(matrix.row_count))
        held_out_scores = np.empty(matrix.row_count)
        for group in np.unique(training_set.groups):
            is_held_out = training_set.groups == group
            weights, bias = fit_hinge(features, training_set.labels, costs * ~is_held_out)
            held_out_scores[is_held_out] = (np.einsum("ij,j", features, weights) + bias)[is_held_out]
        weights, bias = fit_hinge(features, training_set.labels, costs)
        model = LinearModel(
            features={self.features: feature_set},
            feature_range=feature_range,
            clip_to_range=False,
            centre=centre,
            weights=(weights * scale)[:, None],
            bias=np.array([bias], np.float32),
        )
        outputs = list(map(build_outputs, held_out_scores[:, None], ood_scores.tolist(), strict=True))
        return FitResult(model, np.arange(matrix.row_count), outputs)


def _fit_min_max_scaling(matrix: FeatureMatrix) -> tuple[Samples, Samples]:
    """Return each column's mean, and the reciprocal of its range (0 for a constant column)."""
    minimum, maximum = np.full(matrix.column_count, np.inf), np.full(matrix.column_count, -np.inf)
    total = np.zeros(matrix.column_count)
    for _, block in matrix.iterate_blocks():
        minimum, maximum = np.minimum(minimum, block.min(axis=0)), np.maximum(maximum, block.max(axis=0))
        total += block.sum(axis=0, dtype=np.float64)
    width = maximum - minimum
    scale = np.divide(1, width, where=width > 1e-20, out=np.zeros_like(width))
    return (total / matrix.row_count).astype(np.float32), scale.astype(np.float32)
