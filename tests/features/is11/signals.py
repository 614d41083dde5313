"""Synthesize signals with known pitch, periods and amplitudes."""

import numpy as np

RATE_HZ = 16_000


def make_harmonic_tone(f0_hz, harmonics=range(1, 12), duration_s=1.0):
    """Return a tone whose `f0_hz` is a number, or one value per sample."""
    cycles = np.cumsum(np.broadcast_to(f0_hz, round(duration_s * RATE_HZ))) / RATE_HZ
    return (0.1 * sum(np.sin(2 * np.pi * harmonic * cycles) / harmonic for harmonic in harmonics)).astype(np.float32)


def make_pulse_train(periods_s, amplitudes):
    """Return a two-formant vowel that decays within each period. Pulses may fall between samples."""
    onsets_s = np.concatenate([[0], np.cumsum(periods_s)])
    time_s = np.arange(int(onsets_s[-1] * RATE_HZ)) / RATE_HZ
    voice = np.zeros_like(time_s)
    for onset_s, amplitude in zip(onsets_s, amplitudes, strict=False):
        elapsed_s = np.clip(time_s - onset_s, 0, 0.03)
        resonance = np.sin(2 * np.pi * 600 * elapsed_s) + 0.4 * np.sin(2 * np.pi * 1300 * elapsed_s)
        voice += 0.3 * amplitude * resonance * np.exp(-elapsed_s / 0.0012)
    return voice.astype(np.float32)


def make_synthetic_speech(duration_s, seed=0):
    """Return alternating pitch glides, white noise and pauses."""
    rng = np.random.default_rng(seed)
    parts = []
    while sum(map(len, parts)) < duration_s * RATE_HZ:
        glide_hz = np.linspace(*rng.uniform(110, 200, 2), RATE_HZ // 4)
        parts += [make_harmonic_tone(glide_hz, duration_s=0.25) * np.hanning(len(glide_hz)) ** 0.5]
        parts += [rng.normal(0, level, rng.integers(800, 2400)) for level in (0.01, 0.0003)]
    return np.concatenate(parts)[: round(duration_s * RATE_HZ)].astype(np.float32)
