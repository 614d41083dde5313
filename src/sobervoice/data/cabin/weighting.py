"""Compute A-weighted SNRs. Road noise is mostly low-frequency, so its unweighted level overstates its masking."""

import numpy as np

from sobervoice.audio.samples import RATE_HZ, Floats, Samples
from sobervoice.data.cabin.clip import Mix, compute_mean_square


def compute_a_weighting(hz: Floats) -> Floats:
    """Return the power gain of the IEC 61672 A curve at the frequencies `hz`; it is 1 at 1 kHz."""
    square = hz**2
    poles = (square + 20.6**2) ** 2 * (square + 107.7**2) * (square + 737.9**2) * (square + 12194.0**2) ** 2
    gain: Floats = 10**0.2 * 12194.0**4 * square**4 / poles
    return gain


def compute_a_weighted_snr_db(speech: Samples, mix: Mix) -> float:
    """Return the A-weighted ratio of the non-silent `speech` to the road noise of `mix` in dB; NaN without noise."""
    if mix.noise is None:
        return np.nan
    noise = mix.noise.render_samples(len(speech), compute_mean_square(speech))
    return float(10 * np.log10(_compute_weighted_energy(speech) / _compute_weighted_energy(noise)))


def _compute_weighted_energy(samples: Samples) -> float:
    from scipy import fft

    length = fft.next_fast_len(len(samples), real=True)
    return float(np.abs(fft.rfft(samples, length)) ** 2 @ compute_a_weighting(fft.rfftfreq(length, 1 / RATE_HZ)))
