"""Resolve the paths in a manifest, including paths that were written on another machine."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePath

from sobervoice.audio.discovery import AUDIO_SUFFIXES
from sobervoice.data.corpus.utterance import Utterance
from sobervoice.data.corpus.vocabulary import format_items, normalize_token
from sobervoice.errors import CorpusError

_ABSOLUTE_PATH = re.compile(r"([A-Za-z]:|~)?[/\\]")  # on POSIX or Windows
_TEXTGRID_SUFFIX = ".textgrid"
_MAX_LEVELS_UP = 3
_MAX_FAILED_SEARCHES = 50


class DirectoryIndex:
    """A cache of directory listings, for lookups that ignore case and Unicode normalization."""

    def __init__(self) -> None:
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def find_file(self, path: Path) -> Path | None:
        """Return the existing file that matches `path`, which may lack its audio suffix, or None."""
        if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises for an overlong name)
            return path
        resolved = Path(path.anchor)
        for part in path.parts[1:-1]:
            resolved /= part if os.path.isdir(resolved / part) else self._match_unique_name(resolved, part) or part  # noqa: PTH112
        resolved /= self._match_unique_name(resolved, path.name) or path.name
        return resolved if os.path.isfile(resolved) else None  # noqa: PTH113

    def list_subdirectories(self, directory: Path) -> list[Path]:
        """Return the visible subdirectories of `directory`."""
        return [directory / name for name in _list_names(directory) if os.path.isdir(directory / name)]  # noqa: PTH112

    def _match_unique_name(self, directory: Path, name: str) -> str | None:
        matches = self._get_listing(directory).get(_fold_name(name), [])
        return name if name in matches else matches[0] if len(matches) == 1 else None

    def _get_listing(self, directory: Path) -> dict[str, list[str]]:
        if directory not in self._listings:
            names = self._listings[directory] = defaultdict(list)
            for name in _list_names(directory):
                names[_fold_name(name)].append(name)
                if (path := PurePath(name)).suffix.lower() in AUDIO_SUFFIXES:
                    names[_fold_name(path.stem)].append(name)
        return self._listings[directory]


class PathResolver:
    """Resolve `raw_paths` against `directory`, and search nearby directories for those that do not exist."""

    def __init__(self, directory: Path, raw_paths: Sequence[str]) -> None:
        self._directory, self._index = directory, DirectoryIndex()
        self.relocations: dict[str, Path] = {}  # path prefix -> the directory that replaces it
        self._files = {raw_path: self._find_file(raw_path) for raw_path in dict.fromkeys(raw_paths)}
        relative_paths = [raw_path for raw_path in self._files if not _is_absolute(raw_path)]
        if not any(self._files[raw_path] for raw_path in relative_paths):
            self._find_relocations(relative_paths)
        # A file whose directory exists is missing, not relocated.
        unresolved = [raw_path for raw_path, path in self._files.items() if not path and _is_absolute(raw_path)]
        self._find_relocations([raw_path for raw_path in unresolved if not self._has_parent_directory(raw_path)])

    @property
    def has_existing_file(self) -> bool:
        """Whether any of the paths resolves to an existing file."""
        return any(self._files.values())

    def resolve_path(self, raw_path: str) -> Path:
        """Return the file for `raw_path`, or its expected location if it does not exist."""
        return self._files[raw_path] or self._get_expected_path(raw_path)

    def _has_parent_directory(self, raw_path: str) -> bool:
        return os.path.isdir(self._get_expected_path(raw_path).parent)  # noqa: PTH112

    def _find_file(self, raw_path: str) -> Path | None:
        exact_path = self._directory / raw_path
        return exact_path if os.path.isfile(exact_path) else self._index.find_file(self._get_expected_path(raw_path))  # noqa: PTH113

    def _get_expected_path(self, raw_path: str) -> Path:
        posix_path = _to_posix(raw_path)
        if (prefix := self._find_relocated_prefix(raw_path)) is not None:
            return self.relocations[prefix] / posix_path.removeprefix(prefix)
        return self._directory / os.path.expanduser(posix_path)  # noqa: PTH111 (Path.expanduser raises for "~nobody")

    def _find_relocated_prefix(self, raw_path: str) -> str | None:
        prefixes = (prefix for prefix in self.relocations if bool(prefix) == _is_absolute(raw_path))
        return next((prefix for prefix in prefixes if _to_posix(raw_path).startswith(prefix)), None)

    def _find_relocations(self, unresolved: list[str]) -> None:
        failure_count = 0
        for raw_path in unresolved:
            if failure_count < _MAX_FAILED_SEARCHES and self._find_relocated_prefix(raw_path) is None:
                relocation = next(self._iter_relocations(raw_path), None)
                self.relocations.update([relocation] if relocation else [])
                failure_count += relocation is None
        raw_paths_by_file = {path: raw_path for raw_path, path in self._files.items() if path}
        for raw_path in unresolved:
            path = self._files[raw_path] = self._find_file(raw_path)
            first_raw_path = raw_paths_by_file.setdefault(path, raw_path) if path else raw_path
            if (
                _is_absolute(raw_path)
                and _is_absolute(first_raw_path)
                and _fold_name(_to_posix(first_raw_path)) != _fold_name(_to_posix(raw_path))
            ):
                raise CorpusError(
                    f"{path} could be {first_raw_path} or {raw_path}; copy the recordings with their directories."
                )

    def _iter_relocations(self, raw_path: str) -> Iterator[tuple[str, Path]]:
        """Yield the (prefix, directory) pairs under which `raw_path` exists, shortest prefix first."""
        parts = _to_posix(raw_path).split("/")
        ancestors = [self._directory, *self._directory.parents[:_MAX_LEVELS_UP]]
        for prefix_length in range(1, len(parts)) if _is_absolute(raw_path) else [0]:
            prefix, remainder = "".join(f"{part}/" for part in parts[:prefix_length]), "/".join(parts[prefix_length:])
            if not parts[prefix_length]:
                continue
            matches = [directory for directory in ancestors if self._index.find_file(directory / remainder)][:1]
            directories = matches or [
                directory
                for directory in self._index.list_subdirectories(self._directory)
                if self._index.find_file(directory / remainder)
            ]
            if len(directories) > 1:
                names = format_items(directory.name for directory in directories)
                raise CorpusError(
                    f"{self._directory}: {remainder} exists in each of {names}; include its directory in the path."
                )
            yield from ((prefix, directory) for directory in directories)


def find_textgrids(utterances: Sequence[Utterance], base_directory: Path) -> list[Path | None]:
    """Return the TextGrid of each of `utterances`, or None.

    It is the file in the column `textgrid`, else one of the same name beside the recording, else one in a directory
    TextGrids near the recording or in `base_directory`.
    """
    index, stem_counts = DirectoryIndex(), Counter(path.stem for path in {utterance.path for utterance in utterances})

    @cache
    def list_textgrids(parent: Path) -> dict[str, Path]:
        return {
            _fold_name(name[: -len(_TEXTGRID_SUFFIX)]): parent / name
            for name in _list_names(parent)
            if name.lower().endswith(_TEXTGRID_SUFFIX)
        }

    @cache
    def list_nearby_textgrids(parent: Path) -> dict[str, Path]:
        directories = (
            ancestor / name
            for ancestor in (base_directory, parent.parent, parent)
            for name in _list_names(ancestor)
            if normalize_token(name) in ("textgrid", "textgrids")
        )
        return {name: file for directory in directories for name, file in list_textgrids(directory).items()}

    def find_textgrid(utterance: Utterance) -> Path | None:
        path, raw_path = utterance.path, _to_posix(utterance.columns.get("textgrid", ""))
        parent, stem = path.parent, _fold_name(path.stem)
        if raw_path.lower().endswith(_TEXTGRID_SUFFIX):
            if textgrid := index.find_file(base_directory / raw_path) or index.find_file(
                parent / PurePath(raw_path).name
            ):
                return textgrid
            raise CorpusError(
                f"{utterance.source_location}: {base_directory / raw_path} does not exist; correct the column textgrid."
            )
        if textgrid := list_textgrids(parent).get(stem) or list_textgrids(parent).get(_fold_name(path.name)):
            return textgrid
        textgrid = list_nearby_textgrids(parent).get(stem)
        return textgrid if textgrid and stem_counts[path.stem] == 1 else None

    return list(map(find_textgrid, utterances))


def _list_names(directory: Path) -> list[str]:
    """Return the sorted names in `directory` that are not hidden, or none if it cannot be listed."""
    with suppress(OSError, ValueError):
        return sorted(name for name in os.listdir(directory) if not name.startswith("."))  # noqa: PTH208 (much faster than Path.iterdir)
    return []


def _to_posix(raw_path: str) -> str:
    return raw_path.replace("\\", "/")


def _is_absolute(raw_path: str) -> bool:
    return bool(_ABSOLUTE_PATH.match(raw_path))


def _fold_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
