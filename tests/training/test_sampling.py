"""Test the choice of training clips, and the loading of recipes."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from sobervoice.data.cabin.cabin import Cabin
from sobervoice.data.corpus.splits import build_training_partition
from sobervoice.data.corpus.utterance import Corpus, Utterance
from sobervoice.errors import SobervoiceError
from sobervoice.evaluation.enrolment import choose_enrolment
from sobervoice.training.recipes import TrainingConfig, list_built_in_recipes, load_recipe
from sobervoice.training.sampling import build_training_set


def build_corpus(sessions, speaker_count=12):
    """Return a corpus in which every speaker has `sessions`, which maps a name to its label and its prompts."""
    utterances = [
        Utterance(f"{speaker}/{name}/{index}", Path(), str(speaker), positive, f"{speaker}{name}", prompt=prompt)
        for speaker in range(speaker_count)
        for name, (positive, prompts) in sessions.items()
        for index, prompt in enumerate(prompts)
    ]
    return Corpus("invented", tuple(utterances))


def sample_training_set(sessions, **settings):
    return build_training_set(TrainingConfig(**settings), build_training_partition(build_corpus(sessions)), Cabin())


UNMATCHED = {"sober": (False, "aaabcd"), "drunk": (True, "ab")}


def test_one_copy_uses_each_utterance_once_and_each_condition_equally():
    training_set, _ = sample_training_set(UNMATCHED, conditions="road")
    assert len({clip.utterance for clip in training_set.clips}) == len(training_set.clips) == 96
    counts = Counter((clip.condition, clip.utterance.positive) for clip in training_set.clips)
    assert sorted(counts.values()) == [6] * 4 + [18] * 4
    assert training_set.weights[training_set.labels].sum() == pytest.approx(48)


def test_a_large_corpus_gets_fewer_copies_and_an_epoch_gets_new_noise():
    training_set, _ = sample_training_set(UNMATCHED, conditions="road", copies=16, max_clips=200)
    assert len({(clip.utterance, clip.condition) for clip in training_set.clips}) == len(training_set.clips) == 192
    next_epoch_clips = training_set.draw_epoch_clips(1)
    assert [clip.utterance for clip in next_epoch_clips] == [clip.utterance for clip in training_set.clips]
    assert not {clip.mix for clip in next_epoch_clips if clip.mix} & {clip.mix for clip in training_set.clips}


def test_groups_share_no_car():
    training_set, _ = sample_training_set(UNMATCHED, conditions="road", copies=4)
    cars = {
        (clip.mix.noise.source.key, group)
        for clip, group in zip(training_set.clips, training_set.groups, strict=True)
        if clip.mix
    }
    assert len(cars) == len(dict(cars)) > 30


def test_with_balanced_prompts_the_text_is_independent_of_the_label():
    training_set, notes = sample_training_set(UNMATCHED, balance_prompts=True)
    prompts = np.array([clip.utterance.prompt for clip in training_set.clips])
    assert set(prompts) == {"a", "b"}
    for prompt in "ab":
        assert (training_set.weights * np.where(training_set.labels, 1, -1))[prompts == prompt].sum() == pytest.approx(
            0, abs=1e-9
        )
    assert "left out" in notes[0]


def test_prompts_that_cannot_be_matched_are_reported():
    training_set, notes = sample_training_set({"sober": (False, "ab"), "drunk": (True, "cd")}, balance_prompts=True)
    assert len(training_set.clips) == 48
    assert "give the label away" in notes[0]


@pytest.mark.parametrize("second_day", [False, True])
def test_enrolment_clips_are_baseline_and_never_scored(second_day):
    corpus = build_corpus(UNMATCHED | ({"again": (False, "abc")} if second_day else {}))
    enrolment = choose_enrolment(corpus, corpus.utterances, 3, seed=0)
    enrolled = {utterance for clips in enrolment.baselines.values() for utterance in clips}
    assert len(enrolled) == 36
    assert not any(utterance.positive for utterance in enrolled)
    assert set(enrolment.scored) == set(corpus.utterances) - enrolled
    same_session = bool(
        {utterance.session for utterance in enrolled} & {utterance.session for utterance in enrolment.scored}
    )
    assert same_session == (not second_day) == any("Optimistic" in note for note in enrolment.notes)


@pytest.mark.parametrize("name", list_built_in_recipes())
def test_every_built_in_recipe_loads(name):
    assert load_recipe(name).description


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[model]\nkind = "svm"\ncomplexty = 1', "model.complexty"),
        ('[model]\nkind = "forest"', "choose from: svm, ridge"),
        ('[model]\nkind = "svm"\n[thresholds]\nmisses = 10', "thresholds.misses"),
        ("[model", "not TOML"),
    ],
)
def test_an_invalid_recipe_gives_the_cause(tmp_path, text, cause):
    (tmp_path / "mine.toml").write_text(text, encoding="utf-8-sig")
    with pytest.raises(SobervoiceError, match=cause):
        load_recipe(tmp_path / "mine.toml")
