"""The server's resource limits, and the error that rejects a request."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from sobervoice.errors import SobervoiceError

if TYPE_CHECKING:
    from starlette.responses import JSONResponse

DEFAULT_HISTORY_DAYS = 90

_HEADERS_BY_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


@dataclass(frozen=True)
class Limits:
    """The server's resource limits. Those on concurrency apply to each worker.

    Attributes:
        request_wait_s: The timeout for a connection to send a request's headers.
        upload_bytes: The maximum size of one request's body.
        upload_files: The maximum number of files in one request.
        upload_audio_s: The maximum total duration of one request's files.
        upload_wait_s: The timeout for the whole body.
        upload_idle_s: The timeout for the body's next chunk.
        uploads: The maximum number of concurrent uploads, including those queued for scoring.
        held_bytes: The maximum total size of concurrent uploads.
        chunk_bytes: The maximum size of one WebSocket message.
        stream_audio_s: The maximum duration of one stream's audio.
        stream_idle_s: The timeout for a stream's next message.
        streams: The maximum number of concurrent streams.
        profiles: The maximum number of stored profiles.
        profile_clips: The number of clips above which a profile drops its oldest unsupervised sittings.
        token_life_s: The maximum lifetime of a profile's token.
        challenge_life_s: The time in which a challenge must be answered.
        check_ins_per_day: The maximum number of check-ins of one profile in 24 hours.
    """

    request_wait_s: float = 10
    upload_bytes: int = 64 * 2**20
    upload_files: int = 100
    upload_audio_s: float = 600
    upload_wait_s: float = 900
    upload_idle_s: float = 60
    uploads: int = 512
    held_bytes: int = 2**30
    chunk_bytes: int = 2**20
    stream_audio_s: float = 24 * 3600
    stream_idle_s: float = 60
    streams: int = 512
    profiles: int = 1000
    profile_clips: int = 500
    token_life_s: int = 30 * 24 * 3600
    challenge_life_s: float = 600
    check_ins_per_day: int = 500


class RequestError(SobervoiceError):
    """An error with an HTTP `status`, and `details` that are added to the JSON body."""

    def __init__(self, status: int, message: str, **details: Any) -> None:
        super().__init__(message)
        self.status, self.details = status, details

    def to_response(self) -> JSONResponse:
        """Return the JSON response for this error."""
        from starlette.responses import JSONResponse

        return JSONResponse({"error": str(self), **self.details}, self.status, _HEADERS_BY_STATUS.get(self.status))


class Quota:
    """A non-blocking counting semaphore for connections or bytes. Use it only from the event loop."""

    def __init__(self, capacity: int, resource_name: str) -> None:
        self._capacity, self._resource_name, self._used_count = capacity, resource_name, 0

    def acquire(self, count: int) -> None:
        """Acquire `count` units, or raise a 503 if that exceeds the capacity."""
        if self._used_count + count > self._capacity:
            limit = f"{self._capacity:,} {self._resource_name}"
            raise RequestError(503, f"The limit of {limit} at a time is reached; try again soon.")
        self._used_count += count

    def release(self, count: int) -> None:
        """Release `count` units."""
        self._used_count -= count

    @contextmanager
    def reserve_slot(self) -> Iterator[None]:
        """Hold one unit for the duration of the block."""
        self.acquire(1)
        try:
            yield
        finally:
            self.release(1)
