"""Prometheus metrics and the request log. Both record only a route's template, so they hold no profile names."""

import json
import logging
import os
from collections.abc import Sequence
from datetime import UTC, datetime
from http import HTTPMethod
from time import perf_counter

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.routing import BaseRoute, Match
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MULTIPROCESS_DIRECTORY_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
REQUEST_LOGGER = logging.getLogger("sobervoice.requests")

_BUCKETS_S = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)


class Metrics:
    """The server's metrics. Verdicts are not counted, since with one user a count would disclose their verdict."""

    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        self.requests = Counter(
            "sobervoice_requests", "Finished requests", ["method", "route", "status"], registry=registry
        )
        self.in_progress = Gauge(
            "sobervoice_requests_in_progress",
            "Open requests and streams",
            ["route"],
            registry=registry,
            multiprocess_mode="livesum",
        )
        self.duration_s = Histogram(
            "sobervoice_request_duration_seconds",
            "From an HTTP request's headers to the end of its response",
            ["route"],
            registry=registry,
            buckets=_BUCKETS_S,
        )
        self.audio_s = Counter("sobervoice_audio_seconds", "Audio received", ["source"], registry=registry)
        self.delay_s = Histogram(
            "sobervoice_stream_delay_seconds",
            "From the arrival of a stream's audio to the reading that it completes",
            registry=registry,
            buckets=_BUCKETS_S,
        )

    def render_text(self) -> bytes:
        """Return the metrics of all workers in Prometheus's text format."""
        if MULTIPROCESS_DIRECTORY_VARIABLE not in os.environ:
            return generate_latest(self._registry)
        return generate_latest(MultiProcessCollector(None))  # type: ignore[no-untyped-call]


class MetricsMiddleware:
    """Counts, times and logs each request. A stream's status is its close code."""

    def __init__(self, app: ASGIApp, routes: Sequence[BaseRoute], metrics: Metrics) -> None:
        self._app, self._routes, self._metrics = app, routes, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Pass a connection to the application, and record its status and duration."""
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        is_http, route, start_time = scope["type"] == "http", self._find_route_template(scope), perf_counter()
        method = scope.get("method", "GET")
        if method not in HTTPMethod.__members__:
            method = "other"  # Arbitrary methods would make the label's cardinality unbounded.
        status = 500 if is_http else 403

        async def send_and_record_status(message: Message) -> None:
            nonlocal status
            if message["type"] == "websocket.accept":
                status = 1006  # Abnormal closure, unless the server sends a close code.
            status = message.get("status") or message.get("code") or status
            await send(message)

        try:
            with self._metrics.in_progress.labels(route).track_inprogress():
                await self._app(scope, receive, send_and_record_status)
        finally:
            duration_s = perf_counter() - start_time
            self._metrics.requests.labels(method, route, status).inc()
            if is_http:
                self._metrics.duration_s.labels(route).observe(duration_s)
            record = {"time": format_current_time(), "method": method, "route": route, "status": status}
            REQUEST_LOGGER.info(json.dumps(record | {"duration_s": round(duration_s, 3)}))

    def _find_route_template(self, scope: Scope) -> str:
        matching_routes = (route for route in self._routes if route.matches(scope)[0] is not Match.NONE)
        return getattr(next(matching_routes, None), "path", "other")


def format_current_time() -> str:
    """Return the current UTC time in ISO 8601 format, with milliseconds."""
    return datetime.now(UTC).isoformat(timespec="milliseconds")
