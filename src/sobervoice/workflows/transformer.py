"""The feature sets as a scikit-learn transformer."""

import os
from collections.abc import Iterable
from functools import partial
from operator import methodcaller
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin

from sobervoice.audio.loading import load_audio
from sobervoice.audio.samples import Samples
from sobervoice.data.cabin.clip import Clip
from sobervoice.data.corpus.utterance import Utterance
from sobervoice.errors import SobervoiceError
from sobervoice.features.cached_audio import CachedAudio, FeatureSet
from sobervoice.features.sets import create_feature_set
from sobervoice.parallel import ComputeConfig, map_ordered
from sobervoice.training.extract import map_clips


class FeatureTransformer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A stateless transformer from recordings to rows of features, for the first step of a scikit-learn pipeline.

    Its input `X` is a sequence, or a one-column table, of paths, a corpus's utterances, or arrays of samples.

    Args:
        features: The feature set: is11, logmel, markers, prosody, embedding, encoder or light.
        sample_rate: The sample rate of arrays, in Hz.
        jobs: The number of processes; None for one per core.
        cache: Whether to cache the features of files on disk, so that cross-validation extracts them once.

    Examples:
        >>> noise = np.random.default_rng(0).normal(0, 0.1, (3, 16_000))
        >>> FeatureTransformer("logmel", sample_rate=16_000).fit_transform(noise).shape
        (3, 80)
    """

    def __init__(
        self, features: str = "light", *, sample_rate: float | None = None, jobs: int | None = 1, cache: bool = True
    ) -> None:
        self.features, self.sample_rate, self.jobs, self.cache = features, sample_rate, jobs, cache

    def fit(self, X: Iterable[Any], y: object = None) -> Self:  # noqa: N803
        """Validate `features`, and return the transformer. `X` and `y` are ignored."""
        create_feature_set(self.features)
        return self

    def transform(self, X: Iterable[Any]) -> Samples:  # noqa: N803
        """Return the features of the recordings in `X`, as float32 of shape (recording_count, feature_count)."""
        feature_set, compute = create_feature_set(self.features), ComputeConfig(self.jobs, cache=self.cache)
        recordings = _list_recordings(X)
        if all(isinstance(recording, str | os.PathLike | Utterance) for recording in recordings):
            clips = list(map(_build_clip, recordings))
            rows = map_clips(methodcaller("get_features", feature_set), clips, compute, "Measuring")
        else:
            extract_row = partial(_extract_row, feature_set, self.sample_rate)
            rows = map_ordered(extract_row, recordings, compute, "Measuring")
        return np.array(list(rows), np.float32).reshape(len(recordings), len(feature_set.names))

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """Return the name of each output column. `input_features` is ignored."""
        return np.array(create_feature_set(self.features).names, object)

    def __sklearn_tags__(self) -> Any:
        """Declare that the transformer needs no fitting, and accepts one-dimensional input and strings."""
        tags = super().__sklearn_tags__()
        tags.requires_fit, tags.input_tags.string, tags.input_tags.one_d_array = False, True, True
        return tags


def _list_recordings(table: Any) -> list[Any]:
    if isinstance(table, str | os.PathLike):
        raise SobervoiceError(f"X is the single path {table}; give a list of recordings.")
    if getattr(table, "ndim", 1) == 2:
        cells = np.asarray(table)
        return list(cells[:, 0] if cells.shape[1] == 1 else cells)
    return list(table)


def _build_clip(recording: str | os.PathLike[str] | Utterance) -> Clip:
    if isinstance(recording, Utterance):
        return Clip(recording)
    return Clip(Utterance(str(recording), Path(recording).absolute(), speaker=""))


def _extract_row(feature_set: FeatureSet, sample_rate: float | None, recording: Any) -> Samples:
    return CachedAudio.from_samples(load_audio(recording, sample_rate)).get_features(feature_set)
