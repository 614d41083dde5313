"""Write a command's `--out`. A command replaces only what the same command wrote, and never an input.

A command calls `check_target` before its long work, and then writes through a method that checks again.
"""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from sobervoice.errors import SobervoiceError
from sobervoice.io.digests import hash_file
from sobervoice.io.files import PathLike, create_staging_directory, flush_to_disk, report_write_errors, write_atomically

RECORD_FILENAME = ".sobervoice.json"

type InputPaths = Iterable[PathLike | None]
type _Record = dict[str, dict[str, str]]  # For each command, the digest of each file that it wrote in the directory.


def read_file_prefix(path: Path, byte_count: int = 4096) -> bytes:
    """Return the first `byte_count` bytes of the file at `path`, or no bytes if it cannot be read."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(byte_count)
    return b""


@dataclass(frozen=True)
class FileOutput:
    """The single file that a command writes.

    Attributes:
        command: The command's name, for messages.
        is_own_file: Returns whether the command wrote an existing file, judging by its content.
        mode: The file's permissions, before the umask. Only an output without per-person data should pass 0o666.
    """

    command: str
    is_own_file: Callable[[Path], bool]
    mode: int = 0o600

    def check_target(self, out: PathLike, inputs: InputPaths = ()) -> None:
        """Raise `SobervoiceError` if `out` is not writable, is one of `inputs`, or is someone else's file."""
        path = Path(os.path.realpath(out))
        with report_write_errors(out):
            _require_writable_directory(path.parent, out)
            if not _path_exists(path):
                return
            if not path.is_file():
                raise SobervoiceError(f"{out} is a directory or a device; give --out the name of a file.")
            _reject_inputs([Path(out)], inputs)
            if path.stat().st_size and not self.is_own_file(path):
                raise _create_overwrite_error(out, self.command)

    @contextmanager
    def stage_file(self, out: PathLike) -> Iterator[Path]:
        """Yield an empty staging file, which replaces `out` if the block succeeds."""
        self.check_target(out)
        with write_atomically(out, durable=True, directory_mode=_get_directory_mode(self.mode)) as staging_path:
            staging_path.touch(self.mode)
            yield staging_path
            self.check_target(out)
            _restrict_permissions(staging_path, self.mode, Path(out))


@dataclass(frozen=True)
class DirectoryOutput:
    """The files that a command writes in a directory. The directory's record file says which files those are.

    Attributes:
        command: The command's name, which is its key in the record.
        file_patterns: A relative path or glob for every file that the command may write, such as "figures/*.svg".
        overwrite_patterns: Globs of files that nobody edits, so that a changed one is corrupt and may be replaced.
        mode: Each file's permissions, as in `FileOutput`. New directories get the matching permissions.
    """

    command: str
    file_patterns: tuple[str, ...]
    overwrite_patterns: tuple[str, ...] = ()
    mode: int = 0o600

    def check_target(self, out: PathLike, inputs: InputPaths = ()) -> None:
        """Raise `SobervoiceError` if `out` is not writable, or one of `inputs` or the user's files would be lost."""
        directory = Path(out)
        with report_write_errors(out):
            _require_writable_directory(Path(os.path.realpath(out)), out)
            own_names = self._list_own_files(directory, _read_record(directory))
            matching_paths = (path for pattern in self.file_patterns for path in directory.glob(pattern))
            existing_names = {path.relative_to(directory).as_posix() for path in matching_paths}
            _reject_inputs([directory / name for name in sorted(own_names | existing_names)], inputs)
            self._require_absent(directory, existing_names - own_names)
            for pattern in self.file_patterns:
                _require_writable_directory((directory / pattern).parent, out)

    @contextmanager
    def stage_files(self, out: PathLike) -> Iterator[Path]:
        """Yield an empty staging directory, whose files replace the previous run's in `out` if the block succeeds."""
        self.check_target(out)
        directory, directory_mode = Path(os.path.realpath(out)), _get_directory_mode(self.mode)
        with report_write_errors(out):
            directory.mkdir(directory_mode, parents=True, exist_ok=True)
        with create_staging_directory(directory, out, directory_mode) as staging_directory, ExitStack() as rollback:
            new_directory, backup_directory = staging_directory / "new", staging_directory / "old"
            new_directory.mkdir()
            yield new_directory
            new_paths = filter(Path.is_file, sorted(new_directory.rglob("*")))
            new_digests = {path.relative_to(new_directory).as_posix(): hash_file(path) for path in new_paths}
            record = _read_record(directory)
            own_names = self._list_own_files(directory, record)
            self._require_absent(Path(out), new_digests.keys() - own_names)
            record_text = json.dumps(record | {self.command: new_digests}, indent=1)
            (new_directory / RECORD_FILENAME).write_text(record_text, encoding="utf-8")
            for name in [RECORD_FILENAME, *new_digests]:
                _restrict_permissions(new_directory / name, self.mode, directory / name)
                flush_to_disk(new_directory / name)
            # In this order, the record describes whatever a kill between two moves leaves in the directory.
            for name in [*own_names, *([RECORD_FILENAME] if record else [])]:
                _move_file(directory / name, backup_directory / name, directory_mode, rollback)
            for name in [RECORD_FILENAME, *new_digests]:
                _move_file(new_directory / name, directory / name, directory_mode, rollback)
            rollback.pop_all()
        for subdirectory in {(directory / name).parent for name in own_names} - {directory}:
            with suppress(OSError):  # It is not empty.
                subdirectory.rmdir()

    def write_files(self, out: PathLike, contents: Mapping[str, bytes]) -> None:
        """Replace the previous run's files in `out` with `contents`, which maps relative paths to bytes."""
        with self.stage_files(out) as staging_directory:
            for name, content in contents.items():
                (staging_directory / name).parent.mkdir(parents=True, exist_ok=True)
                (staging_directory / name).write_bytes(content)

    def _list_own_files(self, directory: Path, record: _Record) -> set[str]:
        """Return the names of the files that this command wrote, except those that the user has since edited."""
        return {
            name
            for name, digest in record.get(self.command, {}).items()
            if not Path(name).anchor and ".." not in Path(name).parts and (directory / name).is_file()
            if any(map(Path(name).match, self.overwrite_patterns)) or digest == hash_file(directory / name)
        }

    def _require_absent(self, directory: Path, names: Iterable[str]) -> None:
        for name in sorted(names):
            if os.path.lexists(directory / name):
                raise _create_overwrite_error(directory / name, self.command)


def _read_record(directory: Path) -> _Record:
    try:
        record = json.loads((directory / RECORD_FILENAME).read_bytes())
        return {command: dict(digests) for command, digests in record.items()}
    except FileNotFoundError, ValueError, TypeError, AttributeError:
        return {}


def _create_overwrite_error(path: PathLike, command: str) -> SobervoiceError:
    return SobervoiceError(
        f"{path} would be replaced, but `sobervoice {command}` did not write it, or it was changed since; "
        "move it away or choose another --out."
    )


def _path_exists(path: Path) -> bool:
    """Return whether `path` exists. Unlike `Path.exists`, raise `OSError` for a symbolic link loop."""
    with suppress(FileNotFoundError, NotADirectoryError):
        return bool(path.stat())
    return False


def _require_writable_directory(directory: Path, out: PathLike) -> None:
    ancestor = next(filter(_path_exists, (directory, *directory.absolute().parents)))
    if not ancestor.is_dir() or not os.access(ancestor, os.W_OK):
        raise SobervoiceError(f"Cannot write {out}: {ancestor} is a file or read-only; choose another --out.")


def _reject_inputs(replaced_paths: list[Path], inputs: InputPaths) -> None:
    """Compare files by device and inode, so that no link or other spelling of a path hides an input."""
    paths_by_id = {file_id: path for path in replaced_paths if (file_id := _get_file_id(path))}
    for input_path in filter(None, inputs) if paths_by_id else ():
        if path := paths_by_id.get(_get_file_id(input_path)):
            raise SobervoiceError(f"{path} is also an input and would be replaced; choose another --out.")


def _get_file_id(path: PathLike) -> tuple[int, ...]:
    with suppress(OSError, ValueError):
        status = Path(path).stat()
        return status.st_dev, status.st_ino
    return ()


def _get_directory_mode(file_mode: int) -> int:
    """Add search permission wherever `file_mode` has read permission."""
    return file_mode | (file_mode & 0o444) >> 2


def _restrict_permissions(path: Path, mode: int, replaced_path: Path) -> None:
    """Limit the permissions of `path` to `mode`, and to those that other users have on the file that it replaces."""
    with suppress(OSError):
        mode &= replaced_path.stat().st_mode | 0o700
    with suppress(OSError):  # The file system may have no permissions.
        path.chmod(path.stat().st_mode & mode)


def _move_file(source: Path, target: Path, directory_mode: int, rollback: ExitStack) -> None:
    target.parent.mkdir(directory_mode, parents=True, exist_ok=True)
    source.replace(target)
    rollback.callback(target.replace, source)
