"""Streaming writers of feature tables, by file suffix. None holds the whole table in memory."""

import io
import shutil
import tempfile
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from sobervoice.data.corpus.csv_escaping import escape_formula
from sobervoice.data.corpus.feature_table import FeatureTable

_ARFF_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"})
_ARFF_VALUES_PER_CHUNK = 2**21
_ARFF_RELATION = "@relation sobervoice\n"
_CLASS_COLUMN = "positive"
_MAX_HEADER_LENGTH = 2**24


def write_parquet(table: FeatureTable, path: Path) -> None:
    """Write `table` to `path` as uncompressed Parquet."""
    batches = table.iterate_tables()
    first_batch = next(batches)
    # Feature values neither repeat nor compress, and encoding thousands of columns costs more than writing them.
    metadata_columns = table.metadata.column_names
    options = {"use_dictionary": metadata_columns, "write_statistics": metadata_columns, "store_schema": False}
    with pyarrow.parquet.ParquetWriter(path, first_batch.schema, compression="none", **options) as writer:
        for batch in chain([first_batch], batches):
            writer.write_table(batch)


def write_csv(table: FeatureTable, path: Path) -> None:
    """Write `table` to `path` as CSV, with spreadsheet formulas escaped."""
    escaped = {
        name: [cell and escape_formula(cell) for cell in column.to_pylist()] if column.type == "string" else column
        for name, column in zip(table.metadata.column_names, table.metadata.columns, strict=True)
    }
    with path.open("wb") as file:
        for batch in replace(table, metadata=pa.table(escaped)).iterate_tables():
            pyarrow.csv.write_csv(batch, file, pyarrow.csv.WriteOptions(include_header=not file.tell()))


def write_arff(table: FeatureTable, path: Path) -> None:
    """Write `table` to `path` as ARFF, with the class last, where Weka expects it.

    Text columns are nominal, because SciPy's reader and most of Weka's classifiers reject string attributes.
    """
    attribute_types = {
        name: _format_arff_type(column)
        for name, column in zip(table.metadata.column_names, table.metadata.columns, strict=True)
    }
    attribute_types |= dict.fromkeys([*(["time_s"] if table.frame_step_s else []), *table.names], "numeric")
    if attribute_types.pop(_CLASS_COLUMN, None):
        attribute_types[_CLASS_COLUMN] = "{false,true}"
    chunk_size = _ARFF_VALUES_PER_CHUNK // len(attribute_types) + 1
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(f"{_ARFF_RELATION}\n")
        file.writelines(f"@attribute {name} {attribute_type}\n" for name, attribute_type in attribute_types.items())
        file.write("\n@data\n")
        for metadata, values in table.iterate_batches():
            for start in range(0, len(metadata), chunk_size):
                file.writelines(_format_arff_rows(metadata.slice(start, chunk_size), values.slice(start, chunk_size)))


def _format_arff_type(column: pa.ChunkedArray) -> str:
    if column.type == "double":
        return "numeric"
    return "{" + ",".join(map(_format_arff_cell, column.drop_null().unique().sort().to_pylist())) + "}"


def _format_arff_rows(metadata: pa.Table, values: pa.Table) -> Iterator[str]:
    buffer = io.BytesIO()
    pyarrow.csv.write_csv(values, buffer, pyarrow.csv.WriteOptions(include_header=False))
    cells = {name: map(_format_arff_cell, column) for name, column in metadata.to_pydict().items()}
    class_cells = [cells.pop(_CLASS_COLUMN)] if _CLASS_COLUMN in cells else []
    for row in zip(*cells.values(), buffer.getvalue().decode().splitlines(), *class_cells, strict=True):
        yield ",".join(row) + "\n"


def _format_arff_cell(value: str | float | None) -> str:
    if value is None:
        return "?"
    return f'"{value.translate(_ARFF_ESCAPES)}"' if isinstance(value, str) else str(value).lower()


def write_npz(table: FeatureTable, path: Path) -> None:
    """Write `table` to `path` as NPZ without pickle: `values`, `names`, and one array per metadata column."""
    row_counts: Counter[int] = Counter()
    # The NPY header holds the row count, which is known only at the end, so the values are spooled first.
    with tempfile.TemporaryFile(dir=path.parent) as spool:
        for rows in table.rows:
            row_counts[rows.recording_index] += len(rows.values)
            spool.write(rows.values.astype("<f4").tobytes())
        metadata = table.metadata.take(list(row_counts))
        arrays: dict[str, Any] = {
            name: np.array(column.fill_null("").to_pylist(), str)
            if column.type == "string"
            else column.cast("double").to_numpy()
            for name, column in zip(metadata.column_names, metadata.columns, strict=True)
        }
        if table.frame_step_s:
            arrays |= {"frames": list(row_counts.values()), "frame_step_s": table.frame_step_s}
        with path.open("wb") as file:
            np.savez(file, names=np.array(table.names), **arrays)
        header = {"descr": "<f4", "fortran_order": False, "shape": (row_counts.total(), len(table.names))}
        with zipfile.ZipFile(path, "a") as archive, archive.open("values.npy", "w", force_zip64=True) as member:
            np.lib.format.write_array_header_1_0(member, header)
            spool.seek(0)
            shutil.copyfileobj(spool, member)


def _read_parquet_columns(path: Path) -> list[str]:
    with path.open("rb") as file:
        schema = pyarrow.parquet.read_schema(file)
    return [] if schema.metadata else schema.names  # Unlike pandas, `write_parquet` stores no schema metadata.


def _read_csv_columns(path: Path) -> list[str]:
    with path.open(encoding="utf-8") as file:
        return file.readline(_MAX_HEADER_LENGTH).strip('"\n').split('","')  # A spreadsheet would drop the quotes.


def _read_arff_columns(path: Path) -> list[str]:
    with path.open(encoding="utf-8") as file:
        if file.readline(_MAX_HEADER_LENGTH) != _ARFF_RELATION:
            return []
        names = [line.split()[1] for line in takewhile("@data\n".__ne__, file) if line.strip()]
    return [name for name in names if name != _CLASS_COLUMN]


def _read_npz_columns(path: Path) -> list[str]:
    with np.load(path) as arrays:
        return [
            *(name for name in arrays if name not in ("names", "values", "frames", "frame_step_s")),
            *arrays["names"],
        ]


@dataclass(frozen=True)
class FeatureFileFormat:
    """A file format: the function that writes a table to a path, and the one that reads back its column names."""

    write: Callable[[FeatureTable, Path], None]
    _read_columns: Callable[[Path], list[str]]

    def read_column_names(self, path: Path) -> list[str]:
        """Return the column names of the file at `path`, or an empty list if `write` evidently did not produce it."""
        with suppress(Exception):  # The file may have any content.
            return self._read_columns(path)
        return []


FEATURE_FILE_FORMATS = {
    ".parquet": FeatureFileFormat(write_parquet, _read_parquet_columns),
    ".csv": FeatureFileFormat(write_csv, _read_csv_columns),
    ".arff": FeatureFileFormat(write_arff, _read_arff_columns),
    ".npz": FeatureFileFormat(write_npz, _read_npz_columns),
}
