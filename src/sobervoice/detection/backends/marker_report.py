"""The markers of a reading, each compared with the baseline in words."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from sobervoice.audio.samples import Floats
from sobervoice.detection.backends.matched_text import DURATION
from sobervoice.detection.backends.own_baseline import OwnBaselineBackend
from sobervoice.detection.enrolled_speaker import EnrolledSpeaker
from sobervoice.detection.reading import Marker
from sobervoice.detection.segment_table import SegmentTable, compute_weighted_mean


@dataclass(frozen=True)
class _MarkerFormat:
    column: str
    name: str
    unit: str
    change_unit: Literal["semitones", "%", "points"]  # The first two compare by ratio, the last by difference.
    comparatives: tuple[str, str]  # For an increase and for a decrease.
    direction: int  # 1 if studies find the marker higher with alcohol, -1 if lower.
    one_second_std: float = 0.0  # In `change_unit`; only for markers that are not part of the score.
    between_day_std: float = 0.0

    def compute_mean(self, segments: SegmentTable, speech_s: Floats) -> float:
        values = segments[self.column]
        if self.change_unit == "points":
            return float(compute_weighted_mean(values, speech_s))
        return float(np.exp(compute_weighted_mean(np.log(np.maximum(values, 1e-3)), speech_s)))

    def compute_change(self, value: float, baseline_value: float) -> float:
        if self.change_unit == "points":
            return value - baseline_value
        ratio = value / baseline_value
        return 100 * (ratio - 1) if self.change_unit == "%" else 12 * float(np.log2(ratio))

    def compute_z_score(self, change: float, speech_s: float, baseline_s: float) -> float:
        variance = self.between_day_std**2 + self.one_second_std**2 * (1 / speech_s + 1 / baseline_s)
        return self.direction * change / float(np.sqrt(variance))

    def describe_change(self, change: float) -> str:
        size = round(abs(change), 1 if self.change_unit == "semitones" else 0)
        if not size:
            return "the same as your baseline"
        unit = self.change_unit.removesuffix("s") if size == 1 else self.change_unit
        return f"{size:g} {unit} {self.comparatives[change < 0]} than your baseline"


_MARKER_FORMATS = (
    _MarkerFormat("pitch_hz", "pitch", "Hz", "semitones", ("higher", "lower"), direction=1),
    _MarkerFormat(
        *("pitch_variability_semitones", "pitch variability", "semitones", "%", ("wider", "narrower")),
        direction=1,
        one_second_std=43,
        between_day_std=10,
    ),
    _MarkerFormat(
        *("syllables_per_s", "syllable rate", "syllables/s", "%", ("faster", "slower")),
        direction=-1,
        one_second_std=21,
        between_day_std=4,
    ),
    _MarkerFormat("tempo", "speed of articulation", "times average", "%", ("faster", "slower"), direction=-1),
    _MarkerFormat(
        *("pause_percent", "pauses", "% of the time", "points", ("more", "less")),
        direction=1,
        one_second_std=16,
        between_day_std=5,
    ),
    _MarkerFormat(
        *("irregularity_percent", "irregularity of rhythm", "%", "points", ("less regular", "more regular")),
        direction=1,
        one_second_std=23,
        between_day_std=4,
    ),
)


_DURATION_FORMAT = _MarkerFormat(DURATION.column, "duration", "times baseline", "%", ("longer", "shorter"), direction=1)


def build_duration_markers(segments: SegmentTable, matched_s: Floats) -> tuple[Marker, ...]:
    """Return the marker `duration`, the ratio to the same sentences in the profile; none if `matched_s` is all 0."""
    if not matched_s.any():
        return ()
    change, marker = DURATION.compute_change(segments, matched_s), _DURATION_FORMAT
    ratio = float(np.exp(change.size / DURATION.factor))
    text = marker.describe_change(marker.compute_change(ratio, 1.0))
    return (Marker(marker.name, round(ratio, 3), marker.unit, text, 1.0, round(float(change.z_score), 2)),)


def build_markers(
    backend: OwnBaselineBackend, segments: SegmentTable, weights: Floats, speaker: EnrolledSpeaker
) -> tuple[Marker, ...]:
    """Return each marker that was measured in the one reading in `segments`, compared with `speaker` if possible."""
    speech_s, baseline = segments["speech_s"] * weights, speaker.baseline
    tempo, _ = backend.compute_unmatched_changes(segments, weights, speaker)
    _, pitch, is_matched = backend.compute_changes(segments, weights, speaker)
    scored_changes = {"tempo": tempo, "pitch_hz": pitch}
    markers = []
    for marker in _MARKER_FORMATS:
        value = marker.compute_mean(segments, speech_s)
        baseline_value = marker.compute_mean(baseline, baseline["speech_s"])
        if np.isnan(value):
            continue
        if np.isnan(baseline_value):
            markers.append(Marker(marker.name, round(value, 2), marker.unit, f"{value:.3g} {marker.unit}"))
            continue
        if is_matched and marker.column == "pitch_hz" and np.isfinite(pitch.size):
            baseline_value = value / 2 ** (float(pitch.size) / 12)  # That of the same sentences.
        change = marker.compute_change(value, baseline_value)
        if marker.column in scored_changes:
            z_score = float(scored_changes[marker.column].z_score)
        else:
            z_score = marker.compute_z_score(change, float(speech_s.sum()), speaker.speech_s)
        text = marker.describe_change(change)
        markers.append(
            Marker(marker.name, round(value, 2), marker.unit, text, round(baseline_value, 2), round(z_score, 2))
        )
    return tuple(markers)
