"""The interface that every kind of model implements."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

from sobervoice.features.cached_audio import CachedAudio, FeatureSet

# "raw" is the uncalibrated score, higher for the positive class. A model may add "ood" (the out-of-distribution
# score) and "bac" (an uncalibrated estimate of blood alcohol).
type ModelOutputs = dict[str, float]


class Model(Protocol):
    """A model that scores audio without PyTorch.

    It is pickled for every worker task, so it must hold large weights in an `OnnxGraph`.
    """

    kind: ClassVar[str]

    @property
    def features(self) -> Mapping[str, FeatureSet]:
        """The feature sets that `predict` reads, by name; empty if it needs the waveform."""

    def predict(self, audio: CachedAudio) -> ModelOutputs:
        """Return the outputs for the segment `audio`."""

    def save(self, directory: Path) -> dict[str, Any]:
        """Write safetensors or ONNX files into `directory`, and return the JSON-serializable settings."""

    @classmethod
    def load(cls, directory: Path, settings: Mapping[str, Any]) -> Self:
        """Read the model from the `directory` and `settings` of an earlier `save`."""
