"""The commands that take a corpus: auditing, feature extraction, training and studies."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

import sobervoice
from sobervoice.cli import options as shared
from sobervoice.cli.options import COMPUTE_OPTIONS, LABEL_OPTIONS, STUDY_OPTIONS, add_shared_options
from sobervoice.cli.printing import print_reading, print_results, print_stderr, print_stdout, print_training_summary

commands = Typer()
reproduce = Typer(help="Run a paper's study, with its published figures alongside.", no_args_is_help=True)

By = Annotated[list[str] | None, Option(metavar="COLUMN", help="Add a table of results by this column; repeat it.")]
Trips = Annotated[bool, Option("--trips", help="Also stream each test session through the monitor, as a trip.")]
Sources = Annotated[list[str], Argument(metavar="CORPUS|AUDIO...", help="A corpus, or recordings.")]
TestedDetector = Annotated[str, Argument(metavar="DETECTOR", help="The directory that `train` wrote, or `builtin`.")]


@commands.command("demo")
@add_shared_options("seed", "jobs", "cache")
def run_demo(out: shared.OutputDirectory = Path("sobervoice-demo"), **options: Any) -> None:
    """Show the whole workflow on synthetic voices."""
    print_stderr("Training and testing on synthetic voices. The first run also compiles, and takes up to a minute.")
    demo = sobervoice.demo(out, **options)
    print_stdout(f"1. Trained a detector: {demo.detector}", "", "2. Tested it on other voices, in four conditions:", "")
    print_results(demo.results)
    for title, readings in (
        ("3. The trained detector, with a profile, on ten clips at a time:", demo.readings),
        (
            "4. The built-in detector, which needs no corpus, against that voice's own baseline:",
            demo.own_baseline,
        ),
    ):
        print_stdout("", title, "")
        for reading in readings:
            print_reading(reading)
    print_stdout(
        "",
        "This shows the workflow, not accuracy. On your own labelled corpus, run:",
        "",
        "    sobervoice train CORPUS --out my-detector",
    )


@commands.command("inspect")
@add_shared_options("voices", *LABEL_OPTIONS, "jobs", "cluster")
def inspect_corpus(corpus: shared.Corpus, as_json: shared.Json = False, **options: Any) -> None:
    """Audit a corpus: counts, faulty audio, leaks and shortcuts."""
    audit = sobervoice.inspect(corpus, **options)
    for line in [json.dumps(audit.to_dict())] if as_json else audit.lines():
        print_stdout(line)


@commands.command("features")
@add_shared_options(*LABEL_OPTIONS, *COMPUTE_OPTIONS)
def extract_features(
    sources: Sources,
    out: Annotated[Path, Option(metavar="FILE", help="A .parquet, .csv, .arff or .npz file.")],
    feature_set: Annotated[str, Option("--set", metavar="is11|logmel|markers|prosody|encoder|light")] = "is11",
    frames: Annotated[bool, Option("--frames", help="One row per 10 ms frame, not per clip.")] = False,
    **options: Any,
) -> None:
    """Write the features of each recording to a table."""
    extraction = sobervoice.extract_features(sources, feature_set=feature_set, out=out, frames=frames, **options)
    for note in extraction.notes:
        print_stderr(f"Note: {note}")
    for failure in extraction.failures:
        print_stderr(f"Error: {failure}")
    print_stdout(f"Wrote {out} (rows: {extraction.rows:,})")
    raise Exit(bool(extraction.failures))


@commands.command("train")
@add_shared_options(*STUDY_OPTIONS)
def train_detector(
    corpus: shared.Corpus,
    out: shared.OutputDirectory,
    recipe: Annotated[
        str,
        Option(metavar="NAME|FILE", help="`encoder` is the most accurate on a CPU."),
    ] = "light",
    **options: Any,
) -> None:
    """Train a detector, and set its thresholds on held-out speakers."""
    print_training_summary(sobervoice.train(corpus, out, recipe=recipe, **options), out)


@commands.command("evaluate")
@add_shared_options(*STUDY_OPTIONS)
def evaluate_detector(
    detector: TestedDetector,
    corpus: shared.Corpus,
    out: shared.OutputDirectory,
    conditions: shared.Conditions = "clean",
    enrol: shared.Enrol = 0,
    by: By = None,
    trips: Trips = False,
    **options: Any,
) -> None:
    """Test a detector on speakers that it was not trained on."""
    print_results(
        sobervoice.evaluate(
            detector, corpus, out, conditions=conditions, enrol=enrol, by=by or (), trips=trips, **options
        )
    )


@commands.command("compare")
@add_shared_options(*STUDY_OPTIONS)
def compare_recipes(
    corpus: shared.Corpus,
    recipes: Annotated[str, Option(metavar="A,B", help="Recipe names or TOML files.")],
    out: shared.OutputDirectory,
    conditions: shared.Conditions = "clean",
    enrol: shared.Enrol = 0,
    by: By = None,
    trips: Trips = False,
    folds: Annotated[
        str | None, Option(metavar="N|speaker", help="Speaker folds, or leave-one-out. [default: its splits, or 4]")
    ] = None,
    test: Annotated[list[Path] | None, Option(metavar="CORPUS", help="Test on this other corpus; repeat it.")] = None,
    test_positive: Annotated[str | None, Option(metavar="LABEL", help="--positive for --test, if it differs.")] = None,
    test_column: Annotated[
        list[str] | None, Option(metavar="NAME=HEADING", help="--column for --test, if it differs.")
    ] = None,
    **options: Any,
) -> None:
    """Train and test several recipes on the same splits."""
    test_columns = shared.parse_key_value_pairs(test_column, "--test-column as NAME=HEADING, such as path=Recording")
    options |= {"folds": folds, "test": test, "test_positive": test_positive, "test_columns": test_columns}
    print_results(
        sobervoice.compare(
            corpus, recipes, out, conditions=conditions, enrol=enrol, by=by or (), trips=trips, **options
        )
    )


@commands.command("explain")
@add_shared_options(*LABEL_OPTIONS, "seed", *COMPUTE_OPTIONS)
def explain_detector(
    detector: TestedDetector,
    sources: Sources,
    out: shared.OutputDirectory,
    profile: shared.Profile = None,
    folds: Annotated[str, Option(metavar="N|speaker", help="Folds over which stability is measured.")] = "4",
    **options: Any,
) -> None:
    """Show which features a detector relies on, and which moments moved its score."""
    explanation = sobervoice.explain(
        detector, sources, out, profile=profile, folds=int(folds) if folds.isdecimal() else folds, **options
    )
    print_stdout(*explanation.families.to_string(index=False, float_format="{:.1f}".format).split("\n"))
    if "markers" in explanation.tables:
        markers = explanation.tables["markers"]
        correlations = ", ".join(f"{row.marker} {row.r:+.2f}" for row in markers.itertuples())
        print_stdout(f"Correlation with the score, within speakers: {correlations}")
    if "moments" in explanation.tables:
        for name, rows in explanation.moments.dropna().groupby("recording", sort=False):
            strongest = rows.nlargest(1, "effect").iloc[0]
            start_s, end_s, effect = strongest[["start_s", "end_s", "effect"]]
            print_stdout(f"{name}: {start_s:.2f} to {end_s:.2f} s raised the score most ({effect:+.2f})")
    print_stdout(*(f"Note: {note}" for note in explanation.notes), f"Report: {explanation.folder / 'report.html'}")


@reproduce.command("in-car")
@add_shared_options(*STUDY_OPTIONS)
def reproduce_in_car(
    corpus: shared.Corpus, out: shared.OutputDirectory, levels: shared.Levels = "paper", **options: Any
) -> None:
    """Zhang, Weninger and Schuller 2012: an SVM in road noise and music."""
    print_results(sobervoice.reproduce_in_car(corpus, out=out, levels=levels, **options))


@reproduce.command("networks")
@add_shared_options(*STUDY_OPTIONS)
def reproduce_networks(
    corpus: shared.Corpus,
    out: shared.OutputDirectory,
    quick: Annotated[bool, Option("--quick", help="A short run, only to check the set-up.")] = False,
    **options: Any,
) -> None:
    """Agu et al.: networks on mel spectrograms."""
    print_results(sobervoice.reproduce_networks(corpus, out=out, quick=quick, **options))
