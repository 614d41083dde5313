"""Apply the functionals to each contour, and name the 4,368 results."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from sobervoice.audio.samples import Floats, Samples
from sobervoice.errors import SobervoiceError
from sobervoice.features.is11.frame_values import CONTOUR_NAMES, VOICE_NAMES, compute_contours_from_blocks, contours
from sobervoice.features.is11.framing import STEP_S
from sobervoice.features.is11.functionals import (
    COMMON_FUNCTIONALS,
    FUNCTIONALS,
    SEGMENT_FUNCTIONALS,
    TIMING_FUNCTIONALS,
    VOICE_FUNCTIONALS,
    compute_functionals,
    compute_timing,
)
from sobervoice.features.is11.kernel import Indices
from sobervoice.features.is11.periods import PERIOD_NAMES
from sobervoice.features.is11.smoothing import compute_deltas

if TYPE_CHECKING:
    from sobervoice.features.cached_audio import CachedAudio

# Pitch, jitter and shimmer are defined only in voiced frames; the zeros elsewhere would dominate their statistics.
_VOICED_ONLY_ROWS = np.array([CONTOUR_NAMES.index(name) for name in ("f0", *PERIOD_NAMES)])
_ALWAYS_DEFINED_ROWS = np.delete(np.arange(len(CONTOUR_NAMES)), _VOICED_ONLY_ROWS)
_BATCH_VALUE_COUNT = 2**14  # Fits the CPU cache. A batch holds at least one whole contour.
_FLOAT32_MAX = float(np.finfo(np.float32).max)


def _list_functionals(contour: str) -> tuple[str, ...]:
    if contour not in VOICE_NAMES:
        return (*COMMON_FUNCTIONALS, *SEGMENT_FUNCTIONALS)
    return (*COMMON_FUNCTIONALS, *VOICE_FUNCTIONALS, *(TIMING_FUNCTIONALS if contour == "f0" else ()))


FEATURE_NAMES = tuple(
    f"{contour}{delta}__{functional}"
    for contour in CONTOUR_NAMES
    for delta in ("", "_delta")
    for functional in _list_functionals(contour)
)
_COLUMNS = (*FUNCTIONALS, *TIMING_FUNCTIONALS)
_FEATURE_MASK = np.array(
    [[[name in functionals for name in _COLUMNS]] * 2 for functionals in map(_list_functionals, CONTOUR_NAMES)]
)


def is11(samples: Samples) -> Samples:
    """Return the IS11 features: 4,368 finite float32 values in the order of `FEATURE_NAMES`.

    Args:
        samples: Mono audio at 16 kHz, of any length.
    """
    return compute_is11_from_blocks([samples])


def compute_is11_from_blocks(blocks: Iterable[Samples]) -> Samples:
    """Return exactly `is11` of the concatenated `blocks`. Beyond a minute, contours go to a temporary file."""
    chunks = compute_contours_from_blocks(blocks)
    first_chunk, second_chunk = next(chunks), next(chunks, None)
    if second_chunk is None:
        return _compute_features(lambda rows: first_chunk[rows])
    try:
        return _compute_features_from_disk(chain([first_chunk, second_chunk], chunks))
    except OSError as error:
        raise SobervoiceError(
            f"Cannot write a long recording's contours to a temporary file: {error.strerror or error}. "
            "Free some space, or set TMPDIR to another directory."
        ) from error


def _compute_features_from_disk(chunks: Iterator[Samples]) -> Samples:
    with tempfile.TemporaryFile() as file:
        layout = []
        for chunk in chunks:
            layout.append((file.tell(), chunk[0].nbytes))
            file.write(chunk.tobytes())

        def read_row(row: int) -> Samples:
            parts = []
            for offset, row_bytes in layout:
                file.seek(offset + row * row_bytes)
                parts.append(np.frombuffer(file.read(row_bytes), np.float32))
            return np.concatenate(parts)

        return _compute_features(lambda rows: np.stack([read_row(row) for row in rows]))


def _compute_features(read_rows: Callable[[Indices], Samples]) -> Samples:
    """Return the features of the contours that `read_rows` returns, whole, for given row indices."""
    voiced = read_rows(_VOICED_ONLY_ROWS[:1])[0] > 0
    table: Floats = np.zeros(_FEATURE_MASK.shape)
    batch_size = max(1, _BATCH_VALUE_COUNT // len(voiced))
    for group, defined in ((_ALWAYS_DEFINED_ROWS, None), (_VOICED_ONLY_ROWS, voiced)):
        for start in range(0, len(group), batch_size):
            row_indices = group[start : start + batch_size]
            rows = read_rows(row_indices)
            with_deltas = np.concatenate([rows, compute_deltas(rows, defined)], axis=1).reshape(2 * len(rows), -1)
            defined_frames = with_deltas if defined is None else with_deltas.compress(defined, axis=1)
            table[row_indices, :, : len(FUNCTIONALS)] = compute_functionals(defined_frames).reshape(len(rows), 2, -1)
    table[_VOICED_ONLY_ROWS[0], :, len(FUNCTIONALS) :] = compute_timing(voiced)
    return np.asarray(table[_FEATURE_MASK].clip(-_FLOAT32_MAX, _FLOAT32_MAX), np.float32)


@dataclass(frozen=True)
class Is11:
    """The IS11 feature set, computed on the whole clip as in the papers."""

    frame_names: ClassVar[Sequence[str]] = CONTOUR_NAMES
    frame_step_s: ClassVar[float] = STEP_S

    @property
    def key(self) -> str:
        """The cache key of these features."""
        return "is11-2"

    @property
    def names(self) -> Sequence[str]:
        """The feature names, in order."""
        return FEATURE_NAMES

    def extract_features(self, sound: CachedAudio) -> Samples:
        """Return the features of `sound`, in the order of `names`."""
        return is11(sound.samples)

    def extract_features_from_blocks(self, blocks: Iterable[Samples]) -> Samples:
        """Return the features of the concatenated `blocks`."""
        return compute_is11_from_blocks(blocks)

    def extract_frames(self, samples: Samples) -> Samples:
        """Return the contours of `samples`, of shape `(59, frames)`."""
        return contours(samples)

    def extract_frames_from_blocks(self, blocks: Iterable[Samples]) -> Iterator[Samples]:
        """Yield the contours of the concatenated `blocks`, a minute at a time."""
        return compute_contours_from_blocks(blocks)
