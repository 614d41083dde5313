"""The server's ASGI application and its routes."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from sobervoice.detection.detector import Detector
from sobervoice.errors import SobervoiceError
from sobervoice.io.files import PathLike
from sobervoice.server.base import create_base_app
from sobervoice.server.check_ins import CheckInService
from sobervoice.server.history import CheckInHistory
from sobervoice.server.limits import DEFAULT_HISTORY_DAYS, Limits
from sobervoice.server.metrics import Metrics
from sobervoice.server.profiles import ProfileStore
from sobervoice.server.schemas import (
    About,
    Challenge,
    CheckInQuery,
    CheckInReading,
    DetectQuery,
    Enrolment,
    EnrolQuery,
    Error,
    FileError,
    ProfilesQuery,
    ProfileSummary,
    ProfileToken,
    ServedReading,
    TokenQuery,
)
from sobervoice.server.service import DetectionService
from sobervoice.server.stream import END_MESSAGE, StreamEndpoint
from sobervoice.server.thread_pool import ThreadPool
from sobervoice.server.tokens import ProfileTokens, create_access_check, has_profile_token
from sobervoice.server.uploads import UploadReceiver, describe_request_body

_PAGE_DIRECTORY = Path(__file__).with_name("page")
_DESCRIPTION = f"""No reading means that anyone is sober or fit to drive. No audio is kept.

Live audio goes to the WebSocket `/stream?rate=16000&profile=NAME`: send binary messages of 16-bit
little-endian mono PCM, then the text `{END_MESSAGE}`. Each message that comes back is a reading or an error.
The last reading has `summary: true`, and covers the whole stream."""
_NDJSON = "application/x-ndjson"
_READING_SCHEMA = {"$ref": f"#/components/schemas/{ServedReading.__name__}"}
_FILE_ERROR_SCHEMA = {"$ref": f"#/components/schemas/{FileError.__name__}"}
_DETECT_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {
        "model": ServedReading,
        "description": f"One reading or, as `{_NDJSON}`, several; the schema is then that of each line",
        "content": {_NDJSON: {"schema": _READING_SCHEMA}},
    },
    422: {
        "model": FileError | Error,
        "description": "A file cannot be read, or a parameter is invalid. The other files are still scored",
        "content": {_NDJSON: {"schema": {"anyOf": [_READING_SCHEMA, _FILE_ERROR_SCHEMA]}}},
    },
}
_DAY_SCHEMA = {
    "type": "string",
    "format": "date",
    "description": "The recording day: one for all files, or one for each file in order. Defaults to today",
}
_PROMPT_SCHEMA = {"type": "string", "description": "The text that was read, for each file in order; empty if unknown"}
_ENROLMENT_FIELDS = {"day": _DAY_SCHEMA, "prompt": _PROMPT_SCHEMA}
_CLEANUP_INTERVAL_S = 3600


def create_app(
    detector: Detector | None = None,
    *,
    token: str | None = None,
    profiles: PathLike | None = None,
    limits: Limits | None = None,
    allow_origin: str | Sequence[str] = (),
    history_days: float = DEFAULT_HISTORY_DAYS,
) -> FastAPI:
    """Create the server's ASGI application.

    Args:
        detector: The detector to serve. Defaults to the built-in one.
        token: The bearer token that clients must send. Without one, only loopback clients are served.
        profiles: The profile directory. Defaults to `sobervoice/profiles` in the user's data directory.
        limits: The resource limits. Defaults to `Limits()`.
        allow_origin: The origins of other sites whose pages may call the server.
        history_days: How long check-ins are kept. Replays are detected only within this period.
    """
    detector, limits, metrics = detector or Detector.builtin(), limits or Limits(), Metrics()
    if not history_days >= 0:
        raise SobervoiceError(f"--history-days={history_days} must be at least 0.")
    store = ProfileStore(profiles, limits, history_days)
    service, tokens = DetectionService(detector, store, limits, metrics), ProfileTokens(token or None, store)
    receiver, thread_pool = UploadReceiver(limits), ThreadPool()
    app = create_base_app(
        _PAGE_DIRECTORY,
        token=token,
        description=_DESCRIPTION,
        authorize_scoped=tokens.authorize,
        metrics=metrics,
        allowed_origins=[allow_origin] if isinstance(allow_origin, str) else allow_origin,
        lifespan=lambda _: _run_history_cleanup(store.history),
    )
    _add_check_in_routes(app, service, receiver, thread_pool)
    app.add_api_websocket_route("/stream", StreamEndpoint(service).handle_connection)

    # A route's `name` determines its OpenAPI operationId, on which generated clients depend.
    @app.get("/about", name="about")
    async def get_server_info() -> About:
        """Describe the detector and the limits."""
        return About(
            state=detector.state,
            detector=detector.fingerprint,
            needs_profile=detector.is_builtin,
            false_alarms=detector.false_alarms,
            history_days=history_days,
            limits=limits,
        )

    @app.get("/metrics", name="prometheus_metrics", response_class=PlainTextResponse)
    def get_metrics() -> Response:
        """Return the metrics of all workers in Prometheus's text format."""
        return Response(metrics.render_text(), media_type=CONTENT_TYPE_LATEST)

    @app.post("/detect", name="detect", responses=_DETECT_RESPONSES, openapi_extra=describe_request_body())
    async def classify_recordings(request: Request, query: Annotated[DetectQuery, Query()]) -> Response:
        """Return a reading for each file. A profile's token is also accepted."""
        check_access = await thread_pool.run(create_access_check, request, store, query.profile)
        async with receiver.receive_uploads(request) as uploads:
            results = await thread_pool.run(service.classify_uploads, uploads, query, check_access)
        lines = [result.model_dump_json() if isinstance(result, FileError) else result.to_json() for result in results]
        return Response(
            "\n".join([*lines, ""]),
            422 if any(isinstance(result, FileError) for result in results) else 200,
            media_type=_NDJSON if len(lines) > 1 else "application/json",
        )

    @app.get("/profiles")
    def list_profiles(query: Annotated[ProfilesQuery, Query()]) -> list[ProfileSummary]:
        """List the profiles and their sittings."""
        return store.list_summaries(query.like)

    @app.post("/profiles/{name}", name="enrol", status_code=201, openapi_extra=describe_request_body(_ENROLMENT_FIELDS))
    async def enrol_recordings(request: Request, name: str, query: Annotated[EnrolQuery, Query()]) -> Enrolment:
        """Create or extend a profile from recordings of one person in their ordinary state, one sitting a day."""
        if query.extend and query.replace:
            raise SobervoiceError("extend=true and replace=true exclude each other; give one of them.")
        existing_name = name if query.extend or query.replace else None
        check_access = await thread_pool.run(create_access_check, request, store, existing_name)
        async with receiver.receive_uploads(request, text_fields=_ENROLMENT_FIELDS) as uploads:
            return await thread_pool.run(service.enrol_uploads, uploads, name, query, check_access)

    @app.delete("/profiles/{name}", status_code=204)
    def delete_profile(name: str) -> None:
        """Delete a profile and its check-ins, revoke its tokens and end its open streams."""
        store.delete_profile(name)

    @app.delete("/profiles/{name}/sittings/{sitting}", status_code=204)
    def remove_sitting(name: str, sitting: str) -> None:
        """Remove one sitting from a profile."""
        service.remove_sitting(name, sitting)

    @app.post("/profiles/{name}/tokens", status_code=201)
    def issue_token(name: str, query: Annotated[TokenQuery, Query()]) -> ProfileToken:
        """Issue an expiring token that is valid only for `/detect`, `/stream` and check-ins of this profile."""
        if query.expires_in_s > limits.token_life_s:
            raise SobervoiceError(f"expires_in_s={query.expires_in_s} must be at most {limits.token_life_s}.")
        return tokens.issue_token(name, query.expires_in_s)

    @app.delete("/profiles/{name}/tokens", status_code=204)
    def revoke_tokens(name: str) -> None:
        """Revoke every token of this profile, also in open streams and uploads."""
        store.delete_token_key(name)

    return app


def _add_check_in_routes(
    app: FastAPI, service: DetectionService, receiver: UploadReceiver, thread_pool: ThreadPool
) -> None:
    check_ins = CheckInService(service)

    @app.post("/profiles/{name}/challenges", status_code=201)
    def create_challenge(name: str) -> Challenge:
        """Return the prompts for one check-in. The profile's token is also accepted."""
        return check_ins.create_challenge(name)

    @app.post(
        "/profiles/{name}/check-ins",
        responses={200: {"model": CheckInReading}},
        openapi_extra=describe_request_body({"day": _DAY_SCHEMA}),
    )
    async def create_check_in(request: Request, name: str, query: Annotated[CheckInQuery, Query()]) -> Response:
        """Answer a challenge with one file for each prompt. The profile's token is accepted, but cannot set `day`."""
        check_access = await thread_pool.run(create_access_check, request, service.store, name)
        text_fields = () if has_profile_token(request) else ("day",)  # The day limits how often the baseline learns.
        async with receiver.receive_uploads(request, text_fields) as uploads:
            reading = await thread_pool.run(check_ins.classify_check_in, uploads, name, query, check_access)
        return Response(reading.to_json(), media_type="application/json")

    @app.get("/profiles/{name}/check-ins", responses={200: {"model": list[CheckInReading]}})
    def list_check_ins(name: str) -> Response:
        """List the profile's past check-ins, newest first."""
        return Response(f"[{','.join(check_ins.list_check_ins(name))}]", media_type="application/json")


@asynccontextmanager
async def _run_history_cleanup(history: CheckInHistory) -> AsyncIterator[None]:
    """Delete expired rows at startup and then periodically, so that an idle server also expires them."""

    async def delete_expired() -> None:
        try:
            await asyncio.to_thread(history.delete_expired)
        except SobervoiceError as error:
            logging.getLogger(__name__).warning(error)

    async def repeat_cleanup() -> None:
        while True:
            await asyncio.sleep(_CLEANUP_INTERVAL_S)
            await delete_expired()

    await delete_expired()
    task = asyncio.create_task(repeat_cleanup())
    try:
        yield
    finally:
        task.cancel()
