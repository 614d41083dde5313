import json
import re
import shutil
import tempfile
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
import soxr

from sobervoice.audio.discovery import list_audio_files
from sobervoice.detection.detector import Detector
from tests.server.payloads import build_form, concatenate_clips, encode_audio


def get_skip_reasons(enrolment):
    return {file["file"]: file["reason_code"] for file in enrolment["skipped"]}


def parse_lines(response):
    return [json.loads(line) for line in response.text.splitlines()]


def test_a_reading_equals_the_librarys_and_has_its_time_profile_and_detector(
    enrolled_client, ann_profile, clips_by_day
):
    detector, verdicts = Detector.builtin(), []
    for day in clips_by_day[1:]:
        reading = detector.detect_together(day, profile=ann_profile, segments=True)
        response = enrolled_client.post("/detect?profile=ann&together=true&segments=true", files=build_form(day)).json()
        assert abs(datetime.fromisoformat(response.pop("time")) - datetime.now(UTC)) < timedelta(minutes=1)
        assert (response.pop("profile"), response.pop("detector")) == ("ann", detector.fingerprint)
        assert response == json.loads(replace(reading, file=[path.name for path in day]).to_json())
        verdicts.append(response["verdict"] == "signs")
    assert verdicts == [False, True]


def test_the_enrolled_speakers_or_the_requested_channel_is_scored(enrolled_client, clips_by_day, other_speaker_clips):
    target_pcm, nontarget_pcm = concatenate_clips(clips_by_day[1][:4]), concatenate_clips(other_speaker_clips[1][:4])
    stereo = encode_audio(
        np.stack([np.append(nontarget_pcm, 0 * target_pcm), np.append(0 * nontarget_pcm, target_pcm)], axis=1)
    )
    automatic, left, right, unnamed = (
        enrolled_client.post(f"/detect?{query}", content=stereo).json()
        for query in ("profile=ann", "profile=ann&channel=1", "profile=ann&channel=2", "")
    )
    assert (automatic["score"], left["reason_code"]) == (right["score"], "other_voice")
    assert "give channel=1" in unnamed["error"]
    assert enrolled_client.post("/profiles/ann?extend=true&channel=2", content=stereo).status_code == 201


def test_a_bad_file_is_named_and_the_rest_finish(client, clips_by_day):
    invalid_files = {
        "empty.wav": b"",
        "<b>录音 ä.wav": b"text",
        "nan.wav": encode_audio(np.full(999, np.nan), subtype="FLOAT"),
    }
    response = client.post(
        "/detect", files=[*(("file", pair) for pair in invalid_files.items()), *build_form(clips_by_day[0][:1])]
    )
    *errors, reading = parse_lines(response)
    assert response.status_code == 422
    assert [(error["file"], set(error)) for error in errors] == [(name, {"file", "error"}) for name in invalid_files]
    assert reading["speech_s"] > 1


@pytest.mark.parametrize("samples", [np.zeros(0), np.ones(320) / 9, np.zeros(32000), np.ones(32000) / 2])
def test_no_speech_is_cannot_tell(enrolled_client, samples):
    reading = enrolled_client.post("/detect?profile=ann", content=encode_audio(samples)).json()
    assert (reading["verdict"], reading["score"], bool(reading["reason"])) == ("cannot_tell", None, True)


def test_format_gain_and_channel_layout_do_not_change_the_score(enrolled_client, clips_by_day):
    samples = concatenate_clips(clips_by_day[2][:6]) / 32768
    versions = [
        encode_audio(samples),
        encode_audio(soxr.resample(samples, 16000, 44100), 44100, "PCM_24", "FLAC"),
        encode_audio(samples / 10, subtype="FLOAT"),
        encode_audio(np.stack([0 * samples, samples], axis=1)),
        encode_audio(samples)[:-9001],
    ]
    scores = [enrolled_client.post("/detect?profile=ann", content=body).json()["score"] for body in versions]
    assert scores == pytest.approx([scores[0]] * len(scores), abs=0.25)


def test_common_audio_formats_are_decoded(client, shared_data):
    response = client.post("/detect?channel=1", files=build_form(paths := list_audio_files(shared_data / "formats")))
    assert [line["verdict"] for line in parse_lines(response)] == ["cannot_tell"] * len(paths)


def test_no_audio_reaches_the_disk(client, clips_by_day, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile.SpooledTemporaryFile, "rollover", lambda _: pytest.fail("spooled to disk"))
    body = encode_audio(concatenate_clips(clips_by_day[0]) / 32768, subtype="DOUBLE")
    assert len(body) > 2**21
    assert client.post("/profiles/ann", files={"audio": body}).status_code == 201
    [saved] = [path for path in tmp_path.rglob("*") if path.is_file() and path.stat().st_size]
    assert saved.stat().st_size < len(body) / 50
    assert (saved.stat().st_mode & 0o777, saved.parent.stat().st_mode & 0o777) == (0o600, 0o700)


def test_profiles_are_made_extended_listed_and_deleted(client, clips_by_day):
    path = "/profiles/Jörg 王"
    invalid_files = [("audio", ("notes.txt", b"text")), ("audio", ("mute", encode_audio(np.zeros(9999))))]
    created = client.post(path, files=invalid_files + build_form(clips_by_day[0])).json()
    assert (created["name"], created["clips"]) == ("Jörg 王", len(clips_by_day[0]))
    assert get_skip_reasons(created) == {"notes.txt": "unreadable", "mute": "no_speech"}
    assert client.post(path, files=build_form(clips_by_day[1][:1])).status_code == 409
    extended = client.post(f"{path}?extend=true", files=build_form([clips_by_day[0][0], clips_by_day[1][0]])).json()
    assert get_skip_reasons(extended) == {clips_by_day[0][0].name: "already_enrolled"}
    first, second = extended["sittings"]
    assert [client.delete(f"{path}/sittings/{sitting['id']}").status_code for sitting in (first, second, second)] == [
        409,
        204,
        404,
    ]
    assert client.get("/profiles").json() == [{key: value for key, value in created.items() if key != "skipped"}]
    assert [client.delete(path).status_code for _ in range(2)] == [204, 404]
    assert client.get("/profiles").json() == []


def test_a_refused_enrolment_gives_the_reason_and_changes_nothing(enrolled_client, clips_by_day, other_speaker_clips):
    initial_profiles = enrolled_client.get("/profiles").json()
    short_error = enrolled_client.post("/profiles/bob", files=build_form(clips_by_day[1][:1])).json()
    assert (short_error["reason_code"], short_error["skipped"]) == ("too_little_speech", [])
    nontarget_error = enrolled_client.post(
        "/profiles/ann?extend=true", files=build_form(other_speaker_clips[0][:3])
    ).json()
    assert get_skip_reasons(nontarget_error) == {path.name: "other_voice" for path in other_speaker_clips[0][:3]}
    assert enrolled_client.get("/profiles").json() == initial_profiles


def test_a_profile_of_format_1_is_listed_and_works_once_it_is_extended(client, clips_by_day, tmp_path):
    shutil.copy(Path(__file__).parents[1] / "detection/stored/1/builtin.profile.json", tmp_path / "profiles")

    def get_reading():
        return client.post("/detect?profile=builtin&together=true", files=build_form(clips_by_day[2])).json()

    [listed_profile] = client.get("/profiles").json()
    assert (listed_profile["problem"], listed_profile["clips"] > 0, get_reading()["reason_code"]) == (
        None,
        True,
        "voice_unknown",
    )
    assert (
        client.post("/profiles/builtin?extend=true", files=build_form(clips_by_day[1][:3])).json()["clips"]
        == listed_profile["clips"] + 3
    )
    assert get_reading()["verdict"] == "signs"


def test_a_damaged_profile_is_listed_with_its_error_and_other_files_are_ignored(
    enrolled_client, clips_by_day, tmp_path
):
    (tmp_path / "profiles/cy.profile.json").write_text("{")
    (tmp_path / "profiles/notes.json").write_text("{}")
    _, damaged_profile = enrolled_client.get("/profiles").json()
    assert str(tmp_path) not in damaged_profile["problem"]
    assert enrolled_client.post("/detect?profile=cy", files=build_form(clips_by_day[1][:1])).status_code == 422
    assert [enrolled_client.delete(f"/profiles/{name}").status_code for name in ("cy", "notes")] == [204, 404]


@pytest.mark.parametrize(
    ("url", "request_", "status", "message"),
    [
        ("/detect", {}, 422, "empty"),
        ("/detect?profile=nobody", {"content": b"x"}, 404, "no profile"),
        ("/detect?profile=../ann", {"content": b"x"}, 422, "name"),
        ("/detect?profil=ann", {"content": b"x"}, 422, "profil"),
        ("/detect?together=perhaps", {"content": b"x"}, 422, "together"),
        ("/detect", {"files": {"audio": b"x"}, "data": {"profile": "ann"}}, 400, "query"),
        ("/detect", {"content": b"x", "headers": {"Content-Type": "multipart/form-data"}}, 400, "form"),
        (
            "/detect",
            {"content": b"x", "headers": {"Content-Type": "multipart/form-data; boundary=b"}},
            400,
            "form",
        ),
        ("/detect", {"files": [("audio", b"x")] * 3}, 400, "Too many files"),
        ("/detect", {"content": bytes(100_001)}, 413, "larger than the limit"),
        ("/detect", {"content": iter([bytes(60_000)] * 2)}, 413, "larger than the limit"),
        ("/detect", {"content": encode_audio(np.zeros(160_000), format="FLAC")}, 422, "limit of 3 s"),
        ("/detect", {"files": [("audio", encode_audio(np.zeros(32_000), format="FLAC"))] * 2}, 413, "Together"),
        ("/profiles/ann", {"content": encode_audio(np.zeros(9999))}, 422, "enrolled"),
        ("/nowhere", {}, 404, "openapi"),
    ],
)
def test_a_refusal_is_one_line_of_json(create_client, url, request_, status, message):
    response = create_client(upload_bytes=100_000, upload_files=2, upload_audio_s=3).post(url, **request_)
    assert (response.status_code, message in response.json()["error"]) == (status, True)


def test_profiles_are_bounded(create_client, store_profiles, clips_by_day):
    store_profiles("ann")
    client = create_client(profiles=1, profile_clips=len(clips_by_day[1]))
    extended = client.post("/profiles/ann?extend=true", files=build_form(clips_by_day[1])).json()
    assert [sitting["id"] for sitting in extended["sittings"]] == ["1", "2"]  # Supervised sittings stay.
    assert "limit of 1 profiles" in client.post("/profiles/bob", files=build_form(clips_by_day[0][:1])).json()["error"]


def test_the_page_loads_no_external_resource(client):
    page = client.get("/")
    assert "default-src 'self'" in page.headers["Content-Security-Policy"]
    for url in re.findall(r'(?:src|href)="(.*?)"', page.text):
        assert "//" not in url
        assert client.get(f"/{url}").status_code == 200
