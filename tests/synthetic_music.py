"""Generate synthetic substitutes for songs and noise recordings."""

import numpy as np
import soundfile

from sobervoice.audio.samples import RATE_HZ


def generate_tune(seed, duration_s=3.0):
    rng = np.random.default_rng(seed)
    pitch_hz = np.repeat(rng.uniform(200, 1500, round(4 * duration_s)), RATE_HZ // 4)
    return 0.2 * np.sin(2 * np.pi * np.cumsum(pitch_hz) / RATE_HZ) + rng.normal(0, 0.01, len(pitch_hz))


def write_tunes(directory, count=4, first_seed=0, duration_s=3.0):
    directory.mkdir(parents=True, exist_ok=True)
    for seed in range(first_seed, first_seed + count):
        soundfile.write(directory / f"{seed}.wav", generate_tune(seed, duration_s), RATE_HZ)
    return directory
