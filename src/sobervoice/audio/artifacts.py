"""Measure the faults of a channel that mislead the analysis network: dropouts, a discrete echo, tones and imaging.

The same graph also corrects the network's pitch for deep voices.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from sobervoice.audio.samples import Samples
from sobervoice.io.onnx_session import get_session

VERSION = 1  # Increment it whenever the values change.
GRAPH_PATH = Path(__file__).with_name("artifacts.onnx")  # `scripts/build_artifacts.py` writes it.

CORRECTED_INPUTS = ("speech_s", "bandwidth_hz", "pitch_hz")  # These are the graph's inputs besides `waveform`.

# `python -m benchmarks.channel_faults` prints how often these limits refuse sound and faulty speech.
MAX_DROPOUTS_PER_S = 0.6
MAX_ECHO_GAIN = 0.3


class ChannelArtifacts(NamedTuple):
    """Hold the outputs of the graph, under the graph's own names."""

    dropouts_per_s: float  # The rate of holes of 10 to 120 ms that start and end abruptly within loud speech.
    echo_gain: float  # The amplitude of the strongest reflection after 25 to 500 ms, relative to the direct sound.
    true_speech_s: float  # The measured speech, or 0 if the spectrum is as stationary as that of a tone.
    true_bandwidth_hz: float  # The measured bandwidth, or 4,000 Hz if what lies above that is a mirror image.
    f0_hz: float  # The network's pitch, or the autocorrelation pitch of a voice too deep for the network.


def measure_artifacts(samples: Samples, *, speech_s: float, bandwidth_hz: float, pitch_hz: float) -> ChannelArtifacts:
    """Measure the first minute of `samples`, which hold at least 0.25 s at 16 kHz.

    Args:
        samples: The segment, of shape `(sample_count,)`.
        speech_s: Its seconds of speech by the analysis network.
        bandwidth_hz: Its bandwidth by `measure_signal_quality`.
        pitch_hz: Its pitch by the analysis network.
    """
    scalars = np.array([[speech_s], [bandwidth_hz], [pitch_hz]], np.float32)
    inputs = dict(zip(CORRECTED_INPUTS, scalars, strict=True), waveform=np.ascontiguousarray(samples, np.float32)[None])
    outputs = get_session(GRAPH_PATH).run(ChannelArtifacts._fields, inputs)
    return ChannelArtifacts._make(output.item() for output in outputs)
