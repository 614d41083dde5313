"""The report sections on each marker's within-speaker change, and on each speaker's score and BAC over time."""

import math
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import stats

from sobervoice.audio.samples import Floats
from sobervoice.evaluation.metrics import Metrics
from sobervoice.evaluation.report.accuracy import describe_conditions
from sobervoice.evaluation.report.figure import (
    GREY,
    PAGE_WIDTH_IN,
    REFERENCE_LINE_STYLE,
    Figure,
    estimate_label_width_in,
    get_series_colour,
    get_series_style,
)
from sobervoice.evaluation.report.page import Section
from sobervoice.evaluation.report.table import Number, Table
from sobervoice.evaluation.study import Study
from sobervoice.evaluation.within_person import compute_time_course

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MIN_OCCASION_COUNT = 3
_SPEAKERS_PER_ROW = 6
_MAX_PLOTTED_SPEAKERS = 24
_BLOCK_MARGIN = 0.1  # On each side of a speaker's time axis, relative to the width of their block.
_TIME_COURSE_HEADINGS = {"time": "Time", "score": "Score", "bac_permille": "BAC", "bac_estimate": "Estimate"}


def build_marker_section(study: Study) -> Section | None:
    """Return the section on the change in each marker, or None if `study.markers` is empty."""
    if study.markers is None or study.markers.empty:
        return None
    means = study.markers.assign(change=study.markers["positive"] - study.markers["baseline"])
    records, standardised_changes = [], {}
    for marker, rows in means.groupby("marker", sort=False):
        changes = rows["change"].to_numpy()
        mean, std = changes.mean(), changes.std(ddof=1) if changes.std() else np.nan
        # With one value per speaker and few speakers, a bootstrap interval would be too narrow.
        low, high = stats.t.interval(0.95, len(changes) - 1, mean, std / np.sqrt(len(changes)))
        standardised_changes[str(marker)] = changes / std, Number(mean / std, low / std, high / std)
        records.append(
            {
                "Marker": marker,
                "People": len(changes),
                "Baseline": Number(rows["baseline"].mean(), format_spec=".2f"),
                "Change": Number(mean, low, high, "+.2f"),
                "Cohen's dz": Number(mean / std, format_spec="+.2f"),
                "Up, %": 100 * np.mean(changes > 0),
                "Down, %": 100 * np.mean(changes < 0),
            }
        )
    text = (
        f"Each test speaker's mean over their {study.corpus.state} recordings, less that over their baseline "
        "recordings, without added noise. No detector plays a part. Cohen's dz is the mean change over its standard "
        "deviation between people. The 95 % intervals are from the paired t distribution, and do not allow for testing "
        "several markers."
    )
    figure = Figure(
        "markers",
        "Each person's change (dots), and the mean with its 95 % interval.",
        partial(_draw_marker_changes, standardised_changes),
        (PAGE_WIDTH_IN, 0.7 + 0.28 * len(records)),
        left_margin_in=estimate_label_width_in(list(standardised_changes)),
    )
    cells = means[["baseline", "positive", "change"]].map(partial(Number, format_spec=".2f"))
    speaker_frame = means[["marker", "speaker"]].join(cells).rename(columns=str.title)
    tables = [
        Table("Change within people, in each marker's unit.", pd.DataFrame(records), name="markers"),
        Table("Each person's means", speaker_frame, name="markers-by-speaker", text_column_count=2, collapsed=True),
    ]
    return Section("Change within people", text, tables, [figure] if means["speaker"].nunique() > 1 else [])


def build_time_course_section(study: Study, metrics: Metrics) -> Section | None:
    """Return the section on scores over time, or None if the median speaker has fewer than three occasions."""
    course = compute_time_course(study.corpus, metrics.test_scores)
    if course.empty or course.groupby("speaker")["occasion"].max().median() < _MIN_OCCASION_COUNT:
        return None
    (best_recipe,) = metrics.select_best_recipes(1)
    speakers = sorted(course["speaker"].unique())
    plotted = course[(course["recipe"] == best_recipe) & course["speaker"].isin(speakers[:_MAX_PLOTTED_SPEAKERS])]
    x_column = "time" if plotted["time"].notna().all() and plotted["time"].nunique() > 1 else "occasion"
    row_count = math.ceil(plotted["speaker"].nunique() / _SPEAKERS_PER_ROW)
    panel_count = row_count * (2 if plotted["bac_permille"].notna().any() else 1)
    caption = f"Each person's mean score from {best_recipe} on each occasion, with their BAC where it is known."
    if len(speakers) > _MAX_PLOTTED_SPEAKERS:
        caption += f" These are the first {_MAX_PLOTTED_SPEAKERS} people."
    figure = Figure(
        "over-time",
        caption,
        partial(_draw_time_course, plotted, x_column, study.corpus.state),
        (PAGE_WIDTH_IN, 0.6 + 0.95 * panel_count),
        grid_shape=(panel_count, 1),
        spacing=(0, 0.45),
    )
    cells = course[list(_TIME_COURSE_HEADINGS)].map(partial(Number, format_spec=".2f"))
    frame = course[["recipe", "speaker", "session", "occasion"]].rename(columns=str.title)
    frame = frame.join(cells.rename(columns=_TIME_COURSE_HEADINGS))
    text = (
        f"Scores are means {describe_conditions(metrics)}. Where the corpus has clock times, time is in hours since "
        "the person's first recording; without times, occasions are in the order of their names."
    )
    table = Table(
        "Each person on each occasion; BAC in per mille", frame, name="over-time", text_column_count=3, collapsed=True
    )
    return Section("Over time", text, [table], [figure])


def _draw_marker_changes(standardised_changes: Mapping[str, tuple[Floats, Number]], axes: Axes) -> None:
    axes.axvline(0, **REFERENCE_LINE_STYLE)
    for y, (changes, mean) in enumerate(standardised_changes.values()):
        axes.plot(changes, y + np.linspace(0.12, 0.34, len(changes)), ".", color=GREY, alpha=0.6, markersize=3)
        axes.plot(np.array([mean.low, mean.high]), [y - 0.1] * 2, color=get_series_colour(0))
        axes.plot(mean.value, y - 0.1, **get_series_style(0))
    axes.set_yticks(range(len(standardised_changes)), list(standardised_changes))
    axes.set(xlabel="Change, in standard deviations of the change", ylim=(len(standardised_changes) - 0.4, -0.6))


def _draw_time_course(course: pd.DataFrame, x_column: str, state: str, *panels: Axes) -> None:
    """Draw the speakers as adjacent blocks on a few `Axes`, since one `Axes` per speaker takes seconds to render."""
    has_bac = bool(course["bac_permille"].notna().any())
    x_min, x_max = course[x_column].min(), course[x_column].max()
    colour = get_series_colour(0)
    for index, (speaker, rows) in enumerate(course.groupby("speaker")):
        row_index, block_index = divmod(index, _SPEAKERS_PER_ROW)
        score_axes = panels[row_index * (1 + has_bac)]
        x = block_index + _BLOCK_MARGIN + (1 - 2 * _BLOCK_MARGIN) * (rows[x_column] - x_min) / (x_max - x_min)
        score_axes.plot(x, rows["score"], color=colour, marker="o", markerfacecolor="white", markersize=3)
        score_axes.plot(x[rows["positive"]], rows["score"][rows["positive"]], "o", color=colour, markersize=3)
        transform = score_axes.get_xaxis_transform()
        score_axes.text(block_index + 0.5, 1.03, str(speaker)[-16:], transform=transform, ha="center", size=7)
        if has_bac:
            bac_axes = panels[2 * row_index + 1]
            bac_axes.fill_between(x, rows["bac_permille"], color=GREY, alpha=0.3, linewidth=0)
            bac_axes.plot(x, rows["bac_estimate"], markersize=2.5, linewidth=1, **get_series_style(1))
    ticks = np.add.outer(np.arange(_SPEAKERS_PER_ROW), [_BLOCK_MARGIN, 1 - _BLOCK_MARGIN]).ravel()
    for index, axes in enumerate(panels):
        is_bac = has_bac and bool(index % 2)
        values = course[["bac_permille", "bac_estimate"] if is_bac else ["score"]].stack().dropna()
        y_min, y_max = min(0, values.min()), max(0, values.max())
        margin = 0.08 * (y_max - y_min) or 1
        axes.axhline(0, **REFERENCE_LINE_STYLE)
        axes.set_xticks(ticks, [f"{x_min:.3g}", f"{x_max:.3g}"] * _SPEAKERS_PER_ROW, size=6.5)
        axes.set(xlim=(0, _SPEAKERS_PER_ROW), ylim=(y_min - margin, y_max + margin))
        axes.set_ylabel("Per mille" if is_bac else "Score")
        axes.tick_params(labelbottom=is_bac or not has_bac)
        axes.locator_params("y", nbins=3)
    # These empty artists only create the legend entries.
    panels[0].plot([], [], "o", color=colour, label=state)
    panels[0].plot([], [], "o", color=colour, markerfacecolor="white", label="other")
    if has_bac:
        panels[0].fill_between([], [], color=GREY, alpha=0.3, linewidth=0, label="measured BAC")
    if has_bac and course["bac_estimate"].notna().any():
        panels[0].plot([], [], label="estimated BAC", **get_series_style(1))
    panels[-1].set_xlabel(x_column.title())
