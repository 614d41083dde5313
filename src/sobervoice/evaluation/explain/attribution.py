"""The share of the score's variance that each feature family explains, and its stability over folds."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from sobervoice.data.cabin.cabin import Cabin
from sobervoice.data.cabin.clip import Clip
from sobervoice.data.corpus.splits import build_partitions, reassign_folds
from sobervoice.data.corpus.utterance import Corpus, Utterance
from sobervoice.detection.detector import Detector
from sobervoice.errors import CorpusError
from sobervoice.evaluation.explain.probes import Attribution, Probe, Scorer, create_probe
from sobervoice.features.cached_audio import CachedAudio
from sobervoice.io.files import create_scratch_directory
from sobervoice.parallel import ComputeConfig
from sobervoice.training.detector import train_recipe
from sobervoice.training.extract import map_clips
from sobervoice.training.recipes import Recipe

_MIN_CLIPS_FOR_COVARIANCE = 3


@dataclass(frozen=True)
class Attributions:
    """The `scores` of utterances, indexed by ID, and their `contributions`, with one column per feature family."""

    scores: pd.Series[float]
    contributions: pd.DataFrame

    def select_utterances(self, utterances: Sequence[Utterance]) -> Self:
        """Return the rows of `utterances`."""
        mask = self.scores.index.isin([utterance.id for utterance in utterances])
        return type(self)(self.scores[mask], self.contributions[mask])

    def compute_shares(self, *, of_variance: bool = True) -> pd.Series[float]:
        """Return each family's percentage of the score's variance.

        If `of_variance` is false or there are under three rows, it is the percentage of the absolute contributions.
        """
        if of_variance and len(self.scores) >= _MIN_CLIPS_FOR_COVARIANCE:
            magnitudes = self.contributions.mul(self.scores - self.scores.mean(), axis=0).mean()
        else:
            magnitudes = self.contributions.abs().mean()
        shares: pd.Series[float] = 100 * magnitudes / magnitudes.abs().sum()
        return shares


def compute_attributions(
    probe: Probe, utterances: Sequence[Utterance], scorers: Mapping[str, Scorer], compute: ComputeConfig
) -> Attributions:
    """Apply `probe` to `utterances`, with `scorers` keyed by utterance ID. Utterances without a score are dropped."""
    apply_probe = partial(_apply_probe, probe, scorers)
    results = list(map_clips(apply_probe, list(map(Clip, utterances)), compute, "Attributing"))
    ids = [utterance.id for utterance in utterances]
    scores = pd.Series([result.score for result in results], ids, float).dropna()
    contributions = pd.DataFrame([result.contributions for result in results], ids)
    return Attributions(scores, contributions.loc[scores.index].fillna(0))


def train_fold_probes(
    recipe: Recipe, corpus: Corpus, folds: int | str, cabin: Cabin, compute: ComputeConfig
) -> Iterator[tuple[str, Probe]]:
    """Yield each fold's name and the probe of `recipe` trained without it, or nothing if `corpus` cannot be split."""
    try:
        fold_partitions = build_partitions(reassign_folds(corpus, folds))
    except CorpusError:
        return
    for partition in fold_partitions:
        with create_scratch_directory() as directory:
            backend, _ = train_recipe(recipe, corpus, partition, cabin, compute, directory)
        yield partition.name, create_probe(Detector(backend))


def group_by_fold(utterances: Sequence[Utterance], corpus: Corpus, folds: int | str) -> dict[str, list[Utterance]]:
    """Return `utterances` by fold name, where `corpus` is divided into `folds` speaker folds."""
    fold_by_id = {utterance.id: utterance.fold for utterance in reassign_folds(corpus, folds).utterances}
    groups = defaultdict(list)
    for utterance in utterances:
        groups[str(fold_by_id[utterance.id])].append(utterance)
    return groups


def compute_marker_correlations(
    scores: pd.Series[float], markers: pd.DataFrame, utterances: Sequence[Utterance]
) -> pd.Series[float]:
    """Return the within-speaker Pearson correlation of each column of `markers` with `scores`, over `utterances`."""
    speakers = pd.Series({utterance.id: utterance.speaker for utterance in utterances})
    table = markers.assign(score=scores).loc[speakers.index]
    centred = table - table.groupby(speakers).transform("mean")
    return centred.corr()["score"].drop("score")


def compute_rank_stability(fold_shares: pd.DataFrame) -> float:
    """Return the mean Spearman correlation over all pairs of columns of `fold_shares`."""
    correlations = fold_shares.corr("spearman").to_numpy()[np.triu_indices(fold_shares.shape[1], 1)]
    return float(pd.Series(correlations).mean())


def _apply_probe(probe: Probe, scorers: Mapping[str, Scorer], audio: CachedAudio) -> Attribution:
    return probe(audio, scorers[str(audio.traits["utterance"])])
