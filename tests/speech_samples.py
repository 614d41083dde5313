"""Load sentences of the demo's first voice, and degrade them."""

from functools import cache
from importlib.resources import files

import numpy as np
import soxr

from sobervoice.audio.loading import load_audio
from sobervoice.audio.samples import RATE_HZ
from sobervoice.data.cabin.clip import Layer, Mix
from sobervoice.data.cabin.conditions import MEAN_SNR_DB
from sobervoice.data.cabin.road_noise import RoadNoiseSource

VOICE_DIRECTORY = files("sobervoice.workflows") / "demo_corpus" / "voice01"


@cache
def load_sentences(day):
    """Return the sentences of `day`. Days 1 and 2 are unmodified; day 3 is slower and higher."""
    return tuple(load_audio(path) for path in sorted(VOICE_DIRECTORY.glob(f"day{day}-*")))


def generate_silence(duration_s):
    return np.zeros(round(duration_s * RATE_HZ), np.float32)


def join_with_pauses(clips, pause_s=1.0):
    return np.concatenate([part for clip in clips for part in (clip, generate_silence(pause_s))])


def add_road_noise(samples, road, car=0):
    return Mix(Layer(RoadNoiseSource(road, car), 0.3, MEAN_SNR_DB["paper"][road])).apply(samples)


def resample_round_trip(samples, rate_hz):
    return soxr.resample(soxr.resample(samples, RATE_HZ, rate_hz), rate_hz, RATE_HZ)


def attenuate_and_quantize(samples):
    return np.round(samples * 3276.8) / np.float32(32768)


def generate_melody(duration_s=6.0):
    """Return `duration_s` of plucked notes with overtones."""
    time_s = np.arange(RATE_HZ // 2) / RATE_HZ
    notes_hz = 220 * 2 ** (np.random.default_rng(0).integers(0, 15, round(2 * duration_s)) / 12)
    overtones = np.arange(1, 9)[:, None]
    notes = [(np.sin(2 * np.pi * hz * overtones * time_s) / overtones).sum(axis=0) for hz in notes_hz]
    return 0.2 * (np.array(notes) * np.exp(-4 * time_s)).ravel().astype(np.float32)
