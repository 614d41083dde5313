import csv
import shutil
from contextlib import ExitStack
from importlib.resources import files

import pytest
from fastapi.testclient import TestClient

from sobervoice import Detector
from sobervoice.server.app import create_app
from sobervoice.server.limits import Limits
from sobervoice.workflows.demo import CORPUS
from tests.server.live_server import LiveServer


@pytest.fixture(autouse=True)
def _no_token(monkeypatch):
    monkeypatch.delenv("SOBERVOICE_TOKEN", raising=False)


def _list_clips_by_day(voice):
    directory = files("sobervoice.workflows") / "demo_corpus" / voice
    return [sorted(directory.glob(f"day{day}-*")) for day in (1, 2, 3)]


@pytest.fixture(scope="session")
def clips_by_day():
    """One synthetic speaker's clips, by day: two ordinary days, then one with slower and higher speech."""
    return _list_clips_by_day("voice01")


@pytest.fixture(scope="session")
def other_speaker_clips():
    return _list_clips_by_day("voice08")


@pytest.fixture(scope="session")
def ann_profile(clips_by_day):
    """The profile of the first day."""
    return Detector.builtin().enrol(clips_by_day[0])


@pytest.fixture
def create_client(tmp_path):
    """A function that returns a client of a new application. Its address is loopback by default."""
    with ExitStack() as clients:

        def create_client(token=None, client_host="127.0.0.1", options=None, **limits):
            app = create_app(token=token, profiles=tmp_path / "profiles", limits=Limits(**limits), **options or {})
            client = TestClient(
                app, "http://localhost:8000", client=(client_host, 1), headers={"Host": "localhost:8000"}
            )
            return clients.enter_context(client)

        yield create_client


@pytest.fixture
def client(create_client):
    return create_client()


@pytest.fixture
def store_profiles(tmp_path, ann_profile):
    """A function that stores Ann's profile under each given name, in the directory of `create_client`."""
    return lambda *names: [ann_profile.save(tmp_path / "profiles" / f"{name}.profile.json") for name in names]


@pytest.fixture
def enrolled_client(client, store_profiles):
    store_profiles("ann")
    return client


@pytest.fixture(scope="session")
def _shared_server(tmp_path_factory):
    live_server = LiveServer(tmp_path_factory.mktemp("site") / "profiles")
    yield live_server
    live_server.stop()


@pytest.fixture
def live_server(_shared_server):
    """A running server with no token and no profiles."""
    shutil.rmtree(_shared_server.profiles, ignore_errors=True)
    _shared_server.profiles.mkdir()
    return _shared_server if _shared_server.is_running and not _shared_server.options else _shared_server.start()


@pytest.fixture(scope="session")
def prompted_clips(clips_by_day):
    """For each day of `clips_by_day`, the clip of each prompt."""
    with CORPUS.open(newline="") as manifest:
        prompts = {row["path"]: row["prompt"] for row in csv.DictReader(manifest)}
    return [{prompts[f"voice01/{clip.name}"]: clip for clip in clips} for clips in clips_by_day]


@pytest.fixture(scope="session")
def prompted_profile(prompted_clips):
    """The profile of the first day, with the prompts that the other days also have."""
    clips = {prompt: prompted_clips[0][prompt] for prompt in prompted_clips[2]}
    return Detector.builtin().enrol(list(clips.values()), prompts=list(clips), day="2026-03-02")
