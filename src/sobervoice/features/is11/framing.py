"""Define the frame grid that all contours share: frame `i` is centred at `(i + 1) * 10` ms."""

from collections.abc import Iterator

import numpy as np

from sobervoice.audio.samples import RATE_HZ, Samples
from sobervoice.features.is11.kernel import kernel

HOP_SAMPLES = 160
STEP_S = HOP_SAMPLES / RATE_HZ

_BATCH_FRAMES = 256  # A batch's frames and spectra fit the CPU cache.

# Freeing one large, untouched block raises glibc's dynamic mmap threshold. Otherwise each clip's arrays are returned
# to the system and faulted in again, which causes 90 % of the page faults on a corpus.
np.empty(2**24, np.uint8)


def count_frames(samples: Samples) -> int:
    """Return the number of whole 20 ms windows in `samples`, and at least 1."""
    return max(1, len(samples) // HOP_SAMPLES - 1)


def pad_signal(samples: Samples, margin_samples: int, *, remove_dc: bool = False) -> Samples:
    """Return a float32 copy of at least one frame, with `margin_samples` zeros at each end and optionally no DC."""
    samples = np.ascontiguousarray(samples, np.float32)
    padded, end = (
        np.empty(max(len(samples), 2 * HOP_SAMPLES) + 2 * margin_samples, np.float32),
        margin_samples + len(samples),
    )
    padded[:margin_samples] = padded[end:] = 0
    np.subtract(samples, samples.mean() if remove_dc and len(samples) else 0, out=padded[margin_samples:end])
    return padded


def iterate_power_spectra(
    signal: Samples, window: Samples, hop_samples: int, frame_count: int
) -> Iterator[tuple[slice, Samples]]:
    """Yield each batch's frame range and power spectra, without 0 Hz. A spectrum sums to its frame's mean square."""
    # NumPy's FFT stays in float32, and is therefore fast, only with a scaling `norm`.
    scaled_window = window * np.float32(np.sqrt(2 / np.square(window).sum()))
    windowed = np.empty((min(frame_count, _BATCH_FRAMES), len(window)), np.float32)
    for start in range(0, frame_count, _BATCH_FRAMES):
        batch = windowed[: frame_count - start]
        _apply_window(signal[start * hop_samples :], scaled_window, hop_samples, batch)
        power = np.empty((len(batch), len(window) // 2), np.float32)
        _compute_power(np.fft.rfft(batch, norm="ortho").view(np.float32), power)
        yield slice(start, start + len(batch)), power


@kernel
def _apply_window(signal: Samples, window: Samples, hop_samples: int, out: Samples) -> None:
    for frame in range(len(out)):
        frame_samples = signal[frame * hop_samples :]
        for i in range(len(window)):
            out[frame, i] = frame_samples[i] * window[i]


@kernel
def _compute_power(spectra: Samples, power: Samples) -> None:
    for frame in range(len(power)):
        for i in range(power.shape[1]):
            real, imaginary = spectra[frame, 2 * i + 2], spectra[frame, 2 * i + 3]
            power[frame, i] = real * real + imaginary * imaginary
