"""Locate the cache directory, and write files atomically through temporary directories."""

import os
import secrets
import shutil
import socket
import stat
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import platformdirs

from sobervoice.errors import SobervoiceError
from sobervoice.io.digests import hash_values

PathLike = str | os.PathLike[str]

_STAGING_PREFIX = ".sobervoice-"
_OTHER_HOST_EXPIRY_S = 7 * 24 * 3600  # A network file system may not show one host's locks to another.


def get_cache_directory() -> Path:
    """Create and return the directory for recomputable data. `SOBERVOICE_CACHE` overrides the default."""
    is_configured = bool(os.environ.get("SOBERVOICE_CACHE"))
    directory = _get_preferred_cache_directory()
    with suppress(OSError):
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        if is_configured or os.access(directory, os.W_OK):
            return directory
    if not is_configured and (fallback_directory := _create_fallback_cache_directory()):
        return fallback_directory
    raise SobervoiceError(f"Cannot write the cache {directory}; set SOBERVOICE_CACHE to a writable directory.")


def get_private_cache_directory(name: str) -> Path:
    """Return the cache's subdirectory `name`, which only this user can access, whatever its earlier permissions."""
    directory = get_cache_directory() / name
    with report_write_errors(directory):
        directory.mkdir(mode=0o700, exist_ok=True)
        directory.chmod(0o700)
    return directory


def find_cached_path(name: str) -> Path:
    """Return the cache path of `name`: in the preferred directory if it is there, even read-only, else writable."""
    preferred_path = _get_preferred_cache_directory() / name
    return preferred_path if os.access(preferred_path, os.R_OK) else get_cache_directory() / name


def _get_preferred_cache_directory() -> Path:
    return Path(os.environ.get("SOBERVOICE_CACHE") or platformdirs.user_cache_dir("sobervoice")).absolute()


def _create_fallback_cache_directory() -> Path | None:
    """Return a temporary directory that only this user can write, since machine code is loaded from the cache."""
    user_id = os.geteuid() if sys.platform != "win32" else 0  # On Windows, each user has their own.
    with suppress(OSError):
        directory = Path(tempfile.gettempdir(), f"sobervoice-cache-{user_id}")
        directory.mkdir(mode=0o700, exist_ok=True)
        status = directory.lstat()
        is_private = status.st_uid == user_id and stat.S_ISDIR(status.st_mode) and not status.st_mode & 0o077
        if is_private or sys.platform == "win32":
            return directory
    return None


def create_scratch_directory() -> AbstractContextManager[Path]:
    """Return a context manager for a private temporary directory. It is in the cache, since /tmp is often in RAM."""
    return _create_locked_directory(get_cache_directory(), "scratch-", 0o700)


@contextmanager
def create_staging_directory(parent: Path, target: PathLike, mode: int = 0o777) -> Iterator[Path]:
    """Yield a temporary directory in `parent`, with permissions `mode`, in which to prepare `target`."""
    with report_write_errors(target):
        parent.mkdir(parents=True, exist_ok=True)
        with _create_locked_directory(parent, _STAGING_PREFIX, mode) as directory:
            yield directory


@contextmanager
def write_atomically(target: PathLike, *, durable: bool = False, directory_mode: int = 0o777) -> Iterator[Path]:
    """Yield a staging path at which to write a file, which replaces `target` only if the block succeeds.

    A path that the user names with `--out` goes through `sobervoice.io.outputs` instead.

    Args:
        target: The file to create or replace. A symbolic link is followed.
        durable: Flush the file to disk, so that it survives a power failure.
        directory_mode: The permissions of the staging directory, before the umask.
    """
    final_path = Path(os.path.realpath(target))
    with create_staging_directory(final_path.parent, target, directory_mode) as directory:
        staging_path = directory / final_path.name
        yield staging_path
        if durable:
            flush_to_disk(staging_path)
        staging_path.replace(final_path)
        if durable:
            with suppress(OSError):  # Not every system can flush a directory.
                flush_to_disk(final_path.parent)


def flush_to_disk(path: Path) -> None:
    """Call `fsync` on the file or directory at `path`."""
    descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def report_write_errors(target: PathLike) -> Iterator[None]:
    """Convert an `OSError` in the block to a one-line `SobervoiceError` that names `target`."""
    try:
        yield
    except OSError as error:
        raise SobervoiceError(
            f"Cannot write {target}: {error.strerror or error}. Check the path, its permissions and free space."
        ) from error


@contextmanager
def _create_locked_directory(parent: Path, prefix: str, mode: int) -> Iterator[Path]:
    """Yield a temporary directory that is locked while in use, and remove those that killed processes left."""
    from filelock import FileLock

    host_prefix = f"{prefix}{hash_values(socket.gethostname())[:8]}-"
    for lock_path in parent.glob(f"{prefix}{'[0-9a-f]' * 8}-{'[0-9a-f]' * 16}.lock"):
        with suppress(OSError):  # The directory is in use, or belongs to another user.
            if lock_path.name.startswith(host_prefix) or time.time() - lock_path.stat().st_mtime > _OTHER_HOST_EXPIRY_S:
                with FileLock(lock_path, timeout=0):
                    shutil.rmtree(lock_path.with_suffix(""))
                lock_path.unlink()
    directory = parent / f"{host_prefix}{secrets.token_hex(8)}"
    lock_path = directory.with_suffix(".lock")
    try:
        with FileLock(lock_path, thread_local=False):
            directory.mkdir(mode)
            try:
                yield directory
            finally:
                shutil.rmtree(directory, ignore_errors=True)
    finally:
        with suppress(OSError):
            lock_path.unlink()
