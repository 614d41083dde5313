"""Runs an ASGI application under Uvicorn, in one process or several."""

import asyncio
import os
import re
import socket
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import uvicorn
from prometheus_client.multiprocess import mark_process_dead
from starlette.types import ASGIApp
from threadpoolctl import threadpool_limits
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.supervisors import Multiprocess

from sobervoice.errors import SobervoiceError
from sobervoice.server.access_control import is_loopback
from sobervoice.server.limits import Limits
from sobervoice.server.metrics import MULTIPROCESS_DIRECTORY_VARIABLE, REQUEST_LOGGER

_SHUTDOWN_TIMEOUT_S = 5
_WORKER_HEALTH_TIMEOUT_S = 60
_MAX_OPEN_FILES = 10_240  # The maximum on macOS.
_LOG_CONFIG = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"stderr": {"class": "logging.StreamHandler"}},
    "loggers": {REQUEST_LOGGER.name: {"handlers": ["stderr"], "level": "INFO", "propagate": False}},
}


def resolve_token(token: str | None, host: str) -> str | None:
    """Return `token`, or else `SOBERVOICE_TOKEN`. Raise if it is invalid, or missing while `host` is not loopback."""
    token = token or os.environ.get("SOBERVOICE_TOKEN") or None
    if token is None and not is_loopback(host):
        raise SobervoiceError(
            f"Other machines could reach --host {host}; set --token or SOBERVOICE_TOKEN to a long secret."
        )
    if token and not re.fullmatch(r"[!-~]+", token):
        raise SobervoiceError("--token must be a valid HTTP header value; use ASCII without spaces.")
    return token


def run_server(
    app_factory: Callable[[], ASGIApp], *, host: str, port: int, workers: int = 1, log_requests: bool = True
) -> None:
    """Print the URL, and serve an application until interrupted.

    Args:
        app_factory: Creates the application. With several `workers`, each calls it, so it must be picklable.
        host: The address to listen on.
        port: The port to listen on; 0 selects a free one.
        workers: The number of processes.
        log_requests: Whether to write one JSON line for each request to standard error.
    """
    _raise_open_file_limit()
    with _create_listener(host, port) as listener, suppress(KeyboardInterrupt):
        app = app_factory()  # Report a startup error once, before the URL is printed.
        url_host = f"[{host}]" if ":" in host else host
        print(f"Open http://{url_host}:{listener.getsockname()[1]}/ (Ctrl-C stops the server)", flush=True)
        if workers == 1:
            with threadpool_limits(1):  # Requests run in parallel, so each uses one BLAS thread.
                uvicorn.Server(create_server_config(lambda: app, log_requests=log_requests)).run([listener])
        else:
            del app
            config = create_server_config(
                partial(_create_worker_app, app_factory), workers=workers, log_requests=log_requests
            )
            _WorkerSupervisor(config, [listener]).run()


def create_server_config(
    app_factory: Callable[[], ASGIApp], *, workers: int = 1, log_requests: bool = False
) -> uvicorn.Config:
    """Return the Uvicorn configuration that serves the result of `app_factory` in `workers` processes."""
    return uvicorn.Config(
        app_factory,
        factory=True,
        workers=workers,
        http=_IdleTimeoutProtocol,
        log_config=_LOG_CONFIG if log_requests else None,
        log_level="warning",  # Uvicorn's access log would contain profile names and stream tokens.
        ws_max_size=Limits.chunk_bytes,
        ws_per_message_deflate=False,  # PCM compresses poorly.
        ws_ping_timeout=None,  # Pings keep a proxy's connection open, but a pong may queue behind minutes of audio.
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_S,
        timeout_worker_healthcheck=_WORKER_HEALTH_TIMEOUT_S,
    )


class _IdleTimeoutProtocol(H11Protocol):
    """Closes a connection that sends no request, which Uvicorn would keep open indefinitely."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._schedule_idle_check()

    def _schedule_idle_check(self) -> None:
        is_idle = self.cycle is None or self.cycle.response_complete
        self.loop.call_later(Limits.request_wait_s, self._close_if_still_idle, is_idle, self.cycle)

    def _close_if_still_idle(self, was_idle: bool, cycle: object) -> None:
        if self not in self.connections:  # It was closed, or upgraded to a WebSocket.
            return
        if was_idle and self.cycle is cycle:
            self.transport.close()
        else:
            self._schedule_idle_check()


class _WorkerSupervisor(Multiprocess):
    """Uvicorn's supervisor, with a temporary directory through which the workers aggregate their metrics."""

    def run(self) -> None:
        with tempfile.TemporaryDirectory(prefix="sobervoice-metrics-") as metrics_directory:
            os.environ[MULTIPROCESS_DIRECTORY_VARIABLE] = metrics_directory
            try:
                super().run()
            finally:
                del os.environ[MULTIPROCESS_DIRECTORY_VARIABLE]

    def keep_subprocess_alive(self) -> None:
        for worker in self.processes:
            worker.child_conn.close()  # Otherwise a worker that dies during a ping is replaced only after the timeout.
        previous_pids = {worker.pid for worker in self.processes}
        super().keep_subprocess_alive()
        for pid in previous_pids - {worker.pid for worker in self.processes}:
            mark_process_dead(pid)  # type: ignore[no-untyped-call]


def _create_worker_app(app_factory: Callable[[], ASGIApp]) -> ASGIApp:
    app = app_factory()
    threadpool_limits(1)
    return app


def _create_listener(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=socket.SOMAXCONN)
    except (OSError, OverflowError) as error:
        raise SobervoiceError(f"Cannot listen on {host}, port {port} ({error}); choose another --port.") from error
    # Connections inherit TCP_NODELAY. Without it, a small response waits 40 ms for the client's delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def _raise_open_file_limit() -> None:
    """Raise the soft limit on open files, whose default of 256 or 1,024 is below the server's connection limits."""
    if sys.platform != "win32":
        import resource

        soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        target_limit = _MAX_OPEN_FILES if hard_limit == resource.RLIM_INFINITY else hard_limit
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft_limit, target_limit), hard_limit))
