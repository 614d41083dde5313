"""The SQLite database of open challenges and past check-ins. It holds no audio."""

import json
import secrets
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from sobervoice.server.limits import RequestError

_DAY_S = 24 * 3600
_BUSY_TIMEOUT_S = 30
_MAX_OPEN_CHALLENGES = 20  # For each profile. A new one replaces the oldest.
_SCHEMA = """
PRAGMA foreign_keys = ON;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS challenges (id TEXT PRIMARY KEY, name TEXT, created TEXT, expiry_time REAL, prompts TEXT);
CREATE TABLE IF NOT EXISTS check_ins (id INTEGER PRIMARY KEY, name TEXT, created TEXT, time REAL, reading TEXT);
CREATE TABLE IF NOT EXISTS signatures (check_in INTEGER REFERENCES check_ins ON DELETE CASCADE, signature BLOB);
CREATE INDEX IF NOT EXISTS check_ins_by_profile ON check_ins (name, time);
CREATE INDEX IF NOT EXISTS check_ins_by_time ON check_ins (time);
CREATE INDEX IF NOT EXISTS signatures_by_check_in ON signatures (check_in);
"""


class ProfileKey(NamedTuple):
    """Identifies a profile. Its `created` time distinguishes it from an earlier one with the same `name`."""

    name: str
    created: str | None


class CheckInHistory:
    """Stores challenges, and check-ins for `retention_days`, in the file `path`, which several processes may share.

    The file is created by the first challenge. Deleted rows are overwritten with zeros.
    """

    def __init__(self, path: Path, retention_days: float) -> None:
        self._path, self._retention_s = path, retention_days * _DAY_S

    def add_challenge(self, key: ProfileKey, prompts: Sequence[str], expiry_time: float) -> str:
        """Store a challenge that expires at the Unix time `expiry_time`, and return its ID."""
        challenge_id = secrets.token_hex(16)
        with self._open_transaction() as database:
            row = (challenge_id, *key, expiry_time, json.dumps(prompts))
            database.execute("INSERT INTO challenges VALUES (?, ?, ?, ?, ?)", row)
            database.execute(
                "DELETE FROM challenges WHERE id IN "
                "(SELECT id FROM challenges WHERE name = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
                (key.name, _MAX_OPEN_CHALLENGES),
            )
        return challenge_id

    def get_prompts(self, key: ProfileKey, challenge_id: str) -> list[str]:
        """Return the prompts of an open challenge, or raise a 410."""
        query = "SELECT prompts FROM challenges WHERE name = ? AND created = ? AND id = ? AND expiry_time > ?"
        if not (rows := self._select_column(query, *key, challenge_id, time.time())):
            raise RequestError(410, "This challenge is unknown, expired or already used; request a new one.")
        prompts: list[str] = json.loads(rows[0])
        return prompts

    def delete_challenge(self, challenge_id: str) -> None:
        """Close the challenge `challenge_id`."""
        with self._open_transaction() as database:
            database.execute("DELETE FROM challenges WHERE id = ?", (challenge_id,))

    def add_check_in(self, key: ProfileKey, reading_json: str, signatures: Sequence[bytes]) -> None:
        """Store a check-in's reading and the replay `signatures` of its recordings."""
        if not self._retention_s:
            return
        with self._open_transaction() as database:
            row = (*key, time.time(), reading_json)
            row_id = database.execute("INSERT INTO check_ins VALUES (NULL, ?, ?, ?, ?)", row).lastrowid
            database.executemany("INSERT INTO signatures VALUES (?, ?)", [(row_id, value) for value in signatures])

    def list_readings(self, key: ProfileKey) -> list[str]:
        """Return the JSON of each retained reading, newest first."""
        return self._select_check_ins("reading FROM check_ins", key, self._retention_s)

    def list_signatures(self, key: ProfileKey) -> list[bytes]:
        """Return the replay signatures of all retained check-ins."""
        return self._select_check_ins(
            "signature FROM check_ins JOIN signatures ON check_in = id", key, self._retention_s
        )

    def count_recent_check_ins(self, key: ProfileKey) -> int:
        """Return the number of check-ins in the last 24 hours."""
        return len(self._select_check_ins("id FROM check_ins", key, _DAY_S))

    def delete_profile(self, name: str) -> None:
        """Delete every challenge and check-in of any profile named `name`."""
        if self._path.exists():
            with self._open_transaction() as database:
                database.execute("DELETE FROM challenges WHERE name = ?", (name,))
                database.execute("DELETE FROM check_ins WHERE name = ?", (name,))

    def delete_expired(self) -> None:
        """Delete expired challenges, and check-ins older than the retention period."""
        if self._path.exists():
            with self._open_transaction() as database:
                database.execute("DELETE FROM challenges WHERE expiry_time <= ?", (time.time(),))
                database.execute("DELETE FROM check_ins WHERE time <= ?", (time.time() - self._retention_s,))

    def _select_check_ins(self, source: str, key: ProfileKey, max_age_s: float) -> list[Any]:
        query = f"SELECT {source} WHERE name = ? AND created = ? AND time > ? ORDER BY id DESC"
        return self._select_column(query, *key, time.time() - max_age_s)

    def _select_column(self, query: str, *parameters: object) -> list[Any]:
        if not self._path.exists():
            return []
        with self._open_transaction() as database:
            return [value for (value,) in database.execute(query, parameters)]

    @contextmanager
    def _open_transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with suppress(FileExistsError):  # SQLite gives its journal the same mode.
                self._path.touch(mode=0o600, exist_ok=False)
            with closing(sqlite3.connect(self._path, timeout=_BUSY_TIMEOUT_S)) as database, database:
                database.executescript(_SCHEMA)
                yield database
        except (sqlite3.Error, OSError) as error:
            cause = getattr(error, "strerror", error)  # An OSError's full text would disclose the path.
            raise RequestError(
                507, f"The server cannot use its check-in database {self._path.name} ({cause})."
            ) from error
