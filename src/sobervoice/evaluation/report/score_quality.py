"""The report section on discrimination and calibration: DET curves, reliability diagrams, EER and Cllr."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, ndtri

from sobervoice.audio.samples import Floats
from sobervoice.evaluation.metrics import Metrics, compute_balanced_weights
from sobervoice.evaluation.report.accuracy import build_metric_cells, describe_conditions
from sobervoice.evaluation.report.figure import (
    COLUMN_WIDTH_IN,
    MAX_SERIES,
    REFERENCE_LINE_STYLE,
    Figure,
    get_series_style,
)
from sobervoice.evaluation.report.page import Section
from sobervoice.evaluation.report.table import Number, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Curves = Mapping[str, tuple[Floats, Floats]]  # The x and y values of each recipe.

_DET_POINT_COUNT = 300  # A fixed count keeps the SVG small; scikit-learn's `det_curve` has a point per score.
_DET_TICKS_PERCENT = np.array([1, 5, 10, 20, 40, 60, 80, 95])
_DET_LIMITS = (0.005, 0.97)
_MAX_CALIBRATION_BINS = 10
_MIN_SCORES_PER_BIN = 20


def compute_det_curve(positive: NDArray[np.bool_], score: Floats) -> tuple[Floats, Floats]:
    """Return the false-alarm and miss rates in [0, 1] of `score` against `positive`, at increasing thresholds."""
    thresholds = np.quantile(score, np.linspace(0, 1, _DET_POINT_COUNT))
    negative_scores, positive_scores = np.sort(score[~positive]), np.sort(score[positive])
    return (
        1 - negative_scores.searchsorted(thresholds) / len(negative_scores),
        positive_scores.searchsorted(thresholds) / len(positive_scores),
    )


def compute_calibration_curve(positive: NDArray[np.bool_], score: Floats) -> tuple[Floats, Floats]:
    """Return the predicted and observed share of `positive` in quantile bins of `score`, with balanced classes."""
    weights = compute_balanced_weights(positive)
    bin_count = int(np.clip(len(score) // _MIN_SCORES_PER_BIN, 2, _MAX_CALIBRATION_BINS))
    bin_indices = np.quantile(score, np.arange(1, bin_count) / bin_count).searchsorted(score)
    total, predicted, observed = (np.bincount(bin_indices, weights * values) for values in (1, expit(score), positive))
    nonempty_mask = total > 0
    return predicted[nonempty_mask] / total[nonempty_mask], observed[nonempty_mask] / total[nonempty_mask]


def build_score_section(metrics: Metrics) -> Section | None:
    """Return the section on the quality of the scores, or None if the test clips are all of one class."""
    if metrics.test_scores["positive"].nunique() < 2:
        return None
    det_curves, calibration_curves = {}, {}
    for recipe in metrics.select_best_recipes(MAX_SERIES):
        rows = metrics.test_scores[metrics.test_scores["recipe"] == recipe]
        positive, score = rows["positive"].to_numpy(bool), rows["score"].to_numpy(float)
        det_curves[recipe] = compute_det_curve(positive, score)
        calibration_curves[recipe] = compute_calibration_curve(positive, score)
    text = (
        "Scores are log-likelihood ratios. The equal error rate (EER) is that of the threshold at which misses and "
        "false alarms are equally common. Cllr is their cost in bits: 0 is perfect, and 1 is no better than never "
        "listening. Its excess over the minimum Cllr is what poor calibration costs. The figures pool the scores "
        f"{describe_conditions(metrics)}."
    )
    if len(metrics.recipes) > MAX_SERIES:
        text += f" This and later figures show the {MAX_SERIES} recipes of highest UAR."
    figures = [
        Figure(
            "det",
            "Misses against false alarms for every single threshold. Lower left is better; dotted is chance.",
            partial(_draw_det_curves, det_curves),
            (COLUMN_WIDTH_IN, 2.9),
        ),
        Figure(
            "calibration",
            "Calibration, with the classes weighted equally. On the dotted line a score means what it says.",
            partial(_draw_calibration_curves, calibration_curves),
            (COLUMN_WIDTH_IN, 2.9),
        ),
    ]
    summary = metrics.summary
    frame = pd.DataFrame(
        {
            "Recipe": summary["recipe"],
            "EER": build_metric_cells(summary, "eer"),
            "Cllr": build_metric_cells(summary, "cllr", ".2f"),
            "Min Cllr": [Number(value, format_spec=".2f") for value in summary["min_cllr"]],
        }
    )
    table = Table(f"EER in percent and Cllr in bits, {describe_conditions(metrics)}.", frame, name="eer-cllr")
    return Section("Scores", text, [table], figures)


def _draw_det_curves(curves: Curves, axes: Axes) -> None:
    for index, (recipe, rates) in enumerate(curves.items()):
        axes.plot(*ndtri(np.clip(rates, 1e-4, 1 - 1e-4)), label=recipe, markevery=30, **get_series_style(index))
    limits = ndtri(_DET_LIMITS)
    axes.plot(limits, -limits, **REFERENCE_LINE_STYLE)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(ndtri(_DET_TICKS_PERCENT / 100), map(str, _DET_TICKS_PERCENT))
    axes.set(xlim=limits, ylim=limits, xlabel="False alarms (%)", ylabel="Misses (%)")


def _draw_calibration_curves(curves: Curves, axes: Axes) -> None:
    axes.plot((0, 100), (0, 100), **REFERENCE_LINE_STYLE)
    for index, (recipe, (predicted, observed)) in enumerate(curves.items()):
        axes.plot(100 * predicted, 100 * observed, label=recipe, clip_on=False, **get_series_style(index))
    axes.set(xlim=(0, 100), ylim=(0, 100), xlabel="Claimed probability (%)", ylabel="Positive clips (%)")
