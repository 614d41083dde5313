"""Read selected tensors of a pretrained model, from a directory or the Hugging Face hub."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np
from numpy.typing import NDArray

from sobervoice.errors import SobervoiceError
from sobervoice.io.digests import hash_file
from sobervoice.io.downloads import DownloadError, open_hub_file

WHISPER_TINY, WHISPER_BASE = "openai/whisper-tiny", "openai/whisper-base"

_PINNED_REVISIONS = {
    WHISPER_BASE: "e37978b90ca9030d5170a5c07aadb050351a65bb",
    WHISPER_TINY: "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
}
_DTYPES = {"F64": "float64", "F32": "float32", "F16": "float16", "BF16": "bfloat16"}
_MAX_JSON_BYTES = 10**7
_BLOCK_BYTES = 2**20  # One request each, so an interrupted download repeats at most this much.


class MissingFileError(SobervoiceError):
    """A checkpoint has no file of the requested name."""


@dataclass(frozen=True)
class Checkpoint:
    """A model in Hugging Face's layout. Only the requested bytes are read or downloaded."""

    name: str
    revision: str | None  # None for a local directory.

    @classmethod
    def from_name(cls, model: str) -> Self:
        """Parse `model`, which is a directory, or `owner/name` or `owner/name@revision` on the hub."""
        if Path(model).is_dir():
            return cls(model, None)
        name, _, revision = model.partition("@")
        return cls(name, revision or _PINNED_REVISIONS.get(name, "main"))

    @property
    def model(self) -> str:
        """The directory, or `owner/name@revision`."""
        return f"{self.name}@{self.revision}" if self.revision else self.name

    @property
    def key(self) -> list[str]:
        """The values that identify the checkpoint's content in a cache key."""
        if self.revision:
            return [self.model]
        return [hash_file(file) for file in sorted(Path(self.name).iterdir()) if file.is_file()]

    def read_config(self) -> dict[str, Any]:
        """Read config.json."""
        with self._open("config.json") as file:
            return dict(json.loads(file.read(_MAX_JSON_BYTES)))

    def read_tensors(
        self, rename: Callable[[str], str | None], sha256: str | None = None
    ) -> dict[str, NDArray[np.float32]]:
        """Read tensors from model.safetensors as float32.

        Args:
            rename: Maps a stored tensor's name to its name in the result, or to None to skip it.
            sha256: The expected digest of the selected tensors' bytes, in the order of their new names.
        """
        import ml_dtypes  # noqa: F401  (It registers bfloat16 with NumPy.)

        with self._open("model.safetensors") as file:
            header_size = min(int.from_bytes(file.read(8), "little"), _MAX_JSON_BYTES)
            header = json.loads(file.read(header_size))
            entries = {name: entry for stored_name, entry in header.items() if (name := rename(stored_name))}
            spans = {name: entries[name]["data_offsets"] for name in sorted(entries)}
            buffers = dict(zip(spans, self._read_spans(file, 8 + header_size, list(spans.values())), strict=True))
            tensors = {
                name: np.frombuffer(buffers[name], _DTYPES[entry["dtype"]]).reshape(entry["shape"]).astype(np.float32)
                for name, entry in entries.items()
            }
        if sha256 and hashlib.sha256(b"".join(buffers.values())).hexdigest() != sha256:
            raise SobervoiceError(f"The weights received for {self.name} are not the published ones; try again.")
        return tensors

    def _read_spans(self, file: BinaryIO, base_offset: int, spans: list[list[int]]) -> list[memoryview]:
        """Return the bytes of each `[start, end]` after `base_offset`. Adjacent spans are read together."""
        from rich.console import Console
        from rich.progress import BarColumn, DownloadColumn, Progress

        merged_spans: list[list[int]] = []
        for start, end in sorted(spans):
            is_adjacent = merged_spans and merged_spans[-1][1] == start
            merged_spans.append([merged_spans.pop()[0] if is_adjacent else start, end])
        console, buffers = Console(stderr=True), dict[int, memoryview]()
        is_hidden = not (self.revision and console.is_terminal)
        with Progress("{task.description}", BarColumn(), DownloadColumn(), console=console, disable=is_hidden) as bar:
            task = bar.add_task(f"Downloading {self.name}", total=sum(end - start for start, end in merged_spans))
            for start, end in merged_spans:
                file.seek(base_offset + start)
                content = bytearray()
                while block := file.read(min(_BLOCK_BYTES, end - start - len(content))):
                    content += block
                    bar.advance(task, len(block))
                view = memoryview(content)
                buffers |= {first: view[first - start : last - start] for first, last in spans if start <= first < end}
        return [buffers[start] for start, _ in spans]

    @contextmanager
    def _open(self, filename: str) -> Iterator[BinaryIO]:
        """Open one of the checkpoint's files, and convert errors in reading or parsing it to one line."""
        try:
            with (
                open_hub_file(self.name, self.revision, filename)
                if self.revision
                else Path(self.name, filename).open("rb")
            ) as file:
                yield file
        except (DownloadError, OSError) as error:
            cause = getattr(error, "strerror", None) or error
            if isinstance(error, OSError) and not (self.revision and self.name in _PINNED_REVISIONS):
                raise MissingFileError(
                    f"Cannot load the encoder {self.name}: no {filename} ({cause}). Check its name, set HF_TOKEN if "
                    "it is private, or give a directory with its config.json and weights."
                ) from error
            command = "sobervoice fetch --encoder" if self.name == WHISPER_BASE else "sobervoice fetch"
            raise SobervoiceError(
                f"Cannot download {self.name}, which is needed once ({cause}). Go online and try again, or run "
                f"`{command} DIR` elsewhere, copy DIR here and set SOBERVOICE_MODELS to it."
            ) from error
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise SobervoiceError(
                f"{filename} of {self.name} is corrupt or truncated; fetch or copy it again."
            ) from error
