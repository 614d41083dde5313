"""The results that a detector returns."""

import json
from dataclasses import asdict, dataclass
from typing import Any, Literal

Verdict = Literal["signs", "no_signs", "cannot_tell"]
ReasonCode = Literal[
    "no_speech",
    "too_little_speech",
    "no_profile",
    "other_voice",
    "voice_unknown",
    "already_enrolled",
    "noise",
    "room",
    "clipped",
    "band",
    "out_of_distribution",
    "between_thresholds",
    "too_fast",
    "replayed",
    "wrong_prompt",
    "dropouts",
    "no_input",
]


@dataclass(frozen=True)
class Marker:
    """One measure of the voice, compared with the speaker's baseline if there is one.

    Attributes:
        name: The measure, such as "pitch".
        value: Its value in `unit`.
        unit: The unit of `value` and `baseline`.
        text: The comparison in words, such as "12 % slower than your baseline".
        baseline: Its value in the profile.
        deviations: A z-score, positive in the direction that studies tie to alcohol.
    """

    name: str
    value: float
    unit: str
    text: str
    baseline: float | None = None
    deviations: float | None = None


@dataclass(frozen=True)
class BacEstimate:
    """An estimate of blood alcohol concentration, with a 90 % prediction interval. It is no breath test."""

    permille: float
    low_permille: float
    high_permille: float
    band: str


@dataclass(frozen=True)
class SegmentScore:
    """One speech segment of a recording.

    Attributes:
        start_s: Its start in the recording.
        end_s: Its end in the recording.
        score: The score that it would get alone.
        reason_code: Why it did not count; None if it did.
        recording: The index of its recording, among those that were classified together.
    """

    start_s: float
    end_s: float
    score: float | None
    reason_code: ReasonCode | None
    recording: int = 0


@dataclass(frozen=True, kw_only=True)
class Reading:
    """A verdict with its evidence. `no_signs` never means that someone is sober or fit to drive.

    Attributes:
        file: The path as given; a list for several recordings, and None for an array or a stream.
        state: The state that the detector looks for.
        verdict: `signs`, `no_signs` or `cannot_tell`.
        score: Higher is more evidence of `state`. None if there is nothing to score.
        threshold: `signs` from here up; None if the detector has too few speakers to keep its budget.
        lower_threshold: `no_signs` below here; None if this speech could not get that verdict.
        speech_s: The duration of the speech that counted.
        matched_s: The part of `speech_s` that repeats enrolled sentences, if there is any.
        reason: The explanation of the verdict, for people.
        reason_code: The cause of `cannot_tell`, for programs.
        time_s: In a stream, the time at which the speech ended.
        markers: The built-in detector's measures of the voice.
        bac: The blood alcohol estimate, if the detector learned one.
        segments: Each segment's times and score, if they were requested.
        notes: Remarks, such as on audio that had to be skipped.
    """

    file: str | list[str | None] | None = None
    state: str
    verdict: Verdict
    score: float | None
    threshold: float | None
    lower_threshold: float | None = None
    speech_s: float
    matched_s: float | None = None
    reason: str
    reason_code: ReasonCode | None = None
    time_s: float | None = None
    markers: tuple[Marker, ...] | None = None
    bac: BacEstimate | None = None
    segments: tuple[SegmentScore, ...] | None = None
    notes: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as plain values, without the optional ones that are unset."""
        defaults = {"matched_s": None, "time_s": None, "markers": None, "bac": None, "segments": None, "notes": ()}
        return {key: value for key, value in asdict(self).items() if key not in defaults or value != defaults[key]}

    def to_json(self) -> str:
        """Return `to_dict()` as one line of JSON."""
        return json.dumps(self.to_dict(), allow_nan=False)


@dataclass(frozen=True)
class Unreadable:
    """The result, in a batch, for a `file` that could not be read."""

    file: str
    error: str

    def to_json(self) -> str:
        """Return the fields as one line of JSON."""
        return json.dumps(asdict(self))
