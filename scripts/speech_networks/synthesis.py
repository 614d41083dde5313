"""Synthesize music and singing, since only one song and four instrumentals are licensed for training."""

import numpy as np
from numpy.random import Generator
from scipy import ndimage, signal

from scripts.speech_networks.targets import CONTOUR_HOP, SEMITONES, VOWEL_POWER
from sobervoice.audio.samples import RATE_HZ, Floats, Samples

_SCALE = np.array([0, 2, 4, 5, 7, 9, 11, 12])
_STFT = {"nperseg": 512, "noverlap": 512 - CONTOUR_HOP}


def synthesize_instrumental(rng: Generator, duration_s: float = 10.0) -> Samples:
    """Return `duration_s` of a random subset of bass, chords, melody and drums on one beat, at unit variance."""
    length, beat = round(duration_s * RATE_HZ), round(RATE_HZ * rng.uniform(0.17, 0.4))
    key, music = rng.integers(72, 84), np.zeros(length)  # The key is in semitones above 1 Hz.
    for octave, beats, voices in ((0, 2, 1), (1, 4, 3), (2, 2, 3), (2, 1, 1), (3, 1, 1)):
        if rng.random() < 0.35:
            continue
        timbre = rng.uniform(0.1, 1, 24) * np.arange(1, 25) ** -rng.uniform(0.3, 1.8)
        decay_per_s, attack_s = rng.choice([0.3, 2, 6, 14]), rng.choice([0.003, 0.02, 0.1])
        part, start = np.zeros(length), 0
        while start < length:
            time_s = np.arange(min(length - start, beat * rng.integers(1, beats + 2))) / RATE_HZ
            envelope = np.exp(-decay_per_s * time_s) * np.minimum(np.minimum(time_s / attack_s, time_s[::-1] * 100), 1)
            for note in rng.choice(_SCALE, voices * (rng.random() < 0.9), replace=False):
                part[start : start + len(time_s)] += envelope * _synthesize_tone(
                    key + 12 * octave + note + 0 * time_s, timbre
                )
            start += len(time_s)
        part = np.tanh(part * rng.choice([0.2, 0.2, 3]))
        music += part / (part.std() + 1e-6) * rng.uniform(0.3, 1)
    for _ in range(rng.integers(0, 4) + (not music.any())):
        drum_filter = signal.butter(1, np.add(np.sort(2 ** rng.uniform(6, 12.7, 2)), [0, 50]), "band", fs=RATE_HZ)
        drum_hit = signal.lfilter(*drum_filter, rng.standard_normal(4000)) * np.exp(
            -np.arange(4000) / rng.uniform(150, 1200)
        )
        strokes = np.zeros(length)
        strokes[::beat] = np.resize(np.append(1, rng.random(7) < 0.5), len(strokes[::beat]))
        drum = signal.fftconvolve(strokes, drum_hit)[:length]
        music += drum / drum.std() * rng.uniform(0.1, 0.8)
    return (music / music.std()).astype(np.float32)


def synthesize_singing(samples: Samples, contours: Samples, rng: Generator) -> Samples:
    """Return the speech `samples` with lengthened vowels and a random melody, given their `contours`."""
    local_peak = ndimage.maximum_filter1d(contours[:, VOWEL_POWER], 31)
    lengths = 1 + rng.uniform(0.5, 3.5) * (contours[:, VOWEL_POWER] / (local_peak + 1e-12)) * (
        contours[:, SEMITONES] > 0
    )
    source_frames = np.interp(np.arange(int(lengths.sum())), np.cumsum(lengths), np.arange(len(contours))).astype(int)
    onsets = signal.find_peaks(-contours[source_frames, VOWEL_POWER], distance=rng.integers(15, 35))[0]
    degrees = np.cumsum(rng.integers(-2, 3, len(onsets) + 1)) % len(_SCALE)
    notes = rng.uniform(82, 100) + _SCALE[degrees][np.searchsorted(onsets, np.arange(len(source_frames)))]
    vibrato = rng.uniform(0, 0.4) * np.sin(np.arange(len(source_frames)) * rng.uniform(0.3, 0.42))
    drift = ndimage.gaussian_filter1d(rng.normal(0, rng.uniform(0.2, 1.2), len(source_frames)), 6)
    return _vocode(
        samples, contours, source_frames, ndimage.gaussian_filter1d(notes, rng.uniform(1, 5)) + vibrato + drift
    )


def resynthesize_speech(samples: Samples, contours: Samples, semitones: float) -> Samples:
    """Return `samples` shifted by `semitones` through the singing vocoder, so that its artefacts are no cue."""
    voiced = np.flatnonzero(contours[:, SEMITONES])
    pitch = np.interp(np.arange(len(contours)), voiced, contours[voiced, SEMITONES] + semitones)
    return _vocode(samples, contours, np.arange(len(contours)), pitch)


def _synthesize_tone(semitones: Floats, timbre: Floats) -> Floats:
    phase = (np.cumsum(2 ** (semitones / 12)) / RATE_HZ % 1 * 2 * np.pi).astype(np.float32)
    audible = timbre[: int(RATE_HZ / 2 / 2 ** (semitones.max() / 12))]
    return sum(np.float32(weight) * np.sin(order * phase) for order, weight in enumerate(audible, 1))


def _vocode(samples: Samples, contours: Samples, source: Floats, semitones: Floats) -> Samples:
    spectra = signal.stft(samples, **_STFT)[2][:, source + 1]
    envelope = np.sqrt(ndimage.gaussian_filter1d(np.abs(spectra) ** 2, 3.5, axis=0))
    pulses = _synthesize_tone(np.repeat(semitones, CONTOUR_HOP), np.ones(60))
    voiced = signal.stft(pulses / pulses.std(), **_STFT)[2][:, 1 : len(source) + 1] * envelope * 18
    mixed = np.where(contours[source, SEMITONES] > 0, voiced, spectra)
    return signal.istft(np.pad(mixed, ((0, 0), (1, 0))), **_STFT)[1][: len(source) * CONTOUR_HOP].astype(np.float32)
