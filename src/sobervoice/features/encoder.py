"""Extract pooled layers of a frozen pretrained speech encoder, without PyTorch."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from sobervoice.audio.samples import RATE_HZ, Samples
from sobervoice.features.cached_audio import CachedAudio
from sobervoice.features.checkpoint import WHISPER_BASE, Checkpoint
from sobervoice.features.front_end import VERSION, apply_front_end
from sobervoice.io.digests import hash_values
from sobervoice.io.graph_store import GraphSignature, ensure_graph
from sobervoice.io.onnx_session import OnnxGraph

if TYPE_CHECKING:
    from onnx import ModelProto

    from sobervoice.features.encoder_graph import Exporter

DEFAULT_ENCODER = WHISPER_BASE
DEFAULT_LAYER_COUNT = 4  # Later layers encode the words more than the manner of speaking.
# `GraphSignature.compute` of the default graph. It changes with _GRAPH_VERSION.
DEFAULT_GRAPH_SIGNATURE = GraphSignature("91acc297815ffa05fcaf798bf54085ed", int8_energy=4_145_019_301)

_GRAPH_VERSION = 3
_MAX_CHUNK_S = 96  # Bounds memory. Any clip that `detect` processes whole is shorter.


@dataclass(frozen=True)
class Encoder:
    """The feature set of each encoder unit's mean and standard deviation over time."""

    graph: OnnxGraph

    @classmethod
    def from_graph(cls, graph: Path) -> Self:
        """Load the encoder from the ONNX file at `graph`."""
        return cls(OnnxGraph.read_file(graph))

    @property
    def key(self) -> str:
        """The cache key of these features."""
        return f"encoder/{self.graph.digest}/{VERSION}"

    @property
    def names(self) -> list[str]:
        """The feature names, in order."""
        layer_count, _, width = self.graph.session.get_outputs()[0].shape
        return [
            f"layer{layer + 1}_unit{unit}__{statistic}"
            for layer in range(layer_count)
            for statistic in ("mean", "deviation")
            for unit in range(width)
        ]

    def extract_features(self, sound: CachedAudio) -> Samples:
        """Return the float32 features of `sound`, in the order of `names`."""
        waveform = apply_front_end(sound)
        chunks = np.array_split(waveform, 1 + len(waveform) // (_MAX_CHUNK_S * RATE_HZ))
        pooled = np.array([self.graph.session.run(None, {"waveform": chunk[None]})[0] for chunk in chunks], np.float64)
        means, stds = pooled[:, :, 0], pooled[:, :, 1]
        statistics = means.mean(axis=0), np.sqrt(np.square(stds).mean(axis=0) + means.var(axis=0))
        return np.stack(statistics, axis=1).astype(np.float32).ravel()


def load_pretrained_encoder(
    model: str = DEFAULT_ENCODER, layer_count: int = DEFAULT_LAYER_COUNT, export: Exporter | None = None
) -> Encoder:
    """Load the first layers of a pretrained encoder. Its graph is built once and stored.

    Args:
        model: A directory, or `owner/name` or `owner/name@revision` on the Hugging Face hub.
        layer_count: The maximum number of layers.
        export: Converts any model other than Whisper in one safetensors file.
    """
    return Encoder.from_graph(ensure_encoder_graph(model, layer_count, export))


def ensure_encoder_graph(
    model: str = DEFAULT_ENCODER,
    layer_count: int = DEFAULT_LAYER_COUNT,
    export: Exporter | None = None,
    directory: Path | None = None,
) -> Path:
    """Return the path of the verified graph for `load_pretrained_encoder`, in `directory` or the default one."""
    checkpoint = Checkpoint.from_name(model)

    def build_graph() -> ModelProto:
        from sobervoice.features.encoder_graph import build_encoder_graph

        return build_encoder_graph(checkpoint, layer_count, export)

    is_default = (checkpoint, layer_count) == (Checkpoint.from_name(DEFAULT_ENCODER), DEFAULT_LAYER_COUNT)
    name = f"encoder-{hash_values(_GRAPH_VERSION, checkpoint.key, layer_count)[:16]}"
    return ensure_graph(name, build_graph, directory, DEFAULT_GRAPH_SIGNATURE if is_default else None)
