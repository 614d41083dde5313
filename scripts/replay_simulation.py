"""Simulate the ways in which an earlier recording can be submitted again."""

import io
from collections.abc import Callable
from functools import partial

import numpy as np
import soundfile
import soxr
from numpy.random import Generator
from scipy import signal

from scripts.prosody_change import ProsodyChange
from sobervoice.audio.samples import RATE_HZ, Samples
from sobervoice.data.cabin.rooms import Room


def reencode(samples: Samples, rng: Generator, *, container: str, codec: str) -> Samples:
    """Return `samples` after lossy coding at a random low bit rate."""
    buffer = io.BytesIO()
    peak = np.abs(samples).max()
    soundfile.write(
        buffer, samples / (2 * peak), RATE_HZ, codec, format=container, compression_level=rng.uniform(0.7, 0.95)
    )
    return 2 * peak * soundfile.read(io.BytesIO(buffer.getvalue()), dtype="float32")[0]


def resample(samples: Samples, rng: Generator) -> Samples:
    """Return `samples` played at 0.9 to 1.1 times the speed, which also scales pitch and formants."""
    return soxr.resample(samples, RATE_HZ * _draw_speed(rng), RATE_HZ)


def stretch(samples: Samples, rng: Generator) -> Samples:
    """Return `samples` at 0.9 to 1.1 times the tempo by PSOLA, with the same pitch."""
    return ProsodyChange(_draw_speed(rng), 0.0).apply(samples)


def play_through_loudspeaker(samples: Samples, rng: Generator) -> Samples:
    """Return `samples` from a small, saturating loudspeaker in a room, with noise 20 to 35 dB below the speech."""
    band_hz = rng.uniform(150, 500), rng.uniform(4000, 7000)
    played = signal.sosfilt(signal.butter(2, band_hz, "bandpass", fs=RATE_HZ, output="sos"), samples)
    played += rng.uniform(0, 2) * signal.lfilter(*signal.iirpeak(rng.uniform(700, 3000), 3, RATE_HZ), played)
    played = np.tanh(rng.uniform(0.5, 2) * played / np.abs(played).max()).astype(np.float32)
    room = Room(rng.uniform(0.15, 0.6), rng.uniform(2, 12), int(rng.integers(2**31)))
    recorded = room.apply(np.pad(played, (0, RATE_HZ // 4)))
    recorded += rng.normal(0, recorded.std() * 10 ** (-rng.uniform(20, 35) / 20), len(recorded))
    return recorded * (samples.std() / recorded.std())


def _draw_speed(rng: Generator) -> float:
    """Draw a speed from 0.9 to 1.1. Half of the draws are the two extremes."""
    return float(np.clip(rng.uniform(0.8, 1.2), 0.9, 1.1))


REPLAY_CHANNELS: dict[str, Callable[[Samples, Generator], Samples]] = {
    "copy": lambda samples, _: samples,
    "mp3": partial(reencode, container="MP3", codec="MPEG_LAYER_III"),
    "opus": partial(reencode, container="OGG", codec="OPUS"),
    "resampled": resample,
    "psola": stretch,
    "loudspeaker": play_through_loudspeaker,
    "resampled, loudspeaker": lambda samples, rng: play_through_loudspeaker(resample(samples, rng), rng),
}


def simulate_replay(samples: Samples, channel: str, rng: Generator) -> Samples:
    """Return `samples` through one of `REPLAY_CHANNELS`, at another gain and with up to 0.5 s of padding per side."""
    padded = np.pad(samples, rng.integers(RATE_HZ // 2, size=2))
    return (REPLAY_CHANNELS[channel](padded, rng) * rng.uniform(0.4, 1)).astype(np.float32)
