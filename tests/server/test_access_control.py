import pytest

from sobervoice.errors import SobervoiceError
from tests.server.payloads import can_open_stream


@pytest.mark.parametrize(
    ("headers", "allowed"),
    [
        ({}, True),
        ({"Host": "127.0.0.1:9"}, True),
        ({"Host": "[::1]:8000"}, True),
        ({"Origin": "http://localhost:8000"}, True),
        ({"Host": "elsewhere.invalid"}, False),
        ({"Host": "localhost.elsewhere.invalid"}, False),
        ({"Host": "elsewhere.invalid", "Origin": "http://elsewhere.invalid"}, False),
        ({"Host": "[oops"}, False),
        ({"Origin": "http://elsewhere.invalid"}, False),
        ({"Origin": "http://localhost:8001"}, False),
        ({"Origin": "null"}, False),
    ],
)
def test_host_and_origin_headers_are_checked(client, headers, allowed):
    assert client.get("/profiles", headers=headers).status_code == (200 if allowed else 403)
    assert can_open_stream(client, **headers) == allowed


def test_another_machine_needs_a_token_whatever_host_it_names(create_client):
    assert create_client(client_host="192.0.2.1").get("/profiles").status_code == 403


def test_a_token_protects_all_but_the_page_and_health(create_client):
    client, bearer = create_client("s3cret", "192.0.2.1"), {"Authorization": "Bearer s3cret"}
    assert {client.get(path).status_code for path in ("/", "/page/main.js", "/health")} == {200}
    for method, path in [("GET", "/profiles?token=s3cret"), ("POST", "/detect"), ("DELETE", "/profiles/ann")]:
        for headers in ({}, {"Authorization": "Bearer wrong"}):
            assert client.request(method, path, headers=headers).status_code == 401
    assert client.get("/profiles", headers=bearer | {"Host": "car.invalid"}).status_code == 200
    assert client.get("/profiles", headers=bearer | {"Origin": "http://elsewhere.invalid"}).status_code == 403
    assert can_open_stream(client, "?token=s3cret")
    assert can_open_stream(client, **bearer)
    assert not can_open_stream(client, "?token=ü")


def test_an_allowed_origin_gets_cors_headers_and_still_needs_the_token(create_client):
    client = create_client("s3cret", options={"allow_origin": ["https://App.invalid:443/"]})
    origin, bearer = {"Origin": "https://app.invalid"}, {"Authorization": "Bearer s3cret"}
    preflight = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
    for method, headers, expected_status in [("OPTIONS", preflight, 200), ("GET", {}, 401), ("GET", bearer, 200)]:
        response = client.request(method, "/profiles", headers=origin | headers)
        assert response.status_code == expected_status
        assert response.headers["Access-Control-Allow-Origin"] == origin["Origin"]
    assert can_open_stream(client, "?token=s3cret", **origin)
    response = client.get("/profiles", headers=bearer | {"Origin": "http://app.invalid"})
    assert (response.status_code, "Access-Control-Allow-Origin" in response.headers) == (403, False)


@pytest.mark.parametrize("origin", ["*", "null", "app.invalid", "https://*.invalid", "https://app.invalid/page"])
def test_an_inexact_origin_prevents_startup(create_client, origin):
    with pytest.raises(SobervoiceError, match="--allow-origin"):
        create_client(options={"allow_origin": origin})
