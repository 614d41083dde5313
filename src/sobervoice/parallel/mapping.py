"""Choose where an ordered map runs. A small job imports neither the process pool nor Dask."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from numbers import Integral
from time import perf_counter
from typing import TYPE_CHECKING

from sobervoice.errors import AudioError, SobervoiceError

if TYPE_CHECKING:
    from rich.progress import Progress

_WORKER_START_S = 1.0  # About the time that a worker takes to import the package and load its models.
_IMMEDIATE_POOL_ITEM_COUNT = 64  # With more items, workers start before any item has been timed.
_MAX_UNBATCHED_ITEM_COUNT = 16  # Up to this many items, each is its own batch.


@dataclass(frozen=True)
class ComputeConfig:
    """Where work runs. No result depends on `jobs`, `cluster` or `cache`.

    Attributes:
        jobs: The number of local processes, or None for one per core.
        cluster: A Dask scheduler's address.
        device: PyTorch's device: auto, cpu, cuda or cuda:N.
        cache: Whether features and training checkpoints are cached on disk.
    """

    jobs: int | None = None
    cluster: str | None = None
    device: str = "auto"
    cache: bool = True

    def __post_init__(self) -> None:
        if self.jobs is not None and not (isinstance(self.jobs, Integral) and self.jobs >= 1):
            raise SobervoiceError(f"--jobs is {self.jobs!r}; give 1 or more, or omit it to use every core.")
        if not isinstance(self.cluster, str | None):
            raise SobervoiceError(f"cluster={self.cluster!r} is not an address; give a string such as tcp://head:8786.")
        if not (isinstance(self.device, str) and re.fullmatch(r"auto|cpu|cuda(:\d+)?", self.device)):
            raise SobervoiceError(f"Unknown device {self.device!r}; choose from: auto, cpu, cuda, cuda:N.")

    @property
    def core_count(self) -> int:
        """The number of local processes to use."""
        if self.jobs:
            return int(self.jobs)
        import loky

        return int(loky.cpu_count())


def create_progress_bar() -> Progress:
    """Return a progress bar on standard error that is shown only on a terminal."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    return Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )


def map_ordered[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], compute: ComputeConfig, description: str
) -> Iterator[Result]:
    """Yield `function(item)` for each of `items`, in order, with a bounded number of results in memory.

    Args:
        function: A picklable function. It should take some tens of milliseconds per item.
        items: Picklable items. Paths must be absolute, since a worker has its own working directory.
        compute: Where the work runs.
        description: The label of the progress bar.
    """
    if compute.cluster:
        from sobervoice.parallel.cluster import map_on_cluster

        results = map_on_cluster(function, items, compute.cluster)
    else:
        results = _map_locally(function, items, compute)
    if len(items) < 2 or not (sys.stderr and sys.stderr.isatty()):
        yield from results
        return
    with create_progress_bar() as bar:
        yield from bar.track(results, total=len(items), description=description)


def split_into_batches[Item](
    items: Sequence[Item], compute: ComputeConfig, max_batch_size: int = 16
) -> list[Sequence[Item]]:
    """Split `items` into batches of at most `max_batch_size`, at least four per core for load balancing."""
    batch_size = 1
    if len(items) > _MAX_UNBATCHED_ITEM_COUNT:
        batch_size = max(1, min(max_batch_size, len(items) // (4 * compute.core_count)))
    return [items[start : start + batch_size] for start in range(0, len(items), batch_size)]


def map_recordings[Item, Result](
    function: Callable[[Item], Result],
    recordings: Sequence[Item],
    compute: ComputeConfig,
    description: str,
    max_batch_size: int = 16,
) -> Iterator[Result | AudioError]:
    """Map `function` over `recordings` in batches, as `map_ordered` does, and yield an `AudioError` as a result."""
    batches = split_into_batches(recordings, compute, max_batch_size)
    return chain.from_iterable(
        map_ordered(partial(_map_catching_audio_errors, function), batches, compute, description)
    )


def _map_catching_audio_errors[Item, Result](
    function: Callable[[Item], Result], recordings: Sequence[Item]
) -> list[Result | AudioError]:
    outcomes: list[Result | AudioError] = []
    for recording in recordings:
        try:
            outcomes.append(function(recording))
        except AudioError as error:
            outcomes.append(error.with_traceback(None))
    return outcomes


def _map_locally[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], compute: ComputeConfig
) -> Iterator[Result]:
    """Process items in this process until the estimated remaining time justifies starting workers."""
    from threadpoolctl import threadpool_limits

    pool = sys.modules.get("sobervoice.parallel.pool")
    should_use_pool = len(items) > _IMMEDIATE_POOL_ITEM_COUNT or (pool is not None and pool.has_workers())
    with threadpool_limits(1):
        for index, item in enumerate(items):
            remaining_count = len(items) - index
            if should_use_pool and remaining_count > 1 and compute.core_count > 1:
                from sobervoice.parallel.pool import map_on_pool

                yield from map_on_pool(function, items[index:], compute.core_count)
                return
            start_time_s = perf_counter()
            result = function(item)
            model_loading_s = 0 if index else _WORKER_START_S
            item_s = perf_counter() - start_time_s - model_loading_s
            should_use_pool = (remaining_count - 1) * item_s > _WORKER_START_S
            yield result
