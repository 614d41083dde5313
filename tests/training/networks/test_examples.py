"""Test windowing, epoch planning and trait encoding."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sobervoice.errors import NotApplicableError
from sobervoice.models.traits import TraitEncoder
from sobervoice.training.networks.examples import Examples, plan_epoch
from sobervoice.training.networks.settings import LoopSettings
from sobervoice.training.networks.store import SignalStore
from sobervoice.training.networks.windows import list_sliding_windows, pool_window_scores, select_window_s


@given(st.lists(st.integers(1, 3000), min_size=1, max_size=5))
def test_windows_cover_each_clip_and_overlap_by_an_eighth(lengths):
    clips, starts = list_sliding_windows(np.array(lengths), 800)
    for clip, length in enumerate(lengths):
        clip_starts = starts[clips == clip]
        assert (clip_starts[0], clip_starts[-1]) == (0, max(length - 800, 0))
        assert (np.diff(clip_starts)[:-1] == 700).all() and (
            (np.diff(clip_starts) > 0) & (np.diff(clip_starts) <= 700)
        ).all()


def test_window_scores_are_pooled_by_clip():
    scores, clips = np.array([1.0, 3, -2, -5, -7]), np.array([0, 0, 1, 2, 2])
    assert pool_window_scores(scores, clips, "max").tolist() == [3, -2, -5]
    assert pool_window_scores(scores, clips, "mean").tolist() == [2, -2, -6]


def test_the_window_duration_follows_the_clip_durations():
    alc_durations_s = np.random.default_rng(0).lognormal(np.log(5.9), 0.7, 500)
    assert [select_window_s(durations_s) for durations_s in (alc_durations_s, [3.1, 3.3, 3.4], [0.2])] == [8, 3.5, 1]


def test_a_short_clip_is_repeated(tmp_path):
    signals = [np.arange(2 * length, dtype=np.float16).reshape(length, 2) + length for length in (3, 20)]
    windows = SignalStore.write(tmp_path / "s", signals, 2).read_windows(np.array([1, 0]), np.array([9, 0]), 11)
    np.testing.assert_array_equal(windows, [signals[1][9:], np.resize(signals[0], (11, 2))])


def test_memory_does_not_grow_with_the_corpus(tmp_path):
    tracemalloc.start()
    store = SignalStore.write(tmp_path / "s", (np.ones((800, 40), np.float16) for _ in range(800)), 40)
    examples = Examples(store, 800, np.arange(800) % 2 == 0, np.ones(800), np.zeros((800, 0), np.float32))
    read_bytes = sum(batch[0].nbytes for batch in plan_epoch(examples, LoopSettings(batch_size=32), None, 0, 0))
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert read_bytes == store.path.stat().st_size > 8 * peak_bytes


@pytest.mark.parametrize(("clips", "shape"), [(32, (4, 8)), (480, (30, 16)), (3200, (100, 32))])
def test_an_epoch_costs_one_pass_through_the_corpus(clips, shape, tmp_path):
    store = SignalStore.write(tmp_path / "s", [np.zeros((8, 1), np.float16)] * clips, 1)
    examples = Examples(store, 8, np.arange(clips) % 2 == 0, np.ones(clips), np.ones((clips, 0)))
    assert plan_epoch(examples, LoopSettings(), None, 0, 0).clip_indices.shape == shape


@pytest.fixture
def epoch_planner(tmp_path):
    """A function that plans an epoch of 30 negative clips, the first of them four windows long, and 10 positive."""
    store = SignalStore.write(tmp_path / "s", [np.zeros((length, 1), np.float16) for length in [29] + [8] * 39], 1)
    labels = np.arange(40) >= 30

    def plan_test_epoch(augmented=None, epoch_index=0, weights=None, **settings):
        examples = Examples(store, 8, labels, np.ones(40) if weights is None else weights, np.ones((40, 1)))
        epoch = plan_epoch(
            examples, LoopSettings(batch_size=1000, min_batches=20, **settings), augmented, 0, epoch_index
        )
        return epoch, labels[epoch.clip_indices]

    return plan_test_epoch


@pytest.mark.parametrize("augmented", [None, "both", "minority"])
@pytest.mark.parametrize("balance", ["weights", "undersample"])
def test_the_classes_have_equal_total_weight(epoch_planner, balance, augmented):
    epoch, positive = epoch_planner(augmented, balance=balance)
    assert np.average(positive, weights=epoch.weights) == pytest.approx(0.5, abs=0.01)
    assert epoch.weights.mean() == pytest.approx(1, abs=0.01)


def test_a_clip_counts_by_its_weight_and_not_by_its_length(epoch_planner):
    epoch, _ = epoch_planner(weights=np.where(np.arange(40) == 2, 3.0, 1.0))
    totals = np.bincount(epoch.clip_indices.ravel(), epoch.weights.ravel())
    np.testing.assert_allclose(totals[:3] / totals[1], [1, 1, 3], rtol=0.01)
    epoch, positive = epoch_planner(balance="none")
    assert np.average(positive, weights=epoch.weights) == pytest.approx(0.25, abs=0.01)


def test_undersampling_keeps_the_same_clips_in_every_epoch(epoch_planner):
    first, second = (
        epoch_planner(epoch_index=epoch_index, balance="undersample")[0].clip_indices for epoch_index in (0, 1)
    )
    assert set(first.flat) == set(second.flat) and len(set(first.flat)) == 20
    assert not np.array_equal(first, second)


def test_only_the_configured_classes_are_augmented(epoch_planner):
    assert not epoch_planner()[0].augment_mask.any()
    epoch, positive = epoch_planner("minority")
    assert not epoch.augment_mask[~positive].any()
    assert epoch.augment_mask[positive].mean() == pytest.approx(2 / 3, abs=0.01)
    epoch, positive = epoch_planner("both")
    assert [epoch.augment_mask[mask].mean() for mask in (positive, ~positive)] == pytest.approx([0.5, 0.5], abs=0.03)


def test_traits_are_encoded_and_missing_ones_are_zeros():
    speakers = [{"sex": "f", "bmi": 20.0, "car": "a"}, {"sex": "m", "bmi": 30.0, "car": "a"}, {}]
    encoder = TraitEncoder.fit(["sex", "bmi", "car", "smoker"], speakers)
    assert encoder.encode({"sex": "M", "bmi": "35"}).tolist() == [1, 2, 0, 1]
    assert encoder.encode({"bmi": 3500}).tolist() == [1, 4, 0, 0]
    for unknown in ({}, {"sex": "x", "bmi": "tall"}, {"bmi": float("nan")}):
        assert encoder.encode(unknown).tolist() == [0, 0, 0, 0]
    with pytest.raises(NotApplicableError, match="smoker"):
        TraitEncoder.fit(["smoker"], speakers)
