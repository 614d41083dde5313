"""Regenerate `manifest.csv` from the participants' records. The records are the source of truth."""

import csv
import hashlib
import io
import re
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

from sobervoice.collector.private_files import write_private_file
from sobervoice.collector.records import Participant
from sobervoice.data.corpus.alcohol import UNITS

PARTICIPANTS_DIRECTORY = "participants"

_CODE_IN_PATH = re.compile(PARTICIPANTS_DIRECTORY.encode() + rb"[/\\]([\w-]+)[/\\]")
_LEADING_COLUMNS = ("path", "speaker", "session", "prompt", "time")
_TRAILING_COLUMNS = ("reading_time", "kind", "style", "language", "sex", "age", "microphone", "note")


class Manifest:
    """Write a study's manifest without losing edits that another program saved to it."""

    def __init__(self, study_directory: Path) -> None:
        """Use the manifest in `study_directory`."""
        self.path = study_directory / "manifest.csv"
        self._digests_path = study_directory / ".manifest.sha256"  # of the last two versions that we wrote

    def list_edited_copies(self) -> list[Path]:
        """Return the paths of the versions that other programs saved, sorted by name."""
        return sorted(self.path.parent.glob("manifest-edited-*.csv"))

    def write(self, participants: Sequence[Participant]) -> None:
        """Write the rows of `participants`. An externally edited file is first renamed to `manifest-edited-N.csv`."""
        old_content = self.path.read_bytes() if self.path.exists() else b""
        new_content = _encode_manifest(participants)
        if old_content == new_content:
            return
        known_digests = self._digests_path.read_text().split() if self._digests_path.exists() else []
        if old_content and _compute_digest(old_content) not in known_digests:
            candidate_paths = (self.path.with_stem(f"manifest-edited-{number}") for number in count(1))
            copy_path = self.path.rename(next(path for path in candidate_paths if not path.exists()))
            drop_erased_rows(copy_path, participants)  # the editor may have opened the file before an erasure
            old_content = b""
        # Both digests are stored, because a crash between the two writes leaves the old version.
        digests = f"{_compute_digest(old_content)}\n{_compute_digest(new_content)}\n"
        write_private_file(self._digests_path, digests.encode())
        write_private_file(self.path, new_content)


def drop_erased_rows(copy_path: Path, participants: Sequence[Participant]) -> None:
    """Remove the lines of `copy_path` whose audio path names someone who is not among `participants`.

    Lines are matched as bytes, because a spreadsheet may have saved them with any delimiter and code page.
    """
    codes = {participant.code.encode() for participant in participants}
    lines = copy_path.read_bytes().splitlines(keepends=True)
    write_private_file(copy_path, b"".join(line for line in lines if codes.issuperset(_CODE_IN_PATH.findall(line))))


def _encode_manifest(participants: Sequence[Participant]) -> bytes:
    rows = [row for participant in participants for row in _build_rows(participant)]
    unit_columns = [unit for unit in UNITS if any(unit in row for row in rows)]
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, [*_LEADING_COLUMNS, *unit_columns, *_TRAILING_COLUMNS])
    writer.writeheader()
    writer.writerows(rows)
    return buffer.getvalue().encode("utf-8-sig")  # without the byte order mark, Excel assumes a legacy code page


def _build_rows(participant: Participant) -> Iterator[dict[str, object]]:
    for sitting in participant.sittings:
        for prompt_index, take_id in sorted(sitting.selected_take_ids.items()):
            take, prompt = sitting.get_take(take_id), participant.prompts[prompt_index]
            yield {
                "path": f"{PARTICIPANTS_DIRECTORY}/{participant.code}/{sitting.get_relative_path(take)}",
                "speaker": participant.code,
                "session": f"{participant.code}-{sitting.name}",
                "prompt": _escape_cell(prompt.text),
                "time": take.time.isoformat(),
                sitting.reading.unit: f"{sitting.reading.value:g}",
                "reading_time": sitting.reading.time.isoformat(),
                "kind": prompt.kind,
                "style": "spontaneous" if prompt.kind == "question" else "read",
                "language": participant.language,
                **participant.traits.model_dump(),
                "microphone": _escape_cell(take.microphone),
                "note": _escape_cell(sitting.note),
            }


def _escape_cell(text: str) -> str:
    """Return `text` as one line that a spreadsheet does not parse as a formula, a number or a date."""
    # In locales where Excel's delimiter is the semicolon, each one starts a new cell, even inside quotes.
    parts = " ".join(text.split()).split(";")
    return ";".join(part if part.strip()[:1].isalpha() or not part else f"'{part}" for part in parts)


def _compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
