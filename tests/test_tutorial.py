"""Run the tutorial's commands on its simulated study."""

import json
import sys
from pathlib import Path

import pandas as pd
import pytest

from benchmarks.imitated_study import write_study
from sobervoice.cli import main
from tests.test_docs import ROOT, extract_commands


def test_the_commands_turn_the_labs_files_into_results(shared_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_study(shared_data, Path("lab"))
    for arguments in extract_commands(ROOT / "docs/tutorial.md"):
        monkeypatch.setattr(sys, "argv", ["sobervoice", *arguments, "--jobs", "1"])
        with pytest.raises(SystemExit) as exit_info:
            main()
        assert not exit_info.value.code
    assert len(json.loads(Path("study/run.json").read_text())["folds"]) == 18
    bac = pd.read_csv("study/tables/bac.csv").iloc[0]
    assert bac["estimates"] == 90
    assert bac["ccc"] >= 0.6
    markers = pd.read_csv("study/tables/markers.csv", index_col="marker")
    assert markers.loc["syllables_per_s", "change_high"] < 0 < markers.loc["pitch_hz", "change_low"]
    assert pd.read_csv("builtin-study/results.csv")["auc"][0] > 65
