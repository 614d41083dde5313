"""A profile of format 3 opens whole and keeps its reading. Never regenerate stored/3.

It holds five prompts of voice01's first day, and a sitting that was learned from a check-in on the second.
"""

import json
import lzma
from pathlib import Path

import pytest

from sobervoice import Detector, Profile
from sobervoice.audio.loading import load_audio
from sobervoice.detection.replay import extract_replay_signature, is_replay


def test_the_profile_keeps_its_content_reading_and_replay_signatures(voice01, tmp_path):
    content = lzma.decompress((Path(__file__).parent / "stored/3/profile.json.xz").read_bytes())
    (path := tmp_path / "profile.json").write_bytes(content)
    profile = Profile.load(path)
    profile.save(path)
    assert json.loads(path.read_text())["sittings"] == json.loads(content)["sittings"]
    assert [sitting.supervised for sitting in profile.sittings] == [True, False]
    reading = Detector.builtin().detect_together(voice01[3][:5], profile=profile)
    assert (reading.score, reading.matched_s, reading.markers[0].value) == pytest.approx(
        (6.788, 14.46, 1.399), abs=0.02
    )
    signatures = [extract_replay_signature(load_audio(clip)) for clip in voice01[1][:5]]
    assert is_replay(signatures, profile.sittings[0].replay_signatures)
