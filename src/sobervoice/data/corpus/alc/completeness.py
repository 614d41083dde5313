"""Compare an ALC copy with the published totals."""

from collections import Counter
from collections.abc import Sequence

from sobervoice.data.corpus.alc.documents import CHALLENGE_LISTS, AlcMetadata
from sobervoice.data.corpus.alc.names import UtteranceId
from sobervoice.data.corpus.utterance import Utterance
from sobervoice.data.corpus.vocabulary import NUMERIC_TRAITS, TEXT_TRAITS, format_items

_TOTALS = {
    "speakers": 162,
    "sessions": 344,
    "drinking recordings": 4860,
    "sober recordings": 9720,
    "control recordings": 600,
}
_SPLIT_TOTALS = {"train": 5400, "dev": 3960, "test": 3000, "enrol": 1500}


def describe_missing_data(utterances: Sequence[Utterance], metadata: AlcMetadata) -> list[str]:
    """Return notes on the recordings, metadata files and traits that `utterances` and `metadata` lack."""
    counts = Counter(f"{UtteranceId(utterance.id).session_type} recordings" for utterance in utterances)
    counts["speakers"] = len({utterance.speaker for utterance in utterances})
    counts["sessions"] = len({utterance.session for utterance in utterances})
    notes = _compare_counts("This copy of ALC has", counts, _TOTALS)
    if metadata.missing_files:
        notes.append(f"Not found: {', '.join(metadata.missing_files)}. They come with ALC's documentation.")
    if metadata.list_entries:
        split_counts = Counter(str(utterance.split) for utterance in utterances)
        notes += _compare_counts("The challenge splits have", split_counts, _SPLIT_TOTALS)
    else:
        notes.append(
            f"Without the challenge lists ({', '.join(CHALLENGE_LISTS.values())}), studies cross-validate by speaker, "
            "and their results are not comparable with published ones."
        )
    if missing := sorted(metadata.list_entries.keys() - {utterance.id for utterance in utterances}):
        notes.append(f"The challenge lists name {len(missing):,} missing recordings: {format_items(missing)}.")
    if metadata.damaged_files:
        notes.append(f"Unreadable and ignored: {format_items(sorted(metadata.damaged_files))}.")
    known_traits = {trait for utterance in utterances for trait in utterance.traits}
    if missing_traits := [trait for trait in (*NUMERIC_TRAITS, *TEXT_TRAITS) if trait not in known_traits]:
        notes.append(f"No table or annotation gives these traits: {', '.join(missing_traits)}.")
    return notes


def _compare_counts(prefix: str, counts: Counter[str], totals: dict[str, int]) -> list[str]:
    differing = [f"{counts[name]:,} of {total:,} {name}" for name, total in totals.items() if counts[name] != total]
    return [f"{prefix} {', '.join(differing)}."] if differing else []
