"""Extract a table of one feature set from a corpus or from recordings, as `sobervoice features` does."""

import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import dropwhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import pyarrow as pa

from sobervoice.audio.samples import Samples
from sobervoice.data.corpus.feature_table import FeatureRows, FeatureTable
from sobervoice.data.corpus.feature_writers import FEATURE_FILE_FORMATS
from sobervoice.data.corpus.read import CorpusSource, is_data_frame, read_corpus
from sobervoice.data.corpus.tables.read import TABLE_READERS, get_table_suffix
from sobervoice.data.corpus.utterance import Corpus, Utterance
from sobervoice.data.corpus.vocabulary import escape_surrogates
from sobervoice.errors import AudioError, SobervoiceError, get_named_entry
from sobervoice.features.sets import FEATURE_SETS, create_feature_set
from sobervoice.io.files import PathLike
from sobervoice.io.outputs import FileOutput
from sobervoice.parallel import ComputeConfig
from sobervoice.training.feature_rows import FrameFeatureSet, extract_frame_rows, extract_utterance_rows

if TYPE_CHECKING:
    import pandas as pd

type Source = CorpusSource | Iterable[CorpusSource]

_ENCODER_FEATURE_NAME = re.compile(r"layer\d+_unit\d+__\w+")
_METADATA_COLUMNS = ("speaker", "session", "split", "fold", "prompt", "positive", "bac_permille")
_MAX_REPORTED_FAILURES = 5


@dataclass
class Extraction:
    """A summary of the file that `extract_features` wrote.

    Attributes:
        recordings: The number of recordings that were read.
        rows: The number of rows.
        features: The number of feature columns.
        failures: An error message for each recording that could not be read.
        notes: What the corpus reader assumed or skipped.
    """

    recordings: int = 0
    rows: int = 0
    features: int = 0
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@overload
def extract_features(source: Source, *, out: None = ..., **keywords: Any) -> pd.DataFrame: ...
@overload
def extract_features(source: Source, *, out: PathLike, **keywords: Any) -> Extraction: ...
def extract_features(  # type: ignore[misc]  # The overloads only tie the return type to `out`.
    source: Source,
    *,
    feature_set: str = "is11",
    out: PathLike | None = None,
    frames: bool = False,
    positive: str | None = None,
    limit_permille: float | None = None,
    breath_ratio: float | None = None,
    columns: Mapping[str, str] | None = None,
    tier: str | None = None,
    microphone: str = "headset",
    jobs: int | None = None,
    cluster: str | None = None,
    cache: bool = True,
) -> Extraction | pd.DataFrame:
    """Extract the features of whole recordings: one row for each, or with `frames` one row every 10 ms.

    A recording that cannot be read is skipped and reported: in `.failures` of the result, or in a warning and
    the table's `.attrs["failures"]`. If none can be read, `AudioError` is raised.

    Args:
        source: A corpus (labels and speakers are not needed), an audio file, or several of either.
        feature_set: is11, logmel, markers, prosody, embedding, encoder or light.
        out: A .parquet, .csv, .arff or .npz file, which is written incrementally; None to return the table.
        frames: Whether to extract frame-level contours instead of one row for each recording.
        positive: The label of the positive class; see `read_corpus`.
        limit_permille: The blood alcohol above which an utterance is positive; see `read_corpus`.
        breath_ratio: The blood-to-breath ratio; see `read_corpus`.
        columns: The corpus's heading for each standard column; see `read_corpus`.
        tier: The annotation tier to read; see `read_corpus`.
        microphone: The ALC microphone to read; see `read_corpus`.
        jobs: The number of processes; None for one per core.
        cluster: The address of a Dask scheduler to run on.
        cache: Whether to cache the features on disk for the next run.

    Returns:
        A DataFrame or, if `out` is given, a summary of the file.

    Examples:
        >>> from sobervoice.workflows.demo import CORPUS
        >>> recording = read_corpus(CORPUS, labelled=False).utterances[0].path
        >>> extract_features(recording, feature_set="logmel", jobs=1).shape
        (1, 82)
    """
    compute, sources = ComputeConfig(jobs, cluster, cache=cache), normalize_sources(source)
    if out is not None:
        file_format = get_named_entry(FEATURE_FILE_FORMATS, Path(out).suffix.lower(), "file type")
    read_unlabelled_corpus = partial(
        read_corpus,
        positive=positive,
        limit_permille=limit_permille,
        breath_ratio=breath_ratio,
        columns=columns,
        tier=tier,
        microphone=microphone,
        labelled=False,
    )
    corpora = [wrap_audio_file(item) or read_unlabelled_corpus(item) for item in sources]
    if out is not None:
        _OUTPUT.check_target(out, (path for corpus in corpora for path in corpus.input_paths))
    utterances = [utterance for corpus in corpora for utterance in corpus.utterances]
    extractor = create_feature_set(feature_set)
    if not frames:
        names, step_s = extractor.names, None
        results = extract_utterance_rows(extractor, utterances, compute)
    elif isinstance(extractor, FrameFeatureSet):
        names, step_s = extractor.frame_names, extractor.frame_step_s
        results = extract_frame_rows(extractor, utterances, compute)
    else:
        raise SobervoiceError(f"feature_set={feature_set!r} has no frames; choose is11 or logmel.")

    summary = Extraction(features=len(names), notes=[note for corpus in corpora for note in corpus.notes])
    table = FeatureTable(_build_metadata_table(utterances), names, _iterate_rows(results, summary), step_s)
    if out is not None:
        with _OUTPUT.stage_file(out) as staging_path:
            file_format.write(table, staging_path)
        return summary
    data_frame: pd.DataFrame = pa.concat_tables(table.iterate_tables()).to_pandas()
    data_frame.attrs["failures"] = summary.failures
    data_frame.attrs["notes"] = summary.notes
    for failure in summary.failures:
        warnings.warn(failure, stacklevel=2)
    return data_frame


def normalize_sources(source: Source) -> list[CorpusSource]:
    """Return `source`, which is one corpus or path or an iterable of them, as a non-empty list."""
    sources: list[Any] = list(source) if isinstance(source, Iterable) and not _is_single_source(source) else [source]
    if not sources or not all(map(_is_single_source, sources)):
        raise SobervoiceError(
            "Give a corpus or paths of recordings; for an array call sobervoice.features.is11.is11(samples)."
        )
    return sources


def wrap_audio_file(source: CorpusSource) -> Corpus | None:
    """Return a corpus of the one recording `source`, or None if `source` is a directory, a table or not a path.

    Any other file is taken to be audio, because the suffix of an audio file may be wrong or missing.
    """
    if not isinstance(source, str | os.PathLike) or Path(source).is_dir():
        return None
    if get_table_suffix(Path(source)) in (*TABLE_READERS, ".yaml"):
        return None
    return Corpus("", (Utterance(os.fspath(source), Path(source).absolute(), speaker=""),))


def _is_single_source(value: object) -> bool:
    return isinstance(value, str | os.PathLike | Corpus) or is_data_frame(value)


def _is_unmodified_feature_file(path: Path) -> bool:
    """Return whether `path` has exactly the columns that this command writes; a user may have added labels to it."""
    file_format = FEATURE_FILE_FORMATS.get(path.suffix.lower())
    columns = file_format.read_column_names(path) if file_format else []
    names = list(dropwhile({"utterance", "path", *_METADATA_COLUMNS, "time_s"}.__contains__, columns))
    if columns[:2] != ["utterance", "path"] or not names:
        return False
    return all(map(_ENCODER_FEATURE_NAME.fullmatch, names)) or names in _iterate_feature_name_lists()


def _iterate_feature_name_lists() -> Iterator[list[str]]:
    """Yield the column names of every feature set but "encoder", whose names would require loading a model."""
    for feature_set in (create_feature_set(name) for name in FEATURE_SETS if name != "encoder"):
        yield list(feature_set.names)
        if isinstance(feature_set, FrameFeatureSet):
            yield list(feature_set.frame_names)


_OUTPUT = FileOutput("features", _is_unmodified_feature_file)


def _build_metadata_table(utterances: Sequence[Utterance]) -> pa.Table:
    """Return a row for each of `utterances`, without the columns that are empty for all of them."""
    columns = {
        "utterance": [utterance.id for utterance in utterances],
        "path": [str(utterance.path) for utterance in utterances],
    }
    columns |= {name: [getattr(utterance, name) for utterance in utterances] for name in _METADATA_COLUMNS}
    cells = {name: list(map(_normalize_cell, column)) for name, column in columns.items()}
    return pa.table({name: column for name, column in cells.items() if column.count(None) < len(column)})


def _normalize_cell(value: str | float | None) -> str | float | None:
    return (escape_surrogates(value) or None) if isinstance(value, str) else value


def _iterate_rows(results: Iterable[Iterable[Samples] | AudioError], summary: Extraction) -> Iterator[FeatureRows]:
    """Yield the chunks of each recording's result, and record counts and failures in `summary`."""
    for recording_index, result in enumerate(results):
        try:
            if isinstance(result, AudioError):
                raise result
            first_row_index = summary.rows
            for values in result:
                yield FeatureRows(recording_index, values, summary.rows - first_row_index)
                summary.rows += len(values)
            summary.recordings += 1
        except AudioError as error:
            summary.failures.append(str(error))
    if not summary.recordings:
        raise AudioError(" ".join(summary.failures[:_MAX_REPORTED_FAILURES]) or "The corpus has no recordings.")
