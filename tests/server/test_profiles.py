import unicodedata
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from sobervoice import Profile
from sobervoice.errors import SobervoiceError
from sobervoice.io.locks import lock_file
from sobervoice.server.app import create_app
from sobervoice.server.limits import Limits, RequestError
from sobervoice.server.profiles import ProfileStore
from tests.server.payloads import build_form

CURLY_APOSTROPHE_NAME = "O\N{RIGHT SINGLE QUOTATION MARK}Brien"


@pytest.fixture
def profile_store(tmp_path):
    return ProfileStore(tmp_path / "profiles", Limits())


@pytest.mark.parametrize(
    "name", ["प्रिया", "สมศักดิ์", CURLY_APOSTROPHE_NAME, "Jörg 王", "مُحَمَّد", "علی\u200cمحمد", "Smith, J.", "𠮷" * 50]
)
def test_a_name_in_any_script_is_kept_as_it_is(profile_store, ann_profile, name):
    assert profile_store.update_profile(name, lambda _: ann_profile, extend=False).name == name
    assert profile_store.load_profile(f" {unicodedata.normalize('NFD', name)}  ") == ann_profile
    assert [summary.name for summary in profile_store.list_summaries()] == [name]


@pytest.mark.parametrize("name", ["", " ", "..", "../ann", "a/b", "a\\b", ".hidden", "a\0", "a\u202e", "<b>", "a" * 51])
def test_an_invalid_name_is_rejected(profile_store, ann_profile, name):
    with pytest.raises(SobervoiceError, match="Start the name"):
        profile_store.update_profile(name, lambda _: ann_profile, extend=True)


@pytest.mark.parametrize(
    ("stored_name", "requested_name"), [("Liv", "liv"), ("O'Brien", CURLY_APOSTROPHE_NAME), ("Strauß", "STRAUSS")]
)
def test_a_name_similar_to_a_stored_one_is_a_conflict(
    client, store_profiles, clips_by_day, stored_name, requested_name
):
    store_profiles(stored_name)
    response = client.post(f"/profiles/{quote(requested_name)}?extend=true", files=build_form(clips_by_day[1][:1]))
    assert (response.status_code, response.json()["existing"]) == (409, stored_name)
    assert [profile["name"] for profile in client.get("/profiles", params={"like": requested_name}).json()] == [
        stored_name
    ]
    assert repr(stored_name) in client.delete(f"/profiles/{quote(requested_name)}").json()["error"]


def test_names_that_earlier_servers_distinguished_stay_distinct(profile_store, store_profiles):
    names = ["Ann", "Ann ", "ann", "\N{ANGSTROM SIGN}sa"]
    store_profiles(*names)
    assert [profile_store.resolve_name(name) for name in names] == names


def test_only_one_of_several_concurrent_enrolments_gets_a_name(tmp_path, ann_profile):
    def create_profile(name):
        try:
            return ProfileStore(tmp_path, Limits()).update_profile(name, lambda _: ann_profile, extend=False).name
        except RequestError:
            return None

    with ThreadPoolExecutor(4) as pool:
        assert sum(map(bool, pool.map(create_profile, ["Liv", "liv", "Liv", "LIV"]))) == 1


def test_an_uncreatable_directory_prevents_startup(tmp_path):
    (tmp_path / "file").touch()
    for directory in (tmp_path / "file", tmp_path / "file/profiles"):
        with pytest.raises(SobervoiceError, match="another --profiles"):
            create_app(profiles=directory)


@pytest.mark.parametrize("method", ["POST", "DELETE"])
def test_a_change_waits_for_the_lock_that_the_command_takes(
    enrolled_client, clips_by_day, tmp_path, monkeypatch, method
):
    monkeypatch.setattr("sobervoice.server.profiles._LOCK_TIMEOUT_S", 0.05)
    request = {"method": method, "url": "/profiles/ann?extend=true", "content": clips_by_day[1][0].read_bytes()}
    with lock_file(tmp_path / "profiles/ann.profile.json"):
        assert enrolled_client.request(**request).status_code == 503
    assert enrolled_client.request(**request).is_success


def test_each_version_of_a_profile_is_parsed_once_by_all_workers(
    create_client, store_profiles, ann_profile, tmp_path, monkeypatch
):
    parsed_names, load_profile = [], Profile.load
    monkeypatch.setattr(Profile, "load", lambda path: parsed_names.append(path.name[:3]) or load_profile(path))
    store_profiles("ann", "bob")
    first_worker, second_worker = create_client(), create_client()
    expected = first_worker.get("/profiles").json()
    assert first_worker.get("/profiles").json() == second_worker.get("/profiles").json() == expected
    assert parsed_names == ["ann", "bob"]

    ann_profile.model_copy(update={"sittings": ann_profile.sittings * 2}).save(tmp_path / "profiles/bob.profile.json")
    for worker in (first_worker, second_worker):
        assert [profile["clips"] for profile in worker.get("/profiles").json()] == [
            ann_profile.clips,
            2 * ann_profile.clips,
        ]
    assert parsed_names == ["ann", "bob", "bob"]


def test_the_summary_index_is_private_hides_no_damage_and_keeps_no_deleted_name(
    create_client, store_profiles, tmp_path
):
    store_profiles("ann", "bob")
    client, index_path, profile_path = (
        create_client(),
        tmp_path / "profiles/.summaries",
        tmp_path / "profiles/ann.profile.json",
    )
    expected = client.get("/profiles").json()
    assert index_path.stat().st_mode & 0o777 == 0o600
    index_path.write_text("{")
    assert create_client().get("/profiles").json() == expected
    profile_path.write_text(profile_path.read_text().replace('"id": "1"', '"id": "12"'))
    assert "checksum" in client.get("/profiles").json()[0]["problem"]
    client.delete("/profiles/bob")
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b'"bob"' in path.read_bytes()]
