"""Compute jitter and shimmer from single periods of the waveform.

Each period is cross-correlated with the next. The best lag, with sub-sample resolution, is its length, and the two
windows give their amplitudes. A frame averages the changes under its 60 ms Gaussian window.
"""

import numpy as np

from sobervoice.audio.samples import RATE_HZ, Samples
from sobervoice.features.is11.framing import HOP_SAMPLES, pad_signal
from sobervoice.features.is11.kernel import kernel
from sobervoice.features.is11.pitch_candidates import WINDOW_SAMPLES, build_gaussian_window

PERIOD_NAMES = ("jitter", "jitter_of_jitter", "shimmer")

_PERIOD_TOLERANCE = 0.1  # The maximum relative difference from the pitch track's period.
_MIN_CORRELATION = 0.5  # Below it, two windows are not consecutive periods of one voice.
_MARGIN_SAMPLES = WINDOW_SAMPLES  # Matching reads up to 2.85 of the longest periods ahead.
_WINDOW = build_gaussian_window(WINDOW_SAMPLES, RATE_HZ)


def compute_period_contours(samples: Samples, f0_hz: Samples) -> Samples:
    """Return relative perturbations of shape `(3, frames)`, in the order of `PERIOD_NAMES`; 0 where `f0_hz` is 0."""
    sums, weights = np.zeros((2, len(PERIOD_NAMES), len(f0_hz)), np.float32)
    signal = pad_signal(samples, _MARGIN_SAMPLES, remove_dc=True)
    _accumulate_perturbations(signal, f0_hz, np.empty((2, _MARGIN_SAMPLES), np.float32), sums, weights)
    return np.divide(sums, weights, out=np.zeros_like(sums), where=(weights > 0) & (f0_hz > 0))


@kernel
def _find_peak_index(signal: Samples, start: int, stop: int) -> int:
    window = signal[start:stop]
    peak_index, peak_amplitude = 0, np.float32(0)
    for i in range(len(window)):
        if abs(window[i]) > peak_amplitude:
            peak_index, peak_amplitude = i, abs(window[i])
    return start + peak_index


@kernel
def _match_period(signal: Samples, start: int, expected_length: float, scratch: Samples) -> tuple[float, float]:
    """Return the length of the period at `start` and its relative amplitude change, or zeros if the next differs."""
    window_size, min_lag = int(expected_length), int(expected_length * (1 - _PERIOD_TOLERANCE)) - 1
    lag_count = int(expected_length * (1 + _PERIOD_TOLERANCE)) + 3 - min_lag
    current, following = signal[start:], signal[start + min_lag :]
    current_energy = lagged_energy = np.float32(1e-12)
    for i in range(window_size):
        current_energy += current[i] * current[i]
        lagged_energy += following[i] * following[i]
    best_lag = 0
    for lag in range(lag_count):
        lagged = following[lag:]
        product = np.float32(0)
        for i in range(window_size):
            product += current[i] * lagged[i]
        amplitude = np.sqrt(max(lagged_energy, current_energy * np.float32(1e-4)))
        scratch[0, lag], scratch[1, lag] = product / amplitude, amplitude
        lagged_energy += lagged[window_size] * lagged[window_size] - lagged[0] * lagged[0]
    for lag in range(lag_count):
        if scratch[0, lag] > scratch[0, best_lag]:
            best_lag = lag
    amplitude = np.sqrt(current_energy)
    if best_lag == 0 or best_lag == lag_count - 1 or scratch[0, best_lag] < _MIN_CORRELATION * amplitude:
        return 0.0, 0.0
    rise, fall = scratch[0, best_lag] - scratch[0, best_lag - 1], scratch[0, best_lag] - scratch[0, best_lag + 1]
    length = min_lag + best_lag + 0.5 * (rise - fall) / (rise + fall)
    return length, 2.0 * abs(scratch[1, best_lag] - amplitude) / (scratch[1, best_lag] + amplitude)


@kernel
def _accumulate_perturbations(
    signal: Samples, f0_hz: Samples, scratch: Samples, sums: Samples, weights: Samples
) -> None:
    frame_count = len(f0_hz)
    origin = _MARGIN_SAMPLES + HOP_SAMPLES // 2  # The start of the 10 ms that frame 0 represents.
    mark, is_in_voiced_run = origin, False
    previous_length = second_previous_length = 0.0
    while mark < origin + frame_count * HOP_SAMPLES:
        frame = (mark - origin) // HOP_SAMPLES
        if not f0_hz[frame]:
            mark = origin + (frame + 1) * HOP_SAMPLES
            is_in_voiced_run, previous_length, second_previous_length = False, 0.0, 0.0
            continue
        expected_length = RATE_HZ / f0_hz[frame]
        quarter_period = int(expected_length / 4)
        # Aligning marks to the pulses keeps each pulse in one window, whatever the first mark was.
        if is_in_voiced_run:
            mark = _find_peak_index(signal, mark - quarter_period, mark + quarter_period)
        else:
            mark = _find_peak_index(signal, mark, mark + int(expected_length))
        length, shimmer = _match_period(signal, mark - quarter_period, expected_length, scratch)
        if length:
            jitter = 2 * abs(length - previous_length) / (length + previous_length)
            jitter_of_jitter = (
                3
                * abs(length - 2 * previous_length + second_previous_length)
                / (length + previous_length + second_previous_length)
            )
            centre = mark - _MARGIN_SAMPLES + 2 * quarter_period
            for neighbour in range(max(centre // HOP_SAMPLES - 3, 0), min(centre // HOP_SAMPLES + 3, frame_count)):
                weight = _WINDOW[centre - (neighbour + 1) * HOP_SAMPLES + WINDOW_SAMPLES // 2]
                for row, (change, is_defined) in enumerate(
                    (
                        (jitter, previous_length > 0),
                        (jitter_of_jitter, previous_length * second_previous_length > 0),
                        (shimmer, length > 0),
                    )
                ):
                    sums[row, neighbour] += weight * is_defined * change
                    weights[row, neighbour] += weight * is_defined
        mark += int((length or expected_length) + 0.5)
        is_in_voiced_run, previous_length, second_previous_length = True, length, previous_length
