"""The report section on the estimation of blood alcohol concentration (BAC)."""

from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from sobervoice.evaluation.metrics import Metrics, compute_agreement_metrics
from sobervoice.evaluation.report.accuracy import describe_conditions
from sobervoice.evaluation.report.figure import MAX_SERIES, REFERENCE_LINE_STYLE, Figure, get_series_style
from sobervoice.evaluation.report.page import Section
from sobervoice.evaluation.report.table import Number, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SESSION_KEYS = ["recipe", "condition", "speaker", "session", "bac_permille"]


def build_bac_section(metrics: Metrics) -> Section | None:
    """Return the section on BAC estimates, or None if no test clip has both a measurement and an estimate."""
    clips = metrics.test_scores.dropna(subset=["bac_permille", "bac_estimate"])
    if clips.empty:
        return None
    sessions = clips.groupby(_SESSION_KEYS, sort=False)["bac_estimate"].mean().reset_index()
    covered_mask = clips["bac_permille"].between(clips["bac_low"], clips["bac_high"])
    widths = clips["bac_high"] - clips["bac_low"]
    frame = _build_agreement_frame(metrics, clips)
    frame["Inside the interval, %"] = list(100 * covered_mask.groupby(clips["recipe"], sort=False).mean())
    frame["Interval width"] = pd.Series(
        [Number(width, format_spec=".2f") for width in widths.groupby(clips["recipe"], sort=False).mean()]
    )
    tables = [Table(f"Single clips, {describe_conditions(metrics)}. Errors are in per mille.", frame, name="bac")]
    if len(sessions) < len(clips):
        caption = "Each session's mean estimate. Errors are in per mille."
        tables.append(Table(caption, _build_agreement_frame(metrics, sessions), name="bac-sessions"))
    figure = Figure(
        "bac-estimate",
        "The mean estimate of each session against its measured BAC.",
        partial(_draw_estimates, sessions, metrics.select_best_recipes(MAX_SERIES)),
    )
    text = (
        "An estimate from speech is no breath or blood test. The concordance correlation coefficient (CCC) is 1 "
        "when every estimate equals its reading; unlike Pearson's r, it falls with a bias or a wrong scale. An "
        "estimate is of use only where its RMSE is below that of always giving the mean."
    )
    return Section("BAC estimate", text, tables, [figure])


def _build_agreement_frame(metrics: Metrics, estimates: pd.DataFrame) -> pd.DataFrame:
    records = []
    for recipe, rows in estimates.groupby("recipe", sort=False):
        measured, estimate = (rows[column].to_numpy(float) for column in ("bac_permille", "bac_estimate"))
        samples = compute_agreement_metrics(metrics.bootstrap, rows["speaker"], measured, estimate)
        records.append(
            {
                "Recipe": recipe,
                "CCC": Number.from_samples(samples["ccc"], ".2f"),
                "r": Number.from_samples(samples["r"], ".2f"),
                "RMSE": Number.from_samples(samples["rmse"], ".2f"),
                "RMSE of the mean": Number(samples["rmse_of_the_mean"][0], format_spec=".2f"),
                "MAE": Number(samples["mae"][0], format_spec=".2f"),
                "Estimates": len(rows),
            }
        )
    return pd.DataFrame(records)


def _draw_estimates(sessions: pd.DataFrame, recipes: list[str], axes: Axes) -> None:
    axes.axline((0, 0), slope=1, **REFERENCE_LINE_STYLE)
    for index, recipe in enumerate(recipes):
        rows = sessions[sessions["recipe"] == recipe]
        if len(rows):
            style = get_series_style(index)
            axes.plot(rows["bac_permille"], rows["bac_estimate"], linestyle="", alpha=0.7, label=recipe, **style)
    axes.set(xlabel="Measured BAC (per mille)", ylabel="Estimate (per mille)")
