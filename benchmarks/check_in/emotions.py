"""Evaluate matched text on real changes: actors who say their enrolled sentences again in another emotion.

A profile is up to ten neutral clips, enrolled without their prompts. RAVDESS and EmoDB are not divided into training
and held-out speakers.
"""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import batched
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.check_in.results import Result, Sample, format_rate, get_outcome
from benchmarks.corpora import read_manifest
from benchmarks.sessions import BUILTIN_DETECTOR
from sobervoice import Profile, Reading, load_audio
from sobervoice.audio.samples import RATE_HZ
from sobervoice.io.digests import derive_seed

_NEUTRAL_LABELS = {"sad.csv": "even", "bored.csv": "neutral"}
_ENROLMENT_CLIP_COUNT = 10
_TRIAL_CLIP_COUNT = 5
# The reference for speech time: frames near the loudest one, and the gaps between them that are too short for a pause.
_FRAME_S = 0.02
_SPEECH_RANGE_DB = 30
_MIN_PAUSE_S = 0.2


@cache
def _read_clips(sample: Sample, manifest_name: str, label: str) -> dict[str, pd.DataFrame]:
    """Return each speaker's rows with `label`, in the pseudorandom order that `benchmarks.speaker` uses."""
    table = read_manifest(sample.data_directory / manifest_name)
    order_keys = [derive_seed(path.relative_to(sample.data_directory).as_posix()) for path in table["path"]]
    table = table.iloc[sorted(range(len(table)), key=order_keys.__getitem__)]
    table = table[table["label"] == label]
    return {speaker: table[table["speaker"] == speaker] for speaker in sample.select_speakers(set(table["speaker"]))}


@cache
def _enrol_speakers(sample: Sample, manifest_name: str) -> dict[str, tuple[Profile, pd.DataFrame]]:
    """Return each speaker's profile, and the rows that were offered for it."""
    enrolments = {}
    for speaker, rows in _read_clips(sample, manifest_name, _NEUTRAL_LABELS[manifest_name]).items():
        rows = rows[:_ENROLMENT_CLIP_COUNT]
        enrolments[speaker] = BUILTIN_DETECTOR.enrol(list(rows["path"]), on_refusal=lambda _: None), rows
    return enrolments


def _measure_reference_speech_s(path: Path) -> float:
    """Return the speech time in `path` from frame energies alone, independently of the product."""
    samples, frame_size = load_audio(path), round(_FRAME_S * RATE_HZ)
    powers = samples[: len(samples) // frame_size * frame_size].reshape(-1, frame_size).var(axis=1)
    steps_s = _FRAME_S * np.diff(np.flatnonzero(powers > powers.max() / 10 ** (_SPEECH_RANGE_DB / 10)))
    return _FRAME_S + float(np.where(steps_s > _MIN_PAUSE_S, _FRAME_S, steps_s).sum())


def _compute_reference_slowing(enrolled_rows: pd.DataFrame, test_rows: pd.DataFrame) -> float:
    """Return by how many percent `test_rows` last longer than the same prompts in `enrolled_rows`."""
    mean_s_by_prompt = enrolled_rows["path"].map(_measure_reference_speech_s).groupby(enrolled_rows["prompt"]).mean()
    test_s = test_rows["path"].map(_measure_reference_speech_s).sum()
    return 100 * (test_s / mean_s_by_prompt[test_rows["prompt"]].sum() - 1)


def _get_reported_slowing(reading: Reading) -> float | None:
    return next((100 * (marker.value - 1) for marker in reading.markers or () if marker.name == "duration"), None)


def evaluate_timing(sample: Sample) -> Iterator[Result]:
    """Compare the `duration` marker of sad and bored speech with the reference. A missing marker is an error of inf."""
    errors = []
    for manifest_name, label in (("sad.csv", "sad"), ("bored.csv", "bored")):
        for speaker, (profile, enrolled_rows) in _enrol_speakers(sample, manifest_name).items():
            test_rows = _read_clips(sample, manifest_name, label)[speaker]
            test_rows = test_rows[test_rows["prompt"].isin(enrolled_rows["prompt"])]
            if test_rows.empty:
                continue
            slowing = _get_reported_slowing(BUILTIN_DETECTOR.detect_together(list(test_rows["path"]), profile=profile))
            reference = _compute_reference_slowing(enrolled_rows, test_rows)
            errors.append(np.inf if slowing is None else abs(slowing - reference))
    value = f"{np.median(errors):.1f} points ({len(errors)} speakers, {np.isinf(errors).sum()} without the marker)"
    yield Result("Sad or bored: median error of the reported slowing", value, "at most 4 points")


def evaluate_rejections(sample: Sample) -> Iterator[Result]:
    """Count how often the enrolled speaker is rejected, in up to two trials of five clips for each emotion."""
    for name, manifest_name, label, requirement in (
        ("Acting sad", "sad.csv", "sad", "at most 5 %"),
        ("Acting strong emotions", "intensity.csv", "strong", "at most 20 %"),
    ):
        counts = Counter[str]()
        for speaker, (profile, _) in _enrol_speakers(sample, "sad.csv").items():
            paths = _read_clips(sample, manifest_name, label)[speaker]["path"][: 2 * _TRIAL_CLIP_COUNT]
            for trial in batched(paths, _TRIAL_CLIP_COUNT, strict=False):
                if len(trial) == _TRIAL_CLIP_COUNT:
                    counts[get_outcome(BUILTIN_DETECTOR.detect_together(trial, profile=profile))] += 1
        yield Result(f"{name}: enrolled speaker rejected", format_rate(counts, "other_voice"), requirement)
