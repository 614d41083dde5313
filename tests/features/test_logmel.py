"""Test the log-mel spectrogram."""

from itertools import pairwise

import librosa
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sobervoice.features.cached_audio import CachedAudio
from sobervoice.features.logmel import BAND_COUNT, LogMelFeatures, compute_log_mel

NOISE = np.random.default_rng(0).normal(0, 0.1, 30_000).astype(np.float32)
RAMPED_NOISE = NOISE * np.geomspace(1e-5, 1, len(NOISE), dtype=np.float32)


def test_values_match_librosa():
    power = librosa.feature.melspectrogram(
        y=RAMPED_NOISE, sr=16_000, n_fft=512, hop_length=160, n_mels=40, center=False
    )
    np.testing.assert_allclose(compute_log_mel(RAMPED_NOISE), librosa.power_to_db(power, top_db=None), atol=1e-3)


@pytest.mark.parametrize("length", [0, 1, 511, 512, 671])
def test_the_shortest_silence_is_one_frame_at_the_floor(length):
    np.testing.assert_allclose(compute_log_mel(np.zeros(length, np.float32)), np.full((BAND_COUNT, 1), -100), atol=1e-4)


def test_samples_need_not_be_contiguous():
    np.testing.assert_array_equal(compute_log_mel(NOISE[::2]), compute_log_mel(NOISE[::2].copy()))


@given(st.lists(st.integers(0, len(NOISE)), max_size=6), st.sampled_from([0, 100, 513, len(NOISE)]))
def test_values_do_not_depend_on_block_sizes(split_indices, length):
    samples = RAMPED_NOISE[len(RAMPED_NOISE) - length :]
    blocks = [samples[start:end] for start, end in pairwise([0, *sorted(split_indices), len(NOISE)])]
    spectrogram, features = compute_log_mel(samples), LogMelFeatures()
    np.testing.assert_allclose(np.hstack(list(features.extract_frames_from_blocks(blocks))), spectrogram, atol=1e-3)
    expected = np.concatenate([spectrogram.mean(axis=1), spectrogram.std(axis=1)])
    np.testing.assert_allclose(features.extract_features_from_blocks(blocks), expected, atol=1e-3)
    np.testing.assert_allclose(features.extract_features(CachedAudio.from_samples(samples)), expected, atol=1e-3)
    assert len(features.names) == len(expected)
