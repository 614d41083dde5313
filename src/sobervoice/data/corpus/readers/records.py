"""Turn the records that a reader has parsed into a corpus."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from sobervoice.data.corpus.builder import build_corpus
from sobervoice.data.corpus.request import ReadRequest
from sobervoice.data.corpus.sheet import Record, build_sheet_from_records
from sobervoice.data.corpus.utterance import Corpus


def build_corpus_from_records(
    source: Path,
    records: Iterable[Record],
    request: ReadRequest,
    *,
    files: Iterable[Path],
    audio_directory: Path | None = None,
    notes: Iterable[str] = (),
    decimal_commas: bool = False,
) -> Corpus:
    """Return the corpus that a manifest with these `records` would give.

    Args:
        source: The file or directory that the user named.
        records: For each utterance, its source location for messages, and its values by manifest column.
        request: The user's options.
        files: The tables that were read. No output may overwrite them.
        audio_directory: The base of relative audio paths. The default is `source`, or its parent if it is a file.
        notes: Sentences to append to the corpus's notes.
        decimal_commas: Whether numbers in the records use a decimal comma.
    """
    audio_directory = audio_directory or (source if source.is_dir() else source.parent)
    sheet = replace(
        build_sheet_from_records(source, audio_directory, records, files), has_decimal_commas=decimal_commas
    )
    corpus = build_corpus(sheet, request)
    return replace(corpus, notes=(*corpus.notes, *notes))
