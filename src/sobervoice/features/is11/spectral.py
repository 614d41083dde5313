"""Compute the 54 energy and spectral contours, from 20 ms Hamming windows."""

import numpy as np

from sobervoice.audio.samples import RATE_HZ, Floats, Samples
from sobervoice.features.is11.framing import HOP_SAMPLES, count_frames, iterate_power_spectra, pad_signal
from sobervoice.features.is11.kernel import kernel
from sobervoice.features.mel import build_triangular_filters, compute_mel_edges_hz

_FRAME_SAMPLES = 2 * HOP_SAMPLES
_BIN_COUNT = _FRAME_SAMPLES // 2
_BAND_COUNT = 26
_MFCC_COUNT = 12
_ROLL_OFFS = (0.25, 0.5, 0.75, 0.9)

SPECTRAL_NAMES = (
    *("loudness", "rasta_loudness", "rms_energy", "zero_crossing_rate"),
    *(f"rasta_band_{band}" for band in range(1, _BAND_COUNT + 1)),
    *(f"mfcc_{order}" for order in range(1, _MFCC_COUNT + 1)),
    *("energy_25_650_hz", "energy_1000_4000_hz"),
    *(f"roll_off_{fraction * 100:.0f}" for fraction in _ROLL_OFFS),
    *(f"spectral_{name}" for name in ("flux", "entropy", "variance", "skewness", "kurtosis", "slope")),
)
_RASTA, _MFCC, _ENERGIES, _SHAPE, _FLUX = map(
    SPECTRAL_NAMES.index, ("rasta_band_1", "mfcc_1", "energy_25_650_hz", "roll_off_25", "spectral_flux")
)

_BIN_HZ = RATE_HZ / _FRAME_SAMPLES
_HZ = np.arange(1, _BIN_COUNT + 1, dtype=np.float32) * _BIN_HZ
_WINDOW = np.hamming(_FRAME_SAMPLES).astype(np.float32)
_RASTA_POLE = 0.94

# Signals below the resolution of 16-bit audio would give digital silence an unstable spectrum. So the quantization
# noise is added to every bin, and zero crossings are counted at half a quantization step.
_QUANTIZATION_STEP = 2.0**-15
_NOISE_FLOOR = np.float32(_QUANTIZATION_STEP**2 / 12 / _BIN_COUNT)
_CROSSING_LEVEL = np.float32(_QUANTIZATION_STEP / 2)

BAND_EDGES_HZ = compute_mel_edges_hz(_BAND_COUNT, low_hz=20, high_hz=RATE_HZ / 2)


def _build_filters() -> Floats:
    """Return the triangular mel filters and then the two energy bands, of shape `(28, _BIN_COUNT)`."""
    mel = build_triangular_filters(_HZ, BAND_EDGES_HZ)
    low_pass = [np.clip((hz - _HZ) / _BIN_HZ + 0.5, 0, 1) for hz in (25, 650, 1000, 4000)]
    return np.array([*mel, low_pass[1] - low_pass[0], low_pass[3] - low_pass[2]])


def _compute_equal_loudness(hz: Floats) -> Floats:
    """Return Hermansky's (1990) equal-loudness weight on power, with his term for the decline above 5 kHz."""
    omega_squared = (2 * np.pi * hz) ** 2
    weight: Floats = (
        (omega_squared + 56.8e6)
        * omega_squared**2
        / ((omega_squared + 6.3e6) ** 2 * (omega_squared + 0.38e9) * (1 + omega_squared**3 / 9.58e26))
    )
    return weight


_FILTERS = _build_filters().astype(np.float32)
_BAND_WEIGHTS = np.cbrt(_compute_equal_loudness(BAND_EDGES_HZ[1:-1])).astype(np.float32)
_DCT = (
    np.sqrt(2 / _BAND_COUNT)
    * np.cos(np.outer(np.arange(1, _MFCC_COUNT + 1), np.arange(_BAND_COUNT) + 0.5) * np.pi / _BAND_COUNT)
).astype(np.float32)
# The least-squares slope, from natural logarithms of power to dB per kHz. It ends at 7 kHz, because each
# resampler and codec cuts off differently above that.
_SLOPE_HZ = np.where(_HZ <= 7000, _HZ - _HZ[_HZ <= 7000].mean(), 0)
_SLOPE = (_SLOPE_HZ / np.square(_SLOPE_HZ).sum() * 10_000 / np.log(10)).astype(np.float32)


def compute_spectral_contours(samples: Samples) -> Samples:
    """Return the unsmoothed contours of `samples`, of shape `(54, frames)`, in the order of `SPECTRAL_NAMES`."""
    frame_count = count_frames(samples)
    signal = pad_signal(samples, 0)
    out = np.empty((len(SPECTRAL_NAMES), frame_count), np.float32)
    bands = np.empty((len(_FILTERS), frame_count), np.float32)
    previous_magnitudes = np.empty(_BIN_COUNT, np.float32)
    for batch, power in iterate_power_spectra(signal, _WINDOW, HOP_SAMPLES, frame_count):
        power += _NOISE_FLOOR
        np.matmul(_FILTERS, power.T, out=bands[:, batch])
        _fill_shape_contours(power, np.log(power), previous_magnitudes, batch.start, out)
    _fill_waveform_contours(signal, out[2], out[3])
    out[_ENERGIES:_SHAPE] = bands[_BAND_COUNT:]

    log_mel = np.log(bands[:_BAND_COUNT])
    np.matmul(_DCT, log_mel, out=out[_MFCC:_ENERGIES])
    log_mel *= np.float32(1 / 3)
    out[0] = _BAND_WEIGHTS @ np.exp(log_mel)
    rasta = out[_RASTA:_MFCC]
    _apply_rasta_filter(log_mel, rasta)
    np.exp(rasta, out=rasta)
    rasta *= _BAND_WEIGHTS[:, None]
    out[1] = rasta.sum(axis=0)
    return out


@kernel
def _fill_waveform_contours(signal: Samples, rms: Samples, crossing_rate: Samples) -> None:
    for frame in range(len(rms)):
        frame_samples = signal[frame * HOP_SAMPLES :]
        energy, crossing_count = np.float32(0), np.float32(0)
        for i in range(_FRAME_SAMPLES):
            energy += frame_samples[i] * frame_samples[i]
        for i in range(_FRAME_SAMPLES - 1):
            crossing_count += np.float32(
                (frame_samples[i] > _CROSSING_LEVEL) != (frame_samples[i + 1] > _CROSSING_LEVEL)
            )
        rms[frame] = np.sqrt(energy / _FRAME_SAMPLES)
        crossing_rate[frame] = crossing_count / (_FRAME_SAMPLES - 1)


@kernel
def _fill_shape_contours(
    power: Samples, log_power: Samples, previous_magnitudes: Samples, first_frame: int, out: Samples
) -> None:
    """Fill the spectral shape contours of one batch. `previous_magnitudes` carries state between batches."""
    for row in range(len(power)):
        frame = first_frame + row
        total = centre_hz = flux = slope = np.float32(0)
        for i in range(_BIN_COUNT):
            total += power[row, i]
            centre_hz += power[row, i] * _HZ[i]
            slope += log_power[row, i] * _SLOPE[i]
            magnitude = np.sqrt(power[row, i])
            change = magnitude - previous_magnitudes[i] if frame else np.float32(0)
            flux += change * change
            previous_magnitudes[i] = magnitude
        centre_hz /= total

        log_total = np.log(total)
        entropy = variance = moment3 = moment4 = np.float32(0)
        for i in range(_BIN_COUNT):
            fraction, offset = power[row, i] / total, _HZ[i] - centre_hz
            entropy += fraction * (log_total - log_power[row, i])
            weighted_square = fraction * offset * offset
            variance += weighted_square
            moment3 += weighted_square * offset
            moment4 += weighted_square * offset * offset
        out[_FLUX, frame] = np.sqrt(flux)
        out[_FLUX + 1, frame] = entropy / np.log(2.0)
        out[_FLUX + 2, frame] = variance
        out[_FLUX + 3, frame] = moment3 / (variance * np.sqrt(variance))
        out[_FLUX + 4, frame] = moment4 / (variance * variance)
        out[_FLUX + 5, frame] = slope

        i, cumulative_power = 0, np.float32(0)
        for point in range(len(_ROLL_OFFS)):
            target_power = np.float32(_ROLL_OFFS[point] * total)
            while i < _BIN_COUNT - 1 and cumulative_power + power[row, i] < target_power:
                cumulative_power += power[row, i]
                i += 1
            out[_SHAPE + point, frame] = (i + 0.5 + (target_power - cumulative_power) / power[row, i]) * _BIN_HZ


@kernel
def _apply_rasta_filter(bands: Samples, out: Samples) -> None:
    """Apply Hermansky and Morgan's (1994) temporal band-pass, initialized to the first frame's steady state."""
    for band in range(len(bands)):
        lag1 = lag2 = lag3 = lag4 = bands[band, 0]
        state = 0.0
        for frame in range(bands.shape[1]):
            current = bands[band, frame]
            state = _RASTA_POLE * state + 0.2 * (current - lag4) + 0.1 * (lag1 - lag3)
            out[band, frame] = state
            lag1, lag2, lag3, lag4 = current, lag1, lag2, lag3
