"""Compare the local process pool with joblib's generator in CPU time and memory, summed over processes."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import joblib
import psutil

import sobervoice
from benchmarks.corpora import read_manifest
from benchmarks.harness import Timing, run_benchmarks
from sobervoice.parallel import ComputeConfig, map_ordered, pool


def benchmark_pool(data_directory: Path, quick: bool) -> Iterator[Timing]:
    """Run feature extraction and a slow consumer of large results on each pool."""
    for job in ("features", "slow consumer"):
        cpu_s, memory_mb = _measure_in_subprocess(job, False, data_directory, quick)
        peer_cpu_s, peer_memory_mb = _measure_in_subprocess(job, True, data_directory, quick)
        note = f"{memory_mb:.0f} MB against {peer_memory_mb:.0f} MB"
        yield Timing(f"{job} on two processes, CPU time", cpu_s, "joblib", peer_cpu_s, note)


def _measure_in_subprocess(job: str, use_joblib: bool, data_directory: Path, quick: bool) -> list[float]:
    program = f"from benchmarks.pool import run_job; run_job({job!r}, {use_joblib}, {str(data_directory)!r}, {quick})"
    return [float(word) for word in subprocess.check_output([sys.executable, "-c", program]).split()]


def run_job(job: str, use_joblib: bool, data_directory: str, quick: bool) -> None:
    """Run `job`, and print the CPU seconds and megabytes of this process and its workers."""
    if use_joblib:
        pool.map_on_pool = lambda function, items, cores: joblib.Parallel(cores, return_as="generator", batch_size=1)(
            map(joblib.delayed(function), items)
        )
    if job == "features":
        paths = list(read_manifest(Path(data_directory, "intensity.csv"))["path"])[: 100 if quick else None]
        with tempfile.TemporaryDirectory() as temporary_name:
            sobervoice.extract_features(paths, out=Path(temporary_name, "is11.parquet"), jobs=2, cache=False)
        _print_resource_usage()
    else:
        results = map_ordered(bytes, [2_000_000] * (100 if quick else 500), ComputeConfig(jobs=2), "Reading")
        next(results)
        time.sleep(10)  # simulates a full pipe or a slow disk
        _print_resource_usage()
        list(results)


def _print_resource_usage() -> None:
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    cpu_s = sum(sum(process.cpu_times()[:2]) for process in processes)
    print(cpu_s, sum(process.memory_info().rss for process in processes) / 1e6)


if __name__ == "__main__":
    run_benchmarks(benchmark_pool)
