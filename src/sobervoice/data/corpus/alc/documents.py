"""Read the tables, challenge lists and annotations of an ALC copy, which are found by file name at any depth."""

import json
import re
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from sobervoice.data.corpus.alc.names import STEM_PATTERN
from sobervoice.data.corpus.vocabulary import MISSING_MARKERS

CHALLENGE_LISTS = {"train": "TRAIN.TBL", "dev": "D1.TBL", "test": "TEST.TBL", "enrol": "D2.TBL"}
SESSION_TABLE = "SESSEXT.TBL"
SPEAKER_TABLE = "SPEAEXT.TBL"

type Fields = dict[str, str]
"""Values by lower-case field name. A missing value has no key."""

_MAX_TABLE_BYTES = 2**24
_REJECTED = re.compile(r"^ACO:\s*(false|spont)", re.MULTILINE | re.IGNORECASE)


@dataclass(frozen=True)
class ListEntry:
    """One line of a challenge list: the file stem, its split, and its label if the list gives one."""

    stem: str
    split: str
    over_limit: bool | None


class AlcMetadata:
    """The metadata files of one copy, with the names of those that are missing or damaged."""

    def __init__(self, files: Sequence[Path]) -> None:
        """Index `files` by name, and read the session table, the speaker table and the challenge lists."""
        self.damaged_files: set[str] = set()
        self._files = {path.name.upper(): path for path in reversed(files)}
        self._archives = [path for path in files if re.fullmatch(r".*docu.*\.zip", path.name, re.IGNORECASE)]
        self.missing_files: list[str] = []
        self.sessions = self._read_table(SESSION_TABLE, "ses")
        self.speakers = self._read_table(SPEAKER_TABLE, "scd")
        self.list_entries: dict[str, ListEntry] = {}  # Keyed by the ten-digit utterance id.
        for split, name in CHALLENGE_LISTS.items():
            for line in self._read_lines(name):
                if stem := STEM_PATTERN.search(line):
                    label_fields = line[stem.end() :].upper().split()[1:2]
                    over_limit = {"A": True, "N": False}.get("".join(label_fields))
                    self.list_entries[stem[1]] = ListEntry(stem[0].lower(), split, over_limit)

    def read_annotation(self, stem: str) -> Fields:
        """Return the utterance-level fields in the annotation of `stem`; empty if it is missing, blank or damaged."""
        name = f"{stem}_annot.json"
        text = self._read_text(name)
        try:
            levels = json.loads(text)["levels"] if text else []
            items = levels[0]["items"] if levels else []
            return _normalize_fields([(label["name"], label["value"]) for label in items[0]["labels"]] if items else [])
        except ValueError, LookupError, TypeError, RecursionError:
            self.damaged_files.add(name)
            return {}

    def is_rejected(self, stem: str) -> bool:
        """Return whether the header of the .par file of `stem` marks the take as rejected."""
        return bool(_REJECTED.search(self._read_text(f"{stem}.par").partition("LBD:")[0]))

    def _read_table(self, name: str, key: str) -> dict[int, Fields]:
        header, *rows = [line.split("\t") for line in self._read_lines(name)] or [[]]
        records = [_normalize_fields(list(zip(header, row, strict=False))) for row in rows]
        numbered = [(re.search(r"\d{1,9}", record.get(key, "")), record) for record in records]
        table = {int(number[0]): record for number, record in numbered if number}
        if header and not table:
            self.damaged_files.add(name)
        return table

    def _read_lines(self, name: str) -> list[str]:
        lines = [
            line
            for line in re.split(r"[\r\n]", self._read_text(name) or self._read_archived_text(name))
            if line.strip()
        ]
        if not lines:
            self.missing_files.append(name)
        return lines

    def _read_text(self, name: str) -> str:
        try:
            path = self._files.get(name.upper())
            return _decode_text(path.read_bytes()) if path else ""
        except OSError:
            self.damaged_files.add(name)
            return ""

    def _read_archived_text(self, name: str) -> str:
        for path in self._archives:
            try:
                with zipfile.ZipFile(path) as archive:
                    for member in archive.infolist():
                        if PureWindowsPath(member.filename).name.upper() == name:
                            with archive.open(member) as content:
                                return _decode_text(content.read(_MAX_TABLE_BYTES))
            except OSError, zipfile.BadZipFile, zlib.error, RuntimeError:
                self.damaged_files.add(path.name)
        return ""


def _decode_text(content: bytes) -> str:
    """Decode `content` leniently: every field that is used is ASCII, and comments may be in any encoding."""
    return content.decode("utf-8-sig", "replace")


def _normalize_fields(pairs: Sequence[tuple[object, object]]) -> Fields:
    texts = {str(name).strip().lower(): str(value).strip() for name, value in pairs if value is not None}
    return {name: text for name, text in texts.items() if text.casefold() not in MISSING_MARKERS}
