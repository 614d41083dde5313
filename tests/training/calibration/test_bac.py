"""Check the BAC regression on simulated speakers."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from sobervoice.detection.backends.bac import BacRegression
from sobervoice.detection.segment_table import build_segment_table
from sobervoice.training.calibration.bac import fit_bac

BAC_VALUES_PERMILLE = (0, 0, 0.3, 0.6, 1.0, 1.5)


@cache
def simulate_speakers(speaker_count, seed):
    """Return a segment for each BAC value, in quiet and in noise. Alcohol raises the model's output and the pitch."""
    rng = np.random.default_rng(seed)
    speaker, is_noisy, clip_index = np.indices((speaker_count, 2, len(BAC_VALUES_PERMILLE))).reshape(3, -1)
    bac_permille = np.take(BAC_VALUES_PERMILLE, clip_index)
    speaker_errors = rng.normal(size=(2, speaker_count))[:, speaker]
    clip_errors = rng.normal(size=(2, len(clip_index))) * np.where(is_noisy, 4, 1)
    values = {
        "bac": 5 + bac_permille + 0.7 * speaker_errors[0] + 0.2 * clip_errors[0],
        "pitch_hz": 150 * np.exp(0.3 * speaker_errors[1] + 0.08 * bac_permille + 0.02 * clip_errors[1]),
        "snr_db": np.where(is_noisy, 5, 28),
    }
    metadata = pd.DataFrame(
        {"speaker": speaker, "utterance": speaker * 10 + clip_index, "condition": is_noisy, "clean": is_noisy == 0}
    )
    rows = pd.DataFrame(values).assign(speech_s=3, c50_db=18).to_dict("records")
    return build_segment_table(rows), metadata.assign(bac_permille=bac_permille, sober=bac_permille == 0)


@cache
def fit_stored_regression(with_markers):
    regression = fit_bac(*simulate_speakers(150, seed=0), with_markers=with_markers)
    return BacRegression.model_validate_json(regression.model_dump_json())


@cache
def estimate_test_speakers(with_markers, enrolled):
    """Return the estimates for unseen speakers. Each speaker's first clip is their profile if `enrolled`."""
    regression, (segments, metadata) = fit_stored_regression(with_markers), simulate_speakers(150, seed=1)
    test_clips = metadata[metadata["utterance"] % 10 > 0]
    estimates = []
    for row, speaker in test_clips["speaker"].items():
        profile = segments[[speaker * 2 * len(BAC_VALUES_PERMILLE)]] if enrolled else segments[:0]
        estimates.append(regression.estimate(segments[[row]], np.ones(1), profile))
    table = pd.DataFrame(estimates, test_clips.index).join(test_clips)
    return table.assign(
        is_covered=table["bac_permille"].between(table["low_permille"], table["high_permille"]),
        squared_error=(table["permille"] - table["bac_permille"]) ** 2,
    )


@pytest.mark.parametrize("enrolled", [False, True])
def test_the_interval_has_90_percent_coverage_in_quiet_and_in_noise(enrolled):
    table = estimate_test_speakers(True, enrolled)
    assert list(table.groupby("clean")["is_covered"].mean()) == pytest.approx([0.9, 0.9], abs=0.04)
    assert table.groupby("band")["permille"].max()["under 0.5"] < 0.5 < table["permille"].max()


def test_a_profile_and_the_markers_each_lower_the_rmse():
    without_profile, with_profile, with_markers = (
        estimate_test_speakers(*arguments).query("clean")["squared_error"].mean() ** 0.5
        for arguments in ((True, False), (False, True), (True, True))
    )
    assert with_markers < 0.9 * with_profile < 0.65 * without_profile


def test_two_distinct_bac_values_give_no_regression():
    segments, metadata = simulate_speakers(10, seed=0)
    assert fit_bac(segments, metadata.assign(bac_permille=1.0 * ~metadata["sober"]), with_markers=True) is None
