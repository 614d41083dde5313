"""The report section on majority voting: figure 3 of the in-car paper, extended to every condition."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sobervoice.data.cabin.conditions import CONDITIONS
from sobervoice.evaluation import in_car_paper as paper
from sobervoice.evaluation.report.figure import PAGE_WIDTH_IN, Figure, format_uar_axis, get_series_style
from sobervoice.evaluation.report.page import Section
from sobervoice.evaluation.report.table import Number, Table
from sobervoice.evaluation.study import Study
from sobervoice.evaluation.voting import MAX_VOTE_COUNT, REPEAT_COUNT, simulate_majority_votes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BLOCK_GAP = 0.14  # Relative to the width of one condition's block.


def build_vote_section(study: Study) -> Section:
    """Return the section on session-level UAR against the number of votes, for models A and B of `study`."""
    votes = simulate_majority_votes(study.scores[study.scores["recipe"].isin(paper.VOTING_RECIPES)], study.seed)
    if votes["votes"].nunique() < 2:
        return Section("Majority voting", "Not run: it needs test sessions of both classes with 3 utterances or more.")
    main_condition = paper.VOTING_CONDITION if paper.VOTING_CONDITION in set(votes["condition"]) else "cobble"
    text = (
        "Each test session is decided by the majority of N of its utterances, drawn at random "
        f"{REPEAT_COUNT} times. The spread is that of the draws, not of other speakers."
    )
    if (max_count := votes["votes"].max()) < MAX_VOTE_COUNT:
        text += f" The paper goes on to N = {MAX_VOTE_COUNT}; these sessions allow {max_count}."
    uars = votes.groupby(["recipe", "condition", "votes"], sort=False)["uar"]
    summary = uars.agg(["mean", "min", "max"]).reset_index()
    has_music = votes["condition"].nunique() > 4
    figures = [
        Figure(
            "votes",
            f"Session UAR in {main_condition}, as in the paper's figure 3: mean, quartiles and range of the draws.",
            partial(_draw_box_plots, votes[votes["condition"] == main_condition]),
            (PAGE_WIDTH_IN, 2.5),
            grid_shape=(1, votes["recipe"].nunique()),
            spacing=(0.06, 0),
        ),
        Figure(
            "votes-by-condition",
            "The same in every condition: mean and range of the draws.",
            partial(_draw_all_conditions, summary),
            (PAGE_WIDTH_IN, 5.0 if has_music else 2.0),
            grid_shape=(3 if has_music else 1, 1),
            spacing=(0, 0.38),
        ),
    ]
    means = summary.pivot_table("mean", ["recipe", "condition"], "votes", sort=False)
    frame = means.rename(columns="N = {}".format).rename_axis(["Recipe", "Condition"]).reset_index()
    tables = [
        _build_comparison_table(summary, main_condition),
        Table("Mean session UAR for every N", frame, name="votes", text_column_count=2, collapsed=True),
    ]
    return Section("Majority voting", text, tables, figures)


def _build_comparison_table(summary: pd.DataFrame, condition: str) -> Table:
    records = []
    for recipe, rows in summary[summary["condition"] == condition].groupby("recipe", sort=False):
        means = rows.set_index("votes")["mean"]
        best_count, best_uar = paper.BEST_VOTE.get(str(recipe), (None, None))
        published_gain = paper.GAIN_FROM_THREE_VOTES[str(recipe)]
        records.append(
            {
                "Model": paper.MODEL_NAMES[str(recipe)],
                "Gain from 3 votes, here": Number(means[3] - means[1], format_spec="+.1f"),
                "Gain from 3 votes, published on ALC": Number(published_gain, format_spec="+.1f"),
                "Best mean UAR, here": means.max(),
                "At N, here": means.idxmax(),
                "Best mean UAR, published on ALC": best_uar,
                "At N, published on ALC": best_count and Number(best_count, format_spec="d"),
            }
        )
    suffix = "" if condition == paper.VOTING_CONDITION else f" (published: {paper.VOTING_CONDITION})"
    caption = f"In {condition}{suffix}. The best N is picked on the test set, which flatters it."
    return Table(caption, pd.DataFrame(records), name="vote-gains")


def _get_model_style(recipe: object) -> dict[str, Any]:
    """Return the style that `recipe` has in the report's other figures."""
    return get_series_style(list(paper.MODEL_NAMES).index(str(recipe)))


def _draw_box_plots(votes: pd.DataFrame, *panels: Axes) -> None:
    y_limits = min(50, votes["uar"].min()) - 2, max(50, votes["uar"].max()) + 2
    for axes, (recipe, rows) in zip(panels, votes.groupby("recipe", sort=False), strict=True):
        colour = _get_model_style(recipe)["color"]
        uars = rows.pivot(index="repeat", columns="votes", values="uar")
        x = uars.columns.to_numpy()
        minimum, lower_quartile, median, upper_quartile, maximum = np.percentile(uars, [0, 25, 50, 75, 100], axis=0)
        half_width = x[-1] / 80 + 0.15
        axes.vlines(x, minimum, maximum, colour, linewidth=0.8)
        axes.bar(x, upper_quartile - lower_quartile, 2 * half_width, lower_quartile, color=colour, alpha=0.3)
        axes.hlines(median, x - half_width, x + half_width, colour)
        axes.plot(x, uars.mean(), **_get_model_style(recipe))
        format_uar_axis(axes, "Session UAR (%)" if axes is panels[0] else "")
        axes.set(title=paper.MODEL_NAMES[str(recipe)], xlabel="Utterances in the vote, N", xticks=x, ylim=y_limits)
        axes.tick_params(labelleft=axes is panels[0])
        axes.grid(False, axis="x")


def _draw_all_conditions(summary: pd.DataFrame, *panels: Axes) -> None:
    """Draw the conditions as adjacent blocks on one `Axes` per road, since sixteen `Axes` take seconds to render."""
    all_conditions = list(summary["condition"].unique())
    roads = list(dict.fromkeys(road for name in all_conditions if (road := CONDITIONS[name].road)))
    max_count = int(summary["votes"].max())
    block_width = (max_count - 1) * (1 + 2 * _BLOCK_GAP)
    margin = block_width * _BLOCK_GAP / 2
    y_limits = min(50, summary["min"].min()) - 2, max(50, summary["max"].max()) + 2
    for panel_index, axes in enumerate(panels):
        conditions = all_conditions
        if len(panels) > 1:
            conditions = [name for name in all_conditions if CONDITIONS[name].road in (roads[panel_index], None)]
        for recipe, rows in summary.groupby("recipe", sort=False):
            blocks = []
            for index, name in enumerate(conditions):
                values = rows.loc[rows["condition"] == name, ["votes", "mean", "min", "max"]].to_numpy(float)
                blocks += [values + np.array([index * block_width, 0, 0, 0]), np.full((1, 4), np.nan)]  # NaN is a gap.
            x, mean, minimum, maximum = np.concatenate(blocks).T
            colour = _get_model_style(recipe)["color"]
            axes.fill_between(x, minimum, maximum, color=colour, alpha=0.18, linewidth=0)
            axes.plot(x, mean, color=colour, label=paper.MODEL_NAMES[str(recipe)])
        starts = np.arange(len(conditions)) * block_width + 1
        for start, name in zip(starts, conditions, strict=True):
            centre = start + (max_count - 1) / 2
            axes.text(centre, 1.02, name, transform=axes.get_xaxis_transform(), ha="center", size=7)
        ticks = np.column_stack([starts, starts + max_count - 1]).ravel()
        axes.set_xticks(ticks, ["1", str(max_count)] * len(conditions))
        axes.set(ylim=y_limits, xlim=(1 - margin, ticks[-1] + margin))
        axes.locator_params("y", nbins=4)
        format_uar_axis(axes, "Session UAR (%)")
    panels[-1].set_xlabel("Utterances in the vote, N")
