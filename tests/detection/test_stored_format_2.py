"""Detectors, profiles and exports of format 2 open whole and give the readings that commit 98d48de gave.

That commit made the files in stored/2 from the demo's synthetic voices; never regenerate them. `encoder` and `finetune`
use a tiny Whisper with random weights. Each profile holds two days of voice01.
"""

import json
import tarfile
from pathlib import Path

import pytest

import sobervoice
from sobervoice import Detector, Profile
from sobervoice.workflows.demo import CORPUS

FIXTURE_DIRECTORY = Path(__file__).parent / "stored" / "2"
EXPECTED_READINGS = json.loads((FIXTURE_DIRECTORY / "readings.json").read_text())
TOLERANCE = 0.01


@pytest.fixture(scope="module")
def stored_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("format-2")
    with tarfile.open(FIXTURE_DIRECTORY / "files.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    return directory


def load_detector(directory, name):
    return Detector.builtin() if name == "builtin" else Detector.load(directory / name)


def assert_contains(actual, expected, key_path=""):
    """Assert that `actual` has every key of `expected`, with numbers equal to within `TOLERANCE`."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in actual, f"{key_path}/{key}"
            assert_contains(actual[key], value, f"{key_path}/{key}")
    elif isinstance(expected, list):
        for index, (actual_item, expected_item) in enumerate(zip(actual, expected, strict=True)):
            assert_contains(actual_item, expected_item, f"{key_path}/{index}")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, abs=TOLERANCE + 1e-9, rel=1e-5), key_path
    else:
        assert actual == expected, key_path


@pytest.mark.parametrize("name", EXPECTED_READINGS)
def test_readings_are_unchanged(name, stored_directory):
    detector = load_detector(stored_directory, name)
    for case in EXPECTED_READINGS[name]:
        reading = detector.detect_together(
            [CORPUS.parent / clip for clip in case["clips"]],
            profile=stored_directory / f"{name}.profile.json" if case["with_profile"] else None,
            traits={"sex": "f"} if name == "convnet-sex" else None,
        )
        assert_contains(reading.to_dict(), case["reading"])
        assert reading.notes == ()


@pytest.mark.parametrize("name", EXPECTED_READINGS)
def test_saving_again_writes_the_same_documents(name, stored_directory, tmp_path):
    profile_path = stored_directory / f"{name}.profile.json"
    Profile.load(profile_path).save(tmp_path / "profile.json")
    saved_profile, stored_profile = (json.loads(path.read_text()) for path in (tmp_path / "profile.json", profile_path))
    stored_profile |= {"version": 3, "checksum": saved_profile["checksum"]}
    for sitting in stored_profile["sittings"]:  # Format 3 only adds these fields.
        sitting |= {"supervised": True, "prompts": [], "replay_signatures": []}
        for segment in sitting["segments"]:
            segment |= {"template": "", "prompt": None}
    assert saved_profile == stored_profile
    if name != "builtin":
        load_detector(stored_directory, name).save(tmp_path / name)
        saved, stored = (
            json.loads((root / name / "detector.json").read_text()) for root in (tmp_path, stored_directory)
        )
        assert saved == stored


@pytest.mark.parametrize("name", ["builtin", "light", "encoder"])
def test_an_export_keeps_its_files_keys_and_values(name, stored_directory, tmp_path):
    expected = json.loads((stored_directory / "exports.json").read_text())[name]
    sobervoice.export(load_detector(stored_directory, name), tmp_path)
    settings = json.loads((tmp_path / "preprocessing.json").read_text())
    assert set(expected["files"]) <= {path.name for path in tmp_path.iterdir()}
    expected_columns = {gate["column"] for gate in expected["settings"]["gates"]}
    settings["gates"] = [gate for gate in settings["gates"] if gate["column"] in expected_columns]
    expected_vectors = expected["settings"].pop("test_vectors")
    assert_contains(settings, expected["settings"] | {"made_by": settings["made_by"]})
    for vector, expected_vector in zip(settings["test_vectors"], expected_vectors, strict=False):
        assert vector.keys() >= expected_vector.keys()
        if not vector["with_profile"]:  # An export enrols anew, so readings with its profile use matched text.
            assert_contains(vector, expected_vector)
    assert len(settings["test_vectors"]) >= len(expected_vectors)
