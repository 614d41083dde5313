"""Fit the limits of a trained detector's quality gates."""

import pandas as pd

from sobervoice.detection.gates import GateLimits, compute_bandwidth_limits

_TAIL_PROBABILITY = 0.005  # The share of training segments that may lie beyond a limit before its margin is added.
_LEVEL_MARGIN_DB = 3.0
_C50_MARGIN_DB = 1.5
_OOD_MARGIN_FACTOR = 1.5

# No limit is stricter than these, so that an ordinary recording in a quiet room passes however clean the corpus is.
_STRICTEST_SNR_DB = 20.0
_STRICTEST_C50_DB = 11.0
_STRICTEST_RUMBLE_DB = -22.0
_STRICTEST_CLIPPED_SHARE = 0.01


def fit_limits(segments: pd.DataFrame, outputs: pd.DataFrame) -> GateLimits:
    """Return the (lower, upper) limit of each gated column.

    Args:
        segments: The acoustic columns of the training segments that contain speech.
        outputs: The model's `raw` output, and optionally `ood`, for held-out segments.
    """
    min_snr_db = segments["snr_db"].quantile(_TAIL_PROBABILITY) - _LEVEL_MARGIN_DB
    min_c50_db = segments["c50_db"].quantile(_TAIL_PROBABILITY) - _C50_MARGIN_DB
    low_raw, high_raw = outputs["raw"].quantile([_TAIL_PROBABILITY, 1 - _TAIL_PROBABILITY])
    limits: dict[str, tuple[float | None, float | None]] = {
        "snr_db": (min(min_snr_db, _STRICTEST_SNR_DB), None),
        "c50_db": (min(min_c50_db, _STRICTEST_C50_DB), None),
        "bandwidth_hz": compute_bandwidth_limits(*segments["bandwidth_hz"].quantile([0.1, 0.9])),
        "rumble_db": (None, max(segments["rumble_db"].max() + _LEVEL_MARGIN_DB, _STRICTEST_RUMBLE_DB)),
        "clipped_share": (None, max(float(segments["clipped_share"].quantile(0.99)), _STRICTEST_CLIPPED_SHARE)),
        # One extreme feature can give an unbounded model any score, so allow the range's own width on each side.
        "raw": (2 * low_raw - high_raw, 2 * high_raw - low_raw),
    }
    if "ood" in outputs:
        limits["ood"] = (None, _OOD_MARGIN_FACTOR * outputs["ood"].quantile(1 - _TAIL_PROBABILITY))
    return limits
