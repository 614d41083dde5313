import shutil
from dataclasses import replace
from itertools import chain, groupby, islice

import numpy as np
import pandas as pd
import pytest

import sobervoice
from benchmarks.synthetic_alc import write_alc
from sobervoice.data.cabin.cabin import TEST_PART, Cabin
from sobervoice.detection.labels import LabelDefinition
from sobervoice.errors import CorpusError, SobervoiceError
from sobervoice.training.recipes import load_recipe
from tests.figure_cache import reuse_figures


def map_corpus(corpus, transform):
    return replace(corpus, utterances=tuple(map(transform, corpus.utterances)))


@pytest.fixture(scope="module")
def small_corpus(demo_corpus):
    """The first three utterances of each session of the demo corpus."""
    sessions = groupby(demo_corpus.utterances, lambda utterance: utterance.session)
    return replace(demo_corpus, utterances=tuple(chain.from_iterable(islice(session, 3) for _, session in sessions)))


@reuse_figures()
def test_study_scores_and_verdicts_equal_those_of_detect(light, small_corpus, tmp_path):
    results = sobervoice.evaluate(light, small_corpus, tmp_path, conditions="clean,highway", jobs=1)
    assert results.table["uar"].min() > 70
    utterances = {utterance.id: utterance for utterance in small_corpus.utterances}
    scores = pd.read_parquet(tmp_path / "scores.parquet")
    assert len(scores) == 2 * sum(utterance.split == "test" for utterance in utterances.values())
    for row in scores.groupby("verdict").head(8).itertuples():
        reading = light.detect(Cabin().draw_clip(utterances[row.utterance], row.condition, TEST_PART).load(), 16_000)
        assert (reading.verdict, reading.score) == (row.verdict, pytest.approx(row.score, abs=1e-4))


def test_training_speakers_and_recordings_are_rejected(light, small_corpus, tmp_path):
    unsplit = map_corpus(small_corpus, lambda utterance: replace(utterance, split=None))
    with pytest.raises(CorpusError, match="trained on these speakers"):
        sobervoice.evaluate(light, unsplit, tmp_path)
    with pytest.raises(CorpusError, match="trained on these recordings"):
        sobervoice.evaluate(
            light, map_corpus(unsplit, lambda utterance: replace(utterance, speaker=f"x{utterance.speaker}")), tmp_path
        )


@pytest.mark.parametrize("recipe", ["svm-clean", "light"])
def test_test_labels_do_not_affect_training(small_corpus, recipe):
    flipped = map_corpus(
        small_corpus, lambda utterance: replace(utterance, positive=utterance.positive ^ (utterance.split == "test"))
    )
    first, second = (sobervoice.train(corpus, recipe=recipe, jobs=1).backend for corpus in (small_corpus, flipped))
    assert first.metadata == second.metadata
    np.testing.assert_array_equal(first.model.weights, second.model.weights)


@reuse_figures()
def test_label_definition_is_stored_inherited_and_reported(small_corpus, tmp_path):
    def add_bac(utterance):
        return replace(
            utterance, label=None, bac_permille=1.2 if utterance.positive else 0.6 * utterance.session.endswith("2")
        )

    graded = replace(map_corpus(small_corpus, add_bac), definition=LabelDefinition(), is_definition_explicit=False)
    recipe = load_recipe("svm-clean").with_model(features="logmel")
    sobervoice.train(graded, tmp_path / "detector", recipe=recipe, limit_permille=0.8, jobs=1)
    results = sobervoice.evaluate(tmp_path / "detector", graded, tmp_path / "study", jobs=1)
    assert set(results.scores.query("not positive")["bac_permille"]) == {0, 0.6}
    for name in ("report.html", "run.json"):
        assert "above 0.8 per mille" in (results.folder / name).read_text()


@reuse_figures()
def test_alc_study_enrols_on_d2_scores_controls_and_estimates_bac(tmp_path):
    utterances = write_alc(tmp_path / "alc", speakers=(8, 4, 6), items=4, rate_hz=16_000)
    results = sobervoice.compare(tmp_path / "alc", "light", tmp_path / "out", enrol=3, jobs=1)
    scores = results.scores
    test_scores, controls = (scores[scores["split"] == split] for split in ("test", "control"))
    assert set(test_scores["utterance"]) == {utterance.id for utterance in utterances if utterance.split == "test"}
    assert set(controls["speaker"]) == {
        next(utterance.speaker for utterance in utterances if utterance.split == "test")
    }
    assert scores["baseline_clips"].median() == 3
    assert not np.allclose(scores["score"], scores["score_enrol_0"])
    drinking = test_scores[test_scores["bac_permille"] > 0]
    assert drinking["bac_estimate"].corr(drinking["bac_permille"]) > 0.6
    assert test_scores["bac_permille"].between(test_scores["bac_low"], test_scores["bac_high"]).mean() > 0.75


@reuse_figures()
def test_folds_test_every_utterance_once(small_corpus, tmp_path):
    unsplit = map_corpus(small_corpus, lambda utterance: replace(utterance, split=None))
    scores = sobervoice.compare(unsplit, ["svm-clean"], tmp_path, jobs=1).scores
    assert sorted(scores["utterance"]) == sorted(utterance.id for utterance in small_corpus.utterances)
    assert scores.groupby("speaker")["fold"].nunique().max() == 1
    assert scores["fold"].nunique() == 4


def test_training_never_replaces_a_users_files(light_directory, demo_corpus, tmp_path):
    for directory in (tmp_path / "user", shutil.copytree(light_directory, tmp_path / "detector")):
        directory.mkdir(exist_ok=True)
        (directory / "README.md").write_text("user content")
        with pytest.raises(SobervoiceError, match=r"README\.md would be replaced"):
            sobervoice.train(demo_corpus, directory)


def test_a_study_never_replaces_its_manifest_or_a_users_file(light, demo_corpus, tmp_path, monkeypatch):
    monkeypatch.setattr("sobervoice.evaluation.runner.validate_no_leaks", None)  # The study would fail if it started.
    manifest = tmp_path / "results.csv"
    rows = [
        (utterance.path, utterance.speaker, utterance.label, utterance.split) for utterance in demo_corpus.utterances
    ]
    pd.DataFrame(rows, columns=["path", "speaker", "label", "split"]).to_csv(manifest, index=False)
    with pytest.raises(SobervoiceError, match="also an input"):
        sobervoice.evaluate(light, manifest, tmp_path)
    with pytest.raises(SobervoiceError, match="did not write it"):
        sobervoice.compare(demo_corpus, "light", tmp_path)
    with pytest.raises(SobervoiceError, match="did not write it"):
        sobervoice.reproduce_in_car(demo_corpus, tmp_path)


@reuse_figures()
def test_trips_count_the_alarms_of_the_real_monitor_in_any_condition(light, demo_corpus, tmp_path):
    speakers = sorted({utterance.speaker for utterance in demo_corpus.utterances if utterance.split == "test"})[:2]
    corpus = replace(
        demo_corpus,
        utterances=tuple(utterance for utterance in demo_corpus.utterances if utterance.speaker in speakers),
    )
    results = sobervoice.evaluate(light, corpus, tmp_path, conditions="passenger+office,clean", trips=True, jobs=1)
    summary = results.tables["trips"].set_index("condition")
    assert list(summary.index) == ["clean", "office+passenger"]
    assert (summary.loc["clean", "positive_trips"], summary.loc["clean", "negative_trips"]) == (
        2,
        len({utterance.session for utterance in corpus.utterances if not utterance.positive}),
    )
    assert summary.loc["clean", "trips_caught"] > summary.loc["clean", "falsely_alarmed"]
    trip = results.study.trips.query("condition == 'clean' and alarms > 0").iloc[0]
    session = sorted(
        (utterance for utterance in corpus.utterances if utterance.session == trip["session"]),
        key=lambda utterance: utterance.id,
    )
    monitor = sobervoice.Monitor(light)
    readings = [*monitor.push(np.concatenate(list(Cabin().trip(session, "clean").blocks()))), *monitor.finish()]
    assert trip["first_alarm_s"] == next(reading.time_s for reading in readings if reading.verdict == "signs")
