"""A trained neural network, stored as one ONNX graph from waveform to score."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from sobervoice.audio.samples import Samples
from sobervoice.errors import SavedFileError
from sobervoice.features.cached_audio import CachedAudio, FeatureSet
from sobervoice.features.front_end import apply_front_end
from sobervoice.io.onnx_session import OnnxGraph
from sobervoice.models.protocol import ModelOutputs
from sobervoice.models.traits import TraitEncoder

GRAPH_FILE = "network.onnx"


class NetworkMetadata(BaseModel):
    """The settings that are stored with the graph. Field names, or their aliases, are keys in detector.json.

    Attributes:
        uses_voice_front_end: Whether the input is the output of `apply_front_end`, and not the unprocessed clip.
        window_s: The duration of the windows that the graph scores.
        pooling: How the graph reduces the window scores: "max" or "mean".
        traits: The encoder of the graph's `traits` input.
        has_graded_bac: Whether the corpus had graded blood alcohol, which is then estimated from the score.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", validate_by_name=True, serialize_by_alias=True)

    uses_voice_front_end: bool = Field(validation_alias="hears_voice", serialization_alias="hears_voice")
    window_s: float
    pooling: str
    traits: TraitEncoder
    has_graded_bac: bool = Field(validation_alias="graded", serialization_alias="graded")


@dataclass(frozen=True)
class NetworkModel:
    """A network that runs in ONNX Runtime."""

    kind: ClassVar[str] = "network"

    graph: OnnxGraph
    metadata: NetworkMetadata

    @property
    def features(self) -> Mapping[str, FeatureSet]:
        """An empty mapping, because the graph takes the waveform."""
        return {}

    def predict(self, audio: CachedAudio) -> ModelOutputs:
        """Return the logit for the segment `audio` as "raw" and, with graded blood alcohol, also as "bac"."""
        (logits,) = self.graph.session.run(["raw"], self._build_inputs(audio))
        return dict.fromkeys(("raw", "bac") if self.metadata.has_graded_bac else ("raw",), float(logits[0]))

    def save(self, directory: Path) -> dict[str, Any]:
        """Write the graph into `directory`, and return the settings."""
        (directory / GRAPH_FILE).write_bytes(self.graph.content)
        return self.metadata.model_dump(mode="json")

    @classmethod
    def load(cls, directory: Path, settings: Mapping[str, Any]) -> Self:
        """Read the model from the `directory` and `settings` of an earlier `save`."""
        if not (directory / GRAPH_FILE).is_file():
            raise SavedFileError(f"{directory}: {GRAPH_FILE} is missing; copy the whole directory, or train again.")
        try:
            return cls(OnnxGraph.read_file(directory / GRAPH_FILE), NetworkMetadata.model_validate(settings))
        except ValidationError as error:
            raise SavedFileError(f"{directory}: the network's settings are damaged; train again.") from error

    def _build_inputs(self, audio: CachedAudio) -> dict[str, Samples]:
        waveform = apply_front_end(audio) if self.metadata.uses_voice_front_end else audio.samples
        inputs = {"waveform": waveform[None]}
        if self.metadata.traits.size:
            inputs["traits"] = self.metadata.traits.encode(audio.traits)[None]
        return inputs
