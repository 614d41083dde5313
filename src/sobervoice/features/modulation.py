"""Measure spectro-temporal modulation: the spectrogram's ripple at each rate in time and each scale in frequency.

These are the Gabor filters of auditory models. They respond to the movements of speech and ignore anything stationary,
such as a car's hum or a microphone's frequency response.
"""

from functools import cache
from itertools import count
from math import ceil

import numpy as np
from numpy import fft
from numpy.typing import NDArray

from sobervoice.audio.samples import Floats, Samples
from sobervoice.features.logmel import BAND_COUNT, FRAMES_PER_S, compute_log_mel

RATES_HZ = (0, 1.5, -1.5, 3, -3, 6, -6, 12, -12, 24, -24)  # At a negative rate the ripple rises in frequency.
SCALES = (0, 0.04, 0.1, 0.2, 0.38)  # These are in cycles per mel band.
CENTRE_BANDS = range(4, BAND_COUNT - 2, 3)
MODULATION_NAMES = tuple(
    f"ripple_{rate:g}hz_scale{scale:g}_band{band}__{summary}"
    for summary in ("log_mean", "log_stddev")
    for scale in SCALES
    for band in CENTRE_BANDS
    for rate in RATES_HZ
)

_RELATIVE_FLOOR = 3e-3  # Power this far below the mean is noise.
_PADDING_FRAMES = FRAMES_PER_S // 2  # This limits the wrap-around of the circular convolution.
_DECIMATION = 2  # The envelopes need only every other frame.


def compute_modulation_features(samples: Samples) -> Samples:
    """Return one value for each of `MODULATION_NAMES`, from `samples` at 16 kHz."""
    power = np.exp(compute_log_mel(samples) * np.float32(np.log(10) / 10))
    levels = np.log(power + _RELATIVE_FLOOR * power.mean())
    levels -= levels.mean(axis=1, keepdims=True)

    frame_count = levels.shape[1]
    envelope_length = ceil(frame_count / _DECIMATION)
    inverse_size = _find_fast_fft_size((frame_count + _PADDING_FRAMES) // _DECIMATION)
    spectra = fft.fft(_get_scale_filters() @ levels, inverse_size * _DECIMATION, norm="forward")
    halves = np.ascontiguousarray(spectra.reshape(-1, _DECIMATION, inverse_size).swapaxes(0, 1))
    bin_rates_hz = fft.fftfreq(inverse_size * _DECIMATION, 1 / FRAMES_PER_S)

    summaries = np.empty((2, len(spectra), len(RATES_HZ)), np.float32)
    for index, rate_hz in enumerate(RATES_HZ):
        gains = _compute_gaussian_gains(bin_rates_hz, rate_hz, 1.0).astype(np.complex64)
        gains = gains.reshape(_DECIMATION, inverse_size) * inverse_size
        # Adding the two halves of a spectrum is equivalent to keeping every other frame.
        envelopes = np.abs(fft.ifft(halves[0] * gains[0] + halves[1] * gains[1]))[:, :envelope_length]
        means = envelopes.sum(axis=1) / envelope_length
        envelopes -= means[:, None]
        summaries[:, :, index] = means, np.sqrt(np.vecdot(envelopes, envelopes) / envelope_length)
    log_summaries: Samples = np.log(summaries.ravel() + np.float32(1e-4))
    return log_summaries


def _find_fast_fft_size(min_size: int) -> int:
    """Return the first size from `min_size` with no prime factor above 11, without the cost of importing SciPy."""
    return next(size for size in count(min_size) if (2 * 3 * 5 * 7 * 11) ** 32 % size == 0)


@cache
def _get_scale_filters() -> NDArray[np.complex64]:
    """Return the filters across frequency, of shape `(len(SCALES) * len(CENTRE_BANDS), BAND_COUNT)`."""
    bin_scales = fft.fftfreq(2 * BAND_COUNT)
    kernels = fft.ifft([_compute_gaussian_gains(bin_scales, scale, 0.018) for scale in SCALES])
    filters: NDArray[np.complex64] = kernels[:, np.subtract.outer(CENTRE_BANDS, range(BAND_COUNT))].astype(np.complex64)
    return filters.reshape(-1, BAND_COUNT)


def _compute_gaussian_gains(axis: Floats, centre: float, min_width: float) -> Floats:
    gains: Floats = np.exp(-0.5 * ((axis - centre) / max(0.4 * abs(centre), min_width)) ** 2)
    return np.where(gains > 1e-6, gains, 0)  # Smaller gains would give denormal float32, which is slow.
