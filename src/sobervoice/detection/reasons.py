"""The conversion of a `Decision` to a `Reading`, with its reason as a sentence."""

from dataclasses import replace
from math import isfinite
from typing import cast

import numpy as np

from sobervoice.audio.quality import WIDE_BAND_HZ
from sobervoice.detection.backends.marker_report import build_duration_markers, build_markers
from sobervoice.detection.backends.matched_text import compute_matched_seconds
from sobervoice.detection.backends.own_baseline import OwnBaselineBackend
from sobervoice.detection.backends.protocol import Backend
from sobervoice.detection.backends.trained import TrainedBackend
from sobervoice.detection.decision import Decision
from sobervoice.detection.enrolled_speaker import EnrolledSpeaker
from sobervoice.detection.reading import Marker, Reading, ReasonCode, Verdict
from sobervoice.detection.segment_table import SegmentTable, compute_weighted_mean

REASONS = {
    "no_speech": "No speech was found, only silence, noise or music; check the microphone, and speak closer to it.",
    "too_little_speech": "A verdict needs {needed_s:g} s of speech, and there is {speech_s:.1f} s; say more, or have "
    "several recordings judged together.",
    "no_profile": "There is no baseline of {profile_s:g} s or more to compare with; enrol about ten sentences in your "
    "ordinary state, then give that profile.",
    "other_voice": "Too little of this speech is in the voice of the profile's owner; check whose profile it is, and "
    "let that person speak.",
    "voice_unknown": "The profile holds no voiceprint, so this could be anyone's voice; add one new recording to it.",
    "already_enrolled": "This recording is part of the profile, so it says nothing of now; record new speech.",
    "noise": "The noise or music is too loud beside the voice; turn it down, or speak closer to the microphone.",
    "room": "The room echoes too much; speak closer to the microphone, or in a smaller room.",
    "clipped": "The recording is clipped; turn the microphone's gain down, or move back from it.",
    "band": "This is {band}-band audio, unlike {reference}; use a microphone and a sample rate like those.",
    "out_of_distribution": "This is unlike the detector's training audio; check the microphone and the background.",
    "between_thresholds": "The score lies between the two thresholds; more speech, or a profile, may settle it.",
    "too_fast": "This speech is much faster than your baseline, which would hide a change; speak at your usual pace.",
    "replayed": "This recording was heard before, so it says nothing of now; read the sentences aloud yourself.",
    "wrong_prompt": "These are not the sentences that were asked for; read each one as it is shown, in order.",
    "dropouts": "Parts of the audio are missing; check the cable or the wireless link, and record it again.",
    "no_input": "The microphone sends no sound at all; check that it is connected and not muted.",
    "signs": "This speech shows signs of the state '{state}'. Other things can cause them too.",
    "no_signs": "This speech shows no signs of the state '{state}'. That does not rule it out.",
}
_OWN_BASELINE_REASONS = REASONS | {
    "out_of_distribution": "No pitch could be measured here or in your baseline; speak aloud, without whispering.",
    "between_thresholds": "No clear change from your baseline was heard. That rules nothing out: a small change is "
    "lost in how a voice varies from day to day.",
    "signs": "This speech is slower than your baseline, a change that studies tie to alcohol. Tiredness, illness and a "
    "harder text cause it too. If in doubt, do not drive.",
    "no_signs": "This speech is neither slower nor higher than your baseline. That does not rule out drinking.",
}
_NO_THRESHOLD_REASON = "The detector was calibrated on too few speakers to keep its budgets; train it on more."
_PROFILE_UNUSED_NOTE = (
    "The profile did not move the score: it was made for other features, or its recordings are unlike the detector's "
    "training audio. Enrol with this detector to use it in full."
)


def build_reading(backend: Backend, segments: SegmentTable, speaker: EnrolledSpeaker, decision: Decision) -> Reading:
    """Return the reading for the one-dimensional table `segments`, on which `decision` was made."""
    reason_code = cast(ReasonCode, str(decision.reason_code)) or None
    markers: tuple[Marker, ...] = ()
    bac, notes = None, []
    matched_s = compute_matched_seconds(segments, decision.weights)
    if isinstance(backend, OwnBaselineBackend):
        markers = build_markers(backend, segments, decision.weights, speaker)
    elif isinstance(backend, TrainedBackend):
        if reason_code in (None, "between_thresholds"):
            bac = backend.estimate_bac(segments, decision.weights, speaker.baseline)
        if len(speaker.baseline) and not len(backend.select_usable_baseline(speaker.baseline)):
            notes.append(_PROFILE_UNUSED_NOTE)
    return Reading(
        state=backend.state,
        verdict=cast(Verdict, str(decision.verdict)),
        score=to_finite_or_none(decision.score),
        threshold=to_finite_or_none(decision.upper),
        lower_threshold=to_finite_or_none(decision.lower),
        speech_s=round(float(decision.speech_s), 2),
        matched_s=round(float(matched_s.sum()), 2) or None,
        reason=_format_reason(backend, segments, decision),
        reason_code=reason_code,
        markers=(*build_duration_markers(segments, matched_s), *markers) or None,
        bac=bac,
        notes=tuple(notes),
    )


def convert_to_abstention(reading: Reading, reason_code: ReasonCode) -> Reading:
    """Return `reading` as `cannot_tell` for `reason_code`, whose sentence in `REASONS` must have no placeholder."""
    return replace(reading, verdict="cannot_tell", reason_code=reason_code, reason=REASONS[reason_code], bac=None)


def to_finite_or_none(value: object) -> float | None:
    """Return the scalar `value` as a float, or None if it is NaN or infinite, which JSON cannot hold."""
    number = float(cast(float, value))
    return number if isfinite(number) else None


def _format_reason(backend: Backend, segments: SegmentTable, decision: Decision) -> str:
    key = str(decision.reason_code) or str(decision.verdict)
    if key == "between_thresholds" and decision.upper == np.inf:
        return _NO_THRESHOLD_REASON
    is_builtin = isinstance(backend, OwnBaselineBackend)
    is_narrow_band = key == "band" and compute_weighted_mean(segments["bandwidth_hz"], decision.weights) < WIDE_BAND_HZ
    return (_OWN_BASELINE_REASONS if is_builtin else REASONS)[key].format(
        state=backend.state,
        needed_s=backend.min_speech_s,
        speech_s=np.floor(10 * decision.speech_s) / 10,
        profile_s=backend.min_profile_s,
        band="telephone" if is_narrow_band else "wide",
        reference="your baseline's recordings" if is_builtin else "the detector's training recordings",
    )
