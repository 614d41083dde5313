"""A stream or upload in progress ends when its token is revoked, or its profile is deleted or replaced."""

import http.client
import json
from contextlib import closing
from types import SimpleNamespace

import pytest

from sobervoice import Monitor, Profile
from tests.server.payloads import concatenate_clips, encode_audio, receive_until_closed

ADMIN_HEADERS = {"Authorization": "Bearer s3cret"}


@pytest.fixture
def worker(create_client, store_profiles):
    store_profiles("ann", "bob")
    return create_client("s3cret")


@pytest.fixture
def actions(create_client, store_profiles, ann_profile, tmp_path):
    """Changes that are made outside the application under test: by another worker, or directly to the files."""
    other_worker, path = create_client("s3cret"), tmp_path / "profiles/ann.profile.json"
    other_worker.headers.update(ADMIN_HEADERS)
    return {
        "revoke": lambda: other_worker.delete("/profiles/ann/tokens"),
        "revoke and issue": lambda: [other_worker.request(verb, "/profiles/ann/tokens") for verb in ("DELETE", "POST")],
        "delete": lambda: other_worker.delete("/profiles/ann"),
        "delete and recreate": lambda: (other_worker.delete("/profiles/ann"), store_profiles("ann")),
        "unlink": path.unlink,
        "overwrite": lambda: ann_profile.model_copy(update={"created": "2026-01-01T00:00:00+00:00"}).save(path),
    }


PROFILE_ACTIONS = ["delete", "delete and recreate", "unlink", "overwrite"]
CASES = [
    *((action, True) for action in ("revoke", "revoke and issue", *PROFILE_ACTIONS)),
    *((action, False) for action in PROFILE_ACTIONS),
]


def issue_token(worker):
    return worker.post("/profiles/ann/tokens", headers=ADMIN_HEADERS).json()["token"]


@pytest.fixture
def scripted_monitor(monkeypatch):
    """Makes every batch of audio give one reading, after calling each function in the returned list."""
    callbacks = []

    def push_pcm16(*_):
        for callback in callbacks:
            callback()
        return [SimpleNamespace(to_json=lambda: "{}")]

    monkeypatch.setattr(Monitor, "push_pcm16", push_pcm16)
    return callbacks


@pytest.mark.parametrize(("action", "has_profile_token"), CASES)
def test_an_open_stream_is_closed(worker, actions, scripted_monitor, action, has_profile_token):
    token = issue_token(worker) if has_profile_token else "s3cret"
    with worker.websocket_connect(f"/stream?profile=ann&token={token}") as socket:
        socket.send_bytes(bytes(16_000))
        assert socket.receive_json() == {}
        actions[action]()
        socket.send_bytes(bytes(2))
        [message], code = receive_until_closed(socket)
    assert (code, "revoked" in message["error"] or "deleted" in message["error"]) == (1008, True)


def test_a_reading_in_progress_is_not_sent(worker, actions, scripted_monitor):
    scripted_monitor.append(actions["revoke"])
    with worker.websocket_connect(f"/stream?profile=ann&token={issue_token(worker)}") as socket:
        socket.send_bytes(bytes(16_000))
        [message], code = receive_until_closed(socket)
    assert (code, "revoked" in message["error"]) == (1008, True)


def test_a_stream_survives_changes_to_sittings_and_to_other_profiles(worker, scripted_monitor, clips_by_day):
    with worker.websocket_connect(f"/stream?profile=ann&token={issue_token(worker)}") as socket:
        for method, url, content in [
            ("POST", "/profiles/ann/tokens", None),
            ("POST", "/profiles/ann?extend=true", clips_by_day[1][0].read_bytes()),
            ("DELETE", "/profiles/ann/sittings/2", None),
            ("DELETE", "/profiles/bob", None),
        ]:
            assert worker.request(method, url, content=content, headers=ADMIN_HEADERS).is_success
            socket.send_bytes(bytes(16_000))
            assert socket.receive_json() == {}


def test_a_token_is_invalid_for_a_profile_that_overwrote_its_file(worker, actions):
    token = issue_token(worker)
    actions["overwrite"]()
    for bearer, expected_status in [(token, 401), (issue_token(worker), 200)]:
        headers = {"Authorization": f"Bearer {bearer}"}
        assert (
            worker.post("/detect?profile=ann", content=encode_audio([0.0]), headers=headers).status_code
            == expected_status
        )


@pytest.mark.parametrize(
    ("url", "deleted_url", "has_profile_token", "expected_status"),
    [
        ("/detect?profile=ann", "/profiles/ann/tokens", True, 401),
        ("/detect?profile=ann", "/profiles/ann", False, 404),
        ("/profiles/ann?extend=true", "/profiles/ann", False, 404),
    ],
)
def test_a_slow_upload_is_rejected(
    live_server, ann_profile, clips_by_day, url, deleted_url, has_profile_token, expected_status
):
    live_server.start(token="s3cret")
    path, body = live_server.profiles / "ann.profile.json", encode_audio(concatenate_clips(clips_by_day[1][:1]))
    ann_profile.save(path)
    token = live_server.send_request("POST", "/profiles/ann/tokens", headers=ADMIN_HEADERS).json()["token"]
    headers = {"Authorization": f"Bearer {token if has_profile_token else 's3cret'}", "Content-Length": len(body)}
    with closing(http.client.HTTPConnection("127.0.0.1", live_server.port, 120)) as connection:
        connection.request("POST", url, headers=headers | {"Expect": "100-continue"})
        assert connection.sock.recv(1024).startswith(b"HTTP/1.1 100")  # The route has started to read the body.
        assert live_server.send_request("DELETE", deleted_url, headers=ADMIN_HEADERS).status_code == 204
        ann_profile.save(path)
        connection.send(body)
        response = connection.getresponse()
        assert (response.status, set(json.load(response))) == (expected_status, {"error"})
    assert Profile.load(path) == ann_profile
