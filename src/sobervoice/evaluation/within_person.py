"""Within-speaker analyses: the change in each marker, and the scores over time."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from sobervoice.data.cabin.clip import Clip
from sobervoice.data.corpus.utterance import Corpus, Utterance
from sobervoice.evaluation.enrolment import is_baseline
from sobervoice.evaluation.sorting import get_natural_sort_key
from sobervoice.features.cached_audio import CachedAudio
from sobervoice.features.markers import SEGMENT_MARKERS, MarkerFeatures
from sobervoice.io.digests import hash_values
from sobervoice.parallel import ComputeConfig
from sobervoice.training.extract import map_clips

_MAX_CLIPS_PER_CLASS = 20  # Per speaker; more clips barely change the mean.


def compute_marker_means(corpus: Corpus, speakers: Collection[str], compute: ComputeConfig) -> pd.DataFrame:
    """Return the `baseline` and `positive` mean of each `marker` and `speaker`, on clean audio.

    Only those of `speakers` who have both baseline and positive utterances in `corpus` are included.
    """
    groups: dict[tuple[str, bool], list[Utterance]] = defaultdict(list)
    # Sorting by prompt gives both classes the same prompts.
    for utterance in sorted(
        corpus.utterances, key=lambda utterance: (hash_values(utterance.prompt), hash_values(utterance.id))
    ):
        is_eligible = utterance.speaker in speakers and utterance.split != "control"
        if is_eligible and (utterance.positive or is_baseline(utterance)):
            groups[utterance.speaker, bool(utterance.positive)].append(utterance)
    selected = [
        utterance
        for (speaker, positive), utterances in groups.items()
        if (speaker, not positive) in groups
        for utterance in utterances[:_MAX_CLIPS_PER_CLASS]
    ]
    keys: dict[str, Any] = {
        "speaker": [utterance.speaker for utterance in selected],
        "positive": [utterance.positive for utterance in selected],
    }
    values = measure_markers(selected, compute).assign(**keys).melt(list(keys), var_name="marker")
    means = values.groupby(["marker", *keys], sort=False)["value"].mean().unstack(sort=False)
    return means.reindex(columns=[False, True]).set_axis(["baseline", "positive"], axis=1).dropna().reset_index()


def measure_markers(utterances: Sequence[Utterance], compute: ComputeConfig) -> pd.DataFrame:
    """Return the markers of `utterances`, indexed by ID, with NaN where a marker could not be measured."""
    markers = MarkerFeatures(SEGMENT_MARKERS)
    measure = partial(CachedAudio.get_features, features=markers)
    rows = list(map_clips(measure, list(map(Clip, utterances)), compute, "Measuring markers"))
    values = np.reshape(rows, (-1, len(markers.names)))
    table = pd.DataFrame(values, [utterance.id for utterance in utterances], list(markers.names), float)
    table = table.where(table["speech_s"] > 0).drop(columns="speech_s")
    # Zero is a valid value for the pause markers, and means "not measured" for the others.
    return table.replace({name: {0.0: np.nan} for name in table if "pause" not in str(name)})


def compute_time_course(corpus: Corpus, scores: pd.DataFrame) -> pd.DataFrame:
    """Return the means of `scores` for each `recipe`, `speaker` and `occasion`, which counts from 1.

    An occasion is a session or, for utterances without one, a time. `time` is in hours since the speaker's first
    recording if `corpus` has timestamps, and otherwise the corpus's own value.
    """
    utterances = pd.DataFrame(
        [
            (utterance.id, utterance.speaker, utterance.session or "", utterance.time, utterance.bac_permille)
            for utterance in corpus.utterances
        ],
        columns=["utterance", "speaker", "session", "time", "bac_permille"],
    )
    utterances["time"] = _convert_to_elapsed_hours(utterances["time"], utterances["speaker"])
    names = utterances["session"] + "/" + utterances["utterance"]
    utterances["name_rank"] = names.map(get_natural_sort_key).rank(method="first")
    utterances["sessionless_time"] = utterances["time"].where(utterances["session"] == "")
    merged = scores[["recipe", "utterance", "positive", "score", "bac_estimate"]].merge(utterances, on="utterance")
    keys = ["recipe", "speaker", "session", "sessionless_time", "bac_permille", "positive"]
    means = merged.groupby(keys, dropna=False)[["time", "name_rank", "score", "bac_estimate"]].mean().reset_index()
    means = means.sort_values(["recipe", "speaker", "time", "name_rank"], ignore_index=True)
    means["occasion"] = means.groupby(["recipe", "speaker"]).cumcount() + 1
    return means.drop(columns=["sessionless_time", "name_rank"])


def _convert_to_elapsed_hours(times: pd.Series[Any], speakers: pd.Series[str]) -> pd.Series[float]:
    """Convert timestamps to hours since each speaker's first, and keep numeric times unchanged."""
    timestamp_mask = times.map(lambda time: isinstance(time, datetime) and not pd.isna(time))
    timestamps = pd.to_datetime(times.where(timestamp_mask))
    elapsed = timestamps - timestamps.groupby(speakers).transform("min")
    hours: pd.Series[float] = elapsed.dt.total_seconds() / 3600
    return hours.where(timestamp_mask, pd.to_numeric(times.mask(timestamp_mask).astype(object), errors="coerce"))
