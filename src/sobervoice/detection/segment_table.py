"""The segment table, and the measurements of one speech segment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Base64Bytes

from sobervoice.audio.analysis import SpeechAnalysis
from sobervoice.audio.samples import Floats
from sobervoice.detection.storage.documents import serialize_as
from sobervoice.features.markers import SEGMENT_MARKERS, compute_segment_markers

# Profiles store the acoustic columns, the markers and the model outputs under these names.
ACOUSTIC_COLUMNS = (
    "speech_s",
    "speech_logit",
    "snr_db",
    "c50_db",
    "bandwidth_hz",
    "rumble_db",
    "clipped_share",
    "dropouts_per_s",
    "echo_gain",
)
MODEL_OUTPUTS = ("raw", "ood", "bac")
SEGMENT_COLUMNS = (
    "start_s",
    "end_s",
    "time_s",  # The end of the speech within the segment.
    *ACOUSTIC_COLUMNS,
    *SEGMENT_MARKERS,
    *MODEL_OUTPUTS,
    "is_compared",  # 1 if the segment was compared with a profile's voiceprints; the next two are valid only then.
    "verification_margin",  # The speaker similarity minus its threshold, so negative for another speaker.
    "duplicate_score",  # The highest correlation with an enrolled audio fingerprint.
    "matched_s",  # The speech that is paired with enrolled sentences; the next seven are valid only if there is any.
    "match_distance",  # The mean cosine distance to their templates.
    "log_duration_ratio",  # With the next, against the same sentences on the most recent days.
    "log_pitch_ratio",
    "matched_day_count",
    "supervised_log_duration_ratio",  # The same three against supervised sittings alone.
    "supervised_log_pitch_ratio",
    "supervised_day_count",
    "sitting",  # In a profile, the index of the segment's sitting.
    "day",  # In a profile, the index of the sitting's day, in calendar order.
)
SEGMENT_DTYPE = np.dtype([(column, np.float64) for column in SEGMENT_COLUMNS])

# A structured array of SEGMENT_DTYPE, of shape (segment_count,) or (reading_count, segment_count).
# A value that was not measured is NaN.
type SegmentTable = NDArray[np.void]


@dataclass(frozen=True)
class SegmentMeasurements:
    """The measurements of one segment, in the form that a profile stores.

    Attributes:
        values: Scalars by column of the segment table.
        voiceprint: The float32 speaker embedding; empty if it was not extracted.
        audio_fingerprint: The uint8 syllable envelope; empty if it was not extracted.
        features: The float32 values of each feature set, by the set's key.
        template: The int8 sentence template; empty if it was not extracted.
        prompt: The text that the speaker was asked to read, if it is known.
    """

    values: Mapping[str, float]
    voiceprint: Base64Bytes = b""
    audio_fingerprint: Annotated[Base64Bytes, serialize_as("nuclei")] = b""
    features: Mapping[str, Base64Bytes] = field(default_factory=dict)
    template: Base64Bytes = b""
    prompt: str | None = None

    @property
    def speech_s(self) -> float:
        """The duration of speech in the segment."""
        return self.values["speech_s"]


def extract_common_columns(analysis: SpeechAnalysis) -> dict[str, float]:
    """Return the acoustic columns and markers of `analysis`, or only `speech_s` if it holds no speech."""
    if not analysis.speech_s:
        return {"speech_s": 0.0}
    return {column: getattr(analysis, column) for column in ACOUSTIC_COLUMNS} | compute_segment_markers(analysis)


def build_segment_table(rows: Sequence[Mapping[str, float]]) -> SegmentTable:
    """Return a table of shape (len(rows),), with NaN in the columns that a row lacks."""
    return np.array([tuple(row.get(column, np.nan) for column in SEGMENT_COLUMNS) for row in rows], SEGMENT_DTYPE)


def compute_weighted_mean(values: Floats, weights: NDArray[Any]) -> Floats:
    """Return the mean of `values` over the last axis, ignoring NaN; NaN where no value has a positive weight."""
    valid_mask = (weights > 0) & ~np.isnan(values)
    total_weight = np.where(valid_mask, weights, 0).sum(axis=-1)
    weighted_sum = np.where(valid_mask, values * weights, 0).sum(axis=-1)
    mean: Floats = weighted_sum / np.where(total_weight > 0, total_weight, np.nan)
    return mean
