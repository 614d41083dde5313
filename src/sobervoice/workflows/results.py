"""The results of a study, and the files that are written for it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from sobervoice.data.corpus.utterance import Corpus
from sobervoice.evaluation.metrics import Metrics
from sobervoice.evaluation.provenance import RunMetadata, find_corpus_shortcuts, serialize_run
from sobervoice.evaluation.report.files import list_report_files, render_report
from sobervoice.evaluation.report.overview import build_study_report
from sobervoice.evaluation.report.page import Section
from sobervoice.evaluation.report.table import encode_csv
from sobervoice.evaluation.study import Study
from sobervoice.evaluation.within_person import compute_marker_means
from sobervoice.io.files import PathLike
from sobervoice.io.outputs import DirectoryOutput
from sobervoice.parallel import ComputeConfig
from sobervoice.training.custom_features import get_custom_feature_path
from sobervoice.training.recipes import Recipe
from sobervoice.workflows.invocation import Invocation

# Every figure and table that a study may write. Conflicts with existing files are checked before any training.
_FIGURE_GLOBS = (
    "uar-by-* confusion det calibration speakers bac-estimate markers over-time trips snr votes* learning-* tsne-*"
)
_TABLE_GLOBS = (
    "accuracy differences* uar-by-condition verdicts* true-alarms controls confusion eer-cllr more-speech enrolment "
    "by-* speakers bac bac-sessions markers markers-by-speaker over-time trips* snr shortcuts partitions* models votes "
    "vote-gains learning networks*"
)
_FILE_GLOBS = (
    "scores.parquet",
    "results.csv",
    "run.json",
    *list_report_files(_FIGURE_GLOBS.split(), _TABLE_GLOBS.split()),
)


@dataclass(frozen=True)
class Results:
    """The results of a study. All rates are in percent.

    Attributes:
        table: The content of results.csv: one row per recipe and condition.
        summary: The columns of `table`, with one row per recipe: its mean over conditions.
        folder: The output directory.
        notes: The caveats at the top of the report.
        study: The inputs and raw results.
        tables: The content of each tables/NAME.csv, by name.
    """

    table: pd.DataFrame
    summary: pd.DataFrame
    folder: Path
    notes: tuple[str, ...]
    study: Study = field(repr=False)
    tables: Mapping[str, pd.DataFrame] = field(repr=False)

    @property
    def scores(self) -> pd.DataFrame:
        """The content of scores.parquet: one row per recipe, condition and test utterance."""
        return self.study.scores


def create_study_output(command: str) -> DirectoryOutput:
    """Return the output specification of the study that `command` writes."""
    return DirectoryOutput(command, _FILE_GLOBS)


def check_study_output(invocation: Invocation, corpus: Corpus, recipes: Iterable[Recipe] = ()) -> None:
    """Raise `SobervoiceError` if writing to `invocation.out` would replace an input or a file of the user's."""
    feature_files = [get_custom_feature_path(name) for recipe in recipes for name in recipe.custom_features]
    create_study_output(invocation.command).check_target(invocation.output_path, [*corpus.input_paths, *feature_files])


def finalize_study(
    study: Study,
    invocation: Invocation,
    *,
    recipes: Sequence[Recipe] = (),
    detector: Mapping[str, Any] | None = None,
    groups: Mapping[str, Mapping[str, str]] | None = None,
    title: str | None = None,
    extra_sections: Sequence[Section] = (),
    metrics: Metrics | None = None,
) -> Results:
    """Measure the shortcuts and markers of the corpus, and write `study` to `invocation.out`.

    `recipes`, `detector` and `groups` are fields of `RunMetadata`. The other keywords are those of `write_study`.
    """
    shortcuts = find_corpus_shortcuts(study.corpus, invocation.compute)
    run = RunMetadata(
        invocation.format_command_line(), invocation.serialize_arguments(), recipes, detector, groups or {}, shortcuts
    )
    study = replace(study, markers=compute_marker_means(study.corpus, set(study.scores["speaker"]), invocation.compute))
    return write_study(
        study, invocation.output_path, invocation.command, run, invocation.compute, title, extra_sections, metrics
    )


def write_study(
    study: Study,
    out: PathLike,
    command: str,
    run: RunMetadata,
    compute: ComputeConfig,
    title: str | None = None,
    extra_sections: Sequence[Section] = (),
    metrics: Metrics | None = None,
) -> Results:
    """Write `study` and its `run` to the directory `out`, replacing the previous output of `command`.

    `title` and `extra_sections` are passed to `build_study_report`. Pass `metrics` if they are already computed.
    """
    metrics = metrics or Metrics(study.scores)
    report = build_study_report(study, metrics, run, title, extra_sections)
    contents = {
        "scores.parquet": study.scores.to_parquet(index=False),
        "results.csv": encode_csv(metrics.table),
        "run.json": serialize_run(run, study),
        **render_report(report, compute),
    }
    create_study_output(command).write_files(out, contents)
    return Results(metrics.table, metrics.summary, Path(out), tuple(report.notes), study, report.to_data_frames())
