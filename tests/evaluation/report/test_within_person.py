from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from sobervoice.data.corpus.utterance import Utterance
from sobervoice.evaluation.metrics import Metrics
from sobervoice.evaluation.report.within_person import build_marker_section, build_time_course_section
from sobervoice.evaluation.within_person import compute_time_course
from tests.synthetic_study import create_study, generate_scores

SCORES = generate_scores(["a"], ["clean"], speaker_count=1, clip_count=2)


def build_marker_row(changes):
    markers = pd.DataFrame({"marker": "pitch", "speaker": list("xyz")[: len(changes)], "baseline": 1.0})
    section = build_marker_section(create_study(SCORES, markers=markers.assign(positive=1 + np.array(changes))))
    return section.tables[0].to_data_frame().iloc[0]


def create_timed_study(times):
    utterances = [
        Utterance(row.utterance, Path(), row.speaker, row.positive, time=time)
        for row, time in zip(SCORES.itertuples(), times, strict=True)
    ]
    return create_study(SCORES, utterances=utterances)


def test_marker_interval_agrees_with_scipy():
    row = build_marker_row([1.0, 2.0, 4.0])
    expected = stats.ttest_1samp([1, 2, 4], 0).confidence_interval()
    assert (row["change_low"], row["change_high"]) == pytest.approx(tuple(expected))


@pytest.mark.parametrize("changes", [[2.0], [2.0, 2.0]])
def test_marker_without_variance_has_no_interval_and_gives_no_warning(changes):
    row = build_marker_row(changes)
    assert row["change"] == 2
    assert row[["change_low", "change_high", "cohen_s_dz"]].isna().all()


def test_timestamps_become_hours_since_the_first_recording():
    study = create_timed_study(pd.date_range("2026-03-01 23:00", periods=4, freq="30min").to_pydatetime())
    table = build_time_course_section(study, Metrics(SCORES)).tables[0].to_data_frame()
    assert list(table["time"]) == [0, 0.5, 1, 1.5]


def test_missing_times_give_no_warning():
    course = compute_time_course(create_timed_study([None] * 4).corpus, SCORES)
    assert course["time"].isna().all()
