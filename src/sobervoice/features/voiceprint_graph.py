"""Build the speaker embedding's ONNX graph: an equalized spectrogram, Whisper's convolutions and a projection."""

import numpy as np
from onnx import ModelProto

from sobervoice.audio.samples import RATE_HZ
from sobervoice.features import whisper
from sobervoice.features.checkpoint import WHISPER_TINY, Checkpoint
from sobervoice.features.graph_builder import GraphBuilder

_BAND_COUNT = 80
_PASS_BAND_HZ = (60, 180, 5800, 6200)  # Road noise is below it; microphones and codecs differ most above it.
_FITTED_BANDS = slice(8, 70)  # 330 Hz to 5.4 kHz.
_SPEECH_SPECTRUM = (0.57, -1.49, -3.35)  # In bels: a parabola over those bands, mapped to [-1, 1].
_POWER_FLOOR = 1e-5  # 27 dB below their mean.
_MAX_NOISE_RATIO = 10.0  # Relative to speech in the same band.
_NOISE_FRAMES = 9
_NOISE_GROUP_COUNT = 4
_MIN_SAMPLE_COUNT = RATE_HZ // 4

QUALITY_MEASURE_COUNT = _NOISE_GROUP_COUNT + 2  # The noise ratios, a duration term and a constant.
RELIABILITY_RANGE = (0.26, 0.95)


def build_statistics_graph() -> ModelProto:
    """Return the graph from `waveform (1, samples)` to the projection's input: pooled statistics, then quality."""
    node = GraphBuilder()
    return node.build_model(node("Concat", *_add_statistics(node), axis=0), "statistics", ["values"])


def build_voiceprint_graph(head: whisper.Weights) -> ModelProto:
    """Return the graph from `waveform (1, samples)` to `voiceprint`. scripts/train_voiceprint.py fits `head`."""
    node = GraphBuilder()
    pooled, quality = _add_statistics(node)
    projected = node("MatMul", node("Sub", pooled, head["centre"]), head["projection"])
    direction = node("Div", projected, node("ReduceL2", projected))
    terms = node("Mul", node("Concat", pooled, quality, axis=0), head["reliability"])
    reliability = node("Clip", node("ReduceSum", terms), *RELIABILITY_RANGE)
    padding = node("Sqrt", node("Sub", 1.0, node("Mul", reliability, reliability)))
    voiceprint = node("Concat", node("Mul", direction, reliability), padding, axis=0)
    return node.build_model(voiceprint, "voiceprint", [head["projection"].shape[1] + 1])


def _add_statistics(node: GraphBuilder) -> tuple[str, str]:
    power = _add_band_power(node)
    mean = node("ReduceMean", power, [2])
    # Minimum statistics: a band's minimum underestimates its stationary noise.
    minimum = node("ReduceMin", node("AveragePool", power, kernel_shape=[_NOISE_FRAMES], strides=[2]), [2])
    noise = node("Min", node("Mul", minimum, 2.5), node("Mul", mean, 0.8))
    equalized = node("Mul", power, _add_equalizer(node, node("Sub", mean, noise), noise))
    log_mel = whisper.add_log10(node, node("Add", equalized, _POWER_FLOOR))
    first_layer, second_layer = whisper.add_convolutions(
        node, log_mel, whisper.read_weights(Checkpoint.from_name(WHISPER_TINY), layer_count=0)
    )
    frames = node("Concat", node("Slice", first_layer, [0], [2**62], [2], [2]), second_layer, axis=1)

    activity = _add_activity(node, node("Div", power, mean))
    total = node("ReduceSum", activity)
    weights = node("Reshape", node("Div", activity, total), [-1, 1])
    pooled_mean = node("MatMul", frames, weights)
    centred = node("Sub", frames, pooled_mean)
    std = node("Sqrt", node("MatMul", node("Mul", centred, centred), weights))

    noise_ratio = node("Reshape", node("Sqrt", node("Div", noise, mean)), [_NOISE_GROUP_COUNT, -1])
    inverse_root_duration = node("Reshape", node("Pow", total, -0.5), [1])
    quality = node("Concat", node("ReduceMean", noise_ratio, [1], keepdims=0), inverse_root_duration, [1.0], axis=0)
    return node("Reshape", node("Concat", pooled_mean, std, axis=1), [-1]), quality


def _add_band_power(node: GraphBuilder) -> str:
    """Add the strictly positive, level-independent mel power, of shape `(1, bands, frames)`."""
    padding_count = node("Max", node("Sub", [_MIN_SAMPLE_COUNT], node("Shape", "waveform", start=1)), [0])
    waveform = node("Pad", "waveform", node("Concat", [0, 0, 0], padding_count, axis=0))
    normalized = node("Div", waveform, node("Add", node("ReduceMax", node("Abs", waveform)), 1e-20))
    filters = whisper.build_mel_filters(_BAND_COUNT) * (
        (_PASS_BAND_HZ[0] < whisper.BIN_HZ) & (_PASS_BAND_HZ[-1] > whisper.BIN_HZ)
    )
    return node("Add", whisper.add_band_power(node, normalized, filters), 1e-13)


def _add_equalizer(node: GraphBuilder, speech: str, noise: str) -> str:
    """Add gains that normalize spectral level, tilt and curvature, which vary more by microphone than by speaker."""
    position = np.interp(np.arange(_BAND_COUNT), (_FITTED_BANDS.start, _FITTED_BANDS.stop - 1), (-1, 1))
    smoother = np.vander(position, 3) @ np.linalg.pinv(np.vander(position[_FITTED_BANDS], 3))
    fitted = node("Slice", speech, [_FITTED_BANDS.start], [_FITTED_BANDS.stop], [1])
    fitted = node("Add", fitted, node("Mul", node("ReduceMean", fitted), 1e-4))
    flattening = node("Exp", node("MatMul", -smoother, node("Log", fitted)))
    centres_hz = np.average(
        np.tile(whisper.BIN_HZ, (_BAND_COUNT, 1)), axis=1, weights=whisper.build_mel_filters(_BAND_COUNT)
    )
    target_spectrum = (
        10 ** np.polyval(_SPEECH_SPECTRUM, position) * np.interp(centres_hz, _PASS_BAND_HZ, (0, 1, 1, 0)) ** 2
    )
    return node("Mul", node("Min", flattening, node("Div", _MAX_NOISE_RATIO, noise)), target_spectrum[:, None])


def _add_activity(node: GraphBuilder, relative_power: str) -> str:
    """Add pooling weights of shape `(1, 1, frames / 2)`, near 0 in pauses and near 1 in speech."""
    fitted = node("Slice", relative_power, [_FITTED_BANDS.start], [_FITTED_BANDS.stop], [1])
    level = node("ReduceMean", node("Log", node("Add", node("Mul", fitted, 3.0), 1.0)), [1])
    level = node("AveragePool", level, kernel_shape=[3], pads=[1, 1], strides=[2])
    excess_level = node("Add", node("Sub", level, node("ReduceMin", level)), 1e-6)
    return node("Div", excess_level, node("Add", excess_level, node("Mul", node("ReduceMean", excess_level), 0.5)))
