"""Time `reproduce in-car`, from start-up to report with an empty cache, against the script in in_car_peer.py."""

import shutil
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

from benchmarks.corpora import prepare_task_manifest
from benchmarks.harness import SOBERVOICE_COMMAND, Timing, build_uncached_command, run_benchmarks, time_command
from sobervoice.audio.discovery import list_audio_files
from sobervoice.audio.loading import load_audio
from sobervoice.audio.samples import RATE_HZ
from sobervoice.data.cabin.conditions import ROADS
from sobervoice.data.cabin.road_noise import generate_road_noise
from sobervoice.training.hinge import fit_hinge

_PEER_MODULE = "benchmarks.in_car_peer"


def _write_background_audio(music_directory: Path, output_directory: Path) -> None:
    """Write the songs for both programs, and road noise for the peer. Our time includes generating the noise."""
    recordings_by_kind = {road: [0.1 * generate_road_noise(road, car) for car in range(48)] for road in ROADS}
    recordings_by_kind["music"] = [load_audio(path) for path in list_audio_files(music_directory)]
    for kind, recordings in recordings_by_kind.items():
        for index, samples in enumerate(recordings):
            path = output_directory / ("train" if index % 4 else "test") / kind / f"{index}.wav"
            path.parent.mkdir(parents=True, exist_ok=True)
            # A float WAV header holds a timestamp, and songs are assigned to splits by the digest of their bytes.
            soundfile.write(path, samples, RATE_HZ, "PCM_24")
    for split in ("train", "test"):
        shutil.copytree(output_directory / split / "music", output_directory / "songs", dirs_exist_ok=True)


def _compile_kernels(data_directory: Path, temporary_directory: Path) -> None:
    """Fill Numba's cache. Compilation is not timed, because it happens once for each installation."""
    clip_path = list_audio_files(data_directory / "ravdess")[0]
    time_command(*SOBERVOICE_COMMAND, "features", clip_path, "--out", temporary_directory / "warm.npz", "--no-cache")
    fit_hinge(np.eye(2, dtype=np.float32), np.array([False, True]), np.ones(2))


def _format_mean_uars(results_path: Path) -> str:
    return ", ".join(f"{uar:.1f}" for uar in pd.read_csv(results_path).groupby("recipe")["uar"].mean())


def benchmark_study(data_directory: Path, quick: bool, task_name: str = "sad") -> list[Timing]:
    """Time both programs on `task_name`, and note the mean UAR of each recipe."""
    import_module(_PEER_MODULE)  # reports a missing peer before any work is done
    with tempfile.TemporaryDirectory() as temporary_name:
        directory = Path(temporary_name)
        _write_background_audio(data_directory / "music", directory / "sounds")
        manifest_path = prepare_task_manifest(data_directory, task_name, directory, quick)
        _compile_kernels(data_directory, directory)
        usage = time_command(
            *(*build_uncached_command(directory), "reproduce", "in-car", manifest_path),
            *("--positive", task_name, "--music", directory / "sounds" / "songs", "--out", directory / "ours"),
        )
        peer_usage = time_command(
            sys.executable, "-m", _PEER_MODULE, manifest_path, task_name, directory / "sounds", directory / "peer.csv"
        )
        note = (
            f"mean UAR of clean training, A and B: ours {_format_mean_uars(directory / 'ours' / 'results.csv')}; "
            f"peer {_format_mean_uars(directory / 'peer.csv')}"
        )
    job = f"in-car study on {manifest_path.name}, all cores"
    return [Timing(job, usage.wall_time_s, "audiomentations, openSMILE, scikit-learn", peer_usage.wall_time_s, note)]


def benchmark_study_short(data_directory: Path, quick: bool) -> list[Timing]:
    """Time the study on the smallest corpus."""
    return benchmark_study(data_directory, quick, "bored")


if __name__ == "__main__":
    run_benchmarks(benchmark_study)
