"""Compute the training targets: contours that signal processing extracts from the clean, anechoic recording."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage, signal

from sobervoice.audio.samples import RATE_HZ, Floats, Samples
from sobervoice.features.is11.pitch import track_pitch
from sobervoice.features.logmel import get_mel_filters

CONTOUR_HOP = 160  # In samples. Row i of the contours is centred on sample (i + 1) * CONTOUR_HOP.
SPOKEN, VOWEL_POWER, SEMITONES, CEPSTRAL_CHANGE, BAND_POWER = range(5)

_VOWEL_BINS = slice(14, 92)  # 440 to 2,900 Hz
_BAND_EDGES = np.array([8, 14, 22, 32, 44, 58, 74, 92, 112])
_HIGH_PASS = signal.firwin(641, 100, window=("kaiser", 8), pass_zero=False, fs=RATE_HZ).astype(np.float32)
_SYLLABLE_FLOOR = 10 ** (-12 / 10)  # Relative to the power of loud syllables.


def extract_contours(samples: Samples) -> Samples:
    """Return five contours per 10 ms of `samples`, in the columns `SPOKEN` to `BAND_POWER`."""
    frames = sliding_window_view(np.pad(samples, (96, 256)), 512)[::CONTOUR_HOP][: len(samples) // CONTOUR_HOP]
    power = np.abs(fft.rfft(frames * signal.get_window("hann", 512).astype(np.float32))) ** 2
    speech_mask = _detect_speech(power)
    vowel_power = ndimage.gaussian_filter1d(power[:, _VOWEL_BINS].sum(axis=1), 1.5)
    vowel_power = np.maximum(vowel_power - 1.3 * np.quantile(vowel_power, 0.1), 0) * speech_mask
    f0_hz = np.resize(track_pitch(signal.oaconvolve(samples, _HIGH_PASS, "same"))[0], len(power))
    mel = (power @ get_mel_filters())[:, 2:31]
    weights = compute_sounding_fraction(vowel_power / compute_loud_power(vowel_power)) + 1e-9
    cepstra = fft.dct(np.log(mel + 1e-2 * np.average(mel.mean(axis=1), weights=weights)), norm="ortho")[:, 1:10]
    change = np.linalg.norm(ndimage.gaussian_filter1d(cepstra, 1.2, axis=0, order=1), axis=1)
    band_power = power[:, _BAND_EDGES[0] : _BAND_EDGES[-1]].sum(axis=1)
    return np.stack(
        [speech_mask, vowel_power, 12 * np.log2(np.maximum(f0_hz, 1)), change, band_power], axis=1, dtype=np.float32
    )


def compute_loud_power(vowel_power: Floats) -> float:
    """Return the power-weighted mean of `vowel_power`. Unlike a quantile, it is independent of pause duration."""
    return float(vowel_power @ vowel_power / (vowel_power.sum() + 1e-20)) + 1e-20


def compute_sounding_fraction(loudness: Floats) -> Floats:
    """Return a smoothed indicator in [0, 1] of the frames whose relative `loudness` is above 0.05."""
    return ndimage.gaussian_filter1d(np.clip(loudness / 0.05, 0, 1), 4)


def compute_timing_targets(contours: Samples) -> Samples:
    """Return per row of `contours`: nucleus height, its movement, the sounding fraction and the cepstral change.

    A syllable of height h and duration t rises and falls by 2 h and has the area h t / 2, so the first two give the
    syllable rate. Unlike a peak count, their ratio changes smoothly when a weak syllable is missed.
    """
    loudness = contours[:, VOWEL_POWER] / compute_loud_power(contours[:, VOWEL_POWER])
    height = np.sqrt(loudness + _SYLLABLE_FLOOR) - np.sqrt(_SYLLABLE_FLOOR)
    sounding_fraction = compute_sounding_fraction(loudness)
    raw_changes = (np.abs(np.diff(height, prepend=height[0])), sounding_fraction * contours[:, CEPSTRAL_CHANGE])
    movement, change = (ndimage.gaussian_filter1d(values, 2) for values in raw_changes)
    return np.stack([height, 8 * movement, sounding_fraction, change], axis=1, dtype=np.float32)


def _detect_speech(power: Floats) -> Floats:
    """Return a mask of the frames above the background, dilated by 70 ms and with gaps under 0.24 s closed."""
    bands = np.add.reduceat(power[:, : _BAND_EDGES[-1]], _BAND_EDGES[:-1], axis=1)
    bands /= bands.sum(axis=1).mean() / 104 + 1e-30
    background = np.quantile(bands, 0.1, axis=0) + 3e-3 * bands.mean(axis=0) + 0.015
    level_db = ndimage.uniform_filter1d(10 * np.log10((bands / background).mean(axis=1) + 0.5), 5)
    level_db -= np.quantile(level_db, 0.1)
    top_db = np.quantile(level_db, 0.95)
    region_ids, region_count = ndimage.label(level_db > max(0.25 * top_db, top_db - 23))
    all_ids = np.arange(region_count + 1)
    is_speech = (
        (ndimage.maximum(level_db, region_ids, all_ids) > 0.55 * top_db)
        & (np.bincount(region_ids) >= 8)
        & (all_ids > 0)
    )
    return ndimage.minimum_filter1d(ndimage.maximum_filter1d(is_speech[region_ids].astype(float), 25), 11)
