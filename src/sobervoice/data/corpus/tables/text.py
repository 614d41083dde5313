"""Read a text file, plain or compressed with gzip, within the size limits."""

import gzip
import io
import re
import zlib
from collections.abc import Callable
from pathlib import Path

from sobervoice.data.corpus.sheet import MAX_ROWS_ABOVE_HEADER, check_table_size
from sobervoice.errors import CorpusError

MAX_BYTES = 2**29

_CHUNK_BYTES = 2**20
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be", "cp1252")
_BLANK_LINES = re.compile(rb"\n\n+")


def count_lines(chunk: bytes) -> int:
    """Return the number of non-empty lines that end in `chunk`, whatever the line ending and the encoding."""
    return _BLANK_LINES.sub(b"\n", chunk.translate(bytes.maketrans(b"\r", b"\n"), b"\0")).count(b"\n")


def read_lines(file: Path, count_rows: Callable[[bytes], int] = count_lines) -> list[str]:
    """Return the lines of `file` with universal newlines. A name that ends in .gz is decompressed.

    A first pass applies `count_rows` to each chunk, so that an oversized file is rejected in constant memory.
    """
    import chardet

    row_count = -MAX_ROWS_ABOVE_HEADER
    try:
        with gzip.open(file) if file.suffix.lower() == ".gz" else file.open("rb") as stream:
            while stream.seekable() and (chunk := stream.read(_CHUNK_BYTES)):
                row_count += count_rows(chunk)
                check_table_size(file, row_count)
                check_byte_count(file, stream.tell())
            if stream.seekable():
                stream.seek(0)
            content = stream.read(MAX_BYTES + 1)
        check_byte_count(file, len(content))
        encoding = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)["encoding"]
        return io.TextIOWrapper(io.BytesIO(content), encoding or "utf-8").readlines()
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise CorpusError(f"{file}: truncated or corrupt gzip file; copy it again.") from error
    except UnicodeError as error:
        raise CorpusError(f"{file}: not text in a known encoding; save it as UTF-8.") from error


def check_byte_count(file: Path, byte_count: int) -> None:
    """Raise `CorpusError` if `byte_count`, the uncompressed size of `file`, exceeds `MAX_BYTES`."""
    if byte_count > MAX_BYTES:
        raise CorpusError(f"{file}: larger than the limit of {MAX_BYTES >> 20} MiB; split the manifest.")
