"""Find the recordings in a directory."""

import os
from dataclasses import dataclass
from pathlib import Path

from sobervoice.audio.decoding.containers import HEAD_BYTES, identify_container, is_text
from sobervoice.audio.decoding.ffmpeg import NoAudioTrackError
from sobervoice.audio.decoding.file import open_audio_file
from sobervoice.errors import AudioError

# A file with one of these suffixes is always listed, so that a broken one is reported. Others are judged by content.
AUDIO_SUFFIXES = frozenset(
    {".3gp", ".aac", ".aif", ".aifc", ".aiff", ".amr", ".au", ".caf", ".flac", ".m4a", ".mka", ".mp3", ".mp4"}
    | {".oga", ".ogg", ".opus", ".sph", ".w64", ".wav", ".webm", ".wma"}
)
_MAX_LISTED_PATHS = 5


@dataclass(frozen=True)
class AudioDirectoryScan:
    """Hold the sorted paths under `directory`, without hidden files such as the `._` files of macOS."""

    directory: Path
    recordings: tuple[Path, ...]
    other_files: tuple[Path, ...]  # These hold no audio, such as tables and transcripts.
    skipped_paths: tuple[tuple[Path, str], ...]  # Each other file, and each unusable link or directory, with a reason.

    @property
    def note(self) -> str | None:
        """A sentence that names the skipped paths, with text files last, or None if there are none."""
        if not self.skipped_paths:
            return None
        ranked = sorted(self.skipped_paths, key=lambda skipped: skipped[1] == "text")
        listed = (f"{path.relative_to(self.directory)} ({reason})" for path, reason in ranked[:_MAX_LISTED_PATHS])
        remainder = f" and {len(ranked) - _MAX_LISTED_PATHS} more" if len(ranked) > _MAX_LISTED_PATHS else ""
        return f"Left out of {self.directory}: {', '.join(listed)}{remainder}."


def scan_audio_directory(directory: Path) -> AudioDirectoryScan:
    """Classify every file under `directory`. Symbolic links are followed, and each directory is visited once."""
    recordings, other_files, skipped_paths = [], [], []
    visited: dict[str, Path] = {}
    directories, links = [directory], list[Path]()
    while directories or links:
        # Links come last, so that a directory is listed under its real name if that is within `directory`.
        current = directories.pop() if directories else links.pop(0)
        if (first_visit := visited.setdefault(os.path.realpath(current), current)) is not current:
            skipped_paths.append((current, f"the same folder as {first_visit}"))
            continue
        try:
            entries = sorted(os.scandir(current), key=lambda entry: entry.name)
        except OSError as error:
            skipped_paths.append((current, str(error.strerror)))
            continue
        for entry in entries:
            path = current / entry.name
            if entry.name.startswith((".", "__MACOSX")):
                continue
            try:
                if entry.is_dir():
                    (links if entry.is_symlink() else directories).append(path)
                elif not entry.is_file():
                    skipped_paths.append((path, "a broken link" if entry.is_symlink() else "not a plain file"))
                elif reason := _find_skip_reason(path):
                    other_files.append(path)
                    skipped_paths.append((path, reason))
                else:
                    recordings.append(path)
            except OSError as error:
                skipped_paths.append((path, str(error.strerror)))
    return AudioDirectoryScan(
        directory, tuple(sorted(recordings)), tuple(sorted(other_files)), tuple(sorted(skipped_paths))
    )


def list_audio_files(directory: Path) -> list[Path]:
    """Return the sorted paths of the recordings under `directory`."""
    return list(scan_audio_directory(directory).recordings)


def _find_skip_reason(path: Path) -> str | None:
    """Return why the file at `path` is not a recording, or None if it is one, even a damaged one."""
    if path.suffix.lower() in AUDIO_SUFFIXES:
        return None
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if is_text(head):
        return "text"
    try:
        with open_audio_file(path, path.name) as audio_file:
            audio_file.read_sample_rate_hz()
    except AudioError as error:
        if isinstance(error.__cause__, NoAudioTrackError):
            return "no audio track"
        if not identify_container(head):
            return "not audio in a known format"
    return None
