import librosa
import numpy as np
import pytest
import scipy.signal
import scipy.stats

from sobervoice.features.is11.spectral import SPECTRAL_NAMES, compute_spectral_contours
from tests.features.is11.signals import RATE_HZ, make_harmonic_tone, make_synthetic_speech

FRAMING = {"frame_length": 320, "hop_length": 160, "center": False}
HZ = np.arange(1, 161) * 50.0


def compute_named_contours(samples):
    return dict(zip(SPECTRAL_NAMES, compute_spectral_contours(samples), strict=True))


def stack_contours(contours, prefix):
    return np.array([values for name, values in contours.items() if name.startswith(prefix)])


@pytest.fixture(scope="module")
def speech():
    return 1000 * make_synthetic_speech(3)  # Far above the noise floor, and longer than one batch of frames.


@pytest.fixture(scope="module")
def power(speech):
    window = np.hamming(320)
    spectrum = librosa.stft(speech.astype(float), n_fft=320, hop_length=160, window=window, center=False)
    return np.abs(spectrum[1:]) ** 2 * 2 / 320 / np.square(window).sum()


@pytest.fixture(scope="module")
def mel(power):
    return librosa.filters.mel(sr=RATE_HZ, n_fft=320, n_mels=26, fmin=20, htk=True, norm=None)[:, 1:] @ power


def test_rms_and_zero_crossings_match_librosa(speech):
    contours = compute_named_contours(speech)
    assert contours["rms_energy"] == pytest.approx(librosa.feature.rms(y=speech, **FRAMING)[0], rel=1e-4)
    crossings = librosa.feature.zero_crossing_rate(speech, **FRAMING)[0]
    assert contours["zero_crossing_rate"] == pytest.approx(crossings, abs=0.01)


def test_mfcc_match_librosa(speech, mel):
    expected = librosa.feature.mfcc(S=np.log(mel), n_mfcc=13)[1:]
    np.testing.assert_allclose(stack_contours(compute_named_contours(speech), "mfcc"), expected, atol=2e-3)


def test_rasta_matches_scipy(speech, mel):
    contours = compute_named_contours(speech)
    bands = stack_contours(contours, "rasta_band")
    filtered = scipy.signal.lfilter([0.2, 0.1, 0, -0.1, -0.2], [1, -0.94], np.log(mel / mel[:, :1]))
    weights = bands[:, :1]  # The filter's output is 0 in the first frame.
    np.testing.assert_allclose(bands, weights * np.cbrt(np.exp(filtered)), rtol=1e-3)
    np.testing.assert_allclose(contours["rasta_loudness"], bands.sum(axis=0), rtol=1e-5)
    np.testing.assert_allclose(contours["loudness"], (weights * np.cbrt(mel)).sum(axis=0), rtol=1e-3)


def test_loudness_peaks_near_3_khz():
    loudness = [compute_named_contours(make_harmonic_tone(hz, [1]))["loudness"].mean() for hz in (100, 500, 3000, 7500)]
    assert loudness[0] < loudness[1] < loudness[2] > loudness[3]


@pytest.mark.parametrize("percent", [25, 50, 75, 90])
def test_roll_off_matches_librosa(speech, power, percent):
    expected = librosa.feature.spectral_rolloff(S=power, freq=HZ, roll_percent=percent / 100)[0]
    assert compute_named_contours(speech)[f"roll_off_{percent}"] == pytest.approx(expected, abs=25.1)


def test_spectral_shape_matches_scipy(speech, power):
    contours = compute_named_contours(speech)
    for frame in (1, 30, 127, 128, 250):
        spectrum = power[:, frame]
        moments = scipy.stats.rv_discrete(values=(HZ, spectrum / spectrum.sum())).stats(moments="vsk")
        expected = {
            "flux": np.linalg.norm(np.sqrt(spectrum) - np.sqrt(power[:, frame - 1])),
            "entropy": scipy.stats.entropy(spectrum, base=2),
            "variance": moments[0],
            "skewness": moments[1],
            "kurtosis": moments[2] + 3,
            "slope": scipy.stats.linregress(HZ[:140] / 1000, 10 * np.log10(spectrum[:140])).slope,
        }
        actual = {name: contours[f"spectral_{name}"][frame] for name in expected}
        assert actual == pytest.approx(expected, rel=2e-3, abs=1e-3)


@pytest.mark.parametrize(("hz", "low", "high"), [(300, 1, 0), (820, 0, 0), (2000, 0, 1), (6000, 0, 0)])
def test_a_tone_puts_its_mean_square_in_its_band(hz, low, high):
    contours = compute_named_contours(make_harmonic_tone(hz, [1]))
    assert contours["energy_25_650_hz"] / 0.005 == pytest.approx(low, abs=0.01)
    assert contours["energy_1000_4000_hz"] / 0.005 == pytest.approx(high, abs=0.01)
