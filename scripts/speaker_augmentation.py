"""Load clean speaker clips, and augment them with rooms, microphones, noise and codecs."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np
import soundfile
import soxr

from scripts import open_data
from scripts.prosody_change import LARGE_CHANGE, ProsodyChange
from sobervoice.audio.loading import load_audio
from sobervoice.audio.samples import RATE_HZ, Samples
from sobervoice.data.cabin.clip import compute_mean_square
from sobervoice.data.cabin.conditions import MEAN_SNR_DB, SNR_DEVIATION_DB
from sobervoice.data.cabin.road_noise import generate_road_noise
from sobervoice.data.cabin.rooms import DEPOT, OFFICE, Room
from sobervoice.io.digests import derive_seed

_MAX_CLIP_SAMPLES = 4 * RATE_HZ
_FRAME_SAMPLES, _MARGIN_SAMPLES = RATE_HZ // 50, RATE_HZ // 6
_FILES_PER_SESSION = 20
_CAR_COUNT = 24


@dataclass(frozen=True)
class SpeakerClip:
    """Up to 4 s of one speaker's clean speech. `index` counts the clips within the session."""

    speaker: str
    session: str
    sex: str
    index: int
    samples: Samples


def load_speaker_clips(data_directory: Path, rows: list[open_data.Row]) -> Iterator[SpeakerClip]:
    """Yield the start of up to `_FILES_PER_SESSION` recordings per session in `rows`, with silence trimmed."""

    def get_session(row: open_data.Row) -> str:
        return row.get("session", row["speaker"])

    for session, session_rows in groupby(sorted(rows, key=get_session), get_session):
        shuffled = sorted(session_rows, key=lambda row: derive_seed(row["path"]))
        for index, row in enumerate(shuffled[:_FILES_PER_SESSION]):
            samples = load_audio(data_directory / row["path"])[: 2 * _MAX_CLIP_SAMPLES]
            power = samples[: len(samples) // _FRAME_SAMPLES * _FRAME_SAMPLES].reshape(-1, _FRAME_SAMPLES).var(axis=1)
            active_positions = (
                np.flatnonzero(np.convolve(power > power.max() / 300, np.ones(5), "same") > 3) * _FRAME_SAMPLES
            )
            speech = samples[max(0, active_positions[0] - _MARGIN_SAMPLES) : active_positions[-1] + _MARGIN_SAMPLES][
                :_MAX_CLIP_SAMPLES
            ]
            yield SpeakerClip(row["speaker"], session, row["sex"], index, speech)


def split_randomly(samples: Samples, rng: np.random.Generator) -> list[Samples]:
    """Split `samples` into one to three parts of at least 0.7 s, as the segmenter splits a sentence with pauses."""
    count = min(rng.choice([1, 1, 2, 2, 3]), max(1, len(samples) // RATE_HZ))
    boundaries = np.arange(1, count) + rng.uniform(-0.15, 0.15, count - 1)
    return np.split(samples, (boundaries * len(samples) / count).astype(int))


class Augmenter:
    """A seeded source of acoustic conditions."""

    def __init__(self, data_directory: Path, *, held_out: bool) -> None:
        """Load music and ambient noise. A `held_out` instance shares no car or recording with a training one."""
        self.rng = np.random.default_rng(int(held_out))
        self._first_car = held_out * _CAR_COUNT
        music = open_data.list_sound_rows(data_directory, "music", held_out=held_out)[-10:]
        self._music = [load_audio(data_directory / row["path"]) for row in music]
        ambient = open_data.list_sound_rows(data_directory, "ambient", held_out=held_out)
        self._ambient = [load_audio(data_directory / row["path"]) for row in ambient]

    def apply_random_condition(self, samples: Samples) -> Samples:
        """Return `samples` with a random combination of reverberation, equalization, noise and distortion."""
        rng = self.rng
        if rng.random() < 0.5:
            samples = Room(rng.uniform(0.1, 1), rng.uniform(-4, 12), int(rng.integers(2**31))).apply(samples)
        if rng.random() < 0.5:
            samples = apply_random_equalizer(samples, rng)
        mixed = samples
        if rng.random() < 0.45:
            mixed = mixed + self._draw_road_noise(samples, rng.choice(["city", "highway", "highway", "cobble"]))
        for loops, probability in ((self._music, 0.2), (self._ambient, 0.1)):
            if rng.random() < probability:
                mixed = mixed + self._draw_background(samples, loops, rng.uniform(5, 20))
        if rng.random() < 0.5:
            mixed = apply_random_equalizer(mixed, rng)
        return _apply_random_distortion(mixed, rng) if rng.random() < 0.3 else mixed

    def apply_condition(self, condition: str, clip: SpeakerClip) -> Samples:
        """Return the samples of `clip` in the named `condition`, or in the noise of the road of that name."""
        samples = clip.samples
        match condition:
            case "clean":
                return samples
            case "slowed and raised":
                return LARGE_CHANGE.apply(samples)
            case "office" | "depot":
                return (OFFICE if condition == "office" else DEPOT).apply(samples)
            case "another day":
                session_rng = np.random.default_rng(derive_seed(clip.session))
                voice = ProsodyChange(session_rng.uniform(0.9, 1.1), session_rng.normal(0, 1.5)).apply(samples)
                return apply_random_equalizer(
                    Room(session_rng.uniform(0.15, 0.4), session_rng.uniform(6, 14), derive_seed(clip.session)).apply(
                        voice
                    ),
                    session_rng,
                )
            case "city+music10":
                return (
                    samples + self._draw_road_noise(samples, "city") + self._draw_background(samples, self._music, 10)
                )
            case "one room and microphone":
                seed = derive_seed(clip.sex, clip.speaker[0])
                return apply_random_equalizer(
                    Room(0.3, 4, seed).apply(samples), np.random.default_rng(seed), strength=1.5
                )
        return samples + self._draw_road_noise(samples, condition)

    def _draw_road_noise(self, speech: Samples, road: str) -> Samples:
        loop = generate_road_noise(road, self._first_car + int(self.rng.integers(_CAR_COUNT)))
        return self._draw_background(speech, [loop], self.rng.normal(MEAN_SNR_DB["paper"][road], SNR_DEVIATION_DB))

    def _draw_background(self, speech: Samples, loops: list[Samples], snr_db: float) -> Samples:
        loop = loops[self.rng.integers(len(loops))]
        sound = loop.take(self.rng.integers(len(loop)) + np.arange(len(speech)), mode="wrap")
        return (
            sound
            * float(compute_mean_square(speech) / (compute_mean_square(sound) + 1e-20) / 10 ** (snr_db / 10)) ** 0.5
        )


def apply_random_equalizer(samples: Samples, rng: np.random.Generator, strength: float = 1.0) -> Samples:
    """Simulate a microphone: a smooth response of about 4 dB times `strength`, sometimes with a band limit."""
    frequencies_hz = np.linspace(1, RATE_HZ / 2, 129)
    mel, ripple_orders = np.log1p(frequencies_hz / 500) / np.log1p(16), np.arange(1, 13)[:, None]
    curves = np.cos(np.pi * ripple_orders * mel + rng.uniform(0, 2 * np.pi, ripple_orders.shape))
    gains = 10 ** (rng.normal(0, 3 * strength / ripple_orders**0.6).ravel() @ curves / 20)
    if rng.random() < 0.2:
        gains /= np.hypot(1, (frequencies_hz / rng.uniform(3400, 7500)) ** 12)
    if rng.random() < 0.3:
        gains /= np.hypot(1, (rng.uniform(100, 350) / frequencies_hz) ** 2)
    return np.convolve(samples, (np.fft.fftshift(np.fft.irfft(gains)) * np.hanning(256)).astype(np.float32), "same")


def _apply_random_distortion(samples: Samples, rng: np.random.Generator) -> Samples:
    """Return `samples` after clipping, dynamic range compression or expansion, or MP3 coding."""
    samples = samples / np.abs(samples).max()
    kind = rng.choice(["clipping", "dynamics", "codec"])
    if kind == "clipping":
        limit = float(np.quantile(np.abs(samples), rng.uniform(0.9, 0.995)))
        return np.clip(samples, -limit, limit)
    if kind == "dynamics":
        envelope = np.convolve(np.abs(samples), np.hanning(400).astype(np.float32), "same") + 1e-4
        return samples * envelope ** rng.uniform(-0.5, 0.6)
    buffer = io.BytesIO()
    soundfile.write(buffer, samples / 2, RATE_HZ, format="MP3", compression_level=rng.uniform(0.7, 0.95))
    return soundfile.read(io.BytesIO(buffer.getvalue()), dtype="float32")[0]


def perturb_speed(samples: Samples, factor: float) -> Samples:
    """Resample so that pitch and formants scale by `factor`, which simulates another speaker."""
    return soxr.resample(samples, RATE_HZ * factor, RATE_HZ, "LQ")
