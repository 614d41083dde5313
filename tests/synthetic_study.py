"""Studies with random scores, for testing metrics and reports without audio."""

import numpy as np
import pandas as pd

from sobervoice.data.cabin.cabin import Cabin
from sobervoice.data.cabin.conditions import CONDITIONS, MEAN_SNR_DB
from sobervoice.data.corpus.utterance import Corpus
from sobervoice.detection.labels import LabelDefinition
from sobervoice.evaluation.study import Study


def generate_scores(recipes=("a", "b"), conditions=("clean", "city"), speaker_count=12, clip_count=10, seed=0):
    """Return `Study.scores` with one session per class and a bias for each speaker. Later recipes are more accurate."""
    rng = np.random.default_rng(seed)
    speaker, positive, clip = np.indices((speaker_count, 2, clip_count)).reshape(3, -1)
    bac = positive * rng.uniform(0.51, 1.6, speaker_count)[speaker]
    utterances = pd.DataFrame(
        {
            "utterance": [f"u{index:05}" for index in range(len(clip))],
            "speaker": [f"s{index}" for index in speaker],
            "session": [f"s{index}/{label}" for index, label in zip(speaker, positive, strict=True)],
            "split": "test",
            "fold": (speaker % 4 + 1).astype(str),
            "prompt": clip.astype(str),
            "positive": positive.astype(bool),
            "speech_s": 2.5,
            "bac_permille": bac,
            "sex": np.where(speaker % 2, "f", "m"),
            "style": np.where(clip % 2, "read", "spontaneous"),
        }
    )
    bias = rng.normal(0, 0.6, speaker_count)[speaker]
    frames = []
    for recipe_index, recipe in enumerate(recipes):
        for condition_index, condition in enumerate(conditions):
            separation = (1 + 0.5 * recipe_index) / (1 + 0.08 * condition_index)
            score = (positive - 0.5) * separation + bias + rng.normal(size=len(bias))
            estimate = np.maximum(0, 0.5 + 0.25 * score)
            frames.append(
                utterances.assign(
                    recipe=recipe,
                    condition=condition,
                    score=score,
                    verdict=np.select([score >= 1.3, score < -1], ["signs", "no_signs"], "cannot_tell"),
                    snr_db=rng.normal(MEAN_SNR_DB["paper"].get(CONDITIONS[condition].road, np.nan), 4, len(bias)),
                    bac_estimate=estimate,
                    bac_low=np.maximum(0, estimate - 0.7),
                    bac_high=estimate + 0.7,
                    score_enrol_0=score + bias,
                    score_enrol_2=score + bias / 2,
                    score_enrol_5=score,
                )
            )
    return pd.concat(frames, ignore_index=True)


def create_study(scores, *, state="intoxicated", is_alc=False, name="synthetic", utterances=(), **fields):
    """Return a `Study` of `scores`, with a synthetic evidence table and any other `fields`."""
    evidence = pd.DataFrame(
        [
            (recipe, condition, clips, 2.5 * clips, uar, uar - 1, uar / 2, 8.0, 4.0, 70 - 3 * clips)
            for index, ((recipe, condition), _) in enumerate(scores.groupby(["recipe", "condition"], sort=False))
            for clips in (1, 3, 5, 9)
            for uar in [62 + index / 4 + 5 * np.log(clips)]
        ],
        columns=[
            *("recipe", "condition", "clips", "speech_s", "uar", "vote_uar"),
            *("caught", "missed", "false_alarms", "undecided"),
        ],
    )
    return Study(
        Corpus(name, tuple(utterances), LabelDefinition.of_state(state), is_alc), Cabin(), 0, scores, evidence, **fields
    )
