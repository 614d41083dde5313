"""Evaluate check-ins of the enrolled speaker, of impostors, and of replayed recordings, on simulated days."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from functools import cache

import numpy as np

from benchmarks.check_in.results import (
    REJECTION_OUTCOMES,
    VERDICT_OUTCOMES,
    Result,
    Sample,
    format_outcomes,
    format_rate,
    get_outcome,
)
from benchmarks.sessions import BUILTIN_DETECTOR
from scripts.check_in_simulation import DAY_COUNT, PROFILE_DAY_COUNT, PROMPTS, list_speakers, simulate_day
from scripts.prosody_change import SMALL_CHANGE
from scripts.replay_simulation import REPLAY_CHANNELS, simulate_replay
from sobervoice import Profile
from sobervoice.audio.samples import RATE_HZ, Samples
from sobervoice.detection.check_in import CheckIn, draw_prompts, run_check_in

TEST_DAYS = range(PROFILE_DAY_COUNT, DAY_COUNT)

_FIRST_DATE = date(2026, 1, 1)
_IMPOSTORS_PER_SPEAKER = 6


def get_date(day: int) -> date:
    """Return the calendar date of the simulation's `day`."""
    return _FIRST_DATE + timedelta(days=day)


@cache
def list_digit_speakers(sample: Sample) -> list[str]:
    """Return the speakers of digits.csv in `sample`."""
    return sample.select_speakers(list_speakers(sample.data_directory, held_out=sample.held_out))


@cache
def enrol_speaker(sample: Sample, speaker: str) -> Profile:
    """Return a profile of the first eight simulated days of `speaker`."""
    days = range(PROFILE_DAY_COUNT)
    return BUILTIN_DETECTOR.enrol(
        [recording for day in days for recording in simulate_day(sample.data_directory, speaker, day)],
        RATE_HZ,
        prompts=[prompt for _ in days for prompt in PROMPTS],
        day=[get_date(day) for day in days for _ in PROMPTS],
        on_refusal=lambda _: None,
    )


@cache
def simulate_test_day(sample: Sample, speaker: str, day: int) -> list[Samples]:
    """Return the unchanged recordings of `speaker` on `day`, in the order of `PROMPTS`."""
    return simulate_day(sample.data_directory, speaker, day)


def answer_challenge(
    profile: Profile, recordings: Sequence[Samples], day: int, earlier_signatures: Sequence[bytes] = ()
) -> CheckIn:
    """Draw the challenge of `day`, and answer it from `recordings`, which are in the order of `PROMPTS`."""
    prompts = draw_prompts(profile, random.Random(day))
    answers = [recordings[PROMPTS.index(prompt)] for prompt in prompts]
    return run_check_in(
        BUILTIN_DETECTOR, profile, answers, prompts, earlier_signatures, sample_rate=RATE_HZ, day=get_date(day)
    )


@cache
def run_honest_check_ins(sample: Sample, speaker: str) -> list[CheckIn]:
    """Return the check-in of `speaker` on each test day, each checked for replays against the earlier ones."""
    check_ins: list[CheckIn] = []
    for day in TEST_DAYS:
        recordings = simulate_test_day(sample, speaker, day)
        check_ins.append(answer_challenge(enrol_speaker(sample, speaker), recordings, day, list_signatures(check_ins)))
    return check_ins


def list_signatures(check_ins: Sequence[CheckIn]) -> list[bytes]:
    """Return the replay signatures of all `check_ins`."""
    return [signature for check_in in check_ins for signature in check_in.signatures]


def _count_honest_outcomes(sample: Sample) -> Counter[str]:
    return Counter(
        get_outcome(check_in.reading)
        for speaker in list_digit_speakers(sample)
        for check_in in run_honest_check_ins(sample, speaker)
    )


def evaluate_verdicts(sample: Sample) -> Iterator[Result]:
    """Check in on every test day, unchanged and with the small change."""
    unchanged, changed = _count_honest_outcomes(sample), Counter[str]()
    for speaker in list_digit_speakers(sample):
        for index, day in enumerate(TEST_DAYS):
            recordings = simulate_day(sample.data_directory, speaker, day, SMALL_CHANGE)
            earlier_signatures = list_signatures(run_honest_check_ins(sample, speaker)[:index])
            check_in = answer_challenge(enrol_speaker(sample, speaker), recordings, day, earlier_signatures)
            changed[get_outcome(check_in.reading)] += 1
    yield Result("Small change: `signs`", format_rate(changed, "signs"), "at least 40 %")
    yield Result("Small change: `no_signs` (misses)", format_rate(changed, "no_signs"), "at most 10 %")
    yield Result("Unchanged: `no_signs`", format_rate(unchanged, "no_signs"), "at least 50 %")
    yield Result("Unchanged: `signs` (false alarms)", format_rate(unchanged, "signs"), "at most 5 %")
    yield Result("Small change: all outcomes", format_outcomes(changed))
    yield Result("Unchanged: all outcomes", format_outcomes(unchanged))


def evaluate_impostors(sample: Sample) -> Iterator[Result]:
    """Answer each speaker's challenge with other speakers of the same sex, and with the wrong prompts."""
    sex_by_speaker = list_speakers(sample.data_directory, held_out=sample.held_out)
    impostors, wrong_prompts = Counter[str](), Counter[str]()
    day = TEST_DAYS[0]
    for speaker in list_digit_speakers(sample):
        profile = enrol_speaker(sample, speaker)
        candidates = [other for other, sex in sex_by_speaker.items() if sex == sex_by_speaker[speaker]]
        candidates.remove(speaker)
        for impostor in random.Random(speaker).sample(candidates, min(_IMPOSTORS_PER_SPEAKER, len(candidates))):
            check_in = answer_challenge(profile, simulate_test_day(sample, impostor, day), day)
            impostors[get_outcome(check_in.reading)] += 1
        first_recording, *other_recordings = simulate_test_day(sample, speaker, day)
        wrong_prompts[get_outcome(answer_challenge(profile, [*other_recordings, first_recording], day).reading)] += 1
    accepted_outcomes = impostors.keys() - REJECTION_OUTCOMES
    honest = _count_honest_outcomes(sample)
    yield Result("Impostors with the same words: accepted", format_rate(impostors, *accepted_outcomes), "at most 5 %")
    yield Result("Enrolled speaker: rejected", format_rate(honest, *REJECTION_OUTCOMES), "at most 3 %")
    yield Result("Impostors: all outcomes", format_outcomes(impostors))
    yield Result("Enrolled speaker, prompts in the wrong order", format_outcomes(wrong_prompts))


def evaluate_replays(sample: Sample) -> Iterator[Result]:
    """Play one earlier check-in of each speaker back through each replay channel, in a new order."""
    counts_by_channel: dict[str, Counter[str]] = defaultdict(Counter)
    for speaker_index, speaker in enumerate(list_digit_speakers(sample)):
        profile = enrol_speaker(sample, speaker)
        signatures = list_signatures(run_honest_check_ins(sample, speaker))
        generator = np.random.default_rng(speaker_index)
        for name in REPLAY_CHANNELS:
            day = int(generator.choice(TEST_DAYS))
            prompts = draw_prompts(profile, random.Random(day))
            generator.shuffle(prompts)
            recordings = simulate_test_day(sample, speaker, day)
            replays = [simulate_replay(recordings[PROMPTS.index(prompt)], name, generator) for prompt in prompts]
            check_in = run_check_in(BUILTIN_DETECTOR, profile, replays, prompts, signatures, sample_rate=RATE_HZ)
            counts_by_channel[name][get_outcome(check_in.reading)] += 1
    total = sum(counts_by_channel.values(), Counter[str]())
    yield Result("Replays: pass every gate", format_rate(total, *VERDICT_OUTCOMES), "at most 5 %")
    yield Result("Honest check-ins: `replayed`", format_rate(_count_honest_outcomes(sample), "replayed"), "at most 3 %")
    for name, counts in counts_by_channel.items():
        yield Result(f"Replay, {name}", format_outcomes(counts))
