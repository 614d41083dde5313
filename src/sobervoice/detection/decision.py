"""The decision that files, streams and studies share: from a table of segments to a score and a verdict."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sobervoice.audio.samples import Floats
from sobervoice.detection.abstention import find_abstention_reason
from sobervoice.detection.backends.protocol import Backend
from sobervoice.detection.decay import TimeDecay, compute_decay_weights
from sobervoice.detection.enrolled_speaker import EnrolledSpeaker
from sobervoice.detection.gates import REASON_CODES, apply_quality_gates
from sobervoice.detection.segment_table import SegmentTable
from sobervoice.detection.selection import select_target_segments


class Decision(NamedTuple):
    """One or more readings. The last two fields have a value for each segment, and the others for each reading."""

    score: Floats  # NaN without speech.
    upper: Floats
    lower: Floats
    verdict: NDArray[np.str_]
    reason_code: NDArray[np.str_]  # Empty unless the verdict is cannot_tell.
    speech_s: Floats
    weights: Floats
    segment_reason_codes: NDArray[np.str_]  # Empty for a segment that passed.


def compute_decision(
    backend: Backend,
    segments: SegmentTable,
    speaker: EnrolledSpeaker,
    false_alarms: float,
    decay: TimeDecay | None = None,
) -> Decision:
    """Return one reading for each row of `segments`.

    Args:
        backend: The scoring backend.
        segments: A table whose last axis is one person's segments at one time.
        speaker: The enrolled speaker.
        false_alarms: The false-alarm budget of one reading or, with `decay`, of one hour.
        decay: For a stream, the time of each reading.
    """
    decay_weights = compute_decay_weights(segments, decay)
    gates = apply_quality_gates(segments, backend.get_limits(speaker))
    selection = select_target_segments(segments, gates, decay_weights, backend.min_speech_s)
    comparison_count = decay.comparisons_per_hour if decay else 1.0
    scores = backend.score_segments(segments, selection.weights, speaker, false_alarms, comparison_count)
    reason_code = find_abstention_reason(segments, decay_weights, gates, selection, scores, backend, speaker)
    return Decision(
        *scores,
        verdict=np.where(reason_code != "", "cannot_tell", np.where(scores.score >= scores.upper, "signs", "no_signs")),
        reason_code=reason_code,
        speech_s=selection.speech_s,
        weights=selection.weights,
        segment_reason_codes=np.where(
            selection.low_confidence_mask, "other_voice", REASON_CODES[gates.failed_gate_index]
        ),
    )
