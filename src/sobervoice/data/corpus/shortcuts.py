"""Measure how well properties other than the voice, such as duration and level, predict the label."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.naive_bayes import CategoricalNB
from sklearn.tree import DecisionTreeClassifier

from sobervoice.data.bootstrap import SpeakerBootstrap, compute_confidence_interval
from sobervoice.data.corpus.signal_statistics import SignalStatistics
from sobervoice.data.corpus.utterance import Utterance

_MIN_WARNING_UAR = 58.0  # In a large corpus, a smaller gain is significant but too small to matter.
_WARNING_Z_SCORE = 2.5  # Five properties are tested, so the bound is stricter than for one.


@dataclass(frozen=True)
class Shortcut:
    """One property's UAR in percent, cross-validated by speaker, and whether it is high enough for a warning."""

    name: str
    uar: float
    gives_label_away: bool  # The field names are keys in run.json.


def find_shortcuts(
    recordings: Mapping[Utterance, SignalStatistics], fold_by_speaker: Mapping[str, str]
) -> list[Shortcut]:
    """Return the cross-validated UAR of each property of `recordings`, which must all be labelled.

    The list is empty if holding out any fold of `fold_by_speaker` leaves only one class.
    """
    positive = np.array([bool(utterance.positive) for utterance in recordings])
    folds = np.array([fold_by_speaker[utterance.speaker] for utterance in recordings])
    if not len(folds) or any(len(set(positive[folds != fold])) < 2 for fold in set(folds)):
        return []
    speakers = [utterance.speaker for utterance in recordings]
    bootstrap = SpeakerBootstrap(speakers)
    statistics = list(recordings.values())
    categorical_values = {
        "prompt": _encode_categories([utterance.prompt or "" for utterance in recordings]),
        "sample rate": _encode_categories([row.sample_rate_hz for row in statistics]),
    }
    # Without rounding, the last digits of a level-normalized corpus could predict the label.
    continuous_values = {
        "duration": np.round([row.duration_s for row in statistics], 2),
        "level": np.round([row.level_db for row in statistics]),
        "background noise": np.round([row.background_db for row in statistics]),
    }
    chance_uar_std = 25 * np.sqrt(1 / positive.sum() + 1 / (~positive).sum())
    warning_uar = max(_MIN_WARNING_UAR, 50 + _WARNING_Z_SCORE * float(chance_uar_std))
    shortcuts = []
    for name, values in (categorical_values | continuous_values).items():
        if name in continuous_values:
            model = DecisionTreeClassifier(max_depth=2, min_weight_fraction_leaf=0.15, class_weight="balanced")
        elif values.any():
            model = CategoricalNB(alpha=1e-3, fit_prior=False, min_categories=values.max() + 1)
        else:
            continue
        predicted = np.zeros_like(positive)
        for fold in set(folds):
            test_mask = folds == fold
            predicted[test_mask] = model.fit(values[~test_mask, None], positive[~test_mask]).predict(
                values[test_mask, None]
            )
        estimate, lower_bound, _ = compute_confidence_interval(bootstrap.resample_uar(speakers, positive, predicted))
        shortcuts.append(Shortcut(name, round(estimate, 1), estimate >= warning_uar and lower_bound > 50))
    return shortcuts


def _encode_categories(values: list[Any]) -> NDArray[np.intp]:
    return np.unique(values, return_inverse=True)[1]
