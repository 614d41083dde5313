"""Run every speed benchmark: `python -m benchmarks`. Each module also runs alone: `python -m benchmarks.is11`."""

from collections.abc import Iterable
from pathlib import Path
from pkgutil import resolve_name

from benchmarks.harness import Benchmark, Timing, run_benchmarks

FULL_SUITE = (
    "is11:benchmark_clips",
    "is11:benchmark_corpus",
    "logmel:benchmark_log_mel",
    "svm:benchmark_svm",
    "detectors:benchmark_linear",
    "detectors:benchmark_encoder",
    "detectors:benchmark_commands",
    "stream:benchmark_speech_detection",
    "stream:benchmark_latency",
    "stream:benchmark_throughput",
    "nkululeko:benchmark_all_tasks",
    "in_car:benchmark_study",
    "server:benchmark_server",
    "convnet:benchmark_epoch",
    "cluster:benchmark_cluster",
    "scale:benchmark_alc_study",
    "scale:benchmark_encoder_training",
    "scale:benchmark_large_corpus",
    "scale:benchmark_long_recording",
)
SHORT_SUITE = (
    "is11:benchmark_clips",
    "logmel:benchmark_log_mel",
    "svm:benchmark_svm",
    "detectors:benchmark_linear",
    "detectors:benchmark_encoder",
    "stream:benchmark_speech_detection_short",
    "stream:benchmark_latency",
    "stream:benchmark_throughput_short",
    "in_car:benchmark_study_short",
    "nkululeko:benchmark_smallest_task",
)


def _import_lazily(name: str) -> Benchmark:
    """Return a benchmark that imports `name` when called, so that a missing peer skips only its own rows."""

    def run_benchmark(data_directory: Path, quick: bool) -> Iterable[Timing]:
        return resolve_name(f"benchmarks.{name}")(data_directory, quick)

    run_benchmark.__name__ = name
    return run_benchmark


if __name__ == "__main__":
    run_benchmarks(*map(_import_lazily, FULL_SUITE), short_suite=list(map(_import_lazily, SHORT_SUITE)))
