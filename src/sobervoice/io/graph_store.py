"""Store the ONNX graphs that are built from pretrained weights, and verify them before each use."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import xxhash

from sobervoice.errors import SobervoiceError
from sobervoice.io.digests import hash_file
from sobervoice.io.files import find_cached_path, report_write_errors, write_atomically

if TYPE_CHECKING:
    from onnx import ModelProto

_ROUNDING_NOISE = 1e-9  # A constant that is 0 in exact arithmetic differs between FFT and BLAS builds below this.
_INT8_ENERGY_TOLERANCE = 20_000  # A tie that rounds the other way adds about +-40; 100 zeroed weights remove 40,000.


@dataclass(frozen=True)
class GraphSignature:
    """A summary of a graph that does not depend on the machine that built it.

    It verifies a graph that has no checksum file, such as one that was copied alone or stored by an earlier release.
    """

    digest: str  # Covers everything but the 8-bit weights, whose rounding of ties depends on the BLAS build.
    int8_energy: int = 0  # The sum of squares of the 8-bit weights.

    @classmethod
    def compute(cls, model: ModelProto) -> Self:
        """Return the signature of `model`."""
        from onnx.numpy_helper import to_array

        graph, hasher, int8_energy = model.graph, xxhash.xxh3_128(), 0
        for message in (*model.opset_import, *graph.input, *graph.output, *graph.node):
            hasher.update(message.SerializeToString())
        for initializer in graph.initializer:
            values = to_array(initializer)
            hasher.update(f"{initializer.name} {values.dtype} {values.shape}".encode())
            if values.dtype == np.int8:
                int8_energy += int(np.square(values, dtype=np.int32).sum(dtype=np.int64))
            else:
                hasher.update(np.where(np.abs(values) < _ROUNDING_NOISE, 0, values).tobytes())
        return cls(hasher.hexdigest(), int8_energy)

    def matches_file(self, path: Path) -> bool:
        """Return whether the file at `path` is a graph with this signature."""
        import onnx

        try:
            with np.errstate(invalid="ignore"):
                actual = self.compute(onnx.load_from_string(path.read_bytes()))
        except Exception:  # protobuf, ONNX and NumPy each raise their own types for corrupt content.
            return False
        return actual.digest == self.digest and abs(actual.int8_energy - self.int8_energy) <= _INT8_ENERGY_TOLERANCE


def ensure_graph(
    name: str, build: Callable[[], ModelProto], directory: Path | None = None, signature: GraphSignature | None = None
) -> Path:
    """Return the path of a verified graph. If it is missing or corrupt, one process builds it while others wait.

    Args:
        name: The file's stem, which identifies the graph's inputs and version.
        build: Builds the graph, and may download weights.
        directory: Where the graph is stored; by default `SOBERVOICE_MODELS`, or else the cache.
        signature: Accepts a graph whose checksum file is missing or wrong. Without it, such a graph is rebuilt.
    """
    models_directory = directory or os.environ.get("SOBERVOICE_MODELS")
    path = Path(models_directory, f"{name}.onnx") if models_directory else find_cached_path(f"models/{name}.onnx")
    if _matches_checksum(path):
        return path
    if signature and os.access(path, os.R_OK) and signature.matches_file(path):
        with suppress(SobervoiceError):  # The directory may be read-only.
            _write_checksum(path)
        return path
    try:
        _build_once(path, build)
    except SobervoiceError as error:
        if not os.access(path, os.F_OK):
            raise
        raise SobervoiceError(f"The model {path} is corrupt or unverifiable, and was not rebuilt. {error}") from error
    return path


def _build_once(path: Path, build: Callable[[], ModelProto]) -> None:
    from filelock import FileLock

    with report_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(f".{path.stem}.lock")):
            if not _matches_checksum(path):
                content = build().SerializeToString()
                with write_atomically(path, durable=True) as staging_path:
                    staging_path.write_bytes(content)
                _write_checksum(path)


def _format_checksum(path: Path) -> bytes:
    """Return the line that `xxh128sum` prints for the file."""
    return f"{hash_file(path)}  {path.name}\n".encode()


def _matches_checksum(path: Path) -> bool:
    with suppress(OSError):
        return path.with_suffix(".xxh128").read_bytes() == _format_checksum(path)
    return False


def _write_checksum(path: Path) -> None:
    with write_atomically(path.with_suffix(".xxh128"), durable=True) as staging_path:
        staging_path.write_bytes(_format_checksum(path))
