"""Recording days, and concurrent updates of one profile."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import date, datetime, timedelta

import pytest
from typer.testing import CliRunner

import sobervoice
from sobervoice import Detector, Profile, SobervoiceError
from sobervoice.cli import app
from sobervoice.detection.recording_days import resolve_recording_days
from sobervoice.io.locks import lock_file


@pytest.fixture(scope="module")
def two_day_profile(voice01):
    return sobervoice.enrol(voice01[1][:6], day=["2026-03-01"] * 3 + [date(2026, 3, 2)] * 3, verify_speaker=False)


def test_stated_days_give_the_same_profile_as_modification_times(two_day_profile, voice01, tmp_path):
    for index, path in enumerate(voice01[1][:6]):
        timestamp = datetime(2026, 3, 1 + index // 3, 12).timestamp()
        os.utime(shutil.copy(path, tmp_path), (timestamp, timestamp))
    dated_by_files = sobervoice.enrol(tmp_path, verify_speaker=False)
    assert [sitting.day for sitting in dated_by_files.sittings] == ["2026-03-01", "2026-03-02"]
    detector = Detector.of(None, verify_speaker=False)
    readings = [detector.detect(voice01[3][0], profile=profile) for profile in (two_day_profile, dated_by_files)]
    assert readings[0] == readings[1]


def test_one_day_applies_to_all_recordings_and_arrays_default_to_today():
    assert resolve_recording_days(datetime(2026, 3, 1, 23, 59), [None, "a.wav"]) == ["2026-03-01"] * 2
    assert resolve_recording_days([None, " 2026-03-01"], [None, None]) == [date.today().isoformat(), "2026-03-01"]


@pytest.mark.parametrize(
    ("day", "message"),
    [
        ("01/03/2026", "YYYY-MM-DD"),
        ("2026-02-30", "YYYY-MM-DD"),
        (3, "YYYY-MM-DD"),
        (date.today() + timedelta(days=3), "future"),
        (["2026-03-01"] * 2, "2 values for 3 recordings"),
    ],
)
def test_an_invalid_day_is_refused(day, message):
    with pytest.raises(SobervoiceError, match=message):
        resolve_recording_days(day, [None] * 3)


def test_the_command_takes_and_shows_the_day(voice01, tmp_path):
    arguments = ["enrol", *map(str, voice01[1][:5]), "--out", str(tmp_path / "me.json"), "--no-verify-speaker"]
    assert "Sitting 1: 2026-03-01, 5 clips" in CliRunner().invoke(app, [*arguments, "--day", "2026-03-01"]).output


def test_concurrent_additions_are_all_kept(two_day_profile, voice01, tmp_path):
    two_day_profile.save(path := tmp_path / "me.json")
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(lambda clip: sobervoice.enrol(clip, path, add=True, verify_speaker=False), voice01[2][:4]))
    assert Profile.load(path).clips == two_day_profile.clips + 4
    assert list(tmp_path.iterdir()) == [path]


def test_a_sitting_that_is_removed_during_an_addition_stays_removed(two_day_profile, voice01, tmp_path):
    two_day_profile.save(path := tmp_path / "me.json")
    with ThreadPoolExecutor(2) as executor:
        with lock_file(path):
            addition = executor.submit(sobervoice.enrol, voice01[2][0], path, add=True, verify_speaker=False)
            removal = executor.submit(CliRunner().invoke, app, ["profile", str(path), "--remove", "1"])
            assert not wait([addition, removal], timeout=0.3).done
        assert addition.result()
        assert removal.result().exit_code == 0
    assert [sitting.id for sitting in Profile.load(path).sittings] == ["2", "3"]


def test_a_link_shares_the_lock_and_a_timeout_names_the_file(tmp_path):
    (tmp_path / "link.json").symlink_to(tmp_path / "me.json")
    with (
        lock_file(tmp_path / "me.json"),
        ThreadPoolExecutor(1) as executor,
        pytest.raises(TimeoutError, match=r"link\.json was locked"),
    ):
        executor.submit(lock_file(tmp_path / "link.json", timeout_s=0).__enter__).result()
