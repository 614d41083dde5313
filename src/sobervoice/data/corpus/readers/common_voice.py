"""Read a Common Voice release for one language: clips/, and one table per split."""

from pathlib import Path

from sobervoice.data.corpus.readers.records import build_corpus_from_records
from sobervoice.data.corpus.request import ReadRequest
from sobervoice.data.corpus.sheet import NoRowsError
from sobervoice.data.corpus.tables.read import read_sheet
from sobervoice.data.corpus.utterance import Corpus
from sobervoice.data.corpus.vocabulary import SPLIT_SPELLINGS

_TABLE_NAMES = ("validated.tsv", "train.tsv", "dev.tsv", "test.tsv")
_RENAMED_COLUMNS = {"sentence": "prompt", "age": "age_group"}  # Its ages are categories, such as "twenties".


def read(path: Path, request: ReadRequest) -> Corpus | None:
    """Return the corpus in the directory `path`, or None if it lacks clips/ or the split tables."""
    files = [file for name in _TABLE_NAMES if (file := path / name).is_file()]
    if not files or not (path / "clips").is_dir():
        return None
    records: dict[str, tuple[str, dict[str, object]]] = {}
    for file in files:
        try:
            sheet = read_sheet(file, request.path_heading).with_column_mapping({"path": request.path_heading or "path"})
        except NoRowsError:  # Low-resource languages have empty splits.
            continue
        for clip_name, (location, row) in zip(sheet.get_column("path"), sheet.iter_records(), strict=True):
            _, merged = records.setdefault(clip_name or location, (location, {}))
            merged |= {
                _RENAMED_COLUMNS.get(name, name): cell for name, cell in row.items() if cell or name not in merged
            }
            if file.stem in SPLIT_SPELLINGS:
                merged["split"] = SPLIT_SPELLINGS[file.stem]
    return build_corpus_from_records(path, records.values(), request, files=files, audio_directory=path / "clips")
