"""Simulated scores with known speaker, day and segment errors."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

SEGMENT_S, QUIET_SNR_DB = 2.0, 30.0
POSITIVE_DAY = 1


@dataclass(frozen=True)
class Population:
    speaker_std: float = 0.6
    day_std: float = 0.3
    segment_std: float = 0.75
    effect_size: float = 1.4
    skewed: bool = False

    def draw_scores(self, speaker_count, segment_count, seed, day_count=3):
        """Return raw scores of shape (speaker_count, day_count, segment_count)."""
        rng = np.random.default_rng(seed)

        def draw_errors(*shape):
            return (rng.exponential(size=shape) - 1) if self.skewed else rng.normal(size=shape)

        errors = self.speaker_std * draw_errors(speaker_count, 1, 1)
        errors = errors + self.day_std * draw_errors(speaker_count, day_count, 1)
        errors = errors + self.segment_std * draw_errors(speaker_count, day_count, segment_count)
        return errors + self.effect_size * (np.arange(day_count) == POSITIVE_DAY)[:, None]


def build_held_out_table(raw_scores):
    """Return the input of `fit_calibration` for `raw_scores` from `Population.draw_scores`."""
    speakers, days, _ = np.indices(raw_scores.shape).reshape(3, -1)
    return pd.DataFrame(
        {
            "raw": raw_scores.ravel(),
            "speaker": speakers,
            "session": days,
            "positive": days == POSITIVE_DAY,
            "sober": days != POSITIVE_DAY,
            "weight": 1.0,
            "condition": "clean",
            "level": "clean",
            "speech_s": SEGMENT_S,
            "snr_db": QUIET_SNR_DB,
            "c50_db": 20.0,
        }
    )
