"""Audio fingerprints, which identify a recording that is already enrolled.

A fingerprint is the quantized syllable envelope. It survives a codec, and no speaker can repeat it exactly.
"""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from sobervoice.audio.analysis import NUCLEI_FRAME_RATE_HZ, SpeechAnalysis
from sobervoice.audio.samples import Floats

QUANTIZATION_STEPS = 128  # In the height of a loud syllable.
MIN_FINGERPRINT_FRAMES = NUCLEI_FRAME_RATE_HZ  # One or two syllables would match any speech.
MAX_FINGERPRINT_FRAMES = 4 * NUCLEI_FRAME_RATE_HZ


def extract_audio_fingerprint(analysis: SpeechAnalysis) -> bytes:
    """Return the fingerprint of the segment that `analysis` describes, as one uint8 for each frame."""
    return np.trim_zeros(np.minimum(analysis.nuclei * QUANTIZATION_STEPS, 255).astype(np.uint8)).tobytes()


class FingerprintIndex:
    """The fingerprints of enrolled segments, concatenated with silent gaps for one cross-correlation."""

    def __init__(self, fingerprints: Iterable[bytes]) -> None:
        gap = bytes(MIN_FINGERPRINT_FRAMES)
        self._envelope = np.frombuffer(gap.join([b"", *fingerprints, b""]), np.uint8).astype(np.float32)

    def compute_duplicate_score(self, fingerprint: bytes) -> float:
        """Return the highest Pearson correlation of `fingerprint` with any enrolled window; 0 if it is too short."""
        query = np.frombuffer(fingerprint[:MAX_FINGERPRINT_FRAMES], np.uint8).astype(np.float32)
        frame_count = len(query)
        if not MIN_FINGERPRINT_FRAMES <= frame_count <= len(self._envelope):
            return 0.0
        query -= query.mean()
        window_sums, window_squares = self._prefix_sums[:, frame_count:] - self._prefix_sums[:, :-frame_count]
        window_energies = np.maximum(window_squares - window_sums**2 / frame_count, 0)
        norms = np.sqrt(window_energies * (query @ query)) + 1  # The 1 keeps constant windows from dividing by 0.
        return float((np.correlate(self._envelope, query) / norms).max())

    @cached_property
    def _prefix_sums(self) -> Floats:
        """The cumulative sums of the envelope and of its squares, of shape (2, frame_count + 1)."""
        return np.cumsum(np.pad([self._envelope, self._envelope**2], ((0, 0), (1, 0))), axis=1, dtype=np.float64)
