"""Time functions and commands, and print the timings as a Markdown table."""

import argparse
import os
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from sobervoice.io.files import find_cached_path

SOBERVOICE_COMMAND = (sys.executable, "-m", "sobervoice")

# A benchmark takes the directory of recordings and the flag --quick.
type Benchmark = Callable[[Path, bool], Iterable[Timing]]


class MissingPeerError(Exception):
    """Report that a peer is not installed. The message says how to install it."""


@dataclass(frozen=True)
class Timing:
    """Hold one table row: a job's duration in sobervoice and, if there is one, in a peer."""

    job: str
    duration_s: float
    peer_name: str = ""
    peer_duration_s: float | None = None
    note: str = ""

    def __str__(self) -> str:
        peer_cells = "| |"
        if self.peer_duration_s:
            speedup = self.peer_duration_s / self.duration_s
            peer_cells = f"{self.peer_name} | {self.peer_duration_s:.4g} | {speedup:.1f}x"
        return f"| {self.job} | {self.duration_s:.4g} | {peer_cells} | {self.note} |"


class CommandUsage(NamedTuple):
    """Hold a command's wall time and the peak resident memory of its largest process."""

    wall_time_s: float
    peak_memory_mb: float


def time_functions(
    *functions: Callable[[], object], repeat_count: int = 5, warm_up: bool = True, thread_count: int = 1
) -> list[float]:
    """Return the median wall time in seconds of each of `functions`, over `repeat_count` calls.

    The calls are interleaved, so that a drift in the machine's speed affects all functions alike. With `warm_up`, an
    additional first call is not counted. BLAS and OpenMP are limited to `thread_count` threads.
    """
    durations_by_function: list[list[float]] = [[] for _ in functions]
    with threadpool_limits(thread_count):
        for _ in range(repeat_count + warm_up):
            for function, durations_s in zip(functions, durations_by_function, strict=True):
                start_s = perf_counter()
                function()
                durations_s.append(perf_counter() - start_s)
    return [median(durations_s[warm_up:]) for durations_s in durations_by_function]


def time_command(*command: object) -> CommandUsage:
    """Run `command` under GNU time, discard its standard output, and return its resource usage."""
    with tempfile.NamedTemporaryFile("r") as memory_report:
        start_s = perf_counter()
        timed_command = ["time", "-f", "%M", "-o", memory_report.name, *map(str, command)]
        subprocess.run(timed_command, check=True, stdout=subprocess.DEVNULL)
        return CommandUsage(perf_counter() - start_s, int(memory_report.read()) * 1024 / 1e6)


def build_uncached_command(temporary_directory: Path) -> tuple[str, ...]:
    """Return the sobervoice command with an empty feature cache under `temporary_directory`.

    Pretrained models stay cached, because a user downloads them only once.
    """
    cache_directory = tempfile.mkdtemp(dir=temporary_directory)
    model_directory = os.environ.get("SOBERVOICE_MODELS") or find_cached_path("models")
    return ("env", f"SOBERVOICE_CACHE={cache_directory}", f"SOBERVOICE_MODELS={model_directory}", *SOBERVOICE_COMMAND)


def create_argument_parser(description: str | None = None, *, with_quick: bool = False) -> argparse.ArgumentParser:
    """Return a parser with the option --data and, if `with_quick`, the flag --quick."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="directory of real recordings")
    if with_quick:
        parser.add_argument("--quick", action="store_true", help="use small inputs, to check that it runs")
    return parser


def run_benchmarks(*benchmarks: Benchmark, short_suite: Sequence[Benchmark] = ()) -> None:
    """Parse the command line, run `benchmarks` (or `short_suite`, with --short) and print one table.

    A benchmark that lacks its peer or raises does not stop the others. The exit status is 1 if any raised.
    """
    parser = create_argument_parser(with_quick=True)
    if short_suite:
        parser.add_argument("--short", dest="suite", action="store_const", const=short_suite, help="the main rows only")
    arguments = parser.parse_args(namespace=argparse.Namespace(suite=benchmarks))
    if not arguments.data.is_dir():
        parser.error(f"--data={arguments.data} is not a directory; pass the directory of recordings")
    print(f"{os.cpu_count()} cores\n\n| Job | Ours, s | Peer | Peer, s | Ratio | Note |\n|---|---|---|---|---|---|")
    has_failure = False
    for benchmark in arguments.suite:
        try:
            for timing in benchmark(arguments.data.resolve(), arguments.quick):
                print(timing, flush=True)
        except ModuleNotFoundError as error:
            _print_status_row(benchmark, f"skipped: no `{error.name}`; see benchmarks/requirements.txt")
        except MissingPeerError as error:
            _print_status_row(benchmark, f"skipped: {error}")
        except Exception as error:
            traceback.print_exc()
            _print_status_row(benchmark, f"FAILED: {type(error).__name__}")
            has_failure = True
    sys.exit(has_failure)


def _print_status_row(benchmark: Benchmark, status: str) -> None:
    print(f"| `{benchmark.__name__}` | | | | | {status} |", flush=True)
