"""Test each step of the calibration directly."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from scripts.derive_variance_inflation import find_required_inflation
from sobervoice.detection.backends.calibration import ScoreDistribution
from sobervoice.training.calibration.distribution import (
    SessionStatistics,
    compute_session_statistics,
    compute_variance_inflation,
    estimate_skewness_bound,
    fit_score_distribution,
    reassign_unknown_session_variance,
    subtract_sampling_variance,
)
from sobervoice.training.calibration.fitting import (
    add_score_columns,
    fit_class_distributions,
    fit_condition,
    pool_distributions,
    select_baseline_segments,
)
from sobervoice.training.calibration.limits import fit_limits
from sobervoice.training.calibration.platt import fit_platt_scaling
from sobervoice.training.calibration.speaker_variance import (
    count_shared_sessions,
    estimate_retest_covariance,
    estimate_speaker_variance,
)
from sobervoice.training.detector import compute_rates_percent
from tests.training.calibration.simulated_speakers import SEGMENT_S, Population, build_held_out_table


def build_scored_segments(speaker_count, segment_count, day_count=2):
    table = build_held_out_table(Population().draw_scores(speaker_count, segment_count, 0, day_count))
    return add_score_columns(table, slope=1, offset=0, segment_s=SEGMENT_S)


def test_platt_scaling_recovers_the_log_likelihood_ratio_despite_class_imbalance():
    labels = (np.arange(20_000) % 5 == 0).astype(float)
    raw_scores = np.random.default_rng(0).normal(10 + 3 * labels, 2)
    slope, offset = fit_platt_scaling(raw_scores, labels, np.ones(len(labels)))
    assert (slope, -offset / slope) == pytest.approx((3 / 2**2, 11.5), rel=0.04)


def test_platt_scaling_of_separable_classes_gives_the_smoothed_targets():
    slope, offset = fit_platt_scaling(np.repeat([-1.0, 1.0], 8), np.repeat([0.0, 1.0], 8), np.ones(16))
    assert (slope, offset) == pytest.approx((np.log(9), 0), abs=1e-6)


def test_score_columns_separate_sessions_classes_and_conditions():
    table = pd.DataFrame(
        {
            "raw": 1.0,
            "speech_s": [1, 2, 3, 4, 5],
            "speaker": "a",
            "session": [None, None, "day", "day", "day"],
            "positive": [False, False, False, True, True],
            "condition": ["clean", "clean", "clean", "clean", "city"],
        }
    )
    segments = add_score_columns(table, slope=2, offset=3, segment_s=2)
    assert set(segments["score"]) == {5}
    assert list(segments["relative_duration"]) == [0.5, 1, 1.5, 2, 2.5]
    assert list(pd.factorize(segments["session_index"])[0]) == [0, 0, 1, 2, 3]


def test_session_statistics_are_weighted_by_duration():
    sessions = compute_session_statistics(np.array([0.0, 5, 7]), np.array([4, 1, 0.25]), np.array([9, 9, 2]))
    np.testing.assert_allclose(sessions.means, [1, 7])
    np.testing.assert_allclose(sessions.residuals, [-2, 4, 0])
    np.testing.assert_allclose(sessions.effective_counts, [2, 1])
    assert sessions.within_variance == 20


@pytest.mark.parametrize(("within_variance", "expected"), [(0, 4), (4, 3), (100, 2)])
def test_sampling_variance_is_subtracted_up_to_one_half(within_variance, expected):
    sessions = SessionStatistics(np.array([-2.0, 0, 2]), np.full(3, 4), np.zeros(12), within_variance)
    assert subtract_sampling_variance(sessions, speaker_count=3) == pytest.approx(expected)


def test_unknown_sessions_move_half_of_the_within_variance():
    assert reassign_unknown_session_variance(1, 4) == (3, 2)
    segments = build_scored_segments(20, 5).query("not positive")
    known, unknown = (fit_score_distribution(table, 1) for table in (segments, segments.assign(session=None)))
    assert unknown.segment_variance == pytest.approx(known.segment_variance / 2)
    assert unknown.session_variance > known.session_variance


def test_variance_inflation_has_its_documented_values():
    factors = [compute_variance_inflation(sample_size) for sample_size in (3, 6, 15, 400)]
    assert factors == pytest.approx([2.695, 2.073, 1.586, 1.067], abs=1e-3)


def test_skewed_errors_require_inflation_and_the_applied_factor_suffices():
    assert 1 < find_required_inflation(6, trial_count=1000, skewed=True) < compute_variance_inflation(6)


def test_the_skewness_bound_adds_one_standard_error_and_is_clipped():
    values = np.random.default_rng(0).gamma(9, size=600)
    assert estimate_skewness_bound(values, 600, 1) == pytest.approx(stats.skew(values) + 0.1)
    assert estimate_skewness_bound(values, 600, -1) == 0
    assert estimate_skewness_bound(values, 2, 1) == 2
    assert estimate_skewness_bound(np.ones(6), 6, 1) == 1


def test_class_distributions_recover_the_variance_components():
    for distribution, mean in zip(fit_class_distributions(build_scored_segments(2000, 5)), (0, 1.4), strict=True):
        assert (distribution.mean, distribution.speaker_count) == pytest.approx((mean, 2000), abs=0.05)
        assert distribution.session_variance == pytest.approx(0.6**2 + 0.3**2, rel=0.1)
        assert distribution.segment_variance == pytest.approx(0.75**2, rel=0.05)


def test_pooling_averages_the_variances():
    negative = ScoreDistribution(mean=-1, session_variance=1, segment_variance=2)
    positive = ScoreDistribution(mean=5, session_variance=3, segment_variance=6)
    assert pool_distributions(negative, positive) == ScoreDistribution(mean=0, session_variance=2, segment_variance=4)


@pytest.mark.parametrize(
    ("sober", "conditions", "expected"),
    [
        ([1, 1, 1, 0, 0], "clean clean city clean clean", [0, 1]),
        ([1, 1, 1, 0, 0], "clean city city clean clean", [0, 1, 2]),
        ([0, 0, 0, 0, 0], "clean clean city clean clean", [0, 1, 3]),
    ],
)
def test_the_baseline_prefers_sober_and_clean_segments(sober, conditions, expected):
    segments = pd.DataFrame(
        {"speaker": "a", "sober": np.array(sober, bool), "positive": np.arange(5) == 4, "condition": conditions.split()}
    )
    assert list(select_baseline_segments(segments).index) == expected


@pytest.mark.parametrize(("speaker_count", "uses_fallback"), [(11, True), (12, False)])
def test_a_condition_with_too_few_segments_uses_the_overall_distributions(speaker_count, uses_fallback):
    segments = build_scored_segments(speaker_count, 1).assign(snr_db=np.linspace(0, 100, 2 * speaker_count))
    fallback = (ScoreDistribution(mean=9, session_variance=1, segment_variance=1),) * 2
    condition = fit_condition("city", segments, fallback)
    assert (condition.negative, condition.positive) == (
        fallback if uses_fallback else fit_class_distributions(segments)
    )
    assert condition.ranges == {"snr_db": pytest.approx((5, 95)), "c50_db": (20, 20)}


def test_the_speaker_variance_is_recovered_and_limited():
    segments = build_scored_segments(3000, 2, day_count=3)
    baseline, positives = segments.query("not positive"), segments.query("positive")
    estimate, lower_bound = estimate_speaker_variance(baseline, positives, max_variance=1)
    assert estimate == pytest.approx(0.6**2, rel=0.1)
    assert 0.85 * estimate < lower_bound <= estimate
    assert estimate_speaker_variance(baseline, positives, max_variance=0.1) == (0.1, 0.1)
    assert estimate_speaker_variance(baseline, positives.assign(session=0), max_variance=1) == (estimate / 2, 0)
    assert estimate_speaker_variance(baseline, positives.query("speaker < 2"), max_variance=1) == (0, 0)


def test_the_retest_covariance_is_measured_only_if_most_speakers_have_two_sessions():
    baseline = pd.DataFrame({"speaker": [*"aabbcc"], "session": [0, 1] * 3, "score": [0, 0, 1, 2, 2, 4]})
    assert estimate_retest_covariance(baseline, speaker_count=3, baseline_variance=8) == 2
    assert estimate_retest_covariance(baseline, speaker_count=6, baseline_variance=8) == 6


def test_unknown_sessions_of_one_speaker_count_as_shared():
    baseline = pd.DataFrame({"speaker": [*"abc"], "session": ["x", "x", None]})
    assert count_shared_sessions(baseline, baseline.assign(session=["x", "y", None])) == 2


@pytest.mark.parametrize(
    ("acoustics", "expected"),
    [
        ((50, 30, -60, 0), [(20, None), (11, None), (None, -22), (None, 0.01)]),
        ((5, 4, -10, 0.2), [(2, None), (2.5, None), (None, -7), (None, 0.2)]),
    ],
    ids=["studio", "car"],
)
def test_gate_limits_admit_the_corpus_and_an_ordinary_quiet_room(acoustics, expected):
    columns = ["snr_db", "c50_db", "rumble_db", "clipped_share"]
    segments = pd.DataFrame([acoustics], columns=columns).assign(bandwidth_hz=8000)
    outputs = pd.DataFrame({"raw": [-1, -1, 2, 2]})
    limits = fit_limits(segments, outputs)
    assert [limits[column] for column in columns] == expected
    assert limits["raw"] == (-4, 5)
    assert "ood" not in limits
    assert fit_limits(segments, outputs.assign(ood=0.5))["ood"] == (None, 0.75)


def test_rates_are_percentages_of_their_class():
    verdicts = np.array(["signs", "signs", "no_signs", "cannot_tell", "signs", "no_signs", "no_signs", "no_signs"])
    rates = compute_rates_percent(np.arange(8) < 4, np.array([2, 2, -2, -1, 2, -2, -2, -2]), verdicts)
    assert rates == {"uar": 62.5, "caught": 50, "missed": 25, "false_alarms": 25, "undecided": 12.5}
