"""Ridge regression on robustly scaled features, with the penalty chosen by cross-validation over speaker groups."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt
from threadpoolctl import threadpool_limits

from sobervoice.audio.samples import Floats, Samples
from sobervoice.features.cached_audio import FeatureSet
from sobervoice.features.encoder import DEFAULT_ENCODER, DEFAULT_LAYER_COUNT, load_pretrained_encoder
from sobervoice.models.feature_range import FeatureRange
from sobervoice.models.linear import LinearModel, build_outputs
from sobervoice.parallel import ComputeConfig
from sobervoice.training.custom_features import resolve_feature_set
from sobervoice.training.encoder_graph import export_encoder
from sobervoice.training.feature_matrix import FeatureMatrix
from sobervoice.training.protocol import FitResult, TrainingSet

_RELATIVE_TOLERANCE = 3e-3  # Of the initial residual's norm.
_MAX_ITERATIONS = 200
# A feature set's share of the total variance grows with this power of its size. At 1, a set of thousands of features
# would mask one of five; at 0, each of the five would dominate.
_VARIANCE_SHARE_EXPONENT = 0.25


class RidgeLearner(BaseModel):
    """Ridge regression on the label and, if the corpus has graded values, on blood alcohol.

    Attributes:
        features: The names of the feature sets.
        encoder: The Hugging Face model id or directory for the feature set "encoder".
        encoder_layers: The number of its layers that are pooled.
        penalties: The candidate L2 penalties.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    features: tuple[str, ...] = Field(("light",), min_length=1)
    encoder: str = DEFAULT_ENCODER
    encoder_layers: PositiveInt = DEFAULT_LAYER_COUNT
    penalties: tuple[PositiveFloat, ...] = Field((0.0005, 0.0015, 0.004, 0.012), min_length=1)

    def fit(self, training_set: TrainingSet, compute: ComputeConfig, scratch_directory: Path) -> FitResult:
        """Fit the model to all of `training_set`, and score each group with a fit to the other groups."""
        feature_sets = {name: self._load_feature_set(name) for name in self.features}
        matrix = FeatureMatrix.from_clips(list(feature_sets.values()), training_set.clips, compute, scratch_directory)
        sample = matrix.sample_rows()
        feature_range = FeatureRange.from_sample(sample)
        centre = np.clip(sample, *feature_range).mean(axis=0)
        scale = _compute_feature_scale(feature_range, feature_sets.values())
        ood_scores = matrix.standardize(feature_range, centre, scale, clip=True)
        with threadpool_limits(1):  # The order of summation must not depend on the number of cores.
            solutions = [
                self._cross_validate(matrix, targets, sample_weights, training_set.groups)
                for targets, sample_weights in _build_regression_targets(training_set)
            ]
        coefficients, held_out_values = (np.stack(arrays, axis=1) for arrays in zip(*solutions, strict=True))
        model = LinearModel(
            features=feature_sets,
            feature_range=feature_range,
            clip_to_range=True,
            centre=centre,
            weights=coefficients[:-1] * scale[:, None],
            bias=coefficients[-1],
        )
        outputs = list(map(build_outputs, held_out_values, ood_scores.tolist(), strict=True))
        return FitResult(model, np.arange(matrix.row_count), outputs)

    def _load_feature_set(self, name: str) -> FeatureSet:
        if name == "encoder":
            return load_pretrained_encoder(self.encoder, self.encoder_layers, export_encoder)
        return resolve_feature_set(name)

    def _cross_validate(
        self, matrix: FeatureMatrix, targets: Floats, sample_weights: Floats, groups: np.ndarray
    ) -> tuple[Samples, Samples]:
        """Return the coefficients from all rows and each row's out-of-fold prediction, at the best penalty."""
        group_ids = np.unique(groups)
        # There is one fit without each group, and a last one with all groups.
        is_included = np.stack([groups != group for group in (*group_ids, None)], axis=1)
        penalty_count, fit_count = len(self.penalties), is_included.shape[1]
        problem_weights = np.tile(is_included * sample_weights[:, None], penalty_count)
        coefficients = solve_ridges(matrix, targets, problem_weights, np.repeat(self.penalties, fit_count))
        predictions = np.concatenate(
            [block @ coefficients[:-1] + coefficients[-1] for _, block in matrix.iterate_blocks()]
        ).reshape(-1, penalty_count, fit_count)
        out_of_fold = predictions[np.arange(matrix.row_count), :, np.searchsorted(group_ids, groups)]
        covariance = np.cov(targets, out_of_fold.T, aweights=sample_weights)
        scaled_correlations = covariance[0, 1:] / np.sqrt(np.diag(covariance)[1:] + 1e-30)
        best_index = int(np.argmax(scaled_correlations))
        return coefficients[:, (best_index + 1) * fit_count - 1], out_of_fold[:, best_index]


def solve_ridges(matrix: FeatureMatrix, targets: Floats, sample_weights: Floats, penalties: Floats) -> Samples:
    """Minimize the weighted mean squared error plus `penalty * |coefficients|^2`, for several problems at once.

    Conjugate gradients solve all problems in the same passes over `matrix`, in memory that does not grow with it.

    Args:
        matrix: The features, of shape (row_count, column_count).
        targets: Of shape (row_count,).
        sample_weights: Of shape (row_count, problem_count).
        penalties: Of shape (problem_count,).

    Returns:
        The coefficients, of shape (column_count + 1, problem_count). The last row is the bias.
    """
    weights = (sample_weights / sample_weights.sum(axis=0)).astype(np.float32)
    residual = np.zeros((matrix.column_count + 1, len(penalties)), np.float32)
    for rows, block in matrix.iterate_blocks():
        _add_transposed_product(residual, block, weights[rows] * targets[rows, None].astype(np.float32))
    coefficients, directions = np.zeros_like(residual), residual.copy()
    squared_norms = np.square(residual).sum(axis=0)
    tolerances = _RELATIVE_TOLERANCE**2 * squared_norms
    for _ in range(_MAX_ITERATIONS):
        if not (active := squared_norms > tolerances).any():
            break
        direction = np.ascontiguousarray(directions[:, active])
        hessian_product = direction * penalties[active].astype(np.float32)
        for rows, block in matrix.iterate_blocks():
            projection = block @ direction[:-1] + direction[-1]
            _add_transposed_product(hessian_product, block, weights[rows, active] * projection)
        step_sizes = squared_norms[active] / (direction * hessian_product).sum(axis=0)
        coefficients[:, active] += step_sizes * direction
        residual[:, active] -= step_sizes * hessian_product
        previous_norms, squared_norms = squared_norms, np.square(residual).sum(axis=0)
        directions[:, active] = residual[:, active] + squared_norms[active] / previous_norms[active] * direction
    return coefficients


def _add_transposed_product(total: Samples, block: Samples, values: Samples) -> None:
    """Add `[block, 1].T @ values` to `total`."""
    total[:-1] += (values.T @ block).T
    total[-1] += values.sum(axis=0)


def _compute_feature_scale(feature_range: FeatureRange, feature_sets: Iterable[FeatureSet]) -> Samples:
    """Return the factors that give each set its share of the variance, and a row a squared norm near 1."""
    sizes = np.array([len(feature_set.names) for feature_set in feature_sets])
    shares = sizes**_VARIANCE_SHARE_EXPONENT / np.sum(sizes**_VARIANCE_SHARE_EXPONENT)
    divisors = feature_range.standard_deviation * np.repeat(np.sqrt(sizes / shares), sizes).astype(np.float32)
    scale: Samples = np.divide(1, divisors, where=divisors > 1e-20, out=np.zeros_like(divisors))
    return scale


def _build_regression_targets(training_set: TrainingSet) -> list[tuple[Floats, Floats]]:
    """Return targets and sample weights for the label and, if every group has graded values, for blood alcohol."""
    problems: list[tuple[Floats, Floats]] = [(np.where(training_set.labels, 1.0, -1.0), training_set.weights)]
    bac_permille = np.array([clip.utterance.bac_permille for clip in training_set.clips], float)
    has_bac = ~np.isnan(bac_permille)
    if len(np.unique(bac_permille[has_bac])) > 2 and set(training_set.groups[has_bac]) == set(training_set.groups):
        # Noise masks the size of a change before its presence, so the clean clips get as much weight as all others.
        is_clean = np.array([clip.mix is None for clip in training_set.clips])
        clean_weight = max(1, (~is_clean).sum() / max(1, is_clean.sum()))
        sample_weights = training_set.weights * has_bac * np.where(is_clean, clean_weight, 1)
        problems.append((np.nan_to_num(bac_permille), sample_weights))
    return problems
