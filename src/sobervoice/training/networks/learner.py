"""The learner of recipes whose `model.kind` is `network`. Importing it does not load PyTorch."""

from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Literal

from pydantic import Field, field_validator

from sobervoice.errors import require_extra
from sobervoice.parallel import ComputeConfig
from sobervoice.training.networks.front_ends import LOG_MEL, LOG_MEL_AND_SPECTRAL
from sobervoice.training.networks.settings import LoopSettings
from sobervoice.training.protocol import FitResult, TrainingSet

if TYPE_CHECKING:
    from sobervoice.training.networks.network import Network
    from sobervoice.training.networks.store import SignalStore

# The `Backbone` of each architecture, as an import path relative to this package.
ARCHITECTURES = {
    "convnet": "convnet:Convnet",
    "lstm": "lstm:Lstm",
    "bi-lstm": "lstm:BidirectionalLstm",
    "gru": "gru:BidirectionalGru",
    "conv-lstm": "conv_lstm:ConvLstm",
    "autoencoder": "autoencoder:Autoencoder",
    "vae": "vae:VariationalAutoencoder",
    "disentangled-vae": "disentangled_vae:DisentangledVae",
}


class NetworkLearner(LoopSettings):
    """A network on the log-mel spectrogram.

    Attributes:
        architecture: A key of `ARCHITECTURES`.
        width: The number of filters in a convolution; a recurrent layer has twice as many units.
        scale: The input normalization.
        spectral: Whether to add centroid, roll-off, bandwidth, zero-crossing rate, chroma and MFCCs as side inputs.
        augment: The kind of SpecAugment.
        augmented: The classes that are augmented. With "minority", the augmentation can leak the label.
    """

    architecture: str = "convnet"
    width: int = Field(64, ge=4, le=512)
    scale: Literal["standard", "min-max"] = "standard"
    spectral: bool = False
    augment: Literal["none", "mask", "warp"] = "mask"
    augmented: Literal["both", "minority"] = "both"

    @field_validator("architecture")
    @classmethod
    def _validate_architecture(cls, name: str) -> str:
        if name not in ARCHITECTURES:
            raise ValueError(f"choose from: {', '.join(ARCHITECTURES)}")
        return name

    def fit(self, training_set: TrainingSet, compute: ComputeConfig, scratch_directory: Path) -> FitResult:
        """Train the network on the train groups of `training_set`, and score the dev group."""
        require_extra("neural", "Training a network")
        from sobervoice.training.networks.fitting import fit_network

        front_end = LOG_MEL_AND_SPECTRAL if self.spectral else LOG_MEL
        augmented = None if self.augment == "none" else self.augmented
        return fit_network(
            self.build_network, self, front_end, training_set, compute, scratch_directory, augmented=augmented
        )

    def build_network(self, store: SignalStore, frame_count: int, trait_size: int) -> Network:
        """Return an untrained network for windows of `frame_count` frames, normalized to the signals in `store`."""
        from sobervoice.training.networks.augment import AUGMENTATIONS
        from sobervoice.training.networks.mel_network import MelNetwork, fit_input_normalization

        backbone = resolve_name(f"{__package__}.{ARCHITECTURES[self.architecture]}")(self.width, frame_count)
        offset, scale = fit_input_normalization(store, self.scale)
        return MelNetwork(backbone, offset, scale, trait_size, AUGMENTATIONS.get(self.augment))
