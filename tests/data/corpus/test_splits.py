"""Partitions are speaker-disjoint, stratified and deterministic."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sobervoice.data.corpus.splits import build_partitions, build_training_partition, reassign_folds
from sobervoice.data.corpus.utterance import Corpus, Utterance
from sobervoice.errors import CorpusError

BOTH_CLASSES = (True, False)


def build_corpus(classes, **columns):
    """Return a corpus with one speaker per entry of `classes`. Each of `columns` has one value per speaker."""
    return Corpus(
        "made",
        tuple(
            Utterance(
                f"{index}/{label}",
                Path(),
                f"s{index}",
                label,
                **{name: values[index] for name, values in columns.items()},
            )
            for index, labels in enumerate(classes)
            for label in labels
        ),
    )


def collect_speakers(utterances):
    return {utterance.speaker for utterance in utterances}


@given(st.integers(0, 12), st.integers(5, 9), st.integers(5, 9), st.randoms())
def test_folds_cover_each_utterance_once_in_any_row_order(both, positive, negative, random):
    corpus = build_corpus([BOTH_CLASSES] * both + [(True,)] * positive + [(False,)] * negative)
    folds = build_partitions(corpus)
    assert Counter(utterance for fold in folds for utterance in fold.test) == Counter(corpus.utterances)
    for fold in folds:
        assert (
            collect_speakers(fold.train)
            == set(fold.groups)
            == collect_speakers(corpus.utterances) - collect_speakers(fold.test)
        )
        assert len({(fold.groups[utterance.speaker], utterance.positive) for utterance in fold.train}) == 6
        assert {utterance.positive for utterance in fold.test} == set(BOTH_CLASSES)
    shuffled = tuple(random.sample(corpus.utterances, len(corpus.utterances)))
    assert build_partitions(replace(corpus, utterances=shuffled)) == folds


def test_speaker_group_is_stable_across_folds():
    folds = build_partitions(build_corpus([BOTH_CLASSES] * 24))
    assert len({pair for fold in folds for pair in fold.groups.items()}) == 24
    assert all(Counter(fold.groups.values()) == {0: 6, 1: 6, 2: 6} for fold in folds)


def test_given_folds_are_used_and_blank_ones_filled():
    folds = build_partitions(build_corpus([BOTH_CLASSES] * 7, fold=["10", "10", "10", "10", "2", "2", None]))
    assert [(fold.name, len(collect_speakers(fold.test))) for fold in folds] == [("2", 3), ("10", 4)]


def test_test_labels_do_not_affect_the_training_partition():
    fold = list("abc" * 4)
    changed = [(True,) if name == "a" else BOTH_CLASSES for name in fold]
    before, after = (
        build_partitions(build_corpus(classes, fold=fold))[0] for classes in ([BOTH_CLASSES] * 12, changed)
    )
    assert (before.train, before.groups) == (after.train, after.groups)


def test_splits_are_kept():
    split = ["train"] * 4 + ["dev", "test", "enrol", "control", "unlisted"]
    [partition] = build_partitions(build_corpus([BOTH_CLASSES] * 9, split=split))
    assert collect_speakers(partition.test) == {"s5"}
    assert partition.groups["s4"] == 2
    assert Counter(partition.groups.values()) == {0: 2, 1: 2, 2: 1}


def test_training_without_splits_uses_all_speakers_with_a_dev_group():
    partition = build_training_partition(build_corpus([BOTH_CLASSES] * 3))
    assert (len(partition.train), partition.test, sorted(partition.groups.values())) == (6, (), [0, 1, 2])


@pytest.mark.parametrize(
    ("corpus", "message"),
    [
        (build_corpus([BOTH_CLASSES] * 3), "2 training speakers .* need 3"),
        (build_corpus([(False,)] * 9), "0 training speakers"),
        (build_corpus([BOTH_CLASSES] * 4, fold="1111"), "at least 2 folds"),
        (build_corpus([(None,)] * 4), "no label"),
        (
            build_corpus([BOTH_CLASSES, BOTH_CLASSES, (True,), BOTH_CLASSES], split=["train", "train", "dev", "test"]),
            "dev split",
        ),
    ],
)
def test_insufficient_corpus_error_names_the_cause(corpus, message):
    with pytest.raises(CorpusError, match=message):
        build_partitions(corpus)


@pytest.mark.parametrize(("folds", "sizes"), [("speaker", [1] * 9), (3, [3] * 3), ("2", [5, 4])])
def test_requested_folds_replace_splits_and_keep_speaker_groups(folds, sizes):
    corpus = reassign_folds(build_corpus([BOTH_CLASSES] * 10, split=["train"] * 7 + ["dev", "test", "control"]), folds)
    actual = build_partitions(corpus)
    assert [len(collect_speakers(fold.test)) for fold in actual] == sizes
    assert (
        len({pair for fold in actual for pair in fold.groups.items()}) == 9
    )  # A speaker's group determines their noise mixes.
    assert "replaced" in corpus.notes[0]


@pytest.mark.parametrize("folds", [1, 7, "people", 2.5, -3])
def test_impossible_folds_are_refused(folds):
    with pytest.raises(CorpusError, match="from 2 to 6"):
        reassign_folds(build_corpus([BOTH_CLASSES] * 6), folds)
