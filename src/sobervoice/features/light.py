"""Compute the features of the `light` recipe: IS11 and spectro-temporal modulation, both after the front end."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sobervoice.audio.samples import Samples
from sobervoice.features.cached_audio import CachedAudio
from sobervoice.features.front_end import VERSION, apply_front_end
from sobervoice.features.is11 import FEATURE_NAMES, Is11, is11
from sobervoice.features.modulation import MODULATION_NAMES, compute_modulation_features

# Functionals that count crossings and peaks are discontinuous under inaudible changes, and add little.
_UNSTABLE_FUNCTIONALS = ("__segment_length", "__peak_distance", "__time_")
_STABLE_INDICES = np.flatnonzero([not any(part in name for part in _UNSTABLE_FUNCTIONALS) for name in FEATURE_NAMES])


@dataclass(frozen=True)
class LightFeatures:
    """Concatenate the stable IS11 functionals and the modulation features."""

    @property
    def key(self) -> str:
        """The cache key."""
        return f"light-2/{VERSION}/{Is11().key}"

    @property
    def names(self) -> Sequence[str]:
        """The name of each value."""
        return (*(FEATURE_NAMES[index] for index in _STABLE_INDICES), *MODULATION_NAMES)

    def extract_features(self, audio: CachedAudio) -> Samples:
        """Return one value of `audio` for each name."""
        speech = apply_front_end(audio)
        return np.concatenate([is11(speech)[_STABLE_INDICES], compute_modulation_features(speech)])
