"""Test live streams on a pipe."""

import io
import sys

import numpy as np
import pytest

from sobervoice.audio import pipe
from sobervoice.audio.loading import load_audio
from tests.audio.encoding import encode_with_libsndfile, set_wav_data_size


class LivePipe(io.BytesIO):
    """Deliver data in small reads that split frames, without seeking."""

    def seekable(self):
        return False

    def read1(self, size):
        return super().read1(min(size, 4097))


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT", "ULAW", "IMA_ADPCM"])
def test_live_wav_needs_no_pyav_and_no_length(monkeypatch, subtype):
    monkeypatch.setitem(sys.modules, "av", None)
    monkeypatch.setattr(pipe, "_READ_AHEAD_TIMEOUT_S", 0)
    data = encode_with_libsndfile("WAV", subtype)
    live_pipe = LivePipe(set_wav_data_size(data, 0))
    blocks = pipe.read_pipe_blocks(live_pipe, None, None, [])
    first_block = next(blocks)
    assert live_pipe.tell() < len(data) / 2
    np.testing.assert_array_equal(np.concatenate([first_block, *blocks]), load_audio(io.BytesIO(data)))
