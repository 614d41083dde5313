"""Build the utterances, labels and challenge splits of an ALC copy from its files."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from sobervoice.audio.discovery import AUDIO_SUFFIXES
from sobervoice.data.corpus.alc.completeness import describe_missing_data
from sobervoice.data.corpus.alc.documents import SESSION_TABLE, AlcMetadata
from sobervoice.data.corpus.alc.names import MICROPHONES, STEM_PATTERN, UtteranceId
from sobervoice.data.corpus.alc.sessions import read_session_metadata
from sobervoice.data.corpus.labels import DEFAULT_LIMIT_PERMILLE, Labelling
from sobervoice.data.corpus.utterance import Corpus, Utterance
from sobervoice.data.corpus.vocabulary import format_items, normalize_token
from sobervoice.detection.labels import DRINKING, LabelDefinition
from sobervoice.errors import CorpusError

type _PathsByTake = dict[str, Path]


def is_alc(files: Sequence[Path]) -> bool:
    """Return whether any of `files` is named like an ALC recording."""
    return any(_group_recordings(files, microphone) for microphone in MICROPHONES.values())


def read_alc(root: Path, files: Sequence[Path], labelling: Labelling, microphone: str) -> Corpus:
    """Return the corpus that `files` under `root` form, for the "headset" or "far" `microphone`."""
    is_explicit, labelling = (
        labelling.is_explicit,
        labelling.with_defaults(labelling.inherited_definition, has_readings=True),
    )
    if not labelling.targets_intoxication and normalize_token(labelling.positive or "") != DRINKING:
        raise CorpusError(
            f"{root}: ALC has no label {labelling.positive!r}; leave out --positive for 'over the limit', "
            f"or give --positive {DRINKING} for 'had been drinking'."
        )
    recordings = _group_recordings(files, MICROPHONES[microphone])
    if not recordings:
        raise CorpusError(f"{root}: has no recordings from the {microphone} microphone; try the other one.")
    metadata = AlcMetadata(files)
    utterances: list[Utterance] = []
    notes: list[str] = []
    for _, names in groupby(sorted(recordings, key=lambda name: name.digits), lambda name: name.digits[:7]):
        takes = {name: recordings[name] for name in names}
        utterances += _read_session(takes, metadata, labelling, notes)
    notes = describe_missing_data(utterances, metadata) + notes
    if unlabelled_sessions := sorted(
        {str(utterance.session) for utterance in utterances if utterance.positive is None}
    ):
        problem = (
            f"no blood alcohol is known for drinking sessions {format_items(unlabelled_sessions)}; add "
            f"{SESSION_TABLE} or "
            f"the _annot.json files, or give --positive {DRINKING}."
        )
        if labelling.required:
            utterances = [utterance for utterance in utterances if utterance.positive is not None]
            if not any(utterance.traits[DRINKING] == "yes" for utterance in utterances):
                raise CorpusError(f"{root}: {problem}")
        notes.append(f"{'Left out' if labelling.required else 'Without labels'}: {problem}")
    is_labelled_by_limit = labelling.targets_intoxication
    definition = (
        LabelDefinition(limit_permille=labelling.effective_limit_permille)
        if is_labelled_by_limit
        else LabelDefinition.of_state(DRINKING)
    )
    return Corpus(
        "ALC",
        tuple(utterances),
        definition,
        is_alc=True,
        notes=tuple(notes),
        files=tuple(file for file in files if file.suffix.lower() not in AUDIO_SUFFIXES),
        is_definition_explicit=is_explicit,
    )


def _group_recordings(files: Sequence[Path], microphone: str) -> dict[UtteranceId, _PathsByTake]:
    recordings: dict[UtteranceId, _PathsByTake] = defaultdict(dict)
    for path in files:
        stem = STEM_PATTERN.fullmatch(path.stem)
        if stem and stem[2].lower() == microphone and path.suffix.lower() in AUDIO_SUFFIXES:
            name, take = UtteranceId(stem[1]), stem[3]
            if name.session_type:
                other = recordings[name].get(take)
                recordings[name][take] = max(other, path, key=_rank_copy) if other else path
    return recordings


def _rank_copy(path: Path) -> tuple[bool, bool]:
    """Rank an existing file over a dangling link, and the original over its copy in an EMU bundle."""
    return path.exists(), not path.parent.name.lower().endswith("_bndl")


def _read_session(
    takes: dict[UtteranceId, _PathsByTake], metadata: AlcMetadata, labelling: Labelling, notes: list[str]
) -> list[Utterance]:
    take_by_id = {name: _select_take(name, takes[name], metadata) for name in takes}
    first_id = next(iter(take_by_id))
    session = read_session_metadata(
        first_id, (name.get_headset_stem(take) for name, take in take_by_id.items()), metadata
    )
    entries = {name: metadata.list_entries[name.digits] for name in take_by_id if name.digits in metadata.list_entries}
    list_labels = {entry.over_limit for entry in entries.values()} - {None}
    positive = (
        labelling.exceeds_limit(session.bac_permille)
        if labelling.targets_intoxication
        else first_id.session_type == DRINKING
    )
    if (
        labelling.targets_intoxication
        and labelling.effective_limit_permille == DEFAULT_LIMIT_PERMILLE
        and len(list_labels) == 1
    ):
        if positive not in (None, *list_labels):
            notes.append(f"Session {first_id.session}: its blood alcohol contradicts the list's label, which is used.")
        [positive] = list_labels
    if missing_stems := [entry.stem for name, entry in entries.items() if not entry.stem.endswith(take_by_id[name])]:
        notes.append(f"Another take stands in for the missing {format_items(missing_stems)}.")
    default_split = "control" if first_id.session_type == "control" else "unlisted" if metadata.list_entries else None
    return [
        Utterance(
            id=name.digits,
            path=takes[name][take],
            speaker=name.speaker,
            positive=positive,
            session=name.session,
            split=entries[name].split if name in entries else default_split,
            prompt=name.prompt,
            bac_permille=session.bac_permille,
            traits={**session.traits, "style": name.style},
            label=DRINKING if name.session_type == DRINKING else "sober",
        )
        for name, take in take_by_id.items()
    ]


def _select_take(name: UtteranceId, takes: _PathsByTake, metadata: AlcMetadata) -> str:
    if len(takes) == 1:
        return next(iter(takes))
    entry = metadata.list_entries.get(name.digits)

    def rank_take(take: str) -> tuple[bool, bool, bool, str]:
        stem = name.get_headset_stem(take)
        is_listed = entry is not None and entry.stem.endswith(take)
        return is_listed, bool(metadata.read_annotation(stem)), not metadata.is_rejected(stem), take

    return max(takes, key=rank_take)
