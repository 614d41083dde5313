"""One ordered map, which runs in this process, on local worker processes or on a Dask cluster."""

from sobervoice.parallel.mapping import (
    ComputeConfig,
    create_progress_bar,
    map_ordered,
    map_recordings,
    split_into_batches,
)

__all__ = ["ComputeConfig", "create_progress_bar", "map_ordered", "map_recordings", "split_into_batches"]
