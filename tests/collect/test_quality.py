"""Check the measurements and messages of a take's quality check."""

import numpy as np
import pytest
import soxr

from sobervoice.collector.protocol import Prompt
from sobervoice.collector.quality import check_take
from sobervoice.collector.take_audio import TakeAudio
from tests.collect.client import make_pcm

SENTENCE = Prompt(kind="sentence", text="A short sentence.")


@pytest.mark.parametrize(
    ("create_pcm", "kind", "expected_problem"),
    [
        (make_pcm, "sentence", "None"),
        (lambda: make_pcm(0), "sentence", "no sound"),
        (lambda: make_pcm(0) + 500, "sentence", "no sound"),
        (lambda: make_pcm(0.01), "sentence", "Too quiet"),
        (lambda: make_pcm(10), "sentence", "Clipped"),
        (lambda: make_pcm(10) // 2, "sentence", "Clipped"),
        (lambda: np.random.default_rng(0).normal(0, 2000, 48000).astype(np.int16), "sentence", "No speech"),
        (make_pcm, "question", "Too little speech"),
    ],
)
def test_the_check_names_the_problem(create_pcm, kind, expected_problem):
    quality = check_take(TakeAudio(create_pcm(), 16_000), Prompt(kind=kind, text=SENTENCE.text))
    assert expected_problem in str(quality.problem)


@pytest.mark.parametrize(("clipped_share", "expected_problem"), [(0, "None"), (0.005, "Clipped")])
def test_slight_clipping_is_detected_at_48_khz(clipped_share, expected_problem):
    pcm = soxr.resample(make_pcm(), 16_000, 48_000)
    threshold = int(np.quantile(np.abs(pcm), 1 - clipped_share))
    assert expected_problem in str(check_take(TakeAudio(pcm.clip(-threshold, threshold), 48_000), SENTENCE).problem)


def test_the_levels_of_a_tone():
    tone = (3277 * np.sin(2 * np.pi * 400 * np.arange(48_000) / 48_000)).astype(np.int16)
    quality = check_take(TakeAudio(np.r_[tone, tone // 10], 48_000), SENTENCE)
    assert (quality.duration_s, quality.level_db, quality.background_db) == (2, -23, -43)
