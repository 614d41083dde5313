"""Occlusion analysis: each interval of a recording is removed in turn, and the remainder is scored.

Intervals are removed and not muted, because a muted interval is a pause, which is itself a cue.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from sobervoice.audio.samples import RATE_HZ, Floats, Samples
from sobervoice.data.corpus.utterance import Utterance
from sobervoice.evaluation.explain.probes import Scorer
from sobervoice.parallel import ComputeConfig, map_ordered, split_into_batches

MAX_DURATION_S = 300  # This bounds the cost, since a recording is scored once per interval.

_MIN_INTERVAL_S = 0.16
_MIN_INTERVAL_COUNT = 3
_MAX_INTERVAL_COUNT = 40
_CROSSFADE_SAMPLE_COUNT = RATE_HZ // 100


@dataclass(frozen=True)
class OcclusionResult:
    """The effect of each interval of one recording on its score.

    Attributes:
        utterance_id: The recording's ID.
        samples: Its waveform.
        score: The score of the whole waveform.
        edges_s: The interval boundaries, of shape (interval_count + 1,).
        effects: The score with each interval minus the score without it, of shape (interval_count,).
    """

    utterance_id: str
    samples: Samples
    score: float
    edges_s: Floats
    effects: Floats


def compute_occlusion(
    utterance: Utterance, samples: Samples, scorer: Scorer, compute: ComputeConfig
) -> OcclusionResult:
    """Measure the effect of each interval of `samples`, the waveform of `utterance`, on the score from `scorer`.

    Each occlusion spans two intervals, and an interval's effect is the mean over the occlusions that cover it.
    """
    interval_count = int(np.clip(len(samples) / RATE_HZ / _MIN_INTERVAL_S, _MIN_INTERVAL_COUNT, _MAX_INTERVAL_COUNT))
    edges = np.linspace(0, len(samples), interval_count + 1).astype(int)
    spans = [(0, 0), *zip(edges[:-2].tolist(), edges[2:].tolist(), strict=True)]
    score_spans = partial(_score_occlusions, utterance, samples, scorer)
    scores = np.concatenate(list(map_ordered(score_spans, split_into_batches(spans, compute), compute, "Occluding")))
    decreases = np.pad(scores[0] - scores[1:], 1, "edge")
    return OcclusionResult(utterance.id, samples, scores[0], edges / RATE_HZ, (decreases[:-1] + decreases[1:]) / 2)


def _score_occlusions(
    utterance: Utterance, samples: Samples, scorer: Scorer, spans: Sequence[tuple[int, int]]
) -> list[float]:
    return [scorer(_remove_span(samples, start, end), utterance.traits) for start, end in spans]


def _remove_span(samples: Samples, start: int, end: int) -> Samples:
    """Return `samples` without `samples[start:end]`, with a crossfade at the splice."""
    fade_length = min(_CROSSFADE_SAMPLE_COUNT, start, end - start, len(samples) - end)
    fade_in = np.linspace(0, 1, fade_length, dtype=np.float32)
    splice = samples[start : start + fade_length] * fade_in[::-1] + samples[end : end + fade_length] * fade_in
    return np.concatenate([samples[:start], splice, samples[end + fade_length :]])
