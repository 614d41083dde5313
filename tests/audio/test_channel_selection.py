"""Test the selection of the channel that holds the voice."""

import pickle

import numpy as np
import pytest

from sobervoice.audio import channel_selection
from sobervoice.audio.channel_selection import SeveralVoicesError
from sobervoice.audio.loading import load_audio
from sobervoice.data.cabin.road_noise import generate_road_noise
from sobervoice.data.cabin.rooms import DEPOT, Room
from sobervoice.errors import AudioError
from tests.speech_samples import load_sentences
from tests.synthetic_music import generate_tune

SAMPLE_COUNT = 6 * 16_000


@pytest.fixture(scope="module")
def speakers():
    voices = [np.concatenate(load_sentences(day)[first_index:])[:SAMPLE_COUNT] for day, first_index in ((1, 0), (2, 5))]
    return [0.05 * voice / voice.std() for voice in voices]


def arrange_in_turns(first, second, crosstalk):
    first, second = np.pad(first, (0, SAMPLE_COUNT)), np.pad(second, (SAMPLE_COUNT, 0))
    cabin = Room(0.1, 0)
    return [first + crosstalk * cabin.apply(second), second + crosstalk * cabin.apply(first)]


@pytest.mark.parametrize(
    "arrange",
    [
        lambda first, second: [first, second],
        lambda first, second: [first, 0.1 * second],
        lambda first, second: arrange_in_turns(first, second, 0),
        lambda first, second: arrange_in_turns(first, second, 0.15),
    ],
    ids=["at once", "second quieter", "in turns", "with crosstalk"],
)
def test_two_speakers_require_a_channel(speakers, arrange):
    channels = np.stack(arrange(*speakers))
    with pytest.raises(SeveralVoicesError, match="--channel") as error_info:
        load_audio(channels, 16_000)
    assert pickle.loads(pickle.dumps(error_info.value)).channels == (1, 2)
    for number in (1, 2):
        np.testing.assert_allclose(load_audio(channels, 16_000, channel=number), channels[number - 1])
    assert len(load_audio(channels, 16_000, several_voices_ok=True)) == channels.shape[1]


def test_each_speaker_is_listed_once(speakers):
    first, second = speakers
    with pytest.raises(SeveralVoicesError, match="channels 2 and 4"):
        load_audio(np.stack([0 * first, first, 0.5 * first, second]), 16_000)


@pytest.mark.parametrize(
    "derive_second_channel",
    [
        lambda voice: 0.5 * np.roll(voice, 3000),
        lambda voice: 0.5 * DEPOT.apply(voice),
        lambda voice: 0.3 * voice + 0.1 * generate_road_noise("highway", 0)[:SAMPLE_COUNT],
        lambda voice: np.resize(generate_tune(1), SAMPLE_COUNT),
        lambda voice: np.clip(20 * voice, -0.5, 0.5),
        lambda voice: 3 * voice * (np.arange(SAMPLE_COUNT) < SAMPLE_COUNT // 2),
    ],
    ids=["delayed", "far microphone", "noisy microphone", "music", "clipped", "dies half way"],
)
def test_single_speaker_is_read_from_the_best_channel(speakers, derive_second_channel):
    voice = speakers[0]
    for channels in ([voice, derive_second_channel(voice)], [derive_second_channel(voice), voice]):
        np.testing.assert_allclose(load_audio(np.stack(channels), 16_000), voice)


@pytest.mark.parametrize("max_buffered_samples", [2**23, 1000], ids=["buffered", "decoded twice"])
def test_the_channel_never_switches(speakers, monkeypatch, max_buffered_samples):
    monkeypatch.setattr(channel_selection, "_MAX_BUFFERED_SAMPLES", max_buffered_samples)
    late_speech = np.pad(speakers[0], (45 * 16_000, 0))
    hiss = np.random.default_rng(0).normal(0, 0.003, len(late_speech))
    np.testing.assert_allclose(load_audio(np.stack([hiss, late_speech]), 16_000), late_speech)


@pytest.mark.parametrize("channel", [0, 3, 1.5])
def test_missing_channel_is_refused(channel):
    with pytest.raises(AudioError, match=f"no channel {channel}; they count from 1"):
        load_audio(np.zeros((1000, 2)), 16_000, channel=channel)
