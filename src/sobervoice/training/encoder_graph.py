"""Convert the encoders that only transformers can load, such as the wav2vec2 family, to quantized ONNX."""

from typing import TYPE_CHECKING

from sobervoice.audio.samples import RATE_HZ
from sobervoice.errors import require_extra
from sobervoice.io.files import create_scratch_directory

if TYPE_CHECKING:
    from onnx import ModelProto


def export_encoder(model_name: str, layer_count: int) -> tuple[ModelProto, int]:
    """Return the ONNX model of the first `layer_count` layers of `model_name`, and their width.

    The model maps (chunk_count, sample_count) to one output of shape (chunk_count, frame_count, width) per layer.
    """
    require_extra(
        "neural", f"No Whisper model with a model.safetensors was found at {model_name}, and any other encoder"
    )
    import onnx
    import torch
    from onnxruntime.quantization import QuantType, quantize_dynamic

    from sobervoice.features.graph_builder import OPSET
    from sobervoice.training.encoders import load_encoder
    from sobervoice.training.onnx_export import export_module, suppress_log_warnings

    encoder = load_encoder(model_name, layer_count)
    model = export_module(
        encoder,
        (torch.zeros(2, RATE_HZ),),
        input_names=["pieces"],
        dynamic_shapes=({0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC},),
        opset_version=OPSET,
    )
    del model.graph.value_info[:]
    with suppress_log_warnings(), create_scratch_directory() as scratch_directory:
        path = scratch_directory / "encoder.onnx"
        # `reduce_range` gives 7-bit weights, as in `features.whisper`.
        quantize_dynamic(model, path, ["MatMul"], per_channel=True, reduce_range=True, weight_type=QuantType.QInt8)
        return onnx.load(path), encoder.width
