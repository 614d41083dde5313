"""Check that a loaded detector keeps its weights when its directory changes."""

import pickle
import shutil
import tarfile
from pathlib import Path

import onnx
import pytest

from sobervoice import Detector
from sobervoice.errors import SavedFileError
from sobervoice.io.onnx_session import _get_graph_session


def negate_weights(detector_directory):
    (path,) = detector_directory.glob("*.onnx")
    model = onnx.load(path)
    bodies = [attribute.g for node in model.graph.node for attribute in node.attribute if attribute.HasField("g")]
    for weights in (tensor for graph in bodies or [model.graph] for tensor in graph.initializer):
        if weights.data_type == onnx.TensorProto.FLOAT and len(weights.dims) > 1:
            weights.raw_data = (-onnx.numpy_helper.to_array(weights)).tobytes()
    onnx.save(model, path)


@pytest.fixture(params=["convnet", "encoder"])
def detector_directory(request, tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "detection/stored/1/graphs.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / request.param


def unpickle_without_session_cache(pickled):
    _get_graph_session.cache_clear()
    return pickle.loads(pickled)


@pytest.mark.parametrize("change", [negate_weights, shutil.rmtree])
def test_a_loaded_detector_keeps_its_weights_or_raises(detector_directory, change, voice01, tmp_path):
    clip, detector = voice01[3][0], Detector.load(detector_directory)
    pickled_before_change = pickle.dumps(detector)
    assert len(pickled_before_change) < 100_000
    score = unpickle_without_session_cache(pickled_before_change).detect(clip).score
    change(detector_directory)
    with pytest.raises(SavedFileError, match="replaced or deleted while it was in use"):
        unpickle_without_session_cache(pickled_before_change).detect(clip)
    assert detector.detect(clip).score == score
    assert unpickle_without_session_cache(pickle.dumps(detector)).detect(clip).score == score
    detector.save(tmp_path / "copy")
    assert Detector.load(tmp_path / "copy").detect(clip).score == score
