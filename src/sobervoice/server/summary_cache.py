"""A cache of profile summaries, so that each version of a profile's file is parsed at most once."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from sobervoice.errors import SobervoiceError
from sobervoice.io.files import write_atomically
from sobervoice.server.schemas import ProfileSummary

# The inode, size and modification time of a file, or None if it does not exist.
type FileVersion = tuple[int, int, int] | None


def get_file_version(path: Path) -> FileVersion:
    """Return a value that changes whenever the file at `path` is modified, replaced or deleted."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


class CacheEntry(NamedTuple):
    """The `summary` of one `version` of a profile's file."""

    version: FileVersion
    summary: ProfileSummary


_INDEX_ADAPTER = TypeAdapter(dict[str, CacheEntry])


class SummaryCache:
    """Keeps summaries in memory, and shares them between workers and restarts through the file `index_path`.

    The index is disposable: a missing, damaged or outdated entry is computed again from the profile.
    """

    def __init__(
        self, index_path: Path, get_path: Callable[[str], Path], summarize_profile: Callable[[str], ProfileSummary]
    ) -> None:
        self._index_path, self._get_path, self._summarize_profile = index_path, get_path, summarize_profile
        self._entries: dict[str, CacheEntry] = {}

    def get_entry(self, name: str, indexed_entry: CacheEntry | None = None) -> CacheEntry:
        """Return the current entry for the profile `name`: from memory, `indexed_entry` or the profile's file."""
        path = self._get_path(name)
        version = get_file_version(path)
        for entry in (self._entries.get(name), indexed_entry):
            if entry and entry.version == version:
                return entry
        entry = CacheEntry(version, self._summarize_profile(name))
        if get_file_version(path) != version:  # The file was replaced while it was being read.
            return self.get_entry(name)
        if not entry.summary.problem:  # A cause such as file permissions can be fixed without changing the version.
            self._entries[name] = entry
        return entry

    def list_summaries(self, names: Iterable[str]) -> list[ProfileSummary]:
        """Return the summaries of `names`, which must be all stored profiles, and update the index."""
        index = self._read_index()
        entries = {name: self.get_entry(name, index.get(name)) for name in names}
        new_index = {name: entry for name, entry in entries.items() if not entry.summary.problem}
        self._entries = new_index.copy()
        if new_index != index:
            with suppress(SobervoiceError), write_atomically(self._index_path) as staging_path:  # It may be read-only.
                staging_path.touch(mode=0o600)
                staging_path.write_bytes(_INDEX_ADAPTER.dump_json(new_index))
        return [entry.summary for entry in entries.values()]

    def store_summary(self, summary: ProfileSummary) -> None:
        """Cache the summary of a profile that was just saved. The caller must hold the profile's lock."""
        self._entries[summary.name] = CacheEntry(get_file_version(self._get_path(summary.name)), summary)

    def discard_summary(self, name: str) -> None:
        """Remove every record of the deleted profile `name`."""
        self._entries.pop(name, None)
        self._index_path.unlink(missing_ok=True)

    def _read_index(self) -> dict[str, CacheEntry]:
        try:
            return _INDEX_ADAPTER.validate_json(self._index_path.read_bytes())
        except OSError, ValidationError:
            return {}
