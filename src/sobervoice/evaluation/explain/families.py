"""The assignment of named features to families."""

import re
from bisect import bisect

from sobervoice.features.is11.spectral import BAND_EDGES_HZ
from sobervoice.features.logmel import BIN_HZ, get_mel_filters

BAND_LIMITS_HZ = (500, 1000, 2000, 4000)
BAND_FAMILIES = tuple(
    f"spectrum {band}" for band in ("below 500 Hz", "500 Hz to 1 kHz", "1 to 2 kHz", "2 to 4 kHz", "above 4 kHz")
)

# The first pattern that matches the start of a feature name applies.
_FAMILY_BY_PATTERN = {
    "f0|pitch": "pitch",
    "voicing|jitter|shimmer": "voice quality",
    "loudness|rasta_loudness|rms_energy": "loudness",
    "mfcc": "cepstrum (MFCC)",
    "spectral|roll_off|energy|zero_crossing": "spectral shape",
    "ripple": "temporal modulation (tempo and rhythm)",
    "syllable|tempo|articulation": "speaking rate",
    "embedding": "learnt timing and pitch",
    "pause": "pauses",
    "irregularity|rhythm": "rhythm",
}


def get_feature_family(feature: str) -> str:
    """Return the family of the feature name `feature`, or the name itself if no family matches.

    >>> get_feature_family("f0_delta__mean"), get_feature_family("mel_39__stddev")
    ('pitch', 'spectrum above 4 kHz')
    """
    if match := re.match(r"(mel_|rasta_band_|ripple_.*_scale0\.\d+_band)(\d+)", feature):
        band_index = int(match[2])
        centre_hz = (
            BAND_EDGES_HZ[band_index] if "rasta" in match[1] else BIN_HZ[get_mel_filters()[:, band_index].argmax()]
        )
        return BAND_FAMILIES[bisect(BAND_LIMITS_HZ, centre_hz)]
    return next((family for pattern, family in _FAMILY_BY_PATTERN.items() if re.match(pattern, feature)), feature)
