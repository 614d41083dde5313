"""Build the ONNX graph of the channel artifact measures: python -m scripts.build_artifacts.

The library and exported detectors run this same graph. Each `add_` function takes and returns tensor names. The
constants were chosen on the demo's voices and the training speakers; `python -m benchmarks.channel_faults` checks them.
"""

import numpy as np
from onnx import TensorProto
from scipy import signal

from sobervoice.audio.artifacts import CORRECTED_INPUTS, GRAPH_PATH, ChannelArtifacts
from sobervoice.audio.samples import RATE_HZ, Floats
from sobervoice.exporter.composition import GraphComposer

POWER_FLOOR = 1e-12  # The waveform is first scaled to a peak of 1.
MAX_SAMPLE_COUNT = 60 * RATE_HZ  # This bounds memory. Only whole clips are ever longer.
BLOCK_SAMPLES = 1280  # Every frame length at 16 kHz divides this, so the waveform is trimmed only once.

ENERGY_FRAME_SAMPLES = 40  # 2.5 ms
EDGE_FRAMES, HOLE_FRAMES, MAX_HOLE_FRAMES = 2, 3, 50
MIN_HOLE_DEPTH_DB = 33  # A stop consonant closes more slowly, and its voice bar and the room fill the closure.
MAX_EDGE_DEPTH_DB = 16  # Both edges lie this close to the loud speech. A noise gate switches further down.

DECIMATION = 4
LOW_RATE_HZ = RATE_HZ // DECIMATION
CEPSTRUM_SIZE = 8192
ECHO_BAND_HZ = (150, 1700)
ECHO_DELAYS_S = (0.025, 0.5)  # A shorter delay could be a pitch period.

HOP_SAMPLES = 160  # 40 ms at the low rate. A frame is two hops, which resolves harmonics 50 Hz apart.
MAX_STATIONARITY = 0.92  # Speech has about 0.3, and a tone 10 dB above white noise at least 0.93.
BIN_HZ = np.arange(120, 1500, 12.5)
PITCHES_HZ = 45 * 2 ** (np.arange(120) / 48)
MAX_DEEP_FRAME_HZ = 120
MIN_DEEP_SHARE = 0.75
CROSSFADE_HZ = (80, 90)  # The autocorrelation pitch replaces the network's below this range, and blends within it.

IMAGE_FRAME_SAMPLES = 256
IMAGE_BINS = np.arange(30, 62)  # 1,875 to 3,810 Hz
MAX_IMAGE_FRAME_COUNT = 64
MIN_IMAGE_CORRELATION = 0.33
TELEPHONE_BANDWIDTH_HZ = 4000.0

node = GraphComposer()


def add_frames(row: str, length: int) -> str:
    """Add the consecutive whole frames `(frame_count, length)` of `row` `(1, sample_count)`."""
    sample_count = node("Mul", node("Div", node("Shape", row, start=1), length), length)
    return node("Reshape", node("Slice", row, [0], sample_count, [1]), [-1, length])


def add_slice(values: str, start: int, stop: int | None, axis: int = 0) -> str:
    """Add `values[start:stop]` along `axis`."""
    return node("Slice", values, [start], [2**31 if stop is None else stop], [axis])


def add_total(values: str) -> str:
    """Add the sum of all `values`, of shape `(1,)`."""
    return node("Reshape", node("ReduceSum", values), [1])


def add_ratio(numerator: str, denominator: str) -> str:
    """Add `numerator / denominator`, which is 0 if both are."""
    return node("Div", numerator, node("Add", denominator, 1e-30))


def add_mask(comparison: str, left: str, right: str | float) -> str:
    """Add the ONNX `comparison` of `left` with `right`, as 0 or 1."""
    return node("Cast", node(comparison, left, right), to=TensorProto.FLOAT)


def add_power(frames: str, length: int, cycles_per_sample: Floats) -> str:
    """Add the power of `frames` `(frame_count, length)` under a Hann window, at each of `cycles_per_sample`."""
    # ONNX Runtime folds these tables into constants when it loads the graph, so the file stays small.
    angles = node("Mul", np.arange(length, dtype=float)[:, None], 2 * np.pi * cycles_per_sample)
    window = np.hanning(length)[:, None] / length
    real, imaginary = (node("MatMul", frames, node("Mul", node(wave, angles), window)) for wave in ("Cos", "Sin"))
    return node("Add", node("Mul", real, real), node("Mul", imaginary, imaginary))


def add_dropout_rate(waveform: str) -> str:
    """Add the number of holes per second: abrupt falls from loud speech that an abrupt rise soon follows."""
    frames = node("Reshape", waveform, [-1, ENERGY_FRAME_SAMPLES])
    energy = node("Reshape", node("ReduceSumSquare", frames, [1]), [1, 1, -1])
    edge, hole = (node("AveragePool", energy, kernel_shape=[length]) for length in (EDGE_FRAMES, HOLE_FRAMES))
    # The mean of the energy weighted by itself is the level of the loud speech.
    loud = node("Mul", add_ratio(add_total(node("Mul", hole, hole)), add_total(hole)), 10 ** (-MAX_EDGE_DEPTH_DB / 10))

    def add_steps(edges: str, holes: str) -> str:
        floor = node("Max", loud, node("Mul", holes, 10 ** (MIN_HOLE_DEPTH_DB / 10)))
        return add_mask("Greater", edges, floor)

    # One frame is skipped between an edge and a hole, since it may hold part of each.
    falls = add_steps(add_slice(edge, 0, -HOLE_FRAMES - 1, 2), add_slice(hole, EDGE_FRAMES + 1, None, 2))
    rises = add_steps(add_slice(edge, HOLE_FRAMES + 1, None, 2), add_slice(hole, 0, -EDGE_FRAMES - 1, 2))
    rises_soon = node(
        "MaxPool", node("Pad", rises, [0, 0, 0, 0, 0, MAX_HOLE_FRAMES - 1]), kernel_shape=[MAX_HOLE_FRAMES]
    )
    holes = node("Mul", falls, rises_soon)
    hole_count = add_total(node("Relu", node("Sub", add_slice(holes, 1, None, 2), add_slice(holes, 0, -1, 2))))
    duration_s = node("Div", node("Cast", node("Shape", waveform, start=1), to=TensorProto.FLOAT), float(RATE_HZ))
    return node("Div", hole_count, node("Max", duration_s, 2.0))  # One event in a short segment is no evidence.


def add_decimation(waveform: str) -> str:
    """Add `waveform` at `LOW_RATE_HZ`, of shape `(1, sample_count)`."""
    # As a product of blocks, which ONNX Runtime runs faster than a convolution of one channel.
    taps = signal.firwin(33, ECHO_BAND_HZ[1], fs=RATE_HZ)
    matrix = np.stack([np.roll(np.pad(taps, (0, 31)), shift) for shift in range(0, 32, DECIMATION)], axis=1)
    blocks = node("Reshape", waveform, [-1, 32])
    first = add_slice(node("MatMul", blocks, matrix[:32]), 0, -1)
    second = add_slice(node("MatMul", blocks, matrix[32:]), 1, None)
    return node("Reshape", node("Add", first, second), [1, -1])


def add_fourier_transform(real: str) -> tuple[str, str]:
    """Add the real and imaginary parts of the DFT of `CEPSTRUM_SIZE` real values, each of shape `(64, 128)`.

    It is one Cooley-Tukey step as matrix products, which ONNX Runtime runs several times faster than its DFT operator.
    """

    def add_waves(row_count: int, column_count: int, size: int) -> tuple[str, str]:
        turns = node("Mod", node("Mul", np.arange(row_count)[:, None], np.arange(column_count)), size)
        angles = node("Mul", node("Cast", turns, to=TensorProto.FLOAT), -2 * np.pi / size)
        return node("Cos", angles), node("Sin", angles)

    def add_product(operator: str, left: tuple[str, str], right: tuple[str, str]) -> tuple[str, str]:
        return (
            node("Sub", node(operator, left[0], right[0]), node(operator, left[1], right[1])),
            node("Add", node(operator, left[0], right[1]), node(operator, left[1], right[0])),
        )

    columns = node("Transpose", node("Reshape", real, [128, 64]))
    cosines, sines = add_waves(128, 128, 128)
    inner = node("MatMul", columns, cosines), node("MatMul", columns, sines)
    return add_product("MatMul", add_waves(64, 64, 64), add_product("Mul", inner, add_waves(64, 128, CEPSTRUM_SIZE)))


def add_echo_gain(low_waveform: str) -> str:
    """Add the highest peak of the cepstrum's envelope, which for one reflection is its gain."""
    # Summing consecutive blocks keeps an echo as a circular one, so the cost does not grow with the duration.
    padded = node("Pad", low_waveform, [0, 0, 0, CEPSTRUM_SIZE - 1])
    real, imaginary = add_fourier_transform(node("ReduceSum", add_frames(padded, CEPSTRUM_SIZE), [0]))
    log_power = node(
        "Log", node("Add", node("Add", node("Mul", real, real), node("Mul", imaginary, imaginary)), POWER_FLOOR)
    )
    start, stop = (round(hz * CEPSTRUM_SIZE / LOW_RATE_HZ) for hz in ECHO_BAND_HZ)
    band = add_slice(node("Reshape", log_power, [-1]), start, stop)
    band = node("Div", node("Sub", band, node("ReduceMean", band)), float(stop - start))
    # One-sided, the band gives an analytic cepstrum, whose magnitude also finds a delay between two samples.
    real, imaginary = add_fourier_transform(node("Pad", band, [0, CEPSTRUM_SIZE - (stop - start)]))
    power = node("Reshape", node("Add", node("Mul", real, real), node("Mul", imaginary, imaginary)), [-1])
    first, last = (round(delay_s * LOW_RATE_HZ) for delay_s in ECHO_DELAYS_S)
    return node("Sqrt", node("ReduceMax", add_slice(power, first, last + 1)))


def add_low_band_power(low_waveform: str) -> str:
    """Add the power `(frame_count, len(BIN_HZ))` in frames of 80 ms every 40 ms."""
    hops = add_frames(low_waveform, HOP_SAMPLES)
    frames = node("Concat", add_slice(hops, 0, -1), add_slice(hops, 1, None), axis=1)
    return add_power(frames, 2 * HOP_SAMPLES, BIN_HZ / LOW_RATE_HZ)


def add_stationarity(power: str) -> str:
    """Add the mean cosine similarity of pre-emphasised spectra two hops apart, weighted by their amplitudes."""
    emphasised = node("Mul", power, (BIN_HZ / BIN_HZ[0]) ** 2)
    amplitudes = node("Sqrt", node("ReduceL2", emphasised, [1]))
    scaled = add_ratio(emphasised, amplitudes)
    similarity, weight = (
        add_total(node("Mul", add_slice(values, 0, -2), add_slice(values, 2, None))) for values in (scaled, amplitudes)
    )
    return add_ratio(similarity, weight)


def add_f0_hz(power: str, pitch_hz: str) -> str:
    """Add `pitch_hz`, replaced by the mean autocorrelation pitch if nearly all voiced frames are deep."""
    magnitudes = node("Sqrt", power)
    loudness = node("ReduceSum", magnitudes, [1])
    # The window's own autocorrelation falls with the lag, which favours a pitch over its subharmonics.
    comb = node("Cos", node("Mul", BIN_HZ[:, None], 2 * np.pi / PITCHES_HZ))
    correlation = add_ratio(node("MatMul", magnitudes, comb), loudness)
    frame_hz = node("Gather", PITCHES_HZ, node("ArgMax", correlation, axis=1))
    voicing = node("Relu", node("Sub", node("ReduceMax", correlation, [1]), 0.2))
    weights = node("Mul", voicing, node("Sqrt", loudness))
    deep_weights = node("Mul", weights, add_mask("Less", frame_hz, float(MAX_DEEP_FRAME_HZ)))
    deep_hz = node(
        "Exp", add_ratio(add_total(node("Mul", deep_weights, node("Log", frame_hz))), add_total(deep_weights))
    )
    is_deep = add_mask("Greater", add_ratio(add_total(deep_weights), add_total(weights)), MIN_DEEP_SHARE)
    low_hz, high_hz = map(float, CROSSFADE_HZ)
    blend = node("Clip", node("Div", node("Sub", high_hz, deep_hz), high_hz - low_hz), 0.0, 1.0)
    return node("Add", pitch_hz, node("Mul", node("Mul", blend, is_deep), node("Sub", deep_hz, pitch_hz)))


def add_true_bandwidth_hz(waveform: str, bandwidth_hz: str) -> str:
    """Add `bandwidth_hz`, limited to 4 kHz if the fine structure of the spectrum is mirrored about 4 kHz."""
    frames = node("Reshape", waveform, [-1, IMAGE_FRAME_SAMPLES])
    frame_count = node("Shape", frames, end=1)
    frames = node(
        "Slice", frames, [0], frame_count, [0], node("Add", node("Div", frame_count, MAX_IMAGE_FRAME_COUNT), 1)
    )
    cycles_per_sample = IMAGE_BINS / IMAGE_FRAME_SAMPLES
    powers = [add_power(frames, IMAGE_FRAME_SAMPLES, cycles) for cycles in (cycles_per_sample, 0.5 - cycles_per_sample)]
    loudness = node("Sqrt", node("ReduceSum", powers[0], [1]))
    is_loud = add_mask("Greater", loudness, node("Mul", node("ReduceMean", loudness), 0.5))
    details = []
    for power in powers:
        log_power = node("Log", node("Add", power, POWER_FLOOR))
        details.append(
            node("Mul", is_loud, node("Sub", add_slice(log_power, 1, None, 1), add_slice(log_power, 0, -1, 1)))
        )
    norms = node("Mul", node("ReduceL2", details[0]), node("ReduceL2", details[1]))
    correlation = add_ratio(add_total(node("Mul", *details)), node("Reshape", norms, [1]))
    is_mirrored = node("Greater", correlation, MIN_IMAGE_CORRELATION)
    return node("Where", is_mirrored, node("Min", bandwidth_hz, TELEPHONE_BANDWIDTH_HZ), bandwidth_hz)


def main() -> None:
    """Build the graph and overwrite the shipped file."""
    waveform = node.add_input("waveform", [1, "samples"])
    speech_s, bandwidth_hz, pitch_hz = (node.add_input(name, [1]) for name in CORRECTED_INPUTS)
    block_count = node("Div", node("Min", node("Shape", waveform, start=1), MAX_SAMPLE_COUNT), BLOCK_SAMPLES)
    waveform = node("Slice", waveform, [0], node("Mul", block_count, BLOCK_SAMPLES), [1])
    waveform = node("Sub", waveform, node("ReduceMean", waveform))
    peak = node("Max", node("ReduceMax", waveform), node("Neg", node("ReduceMin", waveform)), 1e-30)
    waveform = node("Mul", waveform, node("Reciprocal", peak))
    low_waveform = add_decimation(waveform)
    power = add_low_band_power(low_waveform)
    outputs = (
        add_dropout_rate(waveform),
        add_echo_gain(low_waveform),
        node("Mul", speech_s, add_mask("LessOrEqual", add_stationarity(power), MAX_STATIONARITY)),
        add_true_bandwidth_hz(waveform, bandwidth_hz),
        add_f0_hz(power, pitch_hz),
    )
    GRAPH_PATH.write_bytes(node.serialize_model("artifacts", dict(zip(ChannelArtifacts._fields, outputs, strict=True))))


if __name__ == "__main__":
    main()
