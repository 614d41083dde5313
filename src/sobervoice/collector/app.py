"""Define the HTTP routes of the `collect` page. Repeating a request never stores anything twice."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, BinaryIO

from fastapi import FastAPI, Query, Request, Response

from sobervoice.collector.private_files import write_private_file
from sobervoice.collector.protocol import LANGUAGES
from sobervoice.collector.quality import check_take
from sobervoice.collector.readings import UNIT_NAMES, AlcoholReading
from sobervoice.collector.records import (
    Consent,
    Participant,
    RecordId,
    Sitting,
    Take,
    Traits,
    get_current_time,
    normalize_participant_code,
)
from sobervoice.collector.schemas import (
    ErasureResponse,
    ParticipantRequest,
    ParticipantResponse,
    ParticipantSummary,
    SittingRequest,
    SittingResponse,
    StudyResponse,
    TakeQuery,
)
from sobervoice.collector.storage import StudyStore
from sobervoice.collector.take_audio import MAX_TAKE_BYTES, TakeAudio
from sobervoice.server.base import create_base_app
from sobervoice.server.limits import Limits, RequestError
from sobervoice.server.thread_pool import ThreadPool
from sobervoice.server.uploads import UploadReceiver

_PARTICIPANT_ROUTE = "/participants/{code}"
_SITTING_ROUTE = _PARTICIPANT_ROUTE + "/sittings/{sitting_id}"
_TAKE_ROUTE = _SITTING_ROUTE + "/takes/{take_id}"


def create_app(study: StudyStore, *, token: str | None = None) -> FastAPI:
    """Return the application that records into `study`. Without a `token` it answers only loopback clients."""
    app = create_base_app(
        Path(__file__).with_name("page"), token=token, description="Records a study, and keeps its audio."
    )
    receiver = UploadReceiver(Limits(upload_bytes=MAX_TAKE_BYTES))
    thread_pool = ThreadPool()

    @app.get("/study")
    def get_study() -> StudyResponse:
        participants = study.load_participants()
        return StudyResponse(
            directory=str(study.directory),
            participants=[_summarize_participant(participant) for participant in participants],
            consent={language: study.protocol.get_consent(language) for language in LANGUAGES},
            units=UNIT_NAMES,
            last_unit=_find_last_unit(participants),
            notices=study.check_manifest(),
        )

    @app.post("/participants", status_code=201)
    def add_participant(body: ParticipantRequest) -> ParticipantSummary:
        if body.consent_text != study.protocol.get_consent(body.language):
            raise RequestError(409, "The consent text has changed; reload the page, and show the new one.")
        participant = Participant(
            code=normalize_participant_code(body.code),
            language=body.language,
            traits=body.traits,
            consent=Consent(text=body.consent_text, time=get_current_time()),
            prompts=study.protocol.get_prompts(body.language),
        )
        study.add_participant(participant)
        return _summarize_participant(participant)

    @app.get(_PARTICIPANT_ROUTE)
    def get_participant(code: str) -> ParticipantResponse:
        participant = study.load_participant(code)
        now = get_current_time()
        open_ids = (sitting.id for sitting in participant.sittings if participant.is_sitting_open(sitting, now))
        return ParticipantResponse(participant=participant, open_sitting=next(open_ids, None))

    @app.put(_PARTICIPANT_ROUTE + "/traits", status_code=204)
    def update_traits(code: str, traits: Traits) -> None:
        with study.edit_participant(code) as participant:
            participant.traits = traits

    @app.delete(_PARTICIPANT_ROUTE)
    def erase_participant(code: str) -> ErasureResponse:
        study.erase_participant(code)
        return ErasureResponse(other_files=study.list_unmanaged_files())

    @app.put(_SITTING_ROUTE)
    def put_sitting(code: str, sitting_id: RecordId, body: SittingRequest) -> SittingResponse:
        return SittingResponse(warnings=_store_sitting(study, code, sitting_id, body))

    @app.delete(_SITTING_ROUTE, status_code=204)
    def delete_sitting(code: str, sitting_id: RecordId) -> None:
        with study.edit_participant(code) as participant:
            participant.sittings.remove(participant.get_sitting(sitting_id))

    @app.put(_TAKE_ROUTE)
    async def add_take(
        request: Request, code: str, sitting_id: RecordId, take_id: RecordId, query: Annotated[TakeQuery, Query()]
    ) -> Take:
        """Check and store the request body, which is a mono 16-bit WAV file."""
        async with receiver.receive_uploads(request) as uploads:
            return await thread_pool.run(_store_take, study, code, sitting_id, take_id, uploads[0].content, query)

    @app.get(_TAKE_ROUTE)
    def get_take_audio(code: str, sitting_id: RecordId, take_id: RecordId) -> Response:
        participant = study.load_participant(code)
        sitting = participant.get_sitting(sitting_id)
        audio_path = study.get_audio_path(participant, sitting, sitting.get_take(take_id))
        if not audio_path.exists():
            raise RequestError(404, f"{audio_path} is missing; restore it, or delete the take.")
        return Response(audio_path.read_bytes(), media_type="audio/flac")

    @app.post(_TAKE_ROUTE + "/use", status_code=204)
    def select_take(code: str, sitting_id: RecordId, take_id: RecordId) -> None:
        with study.edit_participant(code) as participant:
            participant.get_sitting(sitting_id).select_take(take_id)

    @app.delete(_TAKE_ROUTE, status_code=204)
    def delete_take(code: str, sitting_id: RecordId, take_id: RecordId) -> None:
        with study.edit_participant(code) as participant:
            sitting = participant.get_sitting(sitting_id)
            sitting.takes.remove(sitting.get_take(take_id))

    return app


def _store_sitting(study: StudyStore, code: str, sitting_id: str, body: SittingRequest) -> list[str]:
    """Create or update the sitting, unless its reading is new, unconfirmed and implausible; then return warnings."""
    with study.edit_participant(code) as participant:
        existing = next((sitting for sitting in participant.sittings if sitting.id == sitting_id), None)
        start_time = existing.started if existing else get_current_time()
        default_reading_time = existing.reading.time if existing else start_time
        reading = AlcoholReading.from_text(body.value, body.unit, body.time or default_reading_time)
        if not body.confirmed and not (existing and existing.reading == reading):
            last_unit = _find_last_unit(study.load_participants())
            if warnings := reading.check_plausibility(last_unit, start_time):
                return warnings
        if existing:
            existing.reading, existing.note = reading, body.note
        else:
            number = max((sitting.number for sitting in participant.sittings), default=0) + 1
            participant.sittings.append(
                Sitting(id=sitting_id, number=number, started=start_time, reading=reading, note=body.note)
            )
    return []


def _store_take(
    study: StudyStore, code: str, sitting_id: str, take_id: str, wav_file: BinaryIO, query: TakeQuery
) -> Take:
    """Check and store a take, and return its record. A `take_id` that is already stored is left unchanged."""
    start_time = get_current_time() - timedelta(seconds=round(query.age_s))
    prompts = study.load_participant(code).prompts
    if query.prompt >= len(prompts):
        raise RequestError(404, f"prompt={query.prompt}, but there are only {len(prompts)} prompts; reload the page.")
    audio = TakeAudio.from_wav(wav_file)
    quality = check_take(audio, prompts[query.prompt])
    with study.edit_participant(code) as participant:
        sitting = participant.get_sitting(sitting_id)
        if all(take.id != take_id for take in sitting.takes):
            if not participant.is_sitting_open(sitting, start_time):
                raise RequestError(409, "This sitting has ended; take a new reading, and start a new sitting.")
            take = Take(
                id=take_id,
                prompt=query.prompt,
                time=start_time,
                microphone=query.microphone,
                quality=quality,
                accepted=quality.problem is None,
            )
            write_private_file(study.get_audio_path(participant, sitting, take), audio.encode_flac())
            sitting.takes.append(take)
        return sitting.get_take(take_id)


def _summarize_participant(participant: Participant) -> ParticipantSummary:
    take_count = sum(len(sitting.selected_take_ids) for sitting in participant.sittings)
    return ParticipantSummary(code=participant.code, sitting_count=len(participant.sittings), take_count=take_count)


def _find_last_unit(participants: list[Participant]) -> str | None:
    sittings = [sitting for participant in participants for sitting in participant.sittings]
    sittings.sort(key=lambda sitting: sitting.started)
    return sittings[-1].reading.unit if sittings else None
