import numpy as np

from sobervoice.features.graph_builder import GraphBuilder
from sobervoice.features.whisper import _quantize_input
from sobervoice.io.onnx_session import create_session


def test_quantization_is_accurate_despite_outlier_units_and_frames():
    rng = np.random.default_rng(0)
    frames, weight, bias = (rng.normal(size=shape).astype(np.float32) for shape in ((50, 64), (8, 64), 8))
    frames[:, 3] *= 10
    frames[0] *= 100
    node = GraphBuilder()
    product = _quantize_input(node, node("Reshape", "waveform", [1, -1, 64]), 64)(weight, bias)
    session = create_session(node.build_model(product, "product", [1, 50, 8]).SerializeToString(), "product")
    (actual,), expected = session.run(None, {"waveform": frames.reshape(1, -1)})[0], frames @ weight.T + bias
    assert np.std(actual[1:] - expected[1:]) < 0.02 * expected[1:].std()
