"""The report section with the learning curves of networks."""

import math
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from sobervoice.evaluation.report.figure import PAGE_WIDTH_IN, Figure, get_series_colour
from sobervoice.evaluation.report.page import Section
from sobervoice.evaluation.report.table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_PANELS_PER_ROW = 4
_MAX_PLOTTED_LOSS = 3.0


def build_learning_section(histories: Mapping[str, pd.DataFrame]) -> Section:
    """Return the section with a panel for each recipe of `histories`, which is `Study.histories`."""
    text = (
        "Each network is fitted on the training speakers, and stops when its ranking of the dev speakers' clips "
        "(AUC) no longer improves. The best epoch is kept. Test speakers play no part."
    )
    frame = pd.DataFrame(
        [(recipe, *_summarize_history(history)) for recipe, history in histories.items()],
        columns=["Recipe", "Window (s)", "Epochs run", "Epoch kept", "Dev AUC there"],
    )
    column_count = min(len(histories), _MAX_PANELS_PER_ROW)
    row_count = math.ceil(len(histories) / column_count)
    create_figure = partial(
        Figure,
        size_in=(max(PAGE_WIDTH_IN * column_count / _MAX_PANELS_PER_ROW, PAGE_WIDTH_IN / 2), 0.5 + 1.3 * row_count),
        grid_shape=(row_count, column_count),
        spacing=(0.14, 0.55),
    )
    figures = [
        create_figure(
            "learning-auc",
            "AUC on the dev speakers, a line for each fold. A dot marks the epoch that was kept.",
            partial(_draw_curves, histories, {"dev_auc": "dev"}, "AUC (%)"),
        ),
        create_figure(
            "learning-loss",
            "Cross-entropy on the training windows and on the dev clips, a line for each fold.",
            partial(_draw_curves, histories, {"dev_loss": "dev", "train_loss": "training"}, "Loss"),
        ),
    ]
    caption = "Ranges are over folds. The dev AUC is a best of many, so it flatters."
    return Section("Learning curves", text, [Table(caption, frame, name="learning", collapsed=True)], figures)


def format_range(values: pd.Series[Any]) -> str:
    """Return the range of `values` as "MIN to MAX", or as one number if they are equal."""
    return " to ".join(dict.fromkeys([f"{values.min():g}", f"{values.max():g}"]))


def _summarize_history(history: pd.DataFrame) -> tuple[str, str, str, float]:
    best_epochs = history[history["kept"] > 0]
    return (
        format_range(history["window_s"]),
        format_range(history.groupby("fold")["epoch"].max()),
        format_range(best_epochs["epoch"]),
        best_epochs["dev_auc"].mean(),
    )


def _draw_curves(
    histories: Mapping[str, pd.DataFrame], label_by_column: Mapping[str, str], y_label: str, *panels: Axes
) -> None:
    from matplotlib.ticker import MaxNLocator

    column_count = min(len(histories), _MAX_PANELS_PER_ROW)
    is_loss = "dev_loss" in label_by_column
    values = pd.concat(histories.values())[list(label_by_column)].to_numpy()
    y_limits = (0, min(1.05 * values.max(), _MAX_PLOTTED_LOSS)) if is_loss else (min(values.min() - 2, 45), 102)
    for panel_index, (axes, (recipe, history)) in enumerate(zip(panels, histories.items(), strict=False)):
        best_epochs = history[history["kept"] > 0]
        for series_index, (column, label) in enumerate(label_by_column.items()):
            colour = get_series_colour(series_index)
            for _, fold in history.groupby("fold"):
                axes.plot(fold["epoch"], fold[column], color=colour, linewidth=0.8)
            axes.plot(best_epochs["epoch"], best_epochs[column], "o", color=colour, label=label if is_loss else None)
        is_left, is_bottom = panel_index % column_count == 0, panel_index >= len(histories) - column_count
        axes.set(title=recipe, ylim=y_limits, xlim=(0, history["epoch"].max() + 1))
        axes.set(ylabel=y_label if is_left else "", xlabel="Epoch" if is_bottom else "")
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        axes.tick_params(labelleft=is_left)
    for axes in panels[len(histories) :]:
        axes.set_axis_off()
