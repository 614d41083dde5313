"""Write a simulated alcohol study in a lab's file layout. Nobody in it drank: PSOLA slows and raises their speech.

python -m benchmarks.imitated_study DATA OUTPUT_DIRECTORY
"""

import sys
from datetime import datetime, timedelta
from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from parselmouth.praat import call

from scripts import open_data
from scripts.prosody_change import LARGE_CHANGE, ProsodyChange
from sobervoice.audio.loading import load_audio
from sobervoice.audio.samples import RATE_HZ, Samples

_PEAK_FRACTIONS = (0.0, 0.6, 1.0, 0.8, 0.45, 0.15)  # a sober recording, then one every hour
_SENTENCE_COUNTS = (5, 3, 3, 3, 3, 3)
_PEAK_RANGE_MG_L = (0.55, 0.9)  # about 1.2 to 1.9 per mille
_LARGE_CHANGE_MG_L = 0.57  # 1.2 per mille
_START_TIME = datetime(2026, 3, 2, 14)
_PAUSE = np.zeros(RATE_HZ // 4, np.float32)
_TIER_NAMES = ("experimenter", "participant")
_HEADINGS = ["Recording", "Participant", "Gender", "Site", "Taken at", "BrAC (mg/L)"]


def write_study(data_directory: Path, output_directory: Path, participant_count: int = 18) -> Path:
    """Write a recording and a TextGrid for each participant and hour, and return the workbook that lists them."""
    # No shipped weights were trained on the held-out speakers.
    speakers = pd.DataFrame(open_data.list_speech_rows(data_directory, "everyday.csv", held_out=True)).groupby(
        "speaker"
    )
    *participants, experimenter = (rows for _, rows in list(speakers)[: participant_count + 1])
    instructions = cycle([load_audio(data_directory / path) for path in experimenter["path"]])
    generator = np.random.default_rng(0)
    (output_directory / "recordings").mkdir(parents=True)
    rows = []
    for number, participant_rows in enumerate(participants, 1):
        sentences = (load_audio(data_directory / path) for path in participant_rows["path"])
        peak_mg_l = generator.uniform(*_PEAK_RANGE_MG_L)
        for hour, (fraction, sentence_count) in enumerate(zip(_PEAK_FRACTIONS, _SENTENCE_COUNTS, strict=True)):
            brac_mg_l = round(fraction * peak_mg_l, 2)
            dose = brac_mg_l / _LARGE_CHANGE_MG_L
            change = ProsodyChange(1 + dose * (LARGE_CHANGE.tempo - 1), dose * LARGE_CHANGE.semitones)
            answers = [("participant", change.apply(next(sentences))) for _ in range(sentence_count)]
            questions = [("experimenter", next(instructions)) for _ in range(2)]
            name = f"recordings/P{number:02}_hour{hour}.flac"
            _write_recording(output_directory / name, [questions[0], *answers[:2], questions[1], *answers[2:]])
            time = _START_TIME + timedelta(days=number, hours=hour)
            rows.append((name, f"P{number:02}", participant_rows["sex"].iloc[0], "AB"[number % 2], time, brac_mg_l))
    workbook_path = output_directory / "readings.xlsx"
    pd.DataFrame(rows, columns=_HEADINGS).to_excel(workbook_path, index=False)
    return workbook_path


def _write_recording(path: Path, turns: list[tuple[str, Samples]]) -> None:
    """Write `turns`, each a tier name and its samples, to `path`, and their boundaries to a TextGrid beside it."""
    samples = np.concatenate([*(chunk for _, turn in turns for chunk in (_PAUSE, turn)), _PAUSE])
    soundfile.write(path, samples, RATE_HZ)
    textgrid = call("Create TextGrid", 0, len(samples) / RATE_HZ, " ".join(_TIER_NAMES), "")
    end = 0
    for tier_name, turn in turns:
        tier_number = _TIER_NAMES.index(tier_name) + 1
        start = end + len(_PAUSE)
        end = start + len(turn)
        for boundary in (start, end):
            call(textgrid, "Insert boundary", tier_number, boundary / RATE_HZ)
        interval_count = call(textgrid, "Get number of intervals", tier_number)
        call(textgrid, "Set interval text", tier_number, interval_count - 1, "speech")
    textgrid.save(str(path.with_suffix(".TextGrid")))


if __name__ == "__main__":
    print(f"Wrote {write_study(Path(sys.argv[1]), Path(sys.argv[2]))}")
