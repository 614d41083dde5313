"""Run the ordered map on this machine's cores, with loky's worker processes.

joblib's generator is not used: it buffers every result that a slow consumer has not yet taken, and leaves this
process idle. `python -m benchmarks.pool` measures both.
"""

import atexit
import gc
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, wait
from multiprocessing import resource_tracker
from multiprocessing.process import BaseProcess
from multiprocessing.queues import SimpleQueue
from time import sleep
from typing import Any

import loky
from loky.backend.context import LokyContext

from sobervoice.errors import SobervoiceError

_WORKER_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
    # By default loky restarts a worker that grows by 300 MB, but music, cabins and models need more.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "4e9",
}
_IDLE_TIMEOUT_S = 60
_TASKS_PER_WORKER = 3
_MAX_PENDING_PER_CORE = 64  # Bounds the finished results that are buffered behind a slow task.
_POLL_INTERVAL_S = 1


class _TrackingContext(LokyContext):  # type: ignore[misc]
    """A multiprocessing context that records the current executor's workers and the queue of their results."""

    workers: tuple[BaseProcess, ...] = ()
    result_queue: SimpleQueue[Any] | None = None

    def Process(self, *, args: tuple[Any, ...], **options: Any) -> BaseProcess:  # noqa: N802
        """Create a worker process, as the executor requests it."""
        worker: BaseProcess = LokyContext.Process(args=args, **options)
        queue = next((argument for argument in args if isinstance(argument, SimpleQueue)), None)
        siblings = [sibling for sibling in self.workers if queue is self.result_queue and sibling.exitcode != 0]
        self.workers, self.result_queue = (*siblings, worker), queue
        return worker

    def unblock_if_worker_died(self) -> None:
        """Close every writer of the result queue, since loky would wait forever for the rest of a partial result."""
        if self.result_queue and any(worker.exitcode for worker in self.workers):
            for worker in self.workers:
                worker.terminate()
            self.result_queue.close()


_context = _TrackingContext()


def has_workers() -> bool:
    """Return whether worker processes from an earlier map are still running."""
    return any(worker.is_alive() for worker in _context.workers)


def map_on_pool[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], core_count: int
) -> Iterator[Result]:
    """Yield `function(item)` for each of `items`, in order, computed by this process and `core_count - 1` workers.

    The workers are reused by later maps, and are killed on an error.
    """
    # loky starts new workers when the environment changes, so none keeps using a previous cache directory.
    settings = {name: value for name, value in os.environ.items() if name.startswith("SOBERVOICE_")}
    executor = loky.get_reusable_executor(
        core_count - 1,
        context=_context,
        timeout=_IDLE_TIMEOUT_S,
        env=_WORKER_ENVIRONMENT | settings,
        initializer=_initialize_worker,
        initargs=(os.getpid(),),
    )
    pending: deque[Future[Result]] = deque()
    try:
        for index, item in enumerate(items):
            running_count = sum(not future.done() for future in pending)
            # Near the end, the workers get no more tasks than they can finish while this process does the rest.
            if running_count < min(_TASKS_PER_WORKER, len(items) - index - 1) * (core_count - 1):
                pending.append(_submit_task(executor, function, item))
            else:
                pending.append(Future())
                pending[-1].set_result(function(item))
            while pending and (pending[0].done() or len(pending) > _MAX_PENDING_PER_CORE * core_count):
                yield _wait_for_result(pending.popleft())
        yield from map(_wait_for_result, pending)
    except BrokenExecutor as error:
        raise SobervoiceError(
            "A worker process died, perhaps for lack of memory. Run again, with fewer --jobs if necessary; "
            "finished work is in the cache."
        ) from error
    except Exception, KeyboardInterrupt, SystemExit:
        _context.unblock_if_worker_died()
        executor.shutdown(kill_workers=True)
        # If Python exits while this thread frees the executor's semaphores, they are reported as leaked.
        for thread in threading.enumerate():
            if thread.name == "QueueFeederThread":
                thread.join(timeout=1)
        raise


def _submit_task[Item, Result](executor: Executor, function: Callable[[Item], Result], item: Item) -> Future[Result]:
    """Block SIGINT while submitting: workers start here and inherit the mask, so Ctrl-C reaches only this process."""
    if sys.platform == "win32":
        return executor.submit(function, item)
    resource_tracker.ensure_running()  # Starting it later would reset the mask.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        return executor.submit(function, item)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _wait_for_result[Result](future: Future[Result]) -> Result:
    while wait([future], _POLL_INTERVAL_S).not_done:
        _context.unblock_if_worker_died()
    return future.result()


def _initialize_worker(parent_pid: int) -> None:
    atexit.register(_skip_final_collection)
    if sys.platform != "win32":  # There the parent may be a launcher.
        threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()


def _skip_final_collection() -> None:
    """Shorten the worker's exit, which the command waits for. Triton would report frozen objects as leaks."""
    if "triton" not in sys.modules:
        gc.freeze()


def _exit_with_parent(parent_pid: int) -> None:
    """Exit when the parent is killed, since the worker would otherwise wait forever to send its result."""
    while os.getppid() == parent_pid:
        sleep(_POLL_INTERVAL_S)
    os._exit(1)
