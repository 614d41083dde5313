"""Measure what the recording chain did to a signal: its bandwidth, rumble and clipping."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from sobervoice.audio.samples import Floats, Samples
from sobervoice.io.onnx_session import get_session

WIDE_BAND_HZ = 6_000.0  # Telephones, even with gentle filters, measure under this, and microphones over it.
GRAPH_PATH = Path(__file__).with_name("channel.onnx")  # `scripts/build_channel.py` writes it; exports contain it too.
FRAME_SAMPLES = 256

_FULL_SCALE_THRESHOLD = 0.98  # Resampling leaves a ripple on a flat top.
_FLAT_TOP_RATIO = 0.995  # Below full scale only a flat top counts, since a steady vowel often comes near its peak.
_MAX_OVERSHOOT = 2.0  # A higher peak belongs to floats that were never limited to full scale.
_MAX_UNCLIPPED_COUNT = 2  # An unclipped peak has about this many samples at its level.


class SignalQuality(NamedTuple):
    """Hold the outputs of the graph, under the graph's own names."""

    bandwidth_hz: float  # The highest frequency that still carries sound, in steps of 250 Hz.
    rumble_db: float  # The power under 150 Hz in the quietest frames, relative to the voice band in the loudest.
    clipped_share: float  # The share of samples within 10 % of the peak, less the share in the next 10 %.


def measure_signal_quality(samples: Samples) -> SignalQuality:
    """Measure `samples`, of shape `(sample_count,)` at 16 kHz. Silence, or less than one frame, gives zeros.

    Faint steady noise above a telephone's band does not widen it. Loud noise hides the voice's upper limit, and the
    band then counts as wide.
    """
    if len(samples) < FRAME_SAMPLES or not samples.any():
        return SignalQuality(0.0, 0.0, 0.0)
    waveform = np.ascontiguousarray(samples, np.float32)[None]
    outputs = get_session(GRAPH_PATH).run(SignalQuality._fields, {"waveform": waveform})
    return SignalQuality._make(output.item() for output in outputs)


def measure_clipped_share(samples: Floats) -> float:
    """Return the share of `samples`, of shape `(sample_count,)` and any rate, that lies at the clipping level.

    That level is the peak, so that clipping is found after attenuation, or full scale if resampling overshot it.
    The gates read `SignalQuality.clipped_share` instead, because stored detectors were calibrated on that estimate.
    """
    magnitudes = np.abs(samples)
    peak = float(magnitudes.max(initial=0))
    threshold = _FULL_SCALE_THRESHOLD if _FULL_SCALE_THRESHOLD < peak < _MAX_OVERSHOOT else _FLAT_TOP_RATIO * peak
    clipped_count = int(np.count_nonzero(magnitudes > threshold))
    return clipped_count / len(samples) if clipped_count > _MAX_UNCLIPPED_COUNT else 0.0
