"""A study that release 0.2.0 recorded opens whole and can be continued. Never regenerate the files in stored/.

The study holds synthetic voices: default and custom texts, corrected readings, retakes, a rejected take, a sitting
without takes, a manifest that was saved from a spreadsheet, and an erased participant.
"""

import io
import json
import tarfile
from pathlib import Path

import pytest
import soundfile

import sobervoice
from tests.collect.client import open_client

STORED_DIRECTORY = Path(__file__).with_name("stored") / "2"
EXPECTED = json.loads((STORED_DIRECTORY / "expected.json").read_bytes())


def read_files(directory):
    paths = filter(Path.is_file, directory.rglob("*"))
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths if path.name != ".lock"}


@pytest.fixture
def study_directory(tmp_path):
    with tarfile.open(STORED_DIRECTORY / "study.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "study"


@pytest.fixture
def stored_files(study_directory):
    return read_files(study_directory)


@pytest.fixture
def client(study_directory, stored_files):
    with open_client(study_directory) as client:
        yield client


def test_every_record_and_take_is_served(client, stored_files):
    overview = client.get("/study").json()
    (notice,) = overview["notices"]
    assert "manifest-edited-1.csv" in notice
    for key in ("participants", "consent", "usual_unit"):
        assert overview[key] == EXPECTED["overview"][key]
    served_audio = []
    for code, expected in EXPECTED["participants"].items():
        assert client.get(f"/participants/{code}").json()["participant"] == expected
        for sitting in expected["sittings"]:
            takes_url = f"/participants/{code}/sittings/{sitting['id']}/takes"
            served_audio += [client.get(f"{takes_url}/{take['id']}").content for take in sitting["takes"]]
    assert sorted(served_audio) == sorted(content for name, content in stored_files.items() if name.endswith(".flac"))


def test_rewriting_the_records_and_the_manifest_gives_the_same_bytes(client, study_directory, stored_files):
    (study_directory / "manifest.csv").unlink()
    for code, participant in EXPECTED["participants"].items():
        assert client.put(f"/participants/{code}/traits", json=participant["traits"]).status_code == 204
    rewritten_files = read_files(study_directory)
    del rewritten_files[".manifest.sha256"], stored_files[".manifest.sha256"]
    assert rewritten_files == stored_files


def test_the_manifest_gives_the_same_corpus(study_directory):
    utterances = sobervoice.read_corpus(study_directory / "manifest.csv").utterances
    for utterance, expected in zip(utterances, EXPECTED["corpus"], strict=True):
        assert utterance.path == study_directory / expected["path"]
        assert utterance.bac_permille == pytest.approx(expected["bac_permille"])
        assert utterance.time.isoformat() == expected["time"]
        for name in ("speaker", "session", "prompt", "positive", "traits"):
            assert getattr(utterance, name) == expected[name]


def test_the_study_can_be_continued(client, study_directory, stored_files):
    consent_text = EXPECTED["overview"]["consent"]["en"]
    client.post("/participants", json={"code": "P05", "language": "en", "consent_text": consent_text})
    wav_file = io.BytesIO()
    soundfile.write(wav_file, *soundfile.read(study_directory / EXPECTED["corpus"][0]["path"]), format="WAV")
    for code in ("P01", "P05"):
        sitting_url = f"/participants/{code}/sittings/{'a' * 16}"
        assert client.put(sitting_url, json={"value": "0", "unit": "bac_percent"}).json() == {"doubts": []}
        assert client.put(f"{sitting_url}/takes/{'b' * 16}?prompt=0", content=wav_file.getvalue()).json()["accepted"]

    utterances = sobervoice.read_corpus(study_directory).utterances
    expected = [(row["session"], row["prompt"]) for row in EXPECTED["corpus"]]
    expected += [("P01-s03", EXPECTED["corpus"][0]["prompt"]), ("P05-s01", "Grüße aus Köln.")]
    assert sorted((utterance.session, utterance.prompt) for utterance in utterances) == sorted(expected)
    files = read_files(study_directory)
    changed_names = {name for name, content in stored_files.items() if files[name] != content}
    assert changed_names == {"manifest.csv", ".manifest.sha256", "participants/P01/participant.json"}
    assert not (study_directory / "manifest-edited-2.csv").exists()
