"""Splits are inferred from the names of directories, manifests and shards."""

import pytest

from sobervoice.data.corpus.read import read_corpus
from sobervoice.errors import CorpusError
from tests.corpus_files import write_constant_audio, write_kaldi_directory, write_lines


def write_lhotse_cuts(directory, speakers):
    cuts = []
    for speaker in speakers:
        path = write_constant_audio(directory.parent / f"wav/{speaker}.wav", 0.5)
        recording = {"sources": [{"type": "file", "channels": [0], "source": str(path)}], "duration": 1}
        supervision = {"id": speaker, "start": 0, "duration": 1, "speaker": speaker, "custom": {"label": "sober"}}
        cuts.append({"start": 0, "recording": recording, "supervisions": [supervision]})
    write_lines(directory.with_name(f"cuts_{directory.name}.jsonl"), cuts)


def write_tree(directory, speakers):
    for speaker in speakers:
        write_constant_audio(directory / f"{speaker}/sober/1.wav", 0.5)


def write_audio_directory(directory, speakers):
    write_tree(directory, speakers)
    rows = [f"{speaker}/sober/1.wav,{speaker},sober" for speaker in speakers]
    write_lines(directory / "metadata.csv", ["file_name,speaker,label", *rows])


WRITERS = [write_kaldi_directory, write_lhotse_cuts, write_tree, write_audio_directory]
EXPECTED_SPLITS = [("a", "train"), ("b", "dev"), ("c", "test")]


def read_subsets(root, write_subset, subsets):
    for name, speakers in subsets.items():
        write_subset(root / name, speakers)
    return read_corpus(root)


def list_splits(corpus):
    return sorted((utterance.speaker, utterance.split) for utterance in corpus.utterances)


@pytest.mark.parametrize("write_subset", WRITERS)
@pytest.mark.parametrize(
    "names",
    [
        "tr_no_dev dev eval1",
        "train_nodev train_dev test",
        "tr05_real dt05_real et05_real",
        "train_si284 test_dev93 test_eval92",
        "train-clean-100 dev-clean test-other",
        "trainset validation testset",
    ],
)
def test_recipe_names_give_their_splits(tmp_path, write_subset, names):
    corpus = read_subsets(tmp_path, write_subset, dict(zip(names.split(), "abc", strict=True)))
    assert list_splits(corpus) == EXPECTED_SPLITS


@pytest.mark.parametrize("write_subset", [write_kaldi_directory, write_lhotse_cuts])
@pytest.mark.parametrize(
    "subsets",
    [
        {"train": "ab", "train_nodev": "a", "train_dev": "b", "test": "c"},
        {"train": "abc", "tr_no_dev": "a", "dev": "b", "eval1": "c"},
        {"train": "abc", "train_dev": "b", "train_test": "c"},
        {"train": "ab", "train_tr90": "a", "train_cv10": "b", "test": "c"},
        {"train": "a", "dev": "b", "train_dev": "ab", "test": "c", "all": "abc"},
        {"tr": "a", "cv": "b", "tt": "c"},
        {"test-study_train": "a", "test-study_dev": "b", "test-study_test": "c"},
    ],
)
def test_overlapping_subsets_list_each_utterance_once(tmp_path, write_subset, subsets):
    assert list_splits(read_subsets(tmp_path, write_subset, subsets)) == EXPECTED_SPLITS


@pytest.mark.parametrize("write_subset", WRITERS)
@pytest.mark.parametrize("name", ["train_dev", "dev_test", "trainval", "holdout"])
def test_ambiguous_name_is_refused(tmp_path, write_subset, name):
    with pytest.raises(CorpusError, match=rf"{name}.* is ambiguous between the splits"):
        read_subsets(tmp_path, write_subset, {"train": "a", name: "b", "test": "c"})


@pytest.mark.parametrize("write_subset", [write_kaldi_directory, write_audio_directory])
def test_skipped_directory_is_named(tmp_path, write_subset):
    corpus = read_subsets(tmp_path, write_subset, {"train": "a", "rt03": "b"})
    assert list_splits(corpus) == [("a", "train")]
    assert any("give no split: rt03" in note for note in corpus.notes)


def test_partial_overlap_remains_a_leak(tmp_path):
    corpus = read_subsets(tmp_path, write_kaldi_directory, {"train": "ab", "test": "bc", "train_sp": "d"})
    assert list_splits(corpus) == [("a", "train"), ("b", "test"), ("b", "train"), ("c", "test")]
    assert any("augmented copies" in note and "train_sp" in note for note in corpus.notes)


def test_speaker_ids_are_not_split_names(tmp_path):
    for speaker in ("tr01", "et02"):
        write_constant_audio(tmp_path / speaker / "sober/1.wav", 0.5)
    assert list_splits(read_corpus(tmp_path)) == [("et02", None), ("tr01", None)]
