import hashlib

import pytest

from sobervoice.io.downloads import has_corrupt_hub_files


@pytest.mark.parametrize("corrupt_name", ["config.json", "model.safetensors"])
def test_a_changed_file_in_the_hub_cache_is_detected(tmp_path, monkeypatch, corrupt_name):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    revision = "1" * 40
    assert not has_corrupt_hub_files("a/b", revision)
    blobs, snapshot = tmp_path / "models--a--b/blobs", tmp_path / "models--a--b/snapshots" / revision
    blobs.mkdir(parents=True)
    snapshot.mkdir(parents=True)
    for name, blob_name in (
        ("config.json", hashlib.sha1(b"blob 2\0{}").hexdigest()),
        ("model.safetensors", hashlib.sha256(b"{}").hexdigest()),
    ):
        (blobs / blob_name).write_bytes(b"{}")
        (snapshot / name).symlink_to(blobs / blob_name)
    assert not has_corrupt_hub_files("a/b", revision)
    (snapshot / corrupt_name).write_bytes(b"[]")
    assert has_corrupt_hub_files("a/b", revision)
