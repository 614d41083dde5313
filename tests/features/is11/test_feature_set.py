from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sobervoice.features.is11 import (
    CONTOUR_NAMES,
    FEATURE_NAMES,
    compute_is11_from_blocks,
    contours,
    frame_values,
    is11,
)
from tests.features.is11.signals import RATE_HZ, make_harmonic_tone, make_synthetic_speech

SPEECH = make_synthetic_speech(12)


@pytest.fixture
def short_chunks(monkeypatch):
    monkeypatch.setattr(frame_values, "_CHUNK_FRAMES", 300)


def compute_named_features(samples):
    return dict(zip(FEATURE_NAMES, is11(samples), strict=True))


def test_feature_counts_match_the_challenge():
    assert len(CONTOUR_NAMES) == 59
    assert len(set(FEATURE_NAMES)) == 4368
    per_contour = Counter(name.split("__")[0] for name in FEATURE_NAMES)
    assert Counter(per_contour.values()) == {37: 108, 36: 8, 42: 2}


def test_values_are_in_the_order_of_their_names():
    features = compute_named_features(SPEECH)
    rows = contours(SPEECH)
    for name, values in zip(CONTOUR_NAMES, rows, strict=True):
        if name in ("f0", "jitter", "jitter_of_jitter", "shimmer"):
            values = values[rows[CONTOUR_NAMES.index("f0")] > 0]
        assert features[f"{name}__mean"] == pytest.approx(values.mean(dtype=float), rel=1e-5)
        assert features[f"{name}__percentile_99"] == pytest.approx(np.percentile(values, 99), rel=1e-4)


def test_f0_functionals_of_two_rising_tones_and_a_pause():
    rising = make_harmonic_tone(np.linspace(150, 250, RATE_HZ))
    features = compute_named_features(np.concatenate([rising, rising * 0, rising]))
    assert features["f0__mean"] == pytest.approx(200, rel=0.01)
    assert features["f0_delta__quartile_2"] == pytest.approx(1, rel=0.02)
    assert features["f0__voiced_share"] == pytest.approx(2 / 3, abs=0.02)
    assert features["f0__voiced_length_mean"] == pytest.approx(1, abs=0.03)
    assert features["f0__duration"] == pytest.approx(2.99)


@given(
    length=st.one_of(st.integers(0, 1200), st.just(RATE_HZ)),
    gain=st.sampled_from([0, 1e-30, 1e-6, 1, 1000, 2.0**32]),
    shape=st.sampled_from(["speech", "dc", "click", "nyquist", "deep"]),
)
def test_features_are_finite_for_any_audio(length, gain, shape):
    index = np.arange(length)
    samples = {
        "speech": SPEECH[:length],
        "dc": np.ones(length),
        "click": index == length // 2,
        "nyquist": (-1.0) ** index,
        "deep": make_harmonic_tone(51)[:length],
    }[shape]
    values = is11((gain * samples).astype(np.float32))
    assert (values.shape, values.dtype) == ((4368,), np.float32)
    assert np.isfinite(values).all()


def test_a_read_only_strided_input_is_accepted():
    repeated = np.repeat(SPEECH[:RATE_HZ] + 0.1, 2)
    repeated.flags.writeable = False
    np.testing.assert_array_equal(is11(repeated[::2]), is11(SPEECH[:RATE_HZ] + 0.1))


def test_inaudible_noise_changes_little():
    clips = [make_synthetic_speech(2, seed) for seed in range(12)]
    noise = np.random.default_rng(0).normal(0, 1e-6, 2 * RATE_HZ).astype(np.float32)
    clean, noisy = (np.array([is11(clip + gain * noise) for clip in clips]) for gain in (0, 1))
    assert np.mean(np.abs(noisy - clean) / (clean.std(axis=0) + 1e-6)) < 0.01


@pytest.mark.usefixtures("short_chunks")
@pytest.mark.parametrize("size", [160, 4097, 100_000])
def test_blocks_of_any_size_give_the_same_values(size):
    blocks = [SPEECH[:0], *np.split(SPEECH, range(size, len(SPEECH), size)), SPEECH[:0]]
    np.testing.assert_array_equal(compute_is11_from_blocks(blocks), is11(SPEECH))


@pytest.mark.parametrize("length", [500 * 160 - 1, 500 * 160, 800 * 160 + 1, len(SPEECH)])
def test_chunked_contours_match_unchunked_contours(length, request):
    expected, values = contours(SPEECH[:length]), is11(SPEECH[:length])
    request.getfixturevalue("short_chunks")
    contour_std = expected.std(axis=1, keepdims=True)
    np.testing.assert_allclose(contours(SPEECH[:length]) / contour_std, expected / contour_std, atol=0.05)
    assert np.isclose(is11(SPEECH[:length]), values, rtol=0.01, atol=1e-6).mean() > 0.99
