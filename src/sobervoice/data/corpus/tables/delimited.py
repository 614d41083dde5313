"""Read CSV and TSV, in which quotation marks may be quoting or literal text."""

import csv
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePath
from typing import NamedTuple

from sobervoice.audio.discovery import AUDIO_SUFFIXES
from sobervoice.data.corpus.sheet import (
    MAX_ROWS_ABOVE_HEADER,
    NoHeaderError,
    Row,
    Sheet,
    build_sheet_from_rows,
    check_table_size,
    is_header,
)
from sobervoice.data.corpus.tables.text import read_lines
from sobervoice.errors import CorpusError

_DELIMITERS = ",;\t|"


class Dialect(NamedTuple):
    """The delimiter of a text table, and its header row as that delimiter splits it."""

    delimiter: str
    header_index: int
    headings: list[str]


def detect_dialect(lines: Sequence[str], accepts_header: Callable[[list[str]], bool] = bool) -> Dialect | None:
    """Return the dialect that gives the widest row of `lines` for which `accepts_header` is true, if there is one.

    The widest row is chosen because a title such as "Audio, spring 2024" also parses as a header. `csv.Sniffer` is
    misled by such titles and by decimal commas.
    """
    candidates = []
    for index, line in enumerate(lines[:MAX_ROWS_ABOVE_HEADER]):
        for delimiter in _DELIMITERS:
            with suppress(csv.Error):
                if accepts_header(headings := next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))):
                    candidates.append(Dialect(delimiter, index, headings))
    return max(candidates, key=lambda dialect: len(dialect.headings), default=None)


def read_delimited(file: Path, key: str | None) -> Sheet:
    """Read `file` from the header row that has the heading `key` (by default, a path column)."""
    lines = read_lines(file)
    dialect = detect_dialect(lines, lambda headings: is_header(headings, key))
    if dialect is None:
        widest = detect_dialect(lines)
        raise NoHeaderError(file, [widest.headings] if widest else [], key)
    check_table_size(file, len(lines) - lines.count("\n") - dialect.header_index - 1, len(dialect.headings))
    return replace(
        build_sheet_from_rows(file, _iter_rows(file, lines, dialect)), has_decimal_commas=dialect.delimiter == ";"
    )


def _iter_rows(file: Path, lines: list[str], dialect: Dialect) -> Iterator[Row]:
    index = dialect.header_index
    while index < len(lines):
        cells, line_count = lines[index].split(dialect.delimiter), 1
        if '"' in lines[index]:
            if quoted_row := _parse_quoted_row(lines, index, dialect):
                cells, line_count = quoted_row
            elif len(cells) == len(dialect.headings):
                cells = [_strip_quotes(cell.strip()) for cell in cells]
            else:
                raise CorpusError(f"{file}, row {index + 1}: a quotation mark is not closed; close or remove it.")
        yield index + 1, cells
        index += line_count


def _parse_quoted_row(lines: list[str], start_index: int, dialect: Dialect) -> tuple[list[str], int] | None:
    """Return the row's cells and line count, or None if reading its marks as quoting would merge cells or rows."""
    delimiter, width = dialect.delimiter, len(dialect.headings)
    remaining_lines = (lines[index] for index in range(start_index, len(lines)))
    reader = csv.reader(remaining_lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        cells = next(reader)
    except csv.Error:
        return None
    split_lines = [line.split(delimiter) for line in lines[start_index : start_index + reader.line_num] if line.strip()]
    has_full_rows = all(len(row) == width for row in split_lines)
    if has_full_rows and (len(split_lines) > 1 or (delimiter == "\t" and len(cells) < width)):
        return None
    audio_indices = [{index for index, cell in enumerate(row) if is_audio_name(cell)} for row in split_lines]
    return None if any(audio_indices[0] & indices for indices in audio_indices[1:]) else (cells, reader.line_num)


def is_audio_name(cell: str) -> bool:
    """Return whether `cell` ends in the suffix of an audio format."""
    return PurePath(cell.strip()).suffix.lower() in AUDIO_SUFFIXES


def _strip_quotes(cell: str) -> str:
    return cell[1:-1] if cell.count('"') == 2 and cell[0] == cell[-1] == '"' else cell
