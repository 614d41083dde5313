"""Expose outputs of the speech analysis as feature sets, at no extra cost, since every segment is analysed anyway."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sobervoice.audio import analysis
from sobervoice.audio.samples import Samples
from sobervoice.features.cached_audio import CachedAudio


@dataclass(frozen=True)
class AnalysisFeatures:
    """Concatenate the `SpeechAnalysis` fields in `field_names` into one value for each of `names`."""

    field_names: tuple[str, ...]
    names: Sequence[str]

    @property
    def key(self) -> str:
        """The cache key."""
        return f"{'+'.join(self.field_names)}/{analysis.VERSION}"

    def extract_features(self, audio: CachedAudio) -> Samples:
        """Return one value of `audio` for each name."""
        return np.hstack([getattr(audio.analysis, name) for name in self.field_names], dtype=np.float32)


def create_prosody_features() -> AnalysisFeatures:
    """Return the feature set of pitch and timing."""
    names = ("pitch_hz", "pitch_variability_semitones", "voicing_per_s", "syllables_per_s", "tempo")
    return AnalysisFeatures(names, names)


def create_embedding_features() -> AnalysisFeatures:
    """Return the feature set of the analysis network's last layer, which encodes timing and pitch despite noise."""
    statistics = ("mean", "deviation", "movement")
    units = range(analysis.EMBEDDING_SIZE // len(statistics))
    names = tuple(f"embedding{unit}__{statistic}" for statistic in statistics for unit in units)
    return AnalysisFeatures(("embedding",), names)
