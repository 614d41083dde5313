"""A mock of the Hugging Face hub on loopback, with the three routes that `HfFileSystem` uses."""

import json
import re
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class MockHub:
    """Serves `content` as model.safetensors of every repository except `nobody/nothing`."""

    content: bytes
    supports_ranges: bool = True
    required_token: str | None = None
    # For each route ("revision", "tree" or "resolve"), what its next requests get: a status code, "cut" or None.
    faults: dict[str, list] = field(default_factory=dict)
    downloads: list[tuple[str, int, int]] = field(default_factory=list)  # The path, first byte and byte count.
    request_count: int = 0
    url: str = ""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server.hub
        hub.request_count += 1
        route = next((name for name in ("revision", "tree", "resolve") if f"/{name}/" in self.path), None)
        fault = (hub.faults.get(route) or [None]).pop(0)
        is_authorized = hub.required_token is None or self.headers["Authorization"] == f"Bearer {hub.required_token}"
        if route is None or "nobody/nothing" in self.path or not is_authorized:
            return self.send(401, b"", {"X-Error-Code": "RepoNotFound"})
        if isinstance(fault, int):
            return self.send(fault, b"")
        if route == "revision":
            return self.send(200, b'{"id": "owner/name"}', is_cut=fault)
        if route == "tree":
            entry = {"type": "file", "path": "model.safetensors", "size": len(hub.content), "oid": "0" * 40}
            return self.send(200, json.dumps([entry]).encode(), is_cut=fault)
        first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        body = hub.content[first : last + 1] if hub.supports_ranges else hub.content
        hub.downloads.append((self.path, first, len(body)))
        return self.send(206 if hub.supports_ranges else 200, body, is_cut=fault)

    def send(self, status, body, headers=None, is_cut=False):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if is_cut else body)

    def log_message(self, *_):
        pass


@contextmanager
def serve_hub(content):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.hub = MockHub(content, url=f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.005]).start()
        try:
            yield server.hub
        finally:
            server.shutdown()
