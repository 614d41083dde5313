"""Simulate daily check-ins from the digit recordings of AudioMNIST.

A day is five prompts of four digits, from repetitions that no other day uses. PSOLA gives each day an offset in tempo
and pitch. The digits were recorded in isolation and in one session, so results are optimistic.
"""

from functools import lru_cache
from pathlib import Path

import numpy as np

from scripts.open_data import Row, list_speech_rows
from scripts.prosody_change import NO_CHANGE, ProsodyChange
from sobervoice.audio.loading import load_audio
from sobervoice.audio.samples import RATE_HZ, Samples
from sobervoice.io.digests import derive_seed

# Each digit occurs twice, so 32 repetitions give 16 days.
PROMPTS = (
    "four one seven two",
    "nine zero five three",
    "eight six two nine",
    "three seven zero eight",
    "five four six one",
)
DAY_COUNT = 16
PROFILE_DAY_COUNT = 8
DAY_TEMPO_STD = 0.04
DAY_SEMITONES_STD = 0.7


def list_speakers(data_directory: Path, *, held_out: bool) -> dict[str, str]:
    """Return the sex of each training or `held_out` speaker of digits.csv."""
    return {row["speaker"]: row["sex"] for row in list_speech_rows(data_directory, "digits.csv", held_out=held_out)}


def simulate_day(data_directory: Path, speaker: str, day: int, change: ProsodyChange = NO_CHANGE) -> list[Samples]:
    """Return one recording for each of `PROMPTS`, with the offset of `day` (0 to 15) and `change` on top of it."""
    random = np.random.default_rng(derive_seed("check-in day", speaker, day))
    total_change = ProsodyChange(
        change.tempo * float(np.exp(random.normal(0, DAY_TEMPO_STD))),
        change.semitones + random.normal(0, DAY_SEMITONES_STD),
    )
    return [total_change.apply(recording) for recording in join_prompts(data_directory, speaker, day)]


def join_prompts(data_directory: Path, speaker: str, day: int) -> list[Samples]:
    """Return the unprocessed recordings of `PROMPTS` for `day`."""
    tokens = load_tokens(data_directory, speaker)
    # A day's two repetitions are far apart, so that drift within the recording session is not a day effect.
    repetitions = {digit: iter((day, day + DAY_COUNT)) for digit in tokens}
    return [np.concatenate([tokens[digit][next(repetitions[digit])] for digit in prompt.split()]) for prompt in PROMPTS]


@lru_cache(maxsize=2)
def load_tokens(data_directory: Path, speaker: str) -> dict[str, list[Samples]]:
    rows = [row for row in _read_rows(data_directory) if row["speaker"] == speaker]
    samples = load_audio(data_directory / rows[0]["path"])
    tokens: dict[str, list[Samples]] = {}
    for row in sorted(rows, key=lambda row: int(row["repetition"])):
        start, end = (round(float(row[column]) * RATE_HZ) for column in ("start_s", "end_s"))
        tokens.setdefault(row["prompt"], []).append(samples[start:end])
    return tokens


@lru_cache
def _read_rows(data_directory: Path) -> list[Row]:
    return [
        row for held_out in (False, True) for row in list_speech_rows(data_directory, "digits.csv", held_out=held_out)
    ]
