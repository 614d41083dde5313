"""Build the ONNX graph of the signal quality measures: python -m scripts.build_channel.

The library and exported detectors run this same graph. Each `add_` function takes and returns tensor names.
"""

import numpy as np
from onnx import TensorProto

from sobervoice.audio.quality import FRAME_SAMPLES, GRAPH_PATH, SignalQuality
from sobervoice.audio.samples import RATE_HZ
from sobervoice.exporter.composition import GraphComposer

BAND_HZ = 250
BIN_COUNT, BAND_COUNT = FRAME_SAMPLES // 2, RATE_HZ // 2 // BAND_HZ
MAX_FRAME_COUNT = 128
MIN_RELATIVE_BAND_POWER = 10 ** (-27 / 10)  # A band is present if it has this fraction of the power near 2.5 kHz.
MASKED_POWER_FRACTION = 0.1  # Stationary noise can mask speech of up to this fraction of its power.
CLIPPING_THRESHOLD = 0.9  # A fraction of the peak, since resampling and codecs add ripple to clipped samples.

node = GraphComposer()


def add_power_spectra(waveform: str) -> str:
    """Add the power spectra `(frame_count, BIN_COUNT)` of evenly spaced frames of `waveform`, without its DC offset."""
    frame_count = node("Div", node("Shape", waveform, start=1), FRAME_SAMPLES)
    frames = node(
        "Reshape", node("Slice", waveform, [0], node("Mul", frame_count, FRAME_SAMPLES), [1]), [-1, FRAME_SAMPLES]
    )
    frames = node("Slice", frames, [0], frame_count, [0], node("Add", node("Div", frame_count, MAX_FRAME_COUNT), 1))
    windowed = node("Mul", node("Sub", frames, node("ReduceMean", frames)), np.hanning(FRAME_SAMPLES) / FRAME_SAMPLES)
    # ONNX Runtime folds these tables into constants when it loads the graph, so the file stays small.
    phase_indices = node("Mod", node("Mul", np.arange(FRAME_SAMPLES)[:, None], np.arange(BIN_COUNT)), FRAME_SAMPLES)
    angles = node("Mul", node("Cast", phase_indices, to=TensorProto.FLOAT), 2 * np.pi / FRAME_SAMPLES)
    real, imaginary = (node("MatMul", windowed, node(operator, angles)) for operator in ("Cos", "Sin"))
    return node("Add", node("Mul", real, real), node("Mul", imaginary, imaginary))


def add_percentile(values: str, percent: int) -> str:
    """Add the `percent` percentile of `values` along the first axis, keeping that axis."""
    rank = node("Div", node("Mul", node("Sub", node("Shape", values, end=1), 1), percent), 100)
    lowest = node.add_multi_output_node(2, "TopK", values, node("Add", rank, 1), axis=0, largest=0, sorted=0)[0]
    return node("ReduceMax", lowest, [0])


def add_band_reduction(reduction: str, values: str, start: int, stop: int) -> str:
    """Add the ONNX `reduction` over columns `start` to `stop` (exclusive) of `values`."""
    return node(reduction, node("Slice", values, [start], [stop], [1]), [1], keepdims=0)


def add_bandwidth_hz(bands: str) -> str:
    """Add the upper edge in Hz of the highest of `bands` that carries speech."""
    mean = node("ReduceMean", bands, [0])
    nonstationary = node(
        "Max", node("Sub", mean, node("Mul", add_percentile(bands, 50), 1.2)), node("Mul", mean, MASKED_POWER_FRACTION)
    )
    reference = node(
        "Max",
        add_band_reduction("ReduceMean", nonstationary, 8, 13),
        node("Mul", add_band_reduction("ReduceMean", nonstationary, 3, 8), 1e-3),
    )
    is_present = node("GreaterOrEqual", nonstationary, node("Mul", reference, MIN_RELATIVE_BAND_POWER))
    upper_edges_hz = node("Where", is_present, BAND_HZ * np.arange(1.0, BAND_COUNT + 1), float(BAND_HZ))
    return add_band_reduction("ReduceMax", upper_edges_hz, 0, BAND_COUNT)


def add_rumble_db(power: str, bands: str) -> str:
    """Add the ratio in dB of the stationary power below 100 Hz to the peak speech power."""
    rumble, voice = (
        add_percentile(add_band_reduction("ReduceSum", power, 0, 3), 10),
        add_percentile(add_band_reduction("ReduceSum", bands, 1, 14), 95),
    )
    ratio = node("Add", node("Div", rumble, node("Add", voice, 1e-30)), 1e-9)
    return node("Mul", node("Log", ratio), 10 / np.log(10))


def add_clipped_fraction(waveform: str) -> str:
    """Add the estimated fraction of clipped samples in `waveform`.

    Unclipped audio has fewer samples in the top amplitude bin than in the bin below it, so the excess is clipping.
    """
    magnitudes = node("Abs", waveform)
    peak = node("ReduceMax", magnitudes)
    masks = (
        node("Greater", magnitudes, node("Mul", peak, fraction))
        for fraction in (CLIPPING_THRESHOLD, 2 * CLIPPING_THRESHOLD - 1)
    )
    top_fraction, top_two_fraction = (
        node("ReduceMean", node("Cast", mask, to=TensorProto.FLOAT), [1], keepdims=0) for mask in masks
    )
    return node("Relu", node("Sub", node("Mul", top_fraction, 2.0), top_two_fraction))


def main() -> None:
    """Build the graph and overwrite the shipped file."""
    waveform = node.add_input("waveform", [1, "samples"])
    power = add_power_spectra(waveform)
    bands = node("MatMul", power, np.repeat(np.eye(BAND_COUNT), BIN_COUNT // BAND_COUNT, axis=0))
    outputs = add_bandwidth_hz(bands), add_rumble_db(power, bands), add_clipped_fraction(waveform)
    GRAPH_PATH.write_bytes(node.serialize_model("channel", dict(zip(SignalQuality._fields, outputs, strict=True))))


if __name__ == "__main__":
    main()
