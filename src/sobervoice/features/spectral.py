"""Compute spectral shape, zero crossings, chroma and MFCCs on the frames of the log-mel spectrogram.

The second paper leaves these features to future work.
"""

from functools import cache
from types import ModuleType

import numpy as np

from sobervoice.audio.samples import Samples
from sobervoice.features.logmel import (
    BAND_COUNT,
    BIN_HZ,
    FRAME_SAMPLES,
    POWER_FLOOR,
    Array,
    compute_magnitudes,
    compute_mel_db,
)

_ROLL_OFF_SHARE = 0.85  # This is librosa's default.
_MFCC_COUNT = 13
_PITCH_CLASSES = ("c", "c#", "d", "d#", "e", "f", "f#", "g", "g#", "a", "a#", "b")

SPECTRAL_NAMES = (
    "centroid_hz",
    "roll_off_hz",
    "bandwidth_hz",
    "zero_crossing_rate",
    *(f"chroma_{name}" for name in _PITCH_CLASSES),
    *(f"mfcc_{index}" for index in range(_MFCC_COUNT)),
)


def compute_log_mel_and_spectral(frames: Array, xp: ModuleType) -> Array:
    """Return the log-mel bands and then `SPECTRAL_NAMES` for each of `frames`, with the array library `xp`.

    `frames` has shape `(frame_count, FRAME_SAMPLES)`, and the result `(frame_count, BAND_COUNT + len(SPECTRAL_NAMES))`.
    A frame's chroma sums to 1.
    """
    magnitudes, bin_hz = compute_magnitudes(frames, xp), xp.asarray(BIN_HZ.astype(np.float32))
    mel_db, bin_weights = compute_mel_db(magnitudes, xp), _normalize_rows(magnitudes)
    centroid_hz = _sum_rows(bin_weights * bin_hz)
    is_below_roll_off = xp.asarray(magnitudes.cumsum(1) < _ROLL_OFF_SHARE * _sum_rows(magnitudes), dtype=xp.float32)
    bandwidth_hz = xp.sqrt(_sum_rows(bin_weights * (bin_hz - centroid_hz) ** 2))
    is_negative = xp.asarray(frames < 0, dtype=xp.float32)
    crossing_rate = _sum_rows(xp.abs(is_negative[:, 1:] - is_negative[:, :-1])) / FRAME_SAMPLES
    chroma = _normalize_rows((magnitudes * magnitudes) @ xp.asarray(_get_chroma_filters()))
    mfcc = mel_db @ xp.asarray(_get_dct_matrix())
    roll_off_hz = _sum_rows(is_below_roll_off) * float(BIN_HZ[1])
    return xp.concatenate([mel_db, centroid_hz, roll_off_hz, bandwidth_hz, crossing_rate, chroma, mfcc], 1)


@cache
def _get_dct_matrix() -> Samples:
    """Return the orthonormal DCT-II from log-mel bands to cepstral coefficients, `(BAND_COUNT, _MFCC_COUNT)`."""
    cosines = np.cos(np.pi / BAND_COUNT * np.outer(np.arange(BAND_COUNT) + 0.5, np.arange(_MFCC_COUNT)))
    matrix: Samples = (cosines / np.linalg.norm(cosines, axis=0)).astype(np.float32)
    return matrix


@cache
def _get_chroma_filters() -> Samples:
    """Return `(bin_count, 12)` weights that share each bin above 0 Hz between its two nearest pitch classes."""
    semitones_from_c = 12 * np.log2(BIN_HZ[1:] / 440) + _PITCH_CLASSES.index("a")
    distance = np.abs((semitones_from_c[:, None] - np.arange(12) + 6) % 12 - 6)
    return np.pad(np.maximum(1 - distance, 0), ((1, 0), (0, 0))).astype(np.float32)


def _sum_rows(values: Array) -> Array:
    return values.sum(axis=1, keepdims=True)


def _normalize_rows(values: Array) -> Array:
    return values / _sum_rows(values).clip(min=POWER_FLOOR)
