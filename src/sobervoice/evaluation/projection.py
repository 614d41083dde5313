"""Three-dimensional t-SNE embeddings of training and test clips, as in figures 1 and 2 of the networks paper."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from sobervoice.data.cabin.clip import Clip
from sobervoice.data.corpus.splits import build_partitions
from sobervoice.data.corpus.utterance import Corpus, Utterance
from sobervoice.features.cached_audio import CachedAudio
from sobervoice.features.logmel import LogMelFeatures
from sobervoice.io.digests import derive_seed
from sobervoice.parallel import ComputeConfig
from sobervoice.training.extract import map_clips

_MIN_CLIP_COUNT = 4  # The smallest count that gives a perplexity of 1.


def project_clips(corpus: Corpus, seed: int, compute: ComputeConfig, *, max_clips: int) -> dict[str, pd.DataFrame]:
    """Return `x`, `y`, `z` and `positive` of up to `max_clips` clips each, for `train` and `test` of the first fold."""
    partition = build_partitions(corpus)[0]
    return {
        split: _compute_embedding(sample_utterances(utterances, max_clips, seed), seed, compute)
        for split, utterances in (("train", partition.train), ("test", partition.test))
        if len(utterances) >= _MIN_CLIP_COUNT
    }


def sample_utterances(utterances: Sequence[Utterance], count: int, seed: int) -> list[Utterance]:
    """Return up to `count` of `utterances`, in a random order that depends only on `seed` and their IDs."""
    return sorted(utterances, key=lambda utterance: derive_seed(seed, utterance.id))[:count]


def _compute_embedding(utterances: Sequence[Utterance], seed: int, compute: ComputeConfig) -> pd.DataFrame:
    from sklearn.manifold import TSNE

    extract_log_mel = partial(CachedAudio.get_features, features=LogMelFeatures())
    features = np.array(list(map_clips(extract_log_mel, list(map(Clip, utterances)), compute, "Projecting")))
    tsne = TSNE(
        n_components=3,
        perplexity=min(30, (len(utterances) - 1) / 3),
        learning_rate=len(utterances) / 48,  # scikit-learn's "auto" without its floor, which disperses small sets.
        max_iter=500,
        init="random",
        random_state=seed % 2**32,
    )
    with threadpool_limits(1):
        points = pd.DataFrame(tsne.fit_transform(features), columns=["x", "y", "z"])
    return points.assign(positive=[bool(utterance.positive) for utterance in utterances])
