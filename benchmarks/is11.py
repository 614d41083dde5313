"""Time the IS11 feature set against openSMILE's: single clips on one core, and a whole corpus on all cores."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import opensmile

from benchmarks.corpora import clip_to_int16_range, load_speech, read_manifest
from benchmarks.harness import SOBERVOICE_COMMAND, Timing, run_benchmarks, time_command, time_functions
from sobervoice.audio.samples import RATE_HZ, Samples
from sobervoice.features.is11 import is11

# Unlike our command, the peer writes no output file.
_PEER_PROGRAM = """
import sys, opensmile, pandas, pathlib
manifest = pathlib.Path(sys.argv[1])
files = [str(manifest.parent / path) for path in pandas.read_csv(manifest).path]
workers = {"num_workers": int(sys.argv[2]), "multiprocessing": sys.argv[3] == "processes"}
opensmile.Smile(opensmile.FeatureSet.IS11, **workers).process_files(files)
"""


def benchmark_clips(data_directory: Path, quick: bool) -> Iterator[Timing]:
    """Time feature extraction from 60 s of speech in memory, in clips of three durations."""
    extract_peer_features = partial(opensmile.Smile(opensmile.FeatureSet.IS11), sampling_rate=RATE_HZ)
    speech = clip_to_int16_range(load_speech(data_directory, 60, first_file_index=14))

    def process_clips(extract_features: Callable[[Samples], object], clip_s: int) -> list[object]:
        return [extract_features(clip) for clip in speech.reshape(-1, clip_s * RATE_HZ)]

    for clip_s in (2, 10, 60):
        duration_s, peer_duration_s = time_functions(
            partial(process_clips, is11, clip_s),
            partial(process_clips, extract_peer_features, clip_s),
            repeat_count=1 if quick else 3,
        )
        job = f"IS11 of a minute of speech in clips of {clip_s} s, one core"
        yield Timing(job, duration_s, "openSMILE", peer_duration_s, f"{60 / duration_s:,.0f}x real time")


def benchmark_corpus(data_directory: Path, quick: bool) -> list[Timing]:
    """Time `features` on intensity.csv against the faster of openSMILE's two kinds of worker."""
    table = read_manifest(data_directory / "intensity.csv")[: 40 if quick else None]
    with tempfile.TemporaryDirectory() as temporary_name:
        manifest_path, output_path = Path(temporary_name, "corpus.csv"), Path(temporary_name, "out.parquet")
        table.to_csv(manifest_path, index=False)
        command = (*SOBERVOICE_COMMAND, "features", manifest_path, "--no-cache", "--out", output_path)
        median_usage = sorted(time_command(*command) for _ in range(3))[1]
        peer_duration_s, worker_kind = min(
            (time_command(sys.executable, "-c", _PEER_PROGRAM, manifest_path, os.cpu_count(), kind).wall_time_s, kind)
            for kind in ("threads", "processes")
        )
    job = f"`features`, {len(table):,} files to Parquet, all cores, start-up included"
    peer_name = f"openSMILE `process_files`, {worker_kind}"
    return [Timing(job, median_usage.wall_time_s, peer_name, peer_duration_s, f"{median_usage.peak_memory_mb:.0f} MB")]


if __name__ == "__main__":
    run_benchmarks(benchmark_clips, benchmark_corpus)
