"""Create and cache ONNX Runtime sessions."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import xxhash

from sobervoice.errors import SavedFileError

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

_SESSION_CACHE_SIZE = 24  # A study scores each clip with every network in turn.


@lru_cache(maxsize=_SESSION_CACHE_SIZE)
def get_session(path: Path) -> InferenceSession:
    """Return the cached session for the graph at `path`, which must not change while the process runs."""
    return create_session(path.read_bytes(), path)


@dataclass(frozen=True)
class OnnxGraph:
    """A snapshot of a detector's ONNX file, unaffected by later changes to the file.

    Pickling it for a worker process sends only the path while the file is unchanged, and the content otherwise.
    """

    path: Path = field(compare=False)
    digest: str
    _content: bytes | None = field(default=None, compare=False, repr=False)
    _file_version: tuple[int, ...] | None = field(default=None, compare=False, repr=False)

    @classmethod
    def read_file(cls, path: Path) -> Self:
        """Return a snapshot of the file at `path`."""
        file_version, content = _get_file_version(path), path.read_bytes()
        return cls(path.resolve(), xxhash.xxh3_128_hexdigest(content), content, file_version)

    @property
    def content(self) -> bytes:
        """The file's bytes at the time of the snapshot."""
        if self._content is not None:
            return self._content
        with suppress(OSError):
            if (current := self.read_file(self.path)) == self:
                return current.content
        raise SavedFileError(f"{self.path} was replaced or deleted while it was in use; load the detector again.")

    @property
    def session(self) -> InferenceSession:
        """The cached session for this graph."""
        return _get_graph_session(self)

    def __reduce__(self) -> tuple[Any, ...]:
        is_unchanged = _get_file_version(self.path) == self._file_version
        return OnnxGraph, (self.path, self.digest, None if is_unchanged else self._content)


def _get_file_version(path: Path) -> tuple[int, ...]:
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return ()


@lru_cache(maxsize=_SESSION_CACHE_SIZE)
def _get_graph_session(graph: OnnxGraph) -> InferenceSession:
    return create_session(graph.content, graph.path)


def create_session(content: bytes, name: Path | str) -> InferenceSession:
    """Return a single-threaded CPU session for the serialized graph `content`, called `name` in errors.

    One thread is enough because recordings are processed in parallel.
    """
    import onnxruntime
    from onnxruntime.capi import onnxruntime_pybind11_state as native

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    options.enable_mem_pattern = False  # It would compute and keep a memory plan for every input length.
    try:
        return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    except (native.Fail, native.InvalidGraph, native.InvalidProtobuf, native.InvalidArgument) as error:
        raise SavedFileError(f"{name}: ONNX Runtime cannot load it; upgrade onnxruntime.") from error
