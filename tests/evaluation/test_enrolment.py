import os
import shutil
from datetime import date
from pathlib import Path

import pytest

from sobervoice.data.corpus.utterance import Corpus, Utterance
from sobervoice.detection.detector import Detector
from sobervoice.evaluation.enrolment import build_profile, choose_enrolment


@pytest.mark.parametrize(
    ("bacs_permille", "count", "baseline_hours", "scored_hours", "note"),
    [
        ((0, 0.9, 0.3), 1, [0], [1, 2], ""),
        ((0, 0.9), 1, [0], [1], "only negative recording was enrolled"),
        ((0, 0.9, 0, 0, 0), 1, [0], [1, 2, 3, 4], "Optimistic"),
        ((0, 0, 0.9), 5, [0], [1, 2], "enrolled with fewer"),
        ((0.2, 0.9), 1, [], [0, 1], "without a profile"),
        ((0,), 1, [], [0], "without a profile"),
    ],
)
def test_the_earliest_baseline_is_enrolled_and_never_scored(bacs_permille, count, baseline_hours, scored_hours, note):
    utterances = [
        Utterance(f"hour{hour}", Path(), "ann", bac > 0.5, bac_permille=bac, time=float(hour))
        for hour, bac in enumerate(bacs_permille)
    ]
    enrolment = choose_enrolment(Corpus("hourly", tuple(utterances)), utterances, count, seed=0)
    assert [utterance.time for utterance in enrolment.baselines["ann"]] == baseline_hours
    assert [utterance.time for utterance in enrolment.scored] == scored_hours
    assert note in " ".join(enrolment.notes)


@pytest.mark.parametrize(("sessions", "expected_day_count"), [("aaaaaa", 1), ("aabbba", 2)])
def test_profile_days_follow_sessions_and_not_modification_times(voice01, tmp_path, sessions, expected_day_count):
    utterances = []
    for index, session in enumerate(sessions):
        path = Path(shutil.copy(voice01[1][index], tmp_path))
        os.utime(path, (0, 86_400 * 10 * (index + 1)))
        utterances.append(Utterance(path.name, path, "ann", False, session=session))
    profile = build_profile(Detector.of("builtin", verify_speaker=False), utterances)
    days = {sitting.day for sitting in profile.sittings}
    assert len(days) == expected_day_count
    assert date.today().isoformat() not in days
