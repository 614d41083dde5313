"""A replay is recognised through codecs, speed changes and loudspeakers, and an honest repetition is not."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.synthetic_voice import SyntheticVoice
from scripts.check_in_simulation import join_prompts, list_speakers
from scripts.replay_simulation import REPLAY_CHANNELS, simulate_replay
from sobervoice.audio.loading import load_audio
from sobervoice.audio.samples import RATE_HZ
from sobervoice.detection.replay import extract_replay_signature, find_best_matches, is_replay


def extract_signatures(recordings):
    return [extract_replay_signature(samples) for samples in recordings]


@pytest.fixture(scope="module")
def recordings():
    """Twenty different utterances of one synthetic speaker."""
    voice = SyntheticVoice(1, False, 0, RATE_HZ, 0)
    return [(voice.synthesize(2.5) / 32768).astype(np.float32) for _ in range(20)]


@pytest.fixture(scope="module")
def signatures(recordings):
    return extract_signatures(recordings)


@pytest.mark.parametrize("channel", REPLAY_CHANNELS)
def test_replayed_check_in_is_detected_in_any_order(recordings, signatures, channel):
    rng = np.random.default_rng(0)
    replays = [simulate_replay(recordings[index], channel, rng) for index in (11, 2, 7)]
    assert is_replay(extract_signatures(replays), signatures[:15])


def test_one_replay_among_new_recordings_is_detected(signatures):
    history, new = signatures[:15], signatures[15:]
    assert not is_replay(new, history)
    assert is_replay([*new, history[4]], history)
    assert find_best_matches([history[4]], history)[0].similarity == pytest.approx(1, abs=0.02)


def test_signature_is_bounded_and_independent_of_level(recordings, signatures):
    assert extract_replay_signature(recordings[0] / 4) == signatures[0]
    assert len(extract_replay_signature(np.concatenate(recordings[:4]))) == 2001


@pytest.mark.parametrize("samples", [np.zeros(0), np.ones(100), np.zeros(RATE_HZ)])
def test_audio_without_a_voice_has_an_empty_signature(samples):
    assert extract_replay_signature(samples.astype(np.float32)) == b""


def test_empty_and_foreign_signatures_match_nothing(signatures):
    unusable = [b"", b"\x01", signatures[0][:-3], b"\x02" + signatures[0][1:]]
    assert not is_replay(unusable, [*unusable, *signatures])
    assert not is_replay(signatures[:1], unusable)
    assert not is_replay([], signatures)


def test_real_digits_of_a_held_out_speaker(shared_data):
    speaker = min(list_speakers(shared_data, held_out=True))
    days = [join_prompts(shared_data, speaker, day) for day in range(8)]
    day_signatures = list(map(extract_signatures, days))
    history = [signature for day in day_signatures[:5] for signature in day]
    assert not any(is_replay(day, history) for day in day_signatures[5:])
    rng = np.random.default_rng(0)
    assert is_replay(extract_signatures(simulate_replay(samples, "loudspeaker", rng) for samples in days[2]), history)


def test_real_repetitions_of_a_continuous_sentence_are_accepted(shared_data):
    paths = pd.read_csv(shared_data / "sad.csv")["path"]
    # The second-to-last field of a RAVDESS file name is the repetition.
    pairs = paths.groupby(paths.str.replace(r"-0\d(-\d\d\.flac)$", r"\1", regex=True)).agg(list)
    refusals = []
    for pair in pairs[pairs.map(len) == 2].iloc[::3]:
        first, second = extract_signatures(load_audio(shared_data / path) for path in pair)
        refusals.append(is_replay([second], [first]))
    assert np.mean(refusals) <= 0.03
