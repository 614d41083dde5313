from dataclasses import replace
from functools import partial
from importlib import import_module

import numpy as np
import onnxruntime
import pytest
import safetensors.numpy

import sobervoice
from benchmarks.synthetic_alc import write_alc
from sobervoice.data.corpus.read import read_corpus
from sobervoice.evaluation.networks_paper import ROWS, TABLE_1
from sobervoice.training.networks.trainer import Trainer
from sobervoice.training.recipes import load_recipe
from tests.figure_cache import reuse_figures


@pytest.fixture(scope="module")
def alc(tmp_path_factory):
    root = tmp_path_factory.mktemp("alc")
    write_alc(root, items=3, mean_duration_s=1.0, extras=False, rate_hz=16_000)
    return root


@reuse_figures()
def test_every_row_runs_on_a_synthetic_alc(alc, tmp_path):
    results = sobervoice.reproduce_networks(alc, tmp_path, quick=True, jobs=1)
    assert len(TABLE_1) == 13
    assert list(results.table["recipe"]) == list(ROWS)
    assert np.isfinite(results.scores["score"]).all()
    assert results.scores.groupby("recipe")["score"].apply(tuple).is_unique
    report = (tmp_path / "report.html").read_text()
    for expected in ("This is a quick run", "66.28", "Published on ALC", "log-mel windows of", "mood"):
        assert expected in report
    figures = {path.stem for path in (tmp_path / "figures").iterdir()}
    assert figures >= {"learning-auc", "learning-loss", "tsne-train", "tsne-test"}


@reuse_figures()
def test_a_row_with_a_missing_trait_is_reported_as_not_run(alc, tmp_path, monkeypatch):
    corpus = read_corpus(alc)
    utterances = tuple(replace(utterance, traits={"sex": utterance.traits["sex"]}) for utterance in corpus.utterances)
    monkeypatch.setattr(
        import_module("sobervoice.workflows.reproduce_networks"), "ROWS", ["convnet-all-traits", "convnet-bmi"]
    )
    results = sobervoice.reproduce_networks(replace(corpus, utterances=utterances), tmp_path, quick=True, jobs=1)
    assert list(results.table["recipe"]) == ["convnet-all-traits"]
    assert "the trait bmi" in results.study.not_run["convnet-bmi"]
    report = (tmp_path / "report.html").read_text()
    assert "the trait bmi" in report
    assert "ran without age, bmi" in report


@reuse_figures()
def test_an_interrupted_study_keeps_its_finished_networks(alc, tmp_path, monkeypatch):
    monkeypatch.setenv("SOBERVOICE_CACHE", str(tmp_path / "cache"))
    names, epochs, train_epoch = ("convnet", "lstm"), [], Trainer.train_epoch
    recipes = [load_recipe(name).with_model(width=4, epochs=2, min_batches=1) for name in names]

    def train_counted_epoch(trainer, batches, epoch):
        epochs.append(epoch)
        if len(epochs) == 4:
            raise KeyboardInterrupt
        return train_epoch(trainer, batches, epoch)

    monkeypatch.setattr(Trainer, "train_epoch", train_counted_epoch)
    run_study = partial(sobervoice.compare, alc, recipes, tmp_path / "study", jobs=1, device="cpu")
    with pytest.raises(KeyboardInterrupt):
        run_study()
    resumed = run_study()
    assert epochs[4:] == [1]
    assert not list((tmp_path / "cache" / "checkpoints").iterdir())
    assert resumed.scores.equals(run_study().scores)
    assert epochs[5:] == [0, 1, 0, 1]


def test_a_network_is_trained_saved_and_exported_like_any_detector(alc, tmp_path):
    recipe = load_recipe("convnet-spectral").with_model(width=4, epochs=1, min_batches=1)
    sobervoice.train(alc, tmp_path / "detector", recipe=recipe, jobs=1)
    reading = sobervoice.Detector.load(tmp_path / "detector").detect(read_corpus(alc).utterances[0].path)
    assert np.isfinite(reading.score)
    exported = sobervoice.export(tmp_path / "detector", tmp_path / "exported")
    vectors = safetensors.numpy.load_file(exported / "test_vectors.safetensors")
    session = onnxruntime.InferenceSession(exported / "model.onnx")
    for index in range(3):
        (score,) = session.run(["score"], {"waveform": vectors[f"{index}/waveform"]})
        assert score == pytest.approx(vectors[f"{index}/score"], abs=1e-2)
