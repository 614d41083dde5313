"""Detect voice activity in each 20 ms with the network that `scripts/speech_networks` trains."""

from pathlib import Path

import numpy as np

from sobervoice.audio.samples import Samples
from sobervoice.io.onnx_session import get_session

GRAPH_PATH = Path(__file__).with_name("voice_activity.onnx")
FRAME_SAMPLES = 640
HOP_SAMPLES = 320
BIN_COUNT = 150
PAST_FRAMES = 77
LOOK_AHEAD_FRAMES = 8


class VoiceActivityDetector:
    """Follow one stream, assumed to start after digital silence, with 1.5 s of context."""

    LATENCY_SAMPLES = LOOK_AHEAD_FRAMES * HOP_SAMPLES + (FRAME_SAMPLES - HOP_SAMPLES) // 2

    def __init__(self) -> None:
        self._context = np.zeros((1, PAST_FRAMES, BIN_COUNT), np.float32)
        self._overlap = np.zeros(FRAME_SAMPLES - HOP_SAMPLES, np.float32)

    def compute_logits(self, samples: Samples) -> Samples:
        """Return one speech logit for each hop of `samples`, whose length is a multiple of `HOP_SAMPLES`.

        Each logit describes the hop that lies `LATENCY_SAMPLES` earlier.
        """
        waveform = np.concatenate([self._overlap, samples])
        self._overlap = waveform[HOP_SAMPLES - FRAME_SAMPLES :].copy()
        logits: Samples
        logits, self._context = get_session(GRAPH_PATH).run(None, {"waveform": waveform[None], "past": self._context})
        return logits
