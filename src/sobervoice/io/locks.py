"""An advisory lock for read-modify-write updates of a file, across threads and processes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sobervoice.io.digests import hash_values


@contextmanager
def lock_file(path: str | os.PathLike[str], *, timeout_s: float = 120.0) -> Iterator[None]:
    """Hold the exclusive lock for `path`, which need not exist. Links to one file share its lock.

    The lock is a hidden file in the same directory, and is deleted on release. It is not reentrant.

    Raises:
        TimeoutError: If another holder keeps the lock for more than `timeout_s` seconds.
        OSError: If the directory is not writable.
    """
    from filelock import FileLock, Timeout

    resolved_path = Path(os.path.realpath(path))
    lock_path = resolved_path.with_name(f".sobervoice-lock-{hash_values(resolved_path.name.casefold())[:16]}")
    try:
        lock = FileLock(lock_path).acquire(timeout=timeout_s)
    except Timeout:
        raise TimeoutError(f"{path} was locked by another update for {timeout_s:g} s; try again.") from None
    with lock:
        try:
            yield
        finally:
            # On Unix, filelock retries when it locks an unlinked inode. On Windows it deletes the file itself.
            with suppress(OSError):
                lock_path.unlink()
