"""Synthetic segment tables and a backend with fixed thresholds, for direct tests of the decision."""

import numpy as np

from sobervoice.detection.backends.protocol import Scores
from sobervoice.detection.segment_table import build_segment_table, compute_weighted_mean

CLEAN_SEGMENT = {"speech_s": 2.0, "start_s": 0, "end_s": 2.4, "time_s": 0, "speech_logit": 8, "snr_db": 30, "raw": 2}
CLEAN_SEGMENT |= {"dropouts_per_s": 0, "echo_gain": 0}
TARGET = {"is_compared": 1, "verification_margin": 0.6, "duplicate_score": 0.5}
NONTARGET = TARGET | {"verification_margin": -0.2}
NOISY = {"snr_db": 0}
NON_SPEECH = {"speech_s": 0}


class MeanBackend:
    """Scores a reading by the mean of `raw`, with thresholds at 1 and -1 and a gate at an SNR of 10 dB."""

    min_speech_s = 3.0
    min_profile_s = 0.0

    def get_limits(self, speaker):
        return {"snr_db": (10, None)}

    def compute_slowing_z_score(self, segments, weights, speaker):
        return -compute_weighted_mean(segments["tempo"], weights)

    def score_segments(self, segments, weights, speaker, false_alarms, comparison_count):
        self.comparison_count = comparison_count
        score = compute_weighted_mean(segments["raw"], weights * segments["speech_s"])
        return Scores(score, np.full(score.shape, 1.0), np.full(score.shape, -1.0))


def build_table(*overrides):
    """Return a table with one clean segment for each mapping in `overrides`."""
    return build_segment_table([CLEAN_SEGMENT | override for override in overrides])
