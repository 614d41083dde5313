"""Read a corpus from a single table."""

from contextlib import suppress
from pathlib import Path

from sobervoice.audio.discovery import AUDIO_SUFFIXES
from sobervoice.data.corpus.builder import build_corpus
from sobervoice.data.corpus.request import ReadRequest
from sobervoice.data.corpus.sheet import NoHeaderError
from sobervoice.data.corpus.tables.read import TABLE_READERS, read_sheet
from sobervoice.data.corpus.utterance import Corpus
from sobervoice.data.corpus.vocabulary import format_items
from sobervoice.errors import CorpusError


def read(path: Path, request: ReadRequest) -> Corpus | None:
    """Read the table `path`, or `manifest.*` in the directory `path`; return None if the directory has none."""
    if not path.is_dir():
        if path.suffix.lower() in AUDIO_SUFFIXES:
            raise CorpusError(f"{path}: one recording is not a corpus; give a manifest or a directory.")
        return build_corpus(read_sheet(path, request.path_heading), request)
    sheets = []
    for file in filter(Path.is_file, (path / f"manifest{suffix}" for suffix in TABLE_READERS)):
        with suppress(NoHeaderError):  # an unrelated table of that name
            sheets.append(read_sheet(file, request.path_heading))
    if len(sheets) > 1:
        raise CorpusError(f"{path}: holds {format_items(sheet.source.name for sheet in sheets)}; give the one to read.")
    return build_corpus(sheets[0], request) if sheets else None
