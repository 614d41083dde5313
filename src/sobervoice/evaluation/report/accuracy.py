"""The report section on UAR by recipe and condition, and on the differences between recipes."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sobervoice.data.cabin.conditions import CLEAN, CONDITIONS
from sobervoice.evaluation.metrics import MEAN_CONDITION, Metrics
from sobervoice.evaluation.report.figure import (
    MAX_SERIES,
    PAGE_WIDTH_IN,
    REFERENCE_LINE_STYLE,
    Figure,
    estimate_label_width_in,
    format_uar_axis,
    get_series_colour,
    get_series_style,
)
from sobervoice.evaluation.report.page import Section
from sobervoice.evaluation.report.table import Number, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

UAR_BY_CONDITION = "uar-by-condition"


def build_accuracy_section(metrics: Metrics, state: str) -> Section:
    """Return the section on UAR and AUC, where `state` names the positive class."""
    text = (
        "UAR is the mean of the two classes' recalls when a score above 0 counts as positive; chance is 50. "
        "Brackets hold 95 % intervals from resampling the test speakers. They do not cover another seed, "
        "other training speakers or another kind of recording."
    )
    if metrics.summary["matched_uar"].notna().any():
        text += (
            "\n\nThe matched figure uses only prompts that occur in both classes, weighted so that the words "
            "alone would score 50."
        )
    tables = [_build_summary_table(metrics, state)]
    if len(metrics.recipes) > 1:
        tables.append(build_differences_table(metrics, [MEAN_CONDITION]))
    if len(metrics.conditions) > 1:
        tables.append(_build_condition_table(metrics))
    figures = [_build_uar_figure(metrics)] if metrics.summary["uar"].notna().any() else []
    return Section("Accuracy", text, tables, figures)


def describe_conditions(metrics: Metrics) -> str:
    """Return the caption phrase for values that are averaged or pooled over the conditions of `metrics`."""
    count = len(metrics.conditions)
    return f"over {count} conditions" if count > 1 else f"in the condition {metrics.conditions[0]}"


def build_differences_table(metrics: Metrics, conditions: list[str]) -> Table:
    """Return the paired UAR differences between recipes in each of `conditions`."""
    differences = metrics.compute_differences(conditions)
    frame = pd.DataFrame(
        {
            "Recipe": differences["recipe"],
            "Against": differences["against"],
            "Condition": differences["condition"],
            "Gain in UAR": _build_interval_cells(differences[["gain", "low", "high"]], "+.1f"),
            "z-test p": [Number(p_value, format_spec=".2g") for p_value in differences["p"]],
        }
    )
    if conditions != [MEAN_CONDITION]:
        caption = "Paired differences in each condition"
        return Table(caption, frame, name="differences-by-condition", text_column_count=3, collapsed=True)
    caption = (
        "Paired differences. Go by the interval: the one-tailed z-test is unpaired and takes a speaker's "
        "utterances as independent. Neither allows for making many comparisons."
    )
    return Table(caption, frame.drop(columns="Condition"), name="differences", text_column_count=2)


def build_metric_cells(rows: pd.DataFrame, metric: str = "uar", format_spec: str = ".1f") -> list[Any]:
    """Return a `Number` with the value and interval of `metric` for each of `rows` of `Metrics.table`."""
    return _build_interval_cells(rows[[metric, f"{metric}_low", f"{metric}_high"]], format_spec)


def _build_interval_cells(intervals: pd.DataFrame, format_spec: str) -> list[Number]:
    return [Number(value, low, high, format_spec) for value, low, high in intervals.to_numpy()]


def _build_summary_table(metrics: Metrics, state: str) -> Table:
    summary = metrics.summary
    frame = pd.DataFrame(
        {
            "Recipe": summary["recipe"],
            "UAR": build_metric_cells(summary),
            "Recall, positive": summary["recall_positive"],
            "Recall, negative": summary["recall_negative"],
            "AUC": build_metric_cells(summary, "auc"),
        }
    )
    if summary["matched_uar"].notna().any():
        frame["UAR, matched prompts"] = build_metric_cells(summary, "matched_uar")
    return Table(f"Percent, {describe_conditions(metrics)}. Positive is {state}.", frame, name="accuracy")


def _build_condition_table(metrics: Metrics) -> Table:
    cells = metrics.table.assign(cell=build_metric_cells(metrics.table))
    frame = cells.pivot(index="condition", columns="recipe", values="cell")
    frame = frame.reindex(index=metrics.conditions, columns=metrics.recipes)
    return Table(
        "UAR in each condition (results.csv has every metric)",
        frame.rename_axis("Condition").reset_index(allow_duplicates=True),
        name=UAR_BY_CONDITION,
        collapsed=True,
    )


def _build_uar_figure(metrics: Metrics) -> Figure:
    if len(metrics.conditions) == 1 or len(metrics.recipes) > MAX_SERIES:
        return Figure(
            "uar-by-recipe",
            f"UAR {describe_conditions(metrics)}, with 95 % intervals. The dotted line is chance.",
            partial(_draw_forest_plot, metrics.summary, "recipe"),
            (PAGE_WIDTH_IN, 0.7 + 0.2 * len(metrics.recipes)),
            left_margin_in=estimate_label_width_in(metrics.recipes),
        )
    caption = "UAR in each condition, with 95 % intervals. The dotted line is chance."
    if set(metrics.conditions) <= set(CONDITIONS):
        draw = partial(_draw_road_conditions, metrics.table)
        return Figure(UAR_BY_CONDITION, caption, draw, (PAGE_WIDTH_IN, 2.7), bottom_margin_in=0.5)
    return Figure(
        UAR_BY_CONDITION,
        caption,
        partial(_draw_forest_plot, metrics.table, "condition"),
        (PAGE_WIDTH_IN, 0.7 + (0.1 + 0.1 * len(metrics.recipes)) * len(metrics.conditions)),
        left_margin_in=estimate_label_width_in(metrics.conditions),
    )


def _draw_road_conditions(table: pd.DataFrame, axes: Axes) -> None:
    """Draw the conditions grouped by road, each group ordered from no music to the loudest."""
    conditions = [CONDITIONS[name] for name in CONDITIONS if name in set(table["condition"])]
    roads = list(dict.fromkeys(condition.road for condition in conditions))
    conditions.sort(key=lambda condition: roads.index(condition.road))
    positions = {condition: index + 0.6 * roads.index(condition.road) for index, condition in enumerate(conditions)}
    recipes = table.groupby("recipe", sort=False)
    for index, (recipe, rows) in enumerate(recipes):
        offset = min(0.2, 0.7 / len(recipes)) * (index - (len(recipes) - 1) / 2)
        x = [positions[CONDITIONS[name]] + offset for name in rows["condition"]]
        axes.vlines(x, rows["uar_low"], rows["uar_high"], get_series_colour(index), linewidth=1, alpha=0.55)
        axes.plot(x, rows["uar"], linestyle="", label=recipe, **get_series_style(index))
    format_uar_axis(axes)
    axes.grid(False, axis="x")
    ticks = list(positions.values())
    axes.set_xlim(-0.7, max(ticks) + 0.7)
    if not any(condition.music_db for condition in conditions):
        axes.set_xticks(ticks, [condition.road or CLEAN for condition in conditions])
        return
    axes.set_xticks(ticks, [f"{condition.music_db or 'none'}" if condition.road else "" for condition in conditions])
    for road in roads:
        centre = float(np.mean([x for condition, x in positions.items() if condition.road == road]))
        label = f"{road}, speech to music (dB)" if road else CLEAN
        axes.text(centre, -0.12, label, transform=axes.get_xaxis_transform(), ha="center", va="top")


def _draw_forest_plot(table: pd.DataFrame, column: str, axes: Axes) -> None:
    """Draw one row per value of `column`: per recipe, or per condition with a colour for each recipe."""
    labels = pd.Index(table[column].unique())
    groups = list(table.groupby("recipe", sort=False)) if column == "condition" else [("", table)]
    axes.axvline(50, **REFERENCE_LINE_STYLE)
    for index, (recipe, rows) in enumerate(groups):
        y = labels.get_indexer(pd.Index(rows[column])) + 0.7 * (index - (len(groups) - 1) / 2) / len(groups)
        axes.hlines(y, rows["uar_low"], rows["uar_high"], get_series_colour(index), linewidth=1, alpha=0.55)
        axes.plot(rows["uar"], y, linestyle="", label=recipe, **get_series_style(index))
    axes.set_yticks(range(len(labels)), list(labels))
    axes.set(xlabel="UAR (%)", ylim=(len(labels) - 0.4, -0.6))
