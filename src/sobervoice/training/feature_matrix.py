"""The feature matrix of a training set, in memory or, if it is large, in a file that is processed in blocks."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from sobervoice.audio.samples import Floats, Samples
from sobervoice.data.cabin.clip import Clip
from sobervoice.features.cached_audio import FeatureSet, concatenate_features
from sobervoice.models.feature_range import FeatureRange
from sobervoice.parallel import ComputeConfig
from sobervoice.training.extract import map_clips

_MAX_IN_MEMORY_BYTES = 400 * 2**20
_BLOCK_BYTES = 8 * 2**20  # A block stays in the CPU cache between two matrix products.
_SAMPLE_ROW_COUNT = 2048
_VALUE_BYTES = np.dtype(np.float32).itemsize


class FeatureMatrix:
    """A float32 matrix of shape (row_count, column_count), filled from `rows`."""

    def __init__(self, rows: Iterable[Samples], row_count: int, column_count: int, scratch_directory: Path) -> None:
        self.row_count, self.column_count = row_count, column_count
        self._path = scratch_directory / "features.f32"
        self._array: Samples | None = None
        if _VALUE_BYTES * row_count * column_count <= _MAX_IN_MEMORY_BYTES:
            self._array = np.empty((row_count, column_count), np.float32)
            for index, row in enumerate(rows):
                self._array[index] = row
        else:
            with self._path.open("wb") as file:
                file.writelines(row.data for row in rows)

    @classmethod
    def from_clips(
        cls, feature_sets: Sequence[FeatureSet], clips: Sequence[Clip], compute: ComputeConfig, scratch_directory: Path
    ) -> Self:
        """Return a matrix with the concatenated `feature_sets` of each of `clips` as a row."""
        rows = map_clips(partial(concatenate_features, feature_sets), clips, compute, "Measuring")
        column_count = sum(len(feature_set.names) for feature_set in feature_sets)
        return cls(rows, len(clips), column_count, scratch_directory)

    def get_array(self) -> Samples:
        """Return a writable view of the matrix. A file is mapped anew, so its pages are released with the view."""
        if self._array is not None:
            return self._array
        return np.asarray(np.memmap(self._path, np.float32, "r+", shape=(self.row_count, self.column_count)))

    def iterate_blocks(self) -> Iterator[tuple[slice, Samples]]:
        """Yield successive slices of the rows, each with a writable view of those rows."""
        block_row_count = max(1, _BLOCK_BYTES // (_VALUE_BYTES * self.column_count))
        for start in range(0, self.row_count, block_row_count):
            rows = slice(start, start + block_row_count)
            yield rows, self.get_array()[rows]

    def sample_rows(self) -> Samples:
        """Return a copy of a fixed random subset of the rows, large enough to estimate quantiles."""
        is_sampled = np.random.default_rng(0).permutation(self.row_count) < _SAMPLE_ROW_COUNT
        return np.concatenate([block[is_sampled[rows]] for rows, block in self.iterate_blocks()])

    def standardize(self, feature_range: FeatureRange, centre: Samples, scale: Samples, *, clip: bool) -> Floats:
        """Replace each row by `(row - centre) * scale`, after clipping it to `feature_range` if `clip` is true.

        Returns:
            The out-of-distribution score of each original row.
        """
        ood_scores = np.empty(self.row_count)
        for rows, block in self.iterate_blocks():
            ood_scores[rows] = feature_range.compute_ood_scores(block)
            if clip:
                np.clip(block, *feature_range, out=block)
            block -= centre
            block *= scale
        return ood_scores
