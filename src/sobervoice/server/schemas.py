"""The query parameters and response bodies of the API. Class and field names appear in the OpenAPI document."""

from dataclasses import dataclass
from typing import Any, Self

from pydantic import BaseModel, Field

from sobervoice.audio.samples import MAX_RATE_HZ, MIN_RATE_HZ, RATE_HZ
from sobervoice.detection.profile import Profile, Sitting
from sobervoice.detection.reading import Reading
from sobervoice.server.limits import Limits


class _Query(BaseModel, extra="forbid"):
    """Rejects unknown parameters, since ignoring a misspelt one would silently change the reading."""


class _UploadQuery(_Query):
    channel: int | None = Field(
        default=None, ge=1, description="The speaker's channel; selected automatically by default"
    )


class DetectQuery(_UploadQuery):
    """The query of `POST /detect`."""

    profile: str | None = Field(default=None, description="The speaker's profile")
    together: bool = Field(default=False, description="One reading for all the files")
    segments: bool = Field(default=False, description="Add each segment's times and its own score")


class EnrolQuery(_UploadQuery):
    """The query of `POST /profiles/NAME`."""

    extend: bool = Field(default=False, description="Add to the profile if it exists")
    replace: bool = Field(default=False, description="Replace the baseline, and keep the tokens and check-ins")
    force: bool = Field(default=False, description="Extend the profile even with speech that gets `signs`")
    day: str | None = Field(default=None, description="The recording day as YYYY-MM-DD, if no form field gives it")


class CheckInQuery(_UploadQuery):
    """The query of `POST /profiles/NAME/check-ins`."""

    challenge: str = Field(description="The challenge's `id`")


class ProfilesQuery(_Query):
    """The query of `GET /profiles`."""

    like: str | None = Field(default=None, description="Only this name, ignoring case, spaces and apostrophes")


class TokenQuery(_Query):
    """The query of `POST /profiles/NAME/tokens`."""

    expires_in_s: int = Field(default=3600, ge=1)


class StreamQuery(_Query):
    """The query of the WebSocket `/stream`."""

    rate: int = Field(default=RATE_HZ, ge=MIN_RATE_HZ, le=MAX_RATE_HZ)
    profile: str | None = None
    token: str | None = None


@dataclass(frozen=True, kw_only=True)
class ServedReading(Reading):
    """A reading with its time, profile name and detector fingerprint. None means that anyone is fit to drive."""

    time: str
    profile: str | None
    detector: str


@dataclass(frozen=True, kw_only=True)
class CheckInReading(ServedReading):
    """The reading of a check-in. `adapted` is whether the baseline learnt from it."""

    adapted: bool


class Challenge(BaseModel):
    """The prompts of one check-in."""

    id: str
    expires: str
    prompts: list[str] = Field(description="Record each in its own file, in this order")


class FileError(BaseModel):
    """An uploaded file that could not be scored."""

    file: str | None
    error: str


class SkippedFile(BaseModel):
    """An uploaded file that was not enrolled."""

    file: str | None
    error: str
    reason_code: str = Field(description="As in a reading, or `unreadable`")


class Error(BaseModel):
    """The body of an error response."""

    error: str
    reason_code: str | None = Field(default=None, description="Why an enrolment failed")
    skipped: list[SkippedFile] = Field(default=[], description="The recordings that it could not use")
    existing: str | None = Field(default=None, description="In a 409, the profile with this or a similar name")


class Health(BaseModel):
    """The response of `GET /health`."""

    status: str
    version: str


class About(BaseModel):
    """The response of `GET /about`."""

    state: str = Field(description="What the detector detects")
    detector: str = Field(description="Its fingerprint")
    needs_profile: bool
    false_alarms: float = Field(description="The budget: a fraction of negative cases or, in a stream, of hours")
    history_days: float = Field(description="How long check-ins are kept")
    limits: Limits


class SittingSummary(BaseModel):
    """The metadata of one sitting in a profile."""

    id: str
    created: str = Field(description="When it was enrolled")
    day: str = Field(description="When it was recorded, as YYYY-MM-DD")
    supervised: bool = Field(description="False if it was learnt from a check-in")
    clips: int
    speech_s: float


class ProfileSummary(BaseModel):
    """The metadata of one profile."""

    name: str
    created: str | None = None
    clips: int = 0
    speech_s: float = 0.0
    sittings: list[SittingSummary] = []
    prompts: list[str] = Field(default=[], description="The enrolled prompts, from which challenges are drawn")
    problem: str | None = Field(default=None, description="Why it cannot be used")

    @classmethod
    def from_profile(cls, name: str, profile: Profile) -> Self:
        """Summarize `profile`, which is stored as `name`."""
        sittings = [
            SittingSummary(id=sitting.id, day=sitting.day, supervised=sitting.supervised, **_get_common_fields(sitting))
            for sitting in profile.sittings
        ]
        return cls(name=name, sittings=sittings, prompts=list(profile.prompts), **_get_common_fields(profile))


def _get_common_fields(source: Profile | Sitting) -> dict[str, Any]:
    return {"created": source.created, "clips": source.clips, "speech_s": round(source.speech_s, 2)}


class Enrolment(ProfileSummary):
    """The response of `POST /profiles/NAME`."""

    skipped: list[SkippedFile] = Field(description="Recordings that were left out, and why")


class ProfileToken(BaseModel):
    """A token that is valid for one profile."""

    token: str
    profile: str
    expires: str
