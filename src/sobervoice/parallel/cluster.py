"""Run the ordered map on a Dask cluster."""

import pickle
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from time import perf_counter
from typing import TYPE_CHECKING, Any

from sobervoice.errors import SobervoiceError, require_extra

if TYPE_CHECKING:
    from distributed import Client, Future

_CONNECT_TIMEOUT_S = 10
_NO_WORKER_TIMEOUT_S = 600  # A batch queue may take minutes to start a worker.
_POLL_INTERVAL_S = 2
_TARGET_BATCH_S = 0.4  # Long enough to amortize the few milliseconds that Dask spends on each task.
_MAX_BATCH_SIZE = 64
_BATCHES_PER_THREAD = 4


def map_on_cluster[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], address: str
) -> Iterator[Result]:
    """Yield `function(item)` for each of `items`, in order, computed by the workers of the scheduler at `address`."""
    require_extra("cluster", "--cluster")
    import distributed

    try:
        client = distributed.Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SobervoiceError(
            f"No Dask scheduler answers at {address}; start one with `dask scheduler`, or correct --cluster."
        ) from error
    with client:
        try:
            yield from _map_in_batches(client, function, items)
        except distributed.KilledWorker as error:
            raise SobervoiceError(
                f"One task killed several workers of the cluster at {address}; give them more memory."
            ) from error
        except ModuleNotFoundError as error:
            raise SobervoiceError(
                f"The cluster at {address} lacks {error.name}; run it in the environment of this command."
            ) from error
        except Exception as error:
            if client.status == "running" and not isinstance(error, CancelledError | ConnectionError):
                raise
            raise SobervoiceError(f"Lost the Dask scheduler at {address}; start it and run again.") from error


def _map_in_batches[Item, Result](
    client: Client, function: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    """Submit batches that grow to amortize Dask's overhead, and shrink near the end to avoid stragglers.

    Tasks are sent as bytes, so that the scheduler neither traverses them nor imports their modules.
    """
    from distributed.protocol.pickle import dumps

    # Unlike scattered data, a task's result is recomputed if its worker is lost.
    remote_function = client.submit(pickle.loads, dumps(function), pure=False)
    pending: deque[Future[Any]] = deque()
    sent_count, item_s = 0, _TARGET_BATCH_S
    thread_count, count_time_s = _count_worker_threads(client), perf_counter()
    while pending or sent_count < len(items):
        if perf_counter() - count_time_s > _POLL_INTERVAL_S:
            thread_count, count_time_s = _count_worker_threads(client), perf_counter()
        while sent_count < len(items) and len(pending) < _BATCHES_PER_THREAD * thread_count:
            remaining_per_thread = (len(items) - sent_count) / thread_count
            batch_size = max(1, int(min(_MAX_BATCH_SIZE, _TARGET_BATCH_S / item_s, remaining_per_thread / 2)))
            batch = dumps(items[sent_count : sent_count + batch_size])
            pending.append(client.submit(_run_batch, remote_function, batch, pure=False, priority=-sent_count))
            sent_count += batch_size
        try:
            results, item_s = pending[0].result(timeout=_POLL_INTERVAL_S)
        except TimeoutError:
            if pending[0].status == "error":
                pending[0].result()
            continue
        pending.popleft()
        yield from pickle.loads(results)


def _run_batch(function: Callable[[Any], Any], batch: bytes) -> tuple[bytes, float]:
    """Return the pickled results of the pickled `batch`, and the mean time per item in seconds."""
    start_time_s = perf_counter()
    results = [function(item) for item in pickle.loads(batch)]
    return pickle.dumps(results), (perf_counter() - start_time_s) / len(results)


def _count_worker_threads(client: Client) -> int:
    """Return how many tasks the cluster can run now. If it has no worker, wait for one."""
    thread_count: int = sum(client.nthreads().values())
    if not thread_count:
        try:
            client.wait_for_workers(1, timeout=_NO_WORKER_TIMEOUT_S)
        except TimeoutError as error:
            raise SobervoiceError(
                f"The cluster has had no worker for {_NO_WORKER_TIMEOUT_S} s; start one with `dask worker`."
            ) from error
    return thread_count or 1
