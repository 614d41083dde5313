"""The selection of the segments that a reading is scored on."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sobervoice.audio.samples import Floats
from sobervoice.detection.gates import GateResults
from sobervoice.detection.segment_table import SegmentTable
from sobervoice.detection.verification import MIN_MIXED_MARGIN, compute_mixing_factor

MIN_TARGET_SPEECH_S = 4.0  # Among other speakers' segments, less than this may pass verification by chance.


@dataclass(frozen=True)
class Selection:
    """The segments that count toward each reading.

    Attributes:
        weights: Each segment's decay weight if it counts, else 0.
        low_confidence_mask: Segments that passed every gate, but are left out for a narrow verification margin.
        speech_s: For each reading, the weighted duration of the speech that counts.
        is_gated: For each reading, whether too much of its speech failed the gates for a verdict.
    """

    weights: Floats
    low_confidence_mask: NDArray[np.bool_]
    speech_s: Floats
    is_gated: NDArray[np.bool_]


def select_target_segments(
    segments: SegmentTable, gates: GateResults, decay_weights: Floats, min_speech_s: float
) -> Selection:
    """Select the target speaker's segments that pass the gates.

    A gated reading gets no verdict but still gets a score. That score is from all of the target's speech or, if
    there is none, from all speech.

    Args:
        segments: The table of segments.
        gates: The outcome of the gates for `segments`.
        decay_weights: Each segment's weight by age.
        min_speech_s: The speech that the backend needs for a verdict.
    """
    speech_s = segments["speech_s"] * decay_weights
    rejected_mask = (segments["is_compared"] == 1) & ~(segments["verification_margin"] >= 0)
    target_mask = gates.speech_mask & ~rejected_mask
    passed_s, target_s, total_s = (
        (speech_s * mask).sum(axis=-1) for mask in (gates.passed_mask, target_mask, gates.speech_mask)
    )
    is_gated = find_gated_readings(passed_s, target_s, total_s, min_speech_s)
    low_confidence_mask = find_low_confidence_segments(segments["verification_margin"], gates, speech_s)
    fallback_mask = np.where((target_s > 0)[..., None], target_mask, gates.speech_mask)
    selected_mask = np.where(is_gated[..., None], fallback_mask, gates.passed_mask & ~low_confidence_mask)
    return Selection(
        decay_weights * selected_mask, low_confidence_mask, (speech_s * selected_mask).sum(axis=-1), is_gated
    )


def find_gated_readings(passed_s: Floats, target_s: Floats, total_s: Floats, min_speech_s: float) -> NDArray[np.bool_]:
    """Return, for each reading, whether the speech that passed the gates is too little to be a fair sample.

    Most of the target's speech must pass. Other people may speak for any length of time, but then up to
    `MIN_TARGET_SPEECH_S` must pass.

    Args:
        passed_s: The speech that passed every gate.
        target_s: The speech that verification did not reject.
        total_s: All speech.
        min_speech_s: The speech that the backend needs for a verdict.
    """
    required_s = np.maximum(min_speech_s, np.minimum(MIN_TARGET_SPEECH_S, total_s - target_s))
    is_mostly_failed = 2 * passed_s <= target_s
    is_short_because_of_gates = (passed_s < required_s) & (total_s >= required_s)
    is_gated: NDArray[np.bool_] = (total_s > passed_s) & (is_mostly_failed | is_short_because_of_gates)
    return is_gated


def find_low_confidence_segments(margins: Floats, gates: GateResults, speech_s: Floats) -> NDArray[np.bool_]:
    """Return a mask of the passing segments whose margin is narrow, given how much other people speak.

    The mask is empty in a reading that would otherwise have no segment left.
    """
    mixing_factor = compute_mixing_factor(margins, speech_s * gates.speech_mask)
    narrow_mask = gates.passed_mask & (margins < MIN_MIXED_MARGIN * mixing_factor[..., None] ** 2)
    has_confident_segment = (gates.passed_mask & ~narrow_mask).any(axis=-1, keepdims=True)
    low_confidence_mask: NDArray[np.bool_] = narrow_mask & has_confident_segment
    return low_confidence_mask
