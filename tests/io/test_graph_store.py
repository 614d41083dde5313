import errno
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from sobervoice.errors import SobervoiceError
from sobervoice.features import voiceprint
from sobervoice.features.graph_builder import GraphBuilder
from sobervoice.io.graph_store import GraphSignature, ensure_graph

FLOAT_WEIGHTS = np.r_[0, np.random.default_rng(0).normal(size=2000)]
INT8_WEIGHTS = np.random.default_rng(0).integers(-64, 65, 8000, np.int8)


def build_graph(float_weights=FLOAT_WEIGHTS, int8_weights=INT8_WEIGHTS):
    node = GraphBuilder()
    return node.build_model(node("Add", node("Mul", "waveform", float_weights), int8_weights), "output", [1, "samples"])


def build_offline():
    raise SobervoiceError("Cannot download it.")


def corrupt_file(path, position, byte_count=1000):
    content = bytearray(path.read_bytes())
    offset = int(position * (len(content) - byte_count))
    content[offset : offset + byte_count] = bytes(byte_count)
    path.write_bytes(content)


CONTENT, SIGNATURE = build_graph().SerializeToString(), GraphSignature.compute(build_graph())


def test_concurrent_callers_build_a_graph_once(tmp_path, monkeypatch):
    monkeypatch.setenv("SOBERVOICE_MODELS", str(tmp_path / "models"))
    builds = []

    def build_slowly():
        builds.append(time.sleep(0.05))
        return build_graph()

    with ThreadPoolExecutor(4) as executor:
        paths = set(executor.map(lambda _: ensure_graph("graph", build_slowly), range(4)))
    assert paths == {tmp_path / "models/graph.onnx"}
    assert len(builds) == 1


@pytest.mark.parametrize("position", [0, 0.3, 0.7, 1])
@pytest.mark.parametrize(("has_checksum", "signature"), [(True, None), (True, SIGNATURE), (False, SIGNATURE)])
def test_a_corrupt_graph_is_rebuilt_or_else_reported(tmp_path, position, has_checksum, signature):
    path = ensure_graph("graph", build_graph, tmp_path, signature)
    if not has_checksum:
        path.with_suffix(".xxh128").unlink()
    corrupt_file(path, position)
    with pytest.raises(SobervoiceError, match=r"graph\.onnx is corrupt.*Cannot download it\.$"):
        ensure_graph("graph", build_offline, tmp_path, signature)
    assert ensure_graph("graph", build_graph, tmp_path, signature).read_bytes() == CONTENT
    assert ensure_graph("graph", build_offline, tmp_path) == path


def test_a_graph_without_a_checksum_is_verified_offline_despite_rounding(tmp_path):
    rounding = np.random.default_rng(1).choice([-1, 0, 1], len(INT8_WEIGHTS), p=[0.02, 0.96, 0.02]).astype(np.int8)
    path = tmp_path / "graph.onnx"
    onnx.save(build_graph(FLOAT_WEIGHTS + 1e-17, INT8_WEIGHTS + rounding), path)
    with pytest.raises(SobervoiceError, match="unverifiable"):
        ensure_graph("graph", build_offline, tmp_path)
    assert ensure_graph("graph", build_offline, tmp_path, SIGNATURE) == path
    assert ensure_graph("graph", build_offline, tmp_path) == path  # The checksum file now exists.


def test_a_read_only_directory_serves_an_intact_graph_and_reports_a_corrupt_one(tmp_path, monkeypatch):
    def deny_write(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    (path := tmp_path / "graph.onnx").write_bytes(CONTENT)
    monkeypatch.setattr("filelock.FileLock.acquire", deny_write)  # Permission bits would not stop root.
    assert ensure_graph("graph", build_graph, tmp_path, SIGNATURE) == path
    corrupt_file(path, 0.5)
    with pytest.raises(SobervoiceError, match=r"is corrupt.*Read-only file system"):
        ensure_graph("graph", build_graph, tmp_path, SIGNATURE)


def test_the_speaker_model_has_its_pinned_signature_until_it_is_corrupted(tmp_path):
    content = voiceprint.ensure_voiceprint_graph().read_bytes()
    (path := tmp_path / "copy.onnx").write_bytes(content)
    assert voiceprint.GRAPH_SIGNATURE.matches_file(path)
    for position in (0.2, 0.5, 0.9):
        path.write_bytes(content)
        corrupt_file(path, position, 4000)
        assert not voiceprint.GRAPH_SIGNATURE.matches_file(path)
