"""Find each frame's pitch candidates, from 60 ms Gaussian windows.

Subharmonic summation (Hermes, 1988) selects them. The autocorrelation (Boersma, 1993) then refines each one and
measures the frame's periodicity at it.
"""

from typing import NamedTuple

import numpy as np

from sobervoice.audio.samples import RATE_HZ, Floats, Samples
from sobervoice.features.is11.framing import HOP_SAMPLES, count_frames, iterate_power_spectra, pad_signal
from sobervoice.features.is11.kernel import FloatBits, Indices, kernel

MIN_F0_HZ = 50.0
MAX_F0_HZ = 620.0
WINDOW_SAMPLES = 960

_WINDOW_SIGMA_S = 0.008
_DECIMATION = 2
_TAP_COUNT = 32
_LOW_PASS_HZ = 3600
_FFT_SIZE = 512
_BIN_COUNT = _FFT_SIZE // 2
_SUMMED_BIN_COUNT = 128  # Up to 2 kHz.
_STEPS_PER_OCTAVE = 48
_HARMONIC_COUNT = 15
_HARMONIC_DECAY = 0.84
_CANDIDATE_COUNT = 4
_MIN_SALIENCE = 0.3  # Relative to the frame's best candidate.
_MAX_REFINEMENT_STEPS = 10  # At 50 Hz, the spectrum's resolution is this coarse.
_RUMBLE_BIN_COUNT = 5  # Up to 80 Hz.
_NOISE_FLOOR = 1e-10  # The mean square of 16-bit quantization noise.


class PitchCandidates(NamedTuple):
    """The pitch candidates and levels of each frame."""

    octaves: Samples  # (frames, candidates): octaves above MIN_F0_HZ, the most salient first.
    periodicity: Samples  # (frames, candidates): in [0, 1], and 0 where there is no candidate.
    rumble: Samples  # (frames,): the fraction of the power below 80 Hz.
    peak: Samples  # (frames,): the largest amplitude in the central 10 ms.


def build_gaussian_window(size: int, rate_hz: float) -> Samples:
    """Return a float32 Gaussian window of `size` points at `rate_hz`, which is 0 outside the central 60 ms."""
    time_s = (np.arange(size) - (size - 1) / 2) / rate_hz
    gaussian = np.exp(-0.5 * (time_s / _WINDOW_SIGMA_S) ** 2) * (np.abs(time_s) < WINDOW_SAMPLES / RATE_HZ / 2)
    window: Samples = gaussian.astype(np.float32)
    return window


_LOW_PASS = np.hanning(_TAP_COUNT) * np.sinc(
    (np.arange(_TAP_COUNT) - (_TAP_COUNT - 1) / 2) * 2 * _LOW_PASS_HZ / RATE_HZ
)
_LOW_PASS = (_LOW_PASS / _LOW_PASS.sum()).astype(np.float32)
_WINDOW = build_gaussian_window(_FFT_SIZE, RATE_HZ / _DECIMATION)
_POWER_WINDOW = build_gaussian_window(WINDOW_SAMPLES, RATE_HZ) ** 2
_POWER_WINDOW /= _POWER_WINDOW.sum()
_HALF_SUPPORT_SAMPLES = (_FFT_SIZE * _DECIMATION + _TAP_COUNT) // 2  # On each side of a frame's centre.
_BIN_HZ = RATE_HZ / _DECIMATION / _FFT_SIZE
_HZ = np.arange(1, _BIN_COUNT + 1) * _BIN_HZ
_PITCH_COUNT = int(np.log2(MAX_F0_HZ / MIN_F0_HZ) * _STEPS_PER_OCTAVE) + 3  # A peak needs two neighbours.
_PADDED_PITCH_COUNT = -(-_PITCH_COUNT // 64) * 64  # A whole number of SIMD vectors.
_PITCHES_HZ = MIN_F0_HZ * 2 ** ((np.arange(_PITCH_COUNT) - 1) / _STEPS_PER_OCTAVE)


def _build_summation_matrix() -> Floats:
    """Return the `(bins, pitches)` matrix that sums a spectrum, interpolated at each pitch's harmonics."""
    hz = _HZ[:_SUMMED_BIN_COUNT, None]
    weights = np.zeros((_SUMMED_BIN_COUNT, _PITCH_COUNT))
    for harmonic in range(1, _HARMONIC_COUNT + 1):
        interpolation = 1 - np.abs(hz - harmonic * _PITCHES_HZ) / _BIN_HZ
        weights += _HARMONIC_DECAY ** (harmonic - 1) * np.maximum(interpolation, 0)
    weighted: Floats = weights * hz / np.hypot(hz, 100)  # Hearing is insensitive to the lowest frequencies.
    return weighted


_SUMMATION = _build_summation_matrix().astype(np.float32)
# Maps a power spectrum to the autocorrelation at each period, divided by the window's autocorrelation.
_WINDOW_DECAY = np.exp(-((2 * _WINDOW_SIGMA_S * _PITCHES_HZ[:, None]) ** -2))
_CORRELATION = (np.cos(2 * np.pi * _HZ / _PITCHES_HZ[:, None]) / _WINDOW_DECAY).astype(np.float32)


def find_pitch_candidates(samples: Samples) -> PitchCandidates:
    """Return the pitch candidates of each 10 ms frame of the 16 kHz `samples`."""
    frame_count = count_frames(samples)
    signal = pad_signal(samples, _HALF_SUPPORT_SAMPLES - HOP_SAMPLES, remove_dc=True)
    decimated = np.empty((frame_count - 1) * HOP_SAMPLES // _DECIMATION + _FFT_SIZE, np.float32)
    even, odd = np.empty((2, len(signal) // 2), np.float32)
    _decimate(signal, even, odd, decimated)
    total, rumble, peak = np.empty((3, frame_count), np.float32)
    _measure_levels(signal, total, peak)

    octaves, periodicity = np.zeros((2, frame_count, _CANDIDATE_COUNT), np.float32)
    for batch, power in iterate_power_spectra(decimated, _WINDOW, HOP_SAMPLES // _DECIMATION, frame_count):
        peaks = np.zeros((len(power), _SUMMED_BIN_COUNT), np.float32)
        _enhance_peaks(power, np.empty(_SUMMED_BIN_COUNT + 6, np.float32), peaks)
        candidates = np.zeros((len(power), _CANDIDATE_COUNT), np.int64)
        _select_candidates((peaks @ _SUMMATION).view(np.int32), np.zeros(_PADDED_PITCH_COUNT, np.int32), candidates)
        _refine_candidates(power, total[batch], _CORRELATION, candidates, octaves[batch], periodicity[batch])
        rumble[batch] = power[:, :_RUMBLE_BIN_COUNT].sum(axis=1)
    return PitchCandidates(octaves, periodicity, rumble / total, peak)


@kernel
def _decimate(signal: Samples, even: Samples, odd: Samples, out: Samples) -> None:
    for i in range(len(even)):
        even[i], odd[i] = signal[2 * i], signal[2 * i + 1]
    for i in range(len(out)):
        total = np.float32(0)
        for tap in range(_TAP_COUNT // 2):
            total += even[i + tap] * _LOW_PASS[2 * tap] + odd[i + tap] * _LOW_PASS[2 * tap + 1]
        out[i] = total


@kernel
def _measure_levels(signal: Samples, power: Samples, peak: Samples) -> None:
    """Measure power and peak before decimation, so that a fricative's noise lowers its periodicity."""
    for frame in range(len(power)):
        window = signal[frame * HOP_SAMPLES + _HALF_SUPPORT_SAMPLES - WINDOW_SAMPLES // 2 :]
        total = np.float32(_NOISE_FLOOR)
        for i in range(WINDOW_SAMPLES):
            total += window[i] * window[i] * _POWER_WINDOW[i]
        bits, max_bits = window.view(np.int32), np.int32(0)
        for i in range((WINDOW_SAMPLES - HOP_SAMPLES) // 2, (WINDOW_SAMPLES + HOP_SAMPLES) // 2):
            max_bits = max(max_bits, np.int32(bits[i] & 0x7FFFFFFF))
        power[frame], peak[frame] = total, np.int32(max_bits).view(np.float32)


@kernel
def _enhance_peaks(power: Samples, magnitude: Samples, out: Samples) -> None:
    """Subtract a seven-bin moving average from each magnitude spectrum, and keep the positive part."""
    magnitude[0] = magnitude[1] = magnitude[2] = 0
    for row in range(len(out)):
        for i in range(_SUMMED_BIN_COUNT + 3):
            magnitude[i + 3] = np.sqrt(power[row, i])
        for i in range(_SUMMED_BIN_COUNT):
            neighbourhood_sum = np.float32(0)
            for offset in range(7):
                neighbourhood_sum += magnitude[i + offset]
            out[row, i] = max(magnitude[i + 3] - neighbourhood_sum * np.float32(1 / 7), np.float32(0))


@kernel
def _select_candidates(sums: FloatBits, peaks: FloatBits, candidates: Indices) -> None:
    """Write the indices of the highest peaks of each frame's subharmonic sum, in order, or 0 if there are too few."""
    for row in range(len(sums)):
        for i in range(_PITCH_COUNT - 2):
            current = sums[row, i + 1]
            peaks[i + 1] = current if (current > sums[row, i]) & (current >= sums[row, i + 2]) else np.int32(0)
        min_salience = np.float32(0)
        for rank in range(_CANDIDATE_COUNT):
            max_bits, peak_index = np.int32(0), np.int32(len(peaks))
            for i in range(_PADDED_PITCH_COUNT):
                max_bits = max(max_bits, peaks[i])
            salience = np.int32(max_bits).view(np.float32)
            if salience <= min_salience:
                break
            for i in range(_PADDED_PITCH_COUNT):
                peak_index = min(peak_index, np.int32(i if peaks[i] == max_bits else _PADDED_PITCH_COUNT))
            candidates[row, rank], peaks[peak_index] = peak_index, 0
            min_salience = max(min_salience, np.float32(_MIN_SALIENCE) * salience)


@kernel
def _compute_autocorrelation(power: Samples, row: int, correlation: Samples, pitch: int) -> float:
    total = np.float32(0)
    for i in range(_BIN_COUNT):
        total += power[row, i] * correlation[pitch, i]
    return float(total)


@kernel
def _refine_candidates(
    power: Samples,
    total: Samples,
    correlation: Samples,
    candidates: Indices,
    octaves: Samples,
    periodicity: Samples,
) -> None:
    for row in range(len(power)):
        for rank in range(_CANDIDATE_COUNT):
            pitch = candidates[row, rank]
            if not pitch:
                break
            lower = _compute_autocorrelation(power, row, correlation, pitch - 1)
            current = _compute_autocorrelation(power, row, correlation, pitch)
            upper = _compute_autocorrelation(power, row, correlation, pitch + 1)
            for _ in range(_MAX_REFINEMENT_STEPS):
                if lower > current and lower > upper and pitch > 1:
                    pitch -= 1
                    lower, current, upper = _compute_autocorrelation(power, row, correlation, pitch - 1), lower, current
                elif upper > current and pitch < _PITCH_COUNT - 2:
                    pitch += 1
                    lower, current, upper = current, upper, _compute_autocorrelation(power, row, correlation, pitch + 1)
                else:
                    break
            if current <= max(lower, upper):
                continue
            shift = 0.5 * (upper - lower) / (2 * current - lower - upper)
            current += 0.25 * (upper - lower) * shift
            octaves[row, rank] = (pitch - 1 + shift) / _STEPS_PER_OCTAVE
            periodicity[row, rank] = min(max(current / total[row], 0.0), 1.0)
