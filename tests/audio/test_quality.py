"""Test the measures of bandwidth and clipping."""

import numpy as np
import pytest
import soxr
from scipy import signal

from sobervoice.audio.quality import WIDE_BAND_HZ, measure_clipped_share, measure_signal_quality
from tests.speech_samples import add_road_noise, generate_silence, load_sentences, resample_round_trip


def measure_bandwidth_hz(samples):
    return measure_signal_quality(samples).bandwidth_hz


@pytest.mark.parametrize("rate_hz", [4000, 8000, 11025])
def test_bandwidth_is_the_lowest_nyquist_frequency(rate_hz):
    assert measure_bandwidth_hz(resample_round_trip(load_sentences(1)[0], rate_hz)) == pytest.approx(
        rate_hz / 2, abs=300
    )


@pytest.mark.parametrize("road", ["city", "highway", "cobble"])
def test_road_noise_does_not_change_the_band_class(road):
    noisy = add_road_noise(load_sentences(1)[0], road)
    assert measure_bandwidth_hz(resample_round_trip(noisy, 8000)) < WIDE_BAND_HZ < measure_bandwidth_hz(noisy)


def test_a_gently_filtered_telephone_band_is_narrow():
    telephone = signal.butter(4, [300, 3400], "bandpass", fs=16_000, output="sos")
    assert measure_bandwidth_hz(signal.sosfilt(telephone, load_sentences(1)[0]).astype(np.float32)) < WIDE_BAND_HZ


@pytest.mark.parametrize("duration_s", [0, 0.001, 1])
def test_silence_has_no_bandwidth(duration_s):
    assert measure_bandwidth_hz(generate_silence(duration_s)) == 0


@pytest.mark.parametrize("share", [0.0, 0.02, 0.07])
def test_finds_the_share_of_clipped_samples_at_any_level(share):
    ceiling = np.quantile(np.abs(load_sentences(1)[0]), 1 - share)
    clipped = (0.1 * load_sentences(1)[0].clip(-ceiling, ceiling)).astype(np.float32)
    assert measure_signal_quality(clipped).clipped_share == pytest.approx(share, abs=0.004)
    assert measure_clipped_share(clipped) == pytest.approx(share, abs=0.004)


@pytest.mark.parametrize("rate_hz", [8000, 44_100])
@pytest.mark.parametrize("share", [0.005, 0.07])
def test_finds_clipping_at_full_scale_after_resampling(rate_hz, share):
    speech = soxr.resample(load_sentences(1)[0], 16_000, rate_hz)
    clipped = (speech / np.quantile(np.abs(speech), 1 - share)).clip(-1, 1)
    assert measure_clipped_share(soxr.resample(clipped, rate_hz, 16_000)) == pytest.approx(share, rel=0.35)


@pytest.mark.parametrize("gain", [0, 0.01, 2**15])
def test_unclipped_speech_has_no_clipping_at_any_gain(gain):
    assert measure_clipped_share(gain * load_sentences(1)[0]) < 0.001
