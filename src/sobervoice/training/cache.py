"""The feature cache: checksummed bytes under text keys, private to the user, with the oldest evicted first."""

import atexit
import os
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import diskcache
import xxhash
from filelock import FileLock

from sobervoice.errors import SobervoiceError
from sobervoice.io.files import get_cache_directory, get_private_cache_directory

_DEFAULT_SIZE_GB = 10.0
# These result codes are caused by the system, so a new database would not help.
_SYSTEM_ERRORS = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_PERM", "SQLITE_BUSY", "SQLITE_NOMEM")


class _BytesOnlyDisk(diskcache.Disk):  # type: ignore[misc]
    """Return only raw bytes: diskcache would unpickle an entry whose mode asks for it."""

    def fetch(self, mode: int, filename: str, value: object, read: bool) -> bytes | None:
        return value if mode == diskcache.core.MODE_RAW and isinstance(value, bytes) else None


class _Database:
    """This process's connection to the cache's SQLite database."""

    def __init__(self) -> None:
        size_gb = os.environ.get("SOBERVOICE_CACHE_GB") or _DEFAULT_SIZE_GB
        try:
            self._size_limit_bytes = float(size_gb) * 1e9
        except ValueError as error:
            raise SobervoiceError(
                f"SOBERVOICE_CACHE_GB={size_gb!r} is not a number of gigabytes, such as 10."
            ) from error
        self._store: diskcache.Cache | None = None
        self._inode: int | None = None

    def execute[Result](self, operation: Callable[[diskcache.Cache], Result]) -> Result:
        """Return `operation(store)`, after replacing the database with an empty one if it is corrupt."""
        try:
            try:
                return operation(self._store if self._store is not None else self._connect())
            except Exception as error:  # diskcache raises many types when its tables hold corrupt values.
                if isinstance(error, OSError | SobervoiceError) or getattr(error, "sqlite_errorname", "").startswith(
                    _SYSTEM_ERRORS
                ):
                    raise
                return operation(self._connect(corrupt_inode=self._inode))
        except (sqlite3.Error, OSError) as error:
            raise SobervoiceError(
                f"The cache in {get_cache_directory()} failed ({error}); free some space, delete that directory, "
                "or use --no-cache."
            ) from error

    def close(self) -> None:
        """Close this thread's connection."""
        if self._store is not None:
            self._store.close()
            self._store = None

    def _connect(self, corrupt_inode: int | None = None) -> diskcache.Cache:
        directory = get_private_cache_directory("features")
        path = directory / diskcache.core.DBNAME
        with FileLock(directory / "lock", mode=0o600):
            is_corrupt = path.exists() and path.stat().st_ino == corrupt_inode  # Another process may have replaced it.
            self.close()
            for file in directory.glob(f"{path.name}*"):
                with suppress(FileNotFoundError):  # SQLite deletes its log when the last connection closes.
                    file.unlink() if is_corrupt else file.chmod(0o600)
            path.touch(0o600)  # SQLite gives its log the permissions of the database.
            self._inode = path.stat().st_ino
            self._store = diskcache.Cache(
                directory,
                disk=_BytesOnlyDisk,
                size_limit=self._size_limit_bytes,
                disk_min_file_size=2**29,
                sqlite_mmap_size=0,
                sqlite_cache_size=512,
            )
        return self._store


_databases: defaultdict[str | None, _Database] = defaultdict(_Database)  # By the value of SOBERVOICE_CACHE.


@atexit.register
def close_cache() -> None:
    """Close the open databases. The next lookup opens its database again."""
    while _databases:
        _databases.popitem()[1].close()


def _execute[Result](operation: Callable[[diskcache.Cache], Result]) -> Result:
    return _databases[os.environ.get("SOBERVOICE_CACHE")].execute(operation)


def _compute_checksum(key: str, value: bytes) -> bytes:
    """Include the key, so that a corrupt index cannot return another entry's value."""
    return xxhash.xxh3_128_digest(value, seed=xxhash.xxh3_64_intdigest(key.encode(errors="surrogatepass")))


class CacheBatch:
    """One task's use of the cache. Its new entries are written together, since a write locks out other processes."""

    def __init__(self) -> None:
        self._new_entries: dict[str, bytes] = {}

    def get_or_compute(self, identity: str, key: str, compute: Callable[[], bytes]) -> bytes:
        """Return the bytes cached for the audio `identity` and the feature `key`, or else the result of `compute`."""
        entry_key = f"{identity}/{key}"
        value, checksum = _execute(lambda store: store.get(entry_key, tag=True, retry=True))
        if value is None or checksum != _compute_checksum(entry_key, value):
            value = self._new_entries[entry_key] = compute()
        return bytes(value)

    def commit(self) -> None:
        """Write the new entries in one transaction."""

        def write_entries(store: diskcache.Cache) -> None:
            with store.transact(retry=True):
                for key, value in self._new_entries.items():
                    store.set(key, value, tag=_compute_checksum(key, value))

        if self._new_entries:
            _execute(write_entries)


@contextmanager
def open_cache_batch() -> Iterator[CacheBatch]:
    """Yield a batch of cache lookups, and commit it if the block succeeds."""
    batch = CacheBatch()
    yield batch
    batch.commit()
