"""A linear model on the features of a segment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import safetensors.numpy

from sobervoice.audio.samples import Floats, Samples
from sobervoice.errors import SavedFileError
from sobervoice.features.cached_audio import CachedAudio, FeatureSet, concatenate_features
from sobervoice.features.encoder import Encoder
from sobervoice.features.sets import create_feature_set
from sobervoice.models.feature_range import FeatureRange
from sobervoice.models.protocol import ModelOutputs

OUTPUT_NAMES = ("raw", "bac")

_WEIGHTS_FILE = "weights.safetensors"
_ENCODER_FILE = "encoder.onnx"


@dataclass(frozen=True)
class LinearModel:
    """The model `(features - centre) @ weights + bias`.

    Attributes:
        features: The feature sets, whose values are concatenated in this order.
        feature_range: The range of the features in training.
        clip_to_range: Whether the features are first clipped to `feature_range`.
        centre: The training mean, of shape (feature_count,).
        weights: Of shape (feature_count, output_count), for the first `output_count` of `OUTPUT_NAMES`.
        bias: Of shape (output_count,).
    """

    kind: ClassVar[str] = "linear"

    features: Mapping[str, FeatureSet]
    feature_range: FeatureRange
    clip_to_range: bool
    centre: Samples
    weights: Samples
    bias: Samples

    def predict(self, audio: CachedAudio) -> ModelOutputs:
        """Return the outputs and the out-of-distribution score for the segment `audio`."""
        features = concatenate_features(list(self.features.values()), audio)
        inputs = np.clip(features, *self.feature_range) if self.clip_to_range else features
        values = np.einsum("i,ij->j", inputs - self.centre, self.weights, dtype=np.float64) + self.bias
        return build_outputs(values, float(self.feature_range.compute_ood_scores(features)))

    def save(self, directory: Path) -> dict[str, Any]:
        """Write the weights and any encoder into `directory`, and return the settings."""
        tensors = {
            "centre": self.centre,
            "weights": self.weights,
            "bias": self.bias,
            "low": self.feature_range.low,
            "high": self.feature_range.high,
        }
        content = safetensors.numpy.save({name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()})
        (directory / _WEIGHTS_FILE).write_bytes(content)
        if isinstance(encoder := self.features.get("encoder"), Encoder):
            (directory / _ENCODER_FILE).write_bytes(encoder.graph.content)
        feature_keys = {name: feature_set.key for name, feature_set in self.features.items()}
        return {"features": feature_keys, "clipped": self.clip_to_range}

    @classmethod
    def load(cls, directory: Path, settings: Mapping[str, Any]) -> Self:
        """Read the model from the `directory` and `settings` of an earlier `save`."""
        features = {
            name: Encoder.from_graph(directory / _ENCODER_FILE) if name == "encoder" else create_feature_set(name)
            for name in settings["features"]
        }
        for name, feature_set in features.items():
            if feature_set.key != settings["features"][name]:
                raise SavedFileError(
                    f"{directory}: made with other {name} features than this release's; train it again."
                )
        tensors = safetensors.numpy.load_file(directory / _WEIGHTS_FILE)
        return cls(
            features=features,
            feature_range=FeatureRange(tensors["low"], tensors["high"]),
            clip_to_range=bool(settings["clipped"]),
            centre=tensors["centre"],
            weights=tensors["weights"],
            bias=tensors["bias"],
        )


def build_outputs(values: Floats | Sequence[float], ood_score: float) -> ModelOutputs:
    """Return `values` under the first of `OUTPUT_NAMES`, and `ood_score` under "ood"."""
    return dict(zip(OUTPUT_NAMES, map(float, values), strict=False), ood=ood_score)
