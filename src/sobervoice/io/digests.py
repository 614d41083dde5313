"""Compute digests that are the same on every machine and in every run: cache keys, seeds and checksums."""

import hashlib
import json
from pathlib import Path
from typing import Any

import xxhash
from numpy.typing import NDArray

_CHECKSUM_BYTES = 16


def hash_values(*parts: object) -> str:
    """Return the hexadecimal digest of the JSON-serializable `parts`."""
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, sort_keys=True).encode())


def derive_seed(*parts: object) -> int:
    """Return a 63-bit seed that depends only on `parts`."""
    return int(hash_values(*parts), 16) >> 65


def hash_file(path: Path) -> str:
    """Return the hexadecimal digest of the content of the file at `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def hash_samples(samples: NDArray[Any]) -> str:
    """Return the hexadecimal digest of the bytes of `samples`."""
    return xxhash.xxh3_128_hexdigest(samples.tobytes())


def append_checksum(content: bytes) -> bytes:
    """Return `content` followed by its checksum."""
    return content + xxhash.xxh3_128_digest(content)


def strip_checksum(data: bytes) -> bytes | None:
    """Return the content that `append_checksum` was given, or None if `data` is corrupt."""
    content, checksum = data[:-_CHECKSUM_BYTES], data[-_CHECKSUM_BYTES:]
    return content if xxhash.xxh3_128_digest(content) == checksum else None
