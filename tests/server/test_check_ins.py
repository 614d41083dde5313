"""Challenges, check-ins and their history."""

import time
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from sobervoice import Detector, Profile
from sobervoice.detection.check_in import draw_prompts, run_check_in
from sobervoice.server.service import drop_learnt_sittings
from tests.server.payloads import build_form, encode_audio

ADMIN_HEADERS = {"Authorization": "Bearer s3cret"}
SILENCE_FILE = ("audio", encode_audio([0.0] * 1600))


@pytest.fixture(autouse=True)
def _seed_prompts(monkeypatch):
    monkeypatch.setattr("sobervoice.server.check_ins.draw_prompts", lambda profile: draw_prompts(profile, Random(0)))


@pytest.fixture
def profile_path(tmp_path, prompted_profile):
    path = tmp_path / "profiles/ann.profile.json"
    prompted_profile.save(path)
    return path


@pytest.fixture
def create_worker(create_client, profile_path):
    """A function that returns a client with the server's token, for a new application."""

    def create_authorized_client(**settings):
        client = create_client("s3cret", **settings)
        client.headers.update(ADMIN_HEADERS)
        return client

    return create_authorized_client


def create_challenge(client, **request):
    response = client.post("/profiles/ann/challenges", **request)
    assert response.status_code == 201
    return response.json()


def answer_challenge(client, challenge, clips=None, name="ann", **request):
    """Send the clip of each prompt, or silence."""
    prompts = challenge["prompts"]
    files = build_form([clips[prompt] for prompt in prompts]) if clips else [SILENCE_FILE] * len(prompts)
    return client.post(f"/profiles/{name}/check-ins?challenge={challenge['id']}", files=files, **request)


def issue_headers(client):
    return {"Authorization": f"Bearer {client.post('/profiles/ann/tokens').json()['token']}"}


def test_a_check_in_gives_the_librarys_reading_and_its_replay_is_detected_by_another_worker(
    create_worker, prompted_clips, prompted_profile, profile_path
):
    first_worker, second_worker, clips = create_worker(), create_worker(), prompted_clips[2]
    headers = issue_headers(first_worker)
    challenge = create_challenge(first_worker, headers=headers)
    reading = answer_challenge(second_worker, challenge, clips, headers=headers).json()
    prompts = challenge["prompts"]
    expected = run_check_in(
        Detector.builtin(), prompted_profile, [clips[prompt] for prompt in prompts], prompts
    ).reading
    assert (reading["verdict"], reading["score"], reading["adapted"]) == ("signs", pytest.approx(expected.score), False)
    assert Profile.load(profile_path) == prompted_profile

    challenge = create_challenge(first_worker)
    replay = answer_challenge(first_worker, challenge, clips).json()
    assert (replay["verdict"], replay["reason_code"], replay["adapted"]) == ("cannot_tell", "replayed", False)
    assert second_worker.get("/profiles/ann/check-ins").json() == [replay, reading]


def test_the_wrong_sentences_get_a_reading_that_says_so(create_worker, prompted_clips):
    client = create_worker()
    challenge = create_challenge(client)
    prompts = challenge["prompts"]
    shifted_clips = dict(zip(prompts, map(prompted_clips[2].get, prompts[1:] + prompts[:1]), strict=True))
    response = answer_challenge(client, challenge, shifted_clips)
    assert (response.status_code, response.json()["reason_code"]) == (200, "wrong_prompt")


def test_an_adapted_profile_is_stored_and_keeps_its_tokens(create_worker, prompted_profile, monkeypatch):
    learnt_sitting = prompted_profile.sittings[0].model_copy(update={"id": "2", "supervised": False})
    adapted_profile = prompted_profile.model_copy(update={"sittings": (*prompted_profile.sittings, learnt_sitting)})
    monkeypatch.setattr("sobervoice.server.check_ins.adapt_profile", lambda *_: adapted_profile)
    client = create_worker()
    headers = issue_headers(client)
    assert answer_challenge(client, create_challenge(client), headers=headers).json()["adapted"]
    assert [sitting["supervised"] for sitting in client.get("/profiles").json()[0]["sittings"]] == [True, False]
    create_challenge(client, headers=headers)


def test_only_learnt_sittings_are_dropped_to_make_room(prompted_profile):
    [sitting] = prompted_profile.sittings
    sittings = [sitting.model_copy(update={"id": str(index), "supervised": index in (0, 2)}) for index in range(5)]
    profile = prompted_profile.model_copy(update={"sittings": tuple(sittings)})
    for max_sitting_count, expected_ids in [(5, "01234"), (4, "0234"), (1, "024")]:
        remaining = drop_learnt_sittings(profile, max_sitting_count * sitting.clips).sittings
        assert "".join(sitting.id for sitting in remaining) == expected_ids


def test_a_challenge_is_used_once_across_workers(create_worker):
    workers = [create_worker() for _ in range(3)]
    challenge = create_challenge(workers[0])
    with ThreadPoolExecutor(3) as pool:
        statuses = pool.map(lambda worker: answer_challenge(worker, challenge).status_code, workers)
    assert sorted(statuses) == [200, 410, 410]
    assert len(workers[0].get("/profiles/ann/check-ins").json()) == 1


def test_a_challenge_survives_an_invalid_request_but_expires(create_worker, prompted_profile, tmp_path, monkeypatch):
    client, get_time = create_worker(), time.time
    prompted_profile.save(tmp_path / "profiles/bob.profile.json")
    challenge, expiring_challenge = create_challenge(client), create_challenge(client)
    url, file_count = f"/profiles/ann/check-ins?challenge={challenge['id']}", len(challenge["prompts"])
    assert "one `audio` file for each" in client.post(url, files=[SILENCE_FILE]).json()["error"]
    assert "File 1" in client.post(url, files=[("audio", b"text")] * file_count).json()["error"]
    assert answer_challenge(client, challenge, name="bob").status_code == 410
    assert answer_challenge(client, challenge).status_code == 200
    monkeypatch.setattr(time, "time", lambda: get_time() + 601)
    assert answer_challenge(client, expiring_challenge).status_code == 410


def test_a_profile_token_can_check_in_only_for_its_profile_and_today(create_worker, prompted_profile, tmp_path):
    client = create_worker()
    prompted_profile.save(tmp_path / "profiles/bob.profile.json")
    headers, challenge = issue_headers(client), create_challenge(client)
    assert client.post("/profiles/bob/challenges?profile=ann", headers=headers).status_code == 401
    assert client.get("/profiles/ann/check-ins", headers=headers).status_code == 403
    assert answer_challenge(client, challenge, headers=headers, data={"day": "2026-03-03"}).status_code == 400
    assert answer_challenge(client, challenge, data={"day": "2026-03-03"}).status_code == 200


def test_challenges_need_prompts_and_are_rate_limited(create_worker, store_profiles):
    client = create_worker(check_ins_per_day=1)
    store_profiles("bob")
    answer_challenge(client, create_challenge(client))
    statuses = [client.post(f"/profiles/{name}/challenges").status_code for name in ("ann", "bob", "cy")]
    assert statuses == [429, 409, 404]


@pytest.mark.parametrize("cause", ["deletion", "expiry"])
def test_the_history_is_private_and_is_erased(create_worker, prompted_profile, profile_path, monkeypatch, cause):
    client, get_time = create_worker(options={"history_days": 2}), time.time
    database_path = profile_path.with_name(".check-ins.sqlite3")
    answer_challenge(client, create_challenge(client))
    assert (database_path.stat().st_mode & 0o777, b'"ann"' in database_path.read_bytes()) == (0o600, True)
    if cause == "deletion":
        client.delete("/profiles/ann")
        prompted_profile.save(profile_path)
    else:
        monkeypatch.setattr(time, "time", lambda: get_time() + 2 * 24 * 3600 + 1)
    assert client.get("/profiles/ann/check-ins").json() == []
    create_worker(options={"history_days": 2})  # Startup erases expired rows.
    assert b'"ann"' not in database_path.read_bytes()


def test_a_new_profile_in_the_same_file_does_not_inherit_the_history(create_worker, prompted_profile, profile_path):
    client = create_worker()
    answer_challenge(client, create_challenge(client))
    prompted_profile.model_copy(update={"created": "2026-01-01T00:00:00+00:00"}).save(profile_path)
    assert client.get("/profiles/ann/check-ins").json() == []


def test_replacing_a_profile_keeps_its_tokens_and_history(create_worker, other_speaker_clips):
    client, clips = create_worker(), other_speaker_clips[0][:5]
    headers, prompts = issue_headers(client), [f"Sentence {index}" for index in range(len(clips))]
    answer_challenge(client, create_challenge(client))
    assert client.post("/profiles/ann?replace=true&extend=true", files=[SILENCE_FILE]).status_code == 422
    assert client.post("/profiles/ann?replace=true", files=[SILENCE_FILE]).status_code == 422
    profile = client.post("/profiles/ann?replace=true", files=build_form(clips), data={"prompt": prompts}).json()
    assert (profile["clips"], profile["prompts"]) == (len(clips), prompts)
    assert set(create_challenge(client, headers=headers)["prompts"]) <= set(prompts)
    assert len(client.get("/profiles/ann/check-ins").json()) == 1


def test_speech_with_signs_extends_a_profile_only_by_force(create_worker, clips_by_day):
    client, files = create_worker(), build_form(clips_by_day[2][:6])
    error = client.post("/profiles/ann?extend=true", files=files).json()
    assert (error["reason_code"], "force=true" in error["skipped"][0]["error"]) == ("signs", True)
    assert client.post("/profiles/ann?extend=true&force=true", files=files).status_code == 201
