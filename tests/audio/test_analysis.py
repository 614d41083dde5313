"""Test the speech analysis network and the front end."""

import numpy as np
import pytest
from scipy import signal

from scripts import open_data
from sobervoice.audio.discovery import list_audio_files
from sobervoice.audio.loading import load_audio
from sobervoice.audio.samples import RATE_HZ
from sobervoice.data.cabin.cabin import TEST_PART, Cabin
from sobervoice.data.cabin.rooms import DEPOT, OFFICE
from sobervoice.data.corpus.read import read_corpus
from sobervoice.features.cached_audio import CachedAudio
from sobervoice.features.front_end import apply_front_end
from tests.speech_samples import (
    add_road_noise,
    attenuate_and_quantize,
    generate_melody,
    generate_silence,
    join_with_pauses,
    load_sentences,
    resample_round_trip,
)


def analyse_samples(samples):
    return CachedAudio.from_samples(samples).analysis


def measure_speech_s(samples):
    return sum(segment.analysis.speech_s for segment in CachedAudio.from_samples(samples).find_speech_segments())


def generate_knocks():
    decay = np.exp(-np.arange(RATE_HZ // 2) / 600)
    return (np.random.default_rng(0).normal(0, 0.2, (8, len(decay))) * decay).ravel().astype(np.float32)


NON_SPEECH = {
    "nothing": lambda: generate_silence(0),
    "20 ms": lambda: load_sentences(1)[0][8000:8320],
    "silence": lambda: generate_silence(3),
    "DC": lambda: generate_silence(3) + np.float32(0.5),
    "hiss": lambda: np.random.default_rng(0).standard_normal(48_000, np.float32),
    "a tone": lambda: np.sin(np.arange(48_000, dtype=np.float32) * 0.2),
    "city": lambda: add_road_noise(generate_silence(5), "city"),
    "cobble": lambda: add_road_noise(generate_silence(5), "cobble"),
    "a chime": lambda: np.tile(np.concatenate([generate_melody(0.5), generate_silence(0.5)]), 4),
    "knocks": generate_knocks,
    "a melody": generate_melody,
}


@pytest.mark.parametrize("name", NON_SPEECH)
def test_non_speech_has_no_speech_whole_or_segmented(name):
    samples = NON_SPEECH[name]()
    assert measure_speech_s(samples) == analyse_samples(samples).speech_s == 0


@pytest.mark.parametrize(
    "change", [attenuate_and_quantize, lambda clip: resample_round_trip(clip, 44_100), lambda clip: clip * 1e4]
)
def test_inaudible_changes_do_not_affect_the_analysis(change):
    for clip in load_sentences(1)[:4]:
        before, after = analyse_samples(clip), analyse_samples(change(clip))
        assert (after.speech_start_index, after.speech_end_index) == pytest.approx(
            (before.speech_start_index, before.speech_end_index), abs=400
        )
        assert (after.pitch_hz, after.tempo) == pytest.approx((before.pitch_hz, before.tempo), rel=0.02)


@pytest.mark.parametrize("road", ["city", "highway", "cobble"])
def test_finds_speech_boundaries_in_road_noise(road):
    noisy = analyse_samples(add_road_noise(np.pad(load_sentences(1)[0], RATE_HZ), road))
    clean = analyse_samples(load_sentences(1)[0])
    assert (noisy.speech_start_index - RATE_HZ, noisy.speech_end_index - RATE_HZ) == pytest.approx(
        (clean.speech_start_index, clean.speech_end_index), abs=0.3 * RATE_HZ
    )


@pytest.mark.parametrize("snr_db", [5, 15])
def test_snr_is_measured_in_the_voice_band(snr_db):
    band = signal.butter(8, [250, 3500], "bandpass", fs=RATE_HZ, output="sos")
    estimates_db = []
    for seed, clip in enumerate(load_sentences(1)[:6]):
        noise = np.random.default_rng(seed).standard_normal(len(clip))
        voice_power = np.sum(signal.sosfilt(band, clip) ** 2) / (analyse_samples(clip).speech_s * RATE_HZ)
        noise *= np.sqrt(voice_power / signal.sosfilt(band, noise).var() / 10 ** (snr_db / 10))
        estimates_db.append(analyse_samples((clip + noise).astype(np.float32)).snr_db)
    assert np.mean(estimates_db) == pytest.approx(snr_db, abs=3)


def test_c50_decreases_with_reverberation():
    dry, office, depot = (
        np.mean([analyse_samples(room(clip)).c50_db for clip in load_sentences(1)[:6]])
        for room in (np.asarray, OFFICE.apply, DEPOT.apply)
    )
    assert dry > 17 > office > depot + 2


def test_long_clip_is_analysed_in_windows():
    stream = np.concatenate([generate_silence(65), join_with_pauses(load_sentences(1)[:3])])
    long_clip, speech_only = analyse_samples(stream), analyse_samples(stream[65 * RATE_HZ :])
    assert long_clip.speech_s == pytest.approx(speech_only.speech_s, rel=0.1)
    assert long_clip.speech_start_index - 65 * RATE_HZ == pytest.approx(speech_only.speech_start_index, abs=2000)


def test_front_end_filters_normalises_and_adds_a_noise_floor():
    audio = CachedAudio.from_samples(add_road_noise(np.pad(load_sentences(1)[0], RATE_HZ), "highway"))
    taps = signal.firwin(641, [200, 7000], window=("kaiser", 8), pass_zero=False, fs=RATE_HZ)
    speech_slice = slice(int(audio.analysis.speech_start_index) - 1600, int(audio.analysis.speech_end_index) + 1600)
    expected = signal.fftconvolve(audio.samples, taps, "same")[speech_slice]
    difference = (apply_front_end(audio) - 0.05 * expected / expected.std())[400:-400]
    assert difference.std() == pytest.approx(0.05 * 10 ** (-35 / 20), rel=0.1)


def test_finds_real_speech_in_every_condition(shared_data):
    utterances = read_corpus(shared_data / "sad.csv", positive="sad").utterances[::47]
    cabin = Cabin(music=shared_data / "music")
    for condition in cabin.conditions:
        speech_durations_s = [
            measure_speech_s(cabin.draw_clip(utterance, condition, TEST_PART).load()) for utterance in utterances
        ]
        assert np.count_nonzero(speech_durations_s) >= 8, condition


def test_finds_whispers_shouts_and_telephone_calls(shared_data):
    assert all(measure_speech_s(load_audio(path)) > 0.5 for path in list_audio_files(shared_data / "acted"))
    shouts = sorted((shared_data / "ravdess").glob("03-01-0[56]-02-01-01-*"))  # A few are classified as singing.
    assert np.mean([measure_speech_s(load_audio(path)) > 0.5 for path in shouts]) >= 0.85
    calls = [resample_round_trip(load_audio(path), 8000) for path in list_audio_files(shared_data / "everyday")[::100]]
    assert all(measure_speech_s(clip) > 0.5 for clip in calls)


def test_few_excerpts_of_held_out_music_count_as_speech(shared_data):
    tracks = [
        load_audio(shared_data / row["path"], end_s=20)
        for row in open_data.list_sound_rows(shared_data, "music", held_out=True)
    ]
    assert np.mean([measure_speech_s(excerpt) > 0 for track in tracks for excerpt in np.array_split(track, 5)]) < 0.1
