"""Detectors and profiles of format 1 open whole and keep their scores.

Commit 24d9d13 made the files in stored/1 from the demo's synthetic voices; never regenerate them. `encoder` and
`finetune` use a tiny Whisper with random weights. The profiles hold day 1 of voice01, and the scores are of day 3.
"""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

from sobervoice import Detector, Profile

FIXTURE_DIRECTORY = Path(__file__).parent / "stored" / "1"
GRAPH_SCORES = json.loads((FIXTURE_DIRECTORY / "graphs.scores.json").read_text())
ORIGINAL_SCORES = json.loads((FIXTURE_DIRECTORY / "scores.json").read_text()) | {
    name: scores["together"] for name, scores in GRAPH_SCORES.items()
}
# The same readings at commit 98d48de, whose segmenter and variance model differ from those of format 1.
CURRENT_SCORES = {
    "builtin": 4.991,
    "light": 7.556,
    "svm-clean": 8.886,
    "encoder": 4.526,
    "finetune": 0.362,
    "convnet": 1.031,
}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    directory = shutil.copytree(FIXTURE_DIRECTORY, tmp_path_factory.mktemp("stored") / "1")
    with tarfile.open(FIXTURE_DIRECTORY / "graphs.tar.xz") as archive:
        archive.extractall(directory, filter="data")

    def load_detector_and_profile(name):
        return Detector.of(None if name == "builtin" else directory / name), directory / f"{name}.profile.json"

    return load_detector_and_profile


@pytest.mark.parametrize("name", ORIGINAL_SCORES)
def test_a_profile_gives_its_score_and_a_verdict_once_it_has_a_voiceprint(name, stored, voice01):
    detector, profile = stored(name)
    reading = detector.detect_together(voice01[3], profile=profile)
    assert reading.score == pytest.approx(CURRENT_SCORES[name], abs=0.01)
    assert reading.score == pytest.approx(ORIGINAL_SCORES[name], abs=0.25, rel=0.35 if name == "builtin" else 0.15)
    assert (reading.verdict, reading.reason_code, reading.notes) == ("cannot_tell", "voice_unknown", ())
    extended = detector.enrol(voice01[2][0], profile=profile)
    assert detector.detect_together(voice01[2][1:], profile=extended).reason_code in (None, "between_thresholds")


@pytest.mark.parametrize("name", GRAPH_SCORES)
def test_a_stored_graph_scores_short_clips_as_it_did(name, stored, voice01):
    detector, profile = stored(name)
    for expected, profile_path in (
        (GRAPH_SCORES[name]["clips"], None),
        (GRAPH_SCORES[name]["clips_with_profile"], profile),
    ):
        scores = [detector.detect(voice01[1][0].with_name(clip), profile=profile_path).score for clip in expected]
        assert np.median(np.abs(np.subtract(scores, list(expected.values())))) < 0.25


@pytest.mark.parametrize("name", ORIGINAL_SCORES)
def test_nothing_is_lost_when_it_is_saved_again(name, stored, voice01, tmp_path):
    detector, path = stored(name)
    Profile.load(path).save(tmp_path / "profile.json")
    (sitting,), old = Profile.load(tmp_path / "profile.json").sittings, json.loads(path.read_text())
    assert sitting.created == old["created"]
    for segment, observation in zip(sitting.segments, old["observations"], strict=True):
        assert {*observation["values"].values(), observation["speech_s"]} <= set(segment.values.values())
    if name != "builtin":
        detector.save(tmp_path / "detector")
        reloaded_reading = Detector.load(tmp_path / "detector").detect(voice01[3][0], profile=tmp_path / "profile.json")
        assert reloaded_reading == detector.detect(voice01[3][0], profile=path)
