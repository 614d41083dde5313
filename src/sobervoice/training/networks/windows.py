"""Sliding windows over clips, and the pooling of their scores."""

import math

import numpy as np

from sobervoice.audio.samples import Floats
from sobervoice.training.networks.settings import MIN_WINDOW_S
from sobervoice.training.networks.store import Indices

_PAPER_WINDOW_S = 8.0
_DURATION_QUANTILE = 0.9


def select_window_s(durations_s: Floats) -> float:
    """Return the 90th percentile of `durations_s`, rounded up to 0.5 s, and limited to between 1 s and 8 s."""
    quantile_s = math.ceil(2 * np.quantile(durations_s, _DURATION_QUANTILE)) / 2
    return min(max(quantile_s, MIN_WINDOW_S), _PAPER_WINDOW_S)


def compute_window_hop(step_count: int) -> int:
    """Return the hop at which windows of `step_count` steps overlap by an eighth, as in the paper."""
    return step_count - step_count // 8


def list_sliding_windows(lengths: Indices, step_count: int) -> tuple[Indices, Indices]:
    """Return the clip index and first step of every window, for clips of the given `lengths` in steps.

    The last window of a clip is aligned with the clip's end.
    """
    last_starts, hop = np.maximum(lengths - step_count, 0), compute_window_hop(step_count)
    window_counts = 1 + (last_starts + hop - 1) // hop
    clip_indices = np.repeat(np.arange(len(lengths)), window_counts)
    indices_in_clip = np.arange(len(clip_indices)) - (np.cumsum(window_counts) - window_counts)[clip_indices]
    return clip_indices, np.minimum(indices_in_clip * hop, last_starts[clip_indices])


def pool_window_scores(scores: Floats, clip_indices: Indices, pooling: str) -> Floats:
    """Return each clip's "max" or "mean" of the window `scores`. `clip_indices` must be sorted."""
    if pooling == "max":
        return np.maximum.reduceat(scores, np.flatnonzero(np.diff(clip_indices, prepend=-1)))
    return np.bincount(clip_indices, scores) / np.bincount(clip_indices)
