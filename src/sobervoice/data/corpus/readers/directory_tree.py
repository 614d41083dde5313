"""Read a directory without a table: a copy of ALC, or a tree `[split/]speaker/label/[session/]*.wav`."""

from collections.abc import Sequence
from pathlib import Path

from sobervoice.audio.discovery import scan_audio_directory
from sobervoice.data.corpus.alc.read import is_alc, read_alc
from sobervoice.data.corpus.labels import Labelling
from sobervoice.data.corpus.request import ReadRequest
from sobervoice.data.corpus.split_names import find_split_candidates, infer_splits
from sobervoice.data.corpus.tables.read import TABLE_READERS
from sobervoice.data.corpus.utterance import Corpus, Utterance
from sobervoice.data.corpus.vocabulary import (
    SPLIT_SPELLINGS,
    STATE_SPELLINGS,
    escape_surrogates,
    format_items,
    normalize_token,
)
from sobervoice.errors import CorpusError

type _ParentNames = tuple[str, ...]  # The directory names between the corpus root and a recording.


def read(path: Path, request: ReadRequest) -> Corpus:
    """Return the corpus in the directory `path`. This reader accepts any directory, so it is tried last."""
    root, labelling = path.resolve(), request.labelling
    scan = scan_audio_directory(root)
    if is_alc(scan.recordings):
        return labelling.add_inheritance_note(
            read_alc(root, sorted(scan.recordings + scan.other_files), labelling, request.microphone)
        )
    table_names = [
        file.name for file in scan.other_files if file.parent == root and file.suffix.lower() in TABLE_READERS
    ]
    remedy = (
        f"give its table ({format_items(table_names)}) instead of the directory" if table_names else "give a manifest"
    )
    if not scan.recordings:
        raise CorpusError(
            f"{root}: holds no recordings; {remedy}, or a tree speaker/label/*.wav. {scan.note or ''}".strip()
        )
    if request.columns:
        raise CorpusError(f"{root}: --column is for a table, and this is a directory of recordings; {remedy}.")
    notes = (
        [scan.note] if scan.note and any(file.suffix.lower() != ".textgrid" for file, _ in scan.skipped_paths) else []
    )
    parents = [tuple(map(escape_surrogates, file.relative_to(root).parts[:-1])) for file in scan.recordings]
    splits, inner_names = _separate_splits(root, parents, notes)
    has_subdirectories = any(inner_names)
    if _is_first_level_labels(splits, inner_names, labelling) or (not has_subdirectories and any(splits)):
        problem = f"the speakers are unknown; arrange the tree as [split/]speaker/label/*.wav, or {remedy}."
        if has_subdirectories:
            level = "directories in each split" if any(splits) else "top-level directories"
            problem = f"the {level} are labels, so {problem}"
        if labelling.required:
            raise CorpusError(f"{root}: {problem}")
        inner_names = [("", *names[:1]) for names in inner_names]
        notes.append(f"A study cannot run: {problem}")
    elif table_names and not has_subdirectories:
        notes.append(f"The directory is read as one speaker; if there are more, {remedy}.")
    utterances = []
    for file, split, names in zip(scan.recordings, splits, inner_names, strict=True):
        if labelling.required and len(names) < 2:
            raise CorpusError(f"{file}: not in a directory speaker/label/; move it there, or {remedy}.")
        utterances.append(
            Utterance(
                id=escape_surrogates(file.relative_to(root).as_posix()),
                path=file,
                speaker=names[0] if names else escape_surrogates(root.name),
                session="/".join(names[:3]) if len(names) > 2 else None,
                split=split,
                label=names[1] if len(names) > 1 else None,
            )
        )
    if unlisted_count := splits.count("unlisted"):
        notes.append(
            f"{unlisted_count:,} recordings are in no split's directory, and are neither trained nor tested on."
        )
    return labelling.apply(Corpus(escape_surrogates(root.name), tuple(utterances), notes=tuple(notes)))


def _separate_splits(
    root: Path, parents: Sequence[_ParentNames], notes: list[str]
) -> tuple[list[str | None], list[_ParentNames]]:
    """Return each recording's split, and its directory names below the split's.

    Dev and Val may be speakers' names, so they are splits only beside a training set, or if every name is a split.
    """
    top_names = sorted({names[0] for names in parents if names})
    split_by_name = {name: SPLIT_SPELLINGS.get(normalize_token(name)) for name in top_names}
    candidates = [find_split_candidates(name, allow_abbreviations=False) for name in top_names]
    # Speaker ids such as tr01 and test2 look like split names, but have labels directly below them.
    has_labels_below = any(
        normalize_token(names[1]) in STATE_SPELLINGS and not names[1].isdecimal() for names in parents if names[1:]
    )
    names_several_splits = {"train"} in candidates and len(set(filter(None, candidates))) > 1
    if names_several_splits and ("train" in split_by_name.values() or not has_labels_below):
        inferred = infer_splits(root, {name: set() for name in top_names}, notes)
        split_by_name = {name: split or inferred[name] for name, split in split_by_name.items()}
    splits = [split_by_name[names[0]] if names else None for names in parents]
    if "train" not in splits and not all(splits):
        return [None] * len(parents), list(parents)
    return [split or "unlisted" for split in splits], [names[1:] for names in parents]


def _is_first_level_labels(
    splits: Sequence[str | None], inner_names: Sequence[_ParentNames], labelling: Labelling
) -> bool:
    """Return whether the first of `inner_names` are labels, where speakers are expected."""
    first_level, second_level = (
        {normalize_token(names[depth]) for names in inner_names if len(names) > depth} for depth in (0, 1)
    )
    state_names = {name for name in STATE_SPELLINGS if len(name) > 3} | {normalize_token(labelling.positive or "sober")}
    if first_level & state_names and not second_level & state_names:
        return True
    # A name that occurs in every split is a label, since splits are speaker-disjoint.
    names_by_split = [
        {names[0] for row_split, names in zip(splits, inner_names, strict=True) if row_split == split and names}
        for split in set(splits)
    ]
    return not second_level and len(names_by_split) > 1 and bool(set.intersection(*names_by_split))
