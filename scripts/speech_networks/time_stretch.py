"""Time-stretch speech with WSOLA. Tests use Praat's PSOLA, so learning this method's artefacts does not help there."""

import numba
import numpy as np
from numpy.random import Generator
from scipy import ndimage

from scripts.speech_networks.targets import CEPSTRAL_CHANGE, CONTOUR_HOP
from sobervoice.audio.samples import Floats, Samples

_SEARCH_SAMPLES = 120  # In each direction; the whole search range is one period of the lowest voices.


def stretch_time(samples: Samples, contours: Samples, log_stretch: float, rng: Generator) -> tuple[Samples, Samples]:
    """Return `samples` and their `contours`, stretched by the factor `exp(log_stretch)`.

    Steady sounds are stretched more than transitions, by a random degree, as in natural slow speech. The local rate
    also has jitter, so that the artefacts are present at every factor.
    """
    change = ndimage.gaussian_filter1d(contours[:, CEPSTRAL_CHANGE], 1)
    steadiness = np.clip(1 - change / (change.mean() + 1e-9), -1, 1)
    jitter = ndimage.gaussian_filter1d(rng.normal(0, 0.25, len(contours)), 4)
    lengths = np.exp(log_stretch * rng.uniform(0, 0.5) * steadiness + jitter)
    ends = np.append(0, np.cumsum(lengths / lengths.mean() * np.exp(log_stretch)))
    frame_count, hop = int(ends[-1]), int(rng.choice([120, 160, 240]))
    sources = (
        np.interp(np.arange(0, frame_count * CONTOUR_HOP + hop, hop) / CONTOUR_HOP, ends, np.arange(len(ends)))
        * CONTOUR_HOP
    )
    margin = 3 * hop + _SEARCH_SAMPLES
    output = _overlap_add(np.pad(samples.astype(np.float32), margin), sources.astype(np.int64) + margin - hop, hop)
    return output[hop : hop + frame_count * CONTOUR_HOP], contours[
        np.searchsorted(ends, np.arange(frame_count) + 0.5) - 1
    ]


@numba.njit(fastmath=True)
def _overlap_add(samples: Samples, starts: Floats, hop: int) -> Samples:
    window = np.hanning(2 * hop + 1)[:-1].astype(np.float32)
    output, continuation_start = np.zeros((len(starts) + 1) * hop, np.float32), starts[0]
    for frame, nominal_start in enumerate(starts):
        continuation, best_score, best_start = (
            samples[continuation_start : continuation_start + 2 * hop],
            -np.inf,
            nominal_start,
        )
        for start in range(nominal_start - _SEARCH_SAMPLES, nominal_start + _SEARCH_SAMPLES):
            candidate, product, energy = samples[start : start + 2 * hop], np.float32(0), np.float32(1e-9)
            for index in range(2 * hop):
                product += continuation[index] * candidate[index]
                energy += candidate[index] * candidate[index]
            if product / np.sqrt(energy) > best_score:
                best_score, best_start = product / np.sqrt(energy), start
        output[frame * hop : (frame + 2) * hop] += window * samples[best_start : best_start + 2 * hop]
        continuation_start = best_start + hop
    return output
