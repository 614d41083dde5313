"""A directory tree gives speakers, labels, sessions and splits."""

import os
import sys

import numpy as np
import pytest
import soundfile

from sobervoice.data.corpus.read import read_corpus
from sobervoice.errors import CorpusError


def create_empty_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def test_speakers_labels_and_sessions(tmp_path):
    names = (
        "007/Sober/1.WAV",
        "007/drunk/friday/1.flac",
        "007/drunk/._1.wav",
        "007/notes.txt",
        ".git/x/1.wav",
    )
    root = create_empty_files(tmp_path / "corpus", *names)
    (root / "linked").symlink_to(create_empty_files(tmp_path / "elsewhere", "sober/1.m4a"))
    (root / "007/loop").symlink_to(root)
    assert [
        (utterance.id, utterance.speaker, utterance.positive, utterance.session)
        for utterance in read_corpus(root).utterances
    ] == [
        ("007/Sober/1.WAV", "007", False, None),
        ("007/drunk/friday/1.flac", "007", True, "007/drunk/friday"),
        ("linked/sober/1.m4a", "linked", False, None),
    ]


def test_top_level_directories_may_be_splits(tmp_path):
    corpus = read_corpus(create_empty_files(tmp_path, "train/a/sad/1.wav", "Test/b/calm/1.wav"), positive="sad")
    assert {(utterance.split, utterance.speaker, utterance.positive) for utterance in corpus.utterances} == {
        ("train", "a", True),
        ("test", "b", False),
    }


def test_any_audio_directory_is_read_without_labels(tmp_path):
    corpus = read_corpus(create_empty_files(tmp_path, "1.wav", "a/1.wav"), labelled=False)
    assert [(utterance.speaker, utterance.positive) for utterance in corpus.utterances] == [
        (tmp_path.name, None),
        ("a", None),
    ]


@pytest.mark.parametrize(
    ("names", "source", "message"),
    [
        (["notes.txt"], "", "no recordings"),
        (["a/1.wav"], "", "not in a directory speaker/label"),
        (["sober/a/1.wav", "drunk/a/1.wav"], "", "top-level directories are labels"),
        (["1.wav"], "1.wav", "not a corpus"),
        ([], "absent", "cannot be opened"),
    ],
)
def test_invalid_tree_error_names_the_cause(tmp_path, names, source, message):
    with pytest.raises(CorpusError, match=message):
        read_corpus(create_empty_files(tmp_path, *names) / source)


@pytest.mark.parametrize("labels", [("sober", "drunk"), ("calm", "sad"), ("0", "1")])
def test_splits_with_labels_are_not_speakers(tmp_path, labels):
    create_empty_files(
        tmp_path, *(f"{split}/{label}/1.wav" for split in ("train", "validation", "test") for label in labels)
    )
    with pytest.raises(CorpusError, match="speakers are unknown"):
        read_corpus(tmp_path, positive=labels[1])
    corpus = read_corpus(tmp_path, positive=labels[1], labelled=False)
    assert {(utterance.split, utterance.speaker, utterance.positive) for utterance in corpus.utterances} == {
        (split, "", positive) for split in ("train", "dev", "test") for positive in (False, True)
    }


def test_all_recordings_are_found_and_skipped_files_are_named(tmp_path):
    create_empty_files(tmp_path, "ann/sober/1.wav", "ann/drunk/plan.txt")
    soundfile.write(tmp_path / "ann/drunk/no suffix", np.zeros(160), 16000, format="WAV")
    corpus = read_corpus(tmp_path)
    assert [utterance.id for utterance in corpus.utterances] == ["ann/drunk/no suffix", "ann/sober/1.wav"]
    assert "plan.txt" in corpus.notes[0]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such names")
def test_names_that_are_not_utf8_give_valid_text(tmp_path):
    [utterance] = read_corpus(create_empty_files(tmp_path, os.fsdecode(b"j\xfcrgen/sober/caf\xe9.wav"))).utterances
    assert (utterance.speaker.encode(), utterance.id.isascii(), utterance.path.exists()) == (
        rb"j\udcfcrgen",
        True,
        True,
    )
