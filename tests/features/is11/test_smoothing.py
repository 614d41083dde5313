import librosa
import numpy as np
from scipy.ndimage import uniform_filter1d

from sobervoice.features.is11.smoothing import compute_deltas, smooth_contours

ROWS = np.random.default_rng(0).normal(size=(3, 50)).astype(np.float32)


def test_smoothing_matches_scipy():
    np.testing.assert_allclose(smooth_contours(ROWS), uniform_filter1d(ROWS, 3, mode="nearest"), atol=1e-6)


def test_deltas_match_librosa():
    np.testing.assert_allclose(compute_deltas(ROWS), librosa.feature.delta(ROWS, width=5, mode="nearest"), atol=1e-6)


def test_filters_do_not_cross_a_gap():
    f0_hz = np.array([[0, 120, 120, 120, 0, 0, 240, 0, 90, 90]], np.float32)
    np.testing.assert_allclose(smooth_contours(f0_hz, f0_hz[0] > 0), f0_hz, rtol=1e-6)
    np.testing.assert_allclose(compute_deltas(f0_hz, f0_hz[0] > 0), 0, atol=1e-6)
