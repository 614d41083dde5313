"""The built-in backend: the change of tempo and pitch from a speaker's baseline, in the directions tied to alcohol."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import hypot, log
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from sobervoice.audio.samples import Floats
from sobervoice.audio.segmenter import SegmentationConfig
from sobervoice.detection.backends.marker_model import MarkerChange, MarkerModel
from sobervoice.detection.backends.matched_text import DURATION, MATCHED_PITCH, compute_matched_seconds, select_change
from sobervoice.detection.backends.protocol import Scores
from sobervoice.detection.backends.thresholds import VarianceComponents, compute_threshold_offset
from sobervoice.detection.enrolled_speaker import EnrolledSpeaker
from sobervoice.detection.gates import GateLimits, compute_bandwidth_limits
from sobervoice.detection.segment_table import SegmentTable
from sobervoice.features.cached_audio import CachedAudio, FeatureSet

MISS_BUDGET = 0.10
RESPONSE_SPREAD = 0.5  # The standard deviation of people's responses to one dose, as a share of the small change.
PITCH_WEIGHT = 0.5
TEMPO_SLACK = 0.15  # The most that pitch adds to the tempo's z-score, since excitement and noise raise pitch too.
MATCHED_TEMPO_SLACK = 0.5  # The same for matched text, whose pitch does not vary with the sentence.
RAISED_SEMITONES = 0.45  # From this rise in pitch there is no `no_signs`, whatever the tempo.
MEASURED_DAYS = 16  # `between_day_std` rests on 15 degrees of freedom, and the threshold allows for that.
GATE_LIMITS: GateLimits = {"snr_db": (-3.0, None), "c50_db": (6.5, None), "clipped_share": (None, 0.02)}

# `python -m benchmarks.marker_scales` measures the standard deviations.
TEMPO = MarkerModel(  # In percent slower.
    column="tempo",
    factor=-100.0,
    small_change=-100 * log(0.92),
    winsorization_limit=70.0,
    one_second_std=27.0,
    between_day_std=5.5,
    noise_std=6.0,
    reverberation_std=8.0,
)
PITCH = MarkerModel(  # In semitones higher.
    column="pitch_hz",
    factor=12 / log(2),
    small_change=0.7,
    winsorization_limit=4.0,
    one_second_std=1.6,
    between_day_std=1.05,
    noise_std=1.0,  # This includes the Lombard effect.
    reverberation_std=0.3,
)
SYLLABLE_TEMPO = MarkerModel(  # On the scale of TEMPO, for profiles of format 1, which lack that marker.
    column="syllables_per_s",
    factor=-165.0,
    small_change=TEMPO.small_change,
    winsorization_limit=90.0,
    one_second_std=40.0,
    between_day_std=5.3,
    noise_std=5.0,
    reverberation_std=12.0,
)

_SCORE_NORM = hypot(1, PITCH_WEIGHT)
_compute_normal_cdf = np.vectorize(NormalDist().cdf, otypes=[float])
_compute_normal_quantile = np.vectorize(NormalDist().inv_cdf, otypes=[float])


@dataclass(frozen=True)
class OwnBaselineBackend:
    """A `Backend` whose score is a z-score against the speaker's own variation, and not a probability."""

    tempo: MarkerModel = TEMPO
    pitch: MarkerModel = PITCH

    state = "change from own baseline"
    fingerprint = "own baseline, 2"
    segmentation = SegmentationConfig()
    false_alarms = 0.05
    min_speech_s = 6.0
    min_profile_s = 6.0

    @property
    def features(self) -> Mapping[str, FeatureSet]:
        """No feature sets: the markers are in every segment table."""
        return {}

    def compute_outputs(self, segment: CachedAudio) -> Mapping[str, float]:
        """Return no outputs, since this backend has no model of its own."""
        return {}

    def get_limits(self, speaker: EnrolledSpeaker) -> GateLimits:
        """Return the fixed limits, and a bandwidth range that matches the baseline of `speaker`."""
        return speaker.get_baseline_statistic(_compute_gate_limits)

    def compute_unmatched_changes(
        self, segments: SegmentTable, weights: Floats, speaker: EnrolledSpeaker
    ) -> tuple[MarkerChange, MarkerChange]:
        """Return the change of tempo and the change of pitch from the baseline of `speaker`, whatever was said."""
        has_tempo = self.tempo.get_measured_seconds(speaker.baseline).sum() >= self.min_profile_s
        tempo = self.tempo if has_tempo else SYLLABLE_TEMPO
        return tempo.compute_change(segments, weights, speaker), self.pitch.compute_change(segments, weights, speaker)

    def compute_changes(
        self, segments: SegmentTable, weights: Floats, speaker: EnrolledSpeaker
    ) -> tuple[MarkerChange, MarkerChange, NDArray[np.bool_]]:
        """Return the changes of tempo and pitch that each reading is scored on, and whether they are of matched text.

        Matched text is used wherever its estimate of the tempo has the smaller error.
        """
        tempo, pitch = self.compute_unmatched_changes(segments, weights, speaker)
        matched_s = compute_matched_seconds(segments, weights)
        if not matched_s.any():
            return tempo, pitch, np.zeros(segments.shape[:-1], bool)
        duration, matched_pitch = (model.compute_change(segments, matched_s) for model in (DURATION, MATCHED_PITCH))
        is_matched = duration.std < tempo.std
        return select_change(is_matched, duration, tempo), select_change(is_matched, matched_pitch, pitch), is_matched

    def compute_slowing_z_score(self, segments: SegmentTable, weights: Floats, speaker: EnrolledSpeaker) -> Floats:
        """Return the z-score of each reading's slowing, from matched text or free speech."""
        return self.compute_changes(segments, weights, speaker)[0].z_score

    def score_segments(
        self,
        segments: SegmentTable,
        weights: Floats,
        speaker: EnrolledSpeaker,
        false_alarms: float,
        comparison_count: float,
    ) -> Scores:
        """Return each reading's combined z-score and its thresholds; see `Backend.score_segments`."""
        tempo, pitch, is_matched = self.compute_changes(segments, weights, speaker)
        slack = np.where(is_matched, MATCHED_TEMPO_SLACK, TEMPO_SLACK)
        score = np.minimum((tempo.z_score + PITCH_WEIGHT * pitch.z_score) / _SCORE_NORM, tempo.z_score + slack)
        upper = _compute_upper_threshold(tempo, pitch, false_alarms, comparison_count)
        max_slowing = self._compute_negative_tempo_threshold(tempo, pitch)
        lower = np.minimum(max_slowing / tempo.std + slack, upper)
        is_unchanged = (pitch.size < RAISED_SEMITONES) & (tempo.size < max_slowing)
        return Scores(score, upper, np.where(is_unchanged, lower, -np.inf))

    def _compute_negative_tempo_threshold(self, tempo: MarkerChange, pitch: MarkerChange) -> Floats:
        """Return the slowing under which `MISS_BUDGET` of speakers with the small change stay, with unraised pitch."""
        tempo_std = np.hypot(tempo.std, RESPONSE_SPREAD * self.tempo.small_change)
        pitch_std = np.hypot(pitch.std, RESPONSE_SPREAD * self.pitch.small_change)
        unraised_probability = _compute_normal_cdf((RAISED_SEMITONES - self.pitch.small_change) / pitch_std)
        z = _compute_normal_quantile(np.fmin(MISS_BUDGET / unraised_probability, 0.5))
        max_slowing: Floats = np.minimum(self.tempo.small_change + z * tempo_std, self.tempo.small_change / 2)
        return max_slowing


def _compute_gate_limits(baseline: SegmentTable) -> GateLimits:
    if not len(baseline):
        return GATE_LIMITS
    bandwidth_hz = float(np.median(baseline["bandwidth_hz"]))
    return {**GATE_LIMITS, "bandwidth_hz": compute_bandwidth_limits(bandwidth_hz, bandwidth_hz)}


def _compute_upper_threshold(
    tempo: MarkerChange, pitch: MarkerChange, false_alarms: float, comparison_count: float
) -> Floats:
    """Return the threshold of the combined z-score, whose unit variance is split as the markers' variances are."""
    within_share = (tempo.within_session_share + PITCH_WEIGHT**2 * pitch.within_session_share) / _SCORE_NORM**2
    within_share = np.nan_to_num(within_share, nan=0.01)  # A reading without a score still reports a threshold.
    components = VarianceComponents(1 - within_share, within_share, speaker_count=MEASURED_DAYS)
    return compute_threshold_offset(components, false_alarms, comparison_count)
