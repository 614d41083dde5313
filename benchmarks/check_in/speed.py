"""Time a check-in against a profile and a replay history of 90 days."""

import random
import tempfile
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from time import process_time
from timeit import repeat

from benchmarks.check_in.daily import (
    TEST_DAYS,
    enrol_speaker,
    get_date,
    list_digit_speakers,
    list_signatures,
    run_honest_check_ins,
    simulate_test_day,
)
from benchmarks.check_in.results import Result, Sample, get_outcome
from benchmarks.sessions import BUILTIN_DETECTOR
from scripts.check_in_simulation import PROMPTS
from sobervoice import Profile
from sobervoice.audio.samples import RATE_HZ
from sobervoice.detection.check_in import CheckIn, draw_prompts, run_check_in

_HISTORY_DAY_COUNT = 90


def evaluate_speed(sample: Sample) -> Iterator[Result]:
    """Measure the CPU time of one speaker's last test day. Their earlier days are repeated to fill 90 days."""
    speaker = list_digit_speakers(sample)[0]
    profile = enrol_speaker(sample, speaker)
    sittings = tuple(
        sitting.model_copy(update={"id": str(day + 1), "day": get_date(day).isoformat()})
        for day, sitting in enumerate(islice(cycle(profile.sittings), _HISTORY_DAY_COUNT))
    )
    signatures = list_signatures(list(islice(cycle(run_honest_check_ins(sample, speaker)[:-1]), _HISTORY_DAY_COUNT)))
    prompts = draw_prompts(profile, random.Random(0))
    answers = [simulate_test_day(sample, speaker, TEST_DAYS[-1])[PROMPTS.index(prompt)] for prompt in prompts]
    with tempfile.TemporaryDirectory() as temporary_name:
        profile_path = Path(temporary_name, "profile.json")
        profile.model_copy(update={"sittings": sittings}).save(profile_path)

        def load_and_check_in() -> CheckIn:
            stored_profile = Profile.load(profile_path)
            return run_check_in(BUILTIN_DETECTOR, stored_profile, answers, prompts, signatures, sample_rate=RATE_HZ)

        outcome = get_outcome(load_and_check_in().reading)
        duration_s = median(repeat(load_and_check_in, timer=process_time, number=1))
    audio_s = sum(map(len, answers)) / RATE_HZ
    value = f"{audio_s / duration_s:.0f}x real time ({duration_s:.2f} s for {audio_s:.1f} s; `{outcome}`)"
    yield Result("A check-in against 90 days, with loading the profile, CPU time", value, "at least 50x")
