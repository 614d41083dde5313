"""The interface that every backend implements."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from sobervoice.audio.samples import Floats
from sobervoice.audio.segmenter import SegmentationConfig
from sobervoice.detection.enrolled_speaker import EnrolledSpeaker
from sobervoice.detection.gates import GateLimits
from sobervoice.detection.segment_table import SegmentTable
from sobervoice.features.cached_audio import CachedAudio, FeatureSet


class Scores(NamedTuple):
    """The score of each reading, and its thresholds."""

    score: Floats
    upper: Floats  # `signs` from here up; infinite where the false-alarm budget cannot be kept.
    lower: Floats  # `no_signs` below here; minus infinity where no score could give that verdict.


class Backend(Protocol):
    """The part that differs between detectors: what they measure, which audio they accept, and how they score it."""

    @property
    def state(self) -> str:
        """The name of the state that it detects."""

    @property
    def fingerprint(self) -> str:
        """An identifier that differs between backends whose outputs differ."""

    @property
    def segmentation(self) -> SegmentationConfig:
        """The settings with which audio is segmented for it."""

    @property
    def features(self) -> Mapping[str, FeatureSet]:
        """The feature sets from which `compute_outputs` works without audio. A profile stores their values."""

    @property
    def false_alarms(self) -> float:
        """The default false-alarm budget."""

    @property
    def min_speech_s(self) -> float:
        """The speech that a verdict needs."""

    @property
    def min_profile_s(self) -> float:
        """The enrolled speech that a verdict needs; 0 if it needs no profile."""

    def compute_outputs(self, segment: CachedAudio) -> Mapping[str, float]:
        """Return the model's outputs for `segment`, by column of the segment table."""

    def get_limits(self, speaker: EnrolledSpeaker) -> GateLimits:
        """Return the gates' limits for audio that is compared with `speaker`."""

    def compute_slowing_z_score(self, segments: SegmentTable, weights: Floats, speaker: EnrolledSpeaker) -> Floats:
        """Return the z-score of each reading's slowing against `speaker`; NaN where the backend does not measure it."""

    def score_segments(
        self,
        segments: SegmentTable,
        weights: Floats,
        speaker: EnrolledSpeaker,
        false_alarms: float,
        comparison_count: float,
    ) -> Scores:
        """Return the score and thresholds of each row of `segments`.

        Args:
            segments: A table whose last axis is the segments of one reading.
            weights: Each segment's weight in [0, 1].
            speaker: The enrolled speaker.
            false_alarms: The false-alarm budget.
            comparison_count: The number of independent readings that share that budget.
        """
