"""Reduce Qualtrics and REDCap exports to one row per recording."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence

from sobervoice.data.corpus.paths import PathResolver
from sobervoice.data.corpus.sheet import Sheet
from sobervoice.data.corpus.tables.delimited import is_audio_name
from sobervoice.data.corpus.vocabulary import MISSING_MARKERS

_IMPORT_ID = re.compile(r"""\{\s*["']ImportId""")
_DATE_OR_RESPONSE_ID = re.compile(r"\d|^R_")
_QUALTRICS_HEADINGS = ("responseid", "response_id", "startdate", "enddate", "recordeddate", "v1")
_PERSON_COLUMNS = ("speaker", "split", "fold", "age", "bmi", "sex", "drinking_habit", "smoker", "region")


def normalize_survey_export(sheet: Sheet, notes: list[str]) -> Sheet:
    """Return `sheet` with only its recording rows if it is a survey tool's export, and unchanged otherwise."""
    path_heading = sheet.find_heading("path")
    if path_heading is None:
        return sheet
    paths = sheet.get_cells(path_heading)
    header_row_count = _count_qualtrics_header_rows(sheet, paths[0])
    is_redcap = _is_redcap_export(sheet)
    if not (header_row_count or is_redcap or "responseid" in sheet.columns):
        return sheet
    row_indices = range(header_row_count, len(paths))
    recording_indices = [index for index in row_indices if paths[index].casefold() not in {*MISSING_MARKERS, "-99"}]
    if not recording_indices:
        return sheet
    if skipped_count := len(row_indices) - len(recording_indices):
        use = "; their values complete the other rows of the same record" if is_redcap else ""
        notes.append(
            f"{skipped_count:,} rows of this {'REDCap' if is_redcap else 'Qualtrics'} export name no recording "
            f"and are not utterances{use}."
        )
    if is_redcap:
        return _merge_redcap_rows(sheet, recording_indices, notes).select_rows(recording_indices)
    return _resolve_qualtrics_uploads(sheet.select_rows(recording_indices), path_heading)


def _count_qualtrics_header_rows(sheet: Sheet, first_path: str) -> int:
    """Count the rows of question texts and import IDs below the header. Excel exports have only the former."""
    for index in (1, 0):
        if index < len(sheet.row_locations) and any(_IMPORT_ID.match(cells[index]) for cells in sheet.columns.values()):
            return index + 1
    metadata = [sheet.columns[heading] for heading in _QUALTRICS_HEADINGS if heading in sheet.columns]
    # Dates and response IDs contain a digit or start with R_; their question texts, in any language, do neither.
    has_question_texts = any(
        cells[0].casefold() not in MISSING_MARKERS
        and not _DATE_OR_RESPONSE_ID.search(cells[0])
        and any(map(_DATE_OR_RESPONSE_ID.search, cells[1:3]))
        for cells in metadata
    )
    is_qualtrics = "startdate" in sheet.columns or any(cells[-1].startswith("R_") for cells in metadata)
    return int(is_qualtrics and has_question_texts and not is_audio_name(first_path))


def _resolve_qualtrics_uploads(sheet: Sheet, path_heading: str) -> Sheet:
    """Use the names of Qualtrics's download, which prefixes each uploaded file with its response ID, if they exist."""
    if "responseid" not in sheet.columns:
        return sheet
    for separator in "_~":
        paths = list(map(separator.join, zip(sheet.columns["responseid"], sheet.get_cells(path_heading), strict=True)))
        if PathResolver(sheet.base_directory.resolve(), paths).has_existing_file:
            return sheet.with_cells(path_heading, paths)
    return sheet


def _is_redcap_export(sheet: Sheet) -> bool:
    """Recognize raw exports (`redcap_event_name`) and label exports (`Event Name`, `Complete?`)."""
    if any(heading.startswith("redcap_") or heading == "repeat_instrument" for heading in sheet.columns):
        return True
    has_form_status = any(heading.rpartition("_")[2] == "complete" for heading in sheet.columns)
    return ("record_id" in sheet.columns) + ("event_name" in sheet.columns) + has_form_status >= 2


def _merge_redcap_rows(sheet: Sheet, recording_indices: Sequence[int], notes: list[str]) -> Sheet:
    """Copy into the recording rows what a record's other forms say of the same event or of the person."""
    record_heading = "record_id" if "record_id" in sheet.columns else next(filter(None, sheet.columns))
    event_heading = next((name for name in ("redcap_event_name", "event_name") if name in sheet.columns), None)
    for name, heading in (("speaker", record_heading), ("session", event_heading)):
        if (
            heading
            and name not in sheet.column_mapping
            and not sheet.find_heading(name)
            and heading != sheet.find_heading("path")
        ):
            notes.append(f"The {name}s are read from the column {heading}.")
            sheet = sheet.with_column_mapping({name: heading})
    records = sheet.columns[record_heading]
    events = list(zip(records, sheet.columns[event_heading] if event_heading else records, strict=True))
    person_headings = {sheet.find_heading(name) for name in _PERSON_COLUMNS}
    for heading, cells in sheet.columns.items():
        if heading in person_headings:
            sheet = sheet.with_cells(heading, _fill_within_groups(_fill_within_groups(cells, events), records))
        elif not any(cells[index] for index in recording_indices):  # a field of another form
            sheet = sheet.with_cells(heading, _fill_within_groups(cells, events))
    return sheet


def _fill_within_groups(cells: Sequence[str], groups: Sequence[Hashable]) -> list[str]:
    """Fill each blank cell with its group's value, where the group has exactly one."""
    rows = list(zip(cells, groups, strict=True))
    values = defaultdict(set)
    for cell, group in rows:
        if cell.casefold() not in MISSING_MARKERS:
            values[group].add(cell)
    return [
        next(iter(values[group])) if cell.casefold() in MISSING_MARKERS and len(values[group]) == 1 else cell
        for cell, group in rows
    ]
