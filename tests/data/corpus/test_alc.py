"""The ALC reader, on synthetic copies in every layout."""

import os
import shutil
from collections import Counter
from functools import cache, partial

import numpy as np
import pytest

from benchmarks.synthetic_alc import LAYOUTS, SOBER_ITEM_BY_SHORT_ITEM, write_alc
from sobervoice.data.corpus.alc.names import UtteranceId
from sobervoice.data.corpus.leaks import validate_no_leaks
from sobervoice.data.corpus.read import read_corpus
from sobervoice.data.corpus.splits import build_partitions
from sobervoice.errors import CorpusError, SobervoiceError
from sobervoice.features.cached_audio import CachedAudio
from sobervoice.parallel import ComputeConfig


class NoiseVoice:
    """A stand-in for the synthetic voice that returns a few distinct samples, for tests that read only metadata."""

    def __init__(self, speaker, is_female, bac_permille, rate_hz, seed):
        self._rng = np.random.default_rng([speaker, seed])

    def synthesize(self, duration_s):
        return self._rng.integers(-3000, 3000, 160, dtype=np.int16)


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    """The root directory and the expected utterances of a copy in each layout."""
    roots = {layout: tmp_path_factory.mktemp(layout) for layout in LAYOUTS}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("benchmarks.synthetic_alc.SyntheticVoice", NoiseVoice)
        return {
            layout: (root, write_alc(root, layout, far=layout == "bas", rate_hz=16_000))
            for layout, root in roots.items()
        }


@pytest.fixture(scope="module")
def original(copies):
    return copies["bas"]


@pytest.fixture
def copy_without(original, tmp_path):
    def copy(*patterns):
        return shutil.copytree(
            original[0], tmp_path / "copy", ignore=shutil.ignore_patterns(*patterns), copy_function=os.link
        )

    return copy


def list_actual_rows(corpus):
    return [
        (row.id, row.path.stem.lower(), row.speaker, row.split, row.bac_permille, row.positive)
        for row in corpus.utterances
    ]


def list_expected_rows(written):
    return [(entry.id, entry.stem, entry.speaker, entry.split, entry.bac_permille, entry.positive) for entry in written]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_utterances_labels_and_splits(copies, layout):
    root, written = copies[layout]
    corpus = read_corpus(root)
    assert list_actual_rows(corpus) == list_expected_rows(written)
    assert (corpus.is_alc, corpus.state) == (True, "intoxicated")
    assert not any("_bndl" in str(utterance.path) for utterance in corpus.utterances)
    assert corpus.utterances[0].traits == {
        "sex": "f",
        "age": 63,
        "bmi": pytest.approx(72 / 1.90**2),
        "drinking_habit": "light",
        "smoker": "yes",
        "mood_day": "f8",
        "mood_test": "r4",
        "weather": "sun",
        "car": "car_a",
        "region": "by",
        "style": "read",
        "drinking": "yes",
    }


def test_only_train_and_dev_are_trained_on(original):
    corpus = read_corpus(original[0])
    validate_no_leaks(corpus, ComputeConfig(1))
    [partition] = build_partitions(corpus)
    assert Counter(utterance.split for utterance in partition.train) == {"train": 60, "dev": 30}
    assert {utterance.split for utterance in partition.test} == {"test"}
    assert {utterance.split for utterance in corpus.utterances} >= {"enrol", "control", "unlisted"}


def test_limit_is_strict_and_drinking_is_a_separate_label(original):
    read_cached = cache(partial(read_corpus, original[0]))

    def get_labels_at_the_limit(**options):
        return {row.positive for row in read_cached(**options).utterances if row.bac_permille == 0.5}

    assert get_labels_at_the_limit() == {False}
    assert get_labels_at_the_limit(limit_permille=0.49) == get_labels_at_the_limit(positive="drinking") == {True}
    assert read_cached(positive="drinking").state == "drinking"
    high = read_cached(limit_permille=1.0)
    for source in (original[0], read_cached()):
        assert read_corpus(source, inherit=high.definition).utterances == high.utterances
    assert all(utterance.positive == (utterance.bac_permille > 1) for utterance in high.utterances)
    with pytest.raises(CorpusError, match="--positive drinking"):
        read_corpus(original[0], positive="sad")


def test_far_microphone_uses_the_headset_labels_and_takes(original, copy_without):
    corpus = read_corpus(copy_without("TABLE"), microphone="far")
    assert list_actual_rows(corpus) == [
        (row[0], row[1].replace("h", "m"), *row[2:]) for row in list_expected_rows(original[1])
    ]
    with pytest.raises(SobervoiceError, match="headset, far"):
        read_corpus(original[0], microphone="lapel")


@pytest.mark.parametrize("omitted", [("TABLE", "*.par"), ("EMU",)], ids=["annotations", "tables"])
def test_without_lists_takes_are_selected_and_studies_cross_validate(original, copy_without, omitted):
    corpus = read_corpus(copy_without("DOC", *omitted))
    assert list_actual_rows(corpus) == [
        (*row[:3], row[3] if row[3] == "control" else None, *row[4:]) for row in list_expected_rows(original[1])
    ]
    assert len(build_partitions(corpus)) == 4
    assert "cross-validate" in " ".join(corpus.notes)


def test_lists_alone_label_the_listed_sessions(original, copy_without):
    root = copy_without("TABLE", "EMU")
    corpus = read_corpus(root)
    kept = [entry for entry in original[1] if not (entry.split == "unlisted" and entry.drinking)]
    assert [(row.id, row.positive) for row in corpus.utterances] == [(entry.id, entry.positive) for entry in kept]
    assert "Left out: no blood alcohol is known for drinking sessions 3014" in " ".join(corpus.notes)
    with pytest.raises(CorpusError, match="no blood alcohol"):
        read_corpus(root, limit_permille=0.8)


def test_notes_list_what_is_missing_and_damaged(copy_without):
    root = copy_without("0061006001*", "TABLE", "*_m_*")
    annotation = next(root.rglob("0071007001_h_00_annot.json"))
    annotation.unlink()  # It is a hard link to the original.
    annotation.write_text("{")
    notes = " ".join(read_corpus(root).notes)
    for part in ("9 of 162 speakers", "44 of 4,860 drinking", "59 of 5,400 train", "SESSEXT.TBL"):
        assert part in notes
    assert "1 missing recordings: 0061006001" in notes
    assert "Unreadable and ignored: 0071007001_h_00_annot.json" in notes
    assert "traits: bmi, smoker, car" in notes
    with pytest.raises(CorpusError, match="no recordings from the far"):
        read_corpus(root, microphone="far")


def test_a_prompt_has_one_name_and_style_in_both_item_sets():
    sober = {item: UtteranceId(f"0062006{item:03}") for item in range(1, 61)}
    for digit in "1356":
        for item, match in SOBER_ITEM_BY_SHORT_ITEM.items():
            name = UtteranceId(f"006{digit}006{item:03}")
            same = [other for other in sober if sober[other].prompt == name.prompt]
            assert same == ([match] if match else [])
            assert name.style == (sober[match].style if match else "read")
    assert Counter(name.style for name in sober.values()) == {"spontaneous": 10, "command": 19, "read": 31}


def test_synthetic_audio_is_detected_as_speech(tmp_path):
    write_alc(tmp_path, speakers=(1, 0, 1), extras=False)
    speech_s = [
        CachedAudio.from_samples(utterance.load()).analysis.speech_s for utterance in read_corpus(tmp_path).utterances
    ]
    assert np.mean(np.array(speech_s) > 0.5) >= 0.9
