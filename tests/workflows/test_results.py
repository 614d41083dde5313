import re
import shutil
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sobervoice.errors import SobervoiceError
from sobervoice.evaluation.metrics import Metrics
from sobervoice.evaluation.provenance import RunMetadata
from sobervoice.parallel import ComputeConfig
from sobervoice.workflows.results import create_study_output, write_study
from tests.figure_cache import reuse_figures
from tests.synthetic_study import create_study, generate_scores

MARKUP = "<script>$x^{$中"


def write_results(study, output_directory):
    return write_study(study, output_directory, "compare", RunMetadata(), ComputeConfig(jobs=1))


def read_section_titles(directory):
    return re.findall("<h2>(.*)</h2>", (directory / "report.html").read_text())


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("study")
    (output_directory / "figures").mkdir()
    (output_directory / "figures" / "user.txt").write_text("kept")
    scores = generate_scores(["=1+1", MARKUP]).replace({"style": {"read": MARKUP}})
    controls = scores.query("not positive and speaker in ['s0', 's1']").assign(split="control", verdict="signs")
    study = create_study(
        pd.concat([scores, controls]),
        state=MARKUP,
        name=MARKUP,
        notes=[MARKUP, "=1+1: Few.", f"{MARKUP}: Few."],
        not_run={"cnn": "No ages."},
    )
    return write_results(study, output_directory)


def test_every_metric_derives_from_the_saved_scores(results):
    saved = pd.read_csv(results.folder / "results.csv")
    recomputed = Metrics(pd.read_parquet(results.folder / "scores.parquet")).table
    assert " ".join(saved.columns[:9]) == "recipe condition uar uar_low uar_high caught missed false_alarms undecided"
    assert np.allclose(saved.iloc[:, 2:], recomputed.iloc[:, 2:], atol=1e-4)
    assert len(saved) == 4
    assert len(results.summary) == 2


def test_the_report_is_complete_and_self_contained(results):
    html = (results.folder / "report.html").read_text()
    assert ", ".join(read_section_titles(results.folder)) == (
        "Accuracy, Verdicts, Confusion matrix, Scores, More speech, Enrolment, Groups, Speakers, "
        "BAC estimate, Cabin sound, Methods"
    )
    assert all(link.startswith(("data:", "#")) for link in re.findall('(?:src|href)="([^"]*)', html))
    assert "not accuracy on alcohol" in html
    assert "Few." in results.notes
    assert "Not run: cnn. No ages." in html
    assert "<td>2</td><td>2</td><td>20</td><td>100.0 (" in html  # The control sessions.
    file_names = re.findall(r"\((figures/.*\.pdf)\)", html)
    assert len(file_names) == html.count("<img") == 9
    assert all((results.folder / name).read_bytes().startswith(b"%PDF") for name in file_names)


def test_every_table_of_the_report_is_a_file_that_the_output_check_covers(results):
    html = (results.folder / "report.html").read_text()
    file_names = re.findall(r"\(tables/(.*)\.csv\)", html)
    assert file_names == list(results.tables)
    assert len(file_names) == html.count("<table")
    assert all((results.folder / f"tables/{name}.tex").read_text().startswith(r"\begin{table}") for name in file_names)
    checked_paths = {
        path for name in create_study_output("compare").file_patterns for path in results.folder.glob(name)
    }
    assert {path.name for path in set(results.folder.rglob("[!.]*.*")) - checked_paths} == {"user.txt"}
    counts = results.tables["confusion"].query("recipe == '=1+1'").set_index("class")
    positives = results.scores.query("recipe == '=1+1' and split == 'test' and positive")
    assert counts.loc["positive", "predicted_positive"] == (positives["score"] > 0).sum()


def test_only_the_owner_can_read_a_study(results):
    files = [path for path in results.folder.rglob("*") if path.is_file() and path.name != "user.txt"]
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}


def test_a_study_without_a_record_is_not_replaced(results, tmp_path):
    copy = shutil.copytree(results.folder, tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    with pytest.raises(SobervoiceError, match="did not write it"):
        create_study_output("compare").write_files(copy, {"report.html": b"new"})
    assert (copy / "report.html").read_bytes() == (results.folder / "report.html").read_bytes()


def test_user_text_is_escaped_and_user_files_are_kept(results):
    assert "<script" not in (results.folder / "report.html").read_text()
    assert "<script" not in (results.folder / "figures" / "det.svg").read_text()
    assert pd.read_csv(results.folder / "results.csv")["recipe"][0] == "'=1+1"
    assert (results.folder / "figures" / "user.txt").read_text() == "kept"


def drop_optional_columns(scores):
    unknown = dict.fromkeys(["bac_permille", "bac_estimate", "bac_low", "bac_high"], np.nan)
    return scores.drop(columns=scores.filter(like="enrol").columns).assign(sex=None, style=None, prompt=None, **unknown)


def test_one_speaker_of_one_class_gets_a_report_with_a_note(tmp_path):
    scores = drop_optional_columns(generate_scores(["a"], ["clean"], speaker_count=1)).query("not positive")
    results = write_results(create_study(scores), tmp_path)
    assert "all of one class" in results.notes[0]
    assert not {"Scores", "Enrolment", "Groups", "BAC estimate", "Cabin sound"} & set(read_section_titles(tmp_path))
    assert ">nan" not in (tmp_path / "report.html").read_text()


def test_many_recipes_with_constant_scores_are_drawn(tmp_path):
    scores = drop_optional_columns(generate_scores([f"network-{index}" for index in range(12)], ["clean"])).assign(
        score=0.0
    )
    assert set(write_results(create_study(scores), tmp_path).table["auc"]) == {50}
    assert "network-11" in (tmp_path / "figures" / "uar-by-recipe.svg").read_text()


@reuse_figures()
def test_a_full_disk_leaves_the_previous_study_intact(tmp_path, monkeypatch):
    study = create_study(drop_optional_columns(generate_scores(["a"], ["clean"])).query("positive"))
    create_study_output("compare").write_files(tmp_path, {"results.csv": b"earlier"})
    write = Path.write_bytes

    def write_or_fail(path, data):
        if path.name == "report.html":
            raise OSError(28, "No space left on device")
        return write(path, data)

    monkeypatch.setattr(Path, "write_bytes", write_or_fail)
    with pytest.raises(SobervoiceError, match="No space left"):
        write_results(study, tmp_path)
    assert [path.name for path in tmp_path.rglob("[!.]*") if path.is_file()] == ["results.csv"]
    assert (tmp_path / "results.csv").read_text() == "earlier"
