import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal
from typer.testing import CliRunner

from scripts import open_data
from scripts.speaker_augmentation import Augmenter, load_speaker_clips
from sobervoice.audio.loading import load_audio
from sobervoice.cli import app
from sobervoice.features.voiceprint import (
    EMBEDDING_SIZE,
    READING_THRESHOLD,
    compute_similarity,
    compute_voiceprint,
    ensure_voiceprint_graph,
)


@pytest.fixture(scope="module")
def speech(voice01):
    return load_audio(voice01[1][0])


def compute_cosine(first, second):
    return first[:-1] @ second[:-1] / np.linalg.norm(first[:-1]) / np.linalg.norm(second[:-1])


@given(st.integers(0, 130_000), st.sampled_from([0, 1e-9, 1, 2e9]), st.sampled_from(["noise", "click", "constant"]))
def test_any_samples_give_a_unit_vector(length, level, kind):
    shapes = {"noise": np.random.default_rng(0).normal(size=length), "click": np.arange(length) == length // 2}
    values = compute_voiceprint((level * shapes.get(kind, np.ones(length))).astype(np.float32))
    assert values.shape == (EMBEDDING_SIZE,)
    assert np.linalg.norm(values) == pytest.approx(1, abs=1e-5)


def test_level_tilt_and_rumble_change_little(speech):
    original = compute_voiceprint(speech)
    np.testing.assert_allclose(compute_voiceprint(speech * np.float32(1e-4)), original, atol=1e-3)
    assert compute_cosine(compute_voiceprint(signal.lfilter([1, -0.7], 1, speech).astype(np.float32)), original) > 0.9
    rumble = 10 ** (35 / 20) * np.sqrt(2) * speech.std() * np.sin(2 * np.pi * 25 / 16_000 * np.arange(len(speech)))
    assert compute_cosine(compute_voiceprint((speech + rumble).astype(np.float32)), original) > 0.7


def test_short_and_noisy_segments_are_less_reliable(speech):
    noisy = speech + np.random.default_rng(0).normal(0, speech.std(), len(speech)).astype(np.float32)
    clean, *degraded = (
        np.linalg.norm(compute_voiceprint(samples)[:-1]) for samples in (speech, noisy, speech[4000:14_000])
    )
    assert max(degraded) < clean - 0.05


@pytest.mark.parametrize("reliability", [0.3, 0.6])
@pytest.mark.parametrize("true_cosine", [0.0, 0.5, 1.0])
def test_similarity_recovers_the_cosine_between_two_voices(reliability, true_cosine):
    rng = np.random.default_rng(0)

    def make_voiceprints(voice, reliability):
        errors = rng.normal(size=(400, EMBEDDING_SIZE - 3))
        errors *= np.sqrt(1 - reliability**2) / np.linalg.norm(errors, axis=1, keepdims=True)
        directions = np.c_[np.tile(np.multiply(voice, reliability), (400, 1)), errors]
        return np.c_[directions * reliability, np.full(400, np.sqrt(1 - reliability**2))]

    profile = make_voiceprints([1, 0], 0.5), rng.uniform(1, 4, 400)
    scores = compute_similarity(make_voiceprints([true_cosine, np.sqrt(1 - true_cosine**2)], reliability), *profile)
    target_scores = compute_similarity(make_voiceprints([1, 0], 0.5), *profile)
    assert scores.mean() / target_scores.mean() == pytest.approx(true_cosine, abs=0.02)


def test_held_out_speakers_are_verified_in_quiet_and_in_a_car(shared_data):
    rows = [row for row in open_data.list_speech_rows(shared_data, "everyday.csv", held_out=True) if row["sex"] == "m"]
    speakers = sorted({row["speaker"] for row in rows})[:6]
    speaker_clips = [
        list(load_speaker_clips(shared_data, [row for row in rows if row["speaker"] == name][:10])) for name in speakers
    ]
    car = Augmenter(shared_data, held_out=True)
    profiles = [[compute_voiceprint(clip.samples) for clip in clips[:5]] for clips in speaker_clips]
    for condition in ("clean", "city+music10", "highway"):
        tests = [
            [compute_voiceprint(car.apply_condition(condition, clip)) for clip in clips[5:]] for clips in speaker_clips
        ]
        accepted = np.array(
            [
                [
                    compute_similarity(test_voiceprints, profile, [2] * 5).mean() > READING_THRESHOLD
                    for test_voiceprints in tests
                ]
                for profile in profiles
            ]
        )
        assert accepted.trace() >= 5
        assert accepted.sum() - accepted.trace() <= 2


def test_a_fetched_directory_works_offline_without_heavy_imports(speech, tmp_path, monkeypatch):
    assert CliRunner().invoke(app, ["fetch", str(tmp_path / "fetched")]).exit_code == 0
    copy = shutil.copytree(tmp_path / "fetched", tmp_path / "copy")
    files_before = sorted(copy.iterdir())
    monkeypatch.setenv("SOBERVOICE_MODELS", str(copy))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['onnx', 'scipy', 'torch', 'huggingface_hub'])); import numpy;"
        "from sobervoice.features.voiceprint import compute_voiceprint;"
        "sys.stdout.buffer.write(compute_voiceprint(numpy.frombuffer(sys.stdin.buffer.read(), 'f4')).tobytes())"
    )
    stdout = subprocess.check_output([sys.executable, "-c", script], input=speech.tobytes())
    np.testing.assert_array_equal(np.frombuffer(stdout, np.float32), compute_voiceprint(speech))
    assert sorted(copy.iterdir()) == files_before


def test_fetch_never_reports_a_corrupt_model_as_ready(tmp_path, monkeypatch):
    path = Path(shutil.copy(ensure_voiceprint_graph(), tmp_path))  # The copy has no checksum file.
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert "Ready" in CliRunner().invoke(app, ["fetch", str(tmp_path)]).output
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(4000))
    result = CliRunner().invoke(app, ["fetch", str(tmp_path)])
    assert "Ready" not in result.output
    assert f"{path} is corrupt" in str(result.exception)
