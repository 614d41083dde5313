"""Time the in-car study on a Dask scheduler with two workers on loopback, against two local processes.

Both start with an empty cache. The cluster is already running, but its workers have not imported sobervoice.
"""

import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.corpora import prepare_task_manifest
from benchmarks.harness import SOBERVOICE_COMMAND, Timing, run_benchmarks, time_command
from benchmarks.loopback_cluster import start_loopback_cluster


def benchmark_cluster(data_directory: Path, quick: bool) -> list[Timing]:
    """Time both runs on sad.csv, and note whether their scores are identical."""
    with tempfile.TemporaryDirectory() as temporary_name:
        directory = Path(temporary_name)
        manifest_path = prepare_task_manifest(data_directory, "sad", directory, quick)

        def time_study(name: str, *options: object) -> float:
            return time_command(
                *("env", f"SOBERVOICE_CACHE={directory / f'{name}-cache'}", *SOBERVOICE_COMMAND),
                *("reproduce", "in-car", manifest_path, "--positive", "sad", "--music", data_directory / "music"),
                *("--out", directory / name, "--jobs", 2, *options),
            ).wall_time_s

        local_s = time_study("local")
        with start_loopback_cluster(directory) as cluster:
            cluster_s = time_study("cluster", "--cluster", cluster.address)
        local_scores = pd.read_parquet(directory / "local" / "scores.parquet")
        is_identical = local_scores.equals(pd.read_parquet(directory / "cluster" / "scores.parquet"))
    note = f"{cluster_s / local_s:.2f} times as long; scores {'identical' if is_identical else 'DIFFER'}"
    return [Timing(f"in-car study on {manifest_path.name}, two Dask workers", cluster_s, "--jobs 2", local_s, note)]


if __name__ == "__main__":
    run_benchmarks(benchmark_cluster)
