"""Build a corpus from a sheet. Every reader of a tabular corpus format ends here."""

import os
from collections import Counter
from pathlib import Path

from sobervoice.data.corpus.alcohol import find_alcohol_columns, read_readings
from sobervoice.data.corpus.labels import Labelling
from sobervoice.data.corpus.missing import clear_missing_values
from sobervoice.data.corpus.numbers import parse_number
from sobervoice.data.corpus.paths import PathResolver
from sobervoice.data.corpus.request import ReadRequest
from sobervoice.data.corpus.sheet import Sheet
from sobervoice.data.corpus.spans import read_channels, read_spans
from sobervoice.data.corpus.surveys import normalize_survey_export
from sobervoice.data.corpus.tables.typed import get_embedded_audio_name
from sobervoice.data.corpus.times import read_times
from sobervoice.data.corpus.utterance import Corpus, Span, Utterance
from sobervoice.data.corpus.vocabulary import (
    NUMERIC_TRAITS,
    SPLIT_SPELLINGS,
    TEXT_TRAITS,
    escape_surrogates,
    format_items,
    normalize_text_trait,
    normalize_token,
)
from sobervoice.detection.labels import INTOXICATED_WORDS
from sobervoice.errors import CorpusError


def build_corpus(sheet: Sheet, request: ReadRequest) -> Corpus:
    """Build a labelled corpus with one utterance for each row of `sheet`, using the options in `request`."""
    labelling = request.labelling
    notes: list[str] = []
    sheet = normalize_survey_export(sheet.with_column_mapping(request.columns), notes)
    label_heading = find_label_heading(sheet, labelling)
    if label_heading and not sheet.find_heading("label"):
        notes.append(f"The labels are read from the column {label_heading}.")
    positive = labelling.with_defaults(labelling.inherited_definition, has_readings=False).positive
    sheet = clear_missing_values(sheet, label_heading, positive, notes)

    speakers = _read_speakers(sheet, labelling, notes)
    spans, channels = read_spans(sheet), read_channels(sheet, notes)
    readings = read_readings(sheet, notes)
    labels = sheet.get_cells(label_heading) if label_heading else sheet.get_column("label")
    splits, traits, times = _read_splits(sheet, notes), _read_traits(sheet, notes), read_times(sheet, speakers, notes)
    sessions = _qualify_sessions(_read_identifiers(sheet, "session", speakers, notes), speakers)
    folds = _read_identifiers(sheet, "fold", [""] * len(speakers), notes)
    prompts, textgrids = sheet.get_column("prompt"), sheet.get_column("textgrid")
    base_directory = sheet.base_directory.resolve()
    paths = _read_paths(sheet, base_directory, notes)
    ids = _build_ids(base_directory, paths, spans, channels)
    utterances = [
        Utterance(
            id=ids[index],
            path=paths[index],
            speaker=speakers[index],
            session=sessions[index] or None,
            split=splits[index],
            fold=folds[index] or None,
            prompt=prompts[index] or None,
            start_s=spans[index][0],
            end_s=spans[index][1],
            channel=channels[index],
            time=times[index],
            bac_permille=readings.bac_permille[index],
            brac_mg_l=readings.brac_mg_l[index],
            traits=traits[index],
            label=labels[index] or None,
            columns={name: cell for name, cell in (record | {"textgrid": textgrids[index]}).items() if name and cell},
            source_location=location,
        )
        for index, (location, record) in enumerate(sheet.iter_records())
    ]
    files = tuple(file.absolute() for file in sheet.files)
    name = escape_surrogates(sheet.source.name or base_directory.name)
    return labelling.apply(Corpus(name, tuple(utterances), notes=tuple(notes), files=files))


def find_label_heading(sheet: Sheet, labelling: Labelling) -> str | None:
    """Return the heading of the labels in `sheet`, or None.

    With neither a column `label` nor readings, it is the only column that contains the positive label of `labelling`.
    """
    if sheet.find_heading("label") or "label" in sheet.column_mapping or find_alcohol_columns(sheet):
        return sheet.find_heading("label")
    labelling = labelling.with_defaults(labelling.inherited_definition, has_readings=False)
    positive_labels = (
        set(INTOXICATED_WORDS) - {"al"}
        if labelling.targets_intoxication
        else {normalize_token(labelling.positive or "")}
    )
    excluded = {
        sheet.find_heading(name) for name in ("path", "speaker", "session", "prompt")
    } | sheet.duplicate_headings
    candidates = [
        name
        for name in sheet.unmapped_headings
        if name not in excluded and positive_labels & set(map(normalize_token, set(sheet.get_cells(name))))
    ]
    return candidates[0] if len(candidates) == 1 else None


def _read_identifiers(sheet: Sheet, name: str, scopes: list[str], notes: list[str]) -> list[str]:
    """Return the column `name`, with the case variants within each of `scopes` merged into the most common one."""
    pairs = list(zip(scopes, sheet.get_column(name), strict=True))
    preferred_spellings: dict[tuple[str, str], str] = {}
    canonical = {
        (scope, cell): preferred_spellings.setdefault((scope, " ".join(cell.casefold().split())), cell)
        for (scope, cell), _ in Counter(pairs).most_common()
    }
    if variants := {f"{preferred} and {cell}" for (_, cell), preferred in canonical.items() if cell != preferred}:
        notes.append(f"These spellings count as the same {name}: {format_items(sorted(variants))}.")
    return [canonical[pair] for pair in pairs]


def _read_speakers(sheet: Sheet, labelling: Labelling, notes: list[str]) -> list[str]:
    if labelling.required or sheet.find_heading("speaker"):
        return _read_required_column(sheet, "speaker")
    notes.append(f"The speakers are unknown, and a study needs them: {_describe_missing_column(sheet, 'speaker')}")
    return sheet.get_column("speaker")


def _describe_missing_column(sheet: Sheet, name: str) -> str:
    return f"no column {name!r} among {sheet.formatted_headings}; add one, or give --column {name}=HEADING."


def _read_required_column(sheet: Sheet, name: str) -> list[str]:
    if not sheet.find_heading(name) and name not in sheet.columns:
        raise CorpusError(f"{sheet.source}: {_describe_missing_column(sheet, name)}")
    cells = sheet.get_column(name)
    if "" in cells:
        other_rows = f" (and in {cells.count('') - 1:,} more)" if cells.count("") > 1 else ""
        raise CorpusError(
            f"{sheet.row_locations[cells.index('')]}: the {name} is blank or an error value{other_rows}; fill it in."
        )
    return cells


def _read_paths(sheet: Sheet, base_directory: Path, notes: list[str]) -> list[Path]:
    # Hugging Face tables keep the original path beside the embedded audio, which takes precedence.
    embedded_headings = [name for name, cells in sheet.columns.items() if get_embedded_audio_name(Path(cells[0]))]
    raw_paths = _read_required_column(
        sheet.with_column_mapping({"path": embedded_headings[0]}) if len(embedded_headings) == 1 else sheet, "path"
    )
    for location, raw_path in zip(sheet.row_locations, raw_paths, strict=True):
        if "\0" in raw_path or "\n" in raw_path:
            raise CorpusError(f"{location}: the path contains a control character; remove it.")
    resolver = PathResolver(base_directory, raw_paths)
    if not resolver.has_existing_file:
        first_path = str(resolver.resolve_path(raw_paths[0]))[:500]
        raise CorpusError(
            f"{sheet.row_locations[0]}: {first_path} does not exist, nor does any other listed recording; "
            "paths must be absolute or relative to the manifest's directory."
        )
    notes += [
        f"Paths that start with {prefix} are read from {directory}." if prefix else f"Paths start at {directory}."
        for prefix, directory in resolver.relocations.items()
    ]
    return [resolver.resolve_path(raw_path) for raw_path in raw_paths]


def _build_ids(base_directory: Path, paths: list[Path], spans: list[Span], channels: list[int | None]) -> list[str]:
    name_counts: Counter[str] = Counter()
    ids = []
    for path, (start_s, end_s), channel in zip(paths, spans, channels, strict=True):
        name = get_embedded_audio_name(path) or str(path).removeprefix(f"{base_directory}{os.sep}").replace(os.sep, "/")
        if start_s or end_s is not None:
            name += f"#{start_s}-{end_s or ''}"
        if channel:
            name += f"@{channel}"
        name_counts[name] += 1
        ids.append(escape_surrogates(name if name_counts[name] == 1 else f"{name} ({name_counts[name]})"))
    return ids


def _read_splits(sheet: Sheet, notes: list[str]) -> list[str | None]:
    cells = sheet.get_column("split")
    splits = {cell: SPLIT_SPELLINGS.get(normalize_token(cell)) for cell in dict.fromkeys(cells) if cell}
    if not splits:
        return [None] * len(cells)
    for cell, split in splits.items():
        if split is None:
            raise CorpusError(
                f"{sheet.row_locations[cells.index(cell)]}: unknown split {cell[:40]!r}; write train, dev or test."
            )
    if unlisted_count := sum(cell not in splits for cell in cells):
        notes.append(f"{unlisted_count:,} rows have no split; they are 'unlisted', and neither trained nor tested on.")
    return [splits.get(cell, "unlisted") for cell in cells]


def _qualify_sessions(cells: list[str], speakers: list[str]) -> list[str]:
    """Prefix each session with its speaker if speakers share a session name, since evidence is pooled by session."""
    pairs = {(session, speaker) for session, speaker in zip(cells, speakers, strict=True) if session}
    if len(pairs) == len({session for session, _ in pairs}):
        return cells
    return [session and f"{speaker}/{session}" for session, speaker in zip(cells, speakers, strict=True)]


def _read_traits(sheet: Sheet, notes: list[str]) -> list[dict[str, str | float]]:
    traits: list[dict[str, str | float]] = [{} for _ in sheet.row_locations]
    for name in (*NUMERIC_TRAITS, *TEXT_TRAITS):
        cells = sheet.get_column(name)
        values = {
            cell: parse_number(cell) if name in NUMERIC_TRAITS else normalize_text_trait(name, cell)
            for cell in dict.fromkeys(cells)
        }
        if invalid_cells := [cell for cell, value in values.items() if value is None and cell]:
            notes.append(f"These values of {name} are not numbers and count as unknown: {format_items(invalid_cells)}.")
        for row_traits, cell in zip(traits, cells, strict=True):
            if (value := values[cell]) is not None:
                row_traits[name] = value
    return traits
