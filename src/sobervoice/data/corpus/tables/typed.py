"""Read Parquet files and DataFrames, and extract any audio that is embedded in them."""

import atexit
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import xxhash

from sobervoice.data.corpus.sheet import NoHeaderError, Row, Sheet, build_sheet_from_rows, check_table_size, is_header
from sobervoice.data.corpus.vocabulary import HEADING_ALIASES
from sobervoice.errors import CorpusError
from sobervoice.io.files import create_scratch_directory

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

_DATA_FRAME = Path("DataFrame")
_BATCH_ROW_COUNT = 256
_EXTRACTION_DIRECTORY_NAME = "embedded-audio"


def read_parquet(file: Path, key: str | None) -> Sheet:
    """Read `file`, which must have the column `key` (by default, a path column)."""
    import pyarrow
    import pyarrow.parquet

    try:
        with file.open("rb") as stream, pyarrow.parquet.ParquetFile(stream) as parquet:
            schema = parquet.schema_arrow
            check_table_size(file, parquet.metadata.num_rows, len(schema.names))
            class_names = _parse_class_names(schema.metadata or {})
            batches = (
                zip(
                    *(_decode_column(batch[index], class_names.get(name)) for index, name in enumerate(schema.names)),
                    strict=True,
                )
                for batch in parquet.iter_batches(_BATCH_ROW_COUNT)
            )
            return _build_sheet(file, key, schema.names, chain.from_iterable(batches))
    except (pyarrow.ArrowException, ValueError, IndexError) as error:
        raise CorpusError(f"{file}: not a readable Parquet file; write it again.") from error


def read_data_frame(frame: pd.DataFrame, key: str | None) -> Sheet:
    """Read `frame`, with a named index as columns and paths relative to the working directory. Rows count from 1."""
    check_table_size(_DATA_FRAME, *frame.shape)
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    columns = (
        [None if is_missing else value for value, is_missing in zip(column.array, column.isna(), strict=True)]
        for _, column in frame.items()
    )
    return replace(_build_sheet(_DATA_FRAME, key, list(map(str, frame.columns)), zip(*columns, strict=True)), files=())


def get_embedded_audio_name(path: Path) -> str | None:
    """Return the stable name of `path` if it was extracted from a table, and None otherwise."""
    return path.name if path.parts[-3:-2] == (_EXTRACTION_DIRECTORY_NAME,) else None


@cache
def _get_extraction_directory() -> Path:
    """Return the directory for extracted audio, which is removed when the process exits."""
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(create_scratch_directory()).resolve() / _EXTRACTION_DIRECTORY_NAME


def _build_sheet(source: Path, key: str | None, names: Sequence[str], rows: Iterator[Sequence[object]]) -> Sheet:
    if not is_header(names, key):
        raise NoHeaderError(source, [names], key)
    return build_sheet_from_rows(source, chain([(0, names)], _extract_embedded_audio(source, names, rows)))


def _extract_embedded_audio(source: Path, names: Sequence[str], rows: Iterator[Sequence[object]]) -> Iterator[Row]:
    path_heading = next((name for name in ("path", *HEADING_ALIASES["path"]) if name in names), None)
    for number, row in enumerate(rows, 1):
        cells = list(row)
        for index, cell in enumerate(row):
            name, content = (cell.get("path"), cell.get("bytes")) if isinstance(cell, Mapping) else (None, cell)
            if isinstance(content, bytes) and content:
                cells[index] = _write_audio_file(content, f"{source.stem}-{number}-{name or names[index]}")
            elif isinstance(cell, Mapping) or (hasattr(cell, "__len__") and not isinstance(cell, str)):
                cells[index] = name
                if not name and names[index] == path_heading:
                    raise CorpusError(
                        f"{source}, row {number}: the column {names[index]!r} holds samples or other embedded data, "
                        "not audio files; write each to a file, and list the paths."
                    )
        yield number, cells


def _write_audio_file(content: bytes, name: str) -> Path:
    directory = _get_extraction_directory() / xxhash.xxh3_64_hexdigest(content)
    directory.mkdir(parents=True, exist_ok=True)
    file = directory / re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)[-200:]
    if not file.exists():
        file.write_bytes(content)
    return file


def _decode_column(column: pa.Array, class_names: Sequence[str] | None) -> list[Any]:
    # Arrow formats a float32 0.05 as 0.05, whereas widening it to float64 would exceed the legal limit.
    values: list[Any] = (column.cast("string") if column.type == "float" else column).to_pylist()
    if class_names is None:
        return values
    return [class_names[value] if isinstance(value, int) and value >= 0 else None for value in values]


def _parse_class_names(metadata: Mapping[bytes, bytes]) -> dict[str, list[str]]:
    """Return the names of each Hugging Face `ClassLabel` column, whose cells are indices into them."""
    features = json.loads(metadata.get(b"huggingface", b"{}")).get("info", {}).get("features", {})
    return {
        name: feature["names"] for name, feature in features.items() if isinstance(feature, dict) and "names" in feature
    }
