"""Store a study in a directory.

Audio is written first, then the record that refers to it, then the manifest. Each write is atomic, so a crash at any
point leaves a consistent study.
"""

import shutil
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from sobervoice.collector.manifest import PARTICIPANTS_DIRECTORY, Manifest, drop_erased_rows
from sobervoice.collector.private_files import write_private_file
from sobervoice.collector.protocol import StudyProtocol, read_consent, read_prompts
from sobervoice.collector.records import Participant, Sitting, Take, normalize_participant_code
from sobervoice.errors import SavedFileError, SobervoiceError
from sobervoice.io.files import PathLike
from sobervoice.server.limits import RequestError

_SETTINGS_FILE = "collect.json"
_RECORD_FILE = "participant.json"
_PENDING_ERASURE_DIRECTORY = ".erasing"
_SYSTEM_FILES = ("desktop.ini", "Thumbs.db")


class _Settings(BaseModel):
    """Hold the content of `collect.json`. The field names are its stored keys."""

    format: Literal[1] = 1
    protocol: StudyProtocol = StudyProtocol()


class StudyStore:
    """Read and change the records of a study that `open_study` has locked. All methods are thread-safe."""

    def __init__(self, directory: Path, protocol: StudyProtocol) -> None:
        """Use the study in `directory`, whose new participants get the texts of `protocol`."""
        self.directory = directory
        self.protocol = protocol
        self._manifest = Manifest(directory)
        self._lock = threading.RLock()
        self._manifest_error: str | None = None  # why the manifest is out of date

    def load_participants(self) -> list[Participant]:
        """Return every participant's record, sorted by code."""
        with self._lock:
            record_paths = sorted(self.directory.glob(f"{PARTICIPANTS_DIRECTORY}/*/{_RECORD_FILE}"))
            return [_read_participant(path) for path in record_paths]

    def load_participant(self, code: str) -> Participant:
        """Return the record of the participant `code`, or raise an error with HTTP status 404."""
        with self._lock:
            record_path = self._get_participant_directory(code) / _RECORD_FILE
            if not record_path.exists():
                raise RequestError(404, f"There is no participant {record_path.parent.name} in this study.")
            return _read_participant(record_path)

    def add_participant(self, participant: Participant) -> None:
        """Store a new `participant`, or raise an error with HTTP status 409 if their code is in use."""
        code = participant.code
        with self._lock:
            self._update_manifest()  # completes a pending erasure of this code before it is reused
            is_being_erased = (self.directory / _PENDING_ERASURE_DIRECTORY / code).exists()
            if is_being_erased or (self._get_participant_directory(code) / _RECORD_FILE).exists():
                raise RequestError(409, f"The code {code} is taken; choose another for a new participant.")
            self._save_participant(participant)

    @contextmanager
    def edit_participant(self, code: str) -> Iterator[Participant]:
        """Yield the record of `code`. If the block succeeds, store it and delete the audio of removed takes."""
        with self._lock:
            participant = self.load_participant(code)
            yield participant
            self._save_participant(participant)

    def get_audio_path(self, participant: Participant, sitting: Sitting, take: Take) -> Path:
        """Return the absolute path of the FLAC file of `take`."""
        return self._get_participant_directory(participant.code) / sitting.get_relative_path(take)

    def erase_participant(self, code: str) -> None:
        """Delete all data of the participant `code`.

        One rename removes them from the study. The deletion is completed by the next update, even after a crash.
        """
        with self._lock:
            code = self.load_participant(code).code
            pending_directory = self.directory / _PENDING_ERASURE_DIRECTORY
            pending_directory.mkdir(mode=0o700, exist_ok=True)
            self._get_participant_directory(code).rename(pending_directory / code)
            self._update_manifest()
            if self._manifest_error:
                raise RequestError(409, f"Erasing {code} is not finished. {self._manifest_error}")

    def check_manifest(self) -> list[str]:
        """Update the manifest if it is out of date, and return notices about it for the experimenter."""
        with self._lock:
            self._update_manifest()
            notices = [self._manifest_error] if self._manifest_error else []
            if edited_copies := self._manifest.list_edited_copies():
                notices.append(
                    f"Another program overwrote manifest.csv; that version is now {edited_copies[-1].name}, and is not "
                    "kept up to date. Correct readings on this page, and delete that file when it is no longer needed."
                )
            return notices

    def list_unmanaged_files(self) -> list[str]:
        """Return the names in the study directory that `collect` did not write. Erasure leaves them unchanged."""
        manifest_paths = (self._manifest.path, *self._manifest.list_edited_copies())
        managed_names = {_SETTINGS_FILE, PARTICIPANTS_DIRECTORY, *(path.name for path in manifest_paths)}
        return [name for name in _list_visible_names(self.directory) if name not in managed_names]

    def _get_participant_directory(self, code: str) -> Path:
        return self.directory / PARTICIPANTS_DIRECTORY / normalize_participant_code(code)

    def _save_participant(self, participant: Participant) -> None:
        record_path = self._get_participant_directory(participant.code) / _RECORD_FILE
        previous_paths = self._list_audio_paths(_read_participant(record_path)) if record_path.exists() else set()
        write_private_file(record_path, participant.model_dump_json(indent=2, exclude_computed_fields=True).encode())
        self._update_manifest()
        for audio_path in previous_paths - self._list_audio_paths(participant):
            audio_path.unlink(missing_ok=True)

    def _list_audio_paths(self, participant: Participant) -> set[Path]:
        return {
            self.get_audio_path(participant, sitting, take)
            for sitting in participant.sittings
            for take in sitting.takes
        }

    def _update_manifest(self) -> None:
        """Rewrite the manifest and complete pending erasures.

        Excel locks a file that it has open. That must not stop the recording, so a failure is stored, not raised.
        """
        participants = self.load_participants()
        try:
            self._manifest.write(participants)
            for erased_directory in self.directory.glob(f"{_PENDING_ERASURE_DIRECTORY}/*/"):
                for copy_path in self._manifest.list_edited_copies():
                    drop_erased_rows(copy_path, participants)
                shutil.rmtree(erased_directory)
        except (SobervoiceError, OSError) as error:
            self._manifest_error = (
                f"manifest.csv is not up to date ({error}). If a spreadsheet has it or a copy open, close that; "
                "then reload this page. No recording is lost."
            )
        else:
            self._manifest_error = None


@contextmanager
def open_study(
    directory: PathLike, *, prompts: PathLike | None = None, consent: PathLike | None = None
) -> Iterator[StudyStore]:
    """Create or resume the study in `directory`, and lock it against other processes.

    `prompts` and `consent` are text files that replace the stored texts. None keeps the stored text.
    """
    study_directory = Path(directory).resolve()
    new_prompts = read_prompts(prompts) if prompts else None
    new_consent = read_consent(consent) if consent else None
    settings_path = study_directory / _SETTINGS_FILE
    if not settings_path.exists():
        _create_study_directory(study_directory, [Path(path).resolve() for path in (prompts, consent) if path])
    try:
        lock = FileLock(study_directory / ".lock", mode=0o600, blocking=False).acquire()
    except Timeout as error:
        raise SobervoiceError(f"Another collect is recording into {directory}; use its page, or stop it.") from error
    with lock:
        settings = _read_model(_Settings, settings_path) if settings_path.exists() else _Settings()
        settings.protocol = StudyProtocol(
            prompts=new_prompts or settings.protocol.prompts, consent=new_consent or settings.protocol.consent
        )
        write_private_file(settings_path, settings.model_dump_json(indent=2).encode())
        yield StudyStore(study_directory, settings.protocol)


def _create_study_directory(directory: Path, allowed_paths: Sequence[Path]) -> None:
    """Create `directory` with mode 700. An existing one may hold only hidden files and `allowed_paths`."""
    advice = "give a new or empty directory"
    try:
        directory.mkdir(parents=True, exist_ok=True)
        if other_names := [name for name in _list_visible_names(directory) if directory / name not in allowed_paths]:
            raise SobervoiceError(f"{directory} holds other files, such as {other_names[0]}; {advice}.")
        directory.chmod(0o700)
    except OSError as error:
        raise SobervoiceError(f"Cannot record into {directory} ({error.strerror}); {advice}.") from error


def _list_visible_names(directory: Path) -> list[str]:
    names = sorted(path.name for path in directory.iterdir())
    return [name for name in names if not name.startswith(".") and name not in _SYSTEM_FILES]


def _read_participant(record_path: Path) -> Participant:
    participant = _read_model(Participant, record_path)
    if participant.code != record_path.parent.name:
        raise SavedFileError(
            f"{record_path.parent}: holds the record of {participant.code}; "
            "rename the directory to that code, or move it out of the study."
        )
    return participant


def _read_model[ModelT: BaseModel](model_class: type[ModelT], path: Path) -> ModelT:
    try:
        return model_class.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise SavedFileError(
            f"{path}: damaged, or from a newer sobervoice; restore it from a backup, or upgrade."
        ) from error
