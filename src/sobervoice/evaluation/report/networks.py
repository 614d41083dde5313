"""The report sections that reproduce the networks paper. Published values are always labelled as measured on ALC."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from sobervoice.data.corpus.splits import has_test_split
from sobervoice.evaluation import networks_paper as paper
from sobervoice.evaluation.metrics import Metrics
from sobervoice.evaluation.report.accuracy import build_metric_cells
from sobervoice.evaluation.report.figure import GREY, PAGE_WIDTH_IN, Figure, get_series_style
from sobervoice.evaluation.report.learning import build_learning_section, format_range
from sobervoice.evaluation.report.page import Section
from sobervoice.evaluation.report.table import Table
from sobervoice.evaluation.study import Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def build_network_sections(study: Study, metrics: Metrics, embeddings: Mapping[str, pd.DataFrame]) -> list[Section]:
    """Return the paper's table, the learning curves, and the figures of `embeddings` from `project_clips`."""
    return [
        _build_comparison_section(study, metrics),
        build_learning_section(study.histories),
        _build_embedding_section(study, embeddings),
    ]


def _build_comparison_section(study: Study, metrics: Metrics) -> Section:
    windows_s = format_range(pd.concat(study.histories.values())["window_s"])
    text = (
        f"The networks score log-mel windows of {windows_s} s (the paper's are 8 s), and a clip's score is the highest "
        "of its windows'. In the paper's rows, masking and warping add altered copies of the rarer class only, as "
        "its authors did, and a mask holds the window's mean. A network can then take the alteration for the "
        "label; the last row masks both classes."
        f"\n\nThe last column is what {paper.CITATION} report, for alcohol, on the Alcohol Language Corpus. "
    )
    if study.corpus.is_alc:
        text += "Their code chooses the epoch on the test set and scores windows, so those figures are optimistic."
    else:
        text += "This study used another corpus, so they are not values that it should reach."
    uar_by_recipe = dict(zip(metrics.summary["recipe"], build_metric_cells(metrics.summary), strict=True))

    def build_table(name: str, caption: str, rows: Mapping[str, paper.PaperRow]) -> Table:
        records = [
            (recipe, *row[:3], uar_by_recipe.get(recipe, "not run"), row.published_uar and f"{row.published_uar:g}")
            for recipe, row in rows.items()
        ]
        headings = ["Recipe", "Network", "Traits", "Augmentation", "UAR here", "Published on ALC"]
        return Table(caption, pd.DataFrame(records, columns=headings), name=name, text_column_count=4)

    caption = "The paper's table 1: UAR in percent, with 95 % intervals over speakers."
    tables = [
        build_table("networks", caption, paper.TABLE_1),
        build_table("networks-further", "Further rows, for which the paper gives no figure.", paper.FURTHER_ROWS),
    ]
    return Section("The paper's networks", text, tables)


def _build_embedding_section(study: Study, embeddings: Mapping[str, pd.DataFrame]) -> Section:
    text = (
        "Each point is a clip: the mean and standard deviation of its 40 log-mel bands, brought to three dimensions by "
        "t-SNE. The two views are made apart, so their axes are unrelated. No network plays a part."
    )
    if not has_test_split(study.corpus):
        text += " They show the first fold."
    figures = [
        Figure(
            f"tsne-{split}",
            f"{len(points):,} {split} clips, as in the paper's figure {1 if split == 'train' else 2}.",
            partial(_draw_embedding, points, study.corpus.state),
            (PAGE_WIDTH_IN / 2 - 0.05, 3.1),
            left_margin_in=0.05,
            bottom_margin_in=0.05,
        )
        for split, points in embeddings.items()
    ]
    return Section("The clips in three dimensions", text, figures=figures)


def _draw_embedding(points: pd.DataFrame, state: str, legend_axes: Axes) -> None:
    legend_axes.set_axis_off()
    axes: Any = legend_axes.figure.add_subplot(projection="3d")
    for index, label in enumerate(("other", state)):
        rows = points[points["positive"] == bool(index)]
        axes.scatter(rows["x"], rows["y"], rows["z"], s=7, linewidths=0, **get_series_style(index))
        legend_axes.plot([], [], linestyle="", label=label, **get_series_style(index))
    axes.set(xticklabels=[], yticklabels=[], zticklabels=[])
    for axis in (axes.xaxis, axes.yaxis, axes.zaxis):
        axis.line.set_color(GREY)
