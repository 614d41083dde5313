"""A table of extracted features that is streamed to a file in batches of bounded size."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sobervoice.audio.samples import Samples

_VALUES_PER_BATCH = 2**23
_ROWS_PER_BATCH = 2**15


class FeatureRows(NamedTuple):
    """Consecutive rows of one recording.

    Attributes:
        recording_index: The recording's row in `FeatureTable.metadata`.
        values: The features, of shape (row_count, feature_count).
        first_frame: The frame index of the first row.
    """

    recording_index: int
    values: Samples
    first_frame: int = 0


@dataclass(frozen=True)
class FeatureTable:
    """A lazily computed table of features.

    Attributes:
        metadata: One row per recording, including those that later fail to decode.
        names: The feature names.
        rows: The values, which can be iterated once.
        frame_step_s: The time between rows, or None for one row per recording.
    """

    metadata: pa.Table
    names: Sequence[str]
    rows: Iterable[FeatureRows]
    frame_step_s: float | None = None

    def iterate_batches(self) -> Iterator[tuple[pa.Table, pa.Table]]:
        """Yield the metadata columns and the feature columns of each batch of rows."""
        batch_size = min(_ROWS_PER_BATCH, _VALUES_PER_BATCH // len(self.names))
        pending: list[FeatureRows] = []
        row_count = 0
        for rows in self.rows:
            pending.append(rows)
            row_count += len(rows.values)
            if row_count >= batch_size:
                yield self._build_batch(pending)
                pending, row_count = [], 0
        if pending:
            yield self._build_batch(pending)

    def iterate_tables(self) -> Iterator[pa.Table]:
        """Yield each batch as one table, with the metadata columns first."""
        for metadata, values in self.iterate_batches():
            yield pa.Table.from_arrays([*metadata.columns, *values.columns], [*metadata.column_names, *self.names])

    def _build_batch(self, chunks: list[FeatureRows]) -> tuple[pa.Table, pa.Table]:
        row_counts = [len(chunk.values) for chunk in chunks]
        metadata = self.metadata.take(np.repeat([chunk.recording_index for chunk in chunks], row_counts))
        if self.frame_step_s:
            frames = np.concatenate([chunk.first_frame + np.arange(len(chunk.values)) for chunk in chunks])
            metadata = metadata.append_column("time_s", pa.array((frames * self.frame_step_s).round(6)))
        columns = np.asfortranarray(np.concatenate([chunk.values for chunk in chunks])).T
        return metadata, pa.Table.from_arrays([pa.array(column) for column in columns], list(self.names))
