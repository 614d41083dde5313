"""Find speakers and recordings that occur in more than one split or fold."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from sobervoice.data.corpus.duplicates import find_duplicate_audio
from sobervoice.data.corpus.splits import STUDIED_SPLITS, assign_speaker_folds, has_test_split
from sobervoice.data.corpus.utterance import Corpus, Utterance
from sobervoice.data.corpus.vocabulary import format_items
from sobervoice.errors import AudioError, CorpusError
from sobervoice.parallel import ComputeConfig


def validate_no_leaks(corpus: Corpus, compute: ComputeConfig) -> None:
    """Raise a `CorpusError` if `corpus` has a leak, or an `AudioError` if a recording cannot be opened."""
    if leaks := find_speaker_leaks(corpus):
        raise CorpusError(f"{corpus.name}: {leaks[0]}")
    listed_utterances = [utterance for utterance in corpus.utterances if utterance.split != "unlisted"]
    duplicates, errors = find_duplicate_audio(listed_utterances, compute)
    if errors:
        suffix = f" {len(errors) - 1:,} more cannot be read; `sobervoice inspect` lists them." if errors[1:] else ""
        raise AudioError(errors[0] + suffix)
    if leaks := find_audio_leaks(corpus, duplicates):
        raise CorpusError(f"{corpus.name}: {leaks[0]}")


def find_speaker_leaks(corpus: Corpus) -> list[str]:
    """Return a message for splits, and one for folds, if a speaker of `corpus` occurs in several.

    A test speaker's enrolment and control sessions are not leaks. Folds count only if there is no test split.
    """
    leaks = []
    for column in ("split",) if has_test_split(corpus) else ("split", "fold"):
        subsets_by_speaker = defaultdict(set)
        for utterance in corpus.utterances:
            if utterance.speaker and utterance.split in STUDIED_SPLITS and (subset := getattr(utterance, column)):
                subsets_by_speaker[utterance.speaker].add(subset)
        leaking_speakers = [
            f"{speaker} ({' and '.join(sorted(subsets))})"
            for speaker, subsets in sorted(subsets_by_speaker.items())
            if len(subsets) > 1
        ]
        if leaking_speakers:
            leaks.append(
                f"A leak: speakers in more than one {column}: {format_items(leaking_speakers)}. Keep each "
                "speaker in one."
            )
    return leaks


def find_audio_leaks(corpus: Corpus, duplicates: Iterable[Sequence[Utterance]]) -> list[str]:
    """Return a message for each group in `duplicates` that spans several splits or folds of `corpus`."""
    folds = {} if has_test_split(corpus) else assign_speaker_folds(corpus)
    leaks = []
    for group in duplicates:
        members = [utterance for utterance in group if utterance.split != "unlisted"]
        by_split = {utterance.split: utterance for utterance in members}
        by_fold = {f"fold {folds[utterance.speaker]}": utterance for utterance in members if utterance.speaker in folds}
        by_subset = by_split if len(by_split) > 1 else by_fold
        if len(by_subset) > 1:
            copies = format_items(f"{utterance.id} ({subset})" for subset, utterance in by_subset.items())
            leaks.append(f"A leak: identical audio on both sides of a split: {copies}. Remove the copies.")
    return leaks
