"""Read JSON Lines, or a JSON array, with one object per row."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from sobervoice.data.corpus.sheet import NoHeaderError, Sheet, build_sheet_from_records, is_header
from sobervoice.data.corpus.tables.text import read_lines
from sobervoice.errors import CorpusError

_OBJECT_BOUNDARY = re.compile(rb"\}[\s,\0]+\{")  # between consecutive lines or array elements


def read_json_lines(file: Path, key: str | None) -> Sheet:
    """Read `file` as a sheet, which must have the column `key` (by default, a path column)."""
    records = ((location, flatten_record(record)) for location, record in iter_json_objects(file))
    sheet = build_sheet_from_records(file, file.parent, records, [file])
    if not is_header(sheet.columns, key):
        raise NoHeaderError(file, [sheet.columns], key)
    return sheet


def iter_json_objects(file: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the source location and the value of each top-level object in `file`."""
    lines = read_lines(file, lambda chunk: len(_OBJECT_BOUNDARY.findall(chunk)))
    if next(filter(None, map(str.strip, lines)), "").startswith("["):
        values = ((f"item {number}", value) for number, value in enumerate(_parse_json(file, "".join(lines), 1), 1))
    else:
        values = (
            (f"row {number}", _parse_json(file, line, number)) for number, line in enumerate(lines, 1) if line.strip()
        )
    for position, value in values:
        if not isinstance(value, dict):
            raise CorpusError(
                f'{file}, {position}: not an object; write each row like {{"path": "1.wav", "speaker": "ann"}}.'
            )
        yield f"{file}, {position}", value


def flatten_record(record: Mapping[str, Any]) -> dict[str, Any]:
    """Return the scalars of `record` and of its child objects: `{"audio": {"path": ...}}` gives `audio_path`."""
    nested = {
        f"{name}_{member}": value
        for name, child in record.items()
        if isinstance(child, dict)
        for member, value in child.items()
        if not isinstance(value, dict | list)
    }
    return nested | {name: value for name, value in record.items() if not isinstance(value, dict | list)}


def _parse_json(file: Path, text: str, first_row_number: int) -> Any:
    try:
        return json.loads(text.rstrip())
    except (ValueError, RecursionError) as error:
        row_number = first_row_number + getattr(error, "lineno", 1) - 1
        raise CorpusError(f"{file}, row {row_number}: not JSON; write one whole object on each line.") from error
