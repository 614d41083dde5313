import numpy as np
import pandas as pd
import pytest
from scipy import stats

from sobervoice.evaluation.voting import simulate_majority_votes
from tests.synthetic_study import generate_scores


def test_votes_follow_the_hypergeometric_distribution():
    scores = generate_scores(["a"], ["clean"], speaker_count=100, clip_count=30)
    correct_mask = scores["prompt"].astype(int) < 18
    votes = simulate_majority_votes(
        scores.assign(score=np.where(correct_mask == scores["positive"], 1.0, -1.0)), seed=0
    )
    mean = votes.groupby("votes")["uar"].mean()
    assert list(mean.index) == list(range(1, 30, 2))
    assert votes["repeat"].nunique() == 30
    assert list(mean) == pytest.approx(100 * stats.hypergeom.sf(mean.index // 2, 30, 18, mean.index), abs=2)


def test_vote_counts_are_limited_by_session_size_and_short_sessions_are_included():
    scores = generate_scores(["a"], ["clean"], speaker_count=4, clip_count=8)
    short_session_mask = scores["session"] == "s0/1"
    scores["score"] = np.where(scores["positive"] & ~short_session_mask, 1.0, -1.0)
    votes = simulate_majority_votes(scores[~short_session_mask | scores["prompt"].isin(["0", "1"])], seed=0)
    assert set(votes["votes"]) == {1, 3, 5, 7}
    assert set(votes["uar"]) == {87.5}


def test_recipes_share_samples_regardless_of_row_order():
    scores = generate_scores(["a"], ["clean"])
    shuffled = scores.assign(recipe="shuffled").sample(frac=1, random_state=0)
    votes = simulate_majority_votes(pd.concat([scores, shuffled]), seed=0)
    assert np.array_equal(*(rows["uar"] for _, rows in votes.groupby("recipe")))
    assert not simulate_majority_votes(scores, seed=1).equals(simulate_majority_votes(scores, seed=0))


def test_one_class_gives_no_votes():
    assert simulate_majority_votes(generate_scores().query("positive"), seed=0).empty
