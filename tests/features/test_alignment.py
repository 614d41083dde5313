"""Template alignment, on random templates whose true alignment is known."""

import librosa
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sobervoice.features.alignment import (
    CEPSTRUM_COUNT,
    MAX_LEVEL,
    WARP_COST,
    TemplateAligner,
    compute_frame_vectors,
    extract_template,
)
from sobervoice.features.cached_audio import CachedAudio
from tests.speech_samples import load_sentences


def draw_template(seed, frame_count=80):
    """Return a template whose cepstra change as slowly as those of speech."""
    noise = np.random.default_rng(seed).normal(size=(frame_count + 3, CEPSTRUM_COUNT))
    cepstra = 1.5 * np.lib.stride_tricks.sliding_window_view(noise, 4, axis=0).sum(axis=-1)
    return np.column_stack([cepstra.round().clip(-7, 7), np.full(frame_count, MAX_LEVEL)]).astype(np.int8)


def stretch_template(template, ratio):
    return template[np.linspace(0, len(template) - 1, round(ratio * len(template))).round().astype(int)]


def list_paired_templates(aligner, runs):
    return [int(np.median(aligner.template_indices[run.reference_indices])) for run in reversed(runs)]


@given(st.integers(0, 1000), st.floats(0.7, 1.4))
def test_a_stretched_template_aligns_with_that_slope(seed, ratio):
    template = draw_template(seed)
    ((run,),) = TemplateAligner([[draw_template(seed + 1), template]]).align(stretch_template(template, ratio))
    assert len(run.query_indices) / (np.ptp(run.reference_indices) + 1) == pytest.approx(ratio, abs=0.04)


def test_the_path_cost_equals_that_of_librosa():
    reference = draw_template(0)
    query = stretch_template(reference, 1.2)
    ((run,),) = TemplateAligner([[reference]]).align(query)
    reference_span = slice(run.reference_indices[0] - 2, run.reference_indices[-1] - 1)  # Less the padding.
    distances = 1 - compute_frame_vectors(query)[run.query_indices] @ compute_frame_vectors(reference)[reference_span].T
    steps = np.array([[1, 1], [1, 0], [1, 2]])
    expected = librosa.sequence.dtw(
        C=distances.astype(float),
        step_sizes_sigma=steps,
        weights_add=np.array([0, WARP_COST, WARP_COST]),
        backtrack=False,
    )[-1, -1]
    assert run.distances.sum() + WARP_COST * np.sum(np.diff(run.reference_indices) != 1) == pytest.approx(
        expected, abs=1e-3
    )


def test_templates_pair_in_any_order_among_unrelated_frames_and_in_each_group():
    first, second, third, unrelated = map(draw_template, range(4))
    aligner = TemplateAligner([[first, second, third], [second], [first]])
    groups = aligner.align(np.concatenate([third, unrelated, first]))
    assert [list_paired_templates(aligner, runs) for runs in groups] == [[2, 0], [], [4]]


def test_part_of_a_template_pairs_only_at_the_edge_of_the_query():
    template, unrelated = draw_template(0, 200), draw_template(1)
    aligner = TemplateAligner([[template]])
    assert aligner.align(template[85:115])[0]
    assert not aligner.align(np.concatenate([unrelated, template[85:115], unrelated]))[0]


def test_a_template_does_not_depend_on_the_level():
    loud, quiet = (
        extract_template(samples, CachedAudio.from_samples(samples).analysis)
        for samples in (load_sentences(1)[0], load_sentences(1)[0] / 8)
    )
    assert np.abs(loud).max() == MAX_LEVEL
    assert np.mean(loud == quiet) > 0.99
