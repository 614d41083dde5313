import sqlite3
import sys
from contextlib import closing

import diskcache
import pytest

from sobervoice.errors import SobervoiceError
from sobervoice.training import cache

VALUES = {f"key{index}": bytes([index]) * 3000 for index in range(1, 30)}


@pytest.fixture
def database_path(tmp_path, monkeypatch):
    monkeypatch.setenv("SOBERVOICE_CACHE", str(tmp_path))
    return tmp_path / "features" / "cache.db"


def run_task():
    """Look up every value as a new process would, check it, and return the keys that had to be computed."""
    computed_keys = []
    try:
        with cache.open_cache_batch() as batch:
            for key, expected in VALUES.items():
                assert (
                    batch.get_or_compute("audio", key, lambda key=key: computed_keys.append(key) or VALUES[key])
                    == expected
                )
    finally:
        cache.close_cache()
    return computed_keys


def execute_sql(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


@pytest.mark.parametrize(
    "assignment",
    [
        "value = zeroblob(3000)",
        "value = 10000000000000",
        "tag = NULL",
        "mode = 4",
        "(value, tag) = (SELECT value, tag FROM Cache WHERE key = 'audio/key1')",
    ],
)
def test_a_corrupt_entry_is_computed_again(database_path, assignment):
    assert run_task() == list(VALUES)
    execute_sql(database_path, f"UPDATE Cache SET {assignment} WHERE key = 'audio/key7'")
    assert run_task() == ["key7"]
    assert run_task() == []


@pytest.mark.parametrize("fill", [b"\0", b"\xa5"])
@pytest.mark.parametrize("offset", [0, 3000, 4096, 12_288, 20_480, 24_576, 60_000])
def test_a_corrupt_database_gives_correct_values_and_is_repaired(database_path, offset, fill):
    run_task()
    with database_path.open("r+b") as file:
        file.seek(offset)
        file.write(fill * 4096)
    run_task()
    run_task()  # Entries that were read before the corruption was found are lost with the database.
    assert run_task() == []


def test_corrupt_settings_are_repaired(database_path):
    run_task()
    execute_sql(database_path, "UPDATE Settings SET value = 'garbage' WHERE key = 'eviction_policy'")
    assert run_task() == list(VALUES)
    assert run_task() == []


def test_a_full_disk_is_reported_and_keeps_the_database(database_path, monkeypatch):
    run_task()
    error = sqlite3.OperationalError("database or disk is full")
    error.sqlite_errorname = "SQLITE_FULL"

    def fail(*_, **__):
        raise error

    with monkeypatch.context() as patch, pytest.raises(SobervoiceError, match=r"disk is full.*--no-cache"):
        patch.setattr(diskcache.Cache, "get", fail)
        run_task()
    assert run_task() == []


@pytest.mark.skipif(sys.platform == "win32", reason="needs Unix permissions")
@pytest.mark.parametrize("already_exists", [False, True])
def test_only_the_owner_can_read_the_cache(database_path, tmp_path, already_exists):
    tmp_path.chmod(0o755)
    if already_exists:
        diskcache.Cache(database_path.parent).close()
        database_path.parent.chmod(0o755)
        database_path.chmod(0o644)
    with cache.open_cache_batch() as batch:
        batch.get_or_compute("audio", "key", lambda: b"value")
    assert {path.stat().st_mode & 0o077 for path in tmp_path.rglob("*")} == {0}
    assert tmp_path.stat().st_mode & 0o777 == 0o755
    cache.close_cache()
