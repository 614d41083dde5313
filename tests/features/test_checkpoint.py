import hashlib
import re
import socket
import time

import numpy as np
import pytest
from safetensors.numpy import save

from sobervoice.errors import SobervoiceError
from sobervoice.features.checkpoint import WHISPER_BASE, WHISPER_TINY, Checkpoint, MissingFileError
from sobervoice.features.whisper import read_weights
from tests.mock_hub import serve_hub

TENSORS = {
    "conv1.bias": np.arange(3, dtype=np.float32),
    "conv1.weight": np.arange(6, dtype=np.float16).reshape(2, 3),
    "decoder": np.arange(600_000, dtype=np.float32),
}


def select_convolutions(name):
    return name if name.startswith("conv") else None


def select_decoder(name):
    return name if name == "decoder" else None


@pytest.fixture
def hub(monkeypatch):
    with serve_hub(save(TENSORS)) as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_TOKEN", "unused")  # It takes precedence over the developer's stored token.
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        monkeypatch.setattr(time, "sleep", lambda _: None)
        yield hub


@pytest.mark.parametrize("supports_ranges", [True, False])
def test_only_the_selected_tensors_are_downloaded(hub, supports_ranges):
    hub.supports_ranges = supports_ranges
    tensors = Checkpoint.from_name("someone/model").read_tensors(select_convolutions)
    np.testing.assert_equal(tensors, {name: value for name, value in TENSORS.items() if select_convolutions(name)})
    assert (sum(byte_count for *_, byte_count in hub.downloads) < 1000) == supports_ranges


@pytest.mark.parametrize(
    ("model", "revision"), [(WHISPER_TINY, "[0-9a-f]{40}"), (WHISPER_BASE, "[0-9a-f]{40}"), ("a/b@v2", "v2")]
)
def test_models_are_downloaded_at_a_pinned_revision(hub, model, revision):
    Checkpoint.from_name(model).read_tensors(select_convolutions)
    assert hub.downloads
    assert all(re.fullmatch(f"/[^@]+/resolve/{revision}/model.safetensors", path) for path, *_ in hub.downloads)


@pytest.mark.parametrize("route", ["revision", "tree", "resolve"])
def test_every_request_is_retried_silently(hub, route, capfd):
    hub.faults[route] = [503, "cut", 429]
    np.testing.assert_equal(Checkpoint.from_name("a/b").read_tensors(select_decoder), {"decoder": TENSORS["decoder"]})
    assert hub.faults[route] == []
    assert capfd.readouterr() == ("", "")


def test_an_interrupted_download_resumes_at_the_failed_block(hub):
    hub.faults["resolve"] = [None, None, None, "cut"]  # The header's size, the header, and two blocks.
    np.testing.assert_equal(Checkpoint.from_name("a/b").read_tensors(select_decoder), {"decoder": TENSORS["decoder"]})
    offsets = [offset for _, offset, _ in hub.downloads[2:]]
    assert np.diff(offsets).tolist() == [2**20, 0, 2**20]


@pytest.mark.parametrize("route", ["revision", "resolve"])
@pytest.mark.parametrize(("fault", "cause"), [("cut", "closed connection"), (503, "503")])
def test_a_persistent_failure_is_reported_as_a_download_error(hub, route, fault, cause):
    hub.faults[route] = [fault] * 20
    with pytest.raises(SobervoiceError, match=rf"^Cannot download openai/whisper-tiny.*{cause}.*MODELS to it\.$"):
        read_weights(Checkpoint.from_name(WHISPER_TINY), 0)


def test_a_refused_connection_fails_without_waiting(hub, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda _: pytest.fail("the download waited for a retry"))
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{unlistening.getsockname()[1]}")
        with pytest.raises(SobervoiceError, match="Cannot download"):
            Checkpoint.from_name(WHISPER_TINY).read_config()


def test_a_timeout_of_decades_does_not_overflow(hub, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    assert Checkpoint.from_name("a/b").read_tensors(select_convolutions)


def test_a_private_model_is_read_with_hf_token(hub, monkeypatch):
    hub.required_token = "secret"
    with pytest.raises(MissingFileError, match="HF_TOKEN"):
        Checkpoint.from_name("a/b").read_tensors(select_convolutions)
    monkeypatch.setenv("HF_TOKEN", "secret")
    assert Checkpoint.from_name("a/b").read_tensors(select_convolutions)


def test_weights_with_the_wrong_digest_are_rejected(hub):
    expected = hashlib.sha256(TENSORS["conv1.bias"].tobytes() + TENSORS["conv1.weight"].tobytes()).hexdigest()
    assert Checkpoint.from_name("a/b").read_tensors(select_convolutions, expected)
    for model, layer_count in ((WHISPER_TINY, 0), (WHISPER_BASE, 4)):
        with pytest.raises(SobervoiceError, match="not the published ones"):
            read_weights(Checkpoint.from_name(model), layer_count)


@pytest.mark.parametrize(
    "content", [b"<html>Sign in to this network</html>", save(TENSORS)[:-4], b""], ids=["html", "truncated", "empty"]
)
def test_a_corrupt_checkpoint_is_rejected(hub, content):
    hub.content = content
    with pytest.raises(SobervoiceError, match="corrupt or truncated"):
        Checkpoint.from_name("a/b").read_tensors(select_convolutions)


@pytest.mark.parametrize("model", ["nobody/nothing", "a/b", "name-alone", "/no/such/directory", "./a b/c"])
def test_a_missing_model_or_file_is_reported_as_missing(hub, model):
    with pytest.raises(MissingFileError, match="Check its name"):
        Checkpoint.from_name(model).read_config()


def test_offline_mode_sends_no_request_and_names_the_fetch_command(hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(SobervoiceError, match=r"`sobervoice fetch DIR`.*SOBERVOICE_MODELS"):
        Checkpoint.from_name(WHISPER_TINY).read_config()
    assert hub.request_count == 0
