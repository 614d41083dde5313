"""Build the ONNX graph of `features/front_end.py`: python -m scripts.build_front_end.

The library and exported detectors run this same graph.
"""

import numpy as np
import onnx
from onnx import numpy_helper

from sobervoice.audio.samples import RATE_HZ
from sobervoice.features.front_end import GRAPH_PATH

MARGIN_SAMPLES = RATE_HZ // 10
BAND_HZ = (200.0, 7000.0)  # Below this band is road rumble; above it, resamplers and codecs differ.
TARGET_RMS = 0.05
NOISE_FLOOR_DB = -35.0  # This masks the quantization noise of a quiet 16-bit recording.
HALF_TAP_COUNT = 320
BLOCK_SAMPLES = 64  # The filter runs as a matrix product on blocks of this many samples.
NOISE_PERIOD_SAMPLES = 2 * RATE_HZ

GRAPH_TEXT = f"""
<ir_version: 10, opset_import: ["": 20]>
front_end (float[1, samples] waveform, int64[1] first, int64[1] last) => (float[1, length] voice)
<
    int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] back = {{-1}}, int64[1] end = {{{2**62}}},
    int64[1] margin = {{{MARGIN_SAMPLES}}}, int64[1] half = {{{HALF_TAP_COUNT}}},
    int64[1] block = {{{BLOCK_SAMPLES}}},
    int64[1] period = {{{NOISE_PERIOD_SAMPLES}}}, int64[1] before_last = {{-2}},
    int64[1] mirror_end = {{{-2 - HALF_TAP_COUNT}}},
    int64[3] blocks_shape = {{1, -1, {BLOCK_SAMPLES}}}, int64[2] row_shape = {{1, -1}},
    float two = {{2}}, float tiny = {{1e-12}}, float rms = {{{TARGET_RMS}}}
> {{
    size = Shape<start = 1>(waveform)
    wanted_start = Sub(first, margin)
    wanted_stop = Add(last, margin)
    start = Max(wanted_start, zero)
    stop = Min(wanted_stop, size)
    kept = Slice(waveform, start, stop, one)
    kept_size = Sub(stop, start)

    # Odd reflection keeps the value and slope at both ends, so that rumble causes no filter transient.
    head = Slice(kept, zero, one, one)
    tail = Slice(kept, back, end, one)
    head_mirror = Slice(kept, half, zero, one, back)
    tail_mirror = Slice(kept, before_last, mirror_end, one, back)
    head_twice = Mul(head, two)
    tail_twice = Mul(tail, two)
    before = Sub(head_twice, head_mirror)
    after = Sub(tail_twice, tail_mirror)
    extended = Concat<axis = 1>(before, kept, after)
    negated = Neg(kept_size)
    filling = Mod(negated, block)
    block_pads = Concat<axis = 0>(zero, zero, zero, filling)
    whole_blocks = Pad(extended, block_pads)
    blocks = Reshape(whole_blocks, blocks_shape)
    channels = Transpose<perm = [0, 2, 1]>(blocks)
    products = Conv(channels, taps)
    filtered_blocks = Transpose<perm = [0, 2, 1]>(products)
    filtered_row = Reshape(filtered_blocks, row_shape)
    filtered = Slice(filtered_row, zero, kept_size, one)

    # Pad to the full margins where the recording starts or ends with speech.
    lead = Sub(start, wanted_start)
    trail = Sub(wanted_stop, stop)
    margin_pads = Concat<axis = 0>(zero, lead, zero, trail)
    padded = Pad(filtered, margin_pads)
    squares = Mul(padded, padded)
    power = ReduceMean(squares)
    level = Sqrt(power)
    safe_level = Add(level, tiny)
    gain = Div(rms, safe_level)
    levelled = Mul(padded, gain)

    # Align the noise to the loudest sample, so that it does not depend on the detected speech onset.
    length = Shape<start = 1>(padded)
    loudest = ArgMax<axis = 1, keepdims = 0>(squares)
    negated_loudest = Neg(loudest)
    noise_start = Mod(negated_loudest, period)
    noise_stop = Add(noise_start, length)
    whole_periods = Div(noise_stop, period)
    periods = Add(whole_periods, one)
    repeated = Tile(floor, periods)
    noise = Slice(repeated, noise_start, noise_stop, zero)
    voice = Add(levelled, noise)
}}
"""


def design_block_filter() -> np.ndarray:
    """Return a windowed-sinc band-pass as block convolution weights `(output sample, input sample, block)`."""
    lags = np.arange(-HALF_TAP_COUNT, HALF_TAP_COUNT + 1)
    low, high = (np.sinc(2 * hz / RATE_HZ * lags) * np.kaiser(len(lags), 8.0) for hz in BAND_HZ)
    taps = np.pad(high / high.sum() - low / low.sum(), BLOCK_SAMPLES)
    output_index, input_index, block_index = np.indices(
        (BLOCK_SAMPLES, BLOCK_SAMPLES, 2 * HALF_TAP_COUNT // BLOCK_SAMPLES + 1)
    )
    return taps[BLOCK_SAMPLES + block_index * BLOCK_SAMPLES + input_index - output_index]


def generate_noise_floor() -> np.ndarray:
    """Return one period of fixed uniform white noise, `NOISE_FLOOR_DB` relative to `TARGET_RMS`."""
    uniform = np.random.PCG64(0).random_raw(NOISE_PERIOD_SAMPLES) / 2.0**63 - 1
    return uniform * np.sqrt(3) * TARGET_RMS * 10 ** (NOISE_FLOOR_DB / 20)


def main() -> None:
    """Build the graph and overwrite the shipped file."""
    model = onnx.parser.parse_model(GRAPH_TEXT)
    for name, values in (("taps", design_block_filter()), ("floor", generate_noise_floor())):
        model.graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), name))
    onnx.checker.check_model(model)
    onnx.save(model, GRAPH_PATH)


if __name__ == "__main__":
    main()
