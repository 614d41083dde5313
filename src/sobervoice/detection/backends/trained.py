"""The backend of a trained detector."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from sobervoice.audio.samples import Floats
from sobervoice.audio.segmenter import SegmentationConfig
from sobervoice.detection.backends.bac import BacRegression
from sobervoice.detection.backends.calibration import Calibration
from sobervoice.detection.backends.matched_text import DURATION, compute_matched_seconds
from sobervoice.detection.backends.protocol import Scores
from sobervoice.detection.enrolled_speaker import EnrolledSpeaker
from sobervoice.detection.gates import PASSED, GateLimits, find_first_failed_gate
from sobervoice.detection.labels import LabelDefinition
from sobervoice.detection.reading import BacEstimate
from sobervoice.detection.segment_table import SegmentTable
from sobervoice.detection.storage.documents import StoredModel, serialize_as
from sobervoice.features.cached_audio import CachedAudio, FeatureSet
from sobervoice.io.digests import hash_values
from sobervoice.models.protocol import Model


class Provenance(StoredModel):
    """The training data of a detector, so that it is never tested on the same. Identities are stored as digests."""

    corpus: str
    recipe: str
    seed: int
    conditions: tuple[str, ...]
    utterances: int
    positives: int
    speakers: tuple[str, ...]
    audio: tuple[str, ...]
    cabin_recordings: tuple[str, ...]


class DetectorMetadata(StoredModel):
    """Everything about a trained detector except its model."""

    definition: LabelDefinition
    segmentation: Annotated[SegmentationConfig, serialize_as("cutting")]
    limits: GateLimits  # The range of the training audio, outside which the calibration does not hold.
    calibration: Calibration
    bac: BacRegression | None
    trained_on: Provenance
    held_out_percent: dict[str, float]  # UAR and verdict rates on the speakers that set the thresholds.
    notes: tuple[str, ...]


@dataclass(frozen=True)
class TrainedBackend:
    """A `Backend` whose score is the calibrated log-likelihood ratio of a trained model."""

    model: Model
    metadata: DetectorMetadata

    min_speech_s = 0.5
    min_profile_s = 0.0

    @property
    def state(self) -> str:
        """The name of the positive class."""
        return self.metadata.definition.state

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the calibration, which depends on every weight and so identifies the model."""
        return hash_values(self.state, self.metadata.calibration.slope, self.metadata.calibration.offset)

    @property
    def segmentation(self) -> SegmentationConfig:
        """The segmentation that matches the training audio."""
        return self.metadata.segmentation

    @property
    def features(self) -> Mapping[str, FeatureSet]:
        """The model's feature sets."""
        return self.model.features

    @property
    def false_alarms(self) -> float:
        """The false-alarm budget of the training recipe."""
        return self.metadata.calibration.false_alarms

    def compute_outputs(self, segment: CachedAudio) -> Mapping[str, float]:
        """Return the model's outputs for `segment`."""
        return self.model.predict(segment)

    def get_limits(self, speaker: EnrolledSpeaker) -> GateLimits:
        """Return the range of the training audio, which does not depend on `speaker`."""
        return self.metadata.limits

    def select_usable_baseline(self, baseline: SegmentTable) -> SegmentTable:
        """Return the segments of `baseline` that have a score from this model and lie within its limits."""
        passed_mask = find_first_failed_gate(baseline, self.metadata.limits, allow_missing=True) == PASSED
        return baseline.compress(~np.isnan(baseline["raw"]) & passed_mask)

    def compute_slowing_z_score(self, segments: SegmentTable, weights: Floats, speaker: EnrolledSpeaker) -> Floats:
        """Return the z-score of each reading's slowing in matched text; NaN for free speech."""
        if not speaker.matcher.has_templates:
            return np.full(segments.shape[:-1], np.nan)
        return DURATION.compute_change(segments, compute_matched_seconds(segments, weights)).z_score

    def score_segments(
        self,
        segments: SegmentTable,
        weights: Floats,
        speaker: EnrolledSpeaker,
        false_alarms: float,
        comparison_count: float,
    ) -> Scores:
        """Return each reading's log-likelihood ratio and its thresholds; see `Backend.score_segments`."""
        baseline = self.select_usable_baseline(speaker.baseline)
        return self.metadata.calibration.score_segments(segments, weights, baseline, false_alarms, comparison_count)

    def estimate_bac(self, segments: SegmentTable, weights: Floats, baseline: SegmentTable) -> BacEstimate | None:
        """Return the blood alcohol estimate for the one reading in `segments`; None if none was learned."""
        if self.metadata.bac is None:
            return None
        return self.metadata.bac.estimate(segments, weights, self.select_usable_baseline(baseline))
