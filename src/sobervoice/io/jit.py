"""Compile inner loops with Numba, and cache the machine code with checksums."""

# mypy: allow-untyped-calls

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import Any, cast

from sobervoice.errors import SobervoiceError, require_extra
from sobervoice.io.digests import append_checksum, strip_checksum
from sobervoice.io.files import get_private_cache_directory

require_extra("is11", "The IS11 feature set")

import numba  # noqa: E402
from numba.core.caching import FunctionCache, IndexDataCacheFile  # noqa: E402


def compile_kernel[Function: Callable[..., Any]](**options: Any) -> Callable[[Function], Function]:
    """Return `numba.njit(**options)` as a decorator that caches the machine code if any directory is writable."""

    def decorate(function: Function) -> Function:
        dispatcher: Any = numba.njit(nogil=True, **options)(function)
        if dispatcher is not function:  # NUMBA_DISABLE_JIT returns the function itself.
            with suppress(RuntimeError, SobervoiceError):
                dispatcher._cache = _create_cache(function)  # As `enable_caching` does, with our class.
        return cast(Function, dispatcher)

    return decorate


def _create_cache(function: Callable[..., Any]) -> FunctionCache:
    try:
        return _ChecksummedCache(function)
    except RuntimeError:  # Neither the installation nor the home directory is writable.
        numba.config.CACHE_DIR = str(get_private_cache_directory("numba"))  # type: ignore[attr-defined]
        return _ChecksummedCache(function)


class _ChecksummedCache(FunctionCache):
    """Numba's cache, which by itself would execute corrupt machine code and has no public hook for verifying it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        source_stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _ChecksummedFiles(self.cache_path, self._impl.filename_base, source_stamp)


class _ChecksummedFiles(IndexDataCacheFile):
    """Treat a corrupt file as a cache miss. Numba's own reader ignores the checksum at the end of each file."""

    @contextmanager
    def _open_for_write(self, filepath: str) -> Iterator[BytesIO]:
        yield (buffer := BytesIO())
        with super()._open_for_write(filepath) as file:
            file.write(append_checksum(buffer.getvalue()))

    def _load_index(self) -> Any:
        return super()._load_index() if _is_intact(self._index_path) else {}

    def _load_data(self, name: str) -> Any:
        return super()._load_data(name) if _is_intact(self._data_path(name)) else None


def _is_intact(path: str) -> bool:
    with suppress(OSError):
        return strip_checksum(Path(path).read_bytes()) is not None
    return False
