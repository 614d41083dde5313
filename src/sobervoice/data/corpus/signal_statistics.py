"""Measure an utterance's duration, level, noise floor and clipping in bounded memory."""

from dataclasses import dataclass

import numpy as np

from sobervoice.audio.loading import read_sample_rate_hz
from sobervoice.audio.quality import measure_clipped_share
from sobervoice.audio.samples import RATE_HZ
from sobervoice.data.corpus.utterance import Utterance

_FRAME_SAMPLES = RATE_HZ // 40
_FLOOR_DB = -120.0
_BACKGROUND_PERCENTILE = 5
_MIN_CLIPPING_PEAK = 1e-3  # Below this peak, quantization alone gives many samples the same value.


@dataclass(frozen=True)
class SignalStatistics:
    """The signal statistics of one utterance.

    Attributes:
        duration_s: The duration of the decoded audio.
        sample_rate_hz: The sample rate of the stored file.
        level_db: The RMS level in dBFS, without DC.
        background_db: The level in dBFS of the quietest 25 ms frames.
        clipped_fraction: The fraction of samples that are clipped.
    """

    duration_s: float
    sample_rate_hz: int
    level_db: float
    background_db: float
    clipped_fraction: float


def measure_signal_statistics(utterance: Utterance) -> SignalStatistics:
    """Decode `utterance` block by block and return its statistics."""
    sample_count, clipped_count = 0, 0.0
    block_powers = []
    for block in utterance.read_blocks():
        sample_count += len(block)
        frames = block[: len(block) // _FRAME_SAMPLES * _FRAME_SAMPLES].reshape(-1, _FRAME_SAMPLES)
        block_powers.append(frames.var(axis=1))
        if np.abs(block).max(initial=0) > _MIN_CLIPPING_PEAK:
            clipped_count += len(block) * measure_clipped_share(block)
    powers = np.concatenate(block_powers)
    return SignalStatistics(
        sample_count / RATE_HZ,
        read_sample_rate_hz(utterance.path),
        _convert_to_db(powers.mean() if len(powers) else 0),
        _convert_to_db(np.percentile(powers, _BACKGROUND_PERCENTILE) if len(powers) else 0),
        clipped_count / max(sample_count, 1),
    )


def _convert_to_db(power: float | np.floating) -> float:
    return float(10 * np.log10(max(power, 10 ** (_FLOOR_DB / 10))))
