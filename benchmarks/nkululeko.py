"""Compare `compare` on clean speech with nkululeko's eGeMAPS and SVM, in UAR and in time from manifest to result.

NKULULEKO_PYTHON names the Python of an environment that holds nkululeko; see requirements.txt.
Both programs use every core and the manifest's folds, and start with no cached features.
"""

import configparser
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from time import perf_counter

import pandas as pd

from benchmarks.corpora import POSITIVE_LABELS, prepare_task_manifest, read_manifest
from benchmarks.harness import MissingPeerError, Timing, build_uncached_command, run_benchmarks, time_command
from sobervoice.features.encoder import ensure_encoder_graph

RECIPES = ("light-clean", "light", "encoder")

# The function that nkululeko's command calls. Its result is the UAR of all folds' pooled predictions, as ours is.
_PEER_PROGRAM = "import sys, nkululeko.nkululeko as n; print(n.doit(sys.argv[1])[0])"


def _run_peer(python: str, manifest_path: Path, directory: Path, *, use_defaults: bool = False) -> float:
    """Return nkululeko's UAR in percent. It reuses features that an earlier run left in `directory`.

    Unless `use_defaults`, features are standardised and classes are balanced.
    """
    table = read_manifest(manifest_path).rename(columns={"path": "file", "label": "state"})
    table[["file", "speaker", "state", "fold"]].to_csv(directory / "corpus.csv", index=False)
    config = configparser.ConfigParser(interpolation=None)
    config["EXP"] = {"root": str(directory), "name": "experiment"}
    config["DATA"] = {
        "databases": "['corpus']",
        "corpus": str(directory / "corpus.csv"),
        "corpus.type": "csv",
        "target": "state",
        "labels": str(sorted(set(table["state"]))),
    }
    config["FEATS"] = {"type": "['os']"}
    config["MODEL"] = {"type": "svm", "logo": str(table["fold"].nunique()), "n_jobs": str(os.cpu_count())}
    if not use_defaults:
        config["FEATS"]["scale"] = "standard"
        config["MODEL"]["class_weight"] = "True"
    with (directory / "experiment.ini").open("w") as config_file:
        config.write(config_file)
    command = [python, "-I", "-c", _PEER_PROGRAM, "experiment.ini"]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError(f"nkululeko failed:\n{process.stdout[-1000:]}\n{process.stderr[-2000:]}")
    return 100 * float(process.stdout.split()[-1])


def _benchmark_task(data_directory: Path, task_name: str, quick: bool, *, with_defaults: bool) -> Iterator[Timing]:
    """Time each recipe and the peer. If `with_defaults`, also note the peer's UAR in its default configuration."""
    python = os.environ.get("NKULULEKO_PYTHON")
    if not python or not Path(python).is_file():
        raise MissingPeerError("set NKULULEKO_PYTHON to a Python that has nkululeko; see benchmarks/requirements.txt")
    python = str(Path(python).absolute())
    # One-time costs are not timed: the peer's bytecode compilation, and our model download.
    subprocess.run([python, "-I", "-c", "import nkululeko.nkululeko"], check=True)
    ensure_encoder_graph()
    with tempfile.TemporaryDirectory() as temporary_name:
        directory = Path(temporary_name)
        manifest_path = prepare_task_manifest(data_directory, task_name, directory, quick)
        start_s = perf_counter()
        peer_note = f"nkululeko {_run_peer(python, manifest_path, directory):.1f}"
        peer_duration_s = perf_counter() - start_s
        if with_defaults:
            peer_note += f" (default {_run_peer(python, manifest_path, directory, use_defaults=True):.1f})"
        for recipe in RECIPES:
            usage = time_command(
                *(*build_uncached_command(directory), "compare", manifest_path, "--recipes", recipe),
                *("--positive", POSITIVE_LABELS[task_name], "--out", directory / recipe),
            )
            job = f"`compare` with `{recipe}` on {task_name}.csv, all cores"
            note = f"UAR {pd.read_csv(directory / recipe / 'results.csv')['uar'].item():.1f}; {peer_note}"
            yield Timing(job, usage.wall_time_s, "nkululeko", peer_duration_s, note)


def benchmark_smallest_task(data_directory: Path, quick: bool) -> Iterator[Timing]:
    """Run the comparison on bored.csv."""
    return _benchmark_task(data_directory, "bored", quick, with_defaults=False)


def benchmark_all_tasks(data_directory: Path, quick: bool) -> Iterator[Timing]:
    """Run the comparison on all three tasks, also with nkululeko's default configuration."""
    for task_name in list(POSITIVE_LABELS)[: 1 if quick else None]:
        yield from _benchmark_task(data_directory, task_name, quick, with_defaults=True)


if __name__ == "__main__":
    run_benchmarks(benchmark_all_tasks)
