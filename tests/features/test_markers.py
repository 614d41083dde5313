"""Test the markers of voice and timing."""

import numpy as np
import parselmouth
import pytest

from benchmarks.degradations import DEGRADATIONS
from scripts.prosody_change import ProsodyChange
from sobervoice.audio.analysis import NUCLEI_FRAME_RATE_HZ
from sobervoice.audio.samples import RATE_HZ
from sobervoice.features.cached_audio import CachedAudio
from sobervoice.features.markers import MarkerFeatures, compute_segment_markers
from tests.speech_samples import generate_silence, join_with_pauses, load_sentences


def extract_markers(samples):
    features = MarkerFeatures((*MarkerFeatures().markers, "tempo"))
    return dict(zip(features.names, CachedAudio.from_samples(samples).get_features(features), strict=True))


def compute_syllable_markers(lengths_s):
    """Return the markers of one syllable for length_s of `lengths_s`; a negative length is a pause."""
    nuclei = np.concatenate(
        [np.hanning(round(abs(length_s) * NUCLEI_FRAME_RATE_HZ)) * (length_s > 0) for length_s in lengths_s]
    )
    return compute_segment_markers(CachedAudio.from_samples(load_sentences(1)[0]).analysis._replace(nuclei=nuclei))


@pytest.fixture(scope="module")
def speech():
    return join_with_pauses(load_sentences(1)[:8])


@pytest.fixture(scope="module")
def clean_markers(speech):
    return extract_markers(speech)


def test_pitch_matches_praat(speech, clean_markers):
    pitch_hz = parselmouth.Sound(speech.astype(float), RATE_HZ).to_pitch().selected_array["frequency"]
    semitones = 12 * np.log2(pitch_hz[pitch_hz > 0] / clean_markers["pitch_hz"])
    assert abs(np.median(semitones)) < 0.5


@pytest.mark.parametrize("change", [ProsodyChange(0.8, 0), ProsodyChange(1.0, 2.0), ProsodyChange(1.15, -1.0)])
def test_tempo_and_pitch_follow_a_change(speech, clean_markers, change):
    before, after = clean_markers, extract_markers(change.apply(speech))
    assert 12 * np.log2(after["pitch_hz"] / before["pitch_hz"]) == pytest.approx(change.semitones, abs=0.25)
    assert after["syllables_per_s"] / before["syllables_per_s"] == pytest.approx(change.tempo**0.75, abs=0.05)
    assert after["tempo"] / before["tempo"] == pytest.approx(change.tempo, rel=0.07)


@pytest.mark.parametrize("name", ["highway", "office", "compressed"])
def test_degradations_preserve_pitch_and_tempo(speech, clean_markers, name):
    clean, degraded = clean_markers, extract_markers(DEGRADATIONS[name](speech, 1))
    assert degraded["pitch_hz"] == pytest.approx(clean["pitch_hz"], rel=0.04)
    assert degraded["tempo"] == pytest.approx(clean["tempo"], rel=0.06)


def test_names_match_detectors_of_format_1():
    timing = ("syllables_per_s", "pause_percent", "irregularity_percent")
    assert MarkerFeatures().names == ("pitch_hz", "pitch_variability_semitones", *timing, "snr_db", "speech_s")


def test_pause_percent_counts_inner_pauses():
    assert compute_syllable_markers([0.2] * 20)["pause_percent"] == 0
    assert compute_syllable_markers([-1, *[0.2] * 8, -0.8, *[0.2] * 8, -1])["pause_percent"] == pytest.approx(20, abs=2)


def test_irregularity_is_the_pairwise_variability_index():
    assert compute_syllable_markers([0.26] * 20)["irregularity_percent"] == 0
    # Peaks lie 0.22, 0.32, 0.42 and 0.32 s apart.
    uneven = compute_syllable_markers([0.22, 0.22, 0.42, 0.42] * 6)["irregularity_percent"]
    assert uneven == pytest.approx(100 * (0.1 / 0.27 + 0.1 / 0.37) / 2, abs=1)


@pytest.mark.parametrize("duration_s", [0, 0.02, 2])
def test_no_speech_gives_zeros(duration_s):
    assert set(extract_markers(generate_silence(duration_s)).values()) == {0}
