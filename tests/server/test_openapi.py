"""The OpenAPI document is validated against real responses."""

import json

import jsonschema

from tests.server.payloads import build_form


def forbid_extra_fields(schema):
    """Return `schema` so that a response with an undocumented field fails."""
    return schema | {"additionalProperties": False}


def test_every_route_responds_as_documented(create_client, clips_by_day, prompted_clips):
    client = create_client("s3cret")
    document = client.get("/openapi.json").json()
    components = {
        "schemas": {name: forbid_extra_fields(schema) for name, schema in document["components"]["schemas"].items()}
    }
    called_routes = set()

    def send_and_validate(method, route, query="", token="s3cret", **request):
        url = route.format(**path_parameters) + query
        response = client.request(method, url, headers={"Authorization": f"Bearer {token}"}, **request)
        called_routes.add((route, method))
        responses = document["paths"][route][method]["responses"]
        description = responses.get(str(response.status_code)) or responses[f"{response.status_code // 100}XX"]
        if response.content:
            media_type = response.headers["Content-Type"].partition(";")[0]
            schema = description["content"][media_type]["schema"]
            assert schema
            for value in map(json.loads, response.text.splitlines()) if "json" in media_type else [response.text]:
                jsonschema.Draft202012Validator(schema | {"components": components}).validate(value)
        return response

    path_parameters, text_file = {"name": "ann", "sitting": "2"}, [("audio", ("notes.txt", b"text"))]
    assert send_and_validate("post", "/profiles/{name}", files=text_file).status_code == 422
    assert (
        send_and_validate(
            "post",
            "/profiles/{name}",
            files=build_form(clips_by_day[0]) + text_file,
            data={"prompt": [*prompted_clips[2], "", "", ""]},
        ).status_code
        == 201
    )
    assert send_and_validate("post", "/profiles/{name}", files=text_file).status_code == 409
    for files, status in [
        (build_form(clips_by_day[1][:1]), 200),
        (build_form(clips_by_day[1][:2]), 200),
        (text_file, 422),
        (text_file + build_form(clips_by_day[1][:1]), 422),
    ]:
        assert send_and_validate("post", "/detect", files=files).status_code == status
    assert (
        send_and_validate(
            "post", "/detect", "?profile=ann&together=true&segments=true", files=build_form(clips_by_day[2][:5])
        ).status_code
        == 200
    )
    assert send_and_validate("post", "/detect", "?together=perhaps").status_code == 422
    challenge = send_and_validate("post", "/profiles/{name}/challenges").json()
    files = build_form([prompted_clips[2][prompt] for prompt in challenge["prompts"]])
    for status in (200, 410):
        response = send_and_validate("post", "/profiles/{name}/check-ins", f"?challenge={challenge['id']}", files=files)
        assert response.status_code == status
    for route in ("/health", "/about", "/metrics", "/profiles", "/profiles/{name}/check-ins"):
        assert send_and_validate("get", route).status_code == 200
    assert send_and_validate("post", "/profiles/{name}/tokens").status_code == 201
    assert (
        send_and_validate("post", "/profiles/{name}", "?extend=true", files=build_form(clips_by_day[1][:1])).status_code
        == 201
    )
    for route in ("/profiles/{name}/sittings/{sitting}", "/profiles/{name}/tokens", "/profiles/{name}"):
        assert send_and_validate("delete", route).status_code == 204
    assert called_routes == {(route, method) for route, methods in document["paths"].items() for method in methods}

    assert document["components"]["securitySchemes"]["token"]["scheme"] == "bearer"
    for route, method in sorted(called_routes):
        needs_token = send_and_validate(method, route, token="wrong").status_code == 401
        assert document["paths"][route][method]["security"] == ([{"token": []}] if needs_token else [])
