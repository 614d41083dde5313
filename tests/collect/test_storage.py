"""Check that a study stays consistent through crashes, restarts and other programs' access to its files."""

from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest

import sobervoice
from sobervoice.collector.storage import open_study
from sobervoice.errors import SobervoiceError
from tests.collect.client import open_client


class SimulatedCrashError(Exception):
    pass


@contextmanager
def intercept_file_replacement(check_target):
    """Call `check_target(path)`, which may raise, before each atomic write replaces its target."""
    original_replace = Path.replace

    def replace_file(source, target):
        check_target(Path(target))
        return original_replace(source, target)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "replace", replace_file)
        yield


def deny_manifest_access(path):
    """Raise as Windows does while Excel has the manifest open."""
    if path.name == "manifest.csv":
        raise PermissionError(13, "Permission denied")


def test_a_manifest_saved_in_excel_is_renamed_and_erasure_covers_it(client):
    for code in ("P1", "P10", "Q77"):
        client.upload_take(client.start_sitting(code))
    manifest_path = client.directory / "manifest.csv"
    edited_content = manifest_path.read_text("utf-8-sig").replace(",", ";").replace("\n", ";tired\r\n").encode("cp1252")
    manifest_path.write_bytes(edited_content)
    (client.directory / "notes.xlsx").touch()
    assert "manifest-edited-1.csv" in client.get_notices()
    assert (client.directory / "manifest-edited-1.csv").read_bytes() == edited_content
    assert client.delete("/participants/Q77").json() == {"other_files": ["notes.xlsx"]}
    assert client.find_paths_mentioning("Q77") == []
    manifest_path.write_bytes(edited_content)  # Excel still had it open
    assert "manifest-edited-2.csv" in client.get_notices()
    assert client.find_paths_mentioning("Q77") == []
    client.delete("/participants/P1")
    assert [row["speaker"] for row in client.read_manifest()] == ["P10"]
    header, _, p10_row, _ = edited_content.splitlines()
    assert (client.directory / "manifest-edited-1.csv").read_bytes().splitlines() == [header, p10_row]
    assert len(client.list_audio_files()) == 1


def test_a_locked_manifest_blocks_no_take_and_erasure_completes_after_a_restart(tmp_path):
    (tmp_path / "prompts.txt").write_text("First.\n")
    with open_client(tmp_path, prompts=tmp_path / "prompts.txt") as client:
        client.upload_take(client.start_sitting("Q77"))
        with intercept_file_replacement(deny_manifest_access):
            assert client.upload_take(client.start_sitting("P01")).json()["accepted"]
            assert "not up to date" in client.get_notices()
            assert "not finished" in client.delete("/participants/Q77").json()["error"]
            assert client.add_participant("Q77").status_code == 409
    with open_client(tmp_path) as client:
        assert client.get_notices() == ""
        assert [row["speaker"] for row in client.read_manifest()] == ["P01"]
        assert client.find_paths_mentioning("Q77") == []


@pytest.mark.parametrize("failing_write_index", range(4))
def test_a_crash_at_any_write_of_a_take_loses_nothing(tmp_path, failing_write_index):
    write_indices = count()

    def simulate_crash(_path):
        if next(write_indices) >= failing_write_index:
            raise SimulatedCrashError

    study_directory = tmp_path / "study"
    (tmp_path / "prompts.txt").write_text("First.\nSecond.\n")
    with open_client(study_directory, prompts=tmp_path / "prompts.txt") as client:
        sitting_url = client.start_sitting("P01")
        client.upload_take(sitting_url)
        with intercept_file_replacement(simulate_crash), pytest.raises(SimulatedCrashError):
            client.upload_take(sitting_url, take_id="1" * 16, prompt=1)
    assert all((study_directory / row["path"]).exists() for row in client.read_manifest())
    with open_client(study_directory) as client:
        client.upload_take(sitting_url, take_id="1" * 16, prompt=1)
        assert (len(client.read_manifest()), len(client.list_audio_files()), client.get_notices()) == (2, 2, "")


def test_the_study_stores_its_texts_and_each_participant_keeps_their_prompts(tmp_path):
    for name in ("first", "second", "consent"):
        (tmp_path / name).write_text(name)
    text_paths_by_code = {
        "P1": {"prompts": tmp_path / "first", "consent": tmp_path / "consent"},
        "P2": {},
        "P3": {"prompts": tmp_path / "second"},
    }
    for code, text_paths in text_paths_by_code.items():
        with open_client(tmp_path / "study", **text_paths) as client:
            client.add_participant(code)
    with open_study(tmp_path / "study") as study:
        participants = study.load_participants()
    assert [participant.prompts[0].text for participant in participants] == ["first", "first", "second"]
    assert {participant.consent.text for participant in participants} == {"consent"}


def test_locked_foreign_and_damaged_directories_are_rejected(client, tmp_path):
    with pytest.raises(SobervoiceError, match="Another collect"):
        sobervoice.collect(client.directory, port=0)
    with pytest.raises(SobervoiceError, match="holds other files"):
        sobervoice.collect(tmp_path, port=0)
    with pytest.raises(SobervoiceError, match="Cannot record into"):
        sobervoice.collect(tmp_path / "prompts.txt", port=0)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["prompts.txt", "study"]
    client.add_participant("P01")
    (client.directory / "participants/P01/participant.json").write_text("{")
    assert "participant.json: damaged" in client.get("/study").json()["error"]
