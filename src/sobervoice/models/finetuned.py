"""A linear model on a frozen encoder, plus a fine-tuned copy of the encoder that corrects its score."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from sobervoice.features.cached_audio import CachedAudio, FeatureSet
from sobervoice.models.linear import LinearModel
from sobervoice.models.network import NetworkModel
from sobervoice.models.protocol import ModelOutputs


@dataclass(frozen=True)
class FinetunedModel:
    """A model whose `raw` is the logit `slope * frozen + offset + correction`; other outputs come from `frozen`."""

    kind: ClassVar[str] = "finetuned"

    frozen: LinearModel
    slope: float
    offset: float
    correction: NetworkModel

    @property
    def features(self) -> Mapping[str, FeatureSet]:
        """An empty mapping, because `correction` needs the waveform."""
        return {}

    def predict(self, audio: CachedAudio) -> ModelOutputs:
        """Return the corrected outputs for the segment `audio`."""
        return self.combine_outputs(self.frozen.predict(audio), self.correction.predict(audio))

    def combine_outputs(self, frozen: ModelOutputs, correction: ModelOutputs) -> ModelOutputs:
        """Return the outputs `frozen`, with `raw` replaced by the corrected logit."""
        return frozen | {"raw": self.slope * frozen["raw"] + self.offset + correction["raw"]}

    def save(self, directory: Path) -> dict[str, Any]:
        """Write both models into `directory`, and return their settings."""
        return {
            "frozen": self.frozen.save(directory),
            "correction": self.correction.save(directory),
            "slope": self.slope,
            "offset": self.offset,
        }

    @classmethod
    def load(cls, directory: Path, settings: Mapping[str, Any]) -> Self:
        """Read the model from the `directory` and `settings` of an earlier `save`."""
        frozen = LinearModel.load(directory, settings["frozen"])
        correction = NetworkModel.load(directory, settings["correction"])
        return cls(frozen, float(settings["slope"]), float(settings["offset"]), correction)
