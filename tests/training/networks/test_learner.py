"""Test the training loop. Tests use the same layer sizes where they can, so that the network is traced once."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch

from sobervoice import errors
from sobervoice.data.cabin.cabin import Cabin
from sobervoice.data.corpus.splits import DEV_GROUP
from sobervoice.errors import SavedFileError, SobervoiceError
from sobervoice.features.cached_audio import CachedAudio
from sobervoice.models.network import NetworkModel
from sobervoice.parallel import ComputeConfig
from sobervoice.training.networks.checkpoint import get_checkpoint_path
from sobervoice.training.networks.store import SignalStore
from tests.training.synthetic_data import CPU, build_tiny_learner, generate_waveform, get_raw_scores

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]


@pytest.fixture(autouse=True)
def checkpoint_directory(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("SOBERVOICE_CACHE", str(tmp_path_factory.mktemp("cache")))
    return get_checkpoint_path("any").parent


def build_short_learner(**settings):
    return build_tiny_learner(min_batches=1, batch_size=2, **settings)


def add_cabin_noise(training_set):
    cabin = Cabin()

    def draw_epoch_clips(epoch):
        return [cabin.draw_clip(clip.utterance, "city", 0, epoch) for clip in training_set.clips]

    return replace(training_set, clips=draw_epoch_clips(0), draw_epoch_clips=draw_epoch_clips)


def fit_and_list_epochs(learner, training_set, scratch_directory, compute=CPU, interrupt_at=None):
    """Return the result, which is None if the epoch `interrupt_at` was reached, and the epochs that were trained."""
    epochs = []

    def draw_epoch_clips(epoch):
        if epoch == interrupt_at:
            raise KeyboardInterrupt
        epochs.append(epoch)
        return training_set.draw_epoch_clips(epoch)

    try:
        return learner.fit(replace(training_set, draw_epoch_clips=draw_epoch_clips), compute, scratch_directory), epochs
    except KeyboardInterrupt:
        return None, epochs


@pytest.mark.parametrize("device", DEVICES)
def test_a_resumed_run_equals_an_uninterrupted_one(small_training_set, tmp_path, checkpoint_directory, device):
    learner, noisy_set = build_short_learner(epochs=4), add_cabin_noise(small_training_set)
    compute = ComputeConfig(1, device=device)
    expected = learner.fit(noisy_set, compute, tmp_path)
    expected.checkpoint.unlink()
    assert fit_and_list_epochs(learner, noisy_set, tmp_path, compute, interrupt_at=2) == (None, [0, 1])
    assert [path.suffix for path in checkpoint_directory.iterdir()] == [".checkpoint"]
    resumed, epochs = fit_and_list_epochs(learner, noisy_set, tmp_path, compute)
    assert epochs == [2, 3]
    assert (resumed.history, resumed.outputs) == (expected.history, expected.outputs)


@pytest.mark.parametrize("change", [None, "seed", "labels", "setting", "audio", "truncation", "corruption"])
def test_a_checkpoint_is_resumed_only_if_nothing_changed(small_training_set, tmp_path, checkpoint_directory, change):
    training_set, learner = small_training_set, build_short_learner()
    fit_and_list_epochs(learner, training_set, tmp_path, interrupt_at=1)
    (path,) = checkpoint_directory.iterdir()
    content = path.read_bytes()
    match change:
        case "seed":
            training_set = replace(training_set, seed=1)
        case "labels":
            training_set = replace(training_set, labels=~training_set.labels)
        case "setting":
            learner = build_short_learner(decay=0.5)
        case "audio":
            training_set = replace(training_set, clips=training_set.clips[::-1])
        case "truncation":
            path.write_bytes(content[:-100])
        case "corruption":
            path.write_bytes(content[:-4000] + b"\xff" * 2000 + content[-2000:])
    _, epochs = fit_and_list_epochs(learner, training_set, tmp_path, interrupt_at=2)
    assert epochs == ([0, 1] if change else [1])


def test_old_checkpoints_are_deleted(checkpoint_directory):
    old_path, recent_path = get_checkpoint_path("old"), get_checkpoint_path("recent")
    old_path.touch()
    recent_path.touch()
    os.utime(old_path, (0, 0))
    get_checkpoint_path("another")
    assert list(checkpoint_directory.iterdir()) == [recent_path]


def test_noise_is_redrawn_each_epoch_and_clean_clips_are_prepared_once(small_training_set, tmp_path, monkeypatch):
    stores, write_store = [], SignalStore.write
    monkeypatch.setattr(SignalStore, "write", lambda *args: stores.append(write_store(*args)) or stores[-1])
    build_short_learner().fit(small_training_set, CPU, tmp_path)
    assert [store.path.stem for store in stores] == ["train", "dev"]
    build_short_learner().fit(add_cabin_noise(small_training_set), CPU, tmp_path)
    assert [store.path.stem for store in stores[2:]] == ["train", "dev", "train", "train"]
    assert len({store.digest for store in stores}) == len(stores)
    assert [path.name for path in tmp_path.iterdir()] == ["network.onnx"]


def test_dev_speakers_select_the_epoch_and_do_not_affect_the_weights(small_training_set, tmp_path):
    labels, is_dev = small_training_set.labels, small_training_set.groups == DEV_GROUP
    learner = build_tiny_learner(epochs=20, patience=2, batch_size=4, min_batches=4, mixed_precision=False)
    flipped = learner.fit(replace(small_training_set, labels=labels ^ is_dev), CPU, tmp_path)
    (best,) = (row for row in flipped.history if row["kept"])
    assert len(flipped.history) == best["epoch"] + 2 < 20
    assert flipped.held_out_indices.tolist() == np.flatnonzero(is_dev).tolist()
    scores = get_raw_scores(flipped)
    assert np.logaddexp(0, np.where(labels[is_dev], scores, -scores)).mean() == pytest.approx(best["dev_loss"], 1e-2)
    unflipped = learner.model_copy(update={"epochs": 2}).fit(small_training_set, CPU, tmp_path)
    assert [row["train_loss"] for row in unflipped.history] == [row["train_loss"] for row in flipped.history[:2]]


def test_the_seed_changes_the_result_and_the_global_random_state_is_restored(small_training_set, tmp_path):
    state, learner = torch.get_rng_state(), build_short_learner(epochs=1)
    first, second = (learner.fit(replace(small_training_set, seed=seed), CPU, tmp_path) for seed in (0, 1))
    assert first.outputs != second.outputs
    assert torch.equal(state, torch.get_rng_state())


def test_a_conditioned_network_uses_its_traits_and_runs_without_pytorch(training_set, tmp_path):
    learner = build_tiny_learner(traits=("smoker", "age", "bmi"), architecture="lstm")
    model = learner.fit(training_set, CPU, tmp_path).model
    samples = generate_waveform(99, False)
    smoker, unknown, non_smoker = (
        model.predict(CachedAudio.from_samples(samples, traits))["raw"]
        for traits in ({"smoker": "yes"}, {}, {"smoker": "no"})
    )
    assert smoker > unknown > non_smoker

    directory = tmp_path / "saved"
    directory.mkdir()
    settings = model.save(directory)
    assert list(settings) == ["hears_voice", "window_s", "pooling", "traits", "graded"]
    assert list(settings["traits"]) == ["numbers", "categories"]
    np.save(tmp_path / "samples.npy", samples)
    script = f"""
import sys, json, pathlib, numpy
from sobervoice.features.cached_audio import CachedAudio
from sobervoice.models.network import NetworkModel
from sobervoice.training.networks import finetune, learner
model = NetworkModel.load(pathlib.Path("saved"), json.loads({json.dumps(settings)!r}))
audio = CachedAudio.from_samples(numpy.load("samples.npy"), {{"smoker": "yes"}})
print(model.predict(audio)["raw"], "torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == f"{smoker} False\n"

    onnx.checker.check_model(model.graph.content, full_check=True)
    assert b"site-packages" not in model.graph.content
    with pytest.raises(SavedFileError, match="damaged"):
        NetworkModel.load(directory, {"window_s": "long"})
    with pytest.raises(SavedFileError, match="missing"):
        NetworkModel.load(tmp_path / "nowhere", settings)


def test_missing_pytorch_gives_the_install_command(small_training_set, tmp_path, monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda _: None)
    with pytest.raises(SobervoiceError, match=r"pip install .*\[neural\]"):
        build_short_learner().fit(small_training_set, CPU, tmp_path)


@pytest.mark.parametrize(("device", "message"), [("tpu", "Unknown device"), ("cuda:99", "CUDA devices")])
def test_an_unavailable_device_is_refused(small_training_set, tmp_path, device, message):
    with pytest.raises(SobervoiceError, match=message):
        build_short_learner().fit(small_training_set, ComputeConfig(1, device=device), tmp_path)


def test_divergence_is_reported(small_training_set, tmp_path):
    with pytest.raises(SobervoiceError, match="diverged"):
        build_short_learner().model_copy(update={"learning_rate": 1e30}).fit(small_training_set, CPU, tmp_path)
