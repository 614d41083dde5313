"""Every command with `--out` replaces only what the same command wrote, and checks that before it decodes any audio."""

import shutil
import sys
from pathlib import Path

import pytest
import soundfile
import typer

from sobervoice.cli import app, main
from sobervoice.workflows.demo import CORPUS

LABELLED = [CORPUS, "--positive", "simulated", "--jobs", 1, "--no-cache"]
CLIP = CORPUS.parent / "voice01" / "day1-01.opus"

# A command, its --out, and a file that it would write.
COMMANDS = [
    (["train", *LABELLED], ".", "README.md"),
    (["train", *LABELLED], ".", "detector.json"),
    (["evaluate", "DETECTOR", *LABELLED], ".", "results.csv"),
    (["compare", *LABELLED, "--recipes", "light"], ".", "figures/det.svg"),
    (["reproduce", "in-car", *LABELLED], ".", "report.html"),
    (["reproduce", "networks", *LABELLED], ".", "scores.parquet"),
    (["explain", "DETECTOR", *LABELLED], ".", "report.html"),
    (["export", "DETECTOR"], ".", "model.onnx"),
    (["demo"], ".", "detector/README.md"),
    (["demo"], ".", "results/results.csv"),
    (["enrol", CLIP, "--replace"], "me.json", "me.json"),
    (["mix", CLIP, "--condition", "city"], "a.wav", "a.wav"),
    *((["features", CLIP], f"a.{kind}", f"a.{kind}") for kind in ("csv", "parquet", "arff", "npz")),
]


@pytest.fixture
def run_command(monkeypatch, tmp_path, request):
    """A function that runs a command in an empty directory, and returns its exit status or its error line."""
    monkeypatch.chdir(tmp_path)

    def invoke_main(*arguments):
        resolved = [
            request.getfixturevalue("light_directory") if argument == "DETECTOR" else argument for argument in arguments
        ]
        monkeypatch.setattr(sys, "argv", ["sobervoice", *map(str, resolved)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code

    return invoke_main


def read_contents():
    return {path.as_posix(): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_every_command_with_an_output_is_covered():
    commands = typer.main.get_command(app).commands
    with_out = {name for name, command in commands.items() if any("--out" in option.opts for option in command.params)}
    assert with_out == {arguments[0] for arguments, _, _ in COMMANDS} - {"reproduce"}


@pytest.mark.parametrize(
    ("arguments", "out", "name"), COMMANDS, ids=[f"{entry[0][0]}-{entry[2]}" for entry in COMMANDS]
)
def test_a_users_file_is_refused_before_the_work(run_command, monkeypatch, light_directory, arguments, out, name):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(b"path,speaker,label\n")
    monkeypatch.setattr(soundfile.SoundFile, "read", lambda *_, **__: pytest.fail("audio was decoded"))
    assert f"{Path(name)} would be replaced" in run_command(*arguments, "--out", out)
    assert read_contents() == {name: b"path,speaker,label\n"}


@pytest.mark.parametrize(
    ("arguments", "out"),
    [
        (["mix", CLIP, "--condition", "city"], "a.flac"),
        *((["features", CLIP, "--set", "logmel"], f"a.{kind}") for kind in ("csv", "parquet", "arff", "npz")),
    ],
)
def test_a_command_replaces_its_own_file(run_command, arguments, out):
    assert not run_command(*arguments, "--out", out)
    previous = Path(out).stat().st_ino
    assert not run_command(*arguments, "--out", out)
    assert Path(out).stat().st_ino != previous
    assert list(read_contents()) == [out]


def test_a_commands_own_file_is_refused_when_it_is_an_input(run_command):
    assert not run_command("mix", CLIP, "--condition", "city", "--out", "a.wav")
    assert not run_command("features", "a.wav", "--set", "logmel", "--out", "a.csv")
    previous = read_contents()
    assert "also an input" in run_command("mix", "a.wav", "--condition", "city", "--out", Path.cwd() / "a.wav")
    assert "also an input" in run_command("features", "a.csv", "--out", "./a.csv")
    assert read_contents() == previous


def test_an_export_beside_its_detector_harms_neither(run_command, light_directory):
    shutil.copytree(light_directory, ".", dirs_exist_ok=True)
    previous = read_contents()
    del previous[".sobervoice.json"]
    for _ in range(2):
        run_command("export", ".", "--out", ".")
        assert previous.items() <= read_contents().items()
