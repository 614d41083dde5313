"""Infer train, dev and test splits from the names of a corpus's directories, manifests or shards."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import reduce
from operator import and_
from pathlib import Path

from sobervoice.data.corpus.sheet import Record
from sobervoice.data.corpus.vocabulary import SPLIT_SPELLINGS, format_items
from sobervoice.errors import CorpusError

_HELD_OUT_SPLITS = frozenset({"dev", "test"})
_KEYWORDS = {
    **{word: frozenset({split}) for word, split in SPLIT_SPELLINGS.items() if split in ("train", "dev", "test")},
    **dict.fromkeys(("heldout", "holdout"), _HELD_OUT_SPLITS),
}
# Several are also language codes (tr, cv, et, tt), so they count only before a number or where no keyword does.
_ABBREVIATIONS = {"tr": "train", "trn": "train", "dt": "dev", "cv": "dev", "et": "test", "tt": "test", "tst": "test"}
_KEYWORD = re.compile("|".join(sorted(_KEYWORDS, key=len, reverse=True)))
_COMPOUND_WORD = re.compile(rf"((?:{_KEYWORD.pattern})+)(?:set|data)?")
_EXCLUSION = re.compile(rf"(?<![a-z])(?:no|wo|without|minus)[-_. ]?({_KEYWORD.pattern}|cv)(?![a-z])")
_WSJ_DEV_PREFIX = re.compile(r"^test_(?=dev\d)")  # Kaldi's WSJ recipe names its dev set test_dev93.
_WORD = re.compile(r"([a-z]+)(\d*)")


def find_split_candidates(name: str, *, allow_abbreviations: bool = True) -> frozenset[str]:
    """Return the splits that `name` mentions: none for `extra`, one for `tr_no_dev`, and two for `train_dev`.

    Without `allow_abbreviations`, a bare `tr` or `et` is taken for a language code; `tr05` still counts.
    """
    included, exclusion_count = _EXCLUSION.subn(" ", _WSJ_DEV_PREFIX.sub("", name.lower()))
    splits: set[str] = set()
    abbreviated_splits: set[str] = set()
    for word, number in _WORD.findall(included):
        if compound := _COMPOUND_WORD.fullmatch(word):
            splits.update(*(_KEYWORDS[keyword] for keyword in _KEYWORD.findall(compound[1])))
        elif word in _ABBREVIATIONS:
            (splits if number else abbreviated_splits).add(_ABBREVIATIONS[word])
    return frozenset(splits or (abbreviated_splits if allow_abbreviations or exclusion_count else ()))


def infer_splits(source: Path, subsets: Mapping[str, set[Hashable]], notes: list[str]) -> dict[str, str | None]:
    """Return the split of each subset, or None where its name gives none.

    Args:
        source: The corpus path, for messages.
        subsets: The keys of the utterances in each sibling directory or file, by its name.
        notes: Receives a sentence for each name that mentions two splits and is resolved by its siblings.

    Raises:
        CorpusError: A name mentions several splits, and its siblings do not determine which is meant.
    """
    candidates = _find_sibling_candidates(list(subsets))
    splits: dict[str, str | None] = {name: min(options) for name, options in candidates.items() if len(options) == 1}
    unambiguous_keys = set().union(*(subsets[name] for name in splits))
    training_names = [name for name, split in splits.items() if split == "train"]
    for name, options in candidates.items():
        if len(options) < 2:
            splits.setdefault(name, None)
            continue
        keys, held_out = subsets[name], options - {"train"}
        contained_splits = {splits[other] for other in splits if subsets[other] and subsets[other] <= keys}
        is_held_out_from_training = any(
            (keys and keys < subsets[other]) or held_out == _find_excluded_splits(other) for other in training_names
        )
        if options <= contained_splits and keys <= unambiguous_keys:  # The concatenation of its siblings.
            splits[name] = None
        elif len(held_out) == 1 and is_held_out_from_training:
            splits[name] = min(held_out)
            notes.append(f"{name} is read as the {splits[name]} split, since it is held out from the training set.")
        else:
            raise CorpusError(
                f"{source}: the name {name!r} is ambiguous between the splits {' and '.join(sorted(options))}; "
                "rename it to train, dev or test, or move it out of the corpus."
            )
    return splits


def merge_subsets(
    source: Path,
    subsets: Mapping[str, Sequence[Record]],
    get_key: Callable[[Mapping[str, object]], Hashable],
    notes: list[str],
) -> list[Record]:
    """Return the records of all `subsets` with a `split` field, listing each utterance once per split.

    Recipes keep the full set beside the subsets that were drawn from it. An utterance therefore leaves a training
    subset that contains its whole dev or test subset. A partial overlap is kept, and is later reported as a leak.

    Args:
        source: The corpus path, for messages.
        subsets: The records of each sibling directory or file, by its name.
        get_key: Returns a value that identifies a record's utterance across subsets.
        notes: Receives a sentence for each inference.
    """
    keys = {name: {get_key(record) for _, record in records} for name, records in subsets.items()}
    splits = infer_splits(source, keys, notes)
    held_out_names = [name for name in subsets if splits[name] in _HELD_OUT_SPLITS and keys[name]]
    nested_names = [
        name
        for name in held_out_names
        if any(splits[other] == "train" and keys[name] < keys[other] for other in subsets)
    ]
    if nested_names:
        notes.append(
            f"The training set also lists all utterances of {format_items(nested_names)}; they are removed from it."
        )
    skipped_keys: dict[str | None, set[Hashable]] = {
        "train": set().union(*(keys[name] for name in nested_names)),
        None: set().union(*(keys[name] for name in subsets if splits[name])),
    }
    merged: list[Record] = []
    for name, records in subsets.items():
        skipped = skipped_keys.setdefault(splits[name], set())
        merged += [
            (location, {"split": splits[name], **record})
            for location, record in records
            if get_key(record) not in skipped
        ]
        skipped |= keys[name]
    return merged


def describe_skipped_directories(names: Sequence[str]) -> str:
    """Return the note for subdirectories that are not read because their `names` give no split."""
    return (
        f"These directories are not read, since their names give no split: {format_items(names, 20)}. "
        "To use one, rename it to train, dev or test."
    )


def _find_sibling_candidates(names: Sequence[str]) -> dict[str, frozenset[str]]:
    """Return each name's candidate splits, ignoring words that all `names` share if the rest name a split each."""
    word_counts = [Counter(re.findall(r"[a-z]+\d*", name.lower())) for name in names]
    shared_counts = reduce(and_, word_counts) if names else Counter[str]()
    distinct_parts = ["_".join(counts - shared_counts) for counts in word_counts]
    candidates = list(map(find_split_candidates, distinct_parts))
    if not all(candidates) or {"train"} not in candidates:
        candidates = list(map(find_split_candidates, names))
    return dict(zip(names, candidates, strict=True))


def _find_excluded_splits(name: str) -> frozenset[str]:
    return find_split_candidates(" ".join(_EXCLUSION.findall(name.lower())))
