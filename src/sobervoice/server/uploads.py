"""Receives uploaded recordings. They stay in memory, and are released when the request ends."""

import asyncio
import io
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

from sobervoice.server.limits import Limits, Quota, RequestError

_BINARY_SCHEMA = {"type": "string", "format": "binary"}


@dataclass(frozen=True)
class Upload:
    """One uploaded file, with the values of the form's text `fields` that apply to it."""

    name: str | None
    content: BinaryIO
    fields: dict[str, str] = field(default_factory=dict)


def describe_request_body(text_fields: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Return the OpenAPI description of an upload. `text_fields` maps each text field's name to its value's schema."""
    item_schemas = {"audio": _BINARY_SCHEMA, **(text_fields or {})}
    properties = {name: {"type": "array", "items": schema} for name, schema in item_schemas.items()}
    content = {
        "multipart/form-data": {"schema": {"type": "object", "properties": properties, "required": ["audio"]}},
        "application/octet-stream": {"schema": _BINARY_SCHEMA},
    }
    return {"requestBody": {"required": True, "content": content}}


class UploadReceiver:
    """Receives uploads within `limits`. A slow upload reserves only the bytes received so far."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._upload_quota = Quota(limits.uploads, "uploads")
        self._byte_quota = Quota(limits.held_bytes, "uploaded bytes")

    @asynccontextmanager
    async def receive_uploads(self, request: Request, text_fields: Collection[str] = ()) -> AsyncIterator[list[Upload]]:
        """Yield the files of a multipart form, under any field name, or else the body as one file.

        Each of `text_fields` may occur once for all files, or once for each file in order. No other text is accepted.
        """
        acquired_bytes = 0

        async def read_with_quota() -> AsyncGenerator[bytes]:
            nonlocal acquired_bytes
            async for chunk in _read_body(request, self._limits):
                self._byte_quota.acquire(len(chunk))
                acquired_bytes += len(chunk)
                yield chunk

        try:
            with self._upload_quota.reserve_slot():
                yield await _parse_body(request, read_with_quota(), text_fields, self._limits)
        finally:
            self._byte_quota.release(acquired_bytes)


async def _read_body(request: Request, limits: Limits) -> AsyncGenerator[bytes]:
    limit_mib = limits.upload_bytes / 2**20
    size_error = RequestError(413, f"The upload is larger than the limit of {limit_mib:g} MiB; send less.")
    if int(request.headers.get("content-length", 0)) > limits.upload_bytes:
        raise size_error
    received_bytes, chunks = 0, request.stream()
    while chunk := await asyncio.wait_for(anext(chunks), limits.upload_idle_s):
        received_bytes += len(chunk)
        if received_bytes > limits.upload_bytes:
            raise size_error
        yield chunk


async def _parse_body(
    request: Request, body: AsyncGenerator[bytes], text_fields: Collection[str], limits: Limits
) -> list[Upload]:
    try:
        async with asyncio.timeout(limits.upload_wait_s):
            if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
                return await _parse_form(request, body, text_fields, limits)
            return [Upload(None, io.BytesIO(b"".join([chunk async for chunk in body])))]
    except (TimeoutError, ClientDisconnect) as error:
        raise RequestError(
            408,
            f"The upload stalled for {limits.upload_idle_s:g} s or took over {limits.upload_wait_s:g} s; try again.",
        ) from error


async def _parse_form(
    request: Request, body: AsyncGenerator[bytes], text_fields: Collection[str], limits: Limits
) -> list[Upload]:
    max_fields = limits.upload_files * max(1, len(text_fields))
    parser = MultiPartParser(request.headers, body, max_files=limits.upload_files, max_fields=max_fields)
    parser.spool_max_size = limits.upload_bytes  # Otherwise Starlette would spool a large file to disk.
    try:
        form = await parser.parse()
    except (MultiPartException, ValueError) as error:
        raise RequestError(400, f"The form cannot be read: {error}") from error
    uploads: list[Upload] = []
    text_values: dict[str, list[str]] = {}
    try:
        for name, value in form.multi_items():
            if not isinstance(value, str):
                uploads.append(Upload(value.filename, io.BytesIO(value.file.read())))
                await value.close()
            elif name in text_fields:
                text_values.setdefault(name, []).append(value)
            else:
                raise RequestError(400, f"The form field {name[:40]!r} is not a file; options go in the URL's query.")
    finally:
        await form.close()
    if not uploads:
        raise RequestError(400, "The form holds no file; send a recording in the field 'audio'.")
    for name, values in text_values.items():
        _assign_field(uploads, name, values)
    return uploads


def _assign_field(uploads: list[Upload], name: str, values: list[str]) -> None:
    if len(values) == 1:
        values = values * len(uploads)
    if len(values) != len(uploads):
        counts = f"{len(values)} {name!r} fields for {len(uploads)} files"
        raise RequestError(422, f"The form has {counts}; send one for all files, or one for each file in order.")
    for upload, value in zip(uploads, values, strict=True):
        upload.fields[name] = value
