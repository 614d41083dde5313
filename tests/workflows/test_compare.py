"""Tests of `compare` with custom headings, precomputed features, a feature function and a scikit-learn classifier."""

import json
import shlex
import shutil
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import sobervoice
from sobervoice.cli import main
from sobervoice.errors import CorpusError, SobervoiceError
from sobervoice.training.recipes import load_recipe
from sobervoice.workflows.demo import CORPUS
from tests.figure_cache import reuse_figures

BACS_PERMILLE = (0.0, 0.9, 1.2, 0.3)
RECIPES = {
    "table": 'kind = "ridge"\nfeatures = ["precomputed.csv"]',
    "forest": 'kind = "sklearn"\nclassifier = "sklearn.ensemble.RandomForestClassifier"\n'
    'parameters = {n_estimators = 5}\nfeatures = ["precomputed.csv"]',
    "function": 'kind = "svm"\nfeatures = "custom.py:measure"',
}
FEATURE_FUNCTION_SOURCE = (
    "def measure(samples, sample_rate):\n    return {'seconds': len(samples) / sample_rate, 'rms': samples.std()}\n"
)


@pytest.fixture(scope="module")
def lab_directory(tmp_path_factory):
    """Eight speakers whose BACs are independent of the audio, and correlated with one column of precomputed.csv."""
    directory = tmp_path_factory.mktemp("lab")
    rows = pd.read_csv(CORPUS).query("speaker <= 'voice08'").groupby("speaker").head(len(BACS_PERMILLE))
    hour, rng = rows.groupby("speaker").cumcount(), np.random.default_rng(0)
    permille = hour.map(dict(enumerate(BACS_PERMILLE))) * rng.uniform(0.9, 1.1, len(rows))
    manifest = {"Recording": [CORPUS.parent / path for path in rows["path"]], "Who": rows["speaker"], "time": hour}
    site = np.where(rows["speaker"] < "voice04", "north", "south")
    pd.DataFrame(manifest | {"bac_permille": permille, "Site": site}).to_csv(directory / "manifest.csv", index=False)
    features = {"file": "C:\\old\\" + rows["path"].str.replace("/", "\\"), "start": "0 days", "label": permille > 0.5}
    features |= {"cue": permille + rng.normal(0, 0.05, len(rows)), "noise": rng.normal(size=len(rows))}
    pd.DataFrame(features).sample(frac=1, random_state=0).to_csv(directory / "precomputed.csv", sep=";", index=False)
    (directory / "custom.py").write_text(FEATURE_FUNCTION_SOURCE)
    for name, model in RECIPES.items():
        (directory / f"{name}.toml").write_text(f"[model]\n{model}")
    return directory


@pytest.fixture(scope="module")
def corpus(lab_directory):
    return sobervoice.read_corpus(lab_directory / "manifest.csv", columns={"path": "Recording", "speaker": "Who"})


@pytest.fixture(scope="module")
def command(lab_directory):
    recipes = ",".join(str(lab_directory / f"{name}.toml") for name in RECIPES)
    options = "--enrol 1 --by Site --folds speaker --column path=Recording --column speaker=Who --jobs 1"
    return [
        "sobervoice",
        "compare",
        str(lab_directory / "manifest.csv"),
        "--recipes",
        recipes,
        "--out",
        str(lab_directory / "out"),
        *options.split(),
    ]


@pytest.fixture(scope="module")
def output_directory(lab_directory, command):
    with reuse_figures(), pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as exit_info:
        patch.setattr(sys, "argv", command)
        main()
    assert not exit_info.value.code
    return lab_directory / "out"


def test_each_speaker_is_left_out_once_and_enrolled_on_their_baseline(output_directory):
    scores = pd.read_parquet(output_directory / "scores.parquet").query("recipe == 'table'")
    assert list(scores["fold"]) == list(scores["speaker"])
    assert len(scores) == 8 * 3
    assert scores["bac_permille"].min() > 0
    assert not np.allclose(scores["score"], scores["score_enrol_0"])


def test_custom_features_are_matched_to_utterances_for_any_learner(output_directory):
    auc = pd.read_csv(output_directory / "results.csv", index_col="recipe")["auc"]
    assert min(auc["table"], auc["forest"]) > 90 > auc["function"]
    bac = pd.read_csv(output_directory / "tables/bac.csv", index_col="recipe")
    assert bac.loc["table", ["ccc", "r"]].min() > 0.9 > 0.15 > bac.loc["table", "rmse"]
    assert bac.loc["forest", "ccc"] > 0.6 > bac.loc["function", "ccc"]


def test_any_column_gets_a_table_and_each_speaker_a_time_course(output_directory):
    sites = pd.read_csv(output_directory / "tables/by-site.csv").query("recipe == 'forest'")
    assert sites[["site", "speakers", "utterances"]].to_numpy().tolist() == [["north", 3, 9], ["south", 5, 15]]
    time_course = pd.read_csv(output_directory / "tables/over-time.csv").query(
        "recipe == 'table' and speaker == 'voice03'"
    )
    assert list(time_course["time"]) == [1, 2, 3]
    assert list(time_course["bac"]) == pytest.approx(BACS_PERMILLE[1:], rel=0.1)


def test_provenance_is_recorded(output_directory, command):
    run = json.loads((output_directory / "run.json").read_text())
    assert shlex.split(run["command"]) == command
    assert run["label_definition"]["limit_permille"] == 0.5
    assert run["folds"]["voice02"] == ["voice02"]
    assert run["recipes"][2]["model"]["complexity"] == 0.05  # A default value.
    assert run["versions"]["numpy"] == np.__version__
    assert len(run["data"]["files"]) == len(run["recipes"][0]["files"]) == 1
    html = (output_directory / "report.html").read_text()
    for expected in ("leave-one-speaker-out cross-validation (8 folds", "above 0.5 per mille", "(UAR: duration "):
        assert expected in html


@reuse_figures()
def test_cross_corpus_study_replaces_all_files_of_the_previous_study(output_directory, lab_directory, corpus, tmp_path):
    directory = shutil.copytree(output_directory, tmp_path / "again")
    (directory / "tables/user.csv").write_text("kept")
    north, south = (
        replace(
            corpus,
            name=site,
            utterances=tuple(utterance for utterance in corpus.utterances if utterance.columns["site"] == site),
        )
        for site in ("north", "south")
    )
    results = sobervoice.compare(south, [lab_directory / "forest.toml"], directory, test=north, jobs=1)
    assert sorted(results.scores["utterance"]) == sorted(utterance.id for utterance in north.utterances)
    assert list(results.tables["by-corpus"]["corpus"]) == ["north"]
    assert {path.stem for path in directory.glob("tables/*")} == {*results.tables, "user"}
    assert not (directory / "figures/uar-by-enrolment.pdf").exists()
    with pytest.raises(CorpusError, match="both have the speakers voice01"):
        sobervoice.compare(corpus, "light", directory, test=north)


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda table: table.iloc[1:], "0 rows are for"),
        (lambda table: pd.concat([table, table]), "2 rows are for"),
        (lambda table: table.assign(noise=table["noise"].shift()), "noise of .* is not a number"),
        (lambda table: table.assign(Site=1), "manifest also has Site"),
        (lambda table: table.drop(columns="file"), "needs a column path"),
    ],
)
def test_mismatched_feature_table_is_rejected(lab_directory, corpus, tmp_path, transform, message):
    transform(pd.read_csv(lab_directory / "precomputed.csv", sep=";")).to_parquet(tmp_path / "features.parquet")
    recipe = load_recipe(lab_directory / "table.toml").with_model(features=[str(tmp_path / "features.parquet")])
    with pytest.raises(SobervoiceError, match=message):
        sobervoice.compare(corpus, [recipe], tmp_path / "out")


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (RECIPES["table"], {"conditions": "city"}, "without added noise"),
        (RECIPES["table"], {"by": "ward"}, "no column 'ward'"),
        (RECIPES["table"], {"folds": 3, "test": "other.csv"}, "give only one"),
        ('kind = "sklearn"\nclassifier = "sklearn.linear_model.Ridge"', {}, "not a scikit-learn classifier"),
        ('kind = "sklearn"\nclassifier = "sklearn.svm.SVC"\nparameters = {c = 1}', {}, "keyword argument 'c'"),
        ('kind = "ridge"\nfeatures = ["custom.py:absent"]', {}, "absent failed"),
    ],
)
def test_invalid_configuration_is_reported_before_training(lab_directory, corpus, tmp_path, model, options, message):
    (lab_directory / "faulty.toml").write_text(f"[model]\n{model}")
    with pytest.raises(SobervoiceError, match=message):
        sobervoice.compare(corpus, [lab_directory / "faulty.toml"], tmp_path, **options)


@pytest.mark.parametrize("name", RECIPES)
def test_recipes_with_custom_parts_cannot_be_saved(lab_directory, corpus, tmp_path, name):
    with pytest.raises(SobervoiceError, match="holds no code"):
        sobervoice.train(corpus, tmp_path, recipe=lab_directory / f"{name}.toml")
