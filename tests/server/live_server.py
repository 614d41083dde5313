"""Real servers on the loopback interface."""

import asyncio
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import httpx
import uvicorn

from sobervoice.server.app import create_app
from sobervoice.server.hosting import create_server_config


class LiveServer:
    """A server in a thread, which a test can stop, freeze, and start again on the same port."""

    def __init__(self, profiles):
        self.profiles, self.port, self._server = profiles, 0, None

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def start(self, **options):
        self.stop()
        listener = socket.create_server(("127.0.0.1", self.port), backlog=1024)
        self.port, self.options, self._loop = listener.getsockname()[1], options, asyncio.new_event_loop()
        app = create_app(profiles=self.profiles, **options)
        self._server = uvicorn.Server(create_server_config(lambda: app))
        self._thread = threading.Thread(target=self._loop.run_until_complete, args=(self._server.serve([listener]),))
        self._thread.start()
        wait_until(lambda: self._server.started)
        return self

    def stop(self):
        if self._server:
            self._server.should_exit = True
            self._thread.join()
            self._loop.close()
            self._server = None

    @property
    def is_running(self):
        return self._server is not None

    @contextmanager
    def freeze(self):
        """Block the server's event loop."""
        is_blocked, is_released = threading.Event(), threading.Event()
        self._loop.call_soon_threadsafe(lambda: (is_blocked.set(), is_released.wait()))
        is_blocked.wait()
        try:
            yield
        finally:
            is_released.set()

    def send_request(self, method, path, **request):
        # Without verify=False, each call would load the CA bundle, though the URL is plain HTTP.
        return httpx.request(method, self.url + path, timeout=120, trust_env=False, verify=False, **request)


@contextmanager
def run_serve_command(log, *options, **environment):
    """Run `sobervoice serve`, and yield its URL and process. Its standard error goes to the file `log`."""
    command = [sys.executable, "-m", "sobervoice", "serve", "--port", "0", *map(str, options)]
    with (
        log.open("w") as errors,
        subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.PIPE, stderr=errors) as process,
    ):
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline().decode())
            assert address, log.read_text()
            yield address[0], process
        finally:
            process.send_signal(signal.SIGINT)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
