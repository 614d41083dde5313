"""Load the manifests, recordings and detectors that several benchmarks share."""

from pathlib import Path

import numpy as np
import pandas as pd

import sobervoice
from scripts import open_data
from sobervoice.audio.discovery import list_audio_files
from sobervoice.audio.loading import load_audio
from sobervoice.audio.samples import RATE_HZ, Samples
from sobervoice.detection.detector import Detector
from sobervoice.workflows.demo import CORPUS, STATE

# The positive label of each acted-state task, by the stem of its manifest.
POSITIVE_LABELS = {"sad": "sad", "intensity": "strong", "bored": "bored"}


def read_manifest(manifest_path: Path) -> pd.DataFrame:
    """Return the manifest as a table of strings, with `path` joined to the manifest's directory."""
    table = pd.read_csv(manifest_path, dtype=str)
    return table.assign(path=[manifest_path.parent / path for path in table["path"]])


def write_minimal_manifest(manifest_path: Path, output_path: Path) -> Path:
    """Write the first clip of each speaker and label in `manifest_path` to `output_path`, and return the latter."""
    read_manifest(manifest_path).groupby(["speaker", "label"]).head(1).to_csv(output_path, index=False)
    return output_path


def prepare_task_manifest(data_directory: Path, task_name: str, temporary_directory: Path, quick: bool) -> Path:
    """Return the path of a task's manifest or, if `quick`, of a minimal one in `temporary_directory`."""
    manifest_path = data_directory / f"{task_name}.csv"
    return write_minimal_manifest(manifest_path, temporary_directory / "minimal.csv") if quick else manifest_path


def load_speech(data_directory: Path, duration_s: float, first_file_index: int = 0) -> Samples:
    """Return `duration_s` of read speech, concatenated from the files in everyday/ from `first_file_index` on."""
    clips: list[Samples] = []
    for path in list_audio_files(data_directory / "everyday")[first_file_index:]:
        clips.append(load_audio(path))
        if sum(map(len, clips)) >= duration_s * RATE_HZ:
            break
    return np.resize(np.concatenate(clips), round(duration_s * RATE_HZ))


def clip_to_int16_range(samples: Samples) -> Samples:
    """Limit `samples` to what 16 bits can hold, because openSMILE wraps values beyond full scale."""
    return samples.clip(-1, 32767 / 32768)


def load_held_out_speaker(data_directory: Path) -> tuple[list[Samples], Samples]:
    """Return ten enrolment clips from one chapter of a held-out speaker, and 60 s from another chapter."""
    table = pd.DataFrame(open_data.list_speech_rows(data_directory, "chapters.csv", held_out=True))
    speaker = table.groupby("speaker")["session"].nunique().idxmax()
    paths_by_chapter = table[table["speaker"] == speaker].groupby("session")["path"].apply(list)
    enrolment_clips, test_clips = (
        [load_audio(data_directory / path) for path in paths[:10]] for paths in sorted(paths_by_chapter, key=len)[-2:]
    )
    return enrolment_clips, np.resize(np.concatenate(test_clips), 60 * RATE_HZ)


def train_demo_detector(recipe: str, output_directory: Path) -> Detector:
    """Train `recipe` into `output_directory / recipe` on a few demo clips; inference time does not depend on them."""
    manifest_path = write_minimal_manifest(CORPUS, output_directory / "demo.csv")
    return sobervoice.train(manifest_path, output_directory / recipe, recipe=recipe, positive=STATE, jobs=1)
