"""Enrolment. Recordings are screened first, since a poor baseline hides a change and a second voice passes later."""

import warnings
from base64 import b64encode
from collections import Counter
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from sobervoice.detection.enrolled_speaker import EnrolledSpeaker
from sobervoice.detection.gates import REASON_CODES, GateLimits, find_first_failed_gate
from sobervoice.detection.profile import Profile, Sitting, compute_next_sitting_id, list_indexed_segments
from sobervoice.detection.segment_table import SegmentMeasurements, SegmentTable
from sobervoice.detection.verification import (
    MIN_MEAN_MARGIN,
    SpeakerEmbeddings,
    is_nontarget_speaker,
    score_against_dominant_cluster,
)
from sobervoice.errors import AudioError
from sobervoice.features import voiceprint

ENROLMENT_LIMITS: GateLimits = {"snr_db": (15.0, None), "c50_db": (7.0, None), "clipped_share": (None, 0.02)}
MAX_SEGMENTS = 3000

_MIN_SECOND_SPEAKER_S = 3.0  # With the share, the least speech that counts as a second speaker in one recording.
_MIN_SECOND_SPEAKER_SHARE = 0.2
_MAX_NONTARGET_SHARE = 0.42  # Of a first enrolment; above it, no speaker clearly dominates.
_MIN_CLUSTER_SEGMENTS = 3
_REFUSAL_MESSAGES = {
    "no_speech": "no speech was found in it; check the microphone, and record it again",
    "already_enrolled": "it is in the profile already",
    "clipped": "it is clipped; turn the microphone's gain down, and record it again",
    "dropouts": "parts of it are missing; check the connection or the headset, and record it again",
    "noise": "its background is too loud; record it again somewhere quiet",
    "room": "the room echoes too much; record it again closer to the microphone, or in a smaller room",
    "other_voice": "it is not in the voice of the other recordings; check whose it is",
    "signs": "it shows signs of a change from the profile, and would hide that change later; if the speaker is known "
    "to be in their ordinary state, add it with --force",
    "two_voices": "it holds two voices; record the one person alone",
}


@dataclass(frozen=True)
class Refusal:
    """A recording that enrolment left out.

    Attributes:
        index: Its index among the recordings given.
        file: Its path, or None for an array.
        reason_code: A reason code of a reading, `signs` or `unreadable`.
        error: A sentence that names the file and the cause.
    """

    index: int
    file: str | None
    reason_code: str
    error: str


class EnrolmentError(AudioError):
    """No profile was made or changed. `reason_code` has the values of `Refusal.reason_code`."""

    def __init__(self, message: str, reason_code: str = "unreadable") -> None:
        super().__init__(message)
        self.reason_code = reason_code


@dataclass(frozen=True)
class MeasuredRecording:
    """One recording as a profile would store it, or the `error` that kept it from being read."""

    file: str | None
    day: str
    digest: str = ""
    segments: Sequence[SegmentMeasurements] = ()
    error: AudioError | None = None
    prompt: str | None = None
    replay_signature: bytes = b""


def warn_of_refusal(refusal: Refusal) -> None:
    """Issue `refusal` as a `UserWarning`."""
    warnings.warn(refusal.error, stacklevel=4)


def extend_profile(
    profile: Profile | None,
    candidates: Sequence[MeasuredRecording],
    backend_fingerprint: str,
    min_speech_s: float,
    on_refusal: Callable[[Refusal], object],
    changed_indices: Container[int] = (),
) -> Profile:
    """Return a copy of `profile`, or a new profile, with a sitting for each day of the usable `candidates`.

    Args:
        profile: The profile to extend, if any.
        candidates: The measured recordings.
        backend_fingerprint: The fingerprint of the backend that measured them.
        min_speech_s: The speech that the profile must hold afterwards.
        on_refusal: Called for each candidate that is left out.
        changed_indices: The indices of the candidates that get `signs` against `profile`.

    Raises:
        EnrolmentError: If no candidate is usable, or the profile would be too small or too large.
    """
    sittings = list(profile.sittings if profile else ())
    accepted, refusals = _screen_candidates(sittings, candidates, changed_indices)
    for refusal in refusals if accepted else refusals[1:]:
        on_refusal(refusal)
    if not accepted:
        raise EnrolmentError(refusals[0].error, refusals[0].reason_code)
    for day in sorted({candidate.day for candidate in accepted}):
        day_candidates = [candidate for candidate in accepted if candidate.day == day]
        prompted = [candidate for candidate in day_candidates if candidate.prompt]
        sittings.append(
            Sitting(
                id=compute_next_sitting_id(sittings),
                day=day,
                voiceprint_version=voiceprint.VERSION,
                scored_by=backend_fingerprint,
                recordings=tuple(candidate.digest for candidate in day_candidates),
                segments=tuple(segment for candidate in day_candidates for segment in candidate.segments),
                prompts=tuple(str(candidate.prompt) for candidate in prompted),
                replay_signatures=tuple(b64encode(candidate.replay_signature) for candidate in prompted),
            )
        )
    result = profile.model_copy(update={"sittings": tuple(sittings)}) if profile else Profile(sittings=tuple(sittings))
    _check_profile_size(result, min_speech_s)
    return result


def _check_profile_size(profile: Profile, min_speech_s: float) -> None:
    if profile.speech_s < min_speech_s:
        raise EnrolmentError(
            f"The recordings hold {int(10 * profile.speech_s) / 10} s of usable speech, and a profile needs "
            f"{min_speech_s:g} s; record about ten sentences.",
            "too_little_speech",
        )
    if sum(len(sitting.segments) for sitting in profile.sittings) > MAX_SEGMENTS:
        raise EnrolmentError(f"A profile holds up to {MAX_SEGMENTS:,} sentences; enrol fewer, or remove a sitting.")


def _screen_candidates(
    sittings: Sequence[Sitting], candidates: Sequence[MeasuredRecording], changed_indices: Container[int]
) -> tuple[list[MeasuredRecording], list[Refusal]]:
    """Return the usable `candidates`, each with only its segments that pass the gates, and a refusal for the rest."""
    known_digests = {digest for sitting in sittings for digest in sitting.recordings}
    accepted, refusals = [], []
    for index, (candidate, table) in enumerate(zip(candidates, _verify_candidates(sittings, candidates), strict=True)):
        reason_codes = REASON_CODES[find_first_failed_gate(table, ENROLMENT_LIMITS)]
        cause = "already_enrolled" if candidate.digest in known_digests else _find_refusal_cause(table, reason_codes)
        if not cause and index in changed_indices:
            cause = "signs"
        if candidate.error:
            refusals.append(Refusal(index, candidate.file, "unreadable", str(candidate.error)))
        elif cause:
            name = candidate.file or f"Recording {index + 1}"
            message = f"{name}: cannot be enrolled, since {_REFUSAL_MESSAGES.get(cause, f'it fails the gate {cause}')}."
            refusals.append(Refusal(index, candidate.file, cause.replace("two_voices", "other_voice"), message))
        else:
            known_digests.add(candidate.digest)
            passed = [segment for segment, code in zip(candidate.segments, reason_codes, strict=True) if not code]
            accepted.append(replace(candidate, segments=passed))
    return accepted, refusals


def _verify_candidates(sittings: Sequence[Sitting], candidates: Sequence[MeasuredRecording]) -> list[SegmentTable]:
    """Return each candidate's table, verified against `sittings` or, without voiceprints there, against one another."""
    current_sittings = [sitting for sitting in sittings if sitting.voiceprint_version == voiceprint.VERSION]
    speaker = EnrolledSpeaker.from_segments(list_indexed_segments(current_sittings))
    segments = [segment for candidate in candidates for segment in candidate.segments]
    table = speaker.build_table(segments)
    if not speaker.is_verifiable:
        _verify_against_dominant_speaker(segments, table, [candidate.file for candidate in candidates])
    elif is_nontarget_speaker(table["verification_margin"], table["speech_s"]):
        table["verification_margin"] = -1  # Single segments of an impostor may pass, so all of them are rejected.
    return np.split(table, np.cumsum([len(candidate.segments) for candidate in candidates])[:-1])


def _verify_against_dominant_speaker(
    segments: Sequence[SegmentMeasurements], table: SegmentTable, file_names: Sequence[str | None]
) -> None:
    """Fill in the verification columns of `table` against the speaker with the most speech in `segments`."""
    indices = [index for index, segment in enumerate(segments) if segment.voiceprint]
    if not indices:
        return
    embeddings = SpeakerEmbeddings.from_segments([segments[index] for index in indices])
    finite_mask = np.isfinite(embeddings.vectors).all(axis=1)
    margins = np.where(finite_mask, 0.0, np.nan)
    if finite_mask.sum() >= _MIN_CLUSTER_SEGMENTS:
        # Enrolled segments stay in the profile, so each must reach the margin that a whole reading needs.
        margins[finite_mask] = score_against_dominant_cluster(embeddings.select(finite_mask)) - MIN_MEAN_MARGIN
    if np.average(margins < 0, weights=embeddings.speech_s) > _MAX_NONTARGET_SHARE:
        names = ", ".join(dict.fromkeys(filter(None, file_names[:3]))) or "The recordings"
        raise EnrolmentError(
            f"{names}{' and the rest' * (len(file_names) > 3)}: two or more voices, and none holds most of the speech; "
            "enrol one person alone.",
            "other_voice",
        )
    table["is_compared"][indices] = 1
    table["verification_margin"][indices] = margins
    table["duplicate_score"][indices] = 0


def _find_refusal_cause(table: SegmentTable, reason_codes: NDArray[np.str_]) -> str:
    """Return the key in `_REFUSAL_MESSAGES` for one recording's `table`, or "" if it is usable."""
    speech_s_by_code = Counter[str]()
    for code, speech_s in zip(reason_codes.tolist(), table["speech_s"].tolist(), strict=True):
        if code != "no_speech":
            speech_s_by_code[code] += speech_s
    total_s, passed_s = speech_s_by_code.total(), speech_s_by_code.pop("", 0)
    min_second_speaker_s = max(_MIN_SECOND_SPEAKER_S, _MIN_SECOND_SPEAKER_SHARE * total_s)
    if speech_s_by_code["other_voice"] >= min_second_speaker_s and passed_s >= _MIN_SECOND_SPEAKER_S:
        return "two_voices"
    if 2 * passed_s > total_s:
        return ""
    return max(speech_s_by_code, key=speech_s_by_code.__getitem__, default="no_speech")
