import time

import pytest

from tests.server.payloads import can_open_stream, encode_audio, receive_until_closed

ADMIN_HEADERS = {"Authorization": "Bearer s3cret"}
SILENCE_WAV = encode_audio([0.0] * 1600)


@pytest.fixture
def secured_client(create_client, store_profiles):
    store_profiles("ann", "bob")
    return create_client("s3cret", "192.0.2.1")


def issue_token(secured_client, name="ann", **query):
    response = secured_client.post(f"/profiles/{name}/tokens", params=query, headers=ADMIN_HEADERS)
    assert response.status_code == 201
    return response.json()["token"]


def post_detect(secured_client, token, query="?profile=ann"):
    return secured_client.post(f"/detect{query}", content=SILENCE_WAV, headers={"Authorization": f"Bearer {token}"})


def test_a_token_allows_only_detection_with_its_profile(secured_client, create_client):
    token, _ = issue_token(secured_client), issue_token(secured_client, "bob")
    assert post_detect(secured_client, token).json()["profile"] == "ann"
    assert post_detect(create_client("s3cret"), token).status_code == 200  # another worker
    assert can_open_stream(secured_client, f"?profile=ann&token={token}")
    for query in ("", "?profile=", "?profile=bob", "?profile=nobody", "?profile=ann&profile=bob"):
        assert post_detect(secured_client, token, query).status_code == 401
        assert not can_open_stream(secured_client, query, Authorization=f"Bearer {token}")
    routes = secured_client.get("/openapi.json").json()["paths"]
    for path in routes.keys() - {"/detect", "/health"}:
        for method in routes[path].keys() - ({"post"} if path.endswith(("challenges", "check-ins")) else set()):
            url = f"{path.format(name='ann', sitting='1')}?profile=ann"
            assert secured_client.request(method, url, headers={"Authorization": f"Bearer {token}"}).status_code == 403


def test_a_token_expires_also_in_an_open_stream(secured_client, monkeypatch):
    token, now = issue_token(secured_client, expires_in_s=60), time.time
    with secured_client.websocket_connect(f"/stream?profile=ann&token={token}") as socket:
        monkeypatch.setattr(time, "time", lambda: now() + 61)
        socket.send_bytes(bytes(2))
        [error], code = receive_until_closed(socket)
    assert ("expired" in error["error"], code) == (True, 1008)
    assert "expired" in post_detect(secured_client, token).json()["error"]
    expiry, signature = token.split(".")
    assert post_detect(secured_client, f"{int(expiry) + 999}.{signature}").status_code == 401


@pytest.mark.parametrize("path", ["/profiles/ann/tokens", "/profiles/ann"])
def test_a_revoked_token_is_invalid_for_a_new_profile_of_the_same_name(secured_client, store_profiles, path):
    token, bob_token = issue_token(secured_client), issue_token(secured_client, "bob")
    assert secured_client.delete(path, headers=ADMIN_HEADERS).status_code == 204
    store_profiles("ann")
    assert (
        post_detect(secured_client, issue_token(secured_client)).status_code
        == post_detect(secured_client, bob_token, "?profile=bob").status_code
        == 200
    )
    assert post_detect(secured_client, token).status_code == 401


def test_a_new_server_token_revokes_profile_tokens(secured_client, create_client):
    assert post_detect(create_client("changed"), issue_token(secured_client)).status_code == 401


def test_invalid_token_requests_are_rejected(secured_client, create_client):
    for path, status in [
        ("ann/tokens?expires_in_s=0", 422),
        ("ann/tokens?expires_in_s=99999999", 422),
        ("cy/tokens", 404),
    ]:
        assert secured_client.post(f"/profiles/{path}", headers=ADMIN_HEADERS).status_code == status
    assert "--token" in create_client().post("/profiles/ann/tokens").json()["error"]


def test_a_token_without_the_profile_name_is_still_valid(secured_client):
    token = issue_token(secured_client).removesuffix(b"ann".hex())
    assert post_detect(secured_client, token).status_code == 200
    assert post_detect(secured_client, token + b"bob".hex()).status_code == 401
