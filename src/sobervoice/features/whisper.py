"""Build the spectrogram and first layers of Whisper's encoder (Radford et al., 2022) as ONNX nodes."""

import math
import re
from collections.abc import Callable, Mapping

import numpy as np
from onnx import TensorProto

from sobervoice.audio.samples import RATE_HZ, Floats, Samples
from sobervoice.errors import SobervoiceError
from sobervoice.features.checkpoint import WHISPER_BASE, WHISPER_TINY, Checkpoint
from sobervoice.features.graph_builder import GraphBuilder
from sobervoice.features.mel import build_slaney_filters

WINDOW_SAMPLES, HOP_SAMPLES = 400, 160
BIN_HZ = np.fft.rfftfreq(WINDOW_SAMPLES, 1 / RATE_HZ)
SIZE_KEYS = ("d_model", "encoder_attention_heads", "encoder_layers")  # Keys of config.json.

type Weights = Mapping[str, Samples]

_SHA256 = {  # Of the selected weights, by checkpoint and layer count.
    (Checkpoint.from_name(WHISPER_TINY), 0): "0950214dc2cf763bf609fceed49ecb00f3b02228082591fe00ee39a4e82cc3df",
    (Checkpoint.from_name(WHISPER_BASE), 4): "2b294cf7c50dfae2dd72a502eb23ab856f14ac01133b136e8d718133cd8c6900",
}
_LAYER_MODULES = ("self_attn_layer_norm", "final_layer_norm", "fc1", "fc2")
_MAX_QUANTIZED_WEIGHT = 64  # Seven bits cannot saturate on CPUs without VNNI, so all CPUs give the same values.
_HADAMARD_BLOCK_SIZE = 32


def read_weights(checkpoint: Checkpoint, layer_count: int) -> Weights:
    """Read the convolutions and the first `layer_count` layers, from a whole model or an encoder alone."""
    layer_modules = [*_LAYER_MODULES, *(f"self_attn.{projection}_proj" for projection in ("q", "k", "v", "out"))]
    modules = ["conv1", "conv2", *(f"layers.{index}.{part}" for index in range(layer_count) for part in layer_modules)]
    required_names = {f"{module}.{kind}" for module in modules for kind in ("weight", "bias")}
    required_names = {name for name in required_names if not name.endswith("k_proj.bias")}
    required_names |= {"embed_positions.weight"} if layer_count else set()

    def select_tensor(stored_name: str) -> str | None:
        name = re.sub(r"^(model\.)?encoder\.", "", stored_name)
        return name if name in required_names else None

    weights = checkpoint.read_tensors(select_tensor, _SHA256.get((checkpoint, layer_count)))
    require_weights(checkpoint.name, sorted(required_names - set(weights)))
    return weights


def require_weights(model: str, missing_names: list[str]) -> None:
    """Raise `SobervoiceError` if `model` lacks any weights, whose names are `missing_names`."""
    if missing_names:
        raise SobervoiceError(
            f"The encoder {model} lacks {len(missing_names)} of its weights, such as {missing_names[0]}; "
            "save the whole model with save_pretrained()."
        )


def build_mel_filters(band_count: int) -> Floats:
    """Return Whisper's mel filterbank, of shape `(band_count, bins)`."""
    return build_slaney_filters(BIN_HZ, band_count)


def build_fourier_basis() -> Floats:
    """Return the real and imaginary parts of the Hann-windowed DFT, of shape `(2, bins, WINDOW_SAMPLES)`."""
    basis = np.fft.rfft(np.diag(np.hanning(WINDOW_SAMPLES + 1)[:-1])).T
    return np.stack([basis.real, basis.imag])


def add_band_power(node: GraphBuilder, chunks: str, filters: Floats) -> str:
    """Add nodes from `chunks (chunks, samples)` to the power in each of `filters`, `(chunks, bands, frames)`."""
    # The DFT is a convolution here, since ONNX Runtime's STFT is slow at a size that is not a power of two.
    used_bins = filters.any(axis=0)
    fourier = build_fourier_basis()[:, used_bins].reshape(-1, 1, WINDOW_SAMPLES)
    spectrum = node("Conv", node("Unsqueeze", chunks, [1]), fourier, strides=[HOP_SAMPLES])
    return node("MatMul", np.tile(filters[:, used_bins], 2), node("Mul", spectrum, spectrum))


def add_log10(node: GraphBuilder, power: str) -> str:
    """Add nodes for the base-10 logarithm of `power`."""
    return node("Mul", node("Log", power), 1 / np.log(10))


def add_convolutions(node: GraphBuilder, log_mel: str, weights: Weights) -> list[str]:
    """Add both convolutions, on `log_mel (chunks, bands, frames)` in bels.

    Returns:
        The names of their outputs, of shapes `(chunks, width, frames)` and `(chunks, width, frames / 2)`.
    """
    activations = [node("Add", node("Mul", log_mel, 0.25), 1.0)]
    for name, stride in (("conv1", 1), ("conv2", 2)):
        kernel, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
        activations.append(node("Gelu", node("Conv", activations[-1], kernel, bias, pads=[1, 1], strides=[stride])))
    return activations[1:]


def add_hidden_states(
    node: GraphBuilder, chunks: str, weights: Weights, layer_count: int, head_count: int
) -> list[str]:
    """Add the encoder, on unpadded `chunks (chunks, samples)` of at most 30 s.

    Returns:
        The names of the outputs of the first `layer_count` layers, each of shape `(chunks, frames, width)`.
    """
    power = add_band_power(node, chunks, build_mel_filters(weights["conv1.weight"].shape[1]))
    log_mel = add_log10(node, node("Max", power, 1e-10))
    log_mel = node("Max", log_mel, node("Sub", node("ReduceMax", log_mel, [1, 2]), 8.0))
    hidden = node("Transpose", add_convolutions(node, log_mel, weights)[-1], perm=[0, 2, 1])
    positions = node("Slice", weights["embed_positions.weight"], [0], node("Shape", hidden, start=1, end=2))
    states = [node("Add", hidden, positions)]
    for index in range(layer_count):
        layer_weights = {name.removeprefix(f"layers.{index}."): value for name, value in weights.items()}
        states.append(_add_transformer_layer(node, states[-1], layer_weights, head_count))
    return states[1:]


def _add_transformer_layer(node: GraphBuilder, hidden: str, weights: Weights, head_count: int) -> str:
    def get_parameters(name: str) -> tuple[Samples, Samples]:
        weight = weights[f"{name}.weight"]
        return weight, weights.get(f"{name}.bias", np.zeros(len(weight), np.float32))

    width = len(weights["fc2.bias"])
    project_normalized = _quantize_input(
        node, node("LayerNormalization", hidden, *get_parameters("self_attn_layer_norm")), width
    )
    query, key, value = (
        node(
            "Transpose",
            node("Reshape", project_normalized(*get_parameters(name)), [0, 0, head_count, -1]),
            perm=permutation,
        )
        for name, permutation in (
            ("self_attn.q_proj", [0, 2, 1, 3]),
            ("self_attn.k_proj", [0, 2, 3, 1]),
            ("self_attn.v_proj", [0, 2, 1, 3]),
        )
    )
    attention = node("Softmax", node("Mul", node("MatMul", query, key), (width / head_count) ** -0.5))
    attended = node("Reshape", node("Transpose", node("MatMul", attention, value), perm=[0, 2, 1, 3]), [0, 0, width])
    hidden = node("Add", hidden, _quantize_input(node, attended, width)(*get_parameters("self_attn.out_proj")))
    project_normalized = _quantize_input(
        node, node("LayerNormalization", hidden, *get_parameters("final_layer_norm")), width
    )
    project_inner = _quantize_input(
        node, node("Gelu", project_normalized(*get_parameters("fc1"))), len(weights["fc1.bias"])
    )
    return node("Add", hidden, project_inner(*get_parameters("fc2")))


def _quantize_input(node: GraphBuilder, frames: str, width: int) -> Callable[[Samples, Samples], str]:
    """Return a function that adds an 8-bit linear layer on `frames`, given a weight `(outputs, width)` and a bias.

    Outlier units and frames would leave the others only a few quantization levels, and two runtimes would then round
    differently enough to change a score. So a Hadamard rotation spreads the units, and each frame is scaled.
    """
    block_size = math.gcd(width, _HADAMARD_BLOCK_SIZE)
    rotation = (-1.0) ** np.bitwise_count(np.arange(block_size)[:, None] & np.arange(block_size)) / np.sqrt(block_size)
    rotated = node(
        "Reshape", node("MatMul", node("Reshape", frames, [-1, block_size]), rotation), node("Shape", frames)
    )
    peak = node("Max", node("ReduceMax", node("Abs", rotated), [-1]), 1e-6)
    normalized = node("Div", rotated, peak)

    def add_linear_layer(weight: Samples, bias: Samples) -> str:
        rotated_weight = (weight.reshape(-1, block_size) @ rotation).reshape(weight.shape)
        weight_scale = np.maximum(np.abs(rotated_weight).max(axis=1), 1e-12) / _MAX_QUANTIZED_WEIGHT
        quantized, input_scale, zero_point = node.add_multi_output_node(3, "DynamicQuantizeLinear", normalized)
        product = node(
            "MatMulInteger", quantized, np.round(rotated_weight.T / weight_scale).astype(np.int8), zero_point
        )
        scaled = node("Mul", node("Cast", product, to=TensorProto.FLOAT), node("Mul", input_scale, weight_scale))
        return node("Add", node("Mul", scaled, peak), bias)

    return add_linear_layer
