"""Estimate a segment's speech, syllable nuclei, tempo, pitch, noise and reverberation in one pass of a small network.

`scripts/speech_networks` trains it to recover the dry voice's contours from rooms, cars and compressors.
"""

from math import ceil
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sobervoice.audio import artifacts
from sobervoice.audio.quality import measure_signal_quality
from sobervoice.audio.samples import RATE_HZ, Floats, Samples
from sobervoice.io.onnx_session import get_session

VERSION = 3  # Increment it whenever the network's values change. Stored detectors name it.
CACHE_KEY = f"analysis/{VERSION}/artifacts/{artifacts.VERSION}"
GRAPH_PATH = Path(__file__).with_name("analysis.onnx")
NUCLEI_FRAME_RATE_HZ = 50
MIN_DURATION_S = 0.25
EMBEDDING_SIZE = 288
# These are the graph's output names, in order. Exports contain them, so they do not follow the names of the fields.
GRAPH_OUTPUTS = (
    *("speech_s", "speech_logit", "snr_db", "c50_db", "pitch_hz", "pitch_variability_semitones", "voicing_per_s"),
    *("syllables_per_s", "tempo", "first", "last", "embedding", "nuclei"),
)

_MAX_WINDOW_SAMPLES = 60 * RATE_HZ  # This bounds memory. Only whole clips are ever longer.


class SpeechAnalysis(NamedTuple):
    """Hold the measurements of one segment. If `speech_s` is 0, those of the voice have no meaning."""

    speech_s: float  # 0 for silence, noise, tones and music.
    speech_logit: float  # Speech against song: about 8 for speech in quiet, and mostly under 4 for songs.
    snr_db: float  # From 250 to 3,500 Hz, during speech; up to about 30.
    c50_db: float  # Clarity, the ratio of early sound to reverberation; up to about 20.
    pitch_hz: float  # The network's own output, which feature sets keep. It cannot go much under 80 Hz: see `f0_hz`.
    pitch_variability_semitones: float
    voicing_per_s: float  # About 7 for voiced speech, and near 0 for a whisper.
    syllables_per_s: float
    tempo: float  # The articulation rate without pauses, relative to an average reader.
    speech_start_index: float  # Without speech, these two span the whole segment.
    speech_end_index: float
    bandwidth_hz: float  # These three are a `SignalQuality`, with the bandwidth corrected for imaging.
    rumble_db: float
    clipped_share: float
    dropouts_per_s: float  # These three are from `ChannelArtifacts`.
    echo_gain: float
    f0_hz: float
    sample_count: float
    embedding: Samples  # The network's last layer, pooled over the speech.
    nuclei: Samples  # The syllable envelope, at `NUCLEI_FRAME_RATE_HZ`.


_SCALAR_COUNT = SpeechAnalysis._fields.index("embedding")


def analyse_speech(samples: Samples) -> Samples:
    """Analyse `samples` at 16 kHz, and return the fields of a `SpeechAnalysis` packed in one array for the cache."""
    if len(samples) < MIN_DURATION_S * RATE_HZ or not samples.any():
        values = np.zeros(_SCALAR_COUNT + EMBEDDING_SIZE, np.float32)
        values[[SpeechAnalysis._fields.index(name) for name in ("speech_end_index", "sample_count")]] = len(samples)
        return values
    windows = np.array_split(samples, ceil(len(samples) / _MAX_WINDOW_SAMPLES))
    outputs = [
        get_session(GRAPH_PATH).run(None, {"waveform": np.ascontiguousarray(window)[None]}) for window in windows
    ]
    window_scalars = np.array([np.concatenate(scalars) for *scalars, _, _ in outputs])
    embeddings, nuclei = [output[-2] for output in outputs], [output[-1] for output in outputs]
    scalars, embedding = window_scalars[0], embeddings[0]
    if len(windows) > 1:
        scalars = _merge_window_scalars(window_scalars, np.cumsum([0, *map(len, windows[:-1])]))
        embedding = np.average(embeddings, axis=0, weights=window_scalars[:, 0] + 1e-9)
    quality = measure_signal_quality(samples)
    speech_s, pitch_hz = scalars[0], scalars[GRAPH_OUTPUTS.index("pitch_hz")]
    faults = artifacts.ChannelArtifacts(0.0, 0.0, 0.0, quality.bandwidth_hz, pitch_hz)
    if speech_s:
        faults = artifacts.measure_artifacts(
            samples, speech_s=speech_s, bandwidth_hz=quality.bandwidth_hz, pitch_hz=pitch_hz
        )
    quality = quality._replace(bandwidth_hz=faults.true_bandwidth_hz)
    fields = [faults.true_speech_s, *scalars[1:], *quality, faults.dropouts_per_s, faults.echo_gain, faults.f0_hz]
    return np.concatenate([fields, [len(samples)], embedding, *nuclei], dtype=np.float32)


def unpack_analysis(values: Samples) -> SpeechAnalysis:
    """Return the `values` of `analyse_speech` as named fields."""
    return SpeechAnalysis._make([*values[:_SCALAR_COUNT].tolist(), *np.split(values[_SCALAR_COUNT:], [EMBEDDING_SIZE])])


def _merge_window_scalars(window_scalars: Floats, window_offsets: np.ndarray) -> Floats:
    """Sum the windows' seconds of speech, average their measures by those seconds, and join their speech spans."""
    speech_s = window_scalars[:, 0]
    start_indices, end_indices = (window_scalars[:, -2:] + window_offsets[:, None]).T
    speech_mask = (speech_s > 0) | (not speech_s.any())
    means = np.average(window_scalars[:, 1:-2], axis=0, weights=speech_s + 1e-9)
    return np.array([speech_s.sum(), *means, start_indices[speech_mask].min(), end_indices[speech_mask].max()])
