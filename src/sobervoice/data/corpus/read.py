"""Read a corpus from any supported source."""

import os
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeGuard

from sobervoice.data.corpus.builder import build_corpus
from sobervoice.data.corpus.labels import Labelling
from sobervoice.data.corpus.plausibility import check_span_bounds, find_implausible_values
from sobervoice.data.corpus.readers import READERS
from sobervoice.data.corpus.request import ReadRequest
from sobervoice.data.corpus.tables.typed import read_data_frame
from sobervoice.data.corpus.turns import attach_speaker_turns
from sobervoice.data.corpus.utterance import Corpus
from sobervoice.detection.labels import LabelDefinition
from sobervoice.errors import CorpusError
from sobervoice.io.files import PathLike

if TYPE_CHECKING:
    import pandas as pd

type CorpusSource = PathLike | Corpus | pd.DataFrame


def read_corpus(
    source: CorpusSource,
    *,
    positive: str | None = None,
    limit_permille: float | None = None,
    breath_ratio: float | None = None,
    columns: Mapping[str, str] | None = None,
    tier: str | None = None,
    microphone: str = "headset",
    labelled: bool = True,
    inherit: LabelDefinition | None = None,
) -> Corpus:
    """Read a corpus and assign each utterance to a class, without loading any audio.

    Args:
        source: A table file, a directory in any format of docs/corpus-formats.md, a DataFrame, or a `Corpus`,
            which is relabelled if the other arguments define the classes differently.
        positive: The label of the positive class. By default, the positive class is intoxication.
        limit_permille: The blood alcohol in per mille above which an utterance is positive; 0.5 by default.
        breath_ratio: The blood-to-breath ratio by which breath readings are converted; 2100 by default.
        columns: The table's heading for a column, such as `{"path": "Recording"}`; "" to ignore that column.
        tier: The participant's tier in TextGrids, or the text of their intervals; "none" to use whole recordings.
        microphone: For ALC, "headset" or "far".
        labelled: If false, labels and speakers may be missing; `positive` is then None and `speaker` is "".
        inherit: A detector's label definition, which supplies the arguments that are not given.

    Example:
        >>> from sobervoice.workflows.demo import CORPUS
        >>> print(read_corpus(CORPUS, positive="simulated").definition)
        Positive means the label 'simulated', which says nothing of alcohol.
    """
    labelling = Labelling(positive, limit_permille, breath_ratio, labelled, inherit)
    request = ReadRequest(labelling, columns or {}, microphone)
    if isinstance(source, Corpus):
        if columns or tier:
            raise CorpusError(f"{source.name} has been read already; give columns and tier to read_corpus.")
        return labelling.reapply(source)
    if not is_data_frame(source) and not isinstance(source, str | os.PathLike):
        raise CorpusError(f"source must be a path, a DataFrame or a Corpus, not {type(source).__name__}.")
    try:
        if not isinstance(source, str | os.PathLike):
            corpus, directory = build_corpus(read_data_frame(source, request.path_heading), request), Path.cwd()
        else:
            path = Path(source)
            path.stat()  # A missing path must be reported by its own name, not by a file that a reader probes for.
            corpus = next(filter(None, (read(path, request) for read in READERS.values())))
            directory = (path if path.is_dir() else path.parent).resolve()
        if not corpus.is_alc:  # ALC's TextGrids hold phone alignments, not speaker turns.
            corpus = attach_speaker_turns(corpus, directory, tier)
    except OSError as error:
        failed_path = error.filename or source
        raise CorpusError(f"{failed_path}: cannot be opened ({error.strerror or error}); check the path.") from error
    check_span_bounds(corpus.utterances)
    return replace(corpus, notes=(*corpus.notes, *find_implausible_values(corpus.utterances)))


def is_data_frame(source: object) -> TypeGuard[pd.DataFrame]:
    """Return whether `source` is a pandas DataFrame, without importing pandas."""
    return "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame)
