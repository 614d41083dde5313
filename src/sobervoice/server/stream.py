"""The WebSocket endpoint, which receives 16-bit PCM and sends readings."""

import asyncio
import json
import time
from contextlib import suppress

from pydantic import ValidationError
from starlette import status
from starlette.websockets import WebSocket, WebSocketDisconnect

from sobervoice.detection.monitor import Monitor
from sobervoice.errors import SobervoiceError
from sobervoice.server.limits import Quota, RequestError
from sobervoice.server.schemas import StreamQuery
from sobervoice.server.service import DetectionService
from sobervoice.server.thread_pool import ThreadPool
from sobervoice.server.tokens import AccessCheck, create_access_check

END_MESSAGE = "end"

_MIN_BATCH_S = 0.15  # For a smaller batch, the thread handoff costs more than segmentation.
_MAX_BUFFER_S = 5  # Backpressure starts here, so that a fast sender cannot occupy a thread for long.
_CLOSE_CODES_BY_STATUS = {413: status.WS_1009_MESSAGE_TOO_BIG, 503: status.WS_1013_TRY_AGAIN_LATER}


class StreamEndpoint:
    """Accepts WebSocket connections, up to the limit on concurrent streams."""

    def __init__(self, service: DetectionService) -> None:
        self._service, self._thread_pool = service, ThreadPool()
        self._quota = Quota(service.limits.streams, "streams")

    async def handle_connection(self, socket: WebSocket) -> None:
        """Score the audio from `socket` until it ends, then close it with a code and any error."""
        with suppress(WebSocketDisconnect, TimeoutError):  # A client that stopped reading cannot be sent the error.
            await socket.accept()
            stream_error = None
            try:
                with self._quota.reserve_slot():
                    stream = await self._thread_pool.run(self._create_stream, socket)
                    await stream.process_audio()
            except SobervoiceError as error:
                stream_error = error
            await asyncio.wait_for(_close_socket(socket, stream_error), self._service.limits.stream_idle_s)

    def _create_stream(self, socket: WebSocket) -> _Stream:
        query = _parse_query(socket)
        check_access = create_access_check(socket, self._service.store, query.profile)
        monitor = self._service.create_monitor(query)
        return _Stream(socket, monitor, query.rate, check_access, self._service, self._thread_pool)


class _Stream:
    """One connection. Audio that arrives while a batch is scored joins the next, so batches grow under load."""

    def __init__(
        self,
        socket: WebSocket,
        monitor: Monitor,
        sample_rate: int,
        check_access: AccessCheck,
        service: DetectionService,
        thread_pool: ThreadPool,
    ) -> None:
        self._socket, self._monitor, self._check_access, self._thread_pool = socket, monitor, check_access, thread_pool
        self._limits, self._metrics = service.limits, service.metrics
        self._audio_counter = self._metrics.audio_s.labels("stream")
        self._bytes_per_s = 2 * sample_rate
        self._received_s = 0.0
        self._buffer = bytearray()
        self._buffer_start_time = 0.0

    async def process_audio(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:  # An error in scoring also interrupts the wait for a message.
                await self._receive_audio(tasks)
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        await self._score_buffer(0)
        await self._send_messages(await self._thread_pool.run(self._finish_monitor))

    def _finish_monitor(self) -> list[str]:
        """Return the last readings and the summary. Without speech, the only reading is the summary."""
        readings, summary = self._monitor.finish(), self._monitor.summary()
        if readings == [summary] and not summary.speech_s:
            readings = []
        return [*(reading.to_json() for reading in readings), json.dumps(summary.to_dict() | {"summary": True})]

    async def _receive_audio(self, tasks: asyncio.TaskGroup) -> None:
        scoring_task = tasks.create_task(self._score_buffer(_MIN_BATCH_S))
        while (chunk := await self._receive_chunk()) is not None:
            if not self._buffer:
                self._buffer_start_time = time.perf_counter()
            self._buffer += chunk
            if self._buffered_s > (_MIN_BATCH_S if scoring_task.done() else _MAX_BUFFER_S):
                await scoring_task
                scoring_task = tasks.create_task(self._score_buffer(_MIN_BATCH_S))

    @property
    def _buffered_s(self) -> float:
        return len(self._buffer) / self._bytes_per_s

    async def _score_buffer(self, min_batch_s: float) -> None:
        while self._buffered_s > min_batch_s:
            pcm, arrival_time = bytes(self._buffer), self._buffer_start_time
            self._buffer.clear()
            self._audio_counter.inc(len(pcm) / self._bytes_per_s)
            if readings := await self._thread_pool.run(self._monitor.push_pcm16, pcm):
                self._metrics.delay_s.observe(time.perf_counter() - arrival_time)
                await self._send_messages([reading.to_json() for reading in readings])

    async def _send_messages(self, messages: list[str]) -> None:
        async with asyncio.timeout(self._limits.stream_idle_s):
            for message in messages:
                self._check_access()  # Access may have been revoked while the audio was scored.
                await self._socket.send_text(message)

    async def _receive_chunk(self) -> bytes | None:
        """Return the next binary message, or None for `END_MESSAGE`."""
        limits = self._limits
        try:
            async with asyncio.timeout(limits.stream_idle_s):
                message = await self._socket.receive()
        except TimeoutError as error:
            raise SobervoiceError(f"No audio came for {limits.stream_idle_s:g} s; connect again.") from error
        if message["type"] == "websocket.disconnect":
            raise WebSocketDisconnect
        self._check_access()
        chunk: bytes | None = message.get("bytes")
        if chunk is None:
            if message["text"].strip() != END_MESSAGE:
                raise SobervoiceError(f"Send audio as binary 16-bit mono PCM, and the text {END_MESSAGE!r} to finish.")
            return None
        if len(chunk) > limits.chunk_bytes:
            raise RequestError(413, f"A chunk is over the limit of {limits.chunk_bytes:,} bytes; send less.")
        self._received_s += len(chunk) / self._bytes_per_s
        if self._received_s > limits.stream_audio_s:
            raise RequestError(413, f"A stream ends after {limits.stream_audio_s:g} s; open another.")
        return chunk


async def _close_socket(socket: WebSocket, error: SobervoiceError | None) -> None:
    code = status.WS_1000_NORMAL_CLOSURE
    if error:
        await socket.send_json({"error": str(error)})
        code = _CLOSE_CODES_BY_STATUS.get(getattr(error, "status", 422), status.WS_1008_POLICY_VIOLATION)
    await socket.close(code)


def _parse_query(socket: WebSocket) -> StreamQuery:
    try:
        return StreamQuery.model_validate(dict(socket.query_params))
    except ValidationError as error:
        first_error = error.errors()[0]
        parameter = str(first_error["loc"][-1])[:40]
        raise SobervoiceError(
            f"{parameter}: {first_error['msg']}; a stream takes rate in Hz, profile and token."
        ) from error
