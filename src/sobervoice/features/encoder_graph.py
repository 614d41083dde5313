"""Build a pretrained encoder as one ONNX graph, from a waveform to each layer's mean and standard deviation."""

from collections.abc import Callable
from contextlib import nullcontext, suppress

import numpy as np
from onnx import ModelProto

from sobervoice.audio.samples import RATE_HZ
from sobervoice.errors import SobervoiceError
from sobervoice.features import whisper
from sobervoice.features.checkpoint import Checkpoint, MissingFileError
from sobervoice.features.graph_builder import GraphBuilder

# Given a model's name and a layer count, returns a graph from `(chunks, samples)` to each layer's
# `(chunks, frames, width)`, and that width.
type Exporter = Callable[[str, int], tuple[ModelProto, int]]

_CHUNK_S = 8  # Attention's cost is quadratic in a chunk's length.


def build_encoder_graph(checkpoint: Checkpoint, layer_count: int, export: Exporter | None) -> ModelProto:
    """Return the 8-bit graph from `waveform (1, samples)` to `pooled (layers, 2, width)`.

    Args:
        checkpoint: The pretrained model.
        layer_count: The maximum number of layers.
        export: Converts any model other than Whisper in one safetensors file.
    """
    node = GraphBuilder()
    chunks = _add_equal_chunks(node)
    with suppress(MissingFileError) if export else nullcontext():
        config = checkpoint.read_config()
        if config.get("model_type") == "whisper":
            try:
                width, head_count, depth = (int(config[key]) for key in whisper.SIZE_KEYS)
            except (KeyError, TypeError, ValueError) as error:
                raise SobervoiceError(f"config.json of {checkpoint.name} must give {whisper.SIZE_KEYS}.") from error
            weights = whisper.read_weights(checkpoint, min(layer_count, depth))
            return _build_pooled_model(
                node, whisper.add_hidden_states(node, chunks, weights, min(layer_count, depth), head_count), width
            )
    if export is None:
        raise SobervoiceError(f"{checkpoint.name} is not a Whisper model; name it in a recipe, as `encoder`.")
    exported_model, width = export(checkpoint.model, layer_count)
    return _build_pooled_model(node, node.include_model(exported_model, chunks), width)


def _add_equal_chunks(node: GraphBuilder) -> str:
    sample_count = node("Shape", "waveform", start=1)
    chunk_count = node("Add", node("Div", sample_count, [_CHUNK_S * RATE_HZ]), [1])
    chunk_length = node("Div", sample_count, chunk_count)
    trimmed = node("Slice", "waveform", [0], node("Mul", chunk_count, chunk_length), [1])
    return node("Reshape", trimmed, node("Concat", chunk_count, chunk_length, axis=0))


def _build_pooled_model(node: GraphBuilder, hidden_states: list[str], width: int) -> ModelProto:
    """Pool each layer over time. Frames are standardized first, or a few would dominate."""
    pooled = []
    for hidden in hidden_states:
        frames = node("LayerNormalization", hidden, np.ones(width))
        mean = node("ReduceMean", frames, [0, 1])
        centred = node("Sub", frames, mean)
        std = node("Sqrt", node("ReduceMean", node("Mul", centred, centred), [0, 1]))
        pooled.append(node("Concat", mean, std, axis=1))
    return node.build_model(node("Concat", *pooled, axis=0), "pooled", [len(hidden_states), 2, width])
