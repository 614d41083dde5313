"""Accuracy of evidence accumulated over several clips of a session, compared with a majority vote."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sobervoice.evaluation.scoring import SpeakerScores
from sobervoice.evaluation.voting import REPEAT_COUNT
from sobervoice.training.detector import compute_rates_percent

_CLIP_COUNTS = (1, 3, 5, 7, 11, 15, 21, 29)
_SESSION_SIZE_QUANTILE = 0.2  # At least 80 % of the sessions reach the largest clip count.
_KEY_COLUMNS = ["recipe", "condition", "clips"]
_VALUE_COLUMNS = ["speech_s", "uar", "vote_uar", "caught", "missed", "false_alarms", "undecided"]


def compute_accumulation_table(speakers: Sequence[SpeakerScores], seed: int) -> pd.DataFrame:
    """Return `Study.evidence` for the `speakers` of one recipe, with clips sampled using `seed`.

    Every clip count is measured on the same sessions: those with enough clips for the largest count.
    """
    sessions_by_speaker = [_group_test_sessions(speaker.rows) for speaker in speakers]
    session_sizes = [len(session) for sessions in sessions_by_speaker for session in sessions]
    max_clip_count = np.quantile(session_sizes, _SESSION_SIZE_QUANTILE, method="lower")
    clip_counts = [count for count in _CLIP_COUNTS if count <= max_clip_count]
    readings = pd.concat(
        frame
        for speaker, sessions in zip(speakers, sessions_by_speaker, strict=True)
        for frame in _sample_readings(speaker, sessions, clip_counts, seed)
    )
    rows = [
        dict(zip(_KEY_COLUMNS, keys, strict=True)) | _summarize_readings(group)
        for keys, group in readings.groupby(_KEY_COLUMNS, sort=False)
    ]
    condition_rank = {name: rank for rank, name in enumerate(speakers[0].rows["condition"].unique())}
    table = pd.DataFrame(rows, columns=[*_KEY_COLUMNS, *_VALUE_COLUMNS])
    return table.sort_values("condition", key=lambda names: names.map(condition_rank), kind="stable", ignore_index=True)


def _group_test_sessions(rows: pd.DataFrame) -> list[NDArray[np.intp]]:
    """Return the row indices of each test session in each condition."""
    groups = rows.groupby(["split", "condition", "session", "positive"]).indices.values()
    return [np.asarray(indices) for indices in groups if rows["split"].iloc[indices[0]] == "test"]


def _sample_readings(
    speaker: SpeakerScores, sessions: Sequence[NDArray[np.intp]], clip_counts: Sequence[int], seed: int
) -> Iterator[pd.DataFrame]:
    """Yield a table for each clip count, with `REPEAT_COUNT` readings of each session that is long enough."""
    rng = np.random.default_rng(seed)
    permutations = [
        rng.permuted(np.tile(session, (REPEAT_COUNT, 1)), axis=1)
        for session in sessions
        if len(session) >= clip_counts[-1]
    ]
    if not permutations:
        return
    rows = speaker.rows
    for clip_count in clip_counts:
        clip_indices = np.concatenate([permutation[:, :clip_count] for permutation in permutations])
        score, decision = speaker.score_clip_groups(clip_indices)
        keys = {name: rows[name].to_numpy()[clip_indices[:, 0]] for name in ("recipe", "condition", "positive")}
        yield pd.DataFrame(keys).assign(
            clips=clip_count,
            score=score,
            verdict=decision.verdict,
            vote_margin=(rows["score"].to_numpy()[clip_indices] > 0).mean(axis=1) - 0.5,
            speech_s=rows["speech_s"].to_numpy()[clip_indices].sum(axis=1),
        )


def _summarize_readings(readings: pd.DataFrame) -> dict[str, float]:
    positive, verdict = readings["positive"].to_numpy(), readings["verdict"].to_numpy()
    return {
        **compute_rates_percent(positive, readings["score"].to_numpy(), verdict),
        "vote_uar": compute_rates_percent(positive, readings["vote_margin"].to_numpy(), verdict)["uar"],
        "speech_s": readings["speech_s"].mean(),
    }
