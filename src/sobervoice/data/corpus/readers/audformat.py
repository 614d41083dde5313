"""Read an audformat database: db.yaml, and its tables as Parquet or CSV.

audformat's own loader is not used, since it unpickles any .pkl file that lies beside a table.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from sobervoice.data.corpus.alcohol import find_alcohol_columns
from sobervoice.data.corpus.builder import build_corpus, find_label_heading
from sobervoice.data.corpus.codebooks import (
    Codebook,
    decode_column,
    normalize_code,
    parse_yaml,
    select_present_columns,
)
from sobervoice.data.corpus.readers.records import build_corpus_from_records
from sobervoice.data.corpus.request import ReadRequest
from sobervoice.data.corpus.sheet import NoRowsError, Record, Sheet, format_cell
from sobervoice.data.corpus.spans import read_spans
from sobervoice.data.corpus.tables.read import read_sheet
from sobervoice.data.corpus.tables.text import read_lines
from sobervoice.data.corpus.utterance import Corpus, Span
from sobervoice.data.corpus.vocabulary import (
    SPLIT_SPELLINGS,
    STATE_SPELLINGS,
    TEXT_TRAITS,
    normalize_heading,
    normalize_token,
)
from sobervoice.errors import CorpusError

type _SegmentKey = tuple[str, Span]
type _Attributes = dict[str, dict[str, str]]
"""What a scheme declares for its labels: the value for each code, by attribute name."""

_WHOLE_FILE = (0.0, None)
_INDEX_COLUMNS = ("file", "start", "end")
_TABLE_SUFFIXES = (".parquet", ".csv")
_CATEGORICAL_COLUMNS = ("label", "split", *TEXT_TRAITS)
_NAME_ATTRIBUTES = ("name", "label", "meaning", "state", "class", "value")
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def read(path: Path, request: ReadRequest) -> Corpus | None:
    """Return the corpus of a database's directory, header or single table; None if `path` is none of these."""
    is_table = path.suffix in _TABLE_SUFFIXES and path.is_file()
    if is_table:
        header_file = path.with_name(f"{path.name.partition('.')[0]}.yaml")
    else:
        header_file = path if path.suffix.lower() == ".yaml" else path / "db.yaml"
    if not header_file.is_file() or (is_table and "." not in path.stem):
        return None
    database = _Database(header_file, parse_yaml("".join(read_lines(header_file)), header_file), request)
    try:
        if is_table:
            sheet = database.read_single_table(path)
            return build_corpus(sheet, request) if sheet else None
        sheets = [sheet for name in database.header["tables"] if (sheet := database.read_table(name))]
    except (KeyError, TypeError, AttributeError, StopIteration, RecursionError) as error:
        raise CorpusError(f"{header_file}: not an audformat header with tables; save the database again.") from error
    records = _join_tables(sheets, _select_utterance_tables(sheets, request))
    return build_corpus_from_records(path, records, request, files=[header_file, *database.table_files])


@dataclass
class _Database:
    """Reads the tables that `header` declares, applies their schemes, and collects their paths in `table_files`."""

    header_file: Path
    header: Mapping[str, Any]
    request: ReadRequest
    table_files: list[Path] = field(default_factory=list)

    def read_table(self, name: str) -> Sheet | None:
        """Return a table with its split and span columns, or None if it is empty."""
        table, sheet = self.header["tables"][name], self._read_stored_table(name, "file")
        if sheet is None:
            return None
        span_columns = {"start_s": "start", "end_s": "end"} if table.get("type") == "segmented" else {}
        for heading in (*span_columns.values(), *table.get("columns", {})):
            if normalize_heading(heading) not in sheet.columns:
                raise CorpusError(
                    f"{sheet.source}: lacks the column {heading!r} of {self.header_file.name}; save both again."
                )
        if split := SPLIT_SPELLINGS.get(self.header.get("splits", {}).get(table.get("split_id"), {}).get("type")):
            sheet = _add_column(sheet, "split", [split] * len(sheet.row_locations))
        return replace(self._apply_schemes(sheet, table), column_mapping=span_columns or {"start_s": "", "end_s": ""})

    def read_single_table(self, file: Path) -> Sheet | None:
        """Return `file` as a manifest with its schemes applied, or None if the header does not declare it."""
        table = self.header.get("tables", {}).get(file.stem.partition(".")[2])
        if table is None:
            return None
        sheet = self._apply_schemes(read_sheet(file, self.request.path_heading), table)
        return replace(sheet, files=(*sheet.files, self.header_file, *self.table_files))

    def _read_stored_table(self, name: str, index_heading: str) -> Sheet | None:
        candidates = [self.header_file.with_suffix(f".{name}{suffix}") for suffix in _TABLE_SUFFIXES]
        file = next(filter(Path.is_file, candidates), None)
        if file is None:
            raise CorpusError(
                f"{candidates[0]} is missing, and pickled tables are not opened; save the database as Parquet or CSV."
            )
        self.table_files.append(file)
        try:
            return read_sheet(file, index_heading)
        except NoRowsError:
            return None

    def _apply_schemes(self, sheet: Sheet, table: Mapping[str, Any], visited: tuple[str, ...] = ()) -> Sheet:
        """Decode categorical columns, and add a column for each attribute of a label, such as a speaker's age."""
        mapped = select_present_columns(sheet, self.request)
        categorical_headings = {mapped.find_heading(name) for name in _CATEGORICAL_COLUMNS}
        for declared_heading, column in table.get("columns", {}).items():
            heading = normalize_heading(declared_heading)
            labels = self.header.get("schemes", {}).get(column.get("scheme_id"), {}).get("labels")
            attributes = self._read_attributes(heading, labels, visited)
            if not attributes:
                continue
            codes = list(map(normalize_code, sheet.columns[heading]))
            if heading in categorical_headings and (codebook := _select_codebook(heading, attributes)):
                sheet = decode_column(sheet, heading, codebook, self.request)
            for name, values in attributes.items():
                sheet = _add_column(sheet, name, [values.get(code, "") for code in codes])
        return sheet

    def _read_attributes(self, heading: str, labels: object, visited: tuple[str, ...]) -> _Attributes:
        """Return the attributes in a scheme's `labels`: a mapping, or the name of a misc table not yet `visited`."""
        if isinstance(labels, str) and labels not in visited:
            misc_table = self.header["misc_tables"][labels]
            index_heading = next(iter(misc_table["levels"]))
            sheet = self._read_stored_table(labels, index_heading)
            rows = self._apply_schemes(sheet, misc_table, (*visited, labels)).iter_records() if sheet else ()
            labels = {record[normalize_heading(index_heading)]: record for _, record in rows}
        attributes: _Attributes = {}
        for code, meaning in labels.items() if isinstance(labels, dict) else ():
            for name, value in meaning.items() if isinstance(meaning, dict) else [(f"{heading} meaning", meaning)]:
                if not isinstance(value, dict | list):
                    attributes.setdefault(normalize_heading(str(name)), {})[normalize_code(code)] = format_cell(value)
        return attributes


def _select_codebook(heading: str, attributes: _Attributes) -> Codebook | None:
    """Return the attribute that names the codes of the column `heading`, or None if the codes are names already."""
    codes = {code for values in attributes.values() for code in values}
    complete = {name: values for name, values in attributes.items() if sum(map(bool, values.values())) == len(codes)}
    for name, values in complete.items():
        if all(map(_is_state_name, values.values())):
            return values
        if _is_state_name(name) and all(value.casefold() in _BOOLEANS for value in values.values()):  # {drunk: true}
            means_sober = STATE_SPELLINGS[normalize_token(name)] == "sober"
            return {
                code: "sober" if _BOOLEANS[value.casefold()] == means_sober else "intoxicated"
                for code, value in values.items()
            }
    if not all(map(_is_opaque_code, codes)):
        return None
    textual = {name: values for name, values in attributes.items() if not all(map(_is_number, values.values()))}
    for name in (f"{heading}_meaning", heading, *_NAME_ATTRIBUTES, *textual):
        if any(textual.get(name, {}).values()):
            return {code: textual[name].get(code) or f"code {code}" for code in codes}
    return None


def _is_number(text: str) -> bool:
    return text.lstrip("-").replace(".", "", 1).isdecimal()


def _is_opaque_code(code: str) -> bool:
    return _is_number(code) or code.casefold() in (*_BOOLEANS, "positive", "negative")


def _is_state_name(text: str) -> bool:
    return normalize_token(text) in STATE_SPELLINGS and not _is_opaque_code(text)


def _add_column(sheet: Sheet, heading: str, cells: list[str]) -> Sheet:
    return sheet if heading in sheet.columns else replace(sheet, columns={**sheet.columns, heading: cells})


def _select_utterance_tables(sheets: list[Sheet], request: ReadRequest) -> list[Sheet]:
    """Return the tables whose rows are the utterances: those with labels, or else with speakers; segmented first."""
    mapped = [select_present_columns(sheet, request) for sheet in sheets]
    with_labels = [
        sheet for sheet in mapped if find_label_heading(sheet, request.labelling) or find_alcohol_columns(sheet)
    ]
    with_speakers = [sheet for sheet in mapped if sheet.find_heading("speaker")]
    for candidates in (with_labels, with_speakers):
        if segmented := [sheet for sheet in candidates if sheet.column_mapping["start_s"]]:
            return segmented
    return with_labels or mapped


def _join_tables(sheets: list[Sheet], utterance_tables: list[Sheet]) -> list[Record]:
    """Join `sheets` on file and span. A file's values apply to its segments, and `utterance_tables` take precedence."""
    fields: dict[_SegmentKey, dict[str, str]] = {}
    utterance_sources = {sheet.source for sheet in utterance_tables}
    for sheet in sorted(sheets, key=lambda sheet: sheet.source not in utterance_sources):
        for key, (location, record) in zip(_read_segment_keys(sheet), sheet.iter_records(), strict=True):
            merged = fields.setdefault(key, {})
            for name, cell in record.items():
                is_conflict = cell and name not in _INDEX_COLUMNS and merged.setdefault(name, cell) != cell
                if is_conflict and sheet.source in utterance_sources:
                    raise CorpusError(f"{location}: {name} differs from another table's; give the one table to read.")
    locations: dict[_SegmentKey, str] = {}
    for sheet in utterance_tables:
        locations.update(zip(_read_segment_keys(sheet), sheet.row_locations, strict=True))
    records: list[Record] = []
    for (file, span), location in locations.items():
        values = fields.get((file, _WHOLE_FILE), {}) | fields[file, span]
        records.append((location, {**values, "path": file, "start_s": span[0], "end_s": span[1]}))
    return records


def _read_segment_keys(sheet: Sheet) -> list[_SegmentKey]:
    return list(zip(sheet.get_cells("file"), read_spans(sheet), strict=True))
