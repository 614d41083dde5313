"""Metrics of a study, computed from its scores. Rates are in percent, and Cllr is in bits."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from itertools import combinations
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import logit
from sklearn.isotonic import IsotonicRegression

from sobervoice.audio.samples import Floats
from sobervoice.data.bootstrap import RESAMPLE_COUNT, SpeakerBootstrap, compute_confidence_interval, divide_or_nan

MEAN_CONDITION = "mean"  # The pseudo-condition that holds the mean over conditions.

_METRICS_WITH_INTERVALS = ("uar", "auc", "matched_uar", "eer", "cllr")
_COLUMNS = (
    *("uar", "uar_low", "uar_high", "caught", "missed", "false_alarms", "undecided"),
    *("recall_positive", "recall_negative", "auc", "auc_low", "auc_high"),
    *("matched_uar", "matched_uar_low", "matched_uar_high", "utterances", "positives", "speakers"),
    *("eer", "eer_low", "eer_high", "cllr", "cllr_low", "cllr_high", "min_cllr"),
)
_MAX_RECIPES_FOR_ALL_PAIRS = 4
_ROC_BLOCK_SIZE = 2**18  # Clips times resamples in one block, which bounds the memory of the ROC metrics.

# For each metric: the point estimate at index 0, followed by its value on each bootstrap resample.
MetricSamples = Mapping[str, Floats]


class _TestCounts(NamedTuple):
    utterances: int
    positives: int
    speakers: int


def compute_z_test_p_value(uar_a: float, uar_b: float, utterance_count: int) -> float:
    """Return the in-car paper's one-tailed p-value for two UARs in percent, assuming independent utterances."""
    pooled = (uar_a + uar_b) / 200
    standard_error = (2 * pooled * (1 - pooled) / utterance_count) ** 0.5
    return NormalDist().cdf(-abs(uar_a - uar_b) / 100 / standard_error) if standard_error else 0.5


def compute_precision(hit_rate: float, false_alarm_rate: float, prevalence: float) -> float:
    """Return the share of alarms that are true at `prevalence`. The arguments and the result are in percent."""
    true_alarms = hit_rate * prevalence
    all_alarms = true_alarms + false_alarm_rate * (100 - prevalence)
    return 100 * true_alarms / all_alarms if all_alarms else float("nan")


def compute_detection_metrics(bootstrap: SpeakerBootstrap, rows: pd.DataFrame) -> MetricSamples:
    """Return every detection metric of `rows`, a subset of `Study.scores`, on the resamples of `bootstrap`."""
    speaker, positive = rows["speaker"].to_numpy(), rows["positive"].to_numpy(bool)
    score, verdict = rows["score"].to_numpy(float), rows["verdict"].to_numpy(object)

    def compute_rate(events: Any, mask: Any = True) -> Floats:
        return 100 * bootstrap.resample_mean(speaker, events, mask)

    cost_bits = _compute_cost_bits(positive, score)
    return {
        "uar": bootstrap.resample_uar(speaker, positive, score > 0),
        "caught": compute_rate(verdict == "signs", positive),
        "missed": compute_rate(verdict == "no_signs", positive),
        "false_alarms": compute_rate(verdict == "signs", ~positive),
        "undecided": compute_rate(verdict == "cannot_tell"),
        "recall_positive": compute_rate(score > 0, positive),
        "recall_negative": compute_rate(score <= 0, ~positive),
        "matched_uar": bootstrap.resample_uar(
            speaker, positive, score > 0, _compute_prompt_weights(rows["prompt"], positive)
        ),
        "cllr": (
            bootstrap.resample_mean(speaker, cost_bits, positive)
            + bootstrap.resample_mean(speaker, cost_bits, ~positive)
        )
        / 2,
        "min_cllr": np.array([_compute_min_cllr(positive, score)]),
        **_compute_roc_metrics(bootstrap, speaker, positive, score),
    }


def compute_agreement_metrics(
    bootstrap: SpeakerBootstrap, speaker: ArrayLike, measured: Floats, estimate: Floats
) -> MetricSamples:
    """Return Lin's CCC, Pearson's r, RMSE and MAE of `estimate` against `measured`, both of shape (row_count,)."""
    compute_mean = partial(bootstrap.resample_mean, speaker)
    measured_mean, estimate_mean = compute_mean(measured), compute_mean(estimate)
    # Without rounding, floating-point error gives a constant a nonzero variance.
    measured_variance = np.round(compute_mean(measured**2) - measured_mean**2, 12)
    estimate_variance = np.round(compute_mean(estimate**2) - estimate_mean**2, 12)
    covariance = compute_mean(measured * estimate) - measured_mean * estimate_mean
    return {
        "ccc": divide_or_nan(
            2 * covariance, measured_variance + estimate_variance + (measured_mean - estimate_mean) ** 2
        ),
        "r": divide_or_nan(covariance, np.sqrt(measured_variance * estimate_variance)),
        "rmse": np.sqrt(compute_mean((estimate - measured) ** 2)),
        "mae": compute_mean(np.abs(estimate - measured)),
        "rmse_of_the_mean": np.sqrt(measured_variance),
    }


def compute_balanced_weights(positive: NDArray[np.bool_]) -> Floats:
    """Return sample weights, with the shape of `positive`, that sum to 1 in each class."""
    return np.where(positive, 1 / positive.sum(), 1 / (~positive).sum())


class Metrics:
    """The metrics of the test split of `Study.scores`.

    Attributes:
        test_scores: The rows of the test split. A missing score is 0, which is no evidence.
        recipes: The recipe names, in the study's order.
        conditions: The condition names, in the study's order.
        bootstrap: The speaker resamples that all intervals share, so that differences are paired.
    """

    def __init__(self, scores: pd.DataFrame) -> None:
        """Compute the metrics of each recipe and condition in `scores`."""
        self.test_scores = scores[scores["split"] == "test"].fillna({"score": 0.0})
        self.recipes: list[str] = list(self.test_scores["recipe"].unique())
        self.conditions: list[str] = list(self.test_scores["condition"].unique())
        self.bootstrap = SpeakerBootstrap(self.test_scores["speaker"])
        self._samples: dict[tuple[str, str], MetricSamples] = {}
        self._counts: dict[str, _TestCounts] = {}
        for recipe, rows in self.test_scores.groupby("recipe", sort=False):
            self._add_recipe(str(recipe), rows)

    @cached_property
    def table(self) -> pd.DataFrame:
        """The content of results.csv: one row per recipe and condition."""
        return self._build_table([key for key in self._samples if key[1] != MEAN_CONDITION])

    @cached_property
    def summary(self) -> pd.DataFrame:
        """The columns of `table`, with one row per recipe: its mean over conditions."""
        return self._build_table([(recipe, MEAN_CONDITION) for recipe in self.recipes])

    def get_samples(self, recipe: str, condition: str = MEAN_CONDITION) -> MetricSamples:
        """Return the bootstrap samples of every metric of `recipe` in `condition`."""
        return self._samples[recipe, condition]

    def compute_uar(self, rows: pd.DataFrame, score_column: str) -> Floats:
        """Return the bootstrap samples of the UAR of `score_column` in `rows`."""
        return self.bootstrap.resample_uar(rows["speaker"], rows["positive"], rows[score_column] > 0)

    def select_best_recipes(self, count: int) -> list[str]:
        """Return the `count` recipes with the highest mean UAR, in the study's order."""
        ranked = self.summary.sort_values("uar", ascending=False, kind="stable")
        return list(ranked.head(count).sort_index()["recipe"])

    def compute_differences(self, conditions: Sequence[str] = (MEAN_CONDITION,)) -> pd.DataFrame:
        """Return the UAR of `recipe` minus that of `against` in `conditions`, with its paired interval and `p`.

        Up to four recipes are compared in all pairs. With more, each is compared with the first.
        """
        pairs = list(combinations(self.recipes, 2))
        if len(self.recipes) > _MAX_RECIPES_FOR_ALL_PAIRS:
            pairs = pairs[: len(self.recipes) - 1]
        rows = []
        for condition in conditions:
            for reference, recipe in pairs:
                recipe_uar = self.get_samples(recipe, condition)["uar"]
                reference_uar = self.get_samples(reference, condition)["uar"]
                p_value = compute_z_test_p_value(recipe_uar[0], reference_uar[0], self._counts[recipe].utterances)
                rows.append(
                    (recipe, reference, condition, *compute_confidence_interval(recipe_uar - reference_uar), p_value)
                )
        return pd.DataFrame(rows, columns=["recipe", "against", "condition", "gain", "low", "high", "p"])

    def _add_recipe(self, recipe: str, rows: pd.DataFrame) -> None:
        by_condition = []
        for condition, condition_rows in rows.groupby("condition", sort=False):
            by_condition.append(compute_detection_metrics(self.bootstrap, condition_rows))
            self._samples[recipe, str(condition)] = by_condition[-1]
        self._samples[recipe, MEAN_CONDITION] = {
            name: np.mean([samples[name] for samples in by_condition], axis=0) for name in by_condition[0]
        }
        utterances = rows.drop_duplicates("utterance")
        self._counts[recipe] = _TestCounts(
            len(utterances), int(utterances["positive"].sum()), utterances["speaker"].nunique()
        )

    def _build_table(self, keys: Sequence[tuple[str, str]]) -> pd.DataFrame:
        rows = []
        for recipe, condition in keys:
            samples = self.get_samples(recipe, condition)
            row = {name: float(values[0]) for name, values in samples.items()} | self._counts[recipe]._asdict()
            for name in _METRICS_WITH_INTERVALS:
                _, row[f"{name}_low"], row[f"{name}_high"] = compute_confidence_interval(samples[name])
            rows.append((recipe, condition, *(row[name] for name in _COLUMNS)))
        return pd.DataFrame(rows, columns=["recipe", "condition", *_COLUMNS])


def _compute_roc_metrics(bootstrap: SpeakerBootstrap, speaker: Any, positive: Any, score: Floats) -> MetricSamples:
    """Return the AUC and the EER, vectorised over resamples; scikit-learn would need one call for each."""
    order = np.argsort(score)
    speaker_codes, positive = bootstrap.get_speaker_indices(speaker)[order], positive[order]
    threshold_indices = np.flatnonzero(np.diff(score[order], append=np.inf))  # The last of each run of tied scores.
    block_count = min(len(bootstrap.speaker_counts), 1 + len(score) * RESAMPLE_COUNT // _ROC_BLOCK_SIZE)
    aucs, eers = [], []
    for speaker_counts in np.array_split(bootstrap.speaker_counts, block_count):
        weights = speaker_counts[:, speaker_codes]
        miss_rates = _compute_cumulative_rates(weights * positive, threshold_indices)
        true_negative_rates = _compute_cumulative_rates(weights * ~positive, threshold_indices)
        aucs.append(1 - np.trapezoid(miss_rates, true_negative_rates))
        eers.append(_interpolate_eer(miss_rates, true_negative_rates))
    return {"auc": 100 * np.concatenate(aucs), "eer": 100 * np.concatenate(eers)}


def _compute_cumulative_rates(weights: Floats, threshold_indices: NDArray[np.intp]) -> Floats:
    """Return the share of each row's weight at or below each threshold, from 0; NaN for a row without weight."""
    totals = np.pad(np.cumsum(weights, axis=1)[:, threshold_indices], ((0, 0), (1, 0)))
    with np.errstate(invalid="ignore"):
        return totals / totals[:, -1:]


def _interpolate_eer(miss_rates: Floats, true_negative_rates: Floats) -> Floats:
    """Return each row's miss rate at the point where it equals the false-alarm rate."""
    excess = miss_rates + true_negative_rates - 1
    rows, upper = np.arange(len(excess)), (excess >= 0).argmax(axis=1)
    lower = upper - 1
    fraction = divide_or_nan(-excess[rows, lower], excess[rows, upper] - excess[rows, lower])
    eer: Floats = miss_rates[rows, lower] + fraction * (miss_rates[rows, upper] - miss_rates[rows, lower])
    return eer


def _compute_cost_bits(positive: Any, log_likelihood_ratio: Floats) -> Floats:
    cost: Floats = np.logaddexp(0, np.where(positive, -log_likelihood_ratio, log_likelihood_ratio)) / np.log(2)
    return cost


def _compute_min_cllr(positive: Any, score: Floats) -> float:
    """Return the Cllr after the best monotonic calibration on the same scores."""
    if positive.all() or not positive.any():
        return float("nan")
    weights = compute_balanced_weights(positive)
    ranks = np.unique(score, return_inverse=True)[1].astype(float)  # IsotonicRegression merges nearly equal scores.
    posterior = IsotonicRegression().fit_transform(ranks, positive.astype(float), sample_weight=weights)
    return float(np.average(_compute_cost_bits(positive, logit(np.clip(posterior, 0, 1))), weights=weights))


def _compute_prompt_weights(prompts: pd.Series[Any], positive: Any) -> Floats:
    """Return weights that make each prompt equally frequent in both classes, so that the text alone has UAR 50."""
    prompt_codes = pd.factorize(prompts)[0] + 1  # Code 0 is a missing prompt.
    labels = positive.astype(int)
    counts = np.zeros((prompt_codes.max() + 1, 2))
    np.add.at(counts, (prompt_codes, labels), 1)
    weights: Floats = (prompt_codes > 0) * counts.min(axis=1)[prompt_codes] / counts[prompt_codes, labels]
    return weights
