"""Read the `ClassLabel` features that a Hugging Face dataset declares beside its tables."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from sobervoice.data.corpus.codebooks import Codebook, decode_column, normalize_code, parse_yaml
from sobervoice.data.corpus.request import ReadRequest
from sobervoice.data.corpus.sheet import Sheet, format_cell
from sobervoice.data.corpus.tables.text import read_lines
from sobervoice.data.corpus.vocabulary import format_items, normalize_heading
from sobervoice.errors import CorpusError

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)\n---", re.DOTALL)
_MAX_PARENT_LEVELS = 4  # The deepest usual layout is ROOT/data/CONFIG/SPLIT/metadata.csv.
_UNLABELLED = {"-1": ""}


@dataclass(frozen=True)
class DatasetConfig:
    """One configuration of a dataset: the file that declares it, its data file patterns, and a codebook per column."""

    file: Path
    name: str
    patterns: list[str]
    codebooks: dict[str, Codebook]


def find_dataset_configs(directory: Path) -> list[DatasetConfig]:
    """Return the configurations of the nearest declaration of class labels in `directory` or its parents."""
    directory = directory.resolve()
    for parent in [directory, *directory.parents][:_MAX_PARENT_LEVELS]:
        for file in filter(Path.is_file, (parent / name for name in _PARSERS)):
            try:
                configs = list(_PARSERS[file.name](file))
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
                raise CorpusError(
                    f"{file}: the dataset's features are invalid or nested too deeply; save the file again."
                ) from error
            if any(config.codebooks for config in configs):
                return configs
    return []


def decode_class_labels(sheet: Sheet, configs: list[DatasetConfig], request: ReadRequest) -> Sheet:
    """Return `sheet` with class indices replaced by the class names of the configuration that it belongs to."""
    configs = _select_configs(sheet.source, configs)
    headings = {heading for config in configs for heading in config.codebooks} & sheet.columns.keys()
    for heading in sorted(headings - _find_decoded_columns(sheet.source)):
        codebook, *other_codebooks = (config.codebooks.get(heading) for config in configs)
        if codebook is None or any(other != codebook for other in other_codebooks):
            raise CorpusError(
                f"{configs[0].file}: the configs {format_items(config.name for config in configs)} declare "
                "different classes "
                f"for {heading!r}; list {sheet.source.name} in the data_files of exactly one."
            )
        sheet = decode_column(sheet, heading, {**codebook, **_UNLABELLED}, request)
    return replace(sheet, files=(*sheet.files, *{config.file for config in configs}))


def _select_configs(table_file: Path, configs: list[DatasetConfig]) -> list[DatasetConfig]:
    """Return the configurations that `table_file` may belong to: by `data_files`, by directory name, or the default."""
    if len(configs) < 2:
        return configs
    relative_path = (table_file.parent.resolve() / table_file.name).relative_to(configs[0].file.parent)
    by_pattern = [
        config
        for config in configs
        if any(fnmatchcase(relative_path.as_posix(), pattern.removeprefix("./")) for pattern in config.patterns)
    ]
    candidates = by_pattern or configs
    by_directory = [config for config in candidates if config.name in relative_path.parts[:-1]]
    return by_directory or [config for config in candidates if config.name == "default"] or candidates


def _find_decoded_columns(table_file: Path) -> set[str]:
    """Return the columns that the Parquet reader has decoded already, from the file's own metadata."""
    if table_file.suffix.lower() not in (".parquet", ".pq"):
        return set()
    import pyarrow.parquet

    metadata = pyarrow.parquet.read_schema(table_file).metadata or {}
    return set(_parse_codebooks(json.loads(metadata.get(b"huggingface", b"{}")).get("info", {})))


def _parse_readme(file: Path) -> Iterator[DatasetConfig]:
    front_matter = _FRONT_MATTER.match(file.read_text("utf-8-sig", "replace"))
    if not front_matter or "dataset_info" not in front_matter[1]:
        return
    card = parse_yaml(front_matter[1], file)
    patterns = {config.get("config_name"): _parse_patterns(config) for config in _as_list(card.get("configs"))}
    for info in _as_list(card.get("dataset_info")):
        name = info.get("config_name", "default")
        yield DatasetConfig(file, _require_scalar(name), patterns.get(name, []), _parse_codebooks(info))


def _parse_info_json(file: Path) -> Iterator[DatasetConfig]:
    document = json.loads("".join(read_lines(file)))
    infos = document if file.name == "dataset_infos.json" else {"default": document}
    for name, info in infos.items():
        if isinstance(info, dict):
            yield DatasetConfig(file, name, [], _parse_codebooks(info))


def _parse_patterns(config: Mapping[str, Any]) -> list[str]:
    prefix = f"{_require_scalar(config['data_dir']).rstrip('/')}/" if config.get("data_dir") else ""
    entries = _as_list(config.get("data_files")) or (["*"] if prefix else [])
    paths = (entry.get("path", list(entry.values())) if isinstance(entry, dict) else entry for entry in entries)
    return [prefix + pattern for path in paths for pattern in _as_list(path) if isinstance(pattern, str)]


def _parse_codebooks(info: Mapping[str, Any]) -> dict[str, Codebook]:
    """Return the codebook of each `ClassLabel`. YAML lists the features, and JSON maps names to them."""
    features = info.get("features") or {}
    if isinstance(features, list):
        features = {feature["name"]: feature for feature in features if isinstance(feature, dict)}
    codebooks: dict[str, Codebook] = {}
    for heading, feature in features.items():
        if not isinstance(feature, dict):
            continue
        feature_type: Any = feature["dtype"] if isinstance(feature.get("dtype"), dict) else feature
        if names := feature_type.get("class_label", feature_type).get("names"):
            pairs = names.items() if isinstance(names, dict) else enumerate(names)
            codebooks[normalize_heading(str(heading))] = {
                normalize_code(code): _require_scalar(name) for code, name in pairs
            }
    return codebooks


def _require_scalar(value: object) -> str:
    if isinstance(value, dict | list):
        raise TypeError(f"expected a scalar, got a {type(value).__name__}")
    return format_cell(value)


def _as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


_PARSERS = {"README.md": _parse_readme, "dataset_info.json": _parse_info_json, "dataset_infos.json": _parse_info_json}
