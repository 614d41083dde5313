import itertools
from functools import cache

import numpy as np
import pytest
from scipy import signal, stats

from sobervoice.audio.samples import RATE_HZ
from sobervoice.data.cabin.road_noise import BANDS_HZ, PRESETS, generate_road_noise
from sobervoice.data.cabin.weighting import compute_a_weighting

CARS = range(24)


@cache
def compute_spectra(road):
    return signal.welch(np.array([generate_road_noise(road, car) for car in CARS]), RATE_HZ, nperseg=8192)


def compute_third_octaves_db(road):
    hz, density = compute_spectra(road)
    bands = [np.abs(np.log2(hz[1:] / centre)) < 1 / 6 for centre in BANDS_HZ]
    return 10 * np.log10([density[:, 1:][:, band].mean(axis=1) for band in bands] * np.array(BANDS_HZ)[:, None]).T


@pytest.mark.parametrize("road", PRESETS)
def test_the_mean_spectrum_is_within_3_db_of_the_preset(road):
    levels = compute_third_octaves_db(road)
    for mean in (levels.mean(axis=0), 10 * np.log10((10 ** (levels / 10)).mean(axis=0))):
        error = mean - PRESETS[road].third_octaves_db
        assert np.abs(error - error.mean()).max() < 3


@pytest.mark.parametrize("road", PRESETS)
def test_energy_is_below_500_hz(road):
    hz, density = compute_spectra(road)
    assert (density[:, hz < 500].sum(axis=1) / density.sum(axis=1)).mean() > 0.98


def test_cars_differ_in_spectrum_and_waveform():
    levels = compute_third_octaves_db("highway")
    levels -= levels.mean(axis=1, keepdims=True)
    assert np.median([np.abs(a - b).max() for a, b in itertools.combinations(levels, 2)]) > 4
    assert abs(np.corrcoef(generate_road_noise("city", 0), generate_road_noise("city", 1))[0, 1]) < 0.3


def test_noise_is_deterministic():
    assert np.array_equal(generate_road_noise("cobble", 5), generate_road_noise.__wrapped__("cobble", 5))


def test_loop_boundary_is_continuous():
    for road in PRESETS:
        steps = np.diff(np.roll(generate_road_noise(road, 3), 100), 2)
        assert np.abs(steps[95:105]).max() < 5 * steps.std()


def test_cobble_noise_is_impulsive_and_highway_noise_is_not():
    band = signal.butter(4, (1500, 3500), "bandpass", fs=RATE_HZ, output="sos")
    kurtosis = {
        road: np.median(
            [stats.kurtosis(signal.sosfilt(band, generate_road_noise(road, car))[2000:]) for car in range(6)]
        )
        for road in ("highway", "cobble")
    }
    assert kurtosis["cobble"] > 3 > 0.5 > kurtosis["highway"]


def test_a_weighting_matches_the_standard_table():
    gains_db = 10 * np.log10(compute_a_weighting(np.array([63.096, 251.19, 1000, 3981.1])))
    assert gains_db == pytest.approx([-26.2, -8.6, 0, 1.0], abs=0.06)
