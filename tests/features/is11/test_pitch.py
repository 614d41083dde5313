import numpy as np
import parselmouth
import pytest
from scipy.signal import butter, sosfilt

from sobervoice.audio.discovery import list_audio_files
from sobervoice.audio.loading import load_audio
from sobervoice.data.cabin.road_noise import generate_road_noise
from sobervoice.features.is11 import FEATURE_NAMES, is11
from sobervoice.features.is11.pitch import track_pitch
from tests.features.is11.signals import RATE_HZ, make_harmonic_tone


@pytest.mark.parametrize("harmonics", [range(1, 12), range(3, 10), [1]], ids=["full", "no_fundamental", "sine"])
@pytest.mark.parametrize("true_hz", [60, 70, 85, 100, 147, 220, 333, 480, 610])
def test_f0_of_steady_tones_is_within_1_percent(true_hz, harmonics):
    f0_hz, voicing = track_pitch(
        make_harmonic_tone(true_hz, [harmonic for harmonic in harmonics if harmonic * true_hz < 3000])
    )
    assert f0_hz[4:-4] == pytest.approx(true_hz, rel=0.01)
    assert np.median(voicing) > 0.9


def test_f0_tracks_a_glide_without_delay():
    true_hz = np.geomspace(100, 400, RATE_HZ)
    f0_hz, _ = track_pitch(make_harmonic_tone(true_hz))
    assert f0_hz[4:-4] == pytest.approx(true_hz[160::160][4:-4], rel=0.005)


def test_voicing_is_the_periodic_fraction_of_the_power():
    tone = make_harmonic_tone(200, duration_s=3)
    noise = np.random.default_rng(0).normal(0, tone.std() / 2, len(tone)).astype(np.float32)
    assert np.median(track_pitch(tone + noise)[1]) == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize(("gain", "offset"), [(0.01, 0), (500, 0), (-1, 0), (1, 0.5)])
def test_f0_is_invariant_to_level_polarity_and_offset(gain, offset):
    tone = make_harmonic_tone(np.geomspace(120, 180, RATE_HZ))
    assert track_pitch(gain * tone + offset)[0] == pytest.approx(track_pitch(tone)[0], rel=1e-4)


def test_white_noise_silence_and_dc_are_unvoiced():
    noise = np.random.default_rng(0).normal(0, 0.1, RATE_HZ).astype(np.float32)
    for samples in (noise, noise * 0, noise * 0 + 0.3):
        assert not track_pitch(samples)[0].any()


def test_hum_in_a_pause_is_unvoiced():
    f0_hz, _ = track_pitch(np.concatenate([make_harmonic_tone(180), make_harmonic_tone(100) / 100]))
    assert f0_hz[:95].all()
    assert not f0_hz[105:].any()


@pytest.mark.parametrize("road", ["city", "highway", "cobble"])
def test_road_noise_is_seldom_voiced(road):
    assert np.mean(track_pitch(generate_road_noise(road, 0)[: 10 * RATE_HZ])[0] > 0) < 0.1


def test_real_engines_are_mostly_unvoiced(shared_data):
    engines = [load_audio(path, end_s=15, past_end_ok=True) for path in (shared_data / "ambient").glob("engine*")]
    assert np.mean([np.mean(track_pitch(engine)[0] > 0) for engine in engines]) < 0.15


@pytest.fixture(scope="module")
def real_clips(shared_data):
    files = [list_audio_files(shared_data / corpus) for corpus in ("ravdess", "emodb", "everyday")]
    return [load_audio(path) for paths in files for path in paths[:: len(paths) // 40]]


def test_median_f0_is_within_2_percent_of_praat(real_clips):
    is_close = []
    for samples in real_clips:
        praat_hz = parselmouth.Sound(samples.astype(float), RATE_HZ).to_pitch().selected_array["frequency"]
        actual_hz = is11(samples)[FEATURE_NAMES.index("f0__quartile_2")]
        is_close.append(abs(actual_hz / np.median(praat_hz[praat_hz > 0]) - 1) < 0.02)
    assert np.mean(is_close) >= 0.9


def test_real_speech_keeps_its_pitch_without_the_fundamental(real_clips):
    high_pass = butter(8, 200, "highpass", fs=RATE_HZ, output="sos")
    original_hz, filtered_hz = (
        np.concatenate([track_pitch(transform(samples).astype(np.float32))[0] for samples in real_clips[::2]])
        for transform in (np.asarray, lambda samples: sosfilt(high_pass, samples))
    )
    both_voiced = (original_hz > 0) & (filtered_hz > 0)
    assert both_voiced.sum() > 0.85 * (original_hz > 0).sum()
    assert np.mean(np.abs(filtered_hz[both_voiced] / original_hz[both_voiced] - 1) < 0.1) > 0.96
