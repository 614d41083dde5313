"""Build the manifests of the accuracy benchmark's tasks. None of the tasks is intoxication.

For a task with a fixed split, design decisions use its training speakers, and reported figures its test speakers.
"""

from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import soundfile

from benchmarks.corpora import POSITIVE_LABELS, read_manifest
from scripts import open_data
from scripts.prosody_change import NO_CHANGE, SMALL_CHANGE, ProsodyChange
from sobervoice.audio.loading import load_audio
from sobervoice.audio.samples import RATE_HZ, Samples
from sobervoice.io.digests import derive_seed

_SIX_SPEAKER_SUFFIX = "-six"
_SIMULATED_TASK = "planted"
TASK_NAMES = (*POSITIVE_LABELS, *(name + _SIX_SPEAKER_SUFFIX for name in POSITIVE_LABELS), _SIMULATED_TASK)

_SIX_SPEAKER_CONDITIONS = "clean,city+music5,highway,cobble+music15"
_DEVELOPMENT_FOLDS = ("1", "2")  # of RAVDESS; EmoDB has too few speakers to reserve any
_SIMULATED_CLIPS_PER_SPEAKER = {"train": 8, "test": 20}
_SIMULATED_CLIP_S = 6


class Task(NamedTuple):
    """Hold a task's corpus, its positive label and its test conditions."""

    manifest: pd.DataFrame
    positive_label: str
    conditions: str


def build_task(data_directory: Path, name: str, seed: int, output_directory: Path) -> Task:
    """Return the task `name`. `seed` draws six training speakers; generated audio goes to `output_directory`."""
    if name == _SIMULATED_TASK:
        return Task(write_simulated_corpus(data_directory, output_directory), "changed", "clean")
    base_name = name.removesuffix(_SIX_SPEAKER_SUFFIX)
    table = read_manifest(data_directory.resolve() / f"{base_name}.csv")
    if name == base_name:
        return Task(table, POSITIVE_LABELS[name], "paper")
    is_development = table["fold"].isin(_DEVELOPMENT_FOLDS) | (base_name == "bored")
    candidates = table[is_development].drop_duplicates("speaker")
    training_speakers = candidates.groupby("sex").sample(3, random_state=seed)["speaker"]
    table["split"] = table["speaker"].isin(training_speakers).map({True: "train", False: "test"})
    if not is_development.all():
        table = table[~is_development | (table["split"] == "train")]
    return Task(table.drop(columns="fold"), POSITIVE_LABELS[base_name], _SIX_SPEAKER_CONDITIONS)


def write_simulated_corpus(
    data_directory: Path, output_directory: Path, clips_per_speaker: Mapping[str, int] = _SIMULATED_CLIPS_PER_SPEAKER
) -> pd.DataFrame:
    """Apply the small change to every second clip of each speaker, and return the manifest.

    `clips_per_speaker` gives the count for each split. Files that already exist in `output_directory` are reused.
    """
    audio_directory = output_directory.resolve() / _SIMULATED_TASK
    audio_directory.mkdir(parents=True, exist_ok=True)
    rows = []
    for (split, clip_count), manifest_name in product(clips_per_speaker.items(), ("everyday.csv", "chapters.csv")):
        table = pd.DataFrame(open_data.list_speech_rows(data_directory, manifest_name, held_out=split == "test"))
        for speaker, speaker_rows in table.groupby("speaker"):
            for index, clip in enumerate(speaker_rows.sample(clip_count, random_state=0).to_dict("records")):
                label, change = (("unchanged", NO_CHANGE), ("changed", SMALL_CHANGE))[index % 2]
                path = audio_directory / f"{speaker}-{index}.wav"
                if not path.exists():
                    soundfile.write(path, _apply_in_two_passes(data_directory / clip["path"], change), RATE_HZ, "FLOAT")
                rows.append({"path": path, "speaker": speaker, "sex": clip["sex"], "label": label, "split": split})
    return pd.DataFrame(rows)


def _apply_in_two_passes(path: Path, change: ProsodyChange) -> Samples:
    """Apply a random change and then the remainder of `change`.

    After a single pass, the pitch periods that PSOLA repeats would leak the label.
    """
    generator = np.random.default_rng(derive_seed(path.name))
    tempo = change.tempo**0.5 * np.exp(generator.uniform(-0.2, 0.2))
    semitones = change.semitones / 2 + generator.uniform(-2, 2)
    samples = ProsodyChange(tempo, semitones).apply(load_audio(path)[: (_SIMULATED_CLIP_S + 1) * RATE_HZ])
    samples = ProsodyChange(change.tempo / tempo, change.semitones - semitones).apply(samples)
    # Truncate after the change, or a long clip's duration would leak the label.
    return samples[: _SIMULATED_CLIP_S * RATE_HZ]
