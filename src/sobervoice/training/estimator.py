"""Any scikit-learn classifier, for studies only. Saving one would require pickle."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator
from scipy.special import logit
from sklearn.base import BaseEstimator, is_classifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import threadpool_limits

from sobervoice.audio.samples import Floats, Samples
from sobervoice.errors import SobervoiceError
from sobervoice.features.cached_audio import CachedAudio, FeatureSet, concatenate_features
from sobervoice.models.feature_range import FeatureRange
from sobervoice.models.linear import build_outputs
from sobervoice.models.protocol import ModelOutputs
from sobervoice.parallel import ComputeConfig
from sobervoice.training.custom_features import resolve_feature_set
from sobervoice.training.feature_matrix import FeatureMatrix
from sobervoice.training.protocol import FitResult, TrainingSet

_MAX_PROBABILITY = 0.999  # A tree predicts 0 or 1, whose logits are infinite.
_STUDY_ONLY_MESSAGE = "A scikit-learn classifier runs only in studies; use `sobervoice compare`."


class EstimatorLearner(BaseModel):
    """A scikit-learn classifier on standardized features, with class-balancing sample weights if it accepts them.

    Attributes:
        classifier: The import path of the classifier's class.
        parameters: The keyword arguments of its constructor.
        features: The names of the feature sets.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    classifier: str
    parameters: dict[str, Any] = {}
    features: tuple[str, ...] = Field(("light",), min_length=1)

    @model_validator(mode="after")
    def _validate_classifier(self) -> Self:
        self._create_classifier(seed=0)
        return self

    def fit(self, training_set: TrainingSet, compute: ComputeConfig, scratch_directory: Path) -> FitResult:
        """Fit the classifier to all of `training_set`, and score each group with a fit to the other groups."""
        feature_sets = {name: resolve_feature_set(name) for name in self.features}
        matrix = FeatureMatrix.from_clips(list(feature_sets.values()), training_set.clips, compute, scratch_directory)
        feature_range, features = FeatureRange.from_sample(matrix.sample_rows()), matrix.get_array()
        held_out_scores = np.empty(matrix.row_count)
        with threadpool_limits(1):
            for group in np.unique(training_set.groups):
                is_held_out = training_set.groups == group
                pipeline = self._fit_pipeline(features, training_set, ~is_held_out)
                held_out_scores[is_held_out] = _compute_raw_scores(pipeline, features[is_held_out])
            pipeline = self._fit_pipeline(features, training_set, np.ones(matrix.row_count, bool))
        outputs = [
            build_outputs([score], float(feature_range.compute_ood_scores(row)))
            for score, row in zip(held_out_scores, features, strict=True)
        ]
        return FitResult(EstimatorModel(feature_sets, feature_range, pipeline), np.arange(matrix.row_count), outputs)

    def _create_classifier(self, seed: int) -> Any:
        try:
            classifier_class = resolve_name(self.classifier)
            is_estimator = isinstance(classifier_class, type) and issubclass(classifier_class, BaseEstimator)
            classifier = classifier_class(**self.parameters) if is_estimator else None
        except (ImportError, AttributeError, TypeError) as error:
            raise ValueError(f"{self.classifier}: {error}") from error
        if classifier is None or not is_classifier(classifier):
            raise ValueError(f"{self.classifier} is not a scikit-learn classifier, such as sklearn.svm.SVC")
        is_unseeded = classifier.get_params().get("random_state", 0) is None
        return classifier.set_params(random_state=seed) if is_unseeded else classifier

    def _fit_pipeline(self, features: Samples, training_set: TrainingSet, mask: NDArray[np.bool_]) -> Pipeline:
        classifier = self._create_classifier(training_set.seed)
        pipeline = make_pipeline(StandardScaler(), classifier)
        fit_parameters = {}
        # Sample weights on top of `class_weight` would balance the classes twice.
        if has_fit_parameter(classifier, "sample_weight") and "class_weight" not in self.parameters:
            fit_parameters[f"{pipeline.steps[-1][0]}__sample_weight"] = training_set.weights[mask]
        try:
            return pipeline.fit(features[mask], training_set.labels[mask].astype(int), **fit_parameters)
        except (ValueError, TypeError) as error:
            raise SobervoiceError(f"{self.classifier} cannot be fitted ({error}); check its parameters.") from error


@dataclass(frozen=True)
class EstimatorModel:
    """A fitted scikit-learn pipeline, which exists in memory only."""

    kind: ClassVar[str] = "sklearn"

    features: Mapping[str, FeatureSet]
    feature_range: FeatureRange
    pipeline: Pipeline

    def predict(self, audio: CachedAudio) -> ModelOutputs:
        """Return the raw score and the out-of-distribution score for the segment `audio`."""
        features = concatenate_features(list(self.features.values()), audio)
        ood_score = float(self.feature_range.compute_ood_scores(features))
        return build_outputs(_compute_raw_scores(self.pipeline, features[None]), ood_score)

    def save(self, directory: Path) -> NoReturn:
        """Raise `SobervoiceError`, because this model has no stored form."""
        raise SobervoiceError(_STUDY_ONLY_MESSAGE)

    @classmethod
    def load(cls, directory: Path, settings: Mapping[str, Any]) -> NoReturn:
        """Raise `SobervoiceError`, because this model has no stored form."""
        raise SobervoiceError(_STUDY_ONLY_MESSAGE)


def _compute_raw_scores(pipeline: Pipeline, features: Samples) -> Floats:
    if hasattr(pipeline, "decision_function"):
        return np.asarray(pipeline.decision_function(features), float)
    if hasattr(pipeline, "predict_proba"):
        probabilities = pipeline.predict_proba(features)[:, 1]
    else:
        probabilities = pipeline.predict(features)
    return np.asarray(logit(np.clip(probabilities, 1 - _MAX_PROBABILITY, _MAX_PROBABILITY)), float)
