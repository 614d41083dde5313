"""Normalise speech for the robust recipes, removing what the car and the recording chain add to it.

The front end keeps from 0.1 s before the first speech to 0.1 s after the last (zeros where the recording ends sooner),
passes 200 to 7,000 Hz, scales to an RMS of 0.05, and adds white noise 35 dB below that. `scripts/build_front_end.py`
writes its graph, which exports contain too.
"""

from pathlib import Path

import numpy as np

from sobervoice.audio.samples import RATE_HZ, Samples
from sobervoice.features.cached_audio import CachedAudio
from sobervoice.io.onnx_session import get_session

VERSION = 4  # Increment it whenever the values change.
GRAPH_PATH = Path(__file__).with_name("front_end.onnx")

_MIN_SAMPLE_COUNT = RATE_HZ // 40  # The filter reflects 20 ms at each end.


def apply_front_end(audio: CachedAudio) -> Samples:
    """Return the normalised speech of `audio`, of shape `(sample_count,)`. Audio without speech is not trimmed."""
    inputs = {
        "waveform": np.pad(audio.samples, (0, max(0, _MIN_SAMPLE_COUNT - len(audio.samples))))[None],
        "first": np.array([audio.analysis.speech_start_index], np.int64),
        "last": np.array([audio.analysis.speech_end_index], np.int64),
    }
    speech: Samples = get_session(GRAPH_PATH).run(None, inputs)[0][0]
    return speech
