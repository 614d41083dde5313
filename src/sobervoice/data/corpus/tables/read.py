"""Select a table reader by file suffix."""

from collections.abc import Callable
from pathlib import Path

from sobervoice.data.corpus.sheet import Sheet
from sobervoice.data.corpus.tables.delimited import read_delimited
from sobervoice.data.corpus.tables.json_lines import read_json_lines
from sobervoice.data.corpus.tables.typed import read_parquet
from sobervoice.data.corpus.tables.workbook import read_binary_excel, read_excel, read_open_document

TABLE_READERS: dict[str, Callable[[Path, str | None], Sheet]] = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), read_delimited),
    **dict.fromkeys((".xlsx", ".xlsm"), read_excel),
    **dict.fromkeys((".xls", ".xlsb"), read_binary_excel),
    ".ods": read_open_document,
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), read_json_lines),
}


def get_table_suffix(file: Path) -> str:
    """Return the lower-case suffix of `file`, ignoring a final .gz."""
    return Path(file.name.lower().removesuffix(".gz")).suffix


def read_sheet(file: Path, key: str | None = None) -> Sheet:
    """Read `file` from the header that has the heading `key` (by default, a path column). Unknown suffixes mean CSV."""
    return TABLE_READERS.get(get_table_suffix(file), read_delimited)(file, key)
