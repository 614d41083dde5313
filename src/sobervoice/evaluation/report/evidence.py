"""The report sections on accuracy against the amount of test speech and of enrolment speech."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from sobervoice.evaluation.metrics import Metrics
from sobervoice.evaluation.report.accuracy import describe_conditions
from sobervoice.evaluation.report.figure import (
    GREY,
    MAX_SERIES,
    PAGE_WIDTH_IN,
    Figure,
    format_uar_axis,
    get_series_colour,
    get_series_style,
)
from sobervoice.evaluation.report.page import Section
from sobervoice.evaluation.report.table import Number, Table
from sobervoice.evaluation.report.verdicts import RATE_HEADINGS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SCORE_PREFIX = "score_enrol_"


def build_evidence_section(metrics: Metrics, evidence: pd.DataFrame) -> Section | None:
    """Return the section on `Study.evidence`, or None if `evidence` has only one clip count."""
    if evidence.empty or evidence["clips"].nunique() < 2:
        return None
    headings = {"speech_s": "Speech, s", "uar": "UAR, accumulated", "vote_uar": "UAR, vote", **RATE_HEADINGS}
    means = evidence.groupby(["recipe", "clips"], sort=False)[list(headings)].mean().reset_index()
    frame = means.rename(columns={"recipe": "Recipe", "clips": "Clips", **headings})
    figure = Figure(
        "uar-by-seconds",
        f"UAR and the share of cannot_tell against seconds of speech, {describe_conditions(metrics)}.",
        partial(_draw_evidence, means, metrics.select_best_recipes(MAX_SERIES)),
        (PAGE_WIDTH_IN, 2.5),
        grid_shape=(1, 2),
        spacing=(0.22, 0),
    )
    return Section(
        "More speech",
        "Clips of one session are judged together. Accumulated evidence allows for a speaker's errors being "
        "alike from clip to clip; the vote counts each clip's decision once.",
        [Table("The figure's values, with all verdict rates", frame, name="more-speech", collapsed=True)],
        [figure],
    )


def build_enrolment_section(metrics: Metrics) -> Section | None:
    """Return the section on UAR against the number of enrolment clips, or None if no speaker was enrolled."""
    columns = metrics.test_scores.columns
    counts = sorted(int(column.removeprefix(_SCORE_PREFIX)) for column in columns if column.startswith(_SCORE_PREFIX))
    if not counts:
        return None
    records = []
    for recipe, rows in metrics.test_scores.groupby("recipe", sort=False):
        groups = [group for _, group in rows.groupby("condition")]
        uars = [
            np.mean([metrics.compute_uar(group, f"{_SCORE_PREFIX}{count}") for group in groups], axis=0)
            for count in counts
        ]
        records += [
            (recipe, count, samples[0], Number.from_samples(samples), Number.from_samples(samples - uars[0], "+.1f"))
            for count, samples in zip(counts, uars, strict=True)
        ]
    frame = pd.DataFrame(records, columns=["Recipe", "Enrolment clips", "uar", "UAR", "Gain in UAR"])
    figure = Figure(
        "uar-by-enrolment",
        f"UAR against the number of enrolment clips, {describe_conditions(metrics)}.",
        partial(_draw_enrolment, frame, metrics.select_best_recipes(MAX_SERIES)),
    )
    text = (
        "Scores are taken against clips of the speaker's own baseline, which are never scored themselves. "
        f"The other sections use up to {counts[-1]} a speaker."
    )
    caption = "The same test clips at every count; gains over no profile are paired."
    return Section("Enrolment", text, [Table(caption, frame.drop(columns="uar"), name="enrolment")], [figure])


def _draw_evidence(means: pd.DataFrame, recipes: list[str], uar_axes: Axes, undecided_axes: Axes) -> None:
    for index, recipe in enumerate(recipes):
        rows = means[means["recipe"] == recipe]
        uar_axes.plot(rows["speech_s"], rows["uar"], label=recipe, **get_series_style(index))
        uar_axes.plot(rows["speech_s"], rows["vote_uar"], "--", color=get_series_colour(index), linewidth=0.9)
        undecided_axes.plot(rows["speech_s"], rows["undecided"], clip_on=False, **get_series_style(index))
    uar_axes.plot([], [], "--", color=GREY, linewidth=0.9, label="majority vote")
    format_uar_axis(uar_axes)
    uar_axes.set_xlabel("Speech (s)")
    undecided_axes.set(xlabel="Speech (s)", ylabel="Cannot tell (%)", ylim=(0, 100))


def _draw_enrolment(frame: pd.DataFrame, recipes: list[str], axes: Axes) -> None:
    for index, recipe in enumerate(recipes):
        rows = frame[frame["Recipe"] == recipe]
        axes.plot(rows["Enrolment clips"], rows["uar"], label=recipe, **get_series_style(index))
    format_uar_axis(axes)
    axes.locator_params("x", integer=True)
    axes.set_xlabel("Enrolment clips")
