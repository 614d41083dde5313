"""Synthesize room impulse responses: a direct path, early reflections and a frequency-dependent diffuse tail."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import fft

from sobervoice.audio.samples import RATE_HZ, Samples

_BAND_EDGES_HZ = (500, 1500, 4000)
_RT60_FACTORS = (1.1, 1.0, 0.9, 0.65)  # per band; air and furnishings absorb high frequencies faster
_REFLECTION_COUNT = 8
_EARLY_S = 0.03


@dataclass(frozen=True, slots=True)
class Room:
    """The acoustics of one speaker position in a room. `seed` determines the reflections."""

    rt60_s: float
    direct_db: float  # direct-to-reverberant ratio
    seed: int = 0

    @property
    def key(self) -> str:
        """A string that identifies the impulse response in cache keys."""
        return f"room/{self.rt60_s}/{self.direct_db}/{self.seed}"

    def apply(self, samples: Samples) -> Samples:
        """Convolve `samples` with the impulse response, preserving their length, timing and approximate level."""
        response = generate_impulse_response(self)
        length = fft.next_fast_len(len(samples) + len(response), real=True)
        reverberant: Samples = fft.irfft(fft.rfft(samples, length) * fft.rfft(response, length), length)
        return reverberant[: len(samples)]


OFFICE = Room(rt60_s=0.55, direct_db=5.0)
DEPOT = Room(rt60_s=0.9, direct_db=0.0)


@lru_cache(maxsize=128)
def generate_impulse_response(room: Room) -> Samples:
    """Return the impulse response of `room` at 16 kHz, with unit energy and the direct path at sample 0."""
    rng = np.random.default_rng(room.seed)
    time_s = np.arange(round(max(room.rt60_s, 2 * _EARLY_S) * RATE_HZ)) / RATE_HZ
    excitation = rng.standard_normal(len(time_s)) * np.minimum(time_s / _EARLY_S, 1)
    reflection_indices = rng.integers(RATE_HZ // 500, round(_EARLY_S * RATE_HZ), _REFLECTION_COUNT)
    excitation[reflection_indices] += rng.normal(0, 5, _REFLECTION_COUNT)
    spectrum, bands = fft.rfft(excitation), np.digitize(fft.rfftfreq(len(time_s), 1 / RATE_HZ), _BAND_EDGES_HZ)
    response = np.zeros(len(time_s))
    for band, factor in enumerate(_RT60_FACTORS):
        response += fft.irfft(spectrum * (bands == band), len(time_s)) * 1e-3 ** (time_s / (factor * room.rt60_s))
    response *= 10 ** (-room.direct_db / 20) / np.linalg.norm(response)
    response[0] = 1
    normalized: Samples = (response / np.linalg.norm(response)).astype(np.float32)
    return normalized
