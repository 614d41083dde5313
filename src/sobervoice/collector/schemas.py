"""Define the request and response bodies of the `collect` page's HTTP API."""

from typing import Annotated

from pydantic import AwareDatetime, BaseModel, Field

from sobervoice.collector.protocol import Language
from sobervoice.collector.records import Participant, RecordId, Traits
from sobervoice.collector.take_audio import MAX_TAKE_S


class ParticipantRequest(BaseModel):
    """Add a participant who has agreed to `consent_text`, exactly as the page displayed it."""

    code: str
    language: Language
    traits: Traits = Traits()
    consent_text: str


class SittingRequest(BaseModel):
    """Start or correct a sitting, with the alcohol reading as the experimenter entered it."""

    value: Annotated[str, Field(max_length=30)]
    unit: str
    time: AwareDatetime | None = None  # None keeps an existing reading's time, and means now for a new one
    note: Annotated[str, Field(max_length=500)] = ""
    confirmed: bool = False  # whether to store the reading despite plausibility warnings


class TakeQuery(BaseModel):
    """Describe an uploaded take."""

    prompt: Annotated[int, Field(ge=0)]  # an index into the participant's prompts
    age_s: Annotated[float, Field(ge=0, le=1e7)] = 0  # since the take began; relative, as the two clocks may differ
    microphone: Annotated[str, Field(max_length=300)] = ""


class ParticipantSummary(BaseModel):
    """Count a participant's sittings, and their takes in the manifest."""

    code: str
    sitting_count: int = Field(serialization_alias="sittings")
    take_count: int = Field(serialization_alias="takes")


class StudyResponse(BaseModel):
    """Describe the study, and the settings that the page needs."""

    directory: str = Field(serialization_alias="folder")
    participants: list[ParticipantSummary]
    consent: dict[Language, str]
    units: dict[str, str]  # display names, by manifest column
    last_unit: str | None = Field(serialization_alias="usual_unit")
    max_take_s: float = MAX_TAKE_S
    notices: list[str]


class ParticipantResponse(BaseModel):
    """Hold a participant's record, and the ID of the sitting that still accepts takes."""

    participant: Participant
    open_sitting: RecordId | None


class SittingResponse(BaseModel):
    """List plausibility warnings. If there are any, nothing was stored: correct the reading, or confirm it."""

    warnings: list[str] = Field(serialization_alias="doubts")


class ErasureResponse(BaseModel):
    """List the files in the study directory that `collect` did not write, and so did not erase from."""

    other_files: list[str]
