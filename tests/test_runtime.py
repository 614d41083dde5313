"""`sobervoice-runtime`: the same source, with only the libraries that runtime/pyproject.toml names."""

import json
import os
import subprocess
import sys
import tarfile

import av
import pytest

import sobervoice
from tests.requirements import ROOT, find_installed_distributions, read_declared_requirements

STORED = ROOT / "tests/detection/stored/1"

LIST_IMPORTS_SCRIPT = """
import atexit, sys
from sobervoice.cli import main
atexit.register(lambda: print(*sys.modules))
main()
"""


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Run a Python that can import the runtime's libraries and no others."""
    if sys.platform == "win32":
        pytest.skip("needs symbolic links")
    site = tmp_path_factory.mktemp("runtime")
    for distribution in find_installed_distributions(read_declared_requirements("runtime")).values():
        for name in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (site / name).exists():
                (site / name).symlink_to(distribution.locate_file(name))
    (site / "sobervoice").symlink_to(ROOT / "src/sobervoice")

    def run_python(*arguments):
        command = [sys.executable, "-S", *map(str, arguments)]
        return subprocess.run(command, env=os.environ | {"PYTHONPATH": str(site)}, capture_output=True, text=True)

    return run_python


@pytest.fixture(scope="module")
def command(python):
    def run_command(*arguments):
        process = python("-m", "sobervoice", *arguments)
        assert process.returncode == 0, process.stderr
        return process.stdout

    return run_command


def test_the_runtime_enrols_detects_and_monitors_as_the_full_install_does(command, voice01, tmp_path):
    profile = tmp_path / "profile.json"
    command("enrol", *voice01[1], "--out", profile)
    reading = json.loads(command("detect", *voice01[3], "--profile", profile, "--together", "--json"))
    (expected,) = sobervoice.detect(voice01[3], profile=profile, together=True, jobs=1)
    assert reading["score"] is not None
    assert reading == json.loads(expected.to_json())
    assert "verdict" in json.loads(command("monitor", voice01[3][0], "--profile", profile, "--json").splitlines()[0])


@pytest.mark.parametrize("name", ["encoder", "convnet"])
def test_the_runtime_runs_trained_detectors(command, voice01, tmp_path, name):
    with tarfile.open(STORED / "graphs.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    (expected,) = sobervoice.detect(voice01[3][0], detector=tmp_path / name)
    reading = json.loads(command("detect", voice01[3][0], "--detector", tmp_path / name, "--json"))
    assert reading == json.loads(expected.to_json())


def test_a_few_files_load_no_cache_pool_or_cabin(python, voice01):
    imported = set(python("-c", LIST_IMPORTS_SCRIPT, "detect", *voice01[1][:2]).stdout.splitlines()[-1].split())
    assert "sobervoice.detection.detector" in imported
    assert not imported & {
        "huggingface_hub",
        "loky",
        "sobervoice.parallel.pool",
        "sobervoice.parallel.cluster",
        "sobervoice.data",
        "sobervoice.training",
    }


@pytest.mark.parametrize(
    ("arguments", "target"),
    [
        (["-m", "sobervoice", "train", "corpus", "--out", "out"], "."),
        (["-m", "sobervoice", "serve"], '".[serve]"'),
        (["-m", "sobervoice", "monitor", "--mic"], '"./runtime[microphone]"'),
        (["-c", "from sobervoice import compare"], "."),
        (["-c", "import sobervoice.features.is11"], '"./runtime[is11]"'),
    ],
)
def test_what_is_missing_gives_its_install_line(python, arguments, target):
    assert python(*arguments).stderr.rstrip().endswith(f"pip install {target}")


def test_a_format_that_needs_ffmpeg_gives_its_install_line_and_stops_no_other(python, voice01, tmp_path):
    with av.open(tmp_path / "voice.m4a", "w") as container:
        stream = container.add_stream("aac", 16_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(sobervoice.load_audio(voice01[1][0])[None], "flt", "mono")
        frame.rate = 16_000
        container.mux([*stream.encode(frame), *stream.encode()])
    process = python("-m", "sobervoice", "detect", tmp_path / "voice.m4a", voice01[1][0], "--json")
    refusal, reading = map(json.loads, process.stdout.splitlines())
    assert refusal["error"].endswith('pip install "./runtime[ffmpeg]"')
    assert "verdict" in reading


def test_both_distributions_have_the_same_bounds():
    assert set(read_declared_requirements("runtime", "is11", "ffmpeg", "microphone")) <= set(
        read_declared_requirements(".")
    )


def test_the_tested_versions_cover_every_dependency():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pinned = dict(line.split("==") for line in lines if not line.startswith("#"))
    for requirement in read_declared_requirements(".", "neural", "serve", "cluster", "dev"):
        assert pinned[requirement.name] in requirement.specifier
