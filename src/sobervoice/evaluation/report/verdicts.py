"""The report section on verdict rates, and on the precision of alarms at realistic prevalences."""

import pandas as pd

from sobervoice.evaluation.metrics import Metrics, compute_precision
from sobervoice.evaluation.report.accuracy import describe_conditions
from sobervoice.evaluation.report.page import Section
from sobervoice.evaluation.report.table import Number, Table

RATE_HEADINGS = {"caught": "Caught", "missed": "Missed", "false_alarms": "False alarms", "undecided": "Cannot tell"}

_PREVALENCES_PERCENT = (0.1, 1.0, 10.0)


def build_verdict_section(metrics: Metrics, scores: pd.DataFrame, state: str) -> Section:
    """Return the section on verdicts. `scores` supplies the control sessions, and `state` names the positive class."""
    text = (
        f"Each clip gets signs, no_signs or cannot_tell. Caught and missed are the shares of {state} clips "
        "that got signs and no_signs. False alarms are the share of the other clips that got signs. Cannot "
        "tell is a share of all clips. The thresholds were set on training speakers."
    )
    tables = [
        Table(f"Percent, {describe_conditions(metrics)}.", _build_rate_frame(metrics), name="verdicts"),
        _build_precision_table(metrics, state),
    ]
    controls = scores[(scores["split"] == "control") & ~scores["positive"].astype(bool)]
    if len(controls):
        tables.append(_build_control_table(controls))
    if len(metrics.conditions) > 1:
        headings = {"recipe": "Recipe", "condition": "Condition", **RATE_HEADINGS}
        frame = metrics.table[list(headings)].rename(columns=headings)
        caption = "Verdicts in each condition"
        tables.append(Table(caption, frame, name="verdicts-by-condition", text_column_count=2, collapsed=True))
    return Section("Verdicts", text, tables)


def _build_rate_frame(metrics: Metrics) -> pd.DataFrame:
    records = [
        [recipe, *(Number.from_samples(metrics.get_samples(recipe)[rate]) for rate in RATE_HEADINGS)]
        for recipe in metrics.recipes
    ]
    return pd.DataFrame(records, columns=["Recipe", *RATE_HEADINGS.values()])


def _build_precision_table(metrics: Metrics, state: str) -> Table:
    summary = metrics.summary
    # A sample without false alarms does not imply a precision of 100 %, so at least one is assumed.
    min_false_alarm_rates = 100 / (summary["utterances"] - summary["positives"]).clip(lower=1)
    rates = list(zip(summary["caught"], summary["false_alarms"].clip(lower=min_false_alarm_rates), strict=True))
    precisions = {
        f"At {prevalence:g} %": [compute_precision(hits, false_alarms, prevalence) for hits, false_alarms in rates]
        for prevalence in _PREVALENCES_PERCENT
    }
    return Table(
        f"Percent of alarms that would be true, by the prevalence of {state} speech. At least one false alarm "
        "among the test clips is assumed.",
        pd.DataFrame({"Recipe": summary["recipe"], **precisions}),
        name="true-alarms",
    )


def _build_control_table(controls: pd.DataFrame) -> Table:
    metrics = Metrics(controls.assign(split="test"))
    summary = metrics.summary
    frame = pd.DataFrame(
        {
            "Recipe": summary["recipe"],
            "Speakers": summary["speakers"],
            "Sessions": len(controls.drop_duplicates(["speaker", "session"])),
            "Utterances": summary["utterances"],
            "False alarms": _build_rate_frame(metrics)[RATE_HEADINGS["false_alarms"]],
        }
    )
    return Table(
        f"Control sessions of speakers not trained on, {describe_conditions(metrics)}: no alcohol, on another "
        "day. More false alarms here than above suggest that a recipe detects the occasion. They never count "
        "in UAR.",
        frame,
        name="controls",
    )
