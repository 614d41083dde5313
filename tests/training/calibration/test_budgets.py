"""Check the error budgets of the whole calibration on simulated speakers."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from sobervoice.detection.backends.thresholds import VarianceComponents, compute_threshold_offset
from sobervoice.detection.decay import TimeDecay, compute_decay_weights
from sobervoice.detection.segment_table import SEGMENT_DTYPE
from sobervoice.training.calibration.fitting import fit_calibration
from sobervoice.training.recipes import ThresholdConfig
from tests.training.calibration.simulated_speakers import QUIET_SNR_DB, SEGMENT_S, Population, build_held_out_table

# Scoring reads only these columns, and a narrow table is several times faster to fill and to read.
SCORED_DTYPE = [(column, SEGMENT_DTYPE[column]) for column in ("raw", "speech_s", "snr_db", "c50_db", "time_s")]


def calibrate(*tables):
    return fit_calibration(pd.concat(tables, ignore_index=True), ThresholdConfig())


@cache
def calibrate_population(population, speaker_count=400, segment_count=20, seed=0):
    return calibrate(build_held_out_table(population.draw_scores(speaker_count, segment_count, seed, day_count=2)))


def build_segments(raw_scores, snr_db=QUIET_SNR_DB):
    table = np.zeros(raw_scores.shape, SCORED_DTYPE)
    table["raw"], table["speech_s"], table["snr_db"], table["c50_db"] = raw_scores, SEGMENT_S, snr_db, 20
    return table


def measure_rates(calibrations, raw_scores, segment_count, enrolled_count=0, false_alarms=0.05, snr_db=QUIET_SNR_DB):
    """Return the mean rates in percent over `calibrations`, on days 0 and 1, with a profile from day 2.

    `min_undecided` is the rate of `cannot_tell` at the best thresholds that keep both default budgets.
    """
    segments = build_segments(raw_scores[:, :2, :segment_count].reshape(-1, segment_count), snr_db)
    weights = np.ones(segments.shape)

    def measure(calibration):
        def score_rows(rows, baseline_scores):
            baseline = build_segments(baseline_scores)
            return calibration.score_segments(segments[rows], weights[rows], baseline, false_alarms, 1)

        scores, upper, lower = score_rows(slice(None), np.zeros(enrolled_count))
        if enrolled_count:  # The score is linear in the profile's mean, with the same slope for every reading.
            slope = score_rows(slice(1), np.ones(enrolled_count))[0] - scores[0]
            scores = scores + slope * np.repeat(raw_scores[:, 2, :enrolled_count].mean(axis=1), 2)
        negative, positive = slice(0, None, 2), slice(1, None, 2)
        is_signs, is_no_signs = scores >= upper, scores < lower
        best_lower, best_upper = np.quantile(scores[positive], 0.1), np.quantile(scores[negative], 0.95)
        return {
            "uar": (np.mean(scores[positive] > 0) + np.mean(scores[negative] <= 0)) / 2,
            "false_alarms": is_signs[negative].mean(),
            "missed": is_no_signs[positive].mean(),
            "undecided": np.mean(~is_signs & ~is_no_signs),
            "min_undecided": np.mean((scores >= best_lower) & (scores < best_upper)),
        }

    return 100 * pd.DataFrame(map(measure, calibrations)).mean()


def assert_within_budgets(rates):
    assert rates["false_alarms"] <= 5
    assert rates["missed"] <= 10


@pytest.mark.parametrize("skewed", [False, True])
@pytest.mark.parametrize(("segment_count", "enrolled_count"), [(1, 0), (4, 0), (25, 0), (1, 5), (10, 10)])
def test_budgets_hold_with_a_near_minimal_undecided_rate(segment_count, enrolled_count, skewed):
    population = Population(skewed=skewed)
    calibrations = [calibrate_population(population, seed=seed) for seed in range(5)]
    rates = measure_rates(calibrations, population.draw_scores(10_000, 25, 99), segment_count, enrolled_count)
    assert_within_budgets(rates)
    assert rates["undecided"] - rates["min_undecided"] < (25 if skewed else 8)


@pytest.mark.parametrize("skewed", [False, True])
@pytest.mark.parametrize("speaker_count", [3, 6, 15])
def test_budgets_hold_with_few_speakers(speaker_count, skewed):
    population = Population(skewed=skewed)
    test_scores = population.draw_scores(1000, 10, 99)
    calibrations = [calibrate_population(population, speaker_count, 10, seed) for seed in range(60)]
    for segment_count, enrolled_count in ((1, 0), (10, 0), (10, 10)):
        assert_within_budgets(measure_rates(calibrations, test_scores, segment_count, enrolled_count))


def test_two_speakers_give_no_verdict():
    calibration = calibrate_population(Population(), 2, 50)
    assert measure_rates([calibration], Population().draw_scores(100, 5, 1), 5)["undecided"] == 100


@pytest.mark.parametrize("enrolled_count", [0, 10])
def test_budgets_hold_without_session_ids(enrolled_count):
    population = Population(speaker_std=0.3, day_std=0.6)
    calibration = calibrate(build_held_out_table(population.draw_scores(300, 5, 0, day_count=6)).assign(session=None))
    assert_within_budgets(measure_rates([calibration], population.draw_scores(10_000, 25, 1), 25, enrolled_count))


def test_budgets_hold_with_a_profile_when_both_classes_share_a_session():
    training_scores = Population(speaker_std=np.hypot(0.4, 0.6), day_std=0).draw_scores(400, 20, 0, day_count=2)
    calibration = calibrate(build_held_out_table(training_scores).assign(session="a"))
    test_scores = Population(speaker_std=0.4, day_std=0.6).draw_scores(10_000, 20, 1)
    assert_within_budgets(measure_rates([calibration], test_scores, 20, 20))


def test_budgets_hold_at_each_noise_level():
    quiet, noisy = Population(effect_size=2.5), Population(segment_std=1.5, effect_size=1.0)
    cobble = {"condition": "cobble", "level": "cobble", "snr_db": 0.0}
    calibrations = [
        calibrate(
            build_held_out_table(quiet.draw_scores(300, 20, seed, day_count=2)),
            build_held_out_table(noisy.draw_scores(300, 20, seed + 10, day_count=2) + 0.8).assign(**cobble),
        )
        for seed in range(10)
    ]
    quiet_rates = measure_rates(calibrations, quiet.draw_scores(10_000, 3, 98), 3)
    assert_within_budgets(quiet_rates)
    assert_within_budgets(measure_rates(calibrations, noisy.draw_scores(10_000, 3, 99) + 0.8, 3, snr_db=2.0))
    assert quiet_rates["undecided"] < 10


def test_a_sober_profile_keeps_the_budgets_when_many_negatives_are_not_sober():
    def add_alcohol_below_limit(raw_scores):
        return raw_scores + 0.7 * (np.arange(raw_scores.shape[1]) == 0)[:, None]

    table = build_held_out_table(add_alcohol_below_limit(Population().draw_scores(400, 20, 0)))
    calibration = calibrate(table.assign(sober=table["session"] == 2))
    test_scores = Population().draw_scores(10_000, 10, 1)
    test_scores = np.concatenate([test_scores, add_alcohol_below_limit(test_scores)])
    assert_within_budgets(measure_rates([calibration], test_scores, 10, 10))


@pytest.mark.parametrize("budget", [0.01, 0.2])
def test_another_false_alarm_budget_needs_no_retraining(budget):
    population = Population(effect_size=1)
    calibration = calibrate_population(population, 2000, 10)
    rates = measure_rates([calibration], population.draw_scores(40_000, 4, 1), 4, false_alarms=budget)
    assert 70 * budget < rates["false_alarms"] <= 103 * budget


@pytest.mark.parametrize("speaker_count", [3, 6, 40])
def test_the_threshold_is_students_prediction_bound(speaker_count):
    expected = stats.t.ppf(0.95, speaker_count - 1) * np.sqrt(1 + 1 / speaker_count)
    components = VarianceComponents(0.5, 0.5, speaker_count=speaker_count)
    assert compute_threshold_offset(components, 0.05) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("segment_count", [1, 10])
def test_the_score_is_the_log_likelihood_ratio(segment_count):
    population, means = Population(), np.array([-0.5, 0.7, 2.0])
    std = np.sqrt(population.speaker_std**2 + population.day_std**2 + population.segment_std**2 / segment_count)
    expected = stats.norm.logpdf(means, population.effect_size, std) - stats.norm.logpdf(means, 0, std)
    segments = build_segments(np.tile(means[:, None], segment_count))
    calibration = calibrate_population(population, 3000, 10)
    scores, _, _ = calibration.score_segments(segments, np.ones(segments.shape), segments[0, :0], 0.05, 1)
    np.testing.assert_allclose(scores, expected, rtol=0.06, atol=0.06)


@pytest.mark.parametrize("day_count", [2, 3])
def test_a_profile_that_predicts_only_sober_speech_gets_half_the_speaker_variance(day_count):
    correlated, independent = (Population().draw_scores(2000, 20, seed, day_count) for seed in (0, 1))
    sober_only = np.where((np.arange(day_count) == 1)[:, None], independent, correlated)
    full, half = (calibrate(build_held_out_table(scores)) for scores in (correlated, sober_only))
    assert half.speaker_variance / half.slope**2 == pytest.approx(full.speaker_variance / full.slope**2 / 2, rel=0.2)
    assert half.guaranteed_speaker_variance < half.speaker_variance / 10


def test_more_speech_and_a_profile_both_raise_the_uar():
    calibrations, test_scores = [calibrate_population(Population())], Population().draw_scores(10_000, 10, 1)
    one, five, enrolled = (measure_rates(calibrations, test_scores, *counts)["uar"] for counts in ([1], [5], [5, 10]))
    assert one + 3 < five < enrolled - 3


def detect_alarms(calibration, raw_scores, interval_s, reading_indices):
    """Return whether each stream, a row of `raw_scores`, gets `signs` at any of `reading_indices`."""
    segments, alarms = build_segments(raw_scores), []
    segments["time_s"] = interval_s * np.arange(raw_scores.shape[1])
    for index in reading_indices:
        recent, decay = segments[:, max(0, index - 600 // interval_s) : index + 1], TimeDecay(interval_s * index)
        weights = np.broadcast_to(compute_decay_weights(recent[0], decay), recent.shape)
        scores, upper, _ = calibration.score_segments(recent, weights, recent[0, :0], 0.05, decay.comparisons_per_hour)
        alarms.append(scores >= upper)
    return np.any(alarms, axis=0)


@pytest.mark.parametrize("interval_s", [20, 100, 400])
@pytest.mark.parametrize(
    "population",
    [Population(0, 0.05), Population(), Population(1.5), Population(0.2, 0.1, skewed=True), Population(skewed=True)],
)
def test_the_false_alarm_budget_holds_for_an_hour_of_a_stream(population, interval_s):
    reading_count = 3600 // interval_s
    raw_scores = population.draw_scores(1000, reading_count, 1)[:, 0]
    assert detect_alarms(calibrate_population(population), raw_scores, interval_s, range(reading_count)).mean() <= 0.055


def test_a_change_in_the_third_hour_is_detected_as_often_as_in_the_first_minute():
    population = Population(effect_size=2.2)
    calibration, sober_scores = calibrate_population(population), population.draw_scores(1000, 100, 1)[:, 0]

    def measure_detection_rate(onset_index):
        raw_scores = sober_scores + population.effect_size * (np.arange(100) >= onset_index)
        return detect_alarms(calibration, raw_scores, 100, range(onset_index, onset_index + 12)).mean()

    early_rate, late_rate = measure_detection_rate(0), measure_detection_rate(80)
    assert late_rate == pytest.approx(early_rate, abs=0.05)
    assert late_rate > 0.7


def test_an_anticorrelated_model_gets_scores_near_zero():
    raw_scores = -Population().draw_scores(100, 10, 0, day_count=2)
    calibration = calibrate(build_held_out_table(raw_scores))
    assert np.abs(calibration.slope * raw_scores + calibration.offset).max() < 0.1
