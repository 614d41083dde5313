"""Simulate 200 days of check-ins from which the profile learns.

The digits give only eight test days, so this works on measurements, not on audio. Each answer is one of the speaker's
eight measured recordings of that prompt, with its template resampled to the day's tempo and its pitch shifted.
Alignment, the decision and adaptation are the product's own. Replay detection is off, because recordings recur.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from benchmarks.check_in.daily import TEST_DAYS, enrol_speaker, get_date, list_digit_speakers
from benchmarks.check_in.results import Result, Sample, format_rate, get_outcome
from benchmarks.sessions import BUILTIN_DETECTOR
from scripts.check_in_simulation import DAY_SEMITONES_STD, DAY_TEMPO_STD, PROFILE_DAY_COUNT, PROMPTS, join_prompts
from scripts.prosody_change import NO_CHANGE, SMALL_CHANGE, ProsodyChange
from sobervoice import Profile
from sobervoice.audio.samples import RATE_HZ
from sobervoice.detection.check_in import adapt_profile, classify_check_in, draw_prompts
from sobervoice.detection.enrolment import MeasuredRecording
from sobervoice.detection.segment_table import SegmentMeasurements
from sobervoice.features.alignment import decode_template
from sobervoice.io.digests import derive_seed

_DAY_COUNT = 200
_PERIOD_DAY_COUNT = 50  # results are compared between the first and the last period
_DEFAULT_SPEAKER_COUNT = 4


class Scenario(NamedTuple):
    """Describe a driver, whose tempo drifts from 1 to `final_tempo`."""

    name: str
    final_tempo: float
    changed_share: float  # of the days, which have the small change


_SCENARIOS = (
    Scenario("Never changed", 1.0, 0.0),
    Scenario("Practice, 15 % faster by day 200; changed on 20 % of days", 1.15, 0.2),
    Scenario("Changed on 80 % of days", 1.0, 0.8),
)


def _measure_test_days(sample: Sample, speaker: str) -> dict[str, list[MeasuredRecording]]:
    """Return each prompt's recordings on the test days, without a day offset but resynthesized like the profile's."""
    recordings_by_prompt = defaultdict(list)
    for day in TEST_DAYS:
        audios = [NO_CHANGE.apply(samples) for samples in join_prompts(sample.data_directory, speaker, day)]
        recordings = BUILTIN_DETECTOR.measure_for_profile(audios, RATE_HZ, prompts=PROMPTS)
        for prompt, recording in zip(PROMPTS, recordings, strict=True):
            recordings_by_prompt[prompt].append(replace(recording, replay_signature=b""))
    return recordings_by_prompt


def _change_segment(segment: SegmentMeasurements, change: ProsodyChange) -> SegmentMeasurements:
    if not segment.speech_s:
        return segment
    template = decode_template(segment.template)
    frame_indices = np.linspace(0, len(template) - 1, round(len(template) / change.tempo)).round().astype(int)
    factors = {"speech_s": 1 / change.tempo, "tempo": change.tempo, "pitch_hz": 2 ** (change.semitones / 12)}
    values = {column: value * factors.get(column, 1) for column, value in segment.values.items()}
    return replace(segment, values=values, template=template[frame_indices].tobytes())


def _simulate_days(
    profile: Profile, recordings_by_prompt: Mapping[str, Sequence[MeasuredRecording]], scenario: Scenario, seed: int
) -> Iterator[tuple[int, bool, str]]:
    """Yield each day's index, whether it has the small change, and its outcome."""
    generator = random.Random(seed)
    for day in range(_DAY_COUNT):
        is_changed = generator.random() < scenario.changed_share
        state = SMALL_CHANGE if is_changed else NO_CHANGE
        tempo = state.tempo * scenario.final_tempo ** (day / _DAY_COUNT) * np.exp(generator.gauss(0, DAY_TEMPO_STD))
        change = ProsodyChange(tempo, state.semitones + generator.gauss(0, DAY_SEMITONES_STD))
        answers = []
        for prompt in draw_prompts(profile, generator):
            recording = generator.choice(recordings_by_prompt[prompt])
            segments = [_change_segment(segment, change) for segment in recording.segments]
            answers.append(replace(recording, segments=segments, day=get_date(PROFILE_DAY_COUNT + day).isoformat()))
        check_in = classify_check_in(BUILTIN_DETECTOR, profile, answers, ())
        profile = adapt_profile(profile, check_in) or profile
        yield day, is_changed, get_outcome(check_in.reading)


def evaluate_adaptation(sample: Sample) -> Iterator[Result]:
    """Run each scenario for each speaker, by default for four, and compare the first 50 days with the last 50."""
    speakers = list_digit_speakers(
        replace(sample, max_speaker_count=sample.max_speaker_count or _DEFAULT_SPEAKER_COUNT)
    )
    recordings_by_speaker = {speaker: _measure_test_days(sample, speaker) for speaker in speakers}
    last_period = _DAY_COUNT // _PERIOD_DAY_COUNT - 1
    for scenario in _SCENARIOS:
        counts: dict[tuple[bool, int], Counter[str]] = defaultdict(Counter)
        for speaker, recordings in recordings_by_speaker.items():
            days = _simulate_days(enrol_speaker(sample, speaker), recordings, scenario, derive_seed(speaker))
            for day, is_changed, outcome in days:
                counts[is_changed, day // _PERIOD_DAY_COUNT][outcome] += 1
        unchanged = sum((counts[False, period] for period in range(last_period + 1)), Counter[str]())
        yield Result(f"{scenario.name}: false alarms in 200 days", format_rate(unchanged, "signs"), "at most 5 %")
        comparisons = [(False, "no_signs"), (False, "too_fast")]
        if scenario.changed_share:
            comparisons += [(True, "signs"), (True, "no_signs")]
        for is_changed, outcome in comparisons:
            first, last = (format_rate(counts[is_changed, period], outcome) for period in (0, last_period))
            metric = f"{scenario.name}: `{outcome}` on {'changed' if is_changed else 'unchanged'} days"
            yield Result(metric, f"first 50 days {first}; last 50 days {last}")
