"""Partition a corpus into speaker-disjoint training and test sets, independently of row order and seed."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from sobervoice.data.corpus.utterance import Corpus, Utterance
from sobervoice.data.corpus.vocabulary import format_items
from sobervoice.errors import CorpusError
from sobervoice.io.digests import hash_values

DEFAULT_FOLD_COUNT = 4
DEV_GROUP = 2
STUDIED_SPLITS = (None, "train", "dev", "test")

type _ClassesBySpeaker = Mapping[str, set[bool | None]]
_GROUP_COUNT = 3
_BOTH_CLASSES = {True, False}


@dataclass(frozen=True)
class Partition:
    """One training set and its test set.

    Attributes:
        name: The fold's name, or "test" for the corpus's own split.
        train: The utterances of train and dev.
        groups: Each training speaker's calibration group. Groups 0 and 1 halve train, and `DEV_GROUP` is dev.
        test: The test utterances.
    """

    name: str
    train: tuple[Utterance, ...]
    groups: Mapping[str, int]
    test: tuple[Utterance, ...]


def has_test_split(corpus: Corpus) -> bool:
    """Return whether any utterance of `corpus` is in the test split."""
    return any(utterance.split == "test" for utterance in corpus.utterances)


def reassign_folds(corpus: Corpus, folds: int | str) -> Corpus:
    """Return `corpus` with its splits and folds replaced by `folds` speaker folds, or by one per "speaker"."""
    studied = [utterance for utterance in corpus.utterances if utterance.split in STUDIED_SPLITS]
    speakers = _sort_speakers(_collect_speaker_classes(studied))
    if folds == "speaker":
        fold_by_speaker = {speaker: speaker for speaker in speakers}
    elif str(folds).isdecimal() and 2 <= int(folds) <= len(speakers):
        fold_by_speaker = _assign_folds_round_robin(speakers, int(folds))
    else:
        raise CorpusError(
            f"--folds is {folds}; give a number from 2 to {len(speakers)} (the speakers of {corpus.name}), or "
            "`speaker` to leave one speaker out at a time."
        )
    utterances = tuple(
        replace(utterance, split=None, fold=fold_by_speaker[utterance.speaker])
        if utterance.split in STUDIED_SPLITS
        else utterance
        for utterance in corpus.utterances
    )
    notes = corpus.notes
    if any(utterance.split or utterance.fold for utterance in studied):
        notes += (f"--folds replaced the splits and folds that {corpus.name} has.",)
    return replace(corpus, utterances=utterances, notes=notes)


def build_partitions(corpus: Corpus) -> list[Partition]:
    """Return the one partition of the train and test splits of `corpus`, or else one partition per fold."""
    if has_test_split(corpus):
        return [build_training_partition(corpus)]
    studied = _list_studied_utterances(corpus)
    classes, fold_by_speaker = _collect_speaker_classes(studied), assign_speaker_folds(corpus)
    folds = sorted(set(fold_by_speaker.values()), key=lambda fold: (len(fold), fold))
    if len(folds) < 2:
        raise CorpusError(
            f"{corpus.name}: a study needs at least 2 folds of speakers, and there is {len(folds)}; "
            "add speakers, or correct the column fold."
        )
    # Groups are assigned once for all folds, so that a speaker's noise mixes stay cached between folds.
    # A speaker's group depends on the sizes of the other folds, but not on their labels.
    speaker_order = [
        speaker for fold in folds for speaker in _sort_speakers(classes) if fold_by_speaker[speaker] == fold
    ]
    default_groups = {speaker: index % _GROUP_COUNT for index, speaker in enumerate(speaker_order)}
    fold_partitions = []
    for fold in folds:
        train = tuple(utterance for utterance in studied if fold_by_speaker[utterance.speaker] != fold)
        test = tuple(utterance for utterance in studied if fold_by_speaker[utterance.speaker] == fold)
        training_classes = _collect_speaker_classes(train)
        groups = {speaker: default_groups[speaker] for speaker in training_classes}
        if _find_incomplete_groups(groups, training_classes):
            groups = _assign_speaker_groups(training_classes, _GROUP_COUNT)
        _validate_groups(groups, training_classes, corpus, f"without fold {fold}, ")
        fold_partitions.append(Partition(fold, train, groups, test))
    return fold_partitions


def build_training_partition(corpus: Corpus) -> Partition:
    """Return the partition that trains on everything in `corpus` but its test split. `test` may be empty."""
    studied = _list_studied_utterances(corpus)
    train = tuple(utterance for utterance in studied if utterance.split != "test")
    dev_speakers = {utterance.speaker for utterance in train if utterance.split == "dev"}
    classes = _collect_speaker_classes(train)
    non_dev_classes = {
        speaker: speaker_classes for speaker, speaker_classes in classes.items() if speaker not in dev_speakers
    }
    groups = _assign_speaker_groups(non_dev_classes, DEV_GROUP if dev_speakers else _GROUP_COUNT) | dict.fromkeys(
        sorted(dev_speakers), DEV_GROUP
    )
    if dev_speakers and _find_incomplete_groups(groups, classes) == [DEV_GROUP]:
        raise CorpusError(f"{corpus.name}: the dev split has only one class; add the other, or merge it into train.")
    _validate_groups(groups, classes, corpus, "")
    test = tuple(utterance for utterance in studied if utterance.split == "test")
    return Partition("test", train, groups, test)


def assign_speaker_folds(corpus: Corpus) -> dict[str, str]:
    """Return each studied speaker's fold: the one that `corpus` gives, or else one that stratifies the classes."""
    studied = [utterance for utterance in corpus.utterances if utterance.split in STUDIED_SPLITS]
    classes = _collect_speaker_classes(studied)
    fold_by_speaker = {utterance.speaker: utterance.fold for utterance in studied if utterance.fold}
    if not fold_by_speaker:
        return _assign_folds_round_robin(_sort_speakers(classes), DEFAULT_FOLD_COUNT)
    fold_sizes = Counter(sorted(fold_by_speaker.values()))
    for speaker in sorted(classes.keys() - fold_by_speaker.keys(), key=hash_values):
        fold_by_speaker[speaker] = min(fold_sizes, key=fold_sizes.__getitem__)
        fold_sizes[fold_by_speaker[speaker]] += 1
    return fold_by_speaker


def _assign_folds_round_robin(speakers: Sequence[str], fold_count: int) -> dict[str, str]:
    return {speaker: str(index % fold_count + 1) for index, speaker in enumerate(speakers)}


def _list_studied_utterances(corpus: Corpus) -> list[Utterance]:
    studied = [utterance for utterance in corpus.utterances if utterance.split in STUDIED_SPLITS]
    if unlabelled := [utterance.id for utterance in studied if utterance.positive is None]:
        raise CorpusError(f"{corpus.name}: these utterances have no label: {format_items(unlabelled)}; add them.")
    return sorted(studied, key=lambda utterance: utterance.id)


def _collect_speaker_classes(utterances: Iterable[Utterance]) -> _ClassesBySpeaker:
    classes = defaultdict(set)
    for utterance in utterances:
        classes[utterance.speaker].add(utterance.positive)
    return classes


def _sort_speakers(classes: _ClassesBySpeaker) -> list[str]:
    """Return the speakers with both classes, then the positive, then the negative, each in digest order."""
    return sorted(
        classes,
        key=lambda speaker: (classes[speaker] != _BOTH_CLASSES, True not in classes[speaker], hash_values(speaker)),
    )


def _assign_speaker_groups(classes: _ClassesBySpeaker, group_count: int) -> dict[str, int]:
    """Assign each speaker to the group that so far has the fewest speakers of their classes."""
    class_counts: list[Counter[bool | None]] = [Counter() for _ in range(group_count)]
    groups = {}
    for speaker in _sort_speakers(classes):
        loads = [(sum(counts[label] for label in classes[speaker]), counts.total()) for counts in class_counts]
        groups[speaker] = loads.index(min(loads))
        class_counts[groups[speaker]].update(classes[speaker])
    return groups


def _find_incomplete_groups(groups: Mapping[str, int], classes: _ClassesBySpeaker) -> Sequence[int]:
    """Return the groups that lack one of the two classes."""
    present = {(group, label) for speaker, group in groups.items() for label in classes[speaker]}
    return [group for group in range(_GROUP_COUNT) if not {(group, True), (group, False)} <= present]


def _validate_groups(
    groups: Mapping[str, int], classes: _ClassesBySpeaker, corpus: Corpus, message_prefix: str
) -> None:
    if _find_incomplete_groups(groups, classes):
        positive_count, negative_count = (
            sum(label in speaker_classes for speaker_classes in classes.values()) for label in (True, False)
        )
        raise CorpusError(
            f"{corpus.name}: {message_prefix}{positive_count} training speakers have {corpus.state!r} speech and "
            f"{negative_count} have other speech. Fitting and calibrating need 3 of each (with a dev split, 2 in "
            "train and 1 in dev); add speakers, or check the labels and splits."
        )
