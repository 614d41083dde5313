"""Check a corpus for implausible values and for spans beyond the end of their recordings."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from math import inf
from pathlib import Path

from sobervoice.audio.loading import END_TOLERANCE_S, read_duration_s
from sobervoice.data.corpus.alcohol import MAX_PLAUSIBLE_PERMILLE
from sobervoice.data.corpus.utterance import Utterance
from sobervoice.data.corpus.vocabulary import format_items, normalize_token
from sobervoice.errors import AudioError, CorpusError

_REDUNDANT_ZEROS = re.compile(r"(?<![\d.])0+(?=\d)|\.0$")


def find_implausible_values(utterances: Sequence[Utterance]) -> Iterator[str]:
    """Yield a note for each kind of probable data-entry error in `utterances`."""
    if outliers := [utterance for utterance in utterances if (utterance.bac_permille or 0) > MAX_PLAUSIBLE_PERMILLE]:
        rows = format_items(f"{utterance.id} ({utterance.bac_permille:g})" for utterance in outliers)
        yield f"A BAC above {MAX_PLAUSIBLE_PERMILLE:g} per mille is implausible; check the unit: {rows}."
    sexes = defaultdict(set)
    for utterance in utterances:
        sexes[utterance.speaker].add(utterance.traits.get("sex"))
    if mixed_ids := sorted(speaker for speaker, values in sexes.items() if speaker and len(values - {None}) > 1):
        yield f"These speakers have more than one sex, so an ID may refer to two people: {format_items(mixed_ids)}."
    speakers = {("", utterance.speaker) for utterance in utterances}
    sessions = {(utterance.speaker, utterance.session) for utterance in utterances if utterance.session}
    for kind, identifiers in (("speakers", speakers), ("sessions", sessions)):
        if similar := _find_similar_identifiers(identifiers):
            yield f"These count as different {kind}; if they are one, spell them alike: {format_items(similar)}."


def _find_similar_identifiers(identifiers: set[tuple[str, str]]) -> list[str]:
    """List the (scope, name) pairs of one scope that differ only in case, separators or leading zeros."""
    groups = defaultdict(list)
    for scope, name in sorted(identifiers):
        groups[scope, normalize_token(_REDUNDANT_ZEROS.sub("", name))].append(name)
    return sorted({" and ".join(names) for names in groups.values() if len(names) > 1})


def check_span_bounds(utterances: Sequence[Utterance]) -> None:
    """Raise `CorpusError` if a span or turn of `utterances` ends more than `END_TOLERANCE_S` after its recording."""
    get_duration_s = cache(_read_duration_or_infinity)
    for utterance in utterances:
        start_s, end_s = utterance.turns[-1] if utterance.turns else (utterance.start_s, utterance.end_s)
        duration_s = get_duration_s(utterance.path) if start_s or end_s else inf
        if start_s >= duration_s or (end_s or 0) > duration_s + END_TOLERANCE_S:
            kind = "TextGrid turn" if utterance.turns else "span"
            interval = f"from {start_s:g} s" + (f" to {end_s:g} s" if end_s else "")
            raise CorpusError(
                f"{utterance.source_location or utterance.id}: the {kind} {interval} runs past the end of "
                f"{utterance.path.name}, which lasts {duration_s:.2f} s; check the times and their unit."
            )


def _read_duration_or_infinity(path: Path) -> float:
    with suppress(AudioError):  # unreadable files are reported together when the audio is decoded
        return read_duration_s(path)
    return inf
