"""Build triangular mel filterbanks."""

import numpy as np

from sobervoice.audio.samples import RATE_HZ, Floats

# Slaney's scale is linear up to 1 kHz, which is 15 mel, and logarithmic above.
_SLANEY_BREAK_HZ = 1000
_SLANEY_BREAK_MEL = 15
_SLANEY_NEPERS_PER_MEL = np.log(6.4) / 27


def compute_mel_edges_hz(band_count: int, *, low_hz: float, high_hz: float, break_hz: float = 700) -> Floats:
    """Return `band_count + 2` band edges from `low_hz` to `high_hz`, evenly spaced in `log(1 + hz / break_hz)`.

    The default `break_hz` gives HTK's mel scale.
    """
    return np.geomspace(break_hz + low_hz, break_hz + high_hz, band_count + 2) - break_hz


def build_triangular_filters(bin_hz: Floats, edges_hz: Floats, *, unit_area: bool = False) -> Floats:
    """Return float64 triangular filters of shape `(len(edges_hz) - 2, len(bin_hz))`.

    Args:
        bin_hz: The centre frequency of each FFT bin.
        edges_hz: Ascending band edges. Filter `i` rises from edge `i` to edge `i + 1` and falls to edge `i + 2`.
        unit_area: Scale each triangle to an area of 1 instead of a height of 1.
    """
    corners_hz = np.lib.stride_tricks.sliding_window_view(edges_hz, 3)
    return np.array(
        [
            np.interp(bin_hz, (low_hz, peak_hz, high_hz), (0, 2 / (high_hz - low_hz) if unit_area else 1, 0))
            for low_hz, peak_hz, high_hz in corners_hz
        ]
    )


def build_slaney_filters(bin_hz: Floats, band_count: int) -> Floats:
    """Return Slaney's unit-area filters from 0 to 8 kHz, float64 of shape `(band_count, len(bin_hz))`.

    These are the filters of librosa and Whisper. `bin_hz` holds the centre frequency of each FFT bin.
    """
    highest_mel = _SLANEY_BREAK_MEL + np.log(RATE_HZ / 2 / _SLANEY_BREAK_HZ) / _SLANEY_NEPERS_PER_MEL
    edges_mel = np.linspace(0, highest_mel, band_count + 2)
    linear_hz = edges_mel * _SLANEY_BREAK_HZ / _SLANEY_BREAK_MEL
    logarithmic_hz = _SLANEY_BREAK_HZ * np.exp(_SLANEY_NEPERS_PER_MEL * (edges_mel - _SLANEY_BREAK_MEL))
    edges_hz = np.where(edges_mel < _SLANEY_BREAK_MEL, linear_hz, logarithmic_hz)
    return build_triangular_filters(bin_hz, edges_hz, unit_area=True)
