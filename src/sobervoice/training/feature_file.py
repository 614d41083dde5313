"""A precomputed table of features, with a row for each utterance."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from sobervoice.audio.discovery import AUDIO_SUFFIXES
from sobervoice.audio.samples import Floats, Samples
from sobervoice.data.corpus.alcohol import UNITS
from sobervoice.data.corpus.tables.delimited import detect_dialect
from sobervoice.data.corpus.utterance import Corpus
from sobervoice.data.corpus.vocabulary import NUMERIC_TRAITS, TEXT_TRAITS, format_items, normalize_heading
from sobervoice.errors import SobervoiceError
from sobervoice.features.cached_audio import CachedAudio, Traits
from sobervoice.training.extract import UNCACHED_KEY_PREFIX, get_utterance_traits

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")

_KEY_COLUMNS = ("utterance", "id", "path", "file", "file_name", "filename", "name")
# These columns are never features, because they may leak the label.
_METADATA_COLUMNS = frozenset(
    (
        *(*_KEY_COLUMNS, *UNITS, *NUMERIC_TRAITS, *TEXT_TRAITS),
        *("positive", "label", "class", "target", "bac", "brac"),
        *("speaker", "session", "split", "fold", "prompt", "channel", "index"),
        *("time", "start", "end", "start_s", "end_s", "frametime"),
    )
)
_INDEX_COLUMN_PREFIXES = ("unnamed_", "level_0")  # What pandas calls an index that was saved without a name.
_START_TOLERANCE_S = 0.01


@dataclass(frozen=True)
class FeatureFile:
    """A feature set that looks up each utterance in the table at `path`."""

    path: Path
    content_digest: str

    @property
    def key(self) -> str:
        """A key that bypasses the feature cache."""
        return f"{UNCACHED_KEY_PREFIX}{self.content_digest}"

    @property
    def names(self) -> Sequence[str]:
        """The headings of the feature columns."""
        return _load_indexed_table(self).names

    def extract_features(self, audio: CachedAudio) -> Samples:
        """Return the row of the utterance that `audio.traits` identifies."""
        row: Samples = _load_indexed_table(self).values[self._find_row_index(audio.traits)]
        return row

    def validate_corpus(self, corpus: Corpus) -> None:
        """Raise `SobervoiceError` unless each utterance has its own finite row, and no feature is a corpus column."""
        table = _load_indexed_table(self)
        corpus_columns = {heading for utterance in corpus.utterances for heading in utterance.columns}
        shared_columns = [name for name in table.names if normalize_heading(name) in corpus_columns]
        if shared_columns and self.path not in corpus.files:
            raise SobervoiceError(
                f"{self.path}: the manifest also has {format_items(shared_columns)}, which may leak the label; remove "
                "such columns from the feature table."
            )
        utterance_ids_by_row: dict[int, str] = {}
        for utterance in corpus.utterances:
            if utterance.split == "unlisted":
                continue
            row_index = self._find_row_index(get_utterance_traits(utterance))
            if (first_id := utterance_ids_by_row.setdefault(row_index, utterance.id)) != utterance.id:
                raise SobervoiceError(
                    f"{self.path}: one row fits both {first_id} and {utterance.id}; give longer paths, or a "
                    "column start."
                )
            if not (is_finite := np.isfinite(table.values[row_index])).all():
                raise SobervoiceError(
                    f"{self.path}: {table.names[int(is_finite.argmin())]} of {utterance.id} is not a number; fill it "
                    "in, or remove that column."
                )

    def _find_row_index(self, traits: Traits) -> int:
        table, utterance_id = _load_indexed_table(self), str(traits["utterance"])
        indices = table.indices_by_key.get(utterance_id) or table.match_path(str(traits["path"]))
        if len(indices) > 1 and table.starts_s is not None:
            start_s = float(traits["start_s"])
            indices = [index for index in indices if abs(table.starts_s[index] - start_s) < _START_TOLERANCE_S]
        if len(indices) != 1:
            raise SobervoiceError(
                f"{self.path}: {len(indices)} rows are for {utterance_id}; give one row for each utterance, named in "
                "a column path or utterance."
            )
        return indices[0]


@dataclass(frozen=True)
class _IndexedTable:
    names: Sequence[str]
    values: Samples
    indices_by_key: Mapping[str, list[int]]
    indices_by_path_tail: Mapping[str, list[int]]
    starts_s: Floats | None

    @cached_property
    def directories(self) -> set[str]:
        return set(map(_get_parent, self.indices_by_path_tail)) - {""}

    def match_path(self, path: str) -> list[int]:
        """Return the indices of the rows that share the longest tail with `path`."""
        for tail in _list_path_tails(path):
            # If the table has this directory but not this file, a file of the same name elsewhere is no match.
            if tail in self.indices_by_path_tail or _get_parent(tail) in self.directories:
                return self.indices_by_path_tail.get(tail, [])
        return []


@lru_cache(maxsize=8)
def _load_indexed_table(file: FeatureFile) -> _IndexedTable:
    try:
        table = _read_table(file.path)
    except (ValueError, OSError) as error:
        raise SobervoiceError(f"{file.path}: not a readable table ({error}); save it as CSV in UTF-8.") from error
    headings = {normalize_heading(str(heading)): heading for heading in table.columns}
    key_columns = [headings[name] for name in _KEY_COLUMNS if name in headings]
    feature_columns = [heading for heading in table.columns if _is_feature_heading(str(heading))]
    features = table[feature_columns].apply(pd.to_numeric, errors="coerce").dropna(axis=1, how="all")
    if not key_columns or features.empty:
        raise SobervoiceError(f"{file.path}: needs a column path, file or utterance, and numeric columns.")
    indices_by_key, indices_by_path_tail = defaultdict(list), defaultdict(list)
    for row_index, cells in enumerate(table[key_columns].itertuples(index=False)):
        keys = {str(cell).strip("' ") for cell in cells}
        for key in keys:
            indices_by_key[key].append(row_index)
        for tail in {tail for key in keys for tail in _list_path_tails(key)}:
            indices_by_path_tail[tail].append(row_index)
    start_column = headings.get("start", headings.get("start_s"))
    return _IndexedTable(
        names=list(map(str, features.columns)),
        values=features.to_numpy(np.float32),
        indices_by_key=dict(indices_by_key),
        indices_by_path_tail=dict(indices_by_path_tail),
        starts_s=None if start_column is None else _parse_seconds(table[start_column]),
    )


def _is_feature_heading(heading: str) -> bool:
    name = normalize_heading(heading)
    return name not in _METADATA_COLUMNS and not name.startswith(_INDEX_COLUMN_PREFIXES)


def _read_table(path: Path) -> pd.DataFrame:
    if path.suffix.lower() == ".parquet":
        table = pd.read_parquet(path)
        return table.reset_index(drop=not any(table.index.names))
    with path.open(encoding="utf-8-sig") as lines:
        header, first_row = next(lines, ""), next(lines, "")
    if (dialect := detect_dialect([header])) is None:
        raise ValueError("the first line has no headings")
    has_decimal_commas = dialect.delimiter != "," and first_row.count(",") >= max(1, first_row.count("."))
    return pd.read_csv(
        path,
        sep=dialect.delimiter,
        decimal="," if has_decimal_commas else ".",
        dtype={heading: str for heading in dialect.headings if normalize_heading(heading) in _KEY_COLUMNS},
        encoding="utf-8-sig",
    )


def _parse_seconds(times: pd.Series[float]) -> Floats:
    """Convert numbers of seconds, or timedeltas as pandas and audformat write them (`0 days 00:00:01.5`)."""
    is_numeric = pd.api.types.is_numeric_dtype(times)
    return np.asarray(times if is_numeric else pd.to_timedelta(times, errors="coerce").dt.total_seconds(), float)


def _get_parent(path_tail: str) -> str:
    return path_tail.rpartition("/")[0]


def _list_path_tails(path: str) -> list[str]:
    """Return the tails of `path`, longest first. An audio extension is dropped, as the file may have been converted."""
    posix_path = PurePosixPath(path.replace("\\", "/"))
    parts = posix_path.with_suffix("").parts if posix_path.suffix.lower() in AUDIO_SUFFIXES else posix_path.parts
    return ["/".join(parts[start:]) for start in range(len(parts))]
