"""Check the HTTP routes, and the manifest that results from them."""

import json
import stat
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
import soundfile

import sobervoice
from sobervoice.collector import app as routes
from sobervoice.collector.records import get_current_time, normalize_participant_code
from sobervoice.errors import SobervoiceError
from tests.collect.client import make_pcm, open_client
from tests.server.payloads import encode_audio


def test_mixed_units_read_as_one_corpus(client):
    client.add_participant("p01", traits={"sex": "f", "age": 31})
    for code, value, unit in [("P01", "0", "brac_mg_l"), ("P01", "0,40", "brac_mg_l"), ("P02", " .08", "bac_percent")]:
        assert client.upload_take(client.start_sitting(code, value, unit)).json()["accepted"]
    for source in (client.directory / "manifest.csv", client.directory):
        utterances = sobervoice.read_corpus(source).utterances
        assert [utterance.bac_permille for utterance in utterances] == pytest.approx([0, 0.84, 0.8])
        assert [utterance.positive for utterance in utterances] == [False, True, True]
        assert [utterance.session for utterance in utterances] == ["P01-s01", "P01-s02", "P02-s01"]
        assert utterances[0].prompt == "Grüße aus Köln."
        assert utterances[0].traits == {"sex": "f", "age": 31, "style": "read"}
        assert abs(utterances[0].time - get_current_time().replace(tzinfo=None)) < timedelta(minutes=5)


def test_audio_is_lossless_and_all_files_are_private(client):
    sitting_url = client.start_sitting("P01")
    take = client.upload_take(sitting_url).json()
    audio_path = client.directory / client.read_manifest()[0]["path"]
    assert np.array_equal(soundfile.read(audio_path, dtype="int16")[0], make_pcm())
    assert client.get(f"{sitting_url}/takes/{take['id']}").content == audio_path.read_bytes()
    paths = (client.directory, *client.directory.rglob("*"))
    assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o600, 0o700}


def test_consent_is_stored_as_displayed(client):
    assert client.add_participant("P01", consent_text="An older text").status_code == 409
    assert client.add_participant("P01", "de").status_code == 201
    assert "is taken" in client.add_participant("p01").json()["error"]
    consent = json.loads((client.directory / "participants/P01/participant.json").read_bytes())["consent"]
    assert "Die Teilnahme ist freiwillig" in consent["text"]
    assert consent["time"].startswith(f"{get_current_time():%Y-%m}")
    assert client.put_reading(f"/participants/P02/sittings/{'0' * 16}", "0").status_code == 404


@pytest.mark.parametrize("code", ["", "007", "Anna", "../P1", "P1/2", "=A1", "Mar1", "SEPT-2", "com1", "P" + "1" * 20])
def test_invalid_and_reserved_codes_are_rejected(code):
    with pytest.raises(SobervoiceError, match="such as P"):
        normalize_participant_code(code)


def test_user_text_is_escaped_for_spreadsheets(client):
    client.upload_take(client.start_sitting("P01", note="3/4\nof a beer"), prompt=1, microphone="-USB")
    (row,) = client.read_manifest()
    assert (row["prompt"], row["note"], row["microphone"]) == ("'=1+1;'@cmd", "'3/4 of a beer", "'-USB")


@pytest.fixture(scope="module")
def client_with_one_sitting(tmp_path_factory):
    """A client that is shared by the tests whose requests must store nothing, and the URL of its sitting."""
    with open_client(tmp_path_factory.mktemp("study")) as client:
        yield client, client.start_sitting("P01")


@pytest.mark.parametrize(
    ("value", "unit", "minutes_ago", "expected_message"),
    [
        ("2,5", "brac_mg_l", 0, "unusually high"),
        ("0.025", "brac_mg_l", 0, "unusually low"),
        ("0.25", "bac_permille", 0, "last reading was in mg/L"),
        ("0.25", "brac_mg_l", 60, "60 minutes before"),
        ("25", "brac_mg_l", 0, "exceeds the maximum"),
        ("0.2.5", "brac_mg_l", 0, "not a number"),
        ("-0.2", "brac_mg_l", 0, "not a number"),
        ("0.25", "pints", 0, "Unknown unit"),
    ],
)
def test_an_implausible_reading_is_not_stored(client_with_one_sitting, value, unit, minutes_ago, expected_message):
    client, _ = client_with_one_sitting
    time = (get_current_time() - timedelta(minutes=minutes_ago)).isoformat()
    assert expected_message in client.put_reading(f"/participants/P01/sittings/{'0' * 16}", value, unit, time=time).text
    assert client.get("/study").json()["participants"] == [{"code": "P01", "sittings": 1, "takes": 0}]


@pytest.mark.parametrize("body", [b"", b"text", encode_audio(np.zeros(10)), encode_audio(np.zeros((8000, 2)))], ids=len)
def test_an_invalid_take_is_rejected(client_with_one_sitting, body):
    client, sitting_url = client_with_one_sitting
    response = client.put(f"{sitting_url}/takes/{'0' * 16}?prompt=0", content=body)
    assert response.status_code == 422
    assert "take" in response.json()["error"]


def test_a_corrected_reading_updates_the_manifest(client):
    sitting_url = client.start_sitting("P01", "0.08", "bac_permille")
    client.upload_take(sitting_url)
    (original_row,) = client.read_manifest()
    client.put_reading(sitting_url, "0.08", "bac_percent", confirmed=True)
    assert original_row.pop("bac_permille") == "0.08"
    assert client.read_manifest() == [original_row | {"bac_percent": "0.08"}]


def test_retakes_and_repeated_requests(client):
    sitting_url = client.start_sitting("P01")
    first_id, second_id, clipped_id = "1" * 16, "2" * 16, "3" * 16

    def get_selected_id():
        (row,) = client.read_manifest()
        return Path(row["path"]).stem[3:]

    first_take = client.upload_take(sitting_url, take_id=first_id).json()
    assert client.upload_take(sitting_url, take_id=first_id).json() == first_take
    client.upload_take(sitting_url, make_pcm(index=1), second_id)
    assert "Clipped" in client.upload_take(sitting_url, make_pcm(20), clipped_id).json()["quality"]["problem"]
    assert (get_selected_id(), len(client.list_audio_files())) == (second_id, 3)
    for take_id in (first_id, clipped_id):
        client.post(f"{sitting_url}/takes/{take_id}/use")
        assert get_selected_id() == take_id
    client.delete(f"{sitting_url}/takes/{clipped_id}")
    assert (get_selected_id(), len(client.list_audio_files())) == (first_id, 2)
    client.delete(sitting_url)
    assert client.read_manifest() == client.list_audio_files() == []


def test_no_take_is_stored_under_an_outdated_reading(client, monkeypatch):
    expired_url = client.start_sitting("P01")
    one_hour_later = get_current_time() + timedelta(hours=1)
    monkeypatch.setattr(routes, "get_current_time", lambda: one_hour_later)
    assert client.get("/participants/P01").json()["open_sitting"] is None
    assert "has ended" in client.upload_take(expired_url).json()["error"]
    # The page buffered this take while the server was down.
    assert client.upload_take(expired_url, age_s=3500).json()["accepted"]
    superseded_url, current_url = client.start_sitting("P01", "0.3"), client.start_sitting("P01", "0.4")
    assert (client.upload_take(superseded_url).status_code, client.upload_take(current_url).status_code) == (409, 200)


def test_requests_need_the_token(tmp_path):
    with open_client(tmp_path, token="s3cret") as client:
        assert client.get("/study").status_code == client.delete("/participants/P01").status_code == 401
        assert client.get("/study", headers={"Authorization": "Bearer s3cret"}).status_code == 200
