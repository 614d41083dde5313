"""Start a Dask scheduler and worker processes on loopback, with Dask's own command line."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import distributed

_LOOPBACK_OPTIONS = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@dataclass(frozen=True)
class LoopbackCluster:
    """A running cluster's address and processes."""

    address: str
    scheduler: subprocess.Popen
    workers: list[subprocess.Popen]


@contextmanager
def start_loopback_cluster(directory: Path, worker_count: int = 2):
    """Yield a cluster with its own feature cache in `directory`. Workers have no nanny, so none is restarted."""
    environment = os.environ | {
        "SOBERVOICE_CACHE": str(directory / "cache"),
        "DASK_TEMPORARY_DIRECTORY": str(directory),
        "PYTHONPATH": str(Path(__file__).parents[1]),
        **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
    }
    scheduler_file = directory / "scheduler.json"
    processes = []

    def start_dask_process(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, *_LOOPBACK_OPTIONS, "--scheduler-file", scheduler_file]
        processes.append(subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL))
        return processes[-1]

    try:
        scheduler = start_dask_process("scheduler", "--port", "0")
        workers = [
            start_dask_process("worker", "--nthreads", "1", "--no-nanny", "--memory-limit", "0")
            for _ in range(worker_count)
        ]
        while not (scheduler_file.exists() and scheduler_file.read_text().endswith("}")):
            assert scheduler.poll() is None, "the scheduler did not start"
            time.sleep(0.02)
        address = json.loads(scheduler_file.read_text())["address"]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(worker_count, timeout=120)
        yield LoopbackCluster(address, scheduler, workers)
    finally:
        for process in processes:
            process.kill()
            process.wait()
