"""The daily check-in: a speaker reads enrolled prompts, in an order that they cannot foresee."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from random import Random, SystemRandom

import numpy as np

from sobervoice.audio.loading import AudioSource
from sobervoice.detection.detector import Detector, normalize_audio_list
from sobervoice.detection.enrolment import ENROLMENT_LIMITS, MAX_SEGMENTS, MeasuredRecording
from sobervoice.detection.gates import PASSED, find_first_failed_gate
from sobervoice.detection.matching import RECENT_DAY_COUNT
from sobervoice.detection.profile import Profile, Sitting, compute_next_sitting_id
from sobervoice.detection.reading import Reading
from sobervoice.detection.reasons import convert_to_abstention
from sobervoice.detection.recording_days import Day
from sobervoice.detection.replay import is_replay
from sobervoice.detection.segment_table import SegmentMeasurements, SegmentTable
from sobervoice.errors import SobervoiceError

CHECK_IN_SPEECH_S = 10.0
MIN_PROMPT_SHARE = 0.5  # A prompt was read if this much of the recording, and of the prompt's duration, is paired.
MIN_READ_SHARE = 0.75  # Of the prompts, so that one slip in four or five does not void a check-in.

# After these outcomes, the audio was good enough to tell which sentences it holds.
_USABLE_AUDIO_CODES = (None, "between_thresholds", "too_fast", "too_little_speech")
_ADAPTABLE_CODES = (None, "between_thresholds")


@dataclass(frozen=True)
class CheckIn:
    """The result of a check-in.

    Attributes:
        reading: The verdict.
        signatures: A replay signature for each recording. Keep them whatever the outcome, for later check-ins.
        sitting: What `adapt_profile` may add to the profile; None if it is not safe to learn from this check-in.
    """

    reading: Reading
    signatures: tuple[bytes, ...] = field(repr=False)
    sitting: Sitting | None = field(default=None, repr=False)


def draw_prompts(profile: Profile, random: Random | None = None) -> list[str]:
    """Return enrolled prompts of `profile` in random order, enough for `CHECK_IN_SPEECH_S` of speech or else all.

    Args:
        profile: A profile that was enrolled with prompts.
        random: The source of the order; by default the system's unpredictable one.
    """
    speech_s = profile.prompts
    if not speech_s:
        raise SobervoiceError("The profile has no prompts; enrol recordings together with the text of each.")
    prompts = (random or SystemRandom()).sample(list(speech_s), len(speech_s))
    return prompts[: 1 + int(np.searchsorted(np.cumsum([speech_s[prompt] for prompt in prompts]), CHECK_IN_SPEECH_S))]


def run_check_in(
    detector: Detector,
    profile: Profile,
    audios: Iterable[AudioSource],
    prompts: Sequence[str],
    earlier_signatures: Iterable[bytes] = (),
    *,
    sample_rate: float | None = None,
    channel: int | None = None,
    day: Day | None = None,
) -> CheckIn:
    """Return the result of one check-in.

    Args:
        detector: Any detector, with speaker verification on.
        profile: The speaker's profile.
        audios: One recording for each of `prompts`, in order.
        prompts: The enrolled prompts that the speaker was asked to read.
        earlier_signatures: The signatures of this speaker's earlier check-ins.
        sample_rate: The rate of arrays, in Hz.
        channel: The channel to use, from 1.
        day: The day of the check-in; by default as for `Detector.enrol`.

    Raises:
        AudioError: If a recording cannot be read.
    """
    audio_list = normalize_audio_list(audios)
    if not detector.verify_speaker:
        raise SobervoiceError("A check-in needs speaker verification; remove --no-verify-speaker.")
    if len(audio_list) != len(prompts):
        raise SobervoiceError(f"There are {len(audio_list)} recordings for {len(prompts)} prompts; give one for each.")
    if unknown_prompts := set(prompts) - profile.prompts.keys():
        raise SobervoiceError(f"The prompt {min(unknown_prompts)!r} is not in the profile; draw the prompts again.")
    recordings = detector.measure_for_profile(audio_list, sample_rate, channel=channel, day=day, prompts=prompts)
    for recording in recordings:
        if recording.error:
            raise recording.error
    return classify_check_in(detector, profile, recordings, earlier_signatures)


def classify_check_in(
    detector: Detector,
    profile: Profile,
    recordings: Sequence[MeasuredRecording],
    earlier_signatures: Iterable[bytes] = (),
) -> CheckIn:
    """Return the result of `run_check_in` for `recordings` that are already measured, each with its prompt."""
    speaker, prompt_speech_s = detector.load_speaker(profile), profile.prompts
    prompts = [str(recording.prompt) for recording in recordings]
    tables = [
        replace(speaker, matcher=speaker.matcher.select_prompt(prompt)).build_table(recording.segments)
        for recording, prompt in zip(recordings, prompts, strict=True)
    ]
    is_read = [_is_prompt_read(table, prompt_speech_s[prompt]) for table, prompt in zip(tables, prompts, strict=True)]
    table = np.concatenate(tables)
    reading = replace(detector.classify_segments(table, speaker), file=[recording.file for recording in recordings])

    signatures = tuple(recording.replay_signature for recording in recordings)
    enrolled_signatures = [signature for sitting in profile.sittings for signature in sitting.replay_signatures]
    if reading.reason_code == "already_enrolled" or is_replay(signatures, [*enrolled_signatures, *earlier_signatures]):
        return CheckIn(convert_to_abstention(reading, "replayed"), signatures)
    if reading.reason_code in _USABLE_AUDIO_CODES and np.mean(is_read) < MIN_READ_SHARE:
        return CheckIn(convert_to_abstention(reading, "wrong_prompt"), signatures)
    is_clean = (find_first_failed_gate(table[table["speech_s"] > 0], ENROLMENT_LIMITS) == PASSED).all()
    is_safe = reading.verdict != "signs" and reading.reason_code in _ADAPTABLE_CODES and all(is_read) and is_clean
    return CheckIn(reading, signatures, _build_adapted_sitting(recordings) if is_safe else None)


def adapt_profile(profile: Profile, check_in: CheckIn) -> Profile | None:
    """Return a copy of `profile` that has learned from `check_in`, or None if that is not safe.

    A profile learns at most once a day, and keeps the newest `RECENT_DAY_COUNT` such sittings. Supervised sittings are
    never dropped.
    """
    sitting = check_in.sitting
    if sitting is None or any(other.day == sitting.day for other in profile.sittings):
        return None
    obsolete = [other for other in profile.sittings if not other.supervised][: 1 - RECENT_DAY_COUNT]
    obsolete_ids = {other.id for other in obsolete}
    sittings = [other for other in profile.sittings if other.id not in obsolete_ids]
    sittings.append(sitting.model_copy(update={"id": compute_next_sitting_id(profile.sittings)}))
    if sum(len(other.segments) for other in sittings) > MAX_SEGMENTS:
        return None
    return profile.model_copy(update={"sittings": tuple(sittings)})


def _is_prompt_read(table: SegmentTable, prompt_speech_s: float) -> bool:
    return bool(np.nansum(table["matched_s"]) >= MIN_PROMPT_SHARE * max(table["speech_s"].sum(), prompt_speech_s))


def _build_adapted_sitting(recordings: Sequence[MeasuredRecording]) -> Sitting:
    """Return the sitting for `recordings`, without voiceprints, so that a check-in cannot enrol another speaker."""
    segments = [
        SegmentMeasurements(segment.values, template=segment.template, prompt=segment.prompt)
        for recording in recordings
        for segment in recording.segments
        if segment.speech_s
    ]
    digests = tuple(recording.digest for recording in recordings)
    return Sitting(id="0", day=recordings[0].day, supervised=False, recordings=digests, segments=tuple(segments))
