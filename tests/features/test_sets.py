"""Test the contract of every feature set, and the cache that they share."""

import pickle
from dataclasses import dataclass, field, replace

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from sobervoice.data.cabin.cabin import Cabin
from sobervoice.data.cabin.clip import Clip
from sobervoice.data.corpus.utterance import Utterance
from sobervoice.features.cached_audio import CachedAudio
from sobervoice.features.encoder import load_pretrained_encoder
from sobervoice.features.modulation import MODULATION_NAMES, compute_modulation_features
from sobervoice.features.sets import FEATURE_SETS, create_feature_set
from sobervoice.parallel import ComputeConfig
from sobervoice.training.extract import map_clips


@pytest.fixture(scope="module", params=list(FEATURE_SETS))
def features(request):
    if request.param == "encoder":
        return load_pretrained_encoder(str(request.getfixturevalue("tiny_whisper")))
    return create_feature_set(request.param)


@given(
    length=st.sampled_from([0, 1, 320, 5000, 20_001]),
    amplitude=st.sampled_from([0, 1e-12, 0.1, 100]),
    offset=st.sampled_from([0, 0.5]),
)
def test_any_samples_give_one_finite_value_for_each_name(features, length, amplitude, offset):
    samples = (offset + amplitude * np.random.default_rng(length).normal(size=length)).astype(np.float32)
    values = CachedAudio.from_samples(samples).get_features(features)
    assert values.dtype == np.float32
    assert values.shape == (len(set(features.names)),)
    assert np.isfinite(values).all()


def test_feature_set_is_picklable(features):
    assert pickle.loads(pickle.dumps(features)).key == features.key


@pytest.mark.parametrize("rate_hz", [3, 6, 12])
def test_modulation_finds_the_rate_of_amplitude_modulation(rate_hz):
    envelope = np.exp(np.sin(2 * np.pi * rate_hz * np.arange(64_000) / 16_000))
    values = compute_modulation_features((envelope * np.random.default_rng(0).normal(size=64_000)).astype(np.float32))
    strongest = MODULATION_NAMES[values.argmax()].replace("-", "")
    assert strongest.startswith(f"ripple_{rate_hz}hz_scale0_")


@dataclass
class SumFeature:
    key: str = "total"
    calls: list = field(default_factory=list)

    def extract_features(self, audio):
        self.calls.append(1)
        return audio.samples.sum(keepdims=True)


def test_the_cache_is_used_and_never_stale(tmp_path):
    def write_utterance(name, level):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        soundfile.write(tmp_path / name, np.full(16_000, level), 16_000, "FLOAT")
        return Utterance(name, tmp_path / name, "speaker")

    def compute_sum(clip, features=None):
        return next(
            map_clips(lambda audio: audio.get_features(features or default_features), [clip], ComputeConfig(1), "")
        )[0]

    default_features, first = SumFeature(), write_utterance("a/001.wav", 0.25)
    assert compute_sum(Clip(first)) == compute_sum(Clip(first)) == 4000
    assert len(default_features.calls) == 1
    assert compute_sum(Clip(write_utterance("b/001.wav", 0.125))) == 2000
    assert compute_sum(Clip(write_utterance("a/001.wav", 0.5))) == 8000
    assert compute_sum(Clip(replace(first, end_s=0.5))) == 4000
    assert compute_sum(Cabin(seed=0).draw_clip(first, "city", 0)) != compute_sum(
        Cabin(seed=1).draw_clip(first, "city", 0)
    )
    changed = SumFeature("total, version 2")
    compute_sum(Clip(first), changed)
    assert changed.calls
