"""Restrict utterances to the participant's turns, as marked in each recording's Praat TextGrid."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise
from math import inf
from pathlib import Path

from sobervoice.data.corpus.paths import find_textgrids
from sobervoice.data.corpus.textgrid import TextGrid, Tier, read_textgrid
from sobervoice.data.corpus.utterance import Corpus, Utterance
from sobervoice.data.corpus.vocabulary import format_items, normalize_heading, normalize_token
from sobervoice.errors import CorpusError

NO_TIER = "none"

type _TimeRange = tuple[float, float]

_PARTICIPANT_WORDS = {
    *("participant", "subject", "proband", "versuchsperson", "teilnehmer", "interviewee", "respondent", "patient"),
    *("driver", "volunteer", "p", "par", "part", "subj", "vp"),
}
_OTHER_SPEAKER_WORDS = {
    *("experimenter", "interviewer", "examiner", "researcher", "investigator", "instructor", "assistant", "operator"),
    *("versuchsleiter", "versuchsleiterin", "passenger", "other", "e", "exp", "inv", "int", "vl"),
}
_ANNOTATION_WORDS = {  # Alignment and annotation tiers do not identify a speaker.
    *("word", "words", "phone", "phones", "phoneme", "phonemes", "syllable", "syllables", "mau", "ort", "kan", "mas"),
    *("trn", "silences", "vuv", "tones", "comment", "comments", "notes", "noise", "events"),
}
_PAUSE_LABELS = {"", "sil", "sp", "silence", "silent", "pause", "<p:>", "<p>", "<sil>", "#", "_", "-"}
_MAX_PAUSE_S = 2.0  # A gap of up to this duration between the participant's intervals is their own pause.
_MIN_TURN_S = 0.02  # Shorter remainders come from boundaries that almost coincide.
_MAX_SPEAKER_COUNT = 5  # A tier with more distinct labels is a transcript, not a list of speakers.


def attach_speaker_turns(corpus: Corpus, directory: Path, tier: str | None) -> Corpus:
    """Return `corpus` with `turns` set on each utterance whose TextGrid marks speakers.

    Args:
        corpus: The corpus as its reader returned it.
        directory: The base of relative paths in the column `textgrid`.
        tier: The name of the participant's tier, or the text of their intervals. None infers it, and `NO_TIER`
            ignores all TextGrids.
    """
    if tier == NO_TIER:
        return corpus
    files = find_textgrids(corpus.utterances, directory)
    if tier and not any(files):
        raise CorpusError(f"{corpus.name}: --tier is given, but no recording has a TextGrid of its name beside it.")
    read_cached = cache(_read_without_pauses)
    utterances = tuple(
        _restrict_to_turns(utterance, file, read_cached(file), tier) if file else utterance
        for utterance, file in zip(corpus.utterances, files, strict=True)
    )
    notes = list(corpus.notes)
    unrestricted_ids = [utterance.id for utterance in utterances if not utterance.turns]
    if 0 < len(unrestricted_ids) < len(utterances):
        notes.append(
            f"Unlike the rest, these recordings have no marked turns and are used whole: "
            f"{format_items(unrestricted_ids)}."
        )
    all_files = (*corpus.files, *dict.fromkeys(filter(None, files)))
    return replace(corpus, utterances=utterances, notes=tuple(notes), files=all_files)


def _read_without_pauses(file: Path) -> TextGrid:
    grid = read_textgrid(file)
    tiers = [
        Tier(name, [interval for interval in intervals if interval.text.casefold() not in _PAUSE_LABELS])
        for name, intervals in grid.tiers
    ]
    return replace(grid, tiers=tiers)


def _restrict_to_turns(utterance: Utterance, file: Path, grid: TextGrid, requested_name: str | None) -> Utterance:
    speaker = normalize_token(utterance.speaker)

    def is_participant(name: str) -> bool:
        if requested_name:
            return normalize_token(name) == normalize_token(requested_name)
        is_speaker_id = bool(speaker) and speaker in (normalize_token(name), normalize_token(name.partition(" - ")[0]))
        return is_speaker_id or (_has_word(name, _PARTICIPANT_WORDS) and not _has_word(name, _OTHER_SPEAKER_WORDS))

    ranges = _assign_ranges(grid, is_participant, may_infer=not requested_name)
    if ranges is None:
        tier_names = [tier.name for tier in grid.tiers]
        if not requested_name and all(_has_word(name, _ANNOTATION_WORDS) and " - " not in name for name in tier_names):
            return utterance
        texts = dict.fromkeys(interval.text[:20] for tier in grid.tiers for interval in tier.intervals)
        problem = (
            f"nothing is named {requested_name!r}"
            if requested_name
            else "cannot tell which turns are the participant's"
        )
        raise CorpusError(
            f"{file}: {problem}. Give --tier with their tier ({format_items(tier_names)}) or their intervals' text "
            f"({format_items(texts)}), or --tier {NO_TIER} to use whole recordings."
        )
    participant_ranges, other_ranges = ranges
    outside_span = [(-inf, utterance.start_s), (inf if utterance.end_s is None else utterance.end_s, inf)]
    # If other speakers are not marked, they may speak in any gap, so no gap is bridged.
    participant_ranges = _merge_ranges(participant_ranges, max_gap_s=_MAX_PAUSE_S if other_ranges else 0.0)
    turns = _subtract_ranges(participant_ranges, _merge_ranges([*other_ranges, *outside_span], max_gap_s=0.0))
    if not turns:
        raise CorpusError(f"{file}: the participant has no turn in {utterance.id}; mark one, or remove the recording.")
    return replace(utterance, turns=tuple(turns))


def _assign_ranges(
    grid: TextGrid, is_participant: Callable[[str], bool], *, may_infer: bool
) -> tuple[list[_TimeRange], list[_TimeRange]] | None:
    """Return the participant's and the other speakers' time ranges, or None if `grid` does not determine them.

    They come from one tier per speaker, or else from one tier whose intervals are labelled with speakers. With
    `may_infer`, the participant may also be identified by elimination.
    """
    participant_tiers = [tier for tier in grid.tiers if is_participant(tier.name)]
    other_tiers = [
        tier for tier in grid.tiers if _has_word(tier.name, _OTHER_SPEAKER_WORDS) and tier not in participant_tiers
    ]
    candidate_tiers = [
        tier for tier in grid.tiers if tier not in other_tiers and not _has_word(tier.name, _ANNOTATION_WORDS)
    ]
    other_ranges = _list_ranges(other_tiers)
    if len({_get_tier_speaker(tier.name) for tier in participant_tiers}) > 1:
        participant_tiers = [tier for tier in participant_tiers if tier in candidate_tiers]
        if len(participant_tiers) != 1:
            return None
    if participant_tiers:
        return _list_ranges(participant_tiers), other_ranges
    for tier in candidate_tiers if may_infer else grid.tiers:
        turns = [((start_s, end_s), text.partition(":")[0]) for start_s, end_s, text in tier.intervals]
        labels = {label for _, label in turns}
        are_speaker_labels = len(labels) <= _MAX_SPEAKER_COUNT and all(len(label.split()) <= 2 for label in labels)
        participant_ranges = [time_range for time_range, label in turns if is_participant(label)]
        if participant_ranges and (are_speaker_labels or not may_infer):
            return participant_ranges, [*other_ranges, *(set(_list_ranges([tier])) - set(participant_ranges))]
    if not may_infer or not other_tiers or len(candidate_tiers) > 1:
        return None
    return _list_ranges(candidate_tiers) if candidate_tiers else [(0.0, grid.end_s)], other_ranges


def _get_tier_speaker(name: str) -> str:
    """Return the speaker part of an alignment tier's `name`, such as "P07 - words", and any other name unchanged."""
    return normalize_heading(name).partition("_")[0] if _has_word(name, _ANNOTATION_WORDS) else name


def _has_word(name: str, words: set[str]) -> bool:
    """Return whether `name` contains one of `words`, also numbered ("Experimenter2"). "P2" is a speaker id."""
    return any(
        word in words or (len(word) > 4 and word.rstrip("0123456789") in words)
        for word in normalize_heading(name).split("_")
    )


def _list_ranges(tiers: Iterable[Tier]) -> list[_TimeRange]:
    return [(interval.start_s, interval.end_s) for tier in tiers for interval in tier.intervals]


def _merge_ranges(ranges: Iterable[_TimeRange], *, max_gap_s: float) -> list[_TimeRange]:
    merged: list[_TimeRange] = []
    for start_s, end_s in sorted(ranges):
        if merged and start_s <= merged[-1][1] + max_gap_s:
            merged[-1] = merged[-1][0], max(end_s, merged[-1][1])
        else:
            merged.append((start_s, end_s))
    return merged


def _subtract_ranges(ranges: Sequence[_TimeRange], removed: Sequence[_TimeRange]) -> list[_TimeRange]:
    """Return the parts of `ranges` in the gaps between `removed`. Both must be sorted and disjoint."""
    gaps = [(left[1], right[0]) for left, right in pairwise(removed)]
    overlaps = ((max(start_s, gap[0]), min(end_s, gap[1])) for start_s, end_s in ranges for gap in gaps)
    return [(start_s, end_s) for start_s, end_s in overlaps if end_s - start_s >= _MIN_TURN_S]
