"""Send the requests of the `collect` page to an in-process application."""

import csv
import io
import secrets
from contextlib import contextmanager

import numpy as np
from fastapi.testclient import TestClient

from sobervoice.collector.app import create_app
from sobervoice.collector.storage import open_study
from tests.server.payloads import encode_audio
from tests.speech_samples import load_sentences


def make_pcm(gain=1.0, index=0):
    """Return the first second of a synthetic sentence as int16, with its peak at `gain` times half of full scale."""
    samples = load_sentences(1)[index][:16_000]
    return (np.clip(gain * 0.5 * samples / np.abs(samples).max(), -1, 1) * 32767).astype(np.int16)


class StudyClient(TestClient):
    def __init__(self, study, token):
        super().__init__(create_app(study, token=token), "http://localhost", client=("127.0.0.1", 1))
        self.directory = study.directory

    def add_participant(self, code, language="en", **fields):
        consent_text = self.get("/study").json()["consent"][language]
        body = {"code": code, "language": language, "consent_text": consent_text}
        return self.post("/participants", json=body | fields)

    def put_reading(self, sitting_url, value, unit="brac_mg_l", **fields):
        return self.put(sitting_url, json={"value": value, "unit": unit} | fields)

    def start_sitting(self, code, value="0", unit="brac_mg_l", **fields):
        """Add the participant `code` if they are new, start a sitting, and return its URL."""
        self.add_participant(code)
        sitting_url = f"/participants/{code}/sittings/{secrets.token_hex(8)}"
        assert self.put_reading(sitting_url, value, unit, confirmed=True, **fields).json() == {"doubts": []}
        return sitting_url

    def upload_take(self, sitting_url, pcm=None, take_id=None, prompt=0, **query):
        content = encode_audio(make_pcm() if pcm is None else pcm)
        take_url = f"{sitting_url}/takes/{take_id or secrets.token_hex(8)}"
        return self.put(take_url, params={"prompt": prompt} | query, content=content)

    def get_notices(self):
        return " ".join(self.get("/study").json()["notices"])

    def read_manifest(self):
        return list(csv.DictReader(io.StringIO((self.directory / "manifest.csv").read_text("utf-8-sig"))))

    def list_audio_files(self):
        return list(self.directory.rglob("*.flac"))

    def find_paths_mentioning(self, code):
        return [
            path
            for path in self.directory.rglob("*")
            if code in path.name or (path.is_file() and path.suffix != ".flac" and code.encode() in path.read_bytes())
        ]


@contextmanager
def open_client(directory, token=None, **text_paths):
    with open_study(directory, **text_paths) as study, StudyClient(study, token) as client:
        yield client
