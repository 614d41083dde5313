import itertools
import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from sobervoice.audio.samples import RATE_HZ
from sobervoice.data.cabin.cabin import TEST_PART, Cabin
from sobervoice.data.cabin.clip import Mix
from sobervoice.data.cabin.conditions import CONDITIONS, MEAN_SNR_DB, ROADS
from sobervoice.data.cabin.weighting import compute_a_weighted_snr_db
from sobervoice.data.corpus.utterance import Utterance
from sobervoice.errors import AudioError, SobervoiceError
from tests.synthetic_music import generate_tune, write_tunes

UTTERANCE = Utterance("a.wav", Path("/nowhere/a.wav"), "speaker")
SPEECH = generate_tune(99).astype(np.float32)


def draw_mixes(cabin, condition, part, count=200):
    return [cabin.draw_clip(UTTERANCE, condition, part, epoch).mix for epoch in range(count)]


def collect_song_paths(cabin, part):
    return {mix.music.source.recording.path for mix in draw_mixes(cabin, "city+music5", part)}


def measure_ratio_db(speech, added):
    return 10 * np.log10(np.sum(speech.astype(float) ** 2) / np.sum(added.astype(float) ** 2))


@pytest.fixture(scope="module")
def music_cabin(tmp_path_factory):
    return Cabin(music=write_tunes(tmp_path_factory.mktemp("music"), 8))


@given(
    condition=st.sampled_from(list(CONDITIONS)[1:]),
    length=st.integers(1, 300_000),
    gain=st.sampled_from([1e-3, 1.0, 4.0]),
    epoch=st.integers(0, 1000),
)
def test_measured_ratios_equal_the_drawn_ones(music_cabin, condition, length, gain, epoch):
    speech = np.resize(SPEECH, length) * np.float32(gain)
    mix = music_cabin.draw_clip(UTTERANCE, condition, TEST_PART, epoch).mix
    mixed, without_music = mix.apply(speech), Mix(mix.noise).apply(speech)
    assert (mixed.dtype, mixed.shape) == (np.float32, speech.shape)
    assert measure_ratio_db(speech, without_music - speech) == pytest.approx(mix.snr_db, abs=0.01)
    if expected_db := CONDITIONS[condition].music_db:
        assert measure_ratio_db(speech, mixed - without_music) == pytest.approx(expected_db, abs=0.01)


@pytest.mark.parametrize(("levels", "road"), list(itertools.product(MEAN_SNR_DB, ROADS)))
def test_snrs_spread_around_their_mean(levels, road):
    snrs_db = [mix.snr_db for mix in draw_mixes(Cabin(levels=levels), road, 0, 2000)]
    assert np.mean(snrs_db) == pytest.approx(MEAN_SNR_DB[levels][road], abs=0.3)
    assert np.std(snrs_db) == pytest.approx(4, abs=0.3)


def test_a_weighting_attenuates_low_frequency_noise():
    mix = Cabin().draw_typical_mix("cobble")
    assert mix.snr_db == -35
    assert 20 < compute_a_weighted_snr_db(SPEECH, mix) - mix.snr_db < 35


def test_draw_depends_on_seed_and_id_but_not_on_label():
    key = Cabin().draw_clip(UTTERANCE, "city", 0).mix.key
    assert Cabin().draw_clip(replace(UTTERANCE, positive=True, speaker="other"), "city", 0).mix.key == key
    assert Cabin().draw_clip(replace(UTTERANCE, id="b.wav"), "city", 0).mix.key != key
    assert Cabin(seed=1).draw_clip(UTTERANCE, "city", 0).mix.key != key
    assert Cabin(levels="physical").draw_clip(UTTERANCE, "city", 0).mix.key != key


def test_mix_pickles_compactly(music_cabin):
    mix = music_cabin.draw_clip(UTTERANCE, "cobble+music10", 2).mix
    mixed, pickled = mix.apply(SPEECH), pickle.dumps(mix)
    assert len(pickled) < 1000
    assert np.array_equal(pickle.loads(pickled).apply(SPEECH), mixed)


def test_silent_input_gets_noise_and_empty_input_stays_empty():
    mix = Cabin().draw_typical_mix("city")
    assert mix.apply(np.zeros(1000, np.float32)).std() > 0
    assert len(mix.apply(np.zeros(0, np.float32))) == 0


def test_parts_and_seeds_share_no_car():
    cars = [
        {mix.noise.source.car for mix in draw_mixes(Cabin(seed=seed), "city", part)}
        for seed in (0, 1)
        for part in range(4)
    ]
    assert len(set().union(*cars)) == sum(map(len, cars)) == 8 * 12


def test_song_partition_is_balanced_and_independent_of_seed(tmp_path):
    write_tunes(tmp_path, 8)
    parts = [collect_song_paths(Cabin(music=tmp_path), part) for part in range(4)]
    assert [len(part) for part in parts] == [2, 2, 2, 2]
    assert len(set().union(*parts)) == 8
    assert parts == [collect_song_paths(Cabin(music=tmp_path, seed=7), part) for part in range(4)]


def test_copies_count_as_one_recording(tmp_path):
    write_tunes(tmp_path, 3)
    shutil.copy(tmp_path / "0.wav", tmp_path / "copy.wav")
    soundfile.write(tmp_path / "lossless.flac", *soundfile.read(tmp_path / "1.wav", dtype="int16"))
    cabin = Cabin(music=tmp_path)
    assert len(cabin.music.recordings) == 3
    assert collect_song_paths(cabin, 0) == collect_song_paths(cabin, 1)
    assert len(collect_song_paths(cabin, 0) | collect_song_paths(cabin, 2) | collect_song_paths(cabin, 3)) == 3


def test_an_overwritten_song_changes_the_key(tmp_path):
    keys = set()
    for seed in (0, 1):
        soundfile.write(tmp_path / "song.wav", generate_tune(seed), RATE_HZ)
        keys.add(Cabin(music=tmp_path).select_for_testing(()).draw_typical_mix("city+music5").key)
    assert len(keys) == 2


def test_select_for_testing_excludes_training_recordings(music_cabin, tmp_path):
    used = music_cabin.get_recording_digests([0, 1, 2])
    assert collect_song_paths(music_cabin.select_for_testing(used), TEST_PART) == collect_song_paths(
        music_cabin, TEST_PART
    )
    with pytest.raises(SobervoiceError, match="used in training"):
        collect_song_paths(music_cabin.select_for_testing(music_cabin.get_recording_digests(range(4))), TEST_PART)

    single_song_cabin = Cabin(music=write_tunes(tmp_path, 1, first_seed=50))
    assert collect_song_paths(single_song_cabin.select_for_testing(used), TEST_PART) == {tmp_path / "50.wav"}
    with pytest.raises(SobervoiceError, match="at least 3"):
        collect_song_paths(single_song_cabin, 0)


def test_noise_named_after_a_road_is_used_for_that_road(tmp_path):
    for index, road in enumerate(ROADS):
        write_tunes(tmp_path / road.title(), 3, first_seed=3 * index)
    cabin = Cabin(noise=tmp_path)
    for road, part in itertools.product(ROADS, range(4)):
        assert {mix.noise.source.recording.path.parent.name for mix in draw_mixes(cabin, road, part, 9)} == {
            road.title()
        }
    assert not cabin.get_recording_digests([0, 1, 2]) & cabin.get_recording_digests([TEST_PART])


def test_unnamed_noise_is_used_for_every_road(tmp_path):
    cabin = Cabin(noise=write_tunes(tmp_path))
    recordings = {mix.noise.source.recording for road in ROADS for mix in draw_mixes(cabin, road, TEST_PART, 9)}
    assert len(recordings) == 1


def test_silent_intervals_are_never_selected(tmp_path):
    gap = np.zeros(40 * RATE_HZ)
    soundfile.write(
        tmp_path / "gaps.flac", np.concatenate([gap, generate_tune(0), gap[:RATE_HZ], generate_tune(1), gap]), RATE_HZ
    )
    silence = np.zeros(5 * RATE_HZ, np.float32)
    for mix in draw_mixes(Cabin(noise=tmp_path).select_for_testing(()), "city", TEST_PART, 40):
        loudness = mix.apply(silence).reshape(50, -1).std(axis=1)
        assert loudness.min() > 0.3 * loudness.max()


def test_long_recording_gives_short_excerpts_throughout(tmp_path):
    cabin = Cabin(noise=write_tunes(tmp_path, 1, duration_s=120)).select_for_testing(())
    excerpts = {mix.noise.source for mix in draw_mixes(cabin, "city", TEST_PART)}
    assert len(excerpts) == 8
    assert max(excerpt.start_s for excerpt in excerpts) > 60
    assert all(len(excerpt.get_loop()) <= 15 * RATE_HZ for excerpt in excerpts)


@pytest.mark.parametrize("option", ["noise", "music"])
@pytest.mark.parametrize("samples", [np.zeros(RATE_HZ), np.full(RATE_HZ, 0.5), np.zeros(0)])
def test_a_silent_file_is_an_error(tmp_path, option, samples):
    soundfile.write(write_tunes(tmp_path) / "quiet.wav", samples, RATE_HZ)
    with pytest.raises(AudioError, match=r"quiet\.wav: is silent"):
        Cabin(**{option: tmp_path})


def test_invalid_argument_errors_name_the_fix(tmp_path):
    with pytest.raises(AudioError, match="holds no audio"):
        Cabin(music=tmp_path)
    with pytest.raises(AudioError, match="does not exist"):
        Cabin(noise=tmp_path / "missing")
    with pytest.raises(SobervoiceError, match="paper, physical"):
        Cabin(levels="loud")
    with pytest.raises(SobervoiceError, match="city, highway"):
        Cabin().draw_clip(UTTERANCE, "gravel", 0)
    with pytest.raises(SobervoiceError, match="--music"):
        Cabin().draw_clip(UTTERANCE, "city+music5", 0)


def test_without_music_four_conditions_run(music_cabin):
    assert Cabin().conditions == ("clean", "city", "highway", "cobble")
    assert len(Cabin().unavailable_conditions) == 12
    assert (len(music_cabin.conditions), music_cabin.unavailable_conditions) == (16, ())


def test_m4a_song_is_split_into_excerpts(tmp_path):
    with av.open(tmp_path / "song.m4a", "w") as container:
        stream = container.add_stream("aac", RATE_HZ, layout="mono")
        frame = av.AudioFrame.from_ndarray(generate_tune(0, 25).astype(np.float32)[None], "fltp", "mono")
        frame.sample_rate = RATE_HZ
        container.mux([*stream.encode(frame), *stream.encode()])
    excerpts = {mix.music.source for mix in draw_mixes(Cabin(music=tmp_path).select_for_testing(()), "city+music5", 3)}
    assert {excerpt.start_s for excerpt in excerpts} == {0, 5, 10}
    assert all(len(excerpt.get_loop()) > 14 * RATE_HZ for excerpt in excerpts)
