"""Split the open recordings into those that shipped weights and thresholds are fitted on, and held-out ones."""

import csv
from pathlib import Path

type Row = dict[str, str]

_OPEN_LICENCES = ("CC BY", "CC BY 3.0", "CC0", "Public Domain")


def list_speech_rows(data_directory: Path, manifest: str, *, held_out: bool) -> list[Row]:
    """Return the training or `held_out` rows of `manifest`. Every second speaker of each sex is held out."""
    rows = _read_rows(data_directory / manifest)
    speakers = sorted({(row["sex"], row["speaker"]) for row in rows})[held_out::2]
    return [row for row in rows if (row["sex"], row["speaker"]) in speakers]


def list_training_speech_rows(data_directory: Path) -> list[Row]:
    """Return the rows of the English training speakers. bored.csv is reserved for testing on another language."""
    return [
        row
        for name in ("everyday.csv", "chapters.csv")
        for row in list_speech_rows(data_directory, name, held_out=False)
    ]


def list_calibration_speech_rows(data_directory: Path) -> list[Row]:
    """Return the rows of a third of everyday.csv's training speakers.

    The tempo network is not trained on them, so they give an unbiased estimate of its error.
    """
    rows = list_speech_rows(data_directory, "everyday.csv", held_out=False)
    speakers = sorted({row["speaker"] for row in rows})[::3]
    return [row for row in rows if row["speaker"] in speakers]


def list_sound_rows(data_directory: Path, subdirectory: str, *, held_out: bool) -> list[Row]:
    """Return the rows of credits.csv under "music" or "ambient". Those not licensed for training are `held_out`."""
    rows = [row for row in _read_rows(data_directory / "credits.csv") if row["path"].startswith(subdirectory)]
    return [row for row in rows if (row["licence"] not in _OPEN_LICENCES) == held_out]


def _read_rows(path: Path) -> list[Row]:
    with path.open(encoding="utf-8", newline="") as table:
        return list(csv.DictReader(table))
