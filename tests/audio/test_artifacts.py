"""Test the measures of dropouts, echo, tones and imaging, and the pitch of deep voices."""

import numpy as np
import pytest
import soxr
from scipy import signal

from scripts.prosody_change import ProsodyChange
from sobervoice.audio.artifacts import MAX_DROPOUTS_PER_S, MAX_ECHO_GAIN
from sobervoice.audio.samples import RATE_HZ
from sobervoice.data.cabin.rooms import OFFICE
from sobervoice.features.cached_audio import CachedAudio
from sobervoice.features.markers import compute_segment_markers
from tests.speech_samples import add_road_noise, load_sentences


def analyse_samples(samples):
    return CachedAudio.from_samples(np.asarray(samples, np.float32)).analysis


def gate_pauses(samples):
    energy = signal.fftconvolve(samples**2, np.ones(800), "same")
    return samples * (energy > 0.002 * energy.max())


@pytest.fixture(scope="module")
def speech():
    return np.concatenate(load_sentences(1)[:2])


@pytest.mark.parametrize(
    "transform",
    [np.asarray, gate_pauses, OFFICE.apply, lambda clip: add_road_noise(clip, "highway"), lambda clip: 1e-4 * clip],
    ids=["clean", "noise-gate", "office", "highway", "quiet"],
)
def test_ordinary_speech_has_no_artifacts(speech, transform):
    analysis = analyse_samples(transform(speech))
    assert analysis.speech_s > 2
    assert analysis.dropouts_per_s < MAX_DROPOUTS_PER_S
    assert analysis.echo_gain < MAX_ECHO_GAIN
    assert analysis.bandwidth_hz > 6000
    assert analysis.f0_hz == analysis.pitch_hz


@pytest.mark.parametrize("block_ms", [10, 20, 40])
@pytest.mark.parametrize("dc_offset", [0, 0.1])
def test_dropouts_are_found(speech, block_ms, dc_offset):
    block_indices = (np.arange(len(speech)) + 7) // (block_ms * RATE_HZ // 1000)
    is_kept = np.random.default_rng(0).random(len(speech))[block_indices] > 0.1
    assert analyse_samples(speech * is_kept + dc_offset).dropouts_per_s > MAX_DROPOUTS_PER_S


@pytest.mark.parametrize(("delay_samples", "gain"), [(641, 0.5), (1920, 0.5), (1922, -0.35), (6403, 0.7)])
def test_echo_gain_is_measured(speech, delay_samples, gain):
    echoed = np.pad(speech, (0, delay_samples)) + gain * np.pad(speech, (delay_samples, 0))
    assert analyse_samples(echoed).echo_gain == pytest.approx(abs(gain), abs=0.08)


@pytest.mark.parametrize("frequencies_hz", [[425], [440, 480], [400, 450], [697, 1209], [150, 300, 450, 600]], ids=str)
@pytest.mark.parametrize("duration_s", [0.4, 2])
def test_tones_are_not_speech(frequencies_hz, duration_s):
    time_s = np.arange(round(duration_s * RATE_HZ)) / RATE_HZ
    tone = np.pad(np.sin(2 * np.pi * np.outer(frequencies_hz, time_s)).sum(axis=0), RATE_HZ // 5)
    assert analyse_samples(0.1 * tone + np.random.default_rng(0).normal(0, 0.003, len(tone))).speech_s == 0


@pytest.mark.parametrize("kernel", [[0.5, 1, 0.5], [1, 1], [0, 1, 1]], ids=["linear", "hold", "hold-shifted"])
def test_imaging_does_not_widen_a_telephone_band(speech, kernel):
    upsampled = signal.upfirdn(kernel, soxr.resample(speech, RATE_HZ, 8000), up=2)
    assert analyse_samples(upsampled).bandwidth_hz == 4000


@pytest.mark.parametrize("target_hz", [55, 62, 70])
def test_pitch_marker_follows_a_deep_voice(speech, target_hz):
    semitones = 12 * np.log2(target_hz / analyse_samples(speech).pitch_hz)
    usual_hz, raised_hz = (
        compute_segment_markers(analyse_samples(ProsodyChange(1, semitones + rise).apply(speech)))["pitch_hz"]
        for rise in (0, 2)
    )
    assert usual_hz == pytest.approx(target_hz, rel=0.06)
    assert 12 * np.log2(raised_hz / usual_hz) == pytest.approx(2, abs=0.5)


@pytest.mark.parametrize("sample_count", [4000, 4001, 5119, 5120])
def test_shortest_segments_have_finite_measures(speech, sample_count):
    assert np.isfinite(analyse_samples(speech[8000 : 8000 + sample_count])[:-2]).all()
