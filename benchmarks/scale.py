"""Measure time and memory on large inputs.

    python -m benchmarks.scale [alc] [encoder] [corpus] [recording]

Without a name all four run. `alc` and `encoder` write 12 GB under TMPDIR, and `recording` 350 MB.
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from time import perf_counter

import pandas as pd
import psutil
import soundfile

from benchmarks.corpora import load_speech, read_manifest
from benchmarks.harness import Timing, build_uncached_command, run_benchmarks
from benchmarks.synthetic_alc import write_alc, write_full_size_alc
from sobervoice.audio.samples import RATE_HZ

_MEMORY_POLL_INTERVAL_S = 0.2


def _profile_command(job: str, audio_s: float, temporary_directory: Path, *arguments: object) -> Timing:
    """Run sobervoice with `arguments` and an empty cache. Memory is the peak of the sum over its processes."""
    peak_bytes = 0
    with tempfile.TemporaryDirectory(dir=temporary_directory) as cache_directory:
        start_s = perf_counter()
        command = [*build_uncached_command(Path(cache_directory)), *map(str, arguments)]
        parent = psutil.Popen(command, stdout=subprocess.DEVNULL)
        while parent.poll() is None:
            with suppress(psutil.NoSuchProcess):
                processes = (parent, *parent.children(recursive=True))
                peak_bytes = max(peak_bytes, sum(process.memory_info().rss for process in processes))
            with suppress(psutil.TimeoutExpired):
                parent.wait(_MEMORY_POLL_INTERVAL_S)
        duration_s = perf_counter() - start_s
    if parent.returncode:
        raise subprocess.CalledProcessError(parent.returncode, command)
    note = f"{audio_s / 3600:.2f} h of audio, {audio_s / duration_s:.0f}x real time, {peak_bytes / 1e6:.0f} MB in all"
    return Timing(job, duration_s, note=note)


def _profile_on_synthetic_alc(job: str, data_directory: Path, quick: bool, *command: str) -> Timing:
    with tempfile.TemporaryDirectory() as temporary_name:
        directory = Path(temporary_name)
        clips = (write_alc if quick else write_full_size_alc)(directory / "alc")
        audio_s = sum(soundfile.info(path).duration for path in (directory / "alc").rglob("*.wav"))
        arguments = (*command, directory / "alc", "--music", data_directory / "music", "--out", directory / "out")
        return _profile_command(f"{job}, synthetic ALC of {len(clips):,} clips", audio_s, directory, *arguments)


def benchmark_alc_study(data_directory: Path, quick: bool) -> list[Timing]:
    """Run the in-car study on a synthetic corpus of ALC's size."""
    return [_profile_on_synthetic_alc("in-car study", data_directory, quick, "reproduce", "in-car")]


def benchmark_encoder_training(data_directory: Path, quick: bool) -> list[Timing]:
    """Train `encoder` on a synthetic corpus of ALC's size."""
    return [_profile_on_synthetic_alc("training `encoder`", data_directory, quick, "train", "--recipe", "encoder")]


def benchmark_large_corpus(data_directory: Path, quick: bool) -> Iterator[Timing]:
    """Extract features from one and from ten copies of intensity.csv. The cache is off, as the copies are equal."""
    table = read_manifest(data_directory / "intensity.csv").head(50 if quick else None)
    audio_s = sum(soundfile.info(path).duration for path in table["path"])
    with tempfile.TemporaryDirectory() as temporary_name:
        directory = Path(temporary_name)
        for copy_count in (1, 10):
            copies = [
                table.assign(path=_create_symlinks(table["path"], directory / f"{copy_count}-{index}"))
                for index in range(copy_count)
            ]
            pd.concat(copies).to_csv(directory / "corpus.csv", index=False)
            job = f"features, {copy_count * len(table):,} files"
            arguments = ("features", directory / "corpus.csv", "--out", directory / "features.parquet", "--no-cache")
            yield _profile_command(job, copy_count * audio_s, directory, *arguments)


def _create_symlinks(paths: pd.Series, link_directory: Path) -> list[Path]:
    link_directory.mkdir()
    for path in paths:
        (link_directory / path.name).symlink_to(path)
    return [link_directory / path.name for path in paths]


def benchmark_long_recording(data_directory: Path, quick: bool) -> Iterator[Timing]:
    """Run `features` and `detect` on single files of 18 minutes and of three hours."""
    speech_s = 12 if quick else 1080
    speech = load_speech(data_directory, speech_s)
    with tempfile.TemporaryDirectory() as temporary_name:
        directory = Path(temporary_name)
        path = directory / "long.wav"
        for repeat_count in (1, 10):
            with soundfile.SoundFile(path, "w", RATE_HZ, 1, "PCM_16") as wav_file:
                for _ in range(repeat_count):
                    wav_file.write(speech)
            audio_s = repeat_count * speech_s
            for command, *options in (("features", "--out", directory / "features.parquet"), ("detect",)):
                job = f"{command}, one file of {audio_s / 60:g} min"
                yield _profile_command(job, audio_s, directory, command, path, *options)


BENCHMARKS = {
    "alc": benchmark_alc_study,
    "encoder": benchmark_encoder_training,
    "corpus": benchmark_large_corpus,
    "recording": benchmark_long_recording,
}

if __name__ == "__main__":
    selected_names = [argument for argument in sys.argv[1:] if argument in BENCHMARKS]
    sys.argv = [argument for argument in sys.argv if argument not in BENCHMARKS]
    run_benchmarks(*(BENCHMARKS[name] for name in selected_names or BENCHMARKS))
