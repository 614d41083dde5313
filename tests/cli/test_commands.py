import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import soundfile

import sobervoice
from sobervoice.cli import main
from sobervoice.workflows.demo import CORPUS


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Run a command in an empty directory; return its exit status or error line, its output and its messages."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["sobervoice", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, *capsys.readouterr()

    return run_command


def list_imported_modules(*arguments):
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "sobervoice", *arguments], capture_output=True, text=True, check=True
    )
    return {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}


def test_help_and_detect_import_only_what_they_need(light_directory, voice01):
    heavy = {"pandas", "sklearn", "torch", "matplotlib", "scipy.signal", "scipy.stats"}
    for_help = list_imported_modules("--help")
    assert "typer" in for_help
    assert not for_help & {"numpy", "numba", "scipy", *heavy}
    assert not list_imported_modules("detect", voice01[1][0], "--detector", light_directory) & heavy


def test_the_demo_shows_the_whole_workflow_as_what_it_is(run, tmp_path):
    status, out, _ = run("demo", "--out", "shown", "--jobs", 1)
    assert status == 0
    assert "workflow, not accuracy" in out
    assert "the same voice, simulated: signs (simulated" in out
    assert "the same voice, simulated: signs (change from own baseline" in out
    assert out.rstrip().endswith("sobervoice train CORPUS --out my-detector")
    assert sobervoice.Detector.load(tmp_path / "shown/detector").state == "simulated"
    assert pd.read_csv(tmp_path / "shown/results/results.csv")["uar"].min() > 65


def test_bad_files_are_named_and_the_rest_finish(run, light_directory, voice01, tmp_path):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "text.wav").write_text("not a recording")
    soundfile.write(tmp_path / "nan.wav", np.full(16_000, np.nan), 16_000, "FLOAT")
    files = ["empty.wav", "text.wav", "nan.wav", "missing.wav", str(voice01[3][0])]
    for together in ([], ["--together"]):
        status, out, _ = run("detect", *files, "--detector", light_directory, "--json", *together)
        *errors, reading = map(json.loads, out.splitlines())
        assert status == 1
        assert [(error["file"], set(error)) for error in errors] == [(name, {"file", "error"}) for name in files[:4]]
        assert set(reading) >= {"file", "state", "verdict", "score", "threshold", "speech_s", "reason", "reason_code"}


def test_enrol_detect_and_monitor_without_a_detector(run, voice01):
    assert run("enrol", *voice01[1], "--out", "me.json")[0] == 0
    status, out, _ = run("detect", *voice01[3], "--profile", "me.json", "--together")
    assert (status, out.split(" (")[0]) == (0, "10 files together: signs")
    assert "slower than your baseline" in out
    status, out, _ = run("monitor", voice01[3][0], "--profile", "me.json", "--json")
    assert (status, json.loads(out.splitlines()[0])["state"]) == (0, "change from own baseline")


def test_the_commands_on_a_corpus(run, tmp_path, voice01):
    labelled = (CORPUS, "--positive", "simulated", "--jobs", 1)
    assert json.loads(run("inspect", *labelled, "--json", "--no-voices")[1])["speakers"] == 32
    assert "--recipe encoder" in run("train", *labelled, "--out", "detector")[1]
    assert "Optimistic" in run("evaluate", "detector", CORPUS, "--out", "tested", "--enrol", 2, "--jobs", 1)[1]
    assert run("export", "detector", "--out", "exported")[0] == 0
    assert run("mix", voice01[1][0], "--condition", "cobble", "--out", "mix.wav")[0] == 0
    assert run("features", "mix.wav", "missing.wav", "--out", "is11.parquet")[0] == 1
    assert pd.read_parquet(tmp_path / "is11.parquet").filter(like="__").shape == (1, 4368)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["train", "nowhere.csv", "--out", "x"], "nowhere.csv"),
        (["train", CORPUS, "--out", "x"], "--positive"),
        (["train", CORPUS, "--out", "x", "--recipe", "best"], "choose from: .*light"),
        (["train", CORPUS, "--out", "x", "--jobs", 0], "--jobs is 0"),
        (["compare", CORPUS, "--recipes", "light,light", "--out", "x"], "2 recipes named light"),
        (
            ["compare", CORPUS, "--recipes", "light", "--out", "x", "--conditions", "noisy"],
            "noisy.; give clean",
        ),
        (["compare", CORPUS, "--positive", "simulated", "--recipes", "light", "--out", CORPUS], "is a file"),
        (["detect", "a.wav", "--detector", "nowhere"], "no sobervoice detector"),
        (["detect", "a.wav", "--profile", CORPUS], "not a sobervoice profile"),
    ],
)
def test_invalid_input_gets_one_line_and_writes_nothing(run, tmp_path, arguments, cause):
    message = run(*arguments)[0]
    assert re.fullmatch(f"Error: .*{cause}.*", message)
    assert not list(tmp_path.iterdir())


def test_every_real_format_gets_a_reading(run, shared_data, light_directory):
    files = sorted((shared_data / "formats").iterdir())
    status, out, _ = run("detect", *files, "--detector", light_directory, "--json", "--jobs", 1)
    readings = {file.name: json.loads(line) for file, line in zip(files, out.splitlines(), strict=True)}
    assert status == 1
    assert "different people" in readings.pop("M1F1-AlawC-AFsp.aif")["error"]  # a man on the left, a woman on the right
    assert all("verdict" in reading for reading in readings.values())
    assert readings["common_voice_en_651325.mp3"]["speech_s"] > 0.5
    assert readings["test1_empty.wav"]["score"] is None
    assert all(reading["verdict"] == "cannot_tell" for name, reading in readings.items() if name.startswith("test"))
