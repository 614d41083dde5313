"""The report sections on subgroups: by sex, speech style, BAC range, any corpus column, and speaker."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sobervoice.data.bootstrap import compute_uar
from sobervoice.evaluation.metrics import Metrics, compute_detection_metrics
from sobervoice.evaluation.report.accuracy import describe_conditions
from sobervoice.evaluation.report.figure import GREY, PAGE_WIDTH_IN, REFERENCE_LINE_STYLE, Figure, get_series_style
from sobervoice.evaluation.report.page import Section
from sobervoice.evaluation.report.table import Number, Table, capitalize_first, slugify
from sobervoice.evaluation.sorting import get_natural_sort_key

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BAC_EDGES_PERMILLE = (-np.inf, 0, 0.5, 0.8, 1.1, np.inf)
_BAC_RANGE_LABELS = ("0", "up to 0.5", "over 0.5 to 0.8", "over 0.8 to 1.1", "over 1.1")
_MAX_EXPANDED_GROUPS = 12
_MAX_LABELLED_SPEAKERS = 60


def build_group_section(metrics: Metrics, user_groups: Mapping[str, Mapping[str, str]]) -> Section | None:
    """Return a table for sex, style, BAC range and each column of `user_groups`, or None if none applies.

    `user_groups` maps each `--by` column to the group of every utterance ID.
    """
    scores = metrics.test_scores
    groups = {trait: scores[trait] for trait in ("sex", "style") if 0 < scores[trait].nunique() <= _MAX_EXPANDED_GROUPS}
    groups |= {column: scores["utterance"].map(group_by_id) for column, group_by_id in user_groups.items()}
    tables = [_build_group_table(metrics, column, labels) for column, labels in groups.items()]
    if scores["bac_permille"].notna().any():
        tables.append(_build_bac_range_table(scores))
    if not tables:
        return None
    text = f"Pooled {describe_conditions(metrics)}. Groups of few speakers give wide and unreliable intervals."
    return Section("Groups", text, list({table.name: table for table in tables}.values()))


def build_speaker_section(metrics: Metrics, state: str) -> Section:
    """Return the section with each speaker's results, where `state` names the positive class."""
    scores = metrics.test_scores
    records = [
        (
            recipe,
            speaker,
            rows["utterance"].nunique(),
            float(compute_uar(rows["positive"], rows["score"] > 0)),
            *(Number(rows["score"][rows["positive"] == label].mean(), format_spec=".2f") for label in (True, False)),
            *_compute_alarm_rates(rows),
        )
        for recipe, recipe_rows in scores.groupby("recipe", sort=False)
        for speaker, rows in recipe_rows.groupby("speaker")
    ]
    headings = ["Recipe", "Speaker", "Utterances", "UAR", "Mean score, positive", "Mean score, negative"]
    frame = pd.DataFrame(records, columns=[*headings, "Caught", "False alarms"])
    (best_recipe,) = metrics.select_best_recipes(1)
    means = scores[scores["recipe"] == best_recipe].pivot_table("score", "speaker", "positive")
    figure = Figure(
        "speakers",
        f"Each speaker's mean score from {best_recipe}, {describe_conditions(metrics)}. "
        "Above the dotted line counts as positive.",
        partial(_draw_speakers, means.sort_values(list(means.columns)), state),
        (PAGE_WIDTH_IN, 2.7),
        bottom_margin_in=0.75,
    )
    text = "A pooled figure can hide speakers whom a detector always, or never, flags."
    table = Table("Each speaker; rates in percent", frame, name="speakers", text_column_count=2, collapsed=True)
    return Section("Speakers", text, [table], [figure])


def _compute_alarm_rates(rows: pd.DataFrame) -> list[float]:
    """Return the percentages of positive and of negative `rows` with the verdict `signs`."""
    return [100 * rows["verdict"][rows["positive"] == label].eq("signs").mean() for label in (True, False)]


def _build_group_table(metrics: Metrics, column: str, labels: pd.Series[Any]) -> Table:
    names = sorted(labels.dropna().unique(), key=get_natural_sort_key)
    scores = metrics.test_scores.assign(group=pd.Categorical(labels, names))
    records = []
    for recipe, recipe_rows in scores.groupby("recipe", sort=False):
        for name, rows in recipe_rows.groupby("group", observed=True):
            samples = compute_detection_metrics(metrics.bootstrap, rows)
            cells = Number.from_samples(samples["uar"]), Number.from_samples(samples["auc"])
            records.append((recipe, name, *_count_speakers_and_utterances(rows), *cells, *_compute_alarm_rates(rows)))
    headings = ["Recipe", capitalize_first(column), "Speakers", "Utterances", "UAR", "AUC", "Caught", "False alarms"]
    return Table(
        f"By {column}, in percent.",
        pd.DataFrame(records, columns=headings),
        name=f"by-{slugify(column)}",
        text_column_count=2,
        collapsed=len(names) > _MAX_EXPANDED_GROUPS,
    )


def _build_bac_range_table(scores: pd.DataFrame) -> Table:
    scores = scores.assign(range=pd.cut(scores["bac_permille"], _BAC_EDGES_PERMILLE, labels=_BAC_RANGE_LABELS))
    records = [
        (
            recipe,
            bac_range,
            *_count_speakers_and_utterances(rows),
            100 * rows["score"].gt(0).mean(),
            *(100 * rows["verdict"].eq(verdict).mean() for verdict in ("signs", "no_signs")),
        )
        for recipe, recipe_rows in scores.groupby("recipe", sort=False)
        for bac_range, rows in recipe_rows.groupby("range", observed=True)
    ]
    headings = ["Recipe", "BAC, per mille", "Speakers", "Utterances", "Score above 0", "Signs", "No signs"]
    frame = pd.DataFrame(records, columns=headings)
    return Table("By measured BAC, in percent of clips.", frame, name="by-bac-range", text_column_count=2)


def _count_speakers_and_utterances(rows: pd.DataFrame) -> tuple[int, int]:
    return rows["speaker"].nunique(), rows["utterance"].nunique()


def _draw_speakers(means: pd.DataFrame, state: str, axes: Axes) -> None:
    x = np.arange(len(means))
    axes.axhline(0, **REFERENCE_LINE_STYLE)
    axes.vlines(x, means.min(axis=1), means.max(axis=1), GREY, linewidth=0.8)
    for positive, scores in means.items():
        label = state if positive else "other"
        axes.plot(x, scores, linestyle="", label=label, **get_series_style(int(bool(positive))))
    if len(x) <= _MAX_LABELLED_SPEAKERS:
        axes.set_xticks(x, [speaker[-12:] for speaker in means.index], rotation=90, size=6.5)
    else:
        axes.set(xticks=[], xlabel="Speakers")
    axes.set_ylabel("Mean score")
    axes.grid(False, axis="x")
