"""Read spreadsheets row by row, with percentages as typed and vertically merged cells filled in.

python-calamine opens every format, but it loses percent signs and allocates the whole grid up to a stray cell.
It is therefore used only for the binary formats. tests/data/corpus/tables/test_workbook.py shows the loss.
"""

import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from io import BytesIO
from itertools import chain, islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from sobervoice.data.corpus.sheet import (
    MAX_ROWS,
    MAX_ROWS_ABOVE_HEADER,
    NoHeaderError,
    Row,
    Sheet,
    build_sheet_from_rows,
    check_table_size,
    is_header,
)
from sobervoice.data.corpus.tables.text import check_byte_count
from sobervoice.data.corpus.times import convert_excel_time
from sobervoice.errors import CorpusError

type _Merges = dict[int, dict[int, int]]  # first row number -> column index -> last row number
type _Worksheet = Iterator[Row]

_GRID_WIDTH = 2**14  # of Excel and LibreOffice
_FORMAT_LITERAL = re.compile(r'"[^"]*"|\\.')  # in a number format, a quoted percent sign does not scale the value
_TABLE, _OFFICE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("table", "office", "text")
)


def read_excel(file: Path, key: str | None) -> Sheet:
    """Read the first worksheet of an .xlsx file that has the heading `key` (by default, a path column)."""
    return _read_first_table(file, key, _iter_excel_worksheets)


def read_open_document(file: Path, key: str | None) -> Sheet:
    """Read an .ods file as `read_excel` does."""
    return _read_first_table(file, key, _iter_open_document_worksheets)


def read_binary_excel(file: Path, key: str | None) -> Sheet:
    """Read an .xls or .xlsb file as `read_excel` does, but with percentages as fractions."""
    return replace(_read_first_table(file, key, _iter_binary_worksheets), has_percent_fractions=True)


def _read_first_table(file: Path, key: str | None, iter_worksheets: Callable[[Path], Iterable[_Worksheet]]) -> Sheet:
    check_byte_count(file, file.stat().st_size)
    top_rows = []
    try:
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:
                check_byte_count(file, sum(member.file_size for member in archive.infolist()))
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns of each style and extension that it skips
            for worksheet in iter_worksheets(file):
                for number, cells in islice(worksheet, MAX_ROWS_ABOVE_HEADER):
                    if is_header(cells, key):
                        return build_sheet_from_rows(file, chain([(number, cells)], worksheet), is_grid=True)
                    top_rows.append(cells)
    except CorpusError, OSError:
        raise
    except Exception as error:  # the libraries pass on their parsers' exceptions
        raise CorpusError(f"{file}: not a readable workbook; save it again with no password, or as CSV.") from error
    raise NoHeaderError(file, top_rows, key)


def _fill_merged_cells(rows: Iterable[tuple[int, list[object]]], merges: _Merges) -> _Worksheet:
    active_merges: dict[int, tuple[int, object]] = {}  # column index -> last row number and value
    for number, cells in rows:
        active_merges = {index: merge for index, merge in active_merges.items() if merge[0] >= number}
        for index, (_, value) in active_merges.items():
            cells += [None] * (index + 1 - len(cells))
            cells[index] = value
        for index, last_number in merges.get(number, {}).items():
            active_merges[index] = last_number, cells[index] if index < len(cells) else None
        yield number, cells


def _format_percent(fraction: float) -> str:
    return f"{fraction * 100:.12g}%"


def _iter_excel_worksheets(file: Path) -> Iterator[_Worksheet]:
    from openpyxl.reader.excel import ExcelReader

    with file.open("rb") as stream:
        reader: Any = ExcelReader(stream, read_only=True, data_only=True)
        reader.read()
        members = {sheet.name: relation.target for sheet, relation in reader.parser.find_sheets()}
        for worksheet in reader.wb.worksheets:
            worksheet.reset_dimensions()  # otherwise every row is padded to the widest
            merges = _parse_excel_merges(reader.archive.read(members[worksheet.title]))
            yield _fill_merged_cells(_iter_excel_rows(file, worksheet), merges)


def _parse_excel_merges(xml: bytes) -> _Merges:
    """Parse a worksheet's merged ranges, which openpyxl skips in read-only mode."""
    from openpyxl.worksheet.cell_range import CellRange

    merges: _Merges = {}
    for _, element in ElementTree.iterparse(BytesIO(xml)) if b"mergeCell" in xml else ():
        if element.tag.endswith("}mergeCell"):
            merged = CellRange(element.attrib["ref"])
            merges.setdefault(merged.min_row, {})[merged.min_col - 1] = merged.max_row
        element.clear()
    return merges


def _iter_excel_rows(file: Path, worksheet: Any) -> Iterator[tuple[int, list[object]]]:
    for number, row in enumerate(worksheet.iter_rows(), 1):
        check_table_size(file, number - MAX_ROWS_ABOVE_HEADER)
        if row:
            yield number, list(map(_get_excel_value, row))


def _get_excel_value(cell: Any) -> object:
    if isinstance(cell.value, int | float) and "%" in _FORMAT_LITERAL.sub("", cell.number_format):
        return _format_percent(cell.value)
    return convert_excel_time(cell.value) if isinstance(cell.value, datetime) else cell.value


def _iter_binary_worksheets(file: Path) -> Iterator[_Worksheet]:
    from python_calamine import CalamineWorkbook

    with file.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as workbook:
        for name in workbook.sheet_names:
            worksheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
            if worksheet.height * worksheet.width > MAX_ROWS:
                raise CorpusError(f"{file}: its used range has over {MAX_ROWS:,} cells; save it as .xlsx or CSV.")
            merges: _Merges = {}
            for (top, left), (bottom, _) in worksheet.merged_cell_ranges:
                merges.setdefault(top + 1, {})[left] = bottom + 1
            yield _fill_merged_cells(enumerate(map(list, worksheet.to_python(skip_empty_area=False)), 1), merges)


def _iter_open_document_worksheets(file: Path) -> Iterator[_Worksheet]:
    with zipfile.ZipFile(file) as archive:
        document = ElementTree.fromstring(archive.read("content.xml"))
    for table in document.iter(f"{_TABLE}table"):
        merges: _Merges = {}
        yield _fill_merged_cells(_iter_open_document_rows(file, table, merges), merges)


def _iter_open_document_rows(
    file: Path, table: ElementTree.Element, merges: _Merges
) -> Iterator[tuple[int, list[object]]]:
    number = 1
    for row in table.iter(f"{_TABLE}table-row"):
        cells: list[object] = []
        width = 0
        for cell in row:
            if row_span := cell.get(f"{_TABLE}number-rows-spanned"):
                merges.setdefault(number, {})[width] = number + int(row_span) - 1
            index, width = width, min(width + int(cell.get(f"{_TABLE}number-columns-repeated", 1)), _GRID_WIDTH)
            if value := _get_open_document_value(cell):
                cells += [None] * (index - len(cells)) + [value] * (width - index)
        repeat_count = int(row.get(f"{_TABLE}number-rows-repeated", 1))
        if cells:
            check_table_size(file, number + repeat_count - MAX_ROWS_ABOVE_HEADER)
        yield from ((number + offset, list(cells)) for offset in range(repeat_count if cells else 1))
        number += repeat_count


def _get_open_document_value(cell: ElementTree.Element) -> str:
    if (number := cell.get(f"{_OFFICE}value")) is not None:
        is_percent = cell.get(f"{_OFFICE}value-type") == "percentage"
        return _format_percent(float(number)) if is_percent else str(float(number)).removesuffix(".0")
    if duration := re.fullmatch(r"PT(\d+)H(\d+)M([\d.]+)S", cell.get(f"{_OFFICE}time-value", "")):
        return ":".join(duration.groups())
    for spaces in cell.iter(f"{_TEXT}s"):
        spaces.text = " " * min(int(spaces.get(f"{_TEXT}c", 1)), _GRID_WIDTH)
    text = "\n".join("".join(paragraph.itertext()) for paragraph in cell.findall(f"{_TEXT}p"))
    return cell.get(f"{_OFFICE}date-value") or cell.get(f"{_OFFICE}boolean-value") or text
