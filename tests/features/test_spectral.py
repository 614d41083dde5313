"""Test the spectral features."""

import librosa
import numpy as np
import pytest

from sobervoice.features.logmel import BAND_COUNT, map_frames
from sobervoice.features.spectral import SPECTRAL_NAMES, compute_log_mel_and_spectral

TIME_S = np.arange(24_000) / 16_000


def extract_spectral_features(samples):
    return dict(zip(SPECTRAL_NAMES, map_frames(compute_log_mel_and_spectral, samples).T[BAND_COUNT:], strict=True))


def test_values_match_librosa():
    sweep = np.sin(2 * np.pi * 1500 * TIME_S**2) + np.random.default_rng(0).normal(0, 0.02, len(TIME_S))
    actual, peer = extract_spectral_features(sweep), librosa.feature
    framing = {"y": sweep, "hop_length": 160, "center": False}
    spectrum = {**framing, "sr": 16_000, "n_fft": 512}
    np.testing.assert_allclose(actual["centroid_hz"], peer.spectral_centroid(**spectrum)[0], rtol=1e-4)
    np.testing.assert_allclose(actual["bandwidth_hz"], peer.spectral_bandwidth(**spectrum)[0], rtol=1e-4)
    assert np.mean(actual["roll_off_hz"] == peer.spectral_rolloff(**spectrum)[0]) > 0.98
    np.testing.assert_allclose(actual["zero_crossing_rate"], peer.zero_crossing_rate(**framing, frame_length=512)[0])
    levels_db = librosa.power_to_db(peer.melspectrogram(**spectrum, n_mels=40), top_db=None)
    np.testing.assert_allclose([actual[f"mfcc_{n}"] for n in range(13)], peer.mfcc(S=levels_db, n_mfcc=13), atol=1e-2)


@pytest.mark.parametrize(("tone_hz", "note"), [(880, "a"), (1046.5, "c"), (1480, "f#")])
def test_chroma_peaks_at_the_note_of_a_tone(tone_hz, note):
    chroma = {
        name: row.mean()
        for name, row in extract_spectral_features(np.sin(2 * np.pi * tone_hz * TIME_S)).items()
        if "chroma" in name
    }
    assert max(chroma, key=chroma.get) == f"chroma_{note}"
    assert sum(chroma.values()) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("length", [0, 2000])
def test_silence_is_finite(length):
    assert np.isfinite(map_frames(compute_log_mel_and_spectral, np.zeros(length, np.float32))).all()
