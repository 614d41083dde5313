import numpy as np
import parselmouth
import pytest
from parselmouth.praat import call

from sobervoice.features.is11.periods import compute_period_contours
from sobervoice.features.is11.pitch import track_pitch
from tests.features.is11.signals import RATE_HZ, make_pulse_train


def measure_perturbations(samples):
    f0_hz, _ = track_pitch(samples)
    assert f0_hz[5:-5].all()
    return compute_period_contours(samples, f0_hz)[:, 5:-5].mean(axis=1)


@pytest.mark.parametrize("f0_hz", [83, 127, 211])
def test_a_periodic_signal_has_no_jitter_or_shimmer(f0_hz):
    assert measure_perturbations(make_pulse_train(np.full(100, 1 / f0_hz), np.ones(100))) == pytest.approx(0, abs=0.002)


@pytest.mark.parametrize("f0_hz", [100, 180])
@pytest.mark.parametrize(("jitter", "shimmer"), [(0.005, 0), (0, 0.08), (0.01, 0.05)])
def test_known_perturbations_are_recovered(f0_hz, jitter, shimmer):
    rng = np.random.default_rng(0)
    periods_s, amplitudes = rng.normal(1, jitter, 200) / f0_hz, rng.normal(1, shimmer, 200)
    expected = [
        np.abs(np.diff(values, order)).mean() / values.mean()
        for values, order in ((periods_s, 1), (periods_s, 2), (amplitudes, 1))
    ]
    assert measure_perturbations(make_pulse_train(periods_s, amplitudes)) == pytest.approx(expected, rel=0.1, abs=0.002)


def test_perturbations_match_praat():
    rng = np.random.default_rng(1)
    samples = make_pulse_train(rng.normal(1, 0.01, 200) / 120, rng.normal(1, 0.05, 200))
    sound = parselmouth.Sound(samples.astype(float), RATE_HZ)
    pulses = call(sound, "To PointProcess (periodic, cc)", 75, 600)
    praat_values = [
        call(pulses, "Get jitter (local)", 0, 0, 0.0001, 0.02, 1.3),
        call(pulses, "Get jitter (ddp)", 0, 0, 0.0001, 0.02, 1.3),
        call([sound, pulses], "Get shimmer (local)", 0, 0, 0.0001, 0.02, 1.3, 1.6),
    ]
    assert measure_perturbations(samples) == pytest.approx(praat_values, rel=0.1)


def test_perturbations_are_zero_in_unvoiced_frames():
    voice = make_pulse_train(np.random.default_rng(0).normal(1, 0.01, 50) / 120, np.ones(50))
    samples = np.concatenate([voice, voice * 0, voice])
    f0_hz, _ = track_pitch(samples)
    values = compute_period_contours(samples, f0_hz)
    assert (f0_hz == 0).sum() > 30
    assert not values[:, f0_hz == 0].any()
