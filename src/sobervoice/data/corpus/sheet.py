"""Represent a table of any format as text columns, and enforce the size limits."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from math import isnan
from pathlib import Path

from sobervoice.data.corpus.vocabulary import HEADING_ALIASES, format_items, normalize_heading
from sobervoice.errors import CorpusError

MAX_ROWS = 5_000_000
MAX_COLUMNS = 1000
MAX_CELLS = 100_000_000
MAX_ROWS_ABOVE_HEADER = 50

type Row = tuple[int, Sequence[object]]  # the 1-based row number, as an editor shows it, and the cells
type Record = tuple[str, Mapping[str, object]]  # the source location, for messages, and the cells by heading


@dataclass(frozen=True)
class Sheet:
    """A table of text cells under normalized headings, independent of its file format.

    Attributes:
        source: The file or directory that error messages name.
        base_directory: The directory against which relative paths are resolved.
        row_locations: The file and row number of each row, for messages.
        columns: The cells of each column, by heading.
        files: The files that were read.
        duplicate_headings: The headings that occur more than once; reading such a column is an error.
        has_decimal_commas: Whether the file's delimiter implies decimal commas.
        has_percent_fractions: Whether a cell typed as 0.09% arrives as 0.0009.
        column_mapping: The heading that `--column` gives for each column name; "" ignores the column.
    """

    source: Path
    base_directory: Path
    row_locations: Sequence[str]
    columns: dict[str, list[str]]
    files: tuple[Path, ...] = ()
    duplicate_headings: frozenset[str] = frozenset()
    has_decimal_commas: bool = False
    has_percent_fractions: bool = False
    column_mapping: Mapping[str, str] = field(default_factory=dict)

    def with_column_mapping(self, headings: Mapping[str, str]) -> Sheet:
        """Return a copy in which each column name in `headings` refers to the given heading."""
        mapping = {name: normalize_heading(heading) for name, heading in headings.items()}
        for name, heading in headings.items():
            if heading and mapping[name] not in self.columns:
                raise CorpusError(
                    f"{self.source}: --column {name}: no heading {heading!r} among {self.formatted_headings}."
                )
        return replace(self, column_mapping={**self.column_mapping, **mapping})

    def with_cells(self, heading: str, cells: list[str]) -> Sheet:
        """Return a copy in which the column `heading` holds `cells`."""
        return replace(self, columns=self.columns | {heading: cells})

    def select_rows(self, indices: Sequence[int]) -> Sheet:
        """Return a copy that has only the rows at `indices`."""
        columns = {heading: [cells[index] for index in indices] for heading, cells in self.columns.items()}
        return replace(self, row_locations=[self.row_locations[index] for index in indices], columns=columns)

    @property
    def formatted_headings(self) -> str:
        """The first headings, formatted for a message."""
        return format_items((name[:40] for name in self.columns if name), 15)

    @property
    def unmapped_headings(self) -> list[str]:
        """The headings of the non-empty columns that `column_mapping` does not mention."""
        mapped = {*self.column_mapping, *self.column_mapping.values()}
        return [name for name, cells in self.columns.items() if name not in mapped and any(cells)]

    def find_heading(self, name: str) -> str | None:
        """Return the heading for the column `name`, or None if that column is absent, blank or ignored."""
        if name in self.column_mapping:
            return self.column_mapping[name] or None
        aliases = (name, *HEADING_ALIASES.get(name, ()))
        available = (alias for alias in aliases if alias in self.columns and alias not in self.column_mapping.values())
        return next((alias for alias in available if any(self.get_cells(alias))), None)

    def get_cells(self, heading: str) -> list[str]:
        """Return the cells under `heading`, which must be unique."""
        if heading in self.duplicate_headings:
            raise CorpusError(f"{self.source}: two columns are named {heading!r}; remove or rename one.")
        return self.columns[heading]

    def get_column(self, name: str) -> list[str]:
        """Return the cells of the column `name`, or blank cells if `find_heading` finds none."""
        heading = self.find_heading(name)
        return self.get_cells(heading) if heading else [""] * len(self.row_locations)

    def iter_records(self) -> Iterator[tuple[str, dict[str, str]]]:
        """Yield the source location and the cells by heading of each row."""
        for index, location in enumerate(self.row_locations):
            yield location, {name: cells[index] for name, cells in self.columns.items()}


class NoHeaderError(CorpusError):
    """The table has no header with a path column."""

    def __init__(self, source: object, top_rows: Iterable[Iterable[object]] = (), key: str | None = None) -> None:
        texts = ([text[:40] for text in map(format_cell, row) if text] for row in top_rows)
        widest: list[str] = max(texts, key=len, default=[])
        found_headings = f" among {format_items(widest, 15)}" if len(widest) > 1 else ""
        super().__init__(
            f"{source}: no header with a column {key or 'path'!r}{found_headings}; name the column of recordings with "
            "--column path=HEADING, or start with a row such as: path,speaker,label"
        )


class NoRowsError(CorpusError):
    """The table has a header but no rows."""


def is_header(cells: Iterable[object], key: str | None) -> bool:
    """Return whether `cells` include the heading `key`, or by default a heading for paths."""
    names = {normalize_heading(format_cell(cell)) for cell in cells if cell} - {""}
    if key:
        return normalize_heading(key) in names
    return "path" in names or (len(names) > 1 and not names.isdisjoint(HEADING_ALIASES["path"]))


def build_sheet_from_rows(file: Path, rows: Iterator[Row], *, is_grid: bool = False) -> Sheet:
    """Build a sheet from `rows`, which start with the header, skipping blank rows, comments and repeated headers.

    If `is_grid`, cells under no heading are ignored. Otherwise they indicate shifted values, and are an error.
    """
    header = [format_cell(cell) for cell in next(rows)[1]]
    indices = [index for index, cell in enumerate(header) if cell or not is_grid]
    header = [header[index] for index in indices]
    names = [normalize_heading(cell) for cell in header]
    if (column_count := sum(map(bool, names))) > MAX_COLUMNS:
        raise CorpusError(f"{file}: {column_count:,} columns exceed the limit of {MAX_COLUMNS:,}; remove unused ones.")
    locations: list[str] = []
    columns: list[list[str]] = [[] for _ in names]
    for number, row in rows:
        if is_grid:
            row = [row[index] if index < len(row) else None for index in indices]
        cells = list(map(format_cell, row))
        nonblank_cells = [cell for cell in cells if cell]
        if not nonblank_cells or cells == header or (len(nonblank_cells) == 1 and nonblank_cells[0].startswith("#")):
            continue
        if any(cells[len(names) :]):
            raise CorpusError(
                f"{file}, row {number}: {len(cells)} values under {len(names)} column names; "
                "put quotation marks around a value that holds the separator, such as a decimal comma."
            )
        locations.append(f"{file}, row {number}")
        check_table_size(file, len(locations), len(names))
        for column, cell in zip(columns, chain(cells, [""] * len(names)), strict=False):
            column.append(cell)
    if not locations:
        raise NoRowsError(f"{file}: has a header but no rows; add a row for each recording.")
    duplicates = frozenset(name for name, count in Counter(names).items() if count > 1)
    return Sheet(file, file.parent, locations, dict(zip(names, columns, strict=True)), (file,), duplicates)


def build_sheet_from_records(
    source: Path, base_directory: Path, records: Iterable[Record], files: Iterable[Path]
) -> Sheet:
    """Build a sheet with the union of the keys of `records`, which were read from `files`."""
    locations: list[str] = []
    columns: dict[str, list[str]] = {}
    for location, record in records:
        for name, cell in {normalize_heading(key): format_cell(value) for key, value in record.items()}.items():
            column = columns.setdefault(name, [])
            column += [*[""] * (len(locations) - len(column)), cell]
        locations.append(location)
        check_table_size(source, len(locations), len(columns))
    if not locations:
        raise CorpusError(f"{source}: lists no recordings; add a row for each.")
    for column in columns.values():
        column += [""] * (len(locations) - len(column))
    return Sheet(source, base_directory, locations, columns, tuple(files))


def format_cell(cell: object) -> str:
    """Return `cell` as stripped, NFC-normalized text; None and NaN become ""."""
    if isinstance(cell, float):  # spreadsheets store the speaker ID 7 as 7.0
        return "" if isnan(cell) else str(cell).removesuffix(".0")
    return "" if cell is None else unicodedata.normalize("NFC", str(cell)).strip()


def check_table_size(source: Path, row_count: int, column_count: int = 1) -> None:
    """Raise `CorpusError` if the table `source` has more than `MAX_ROWS` rows or `MAX_CELLS` cells."""
    if row_count > MAX_ROWS or row_count * column_count > MAX_CELLS:
        raise CorpusError(f"{source}: more than the limit of {MAX_ROWS:,} rows or {MAX_CELLS:,} cells; split it.")
