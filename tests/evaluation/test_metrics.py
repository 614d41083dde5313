import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.metrics import balanced_accuracy_score, log_loss, roc_auc_score, roc_curve

from sobervoice.data.bootstrap import SpeakerBootstrap, compute_uar
from sobervoice.evaluation.metrics import Metrics, compute_agreement_metrics, compute_precision, compute_z_test_p_value
from tests.synthetic_study import generate_scores


def test_metrics_agree_with_scikit_learn():
    scores = generate_scores().query("utterance > 'u00006'").round({"score": 1})  # Unbalanced, with ties.
    table = Metrics(scores).table
    assert len(table) == 4
    for row in table.itertuples():
        rows = scores[(scores["recipe"] == row.recipe) & (scores["condition"] == row.condition)]
        assert row.uar == pytest.approx(100 * balanced_accuracy_score(rows["positive"], rows["score"] > 0))
        assert row.uar == pytest.approx(compute_uar(rows["positive"], rows["score"] > 0))
        assert row.auc == pytest.approx(100 * roc_auc_score(rows["positive"], rows["score"]))
        shares = 100 * pd.crosstab(rows["positive"], rows["verdict"], normalize="index")
        assert (row.caught, row.missed) == pytest.approx(list(shares.loc[True, ["signs", "no_signs"]]))
        assert row.false_alarms == pytest.approx(shares.loc[False, "signs"])
        assert row.undecided == pytest.approx(100 * rows["verdict"].eq("cannot_tell").mean())
        assert (row.utterances, row.positives, row.speakers) == (233, 120, 12)


def test_intervals_agree_with_scipy_resampling_speakers():
    scores = generate_scores(["a"], ["clean"], speaker_count=30)
    positive, score = (scores[name].to_numpy().reshape(30, -1) for name in ("positive", "score"))
    row = Metrics(scores).table.iloc[0]

    def compute_auc(labels, values):
        return 100 * (values[labels][:, None] > values[~labels]).mean()

    for name, metric in (("uar", lambda labels, values: compute_uar(labels, values > 0)), ("auc", compute_auc)):
        expected = stats.bootstrap(
            (np.arange(30),),
            lambda speaker_indices, metric=metric: metric(
                positive[speaker_indices].ravel(), score[speaker_indices].ravel()
            ),
            n_resamples=2000,
            method="percentile",
            rng=np.random.default_rng(1),
        ).confidence_interval
        assert (row[f"{name}_low"], row[f"{name}_high"]) == pytest.approx(tuple(expected), abs=0.7)


def test_repeating_a_speakers_clips_does_not_narrow_the_interval():
    scores = generate_scores(["a"], ["clean"])
    repeated = pd.concat([scores.assign(utterance=scores["utterance"] + str(copy)) for copy in range(9)])
    columns = ["uar_low", "uar_high", "auc_low", "auc_high"]
    assert np.allclose(Metrics(repeated).table[columns], Metrics(scores).table[columns])


def test_the_summary_is_the_mean_over_conditions():
    metrics = Metrics(generate_scores())
    assert np.allclose(metrics.summary["uar"], metrics.table.groupby("recipe")["uar"].mean())
    assert metrics.select_best_recipes(1) == ["b"]


def test_differences_are_paired():
    scores = generate_scores(["a"])
    same = Metrics(pd.concat([scores, scores.assign(recipe="copy")])).compute_differences().iloc[0]
    assert (same["gain"], same["low"], same["high"], same["p"]) == (0, 0, 0, 0.5)
    better = Metrics(generate_scores(speaker_count=60)).compute_differences().iloc[0]
    assert (better["recipe"], better["against"]) == ("b", "a")
    assert 0 < better["low"] < better["gain"] < better["high"]


def test_the_z_test_is_half_of_the_chi_square_test():
    expected = stats.chi2_contingency([[1980, 1020], [1905, 1095]], correction=False).pvalue / 2
    assert compute_z_test_p_value(66.0, 63.5, 3000) == pytest.approx(expected)


def test_the_prompt_alone_has_a_matched_uar_of_50():
    scores = generate_scores(["a"], ["clean"])
    prompt_mask = np.random.default_rng(0).random(len(scores)) < np.where(scores["positive"], 0.8, 0.2)
    row = Metrics(scores.assign(prompt=prompt_mask.astype(str), score=prompt_mask - 0.5)).table.iloc[0]
    assert row["uar"] > 70
    assert row["matched_uar"] == pytest.approx(50)
    assert Metrics(scores.assign(prompt=None)).table["matched_uar"].isna().all()


def test_control_sessions_are_excluded():
    scores = generate_scores()
    controls = scores.assign(split="control", positive=False, score=9.0, speaker="control")
    assert Metrics(pd.concat([controls, scores])).table.equals(Metrics(scores).table)


def test_one_class_has_rates_but_no_uar_and_one_speaker_no_interval():
    scores = generate_scores()
    negatives = Metrics(scores[~scores["positive"]]).table
    assert negatives[["uar", "auc", "eer", "cllr", "min_cllr", "caught"]].isna().all(axis=None)
    assert negatives["false_alarms"].notna().all()
    single_speaker = Metrics(scores[scores["speaker"] == "s0"]).table
    assert single_speaker["uar"].notna().all()
    assert single_speaker["uar_low"].isna().all()


def test_at_a_low_prevalence_most_alarms_are_false():
    assert compute_precision(66, 34, 1) == pytest.approx(100 * 0.66 / (0.66 + 33.66))


def test_eer_and_cllr_agree_with_scikit_learn():
    scores = generate_scores(["a"], ["clean"]).query("utterance > 'u00006'").round({"score": 1})
    row, positive = Metrics(scores).table.iloc[0], scores["positive"]
    false_alarms, hits, _ = roc_curve(positive, scores["score"], drop_intermediate=False)
    assert row["eer"] == pytest.approx(100 * np.interp(0, false_alarms - (1 - hits), false_alarms))
    weights = 1 / positive.map(positive.value_counts())
    assert row["cllr"] == pytest.approx(
        log_loss(positive, special.expit(scores["score"]), sample_weight=weights) / np.log(2)
    )
    assert row["eer_low"] < row["eer"] < row["eer_high"]


def test_cllr_exceeds_min_cllr_only_with_poor_calibration():
    scores = generate_scores(["a"], ["clean"], speaker_count=1, clip_count=5000)
    log_likelihood_ratios = np.random.default_rng(0).normal(np.where(scores["positive"], 2, -2), 2)
    calibrated, overconfident, missing = (
        Metrics(scores.assign(score=log_likelihood_ratios * gain)).table.iloc[0] for gain in (1, 5, np.nan)
    )
    assert calibrated["eer"] == pytest.approx(100 * stats.norm.cdf(-1), abs=1)
    assert calibrated["cllr"] - 0.02 < calibrated["min_cllr"] == pytest.approx(overconfident["min_cllr"])
    assert overconfident["cllr"] > calibrated["cllr"] + 0.3
    assert list(missing[["cllr", "min_cllr", "eer", "uar"]]) == pytest.approx([1, 1, 50, 50])


def test_a_bias_lowers_the_ccc_and_not_r():
    measured = np.random.default_rng(0).uniform(0, 1.5, 60)
    speakers = np.arange(60) // 5

    def compute_agreement(estimate):
        return {
            name: samples[0]
            for name, samples in compute_agreement_metrics(
                SpeakerBootstrap(speakers), speakers, measured, estimate
            ).items()
        }

    biased, variance = compute_agreement(measured + 0.5), measured.var()
    assert (biased["ccc"], biased["r"], biased["rmse"]) == pytest.approx((variance / (variance + 0.125), 1, 0.5))
    assert compute_agreement(measured**3)["r"] == pytest.approx(stats.pearsonr(measured, measured**3).statistic)
    constant = compute_agreement(np.full(60, 0.3))
    assert constant["ccc"] == pytest.approx(0, abs=1e-9)
    assert np.isnan(constant["r"])
