"""The report sections that reproduce the in-car paper. Published values are always labelled as measured on ALC."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from sobervoice.data.cabin.conditions import CLEAN, CONDITIONS, MUSIC_RATIOS_DB, ROADS
from sobervoice.data.corpus.splits import has_test_split
from sobervoice.evaluation import in_car_paper as paper
from sobervoice.evaluation.metrics import MEAN_CONDITION, Metrics
from sobervoice.evaluation.report.accuracy import UAR_BY_CONDITION, build_differences_table, build_metric_cells
from sobervoice.evaluation.report.figure import GREY, PAGE_WIDTH_IN, Figure, format_uar_axis, get_series_style
from sobervoice.evaluation.report.page import Section
from sobervoice.evaluation.report.table import Table, capitalize_first
from sobervoice.evaluation.report.votes import build_vote_section
from sobervoice.evaluation.study import Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def build_in_car_sections(study: Study, metrics: Metrics) -> list[Section]:
    """Return the paper's table 1, figure 2 and figure 3 for `study` and its `metrics`."""
    return [
        _build_partition_section(study, metrics),
        _build_model_section(metrics, study.corpus.is_alc),
        build_vote_section(study),
    ]


def _build_partition_section(study: Study, metrics: Metrics) -> Section:
    if has_test_split(study.corpus):
        text = "Models were fitted on train plus dev and scored on test."
        utterances = pd.DataFrame(
            [
                (utterance.split or "train", utterance.speaker, utterance.positive)
                for utterance in study.corpus.utterances
            ],
            columns=["split", "speaker", "positive"],
        )
        groups = {name: utterances[utterances["split"] == name] for name in paper.PARTITION_COUNTS}
    else:
        text = "Each fold of speakers was scored by models fitted on the other folds."
        utterances = metrics.test_scores.drop_duplicates("utterance")
        groups = {f"fold {fold}": rows for fold, rows in utterances.groupby("fold")}
    counts = {
        name: (rows["speaker"].nunique(), int(rows["positive"].eq(False).sum()), int(rows["positive"].sum()))
        for name, rows in groups.items()
        if len(rows)
    }
    tables = [
        Table("This corpus.", _build_partition_frame(counts, "Other", study.corpus.state), name="partitions"),
        Table(
            f"ALC, as published by {paper.CITATION}, table 1.",
            _build_partition_frame(paper.PARTITION_COUNTS, "Up to 0.5 per mille", "Over 0.5 per mille"),
            name="partitions-published",
            collapsed=not study.corpus.is_alc,
        ),
    ]
    return Section("Partitions", text, tables)


def _build_partition_frame(
    counts: Mapping[str, tuple[int, int, int]], negative_heading: str, positive_heading: str
) -> pd.DataFrame:
    """Return `counts` of speakers, negatives and positives, with a row and a column of totals."""
    rows = {**counts, "all": tuple(map(sum, zip(*counts.values(), strict=True)))}
    return pd.DataFrame(
        [(name, *row, row[1] + row[2]) for name, row in rows.items()],
        columns=["Partition", "Speakers", negative_heading, capitalize_first(positive_heading), "Utterances"],
    )


def _build_model_section(metrics: Metrics, is_alc: bool) -> Section:
    text = (
        "Clean training (svm-clean) uses no cabin sound. Model A (svm-noise) is trained on each utterance "
        "once, clean or on one of three roads. Model B (svm-noise-music) has each once in one of all 16 "
        f"conditions.\n\nThe ALC columns are what {paper.CITATION} state in their text, for alcohol, on the "
        "Alcohol Language Corpus. "
    )
    caption = "UAR of each model in each condition, as in the paper's figure 2. The dotted line is chance."
    if is_alc:
        text += "Their noise, songs and feature extractor are not the ones used here."
        caption += " Open markers are the published ALC values."
    else:
        text += "This study used another corpus, so they are not values that it should reach."
    frame = _build_comparison_frame(metrics)
    tables = [Table("UAR in percent, with 95 % intervals over speakers.", frame, name="models")]
    if len(metrics.recipes) > 1:
        tables.append(build_differences_table(metrics, metrics.conditions))
    figure = Figure(
        UAR_BY_CONDITION,
        caption,
        partial(_draw_models, metrics.table, is_alc),
        (PAGE_WIDTH_IN, 2.6),
        grid_shape=(1, len(metrics.recipes)),
        spacing=(0.08, 0),
    )
    return Section("The three models", text, tables, [figure])


def _build_comparison_frame(metrics: Metrics) -> pd.DataFrame:
    """Return the measured and published UARs. The published mean is shown only if all 16 conditions ran."""
    has_all_conditions = len(metrics.conditions) == len(CONDITIONS)
    frame = pd.DataFrame({"Condition": [*metrics.conditions, f"mean of {len(metrics.conditions)}"]})
    measured = pd.concat([metrics.table, metrics.summary])
    for recipe in metrics.recipes:
        rows = measured[measured["recipe"] == recipe]
        frame[f"{paper.MODEL_NAMES[recipe]}, here"] = build_metric_cells(rows)
        frame[f"{paper.MODEL_NAMES[recipe]}, published on ALC"] = [
            paper.UAR[recipe].get(condition) if has_all_conditions or condition != MEAN_CONDITION else None
            for condition in rows["condition"]
        ]
    return frame


def _draw_models(table: pd.DataFrame, with_published: bool, *panels: Axes) -> None:
    """Draw one line per road across the music levels or, without music, one point per road."""
    with_music = table["condition"].str.contains("music").any()
    ratios_db = [None, *MUSIC_RATIOS_DB] if with_music else [None]
    tick_labels = [str(ratio_db or "none") for ratio_db in ratios_db] if with_music else [CLEAN, *ROADS]
    y_values = [*table["uar"].dropna(), 50, *([paper.UAR[paper.BASELINE][CLEAN]] if with_published else [])]
    for axes, (recipe, rows) in zip(panels, table.groupby("recipe", sort=False), strict=True):
        measured = dict(zip(rows["condition"], rows["uar"], strict=True))
        published = paper.UAR[str(recipe)] if with_published else {}
        for index, road in enumerate((*ROADS, CLEAN)):
            names = [f"{road}+music{ratio_db}" if ratio_db else road for ratio_db in ratios_db]
            x = range(len(ratios_db)) if with_music else [tick_labels.index(road)]
            style = get_series_style(index)
            if road == CLEAN:
                style["color"] = "black"
            axes.plot(x, [measured.get(name, np.nan) for name in names], label=road, **style)
            axes.plot(x, [published.get(name, np.nan) for name in names], ls="", mfc="none", ms=6, **style)
        if with_published:
            axes.plot([], [], "o", color=GREY, mfc="none", ms=6, label="published, ALC")
        format_uar_axis(axes, "UAR (%)" if axes is panels[0] else "")
        axes.set_xticks(range(len(tick_labels)), tick_labels)
        axes.set(title=paper.MODEL_NAMES[str(recipe)], xlabel="Speech to music (dB)" if with_music else "Condition")
        axes.set(xlim=(-0.4, len(tick_labels) - 0.6), ylim=(min(y_values) - 2, max(y_values) + 2))
        axes.tick_params(labelleft=axes is panels[0])
