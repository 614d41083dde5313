"""Speaker verification: whether speech is that of the enrolled (target) speaker."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sobervoice.audio.samples import RATE_HZ, Floats, Samples
from sobervoice.detection.segment_table import SegmentMeasurements, SegmentTable, compute_weighted_mean
from sobervoice.features import voiceprint
from sobervoice.features.cached_audio import CachedAudio

# A margin is a similarity minus the threshold for one segment. scripts/train_voiceprint.py derives the thresholds.
MIN_MEAN_MARGIN = voiceprint.READING_THRESHOLD - voiceprint.SEGMENT_THRESHOLD
MIN_MIXED_MARGIN = voiceprint.MIXED_THRESHOLD - voiceprint.SEGMENT_THRESHOLD
EMBEDDING_PADDING_SAMPLES = RATE_HZ // 10  # The audio kept on each side of the speech.

# Text-dependent verification. The values separate the training speakers of digits.csv and bored.csv from impostors
# who say the same words. The distance of the target speaker varies more against one day than against many.
MATCH_MARGIN_SLOPE = 3.0
NEUTRAL_DISTANCE, SINGLE_DAY_ALLOWANCE = 0.33, 0.11
# Noise and reverberation raise everybody's distance, so its weight falls to 0 from the upper value to the lower.
MATCH_SNR_RANGE_DB, MATCH_C50_RANGE_DB = (10.0, 25.0), (10.0, 18.0)


@dataclass(frozen=True)
class SpeakerEmbeddings:
    """The voiceprints of several segments, of shape (segment_count, size), and the speech duration of each."""

    vectors: Samples
    speech_s: Floats

    @classmethod
    def from_segments(cls, segments: Sequence[SegmentMeasurements]) -> Self:
        """Collect the voiceprints of `segments`, each of which must have one."""
        return cls(
            np.array([np.frombuffer(segment.voiceprint, np.float32) for segment in segments]),
            np.array([segment.speech_s for segment in segments]),
        )

    def select(self, mask: NDArray[np.bool_]) -> SpeakerEmbeddings:
        """Return the embeddings at which `mask` is true."""
        return SpeakerEmbeddings(self.vectors[mask], self.speech_s[mask])

    def compute_margins(self, test_vectors: Samples) -> Floats:
        """Return the verification margin of each row of `test_vectors` against these embeddings."""
        return voiceprint.compute_similarity(test_vectors, self.vectors, self.speech_s) - voiceprint.SEGMENT_THRESHOLD


def extract_speaker_embedding(segment: CachedAudio) -> Samples:
    """Return the voiceprint of the speech in `segment`."""
    start = max(0, int(segment.analysis.speech_start_index) - EMBEDDING_PADDING_SAMPLES)
    end = int(segment.analysis.speech_end_index) + EMBEDDING_PADDING_SAMPLES
    return segment.get_or_compute(
        f"voiceprint/{voiceprint.VERSION}", lambda: voiceprint.compute_voiceprint(segment.samples[start:end])
    )


def compute_match_margins(segments: SegmentTable) -> Floats:
    """Return what each segment's distance to the same enrolled sentences adds to its margin; 0 if it is not paired."""
    neutral_distance = NEUTRAL_DISTANCE + SINGLE_DAY_ALLOWANCE / segments["supervised_day_count"]
    weights = (
        segments["matched_s"]
        / np.maximum(segments["speech_s"], 1e-9)
        * np.interp(segments["snr_db"], MATCH_SNR_RANGE_DB, (0, 1))
        * np.interp(segments["c50_db"], MATCH_C50_RANGE_DB, (0, 1))
    )
    margins = MATCH_MARGIN_SLOPE * weights * (neutral_distance - segments["match_distance"])
    # One day cannot show how far the target speaker's own distance rises in another state, so it rejects nobody.
    margins = np.where(margins < 0, margins * (1 - 1 / segments["matched_day_count"]), margins)
    return np.where(segments["matched_s"] > 0, margins, 0)


def compute_mixing_factor(margins: Floats, speech_s: Floats) -> Floats:
    """Return 0 where no segment has a negative margin, rising to 1 where half of `speech_s` or more has one."""
    rejected_share: Floats = (speech_s * (margins < 0)).sum(axis=-1) / np.maximum(speech_s.sum(axis=-1), 1e-9)
    return np.minimum(2 * rejected_share, 1)


def is_nontarget_speaker(
    margins: Floats,
    speech_s: Floats,
    min_mean_margin: float = MIN_MEAN_MARGIN,
    min_mixed_margin: float = MIN_MIXED_MARGIN,
) -> NDArray[np.bool_]:
    """Return, for each reading, whether even its accepted segments are another speaker's.

    An impostor's best segments pass narrowly. So the mean margin of the accepted segments must reach
    `min_mean_margin` if none was rejected, rising to `min_mixed_margin` with the mixing factor.
    """
    required_margin = min_mean_margin + (min_mixed_margin - min_mean_margin) * compute_mixing_factor(margins, speech_s)
    return compute_weighted_mean(margins, speech_s * (margins >= 0)) < required_margin


def find_dominant_cluster(embeddings: SpeakerEmbeddings) -> NDArray[np.bool_]:
    """Return a mask of the `embeddings` of the speaker with the most speech.

    The set is bisected along its principal component, and the larger half kept, until both halves are one speaker.
    """
    member_mask = np.ones(len(embeddings.vectors), bool)
    while member_mask.sum() > 2:
        members = embeddings.select(member_mask)
        side_mask = member_mask.copy()
        side_mask[member_mask] = voiceprint.project_on_principal_axis(members.vectors, members.speech_s) > 0
        smaller_mask, larger_mask = sorted((side_mask, member_mask & ~side_mask), key=embeddings.speech_s.dot)
        margins = embeddings.select(larger_mask).compute_margins(embeddings.vectors)
        if not compute_weighted_mean(margins, embeddings.speech_s * smaller_mask) < 0:
            break
        member_mask = larger_mask
    return member_mask


def score_against_dominant_cluster(embeddings: SpeakerEmbeddings) -> Floats:
    """Return the margin of each embedding against the other members of the dominant cluster.

    The only member of a cluster has nothing to be compared with, and gets `MIN_MEAN_MARGIN`, which just passes.
    """
    leave_one_out_masks = find_dominant_cluster(embeddings) & ~np.eye(len(embeddings.vectors), dtype=bool)
    return np.array(
        [
            embeddings.select(mask).compute_margins(vector)[0] if mask.any() else MIN_MEAN_MARGIN
            for vector, mask in zip(embeddings.vectors, leave_one_out_masks, strict=True)
        ]
    )
