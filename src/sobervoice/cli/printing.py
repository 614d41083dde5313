"""Terminal output: results go to standard output, and diagnostics to standard error."""

import json
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from sobervoice.detection.reading import Reading, Unreadable

if TYPE_CHECKING:
    from sobervoice.detection.detector import Detector
    from sobervoice.workflows.results import Results

# Control codes, line breaks, changes of writing direction, and the bytes of a name that is not UTF-8.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_RATES = ("caught", "missed", "false_alarms", "undecided")
_OPTIONAL_TABLES = {
    "trips": (
        "Trips:",
        ["recipe", "condition", "trips_caught", "time_to_alarm_s", "falsely_alarmed", "alarms_an_hour"],
    ),
    "by-corpus": ("By test corpus:", ["recipe", "corpus", "speakers", "uar", "auc"]),
    "bac": ("BAC estimates; the error is in per mille:", ["recipe", "ccc", "ccc_low", "ccc_high", "r", "rmse"]),
}


def print_stdout(*lines: str) -> None:
    """Print each of `lines` to standard output as exactly one line."""
    print(*map(escape_control_characters, lines), sep="\n", flush=True)


def print_stderr(*lines: str) -> None:
    """Print each of `lines` to standard error as exactly one line."""
    print(*map(escape_control_characters, lines), sep="\n", file=sys.stderr, flush=True)


def escape_control_characters(text: str) -> str:
    """Return `text` with JSON escapes, so that a file name or label cannot control the terminal or forge a line."""
    return _CONTROL_CHARACTERS.sub(lambda match: json.dumps(match[0])[1:-1], text)


def print_reading(reading: Reading | Unreadable, as_json: bool = False) -> None:
    """Print `reading` for people or, with `as_json`, as one line of JSON."""
    if as_json:
        print_stdout(reading.to_json())
    elif isinstance(reading, Unreadable):
        print_stderr(f"Error: {reading.error}")
    else:
        location = f"{len(reading.file)} files together" if isinstance(reading.file, list) else reading.file
        if reading.time_s is not None:
            location = "{:.0f}:{:04.1f}".format(*divmod(round(reading.time_s, 1), 60))
        values = {"score": reading.score, "threshold": reading.threshold} if reading.score is not None else {}
        score = "".join(f"{name} {value:.2f}, " for name, value in values.items() if value is not None)
        print_stdout(f"{location}: {reading.verdict} ({reading.state}; {score}{reading.speech_s:.1f} s of speech)")
        print_stdout(f"  {reading.reason}")
        for note in reading.notes:
            print_stdout(f"  Note: {note}")
        for segment in reading.segments or ():
            score_text = "no score" if segment.score is None else f"score {segment.score:.2f}"
            gate_text = f", not counted ({segment.reason_code})" if segment.reason_code else ""
            print_stdout(f"  {segment.start_s:.2f} to {segment.end_s:.2f} s: {score_text}{gate_text}")
        for marker in reading.markers or ():
            comparison = "" if marker.baseline is None else f"; {marker.text}"
            print_stdout(f"  - {marker.name}: {marker.value:.3g} {marker.unit}{comparison}")
        if bac := reading.bac:
            print_stdout(
                f"  Estimated BAC {bac.permille:.2f} per mille (90 % interval {bac.low_permille:.2f} to "
                f"{bac.high_permille:.2f}), band {bac.band}. This is no breath test."
            )


def print_training_summary(detector: Detector, out: Path) -> None:
    """Print the training data and held-out figures of `detector`, which was saved in `out`."""
    from sobervoice.detection.storage.detector_directory import require_trained_backend

    metadata = require_trained_backend(detector.backend, "described").metadata
    provenance = metadata.trained_on
    figures = ", ".join(f"{_format_heading(name)} {value:.1f} %" for name, value in metadata.held_out_percent.items())
    print_stdout(
        f"Trained `{provenance.recipe}` to detect '{detector.state}', on {provenance.utterances:,} utterances from "
        f"{len(provenance.speakers)} speakers.",
        str(metadata.definition),
        f"On held-out speakers, in the training conditions: {figures}.",
    )
    for note in metadata.notes:
        print_stdout(f"Note: {note}")
    print_stdout(f"Wrote {out}, with its model card in {out / 'README.md'}")
    if provenance.recipe == "light":
        print_stdout("For the most accurate detector on a CPU, add --recipe encoder.")


def print_results(results: Results) -> None:
    """Print the main tables and the notes of `results`."""
    import pandas as pd

    table = results.table
    if table["condition"].nunique() > 1:
        table = pd.concat([table, results.summary.assign(condition="mean")])
    display_table = table[["recipe", "condition", "uar"]].assign(
        interval=[f"{low:.1f}-{high:.1f}" for low, high in zip(table["uar_low"], table["uar_high"], strict=True)],
        **{name: table[name] for name in ("recall_positive", "recall_negative", "auc", "eer", *_RATES)},
    )
    print_stdout(
        f"State: {results.study.corpus.state}. {results.study.corpus.definition}",
        "In percent; the interval is UAR's, over speakers.",
    )
    print_stdout(
        *display_table.rename(columns=_format_heading)
        .to_string(index=False, float_format="{:.1f}".format, na_rep="-")
        .split("\n")
    )
    for name, (title, columns) in _OPTIONAL_TABLES.items():
        if name in results.tables:
            text = results.tables[name][columns].to_string(index=False, float_format="{:.2f}".format, na_rep="-")
            print_stdout("", title, *text.split("\n"))
    for note in results.notes:
        print_stdout(f"Note: {note}")
    print_stdout(f"Report: {results.folder / 'report.html'}")


def _format_heading(column: str) -> str:
    short = {"uar": "UAR", "auc": "AUC", "eer": "EER", "recall_positive": "recall+", "recall_negative": "recall-"}
    return short.get(column, column.replace("_", " "))
