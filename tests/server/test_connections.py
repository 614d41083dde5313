"""Slow, idle and excess clients."""

import http.client
import socket
from contextlib import ExitStack, closing

import pytest
from websockets.sync.client import connect

from sobervoice.server.limits import Limits
from tests.server.live_server import wait_until
from tests.server.payloads import concatenate_clips, encode_audio

BODY = encode_audio([0.0] * 1600)


@pytest.fixture
def start_upload(live_server):
    with ExitStack() as connections:

        def start_upload(sent_bytes):
            connection = connections.enter_context(
                closing(http.client.HTTPConnection("127.0.0.1", live_server.port, 120))
            )
            connection.request("POST", "/detect", BODY[:sent_bytes], {"Content-Length": len(BODY)})
            return connection

        yield start_upload


def test_a_hundred_slow_uploads_all_finish_and_block_no_other_request(live_server, start_upload):
    slow_uploads = [start_upload(100) for _ in range(100)]
    wait_until(lambda: 'in_progress{route="/detect"} 100.0' in live_server.send_request("GET", "/metrics").text)
    assert live_server.send_request("POST", "/detect", content=BODY).status_code == 200
    for connection in slow_uploads:
        connection.send(BODY[100:])
    assert [connection.getresponse().status for connection in slow_uploads] == [200] * 100


@pytest.mark.parametrize("limit", [{"upload_wait_s": 0.1}, {"upload_idle_s": 0.1}])
def test_an_upload_that_stalls_is_dropped(live_server, start_upload, limit):
    live_server.start(limits=Limits(**limit))
    assert start_upload(4).getresponse().status == 408


@pytest.mark.parametrize("limit", [{"uploads": 1}, {"held_bytes": len(BODY) + 50}])
def test_a_full_server_responds_503_and_a_dropped_upload_releases_its_quota(live_server, start_upload, limit):
    live_server.start(limits=Limits(**limit))
    pending_upload = start_upload(100)
    wait_until(lambda: 'in_progress{route="/detect"} 1.0' in live_server.send_request("GET", "/metrics").text)
    wait_until(lambda: live_server.send_request("POST", "/detect", content=BODY).headers.get("Retry-After"))
    assert live_server.send_request("GET", "/health").status_code == 200
    pending_upload.close()
    wait_until(lambda: live_server.send_request("POST", "/detect", content=BODY).status_code == 200)


def test_idle_connections_do_not_make_the_server_unhealthy(live_server):
    with ExitStack() as idle:
        for _ in range(400):
            idle.enter_context(socket.create_connection(("127.0.0.1", live_server.port)))
        assert live_server.send_request("GET", "/health").status_code == 200


@pytest.mark.parametrize(
    "partial_request", [b"", b"GET /hea", b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\nGET /hea"]
)
def test_a_connection_that_sends_no_request_is_closed_but_a_slow_upload_is_not(
    live_server, start_upload, monkeypatch, partial_request
):
    monkeypatch.setattr(Limits, "request_wait_s", 0.3)
    with live_server.freeze():  # Both clients send before the timeout starts.
        slow_upload, idle = start_upload(100), socket.create_connection(("127.0.0.1", live_server.port), 4)
        idle.sendall(partial_request)
    with idle:
        while idle.recv(4096):
            pass
    slow_upload.send(BODY[100:])
    assert slow_upload.getresponse().status == 200


def test_a_stream_that_closes_with_unread_readings_logs_no_error(live_server, clips_by_day, caplog):
    pcm = concatenate_clips(clips_by_day[1][:6]).tobytes()
    with connect(f"ws://127.0.0.1:{live_server.port}/stream", proxy=None) as stream:
        for offset in range(0, len(pcm), 3200):
            stream.send(pcm[offset : offset + 3200])
        stream.send("end")
        stream.close(1011)
    wait_until(lambda: 'in_progress{route="/stream"} 0.0' in live_server.send_request("GET", "/metrics").text)
    assert [record.message for record in caplog.records if record.levelname == "ERROR"] == []
