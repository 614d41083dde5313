"""Read a Hugging Face dataset: an audio directory with metadata files, or Parquet shards that embed the audio."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from sobervoice.data.corpus.builder import build_corpus
from sobervoice.data.corpus.dataset_card import decode_class_labels, find_dataset_configs
from sobervoice.data.corpus.readers.records import build_corpus_from_records
from sobervoice.data.corpus.request import ReadRequest
from sobervoice.data.corpus.sheet import NoHeaderError, Record, Sheet, check_table_size
from sobervoice.data.corpus.split_names import describe_skipped_directories, find_split_candidates, merge_subsets
from sobervoice.data.corpus.tables.read import TABLE_READERS, get_table_suffix, read_sheet
from sobervoice.data.corpus.utterance import Corpus

_METADATA = re.compile(r"metadata\.(csv|jsonl|parquet)")
_SHARD = re.compile(r".*\d{5}-of-\d{5}.*\.parquet")
_SHARD_NUMBER = re.compile(r"-?\d{5}-of-\d{5}.*")

# Directories of a dataset are often named by language codes, such as tr and et.
_find_splits = partial(find_split_candidates, allow_abbreviations=False)


def read(path: Path, request: ReadRequest) -> Corpus | None:
    """Return the corpus in the directory `path`, or None if it holds neither metadata files nor shards."""
    roots = [path, path / "data"]
    subdirectories = [child for root in roots for child in sorted(root.glob("*/")) if child not in roots]
    directories = [*roots, *(child for child in subdirectories if _find_splits(child.name))]
    tables = [file for directory in directories for file in _list_tables(directory)]
    check_table_size(path, sum(map(_count_parquet_rows, tables)))
    sheets: list[Sheet] = []
    row_count = 0
    for sheet in _read_sheets(tables, request):
        row_count += len(sheet.row_locations)
        check_table_size(path, row_count)
        sheets.append(sheet)
    if not sheets:
        return None
    find_configs = cache(find_dataset_configs)
    sheets = [decode_class_labels(sheet, find_configs(sheet.base_directory), request) for sheet in sheets]
    subsets: dict[str, list[Record]] = defaultdict(list)
    for sheet in sheets:
        for subset_name, record in _iterate_records(path, sheet, request):
            subsets[subset_name].append(record)
    notes: list[str] = []
    if skipped := [child.name for child in subdirectories if child not in directories and _list_tables(child)]:
        notes.append(describe_skipped_directories(skipped))
    records = merge_subsets(path, subsets, lambda record: tuple(record.items()), notes)
    files = dict.fromkeys(file for sheet in sheets for file in sheet.files)
    return build_corpus_from_records(
        path, records, request, files=files, notes=notes, decimal_commas=sheets[0].has_decimal_commas
    )


def read_table(path: Path, request: ReadRequest) -> Corpus | None:
    """Return the corpus in one table file, or None if no dataset card declares class labels for it."""
    if not path.is_file() or get_table_suffix(path) not in TABLE_READERS:
        return None
    if not (configs := find_dataset_configs(path.parent)):
        return None
    return build_corpus(decode_class_labels(read_sheet(path, request.path_heading), configs, request), request)


def _list_tables(directory: Path) -> list[Path]:
    return [
        file for file in sorted(directory.glob("*")) if _SHARD.fullmatch(file.name) or _METADATA.fullmatch(file.name)
    ]


def _count_parquet_rows(file: Path) -> int:
    """Return the row count in the footer of `file`; 0 for other formats, and for damage that reading will report."""
    if file.suffix == ".parquet":
        import pyarrow.parquet

        with suppress(pyarrow.ArrowException, OSError):
            return int(pyarrow.parquet.read_metadata(file).num_rows)
    return 0


def _read_sheets(tables: list[Path], request: ReadRequest) -> Iterator[Sheet]:
    for file in tables:
        if _SHARD.fullmatch(file.name):
            yield read_sheet(file, request.path_heading)
        else:
            with suppress(NoHeaderError):  # A metadata file may describe something else, such as the speakers.
                yield read_sheet(file, request.path_heading)


def _iterate_records(root: Path, sheet: Sheet, request: ReadRequest) -> Iterator[tuple[str, Record]]:
    """Yield each record, with its path relative to `root`, after the directory or shard name that gives its split."""
    heading = sheet.with_column_mapping({"path": request.path_heading} if request.path_heading else {}).find_heading(
        "path"
    )
    directory = sheet.base_directory.relative_to(root)
    table_names = [*directory.parts, _SHARD_NUMBER.sub("", sheet.source.name)]
    find_splits = cache(_find_splits)
    for location, record in sheet.iter_records():
        audio_path = record.get(heading or "", "")
        file = directory / audio_path.replace("\\", "/")
        if heading and audio_path:
            record[heading] = file.as_posix()
        names = [*table_names, *(() if file.is_absolute() else file.parent.parts)]
        yield "" if "split" in record else next(filter(find_splits, names), ""), (location, record)
