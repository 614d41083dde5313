"""Majority voting over the utterances of a session, as in section 3.4 of the in-car paper."""

import numpy as np
import pandas as pd

from sobervoice.data.bootstrap import compute_uar
from sobervoice.io.digests import derive_seed

# Both values are the paper's.
MAX_VOTE_COUNT = 29
REPEAT_COUNT = 30

_COLUMNS = ["recipe", "condition", "votes", "repeat", "uar"]


def simulate_majority_votes(scores: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Return the session-level `uar` of `scores` for each `recipe`, `condition`, odd number of `votes` and `repeat`.

    The number of votes is limited by the median session size of each class. A shorter session votes with the largest
    odd number of utterances that it has. Every recipe and condition uses the same samples, which depend on `seed`.
    """
    test_scores = scores[scores["split"] == "test"]
    utterances = test_scores.drop_duplicates("utterance").sort_values("utterance")
    if utterances["positive"].nunique() < 2:
        return pd.DataFrame(columns=_COLUMNS)
    sessions = list(utterances.groupby(["speaker", "session", "positive"]).indices.values())
    positive = utterances["positive"].to_numpy(bool)[[session[0] for session in sessions]]
    sizes = np.array([len(session) for session in sessions])
    max_count = int(min(MAX_VOTE_COUNT, np.median(sizes[positive]), np.median(sizes[~positive])))
    vote_counts = np.arange(1, max_count + 1, 2)
    largest_odd_sizes = sizes - 1 + sizes % 2
    cast_counts = np.minimum(vote_counts, largest_odd_sizes[:, None])  # (session_count, len(vote_counts))

    rng = np.random.default_rng(derive_seed(seed, "votes"))
    sampled_indices = np.zeros((REPEAT_COUNT, len(sessions), max_count), int)
    for index, session in enumerate(sessions):
        permutations = rng.permuted(np.tile(session, (REPEAT_COUNT, 1)), axis=1)
        sampled_indices[:, index, : len(session)] = permutations[:, :max_count]

    repeats, votes = (grid.ravel() for grid in np.meshgrid(range(REPEAT_COUNT), vote_counts, indexing="ij"))
    frames = []
    for (recipe, condition), rows in test_scores.groupby(["recipe", "condition"], sort=False):
        predicted = rows.set_index("utterance")["score"].loc[utterances["utterance"]].to_numpy() > 0
        positive_votes = np.take_along_axis(predicted[sampled_indices].cumsum(axis=2), cast_counts[None] - 1, axis=2)
        session_uars = compute_uar(positive, (2 * positive_votes > cast_counts).swapaxes(1, 2)).ravel()
        frames.append(pd.DataFrame(dict(zip(_COLUMNS, (recipe, condition, votes, repeats, session_uars), strict=True))))
    return pd.concat(frames, ignore_index=True)
