"""Compute the measures of voice and timing that studies associate with alcohol."""

from dataclasses import dataclass

import numpy as np

from sobervoice.audio import analysis, segmenter
from sobervoice.audio.analysis import NUCLEI_FRAME_RATE_HZ, SpeechAnalysis
from sobervoice.audio.samples import Samples
from sobervoice.features.cached_audio import CachedAudio
from sobervoice.io.digests import hash_values

MIN_VOICING_PER_S = 1.0  # Voiced speech has about 7, and a whisper near 0.
SEGMENT_MARKERS = (
    *("pitch_hz", "pitch_variability_semitones", "syllables_per_s", "tempo"),
    *("pause_percent", "irregularity_percent"),
)

# These two are shares of a loud syllable's height in the nuclei envelope.
_ACTIVITY_THRESHOLD = 0.06
_MIN_PEAK_PROMINENCE = 0.05
_MIN_PAUSE_S = 0.25
_MAX_SYLLABLE_INTERVAL_S = 0.7  # A longer interval spans a pause.
_MIN_INTERVAL_COUNT = 3


def compute_segment_markers(segment: SpeechAnalysis) -> dict[str, float]:
    """Return the markers of `segment` by name, omitting any that is undefined, such as the pitch of a whisper."""
    markers = {"syllables_per_s": segment.syllables_per_s, "tempo": segment.tempo}
    if segment.voicing_per_s >= MIN_VOICING_PER_S:
        markers |= {"pitch_hz": segment.f0_hz, "pitch_variability_semitones": segment.pitch_variability_semitones}

    active_indices = np.flatnonzero(segment.nuclei > _ACTIVITY_THRESHOLD)
    if len(active_indices):
        gap_frames = np.diff(active_indices) - 1
        # A gap's weight ramps up to 1 at `_MIN_PAUSE_S`, so that one frame more or less decides nothing.
        pause_weights = np.clip(2 * gap_frames / (_MIN_PAUSE_S * NUCLEI_FRAME_RATE_HZ) - 1, 0, 1)
        speech_frames = active_indices[-1] - active_indices[0] + 1
        markers["pause_percent"] = float(100 * (gap_frames @ pause_weights) / speech_frames)

    intervals = np.diff(_find_peaks(segment.nuclei))
    intervals = intervals[intervals <= _MAX_SYLLABLE_INTERVAL_S * NUCLEI_FRAME_RATE_HZ]
    if len(intervals) >= _MIN_INTERVAL_COUNT:
        # This is the normalised pairwise variability index (nPVI) of the intervals between syllables.
        relative_changes = np.abs(np.diff(intervals)) / (intervals[1:] + intervals[:-1])
        markers["irregularity_percent"] = float(200 * np.mean(relative_changes))
    return markers


def _find_peaks(nuclei: Samples) -> list[int]:
    """Return the indices of the maxima that have a dip of `_MIN_PEAK_PROMINENCE` on both sides."""
    peak_indices, is_rising, extremum, extremum_index = [], False, 0.0, 0
    for index, height in enumerate([*nuclei.tolist(), 0.0]):
        advance = height - extremum if is_rising else extremum - height
        has_reversed = advance < -_MIN_PEAK_PROMINENCE
        if has_reversed:
            if is_rising:
                peak_indices.append(extremum_index)
            is_rising = not is_rising
        if has_reversed or advance > 0:
            extremum, extremum_index = height, index
    return peak_indices


@dataclass(frozen=True)
class MarkerFeatures:
    """Average each of `markers` over a clip's segments by their seconds of speech. An undefined marker is 0."""

    markers: tuple[str, ...] = (
        *("pitch_hz", "pitch_variability_semitones", "syllables_per_s"),
        *("pause_percent", "irregularity_percent", "snr_db"),
    )

    @property
    def key(self) -> str:
        """The cache key."""
        return f"markers/{hash_values(*self.markers)[:8]}/{segmenter.VERSION}/{analysis.VERSION}"

    @property
    def names(self) -> tuple[str, ...]:
        """The markers, and then `speech_s`."""
        return (*self.markers, "speech_s")

    def extract_features(self, audio: CachedAudio) -> Samples:
        """Return one value of `audio` for each name."""
        analyses = [segment.analysis for segment in audio.find_speech_segments()]
        # Stored detectors were trained on the network's own pitch, so this set keeps it.
        rows = [
            compute_segment_markers(segment._replace(f0_hz=segment.pitch_hz))
            | {"snr_db": segment.snr_db, "speech_s": segment.speech_s}
            for segment in analyses
        ]
        means = []
        for name in self.markers:
            weights_s, values = np.reshape([(row["speech_s"], row[name]) for row in rows if name in row], (-1, 2)).T
            means.append(weights_s @ values / (weights_s.sum() or 1))
        return np.array([*means, sum(row["speech_s"] for row in rows)], np.float32)
