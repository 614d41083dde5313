"""Profiles: a speaker's enrolled baseline and voiceprints."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from pydantic import Base64Bytes, Field

from sobervoice.detection.segment_table import SegmentMeasurements
from sobervoice.detection.storage.documents import StoredModel, read_document, serialize_document
from sobervoice.detection.storage.migrations import migrate_profile_from_format_1, migrate_profile_from_format_2
from sobervoice.errors import SobervoiceError
from sobervoice.io.files import PathLike
from sobervoice.io.outputs import FileOutput, read_file_prefix

_FORMAT_NAME = "sobervoice profile"

PROFILE_FILE = FileOutput("enrol", lambda path: f'"format": "{_FORMAT_NAME}"'.encode() in read_file_prefix(path, 200))


def _format_current_time() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class Sitting(StoredModel):
    """An enrolment session: the recordings of one day that were enrolled together.

    Attributes:
        id: Its number in the profile.
        created: The time of enrolment, in ISO 8601.
        day: The recording day, as YYYY-MM-DD.
        voiceprint_version: The version of the speaker model that made its voiceprints.
        scored_by: The fingerprint of the detector whose outputs its segments hold.
        recordings: The digests of its recordings' samples.
        segments: The measurements of each segment.
        supervised: False if it was learned from a check-in. It then serves only to compare matched text.
        prompts: The prompt of each recording that has one.
        replay_signatures: The replay signatures of those recordings.
    """

    id: str
    created: str = Field(default_factory=_format_current_time)
    day: str
    voiceprint_version: str | None = None
    scored_by: str | None = None
    recordings: tuple[str, ...] = ()
    segments: tuple[SegmentMeasurements, ...] = Field(min_length=1, repr=False)
    supervised: bool = True
    prompts: tuple[str, ...] = ()
    replay_signatures: tuple[Base64Bytes, ...] = Field(default=(), repr=False)

    @property
    def clips(self) -> int:
        """The number of recordings."""
        return len(self.recordings or self.segments)

    @property
    def speech_s(self) -> float:
        """The duration of speech."""
        return sum(segment.speech_s for segment in self.segments)


class Profile(StoredModel):
    """The measurements of a speaker's enrolled segments, without audio. It holds voiceprints, so it is biometric data.

    `Detector.enrol` makes one, and any detector can use it.
    """

    format: str = _FORMAT_NAME
    version: int = 3
    created: str = Field(default_factory=_format_current_time)
    sittings: tuple[Sitting, ...] = Field(min_length=1)

    @property
    def clips(self) -> int:
        """The number of recordings."""
        return sum(sitting.clips for sitting in self.sittings)

    @property
    def speech_s(self) -> float:
        """The duration of speech."""
        return sum(sitting.speech_s for sitting in self.sittings)

    @property
    def prompts(self) -> dict[str, float]:
        """The mean duration of speech of each prompt that was enrolled under supervision."""
        sittings = [sitting for sitting in self.sittings if sitting.supervised]
        recording_counts = Counter(prompt for sitting in sittings for prompt in sitting.prompts)
        speech_s = dict.fromkeys(recording_counts, 0.0)
        for segment in (segment for sitting in sittings for segment in sitting.segments):
            if segment.prompt in speech_s:
                speech_s[segment.prompt] += segment.speech_s / recording_counts[segment.prompt]
        return speech_s

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Open the profile at `path`, of this or any earlier format."""
        return read_document(Path(path), cls, "enrol", [migrate_profile_from_format_1, migrate_profile_from_format_2])

    @classmethod
    def resolve(cls, profile: Profile | PathLike) -> Profile:
        """Return `profile`, loading it first if it is a path."""
        return profile if isinstance(profile, Profile) else cls.load(profile)

    def save(self, path: PathLike) -> None:
        """Write it to `path`, readable only by the user. An existing profile is replaced, but no other file."""
        with PROFILE_FILE.stage_file(path) as staging_path:
            staging_path.write_text(serialize_document(self), encoding="utf-8")

    def without(self, sitting_id: str) -> Self:
        """Return a copy without the sitting whose `id` is `sitting_id`."""
        remaining = tuple(sitting for sitting in self.sittings if sitting.id != str(sitting_id))
        if len(remaining) == len(self.sittings):
            sitting_ids = ", ".join(sitting.id for sitting in self.sittings)
            raise SobervoiceError(f"The profile has no sitting {sitting_id!r}; choose from: {sitting_ids}.")
        if not any(sitting.supervised for sitting in remaining):
            raise SobervoiceError("That is the profile's only sitting from an enrolment; delete the profile instead.")
        return self.model_copy(update={"sittings": remaining})


def compute_next_sitting_id(sittings: Sequence[Sitting]) -> str:
    """Return the `id` that follows the highest one in `sittings`."""
    return str(1 + max((int(sitting.id) for sitting in sittings), default=0))


def list_indexed_segments(sittings: Sequence[Sitting], *, supervised: bool = True) -> list[SegmentMeasurements]:
    """Return the segments of the `supervised` or the adapted `sittings`, with their columns `sitting` and `day`."""
    day_indices = {day: index for index, day in enumerate(sorted({sitting.day for sitting in sittings}))}
    return [
        replace(segment, values={**segment.values, "sitting": index, "day": day_indices[sitting.day]})
        for index, sitting in enumerate(sittings)
        if sitting.supervised == supervised
        for segment in sitting.segments
    ]
