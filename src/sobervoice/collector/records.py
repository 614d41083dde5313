"""Define a participant's record, as stored in `participant.json`. Field names are stored keys; do not rename them."""

import re
from datetime import datetime, timedelta
from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, Field, computed_field

from sobervoice.collector.protocol import Language, Prompt
from sobervoice.collector.quality import TakeQuality
from sobervoice.collector.readings import AlcoholReading
from sobervoice.errors import SobervoiceError
from sobervoice.server.limits import RequestError

SITTING_IDLE_TIMEOUT = timedelta(minutes=30)  # after a longer pause, the reading no longer describes the speaker

# The page generates each ID, which makes a repeated request idempotent.
RecordId = Annotated[str, Field(pattern="^[0-9a-f]{16}$")]

_CODE_PATTERN = re.compile(r"(?=.*\d)[A-Z][A-Z0-9_-]{1,19}", re.ASCII)
# A spreadsheet parses these as dates, or Windows reserves them as device names.
_RESERVED_CODE_PATTERN = re.compile(
    r"((JAN|FEB|MAR|MRZ|APR|MA[YI]|JU[NL]|AUG|SEP|O[CK]T|NOV|DE[CZ])[A-Z]*[\d-]+|(COM|LPT)\d)", re.ASCII
)


def get_current_time() -> datetime:
    """Return the local time in whole seconds, with its offset from UTC."""
    return datetime.now().astimezone().replace(microsecond=0)


def normalize_participant_code(text: str) -> str:
    """Validate `text` as a participant code and return it in upper case, as many file systems ignore case."""
    code = text.strip().upper()
    if not _CODE_PATTERN.fullmatch(code):
        raise SobervoiceError(
            "A code starts with a letter and contains a digit, such as P01, in up to 20 letters, digits, - and _. "
            "Do not use a name."
        )
    if _RESERVED_CODE_PATTERN.fullmatch(code):
        raise SobervoiceError(f"A spreadsheet or Windows would misread {code}; start with another letter, such as P.")
    return code


class Take(BaseModel):
    """Describe one recording of one prompt."""

    id: RecordId
    prompt: int  # an index into the participant's prompts
    time: AwareDatetime
    microphone: str
    quality: TakeQuality
    accepted: bool  # whether it passed the quality check, or the experimenter selected it


class Sitting(BaseModel):
    """Hold one participant's takes under one alcohol reading."""

    id: RecordId
    number: int
    started: AwareDatetime
    reading: AlcoholReading
    note: str = ""
    takes: list[Take] = []

    @property
    def name(self) -> str:
        """The name of the sitting's directory, such as `s01`."""
        return f"s{self.number:02}"

    @computed_field(alias="listed")  # type: ignore[prop-decorator]
    @property
    def selected_take_ids(self) -> dict[int, RecordId]:
        """The last accepted take of each prompt index, so that a failed retake never replaces a good take."""
        return {take.prompt: take.id for take in self.takes if take.accepted}

    def get_take(self, take_id: str) -> Take:
        """Return the take `take_id`, or raise an error with HTTP status 404."""
        for take in self.takes:
            if take.id == take_id:
                return take
        raise RequestError(404, "This take has been deleted.")

    def select_take(self, take_id: str) -> None:
        """Accept the take `take_id`, and reject the later takes of its prompt."""
        selected_take = self.get_take(take_id)
        for take in self.takes[self.takes.index(selected_take) :]:
            if take.prompt == selected_take.prompt:
                take.accepted = take is selected_take

    def get_relative_path(self, take: Take) -> str:
        """Return the path of the audio of `take`, relative to the participant's directory."""
        return f"{self.name}/{take.prompt + 1:02}-{take.id}.flac"


class Consent(BaseModel):
    """Record the text that a participant agreed to, and when."""

    text: str
    time: AwareDatetime


class Traits(BaseModel):
    """Hold a participant's optional demographic data."""

    sex: Literal["f", "m", "other"] | None = None
    age: Annotated[int, Field(ge=1, le=120)] | None = None


class Participant(BaseModel):
    """Hold all of a participant's data except the audio."""

    code: str
    language: Language
    traits: Traits
    consent: Consent
    prompts: list[Prompt]  # fixed at consent, so that all sittings use the same prompts
    sittings: list[Sitting] = []

    def get_sitting(self, sitting_id: str) -> Sitting:
        """Return the sitting `sitting_id`, or raise an error with HTTP status 404."""
        for sitting in self.sittings:
            if sitting.id == sitting_id:
                return sitting
        raise RequestError(404, f"This sitting of {self.code} has been deleted.")

    def is_sitting_open(self, sitting: Sitting, time: datetime) -> bool:
        """Return whether the reading of `sitting` still applies to a take that began at `time`."""
        last_activity = max([sitting.started, *(take.time for take in sitting.takes)])
        is_superseded = any(other.number > sitting.number and other.started <= time for other in self.sittings)
        return time <= last_activity + SITTING_IDLE_TIMEOUT and not is_superseded
