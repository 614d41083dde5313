"""The rules by which a reading is `cannot_tell`."""

import numpy as np
from numpy.typing import NDArray

from sobervoice.audio.samples import Floats
from sobervoice.detection.backends.protocol import Backend, Scores
from sobervoice.detection.enrolled_speaker import EnrolledSpeaker
from sobervoice.detection.gates import GATES, REASON_CODES, GateResults
from sobervoice.detection.segment_table import SegmentTable, compute_weighted_mean
from sobervoice.detection.selection import Selection
from sobervoice.detection.verification import is_nontarget_speaker

# Speech has a logit of about 8 in quiet. Singing is mostly under 4, and passes only among segments that do not.
MIN_MEAN_SPEECH_LOGIT = 3.5
MUSIC_LOGIT_PENALTY = 3.0
MAX_TRANSIENT_S = 1.0  # Non-speech segments up to this duration are road transients and do not count toward music_s.
MIN_SLOWING_Z_SCORE = -2.0  # About 2 % of unchanged speech is faster than this.


def find_abstention_reason(
    segments: SegmentTable,
    decay_weights: Floats,
    gates: GateResults,
    selection: Selection,
    scores: Scores,
    backend: Backend,
    speaker: EnrolledSpeaker,
) -> NDArray[np.str_]:
    """Return, for each reading, the reason code of the first rule that applies, or "" if it gets a verdict."""
    speech_s = segments["speech_s"] * decay_weights * gates.speech_mask
    slowing_z_score = backend.compute_slowing_z_score(segments, selection.weights, speaker)
    abstention_rules = (
        (speech_s.sum(axis=-1) == 0, "no_speech"),
        (speaker.speech_s < backend.min_profile_s, "no_profile"),
        (speaker.lacks_voiceprints, "voice_unknown"),
        (selection.is_gated, find_dominant_gate_reason(gates, speech_s)),
        (is_nontarget_speaker(segments["verification_margin"], speech_s), "other_voice"),
        (is_likely_music(segments, decay_weights, gates, is_verified=speaker.is_verifiable), "noise"),
        (selection.speech_s < backend.min_speech_s, "too_little_speech"),
        (~np.isfinite(scores.score), "out_of_distribution"),
        ((slowing_z_score < MIN_SLOWING_Z_SCORE) & (scores.score < scores.upper), "too_fast"),
        (~((scores.score >= scores.upper) | (scores.score < scores.lower)), "between_thresholds"),
    )
    reason_code = np.full(scores.score.shape, "")
    for applies, code in reversed(abstention_rules):
        reason_code = np.where(applies, code, reason_code)
    return reason_code


def find_dominant_gate_reason(gates: GateResults, speech_s: Floats) -> NDArray[np.str_]:
    """Return, for each reading, the reason code of the gate that rejected the most of `speech_s`."""
    rejected_s = [(speech_s * (gates.failed_gate_index == index)).sum(axis=-1) for index in range(len(GATES))]
    reason_code: NDArray[np.str_] = REASON_CODES[np.argmax(rejected_s, axis=0)]
    return reason_code


def is_likely_music(
    segments: SegmentTable, decay_weights: Floats, gates: GateResults, *, is_verified: bool
) -> NDArray[np.bool_]:
    """Return, for each reading, whether its mean speech logit is too low to rule out singing.

    The required logit rises with the share of non-speech segments, unless speaker verification (`is_verified`)
    already rejects singers.
    """
    speech_s = segments["speech_s"] * decay_weights
    total_speech_s = (speech_s * gates.speech_mask).sum(axis=-1)
    sustained_s = np.fmax(segments["end_s"] - segments["start_s"] - MAX_TRANSIENT_S, 0)
    music_s = (sustained_s * decay_weights * ~gates.speech_mask).sum(axis=-1) * (not is_verified)
    required_logit = MIN_MEAN_SPEECH_LOGIT + MUSIC_LOGIT_PENALTY * music_s / np.maximum(music_s + total_speech_s, 1e-9)
    is_music: NDArray[np.bool_] = (
        compute_weighted_mean(segments["speech_logit"], speech_s * gates.passed_mask) < required_logit
    )
    return is_music
