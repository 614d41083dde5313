"""Sentence templates, and their alignment by dynamic time warping (DTW). It needs no recogniser, so any language works.

`python -m benchmarks.check_in` measures the result. The constants were chosen on the training speakers of
digits.csv, bored.csv and everyday.csv, as the best trade between pairing repeated and unrelated sentences.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from sobervoice.audio.analysis import NUCLEI_FRAME_RATE_HZ, SpeechAnalysis
from sobervoice.audio.samples import RATE_HZ, Floats, Samples
from sobervoice.features.mel import build_triangular_filters, compute_mel_edges_hz

# The shape is (frame_count, CEPSTRUM_COUNT + 1): quantized cepstra, then the frame's quantized speech weight.
type Template = NDArray[np.int8]
type Indices = NDArray[np.intp]

TEMPLATE_VERSION = 1  # Profiles store templates, so a change needs a migration.
FRAME_SAMPLES = 512
HOP_SAMPLES = RATE_HZ // NUCLEI_FRAME_RATE_HZ
BAND_COUNT, LOW_HZ, HIGH_HZ = 20, 200, 3500
CEPSTRUM_COUNT = 12
MAX_FRAME_COUNT = 20 * NUCLEI_FRAME_RATE_HZ  # Only whole clips are longer; this bounds the memory of an alignment.
SPECTRAL_FLOOR = 0.005  # A share of each band's mean power, which hides the differences between quiet backgrounds.
LIFTER_EXPONENT = 0.2
NORM_OFFSET = 2.0  # Keeps frames near the segment's mean spectrum short, since their direction is noise.
FULL_WEIGHT_NUCLEUS = 0.1  # A frame counts as speech in full from this height of the syllable envelope.
CEPSTRUM_SCALE, MAX_LEVEL = 12, 7  # Every value has 15 levels.
DELTA_WEIGHT = 2.0

# Costs, in units of cosine distance.
GARBAGE_STDS = 1.5  # An unmatched frame costs its mean distance to all reference frames, less this many deviations.
WARP_COST = 0.15  # For each repeated or skipped reference frame.
MATCH_COST = 2.5  # For each matched run.
PARTIAL_COST = 3.0  # For a run that starts or ends inside a reference segment, which only a query's edge may do.
EDGE_FRAMES = 5  # The tolerance of a segment's edges.

_PADDING_FRAMES = 2  # Between groups; a path advances by at most two frames, so it cannot cross them.


def extract_template(samples: Samples, analysis: SpeechAnalysis) -> Template:
    """Return the mean-normalized MFCCs of the speech in `samples`, without level or pitch, at 50 frames a second."""
    envelope = np.trim_zeros(analysis.nuclei)[:MAX_FRAME_COUNT]
    if not len(envelope):
        return np.zeros((0, CEPSTRUM_COUNT + 1), np.int8)
    centres = int(analysis.speech_start_index) + HOP_SAMPLES // 2 + HOP_SAMPLES * np.arange(len(envelope))
    padded = np.pad(samples, (FRAME_SAMPLES // 2, FRAME_SAMPLES + max(0, centres[-1] - len(samples))))
    window, filters, dct = _build_transforms()
    spectra = np.fft.rfft(np.lib.stride_tricks.sliding_window_view(padded, FRAME_SAMPLES)[centres] * window)
    power = (spectra.real**2 + spectra.imag**2) @ filters
    weights = np.clip(envelope / FULL_WEIGHT_NUCLEUS, 0, 1)
    mean_weights = (weights + 1e-6) / (weights + 1e-6).sum()
    log_power = np.log(power + SPECTRAL_FLOOR * (mean_weights @ power) + 1e-30)
    cepstra = (log_power - mean_weights @ log_power) @ dct
    cepstra /= np.linalg.norm(cepstra, axis=1, keepdims=True) + NORM_OFFSET
    levels = np.column_stack([CEPSTRUM_SCALE * cepstra, MAX_LEVEL * weights])
    return np.asarray(np.nan_to_num(levels).round().clip(-MAX_LEVEL, MAX_LEVEL), np.int8)


def decode_template(data: bytes) -> Template:
    """Return the template whose `tobytes()` is `data`."""
    return np.frombuffer(data, np.int8).reshape(-1, CEPSTRUM_COUNT + 1)


def get_speech_weights(template: Template) -> Floats:
    """Return each frame's weight: 0 in a pause, and 1 in speech."""
    return template[:, -1] / MAX_LEVEL


def compute_frame_vectors(template: Template) -> Samples:
    """Return the unit vector of each frame's cepstra and their deltas."""
    cepstra = template[:, :-1].astype(np.float32)
    padded = np.concatenate([cepstra[:1], cepstra, cepstra[-1:]])
    vectors = np.hstack([cepstra, DELTA_WEIGHT * (padded[2:] - padded[:-2])])
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-6), np.float32)


@dataclass(frozen=True)
class AlignedRun:
    """Consecutive query frames, the reference frame of each, and the cosine distance of each pair."""

    query_indices: Indices
    reference_indices: Indices
    distances: Samples


class TemplateAligner:
    """One-pass DTW of a query against groups of reference templates, each group on its own.

    A path passes through any number of a group's templates, in any order, and through a garbage state for frames that
    match none. A run starts at the start of a template or of the query, and ends likewise, so sentences pair wherever
    the pauses fall.

    Attributes:
        template_indices: For each reference frame, the index of its template among all groups' templates.
        speech_weights: The speech weight of each reference frame.
    """

    def __init__(self, groups: Sequence[Sequence[Template]]) -> None:
        padding = np.zeros((_PADDING_FRAMES, CEPSTRUM_COUNT + 1), np.int8)
        parts = [part for group in groups for part in (padding, *group)]
        is_template = np.array([part is not padding for part in parts])
        frame_counts = np.array([len(part) for part in parts])
        part_starts = np.cumsum(frame_counts) - frame_counts
        frame_mask = np.repeat(is_template, frame_counts)
        positions = np.arange(frame_counts.sum()) - np.repeat(part_starts, frame_counts)
        remaining_counts = np.repeat(frame_counts, frame_counts) - positions

        self.template_indices: Indices = np.repeat(np.cumsum(is_template) - 1, frame_counts)
        self.speech_weights = get_speech_weights(np.concatenate(parts))
        self._vectors = np.concatenate([compute_frame_vectors(part) for part in parts])
        self._mean_vector = self._vectors[frame_mask].mean(axis=0)
        self._covariance = np.cov(self._vectors[frame_mask], rowvar=False, bias=True)
        self._padding_indices = np.flatnonzero(~frame_mask)
        self._group_starts = part_starts[~is_template]
        self._group_ends = np.append(self._group_starts[1:], len(positions))
        self._group_indices = np.repeat(np.cumsum(~is_template) - 1, frame_counts)
        self._entry_costs = np.where(positions < EDGE_FRAMES, 0, PARTIAL_COST).astype(np.float32)
        self._exit_costs = np.where(remaining_counts <= EDGE_FRAMES, 0, PARTIAL_COST).astype(np.float32)
        self._entry_indices = np.flatnonzero(self._entry_costs == 0)
        self._exit_indices = np.flatnonzero(self._exit_costs == 0)
        self._exit_offsets = np.searchsorted(self._exit_indices, self._group_starts)

    def align(self, query: Template) -> list[list[AlignedRun]]:
        """Return, for each group, the runs of its best path for `query`; none if nothing matches."""
        vectors = compute_frame_vectors(query)
        variances = np.maximum(((vectors @ self._covariance) * vectors).sum(axis=1), 0)
        garbage_similarities = (vectors @ self._mean_vector + GARBAGE_STDS * np.sqrt(variances)).astype(np.float32)
        path_costs, exit_costs = self._accumulate_costs(garbage_similarities[:, None] - vectors @ self._vectors.T)
        return [
            self._trace_group(vectors, path_costs, exit_costs[:, group], group)
            for group in range(len(self._group_starts))
        ]

    def _accumulate_costs(self, costs: Samples) -> tuple[Samples, Samples]:
        """Accumulate `costs`, which are relative to the garbage state's, in place.

        Returns:
            The best path's cost to each cell, of shape (query_frames, reference_frames); and each group's best cost
            outside a run before each query frame and after the last, of shape (query_frames + 1, group_count).
        """
        frame_count = len(costs)
        costs[:, self._padding_indices] = np.inf
        exit_costs = np.zeros((frame_count + 1, len(self._group_starts)), np.float32)
        previous, best = np.full((2, costs.shape[1]), np.inf, np.float32)
        tail, entries, entry_groups = best[2:], self._entry_indices, self._group_indices[self._entry_indices]
        for index, row in enumerate(costs):
            np.minimum(previous[2:], previous[:-2], out=tail)
            tail += WARP_COST
            np.minimum(tail, previous[1:-1], out=tail)
            start_costs = exit_costs[index] + MATCH_COST
            if index < EDGE_FRAMES:
                np.minimum(best, start_costs[self._group_indices] + self._entry_costs, out=best)
            else:
                best[entries] = np.minimum(best[entries], start_costs[entry_groups])
            row += best
            if index < frame_count - EDGE_FRAMES:
                end_costs = np.minimum.reduceat(row[self._exit_indices], self._exit_offsets)
            else:
                end_costs = np.minimum.reduceat(row + self._exit_costs, self._group_starts)
            np.minimum(exit_costs[index], end_costs, out=exit_costs[index + 1])
            previous = row
        return costs, exit_costs

    def _trace_group(self, vectors: Samples, path_costs: Samples, exit_costs: Samples, group: int) -> list[AlignedRun]:
        """Backtrack the best path of one group, and return its runs from last to first."""
        frames = slice(self._group_starts[group], self._group_ends[group])
        runs, end = [], len(path_costs)
        while exit_costs[end] < 0:
            end = int(np.argmin(exit_costs[: end + 1]))  # The garbage state holds every later frame.
            end_costs = self._exit_costs[frames]
            if end - 1 < len(path_costs) - EDGE_FRAMES:
                end_costs = np.where(end_costs == 0, 0, np.inf)
            last_frame = frames.start + int(np.argmin(path_costs[end - 1, frames] + end_costs))
            reference_indices = self._trace_run(path_costs, exit_costs, end - 1, last_frame)
            query_indices = np.arange(end - len(reference_indices), end)
            distances = 1 - (vectors[query_indices] * self._vectors[reference_indices]).sum(axis=1)
            runs.append(AlignedRun(query_indices, reference_indices, distances))
            end -= len(reference_indices)
        return runs

    def _trace_run(self, path_costs: Samples, exit_costs: Samples, query_index: int, reference_index: int) -> Indices:
        """Return the reference frames of the run that ends at (`query_index`, `reference_index`)."""
        path = [reference_index]
        for index in range(query_index, 0, -1):
            skip, diagonal, repeat = path_costs[index - 1, reference_index - 2 : reference_index + 1].tolist()
            cost, step = min((diagonal, 1), (repeat + WARP_COST, 0), (skip + WARP_COST, 2))
            entry_cost = self._entry_costs.item(reference_index)
            if (index < EDGE_FRAMES or not entry_cost) and exit_costs.item(index) + MATCH_COST + entry_cost < cost:
                break
            reference_index -= step
            path.append(reference_index)
        return np.array(path[::-1])


@cache
def _build_transforms() -> tuple[Samples, Samples, Floats]:
    """Return the window, the mel filters (bin_count, BAND_COUNT) and the liftered DCT (BAND_COUNT, CEPSTRUM_COUNT)."""
    edges_hz = compute_mel_edges_hz(BAND_COUNT, low_hz=LOW_HZ, high_hz=HIGH_HZ)
    filters = build_triangular_filters(np.fft.rfftfreq(FRAME_SAMPLES, 1 / RATE_HZ), edges_hz).T
    orders = np.arange(1, CEPSTRUM_COUNT + 1)
    dct = np.sqrt(2 / BAND_COUNT) * np.cos(np.pi * np.outer(np.arange(BAND_COUNT) + 0.5, orders) / BAND_COUNT)
    return np.hanning(FRAME_SAMPLES).astype(np.float32), filters.astype(np.float32), dct * orders**LIFTER_EXPONENT
