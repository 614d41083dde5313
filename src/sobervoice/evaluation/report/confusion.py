"""The report section with confusion matrices: the true class against the predicted class and the verdict."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from sobervoice.data.bootstrap import divide_or_nan
from sobervoice.evaluation.metrics import Metrics
from sobervoice.evaluation.report.accuracy import describe_conditions
from sobervoice.evaluation.report.figure import PAGE_WIDTH_IN, Figure
from sobervoice.evaluation.report.page import Section
from sobervoice.evaluation.report.table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PREDICTION_HEADINGS = ["Predicted negative", "Predicted positive"]
_VERDICT_HEADINGS = {"no_signs": "No signs", "cannot_tell": "Cannot tell", "signs": "Signs"}


def build_confusion_section(metrics: Metrics, state: str) -> Section:
    """Return the counts of every recipe and a figure for the best one, where `state` names the positive class."""
    records = [
        (recipe, class_name, *_count_outcomes(rows[rows["positive"] == positive]))
        for recipe, rows in metrics.test_scores.groupby("recipe", sort=False)
        for positive, class_name in ((False, "negative"), (True, "positive"))
    ]
    frame = pd.DataFrame(records, columns=["Recipe", "Class", *_PREDICTION_HEADINGS, *_VERDICT_HEADINGS.values()])
    (best_recipe,) = metrics.select_best_recipes(1)
    figure = Figure(
        "confusion",
        f"Clips of each class by what the recipe {best_recipe} made of them, with their share of the class.",
        partial(_draw_matrices, frame[frame["Recipe"] == best_recipe]),
        (PAGE_WIDTH_IN, 1.7),
        grid_shape=(1, 2),
        left_margin_in=0.8,
        bottom_margin_in=0.25,
        spacing=(0.08, 0),
    )
    text = f"Clips are counted {describe_conditions(metrics)}. Positive is {state}."
    table = Table("Counts", frame, name="confusion", text_column_count=2, collapsed=True)
    return Section("Confusion matrix", text, [table], [figure])


def _count_outcomes(rows: pd.DataFrame) -> list[int]:
    positive_count = int(rows["score"].gt(0).sum())
    verdict_counts = [int(rows["verdict"].eq(verdict).sum()) for verdict in _VERDICT_HEADINGS]
    return [len(rows) - positive_count, positive_count, *verdict_counts]


def _draw_matrices(frame: pd.DataFrame, prediction_axes: Axes, verdict_axes: Axes) -> None:
    for axes, title, headings in (
        (prediction_axes, "Decision at a score of 0", _PREDICTION_HEADINGS),
        (verdict_axes, "Verdict", list(_VERDICT_HEADINGS.values())),
    ):
        counts = frame[headings].to_numpy()
        shares = np.nan_to_num(divide_or_nan(counts, np.broadcast_to(counts.sum(axis=1, keepdims=True), counts.shape)))
        axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1.1, edgecolors="white")
        for (row, column), share in np.ndenumerate(shares):
            text, colour = f"{counts[row, column]:,}\n{100 * share:.0f} %", "white" if share > 0.6 else "black"
            axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour)
        axes.set_xticks(np.arange(len(headings)) + 0.5, headings)
        axes.set_yticks([0.5, 1.5], list(frame["Class"]) if axes is prediction_axes else ["", ""])
        axes.set(title=title, ylim=(2, 0), frame_on=False)
        axes.grid(False)
    prediction_axes.set_ylabel("True class")
