"""Rooms, a passenger, talk radio and whole trips. Each speaker is a sine tone of a distinct frequency."""

import itertools
import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from scipy import fft

from sobervoice.audio.samples import RATE_HZ
from sobervoice.data.cabin.cabin import TEST_PART, Cabin
from sobervoice.data.cabin.conditions import CONDITIONS, parse_condition, sort_conditions
from sobervoice.data.cabin.rooms import generate_impulse_response
from sobervoice.data.corpus.utterance import Utterance
from sobervoice.errors import SobervoiceError
from tests.synthetic_music import write_tunes

TONES_HZ = {f"person{index}": 500 + 300 * index for index in range(8)}


@pytest.fixture(scope="module")
def talk_directory(tmp_path_factory):
    root = tmp_path_factory.mktemp("people")
    for speaker, hz in TONES_HZ.items():
        (root / speaker).mkdir()
        for take in range(3):
            time_s = np.arange((2 + take) * RATE_HZ) / RATE_HZ
            soundfile.write(root / speaker / f"{take}.wav", 0.1 * np.sin(2 * np.pi * hz * time_s + take), RATE_HZ)
    return root


@pytest.fixture(scope="module")
def utterances(talk_directory):
    return [
        Utterance(f"{path.parent.name}/{path.name}", path, path.parent.name)
        for path in sorted(talk_directory.glob("*/*"))
    ]


def measure_band_levels_db(samples, bands_hz):
    fft_length = fft.next_fast_len(len(samples), real=True)
    power = np.abs(fft.rfft(samples * np.hanning(len(samples)), fft_length)) ** 2 / (len(samples) * fft_length)
    hz = fft.rfftfreq(fft_length, 1 / RATE_HZ)
    return [10 * np.log10(power[slice(*hz.searchsorted(band_hz))].sum() + 1e-20) for band_hz in bands_hz]


def measure_level_db(samples, low_hz, high_hz):
    return measure_band_levels_db(samples, [(low_hz, high_hz)])[0]


def detect_speakers(samples):
    levels = measure_band_levels_db(samples, [(hz - 20, hz + 20) for hz in TONES_HZ.values()])
    return {speaker for speaker, level in zip(TONES_HZ, levels, strict=True) if level > -65}


def test_names_compose_in_any_order():
    names = ["passenger+highway", "depot", "radio10+city", "cobble", "highway+passenger", "clean", "office+music0"]
    assert sort_conditions(names) == ["clean", "cobble", "highway+passenger", "depot", "city+radio10", "office+music0"]
    assert [parse_condition(name) for name in CONDITIONS] == list(CONDITIONS.values())
    assert len(CONDITIONS) == 16


@pytest.mark.parametrize("name", ["", "garage", "city+highway", "office+depot", "city+music", "city+", "radio100"])
def test_unknown_name_error_lists_the_components(name):
    with pytest.raises(SobervoiceError, match=r"office.*radioN.*passenger"):
        parse_condition(name)


def test_mix_keys_are_stable_across_releases(utterances):
    mix = Cabin().draw_clip(utterances[0], "highway", TEST_PART).mix
    assert mix.key == "1+highway/1238579006744773493@0.1937103271484375:-9.73"
    assert (
        Cabin().among(utterances).draw_clip(utterances[0], "office+highway+passenger", TEST_PART).mix.noise == mix.noise
    )


@pytest.mark.parametrize(("name", "rt60_s"), [("office", 0.55), ("depot", 0.9)])
def test_room_has_its_nominal_rt60(utterances, name, rt60_s):
    mix = Cabin().draw_clip(utterances[0], name, TEST_PART).mix
    response = mix.apply(np.eye(1, RATE_HZ, dtype=np.float32)[0])
    np.testing.assert_allclose(
        response[: len(generate_impulse_response(mix.room))], generate_impulse_response(mix.room), atol=1e-6
    )
    early, late = (measure_level_db(response[start : start + 1600], 500, 1500) for start in (1600, 6400))
    assert 60 * 0.3 / (early - late) == pytest.approx(rt60_s, rel=0.2)


def test_training_rooms_span_the_sizes_and_no_part_shares_one(utterances):
    cabin = Cabin()
    names = cabin.conditions_with_rooms[len(cabin.conditions) :]
    rooms = [
        {cabin.draw_clip(utterance, name, part).mix.room for utterance in utterances for name in names}
        for part in range(4)
    ]
    assert len({room.seed for part in rooms for room in part}) == sum(map(len, rooms))
    times_s = [room.rt60_s for part in rooms for room in part]
    assert (min(times_s), max(times_s)) == (0.2, 1.0)


@pytest.mark.parametrize(("condition", "other_count"), [("passenger", 1), ("radio10", 1), ("radio10+passenger", 2)])
def test_competing_speech_is_from_other_speakers_of_the_same_part(utterances, condition, other_count):
    cabin = Cabin().among(utterances[:9]).among(utterances[9:], part=0)
    for utterance in utterances[:9]:
        speakers = detect_speakers(cabin.draw_clip(utterance, condition, TEST_PART).load())
        assert utterance.speaker in speakers <= {"person0", "person1", "person2"}
        assert len(speakers) == 1 + other_count
    with pytest.raises(SobervoiceError, match="--talk"):
        Cabin().among(utterances[:3]).draw_clip(utterances[0], condition, TEST_PART)


def test_passenger_is_independent_of_labels(utterances):
    relabelled = [replace(utterance, positive=bool(index % 2)) for index, utterance in enumerate(utterances)]
    keys = [
        Cabin().among(corpus).draw_clip(corpus[1], "passenger", TEST_PART).mix.key
        for corpus in (utterances, relabelled)
    ]
    assert keys[0] == keys[1]


def test_talk_speakers_are_disjoint_between_parts_and_exclude_the_driver(talk_directory, utterances):
    cabin = Cabin(talk=talk_directory)
    parts = [
        {cabin.draw_clip(utterance, "passenger", part).mix.passenger.talker.speaker for utterance in utterances}
        for part in range(4)
    ]
    assert sorted(speaker for part in parts for speaker in part) == sorted(TONES_HZ)
    assert all(
        cabin.draw_clip(utterance, "passenger", 0).mix.passenger.talker.speaker != utterance.speaker
        for utterance in utterances
    )
    test_cabin = cabin.select_for_testing(cabin.get_recording_digests([0, 1]))
    tested = {
        test_cabin.draw_clip(utterance, "passenger", TEST_PART).mix.passenger.talker.speaker for utterance in utterances
    }
    assert tested == parts[2] | parts[3]


def test_interleaved_turns_rarely_overlap_and_keep_all_driver_samples(utterances):
    passenger = Cabin().among(utterances).draw_clip(utterances[0], "passenger", TEST_PART).mix.passenger
    speech = np.random.default_rng(0).normal(0, 0.1, 600 * RATE_HZ).astype(np.float32)
    turns = passenger.interleave_turns(speech, 0.01)
    np.testing.assert_array_equal(np.concatenate([turn.samples for turn in turns if turn.is_driver]), speech)
    overlaps = [first.start + len(first.samples) > second.start for first, second in itertools.pairwise(turns)]
    assert 0.15 < np.mean(overlaps) < 0.4
    passenger_samples = np.concatenate([turn.samples for turn in turns if not turn.is_driver])
    assert 20 * np.log10(0.1 / passenger_samples.std()) == pytest.approx(passenger.ratio_db, abs=0.1)


def test_talk_radio_is_band_limited_and_at_its_level(tmp_path, utterances):
    soundfile.write(tmp_path / "hiss.wav", np.random.default_rng(0).normal(0, 0.1, 5 * RATE_HZ), RATE_HZ)
    speech = utterances[0].load()
    radio = Cabin(talk=tmp_path).select_for_testing(()).draw_typical_mix("radio10").apply(speech) - speech
    assert 20 * np.log10(speech.std() / radio.std()) == pytest.approx(10, abs=0.01)
    assert (
        max(measure_level_db(radio, 0, 100), measure_level_db(radio, 6000, 6100))
        < measure_level_db(radio, 1000, 1100) - 25
    )


def test_a_trip_has_each_voice_at_its_stated_times(utterances):
    trip = Cabin().among(utterances).trip(utterances[:3] * 6, "passenger")
    samples = np.concatenate(list(trip.blocks()))
    assert len(samples) / RATE_HZ == pytest.approx(trip.duration_s)
    assert [end - start for start, end in trip.driver_spans_s] == pytest.approx([2, 3, 4] * 6)
    assert len(trip.turns) > 24
    for turn in trip.turns:
        middle = round((turn.start_s + turn.end_s) / 2 * RATE_HZ)
        speaker = "person0" if turn.utterance else trip.passenger.talker.speaker
        assert detect_speakers(samples[middle - 1600 : middle + 1600]) == {speaker}


def test_trip_is_deterministic_and_has_a_continuous_background(tmp_path, utterances):
    cabin = Cabin(music=write_tunes(tmp_path, 8))

    def render_trip(condition, cabin=cabin):
        return np.concatenate(list(pickle.loads(pickle.dumps(cabin.trip(utterances[:3] * 4, condition))).blocks()))

    clean = render_trip("clean")
    for condition, ratio_db in [
        ("highway", cabin.trip(utterances, "highway").backgrounds[0].ratio_db),
        ("music10", 10),
    ]:
        added = render_trip(condition) - clean
        assert 20 * np.log10(0.1 / 2**0.5 / added.std()) == pytest.approx(ratio_db, abs=0.3)
        assert added[: len(added) // RATE_HZ * RATE_HZ].reshape(-1, RATE_HZ).std(axis=1).min() > 0.5 * added.std()
    np.testing.assert_array_equal(render_trip("depot+city"), render_trip("depot+city"))
    assert len(render_trip("clean", Cabin(seed=1))) != len(clean)


def test_long_trip_has_bounded_memory(utterances):
    trip = Cabin().among(utterances).trip(utterances[:3] * 30, "city+radio10+passenger")
    tracemalloc.start()
    length = sum(map(len, trip.blocks()))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 30e6 < 4 * length
