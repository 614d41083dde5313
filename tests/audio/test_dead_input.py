"""Test the detection of a dead input."""

import numpy as np
import pytest

from sobervoice.audio.dead_input import DeadInputDetector
from sobervoice.audio.samples import RATE_HZ

NOISE = np.random.default_rng(0).standard_normal(12 * RATE_HZ, np.float32)


@pytest.mark.parametrize(
    "dead_samples", [0 * NOISE, 0 * NOISE + 0.25, np.sign(NOISE) / 2**15], ids=["zero", "dc", "lsb"]
)
@pytest.mark.parametrize("block_size", [160, 4097, 10**9])
def test_each_dead_stretch_is_reported_once(dead_samples, block_size):
    stream = np.concatenate([dead_samples, 0.01 * NOISE[:RATE_HZ], dead_samples])
    detector = DeadInputDetector()
    blocks = np.split(stream, range(block_size, len(stream), block_size))
    assert [time_s for block in blocks for time_s in detector.push_samples(block)] == [10, 23]
    assert detector.is_dead
    assert detector.has_signal


def test_quiet_room_and_short_mute_are_live():
    detector = DeadInputDetector()
    assert detector.push_samples(np.zeros(9 * RATE_HZ, np.float32)) == []
    assert not detector.has_signal
    assert detector.push_samples(10 ** (-85 / 20) * NOISE) == []
    assert not detector.is_dead
